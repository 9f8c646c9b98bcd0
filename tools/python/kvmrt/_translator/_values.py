"""What a Python expression becomes: kasm text, an object that is known already, a tuple, or an array.

A dataclass takes most of a millisecond to define, which the first call would pay for each, so the translator has none.
"""

import math
import sys
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from .._source import Place

# Precedences, the same in Python and in kasm.
CHOICE, OR, AND, NOT, COMPARISON, BIT_OR, BIT_XOR, BIT_AND, SHIFT, SUM, PRODUCT, UNARY, POWER, ATOM = range(14)


class Code(NamedTuple):
    """kasm text, in parts that each remember their place in Python."""

    place: Place
    parts: tuple["str | Code", ...]
    precedence: int = ATOM
    results: int = 1  # of a call, whose first part is the callee
    length: int = 0  # of a vector or a matrix that is a tuple or a list in Python

    def within(self, precedence: int) -> "Code":
        """As an operand of that precedence."""
        return self if self.precedence >= precedence else Code(self.place, ("(", self, ")"))


class Known(NamedTuple):
    """A Python object: a literal, a captured value, or what Python computes from those."""

    place: Place
    object: Any


class Group(NamedTuple):
    """A tuple or a list. Its items are registers of their own, so they may differ in type."""

    place: Place
    items: tuple["Value", ...]
    kind: type = tuple


class Storage:
    """An array in one function, and what that function does to it."""

    def __init__(self, name: str, element: str, rank: int) -> None:
        self.name, self.element, self.rank = name, element, rank
        self.is_read = self.is_written = False
        self.is_measured = False  # a length is taken as an i32

    @property
    def type(self) -> str:
        access = "in" if not self.is_written else "inout" if self.is_read else "out"
        return f"{access} {self.element}[{',' * (self.rank - 1)}]"


class ArrayName(NamedTuple):
    place: Place
    storage: Storage


Value = Code | Known | Group | ArrayName


def moved(value: Value, place: Place) -> Value:
    """What a name is bound to, at one of its uses."""
    if isinstance(value, Group):
        return Group(place, tuple(moved(item, place) for item in value.items), value.kind)
    return value._replace(place=place)


def is_known(value: Value) -> bool:
    return all(map(is_known, value.items)) if isinstance(value, Group) else isinstance(value, Known)


def is_tuple(value: Value) -> bool:
    """Whether it is a tuple or a list in Python."""
    if isinstance(value, Known):
        return isinstance(value.object, tuple | list)
    return isinstance(value, Group) or (isinstance(value, Code) and value.length > 0)


def codes_in(value: Value) -> Iterator[Code]:
    """All of its text, at every depth."""
    pending: list[str | Value] = [value]
    for each in pending:
        if isinstance(each, Code):
            yield each
            pending += each.parts
        elif isinstance(each, Group):
            pending += each.items


def object_of(value: Value) -> Any:
    """The Python object for a value that is known."""
    if isinstance(value, Group):
        return tuple(map(object_of, value.items))
    assert isinstance(value, Known)
    return value.object


def commas(items: Iterable[str | Code]) -> list[str | Code]:
    return [part for item in items for part in (", ", item)][1:]


def call(place: Place, name: str, arguments: Iterable[str | Code], results: int = 1) -> Code:
    return Code(place, (name, "(", *commas(arguments), ")"), results=results)


def is_numpy_array(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("numpy"), "ndarray", ()))


def is_numpy_scalar(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("numpy"), "generic", ()))


def plain_number(value: Any) -> bool | int | float | None:
    """A number that has no type in a kernel until it meets one. NumPy's defaults count: np.sqrt(2) is a float."""
    if is_numpy_scalar(value):
        return value.item() if value.dtype.name in ("bool", "int64", "float64") else None
    return next((kind(value) for kind in (bool, int, float) if isinstance(value, kind)), None)


def literal(number: bool | float) -> str:
    if isinstance(number, bool):
        return str(number).lower()
    if isinstance(number, int):
        return str(number) if abs(number) < 1 << 64 else hex(number)
    # kasm rounds the digits themselves, and the shortest ones may lie on either side of a tie between two f32.
    may_be_tie = math.isfinite(number) and (math.frexp(number)[0] * 2**25).is_integer()
    digits = f"{number:.800g}" if may_be_tie else repr(number)
    return digits + ".0" if digits.lstrip("-").isdigit() else digits
