"""A Python function's source: its syntax tree, the places in it, and errors that point there."""

import ast
import functools
import inspect
import sys
import types
import typing
import warnings
from typing import Any, Literal, NamedTuple

from ._errors import Diagnostic, Location, ModuleError, module_error

Node = ast.expr | ast.stmt | ast.arg | ast.keyword
_CONTROLS = dict.fromkeys([*range(32), *range(127, 160)], " ")


@functools.lru_cache(maxsize=8)
def _definitions(text: str) -> dict[tuple[str, int], ast.FunctionDef | ast.AsyncFunctionDef]:
    """A file's functions, by their name and first line."""
    found = {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Python gave them when it compiled the file
        pending: list[ast.AST] = [ast.parse(text)]
    for node in pending:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            found[node.name, min(part.lineno for part in [node, *node.decorator_list])] = node
        pending += (child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr))
    return found


def _types_in_scope(function: types.FunctionType) -> dict[str, Any]:
    """With `from __future__ import annotations`, Python does not capture a name that only annotations use."""
    frame: types.FrameType | None = sys._getframe()
    while frame and not any(constant is function.__code__ for constant in frame.f_code.co_consts):
        frame = frame.f_back
    if not frame or frame.f_locals is frame.f_globals:
        return {}
    return {
        name: value
        for name, value in frame.f_locals.items()
        if isinstance(value, type | types.ModuleType) or typing.get_origin(value)
    }


class Source:
    """The text is taken when the function is decorated, since its file may be edited before its first call."""

    def __init__(self, function: types.FunctionType) -> None:
        self.function = function
        self.adjoint: Source | None = None  # of a func that has its own derivative
        self.file = function.__code__.co_filename
        self.types_in_scope = _types_in_scope(function)
        try:
            self.lines = inspect.findsource(function)[0]
        except OSError:
            self.lines = []

    @functools.cached_property
    def definition(self) -> ast.FunctionDef:
        code = self.function.__code__
        try:
            found = _definitions("".join(self.lines)).get((code.co_name, code.co_firstlineno))
        except SyntaxError:
            found = None
        if isinstance(found, ast.FunctionDef):
            return found
        if found or code.co_name == "<lambda>":
            message = f"{'an async function' if found else 'a lambda'} cannot be a kernel or a func"
            hint = "write it with a plain def"
        elif self.lines:
            message, hint = f"the file has changed since '{code.co_name}' was defined", "import it again"
        else:
            message = f"Python has kept no source for '{code.co_name}'"
            hint = "define it in a file or a notebook cell: not with exec, python -c or standard input"
        line = "".join(self.lines[code.co_firstlineno - 1 : code.co_firstlineno]).rstrip()
        raise module_error([Diagnostic("error", Location(self.file, code.co_firstlineno, 0), message, hint, line, 0)])

    @functools.cached_property
    def arguments(self) -> list[ast.arg]:
        written = self.definition.args
        if rest := written.vararg or written.kwarg:
            raise Place(self, rest).error("*args and **kwargs cannot be used in a kernel", "name each parameter")
        return [*written.posonlyargs, *written.args, *written.kwonlyargs]

    @functools.cached_property
    def nodes(self) -> list[ast.AST]:
        """All of the body."""
        return [node for statement in self.definition.body for node in ast.walk(statement)]

    def column(self, line: int, offset: int) -> int:
        """The syntax tree counts bytes from 0, and a Location characters from 1."""
        return len(self.lines[line - 1].encode()[:offset].decode(errors="ignore")) + 1


class Place(NamedTuple):
    """A part of a source."""

    source: Source
    node: Node

    @property
    def column(self) -> int:
        return self.source.column(self.node.lineno, self.node.col_offset)

    @property
    def location(self) -> Location:
        return Location(self.source.file, self.node.lineno, self.column)

    @property
    def line(self) -> str:
        """Its first line, with one printable character for each of the source's."""
        return self.source.lines[self.node.lineno - 1].rstrip().translate(_CONTROLS)

    @property
    def text(self) -> str:
        """As far as it lies on its first line."""
        node = self.node
        end = self.source.column(node.lineno, node.end_col_offset or 0) - 1 if node.end_lineno == node.lineno else None
        return self.line[self.column - 1 : end]

    def diagnostic(self, severity: Literal["error", "note"], message: str, hint: str = "") -> Diagnostic:
        return Diagnostic(severity, self.location, message, hint, self.line, len(self.text))

    def error(self, message: str, hint: str = "") -> ModuleError:
        return module_error([self.diagnostic("error", message, hint)])
