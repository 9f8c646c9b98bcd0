"""Plain floats that may have been computed from a tape's own.

Python lets nothing see `math.sqrt(x)` or `2 * float(x)`. What comes of those cannot be told from `step * dt`, so a
refusal would hit programs that only print their loss. The tape takes such a value as a constant, and warns.
"""

import sys
import traceback
import warnings
from collections.abc import Hashable, Iterable, Iterator
from types import CodeType, FrameType
from typing import Any

_MESSAGE = (
    "the gradient takes the floats that this line passes as constants, but the program may have computed them from "
    "those that it read out at {}:{}. A tape cannot see through float(), the math module or numpy.array(): use "
    "item(), operators and NumPy's functions instead. If they are constants, pass them through kvmrt.stop_gradient()"
)
_shown: dict[Any, Any] = {}


def leaves(data: Any) -> Iterator[Any]:
    """All that is in nested lists."""
    if isinstance(data, list | tuple):
        for each in data:
            yield from leaves(each)
    else:
        yield data


def _callers() -> list[FrameType]:
    """From the innermost that is the program's own."""
    frames = [frame for frame, _ in traceback.walk_stack(sys._getframe())]
    own = [each for each in frames if not each.f_globals.get("__name__", "").startswith(("kvmrt.", "numpy."))]
    return own or frames


class Doubts:
    """A value is known by a key: a float by itself, and an array by the id of its memory's owner."""

    def __init__(self) -> None:
        self._constants: set[Hashable] = set()
        self._codes: set[CodeType] = set()  # whose literals are among those
        self._first_read: tuple[str, int] | None = None
        self.places: list[tuple[str, int, str, int]] = []  # where one was passed, and the first read

    def note_read(self) -> None:
        """The program has been given floats. What its variables held until now cannot depend on those."""
        if self._first_read:
            return
        frames = _callers()
        self._first_read = frames[0].f_code.co_filename, frames[0].f_lineno
        held = [each for frame in frames for each in (*frame.f_globals.values(), *frame.f_locals.values())]
        self.trust(each if type(each) is float else (id(each),) for each in held)

    def trust(self, keys: Iterable[Hashable]) -> None:
        self._constants.update(keys)

    def note_passed(self, key: Hashable) -> None:
        if key in self._constants:
            return
        if self._first_read:
            frames = _callers()
            for code in {frame.f_code for frame in frames} - self._codes:
                self._codes.add(code)
                self.trust(each for each in leaves(code.co_consts) if type(each) is float)
            if key not in self._constants:
                self.places.append((frames[0].f_code.co_filename, frames[0].f_lineno, *self._first_read))
        self._constants.add(key)


def warn(places: Iterable[tuple[str, int, str, int]]) -> None:
    for file, line, *read in dict.fromkeys(places):
        warnings.warn_explicit(_MESSAGE.format(*read), RuntimeWarning, file, line, registry=_shown)
