"""The exceptions, and the places in a source that they name."""

import re
from dataclasses import dataclass
from typing import Literal

_Severity = Literal["error", "note"]
_Place = tuple[str, int, int]

# The lines that kernels in Python were made from, by file and line, for a trap to quote.
python_lines: dict[tuple[str, int], str] = {}
# How they spell an array or a table, by its place there and its name in kasm.
python_names: dict[tuple[_Place, str], str] = {}


def _quote(line: str, column: int, length: int) -> list[str]:
    mark = ["    " + " " * (column - 1) + "^".ljust(length, "~")] if column else []
    return [f"    {line}", *mark] if line else []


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
        lines += _quote(self.source_line, self.location.column, self.length)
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


class Mismatch(Error):
    """Inside `compare`, another device has given something else."""


class Cancelled(Error):
    """VM.cancel ended the call."""


class DeviceError(Error):
    """The device is absent or lost, or cannot run the module."""


_OURS = {kind.__name__: kind for kind in (Error, ModuleError, Trap, Refused, Mismatch, Cancelled, DeviceError)}
_PYTHONS = {kind.__name__: kind for kind in (ValueError, MemoryError, OSError)}
for _kind in _OURS.values():
    _kind.__module__ = "kvmrt"


def module_error(diagnostics: list[Diagnostic]) -> ModuleError:
    error = ModuleError("\n".join(map(str, diagnostics)))
    first = diagnostics[0]
    error.message, error.hint, error.location = first.message, first.hint, first.location
    error.source_line, error.diagnostics = first.source_line, tuple(diagnostics)
    return error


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
    if kind == "ModuleError" and faults:
        return module_error([Diagnostic(fault[0], Location(*fault[1]), *fault[2:]) for fault in faults])
    file, line, column = places[0]
    if source_line := python_lines.get((file, line), ""):
        if not hint and re.match(r"\w+\[(.*, )?-\d.* is out of bounds", message):
            hint = "a negative index does not count from the end: write a[len(a) - 1]"
            text += f"\n  hint: {hint}"
        symbol = message.partition("[")[0]
        respelled = python_names.get((places[0], symbol), symbol) + message.removeprefix(symbol)
        text, message = text.replace(message, respelled, 1), respelled
        first, *rest = text.split("\n")
        text = "\n".join([first, *_quote(source_line, column, 1), *rest])
    error = _OURS[kind](text)
    error.message, error.hint, error.function, error.thread = message, hint, function, thread
    error.source_line = source_line
    error.location, error.called_at, error.launched_at = (Location(*at) if at[0] else None for at in places)
    return error
