"""Generated kasm, with the Python place of each of its parts."""

import dataclasses
import os
import re
from typing import NamedTuple

from .._errors import Diagnostic, ModuleError, module_error, python_lines, python_names
from .._module import Device, Module
from .._source import Place
from .._vm import VM
from ._values import Code

_NAME = "<memory>"  # of a source that is given none


class _Span(NamedTuple):
    start: int
    end: int
    place: Place


def _is_ours(fault: Diagnostic) -> bool:
    """A fault inside a function of the library belongs to the call that its note names."""
    return os.path.dirname(fault.location.file) in ("std", os.path.dirname(__file__))


class Listing:
    """`text` ends in the comments from which the assembler makes its line table; see assembler/origins.c."""

    def __init__(self, header: list[str], lines: list[Code], func_names: dict[str, str]) -> None:
        self._func_names = func_names
        self._lines = list(header)
        self._spans: list[list[_Span]] = [[] for _ in header]
        self._origins: list[str] = []
        self._file = ""
        self._python_lines: dict[tuple[str, int], str] = {}
        self._python_names: dict[tuple[tuple[str, int, int], str], str] = {}
        for line in lines:
            self._add(line)
        self.text = "\n".join([*self._lines, *self._origins, ""])

    def _add(self, line: Code) -> None:
        texts: list[str] = []
        spans: list[_Span] = []
        column = 1
        marked = None
        open_parts = [(line, iter(line.parts), column)]
        while open_parts:
            code, parts, start = open_parts[-1]
            part = next(parts, None)
            if part is None:
                spans.append(_Span(start, column, open_parts.pop()[0].place))
            elif isinstance(part, Code):
                open_parts.append((part, iter(part.parts), column))
            else:
                # In `(a + b) * c` the bracket is where the product starts.
                place = open_parts[-2][0].place if code.parts[0] == "(" else code.place
                if place is not marked:
                    marked = place
                    self._mark(column, marked)
                if part == "[":
                    self._note_name(code.parts[0])
                texts.append(part)
                column += len(part)
        self._lines.append("".join(texts))
        self._spans.append(spans)

    def _note_name(self, indexed: str | Code) -> None:
        if isinstance(indexed, Code) and len(indexed.parts) == 1 and isinstance(symbol := indexed.parts[0], str):
            place = indexed.place
            self._python_names[(place.source.file, place.node.lineno, place.column), symbol] = place.text

    def _mark(self, column: int, place: Place) -> None:
        file, line = place.source.file, place.node.lineno
        if (file, line) not in self._python_lines:
            self._python_lines[file, line] = place.line
        if file != self._file:
            self._file = file
            name = "".join("?" if c < " " or "\ud800" <= c <= "\udfff" else c for c in file) or "?"
            self._origins.append(f';@ origin "{name}"')
        self._origins.append(f";@ {len(self._lines) + 1}:{column} {line}:{place.column}")

    def assemble(self, vm: VM, device: str | Device | None) -> Module:
        try:
            module = vm.assemble(self.text, device=device)
        except ModuleError as error:
            raise self._in_python(error) from None
        python_lines.update(self._python_lines)
        python_names.update(self._python_names)
        return module

    def _in_python(self, error: ModuleError) -> ModuleError:
        """The assembler's error, as it applies to the Python source."""
        faults: list[Diagnostic] = []
        inner = None
        for fault in map(self._move, error.diagnostics):
            if _is_ours(fault):
                inner = inner or (fault if fault.severity == "error" else None)
            elif inner:
                faults.append(dataclasses.replace(fault, severity="error", message=inner.message, hint=inner.hint))
                inner = None
            else:
                faults.append(fault)
        faults += [inner] if inner else []
        return module_error(faults) if faults else error

    def _move(self, fault: Diagnostic) -> Diagnostic:
        at = fault.location
        if at.file != _NAME or not 0 < at.line <= len(self._spans) or not self._spans[at.line - 1]:
            return fault
        line, spans = self._lines[at.line - 1], self._spans[at.line - 1]
        # Parts come before the whole, so the first that holds the fault is the smallest.
        around = (span for span in spans if span.start <= at.column and at.column + fault.length <= span.end)
        place = next(around, spans[-1]).place
        spellings = {line[span.start - 1 : span.end - 1]: span.place.text for span in spans}
        message = re.sub(r"'(\w+)'", self._func_name, fault.message).removesuffix(", with ()")
        return place.diagnostic(fault.severity, _respell(message, spellings), _respell(fault.hint, spellings))

    def _func_name(self, quoted: re.Match[str]) -> str:
        """The assembler adds the arguments' types to the name of a func that it writes out."""
        symbol = re.sub(r"(_(bool|[iuf]\d\d)(x\d)*)+$", "", quoted[1])
        return f"'{self._func_names.get(quoted[1]) or self._func_names.get(symbol, quoted[1])}'"


def _respell(text: str, spellings: dict[str, str]) -> str:
    """Where the assembler quotes generated code, quotes the Python. A bare number is more likely its own."""
    quoted = {f"'{code}'": f"'{python}'" for code, python in spellings.items()}
    quoted |= {code: python for code, python in spellings.items() if re.search("[(._]", code) and code[0].isalpha()}
    pattern = "|".join(re.escape(code) for code in sorted(quoted, key=len, reverse=True) if code in text)
    return re.sub(rf"(?<![\w.])({pattern})(?!\w)", lambda found: quoted[found[0]], text) if pattern else text
