"""Floats that leave a recording tape's arrays, and come back by a way whose derivative it does not know.

A call may write a NumPy array that a later call reads, and NumPy may compute with what `numpy()` gave. The tape is told
of each such *detour*, and refuses a gradient that would pass through it. It knows another library's array only for one
call, so a small buffer, the array's *marker*, stands for it between calls.
"""

import functools
import weakref
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

from . import _core, _host, _sharing
from ._doubts import Doubts
from ._numpy import np

if TYPE_CHECKING:
    from ._core import _Floats


def holds_floats(values: Any) -> bool:
    return bool(values.dtype.kind == "f" or _host.is_bfloat16(values.dtype))


def is_from_tape(value: Any) -> bool:
    """Whether it is one of the floats or arrays of _following.py."""
    return hasattr(type(value), "_is_from_tape")


def owner_of(given: Any) -> Any:
    """What all views of some memory have in common."""
    while not _host.is_torch(given):
        base = getattr(given, "base", None)
        if isinstance(given, memoryview):
            given = given.obj
        elif base is not None and (isinstance(base, type(given) | np.ndarray | memoryview) or _host.is_torch(base)):
            given = base
        else:
            return given
    return given.untyped_storage()


def key_of(given: Any) -> Hashable:
    """As Doubts knows it."""
    return float.__float__(given) if isinstance(given, float) else (
        given.item() if isinstance(given, np.generic) else (id(owner_of(given)),)
    )


class Recording:
    """What is known of Python's own values, for as long as some tape records a VM."""

    def __init__(self, vm: _core.VM) -> None:
        self.vm, self.doubts = vm, Doubts()
        self.tapes: set[object] = set()
        self.stripped: dict[int, tuple[float, Any]] = {}  # by id: what float() gave, and the followed float
        self._markers: dict[int, tuple[_Floats, object]] = {}  # by the owner's id, with what keeps that id valid

    @property
    def is_on(self) -> bool:
        return recordings.get(self.vm) is self

    def end(self) -> None:
        if self.is_on:
            del recordings[self.vm]
        self.stripped.clear()
        self._markers.clear()

    def new_marker(self) -> "_Floats":
        return _core.Buffer(self.vm, 4, None), 0, "float32", 1, 1

    def find_marker(self, given: Any) -> "_Floats | None":
        """Of another library's array. A kvmrt.Array stands for the views that it has shared."""
        known = self._markers.get(id(owner_of(given)))
        return known[0] if known else _sharing.find_exporter(self.vm, given)

    def mark(self, given: Any) -> "_Floats":
        """The same, for an array that is about to take floats from the tape."""
        if found := self.find_marker(given):
            return found
        owner, markers = owner_of(given), self._markers
        key, made = id(owner), self.new_marker()
        try:
            # A callback in Python code would lose a Ctrl-C.
            markers[key] = made, weakref.ref(owner, functools.partial(markers.pop, key))
        except TypeError:
            markers[key] = made, owner
        return made

    def marker_of_number(self, number: int) -> "_Floats":
        made = self.new_marker()
        _core.note_store(made, bytes(4), number)
        return made

    def number_after_detour(self, sources: "list[_Floats]") -> int:
        marker = self.new_marker()
        for source in sources:
            _core.note_detour(marker, source)
        return _core.note_load(self.vm, marker)


recordings: dict[_core.VM, Recording] = {}
