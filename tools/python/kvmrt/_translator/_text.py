"""The text of print and assert. Whatever it holds stays text in the generated source."""

import ast
import re

from .._source import Place
from . import _expressions
from ._constants import code_of
from ._scope import Scope
from ._values import Code, Group, Known, Value, commas, plain_number

_FORMAT = r"(?:>(?=[1-9]))?(\d*(?:\.\d+)?[dxXfeg]?)"
_ESCAPES = {"{": "{{", "}": "}}", '"': '\\"', "\\": "\\\\"}


class Text:
    """A string with fields, and their values."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._string = ""
        self._fields: list[Code] = []

    def parts(self) -> list[str | Code]:
        return commas([f'"{self._string}"', *self._fields])

    def add_words(self, words: str, place: Place) -> None:
        if re.search("[\0\ud800-\udfff]", words):
            raise place.error("a kernel's text is UTF-8 without NUL")
        self._string += re.sub(
            r'[{}"\\\x01-\x1f\x7f]', lambda found: _ESCAPES.get(found[0], f"\\x{ord(found[0]):02x}"), words
        )

    def add(self, node: ast.expr) -> None:
        if isinstance(node, ast.JoinedStr):
            for part in node.values:
                self.add(part)
        elif isinstance(node, ast.FormattedValue):
            self._add_value(_expressions.value(self._scope, node.value), self._format(node), node.conversion)
        else:
            self._add_value(_expressions.value(self._scope, node), "", -1)

    def _format(self, field: ast.FormattedValue) -> str:
        """It may hold known fields itself, as in {x:.{DIGITS}f}."""
        text = Text(self._scope)
        if field.format_spec:
            text.add(field.format_spec)
        return text._string

    def _add_value(self, value: Value, form: str, conversion: int) -> None:
        place = value.place
        if isinstance(value, Known) and (
            isinstance(value.object, str | None) or plain_number(value.object) is not None
        ):
            convert = {ord("r"): repr, ord("a"): ascii, ord("s"): str}.get(conversion)
            try:
                self.add_words(format(convert(value.object) if convert else value.object, form), place)
            except (TypeError, ValueError) as error:
                raise place.error(str(error)) from None
        elif isinstance(value, Group) and not form:
            self._string += "[" if value.kind is list else "("
            for position, item in enumerate(value.items):
                self._string += ", " if position else ""
                self._add_value(item, "", ord("r"))
            self._string += "]" if value.kind is list else ",)" if len(value.items) == 1 else ")"
        elif fitting := re.fullmatch(_FORMAT, form):
            self._string += f"{{:{fitting[1]}}}" if form else "{}"
            self._fields.append(code_of(self._scope, value))
        else:
            raise place.error(f"a kernel has no format '{form}'", "a format is [0][width][.precision][dxXfeg]")
