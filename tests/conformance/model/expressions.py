"""Typed values with Python's operators, so that Python itself can parse and evaluate an expression."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from .scalar import convert, dot, evaluate
from .text import show
from .types import BOOL, F64, NUMBERS, Type, Value

Operation = Callable[[Type, Value, Value], Value]


@dataclass(frozen=True, eq=False)
class Typed:
    """A scalar, a vector or a matrix: its scalars row by row, and a shape of up to two axes."""

    type: Type
    scalars: tuple[Value, ...]
    shape: tuple[int, ...] = ()

    def __str__(self) -> str:
        return f"[{', '.join(map(str, self.parts()))}]" if self.shape else show(self.type, self.scalars[0])

    def __bool__(self) -> bool:
        return bool(self.scalars[0])

    def parts(self) -> list["Typed"]:
        size = math.prod(self.shape[1:])
        return [Typed(self.type, self.scalars[k * size : (k + 1) * size], self.shape[1:]) for k in range(self.shape[0])]

    def to(self, type_: Type) -> "Typed":
        return Typed(type_, tuple(convert(self.type, type_, x) for x in self.scalars), self.shape)

    def __getitem__(self, index: Any) -> "Typed":
        if isinstance(index, tuple):
            return self[index[0]][index[1]]
        return self.parts()[index if isinstance(index, int) else index.scalars[0]]

    def __getattr__(self, name: str) -> "Typed":
        if name == "T":
            return stack([stack([row[k] for row in self.parts()]) for k in range(self.shape[1])])
        picked = [self["xyzw".index(letter)] for letter in name]
        return stack(picked) if len(picked) > 1 else picked[0]

    def __neg__(self) -> "Typed":
        return unary("neg", self)

    def __invert__(self) -> "Typed":
        return unary("not", self)

    def __abs__(self) -> "Typed":
        return unary("abs", self)

    def __lshift__(self, count: "Typed") -> "Typed":
        return self * (1 << int(count.scalars[0]))

    def __rshift__(self, count: "Typed") -> "Typed":
        return self // (1 << int(count.scalars[0]))

    def __pow__(self, exponent: int) -> "Typed":
        return self * self if exponent == 2 else self * self * self

    def __matmul__(self, other: "Typed") -> "Typed":
        if len(self.shape) == 2:
            return stack([row @ other for row in self.parts()])
        if len(other.shape) == 2:
            return other.T @ self
        a, b = meet(self, other)
        return Typed(a.type, (dot(a.type, a.scalars, b.scalars),))

    def __mul__(self, other: Any) -> "Typed":
        return binary(instruction("mul"), self, other)

    def __floordiv__(self, other: Any) -> "Typed":
        return binary(floor_divide, self, other)


def stack(parts: Sequence[Typed]) -> Typed:
    return Typed(parts[0].type, tuple(x for part in parts for x in part.scalars), (len(parts), *parts[0].shape))


def meet(*operands: Any) -> list[Typed]:
    """A float wins over an integer, and 64 bits over 32. A literal takes the type of the others."""
    type_ = max((each.type for each in operands if isinstance(each, Typed)), key=lambda t: (t.is_float, t.width))
    return [each.to(type_) if isinstance(each, Typed) else Typed(type_, (type_.narrow(each),)) for each in operands]


def instruction(op: str) -> Operation:
    return lambda type_, a, b: evaluate(op, type_, (a, b))


def unary(op: str, a: Typed) -> Typed:
    return Typed(a.type, tuple(evaluate(op, a.type, (x,)) for x in a.scalars), a.shape)


def binary(operation: Operation, left: Any, right: Any, gives: Type | None = None) -> Typed:
    a, b = meet(left, right)
    shape = a.shape or b.shape
    pairs = zip(*(each.scalars if each.shape else each.scalars * math.prod(shape) for each in (a, b)), strict=True)
    return Typed(gives or a.type, tuple(operation(a.type, x, y) for x, y in pairs), shape)


def modulo(type_: Type, a: Value, b: Value) -> Value:
    return math.nan if type_.is_float and b == 0 else type_.narrow(a % b)


def floor_divide(type_: Type, a: Value, b: Value) -> Value:
    if type_.is_float and (b == 0 or not math.isfinite(a)):
        return evaluate("div", type_, (a, b)) if b == 0 else math.nan
    if not type_.is_float or type_ is F64 or not abs(a / b) > 1 << type_.precision - 2:
        return type_.narrow(a // b)
    # Python has no f32. Where roundings show, these are the steps that NumPy takes for one.
    remainder = math.fmod(a, b)
    near = evaluate("div", type_, (evaluate("sub", type_, (a, remainder)), b))
    if remainder and (remainder < 0) != (b < 0):
        near = evaluate("sub", type_, (near, 1.0))
    whole = evaluate("floor", type_, (near,))
    return evaluate("add", type_, (whole, 1.0)) if near - whole > 0.5 else whole


def add_operators() -> None:
    names = {name: instruction(name) for name in ("add", "sub", "mul", "and", "or", "xor")}
    for name, operation in (names | {"truediv": instruction("div"), "floordiv": floor_divide, "mod": modulo}).items():
        setattr(Typed, f"__{name}__", lambda a, b, operation=operation: binary(operation, a, b))
        setattr(Typed, f"__r{name}__", lambda a, b, operation=operation: binary(operation, b, a))
    for name in "eq", "ne", "lt", "le", "gt", "ge":
        setattr(Typed, f"__{name}__", lambda a, b, name=name: binary(instruction(name), a, b, BOOL))


def truth(value: Any) -> Typed:
    """Python's `not` gives a bool of its own."""
    return value if isinstance(value, Typed) else Typed(BOOL, (value,))


def vec(*parts: Any) -> Typed:
    met = meet(*parts)
    scalars = tuple(x for part in met for x in part.scalars)
    return Typed(met[0].type, scalars, (len(scalars),))


add_operators()

FUNCTIONS: dict[str, Callable[..., Typed]] = {
    **{type_.name: functools.partial(lambda type_, x: truth(x).to(type_), type_) for type_ in NUMBERS},
    "min": functools.partial(binary, instruction("min")),
    "max": functools.partial(binary, instruction("max")),
    "vec": vec,
    "mat": lambda *rows: stack(meet(*rows)),
    "outer": lambda a, b: stack([x * b for x in a.parts()]),
    "trace": lambda m: functools.reduce(lambda a, b: a + b, (m[k, k] for k in range(m.shape[0]))),
    "any": lambda flags: Typed(BOOL, (any(flags.scalars),)),
    "all": lambda flags: Typed(BOOL, (all(flags.scalars),)),
}


def value_of(text: str, names: dict[str, Typed]) -> Typed:
    return truth(eval(text, FUNCTIONS | names))
