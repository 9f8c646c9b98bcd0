"""The exceptions, and the places in a source that they name."""

from dataclasses import dataclass
from typing import Literal

_Severity = Literal["error", "note"]
_Place = tuple[str, int, int]


@dataclass(frozen=True)
class Location:
    """A place in a source. Lines and columns count from 1, and are 0 if unknown."""

    file: str
    line: int
    column: int

    def __str__(self) -> str:
        return ":".join(str(part) for part in (self.file, self.line, self.column) if part)


@dataclass(frozen=True)
class Diagnostic:
    """A fault in a source, or a note that explains the fault before it."""

    severity: _Severity
    location: Location
    message: str
    hint: str
    source_line: str
    length: int

    def __str__(self) -> str:
        lines = [f"{self.location}: {self.severity}: {self.message}"]
        if self.source_line:
            lines.append(f"    {self.source_line}")
        if self.source_line and self.location.column:
            lines.append("    " + " " * (self.location.column - 1) + "^".ljust(self.length, "~"))
        if self.hint:
            lines.append(f"  hint: {self.hint}")
        return "\n".join(lines)


class Error(Exception):
    """What the VM reports. An attribute that does not apply is empty or None."""

    message: str = ""
    hint: str = ""
    function: str = ""
    source_line: str = ""
    location: Location | None = None
    called_at: Location | None = None
    launched_at: Location | None = None
    thread: tuple[int, int, int] | None = None


class ModuleError(Error):
    """A source or module is malformed, does not verify, or is newer than the library."""

    diagnostics: tuple[Diagnostic, ...] = ()


class Trap(Error):
    """A bad index, a zero divisor, a bad step or a failed assert."""


class Refused(Error):
    """A launch or copy that the language forbids."""


class Cancelled(Error):
    """VM.cancel ended the call."""


class DeviceError(Error):
    """The device is absent or lost, or cannot run the module."""


_OURS = {kind.__name__: kind for kind in (Error, ModuleError, Trap, Refused, Cancelled, DeviceError)}
_PYTHONS = {kind.__name__: kind for kind in (ValueError, MemoryError, OSError)}
for _kind in _OURS.values():
    _kind.__module__ = "kvmrt"


def make(
    kind: str,
    text: str,
    message: str,
    hint: str,
    function: str,
    thread: tuple[int, int, int] | None,
    places: tuple[_Place, _Place, _Place],
    faults: list[tuple[_Severity, _Place, str, str, str, int]] | None,
) -> Exception:
    """The exception for a kvm_error. errors.c calls this."""
    text = text.removeprefix("error: ")
    if kind in _PYTHONS:
        return _PYTHONS[kind](text)
    error = _OURS[kind](text)
    error.message, error.hint, error.function, error.thread = message, hint, function, thread
    error.location, error.called_at, error.launched_at = (Location(*at) if at[0] else None for at in places)
    if isinstance(error, ModuleError) and faults:
        error.diagnostics = tuple(Diagnostic(fault[0], Location(*fault[1]), *fault[2:]) for fault in faults)
        error.args = ("\n".join(map(str, error.diagnostics)),)
    return error
