"""What a call does inside `with kvmrt.compare()`.

Every run uses the caller's own arrays, which are set back in between. Copies would lose how arguments overlap.
"""

import contextlib
import io
import itertools
import warnings
from collections.abc import Iterator
from typing import Any

from . import _host
from ._array import Array, _values
from ._checking import Mode, current_mode, in_mode
from ._detours import recordings
from ._errors import DeviceError, Error, Mismatch, Refused, Trap
from ._module import Function
from ._numpy import np

_TIERS = ("cpu:interp", "cpu:native")
_HINT = "a race, the order of atomics and a 'fast' kernel may each differ between devices; kvmrt.check() finds races"


def _save(arrays: dict[str, Any]) -> dict[str, Any]:
    return {name: np.array(_values(array)) for name, array in arrays.items()}


def _restore(arrays: dict[str, Any], saved: dict[str, Any]) -> None:
    for name, array in arrays.items():
        (array if isinstance(array, Array) else _host.read(array))[...] = saved[name]


def _differences(name: str, ours: Any, theirs: Any) -> Iterator[tuple[str, object, object]]:
    """Where two arrays first differ in their bits, and what each has there. All NaNs are alike."""
    if ours.shape != theirs.shape:
        yield f"the shape of {name}", ours.shape, theirs.shape
        return
    if ours.dtype.names:
        for field in ours.dtype.names:
            yield from _differences(f"{name}[{field!r}]", ours[field], theirs[field])
        return
    bits = f"u{ours.itemsize}"
    differs = (ours.view(bits) != theirs.view(bits)) & ((ours == ours) | (theirs == theirs))  # noqa: PLR0124
    if count := np.count_nonzero(differs):
        index = np.unravel_index(np.argmax(differs), ours.shape)
        more = f", and in {count - 1} more of its {ours.size} values" if count > 1 else ""
        yield f"{name}{list(map(int, index)) or ''}{more}", ours[index], theirs[index]


class _Run:
    """One call, and all that it has left behind."""

    def __init__(
        self, function: Function, given: tuple[Any, Any], written: dict[str, Any], printed: io.StringIO
    ) -> None:
        with contextlib.redirect_stdout(printed):
            self.returned = function(*given[0], **given[1])
        results = self.returned if len(function.results) > 1 else [self.returned] * len(function.results)
        names = (result.name or f"result {number}" for number, result in enumerate(function.results, 1))
        self.lines, self.written = printed.getvalue().splitlines(), _save(written)
        self.results = _save(dict(zip(names, results, strict=True)))

    def differences(self, other: "_Run") -> Iterator[tuple[str, object, object]]:
        for number, (ours, theirs) in enumerate(
            itertools.zip_longest(self.lines, other.lines, fillvalue="(nothing)"), 1
        ):
            if ours != theirs:
                yield f"line {number} of the output", ours, theirs
        for own, others in (self.written, other.written), (self.results, other.results):
            for name, values in own.items():
                yield from _differences(name, values, others[name])


def _mismatch(function: Function, device: str, where: str, ours: object, theirs: object) -> Mismatch:
    message = f"{function.name}() and its repeat on {device} differ in {where}"
    error = Mismatch(f"{message}\n  the call: {ours!s}\n  {device}: {theirs!s}\n  hint: {_HINT}")
    error.message, error.hint, error.function = message, _HINT, function.name
    return error


class Comparison:
    def __init__(self, named: list[str]) -> None:
        self.named = named
        self.agreed: list[str] = []

    def call(self, function: Function, /, *arguments: Any, **keywords: Any) -> Any:
        """The caller gets the first run's output and results, or its error."""
        if function._origin.vm._handle in recordings:
            raise RuntimeError("compare() cannot repeat a call that a Tape is recording; compare it outside the tape")
        given = arguments, keywords
        bound = {**dict(zip((each.name for each in function.parameters), arguments, strict=False)), **keywords}
        names = [each.name for each in function.parameters if each.access in ("out", "inout")]
        written = {name: bound[name] for name in names if name in bound}
        for name, array in written.items():
            if not isinstance(array, Array) and _host.is_on_gpu(array):
                raise TypeError(
                    f"compare() cannot set back {name!r}, another library's array on a GPU; pass a kvmrt.Array"
                )
        before, printed = _save(written), io.StringIO()
        try:
            with in_mode(current_mode()._replace(comparer=None)):
                first = _Run(function, given, written, printed)
        finally:
            print(printed.getvalue(), end="")
        present = (
            device.name for device in function._origin.vm.devices() if not device.absent and device.name != "cpu"
        )
        try:
            for device in dict.fromkeys([*_TIERS, *(self.named or present)]):
                _restore(written, before)
                self._repeat(function, given, written, first, device)
        finally:
            with contextlib.suppress(Error):  # a view of an Array keeps a repeat's trap
                _restore(written, first.written)
        return first.returned

    def _repeat(
        self, function: Function, given: tuple[Any, Any], written: dict[str, Any], first: _Run, device: str
    ) -> None:
        try:
            with in_mode(Mode(device=device)):
                repeat = _Run(function, given, written, io.StringIO())
        except (Trap, Refused) as error:
            raise _mismatch(function, device, "how they end", "no error", error.message) from error
        except DeviceError as error:
            if device in self.named:
                raise
            warnings.warn(f"{device} is left out: {error.message}", RuntimeWarning, stacklevel=3)
            return
        if difference := next(first.differences(repeat), None):
            raise _mismatch(function, device, *difference)
        if device not in self.agreed:
            self.agreed.append(device)
