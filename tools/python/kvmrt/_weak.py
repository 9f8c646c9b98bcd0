"""Weak references that lose no Ctrl-C.

Python drops what a weak reference's callback raises, and a signal's handler may raise in any Python code. The callbacks
of `weakref`'s own containers are Python code, so the package uses these instead.
"""

import functools
import weakref
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from . import _core

_T = TypeVar("_T")


class WeakSet(Generic[_T]):
    def __init__(self) -> None:
        self._references: dict[weakref.ref[_T], None] = {}

    def add(self, item: _T) -> None:
        self._references[weakref.ref(item, self._references.pop)] = None

    def items(self) -> list[_T]:
        """In the order of their adding."""
        return [item for reference in self._references.copy() if (item := reference()) is not None]


_watched: "set[weakref.ref[Any]]" = set()


def finalize(owner: object, action: Callable[[], None]) -> None:
    """Runs the action when the owner has gone, unless the interpreter is exiting.

    An action that raises runs once more. A second failure is dropped.
    """

    def finish(reference: "weakref.ref[Any]") -> None:
        _watched.discard(reference)
        action()

    _watched.add(weakref.ref(owner, functools.partial(_core.run_finalizer, finish)))
