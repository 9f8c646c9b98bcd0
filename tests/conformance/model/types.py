"""The scalar types: their ranges, their rounding, their bits and their literals.

An integer is a Python int in its type's range. A float of any width is the Python float of equal value.
"""

import math
import struct
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Literal

Value = bool | int | float


@dataclass(frozen=True, eq=False)
class Type:
    name: str
    kind: Literal["bool", "signed", "unsigned", "float"]
    width: int
    precision: int = 0  # a float's significant bits, the hidden one included

    def __str__(self) -> str:
        return self.name

    @cached_property
    def is_float(self) -> bool:
        return self.kind == "float"

    def is_subnormal(self, value: Value) -> bool:
        return self.is_float and 0 < abs(value) < self.smallest_normal

    @cached_property
    def mask(self) -> int:
        return (1 << self.width) - 1

    @cached_property
    def lowest(self) -> int:
        return -(1 << self.width - 1) if self.kind == "signed" else 0

    @cached_property
    def highest(self) -> int:
        return self.lowest + self.mask

    @cached_property
    def max_exponent(self) -> int:
        return (1 << self.width - self.precision - 1) - 1

    @cached_property
    def tiniest(self) -> float:
        return math.ldexp(1, 2 - self.max_exponent - self.precision)

    @cached_property
    def smallest_normal(self) -> float:
        return math.ldexp(1, 1 - self.max_exponent)

    @cached_property
    def largest(self) -> float:
        return math.ldexp(2 - self.epsilon, self.max_exponent)

    @cached_property
    def epsilon(self) -> float:
        return math.ldexp(1, 1 - self.precision)

    @property
    def zero(self) -> Value:
        return 0.0 if self.is_float else False if self.kind == "bool" else 0

    @property
    def register(self) -> "Type":
        """The type that a load gives."""
        if self.width >= 32 or self.kind == "bool":
            return self
        return {"signed": I32, "unsigned": U32, "float": F32}[self.kind]

    def wrap(self, value: int) -> int:
        return (value - self.lowest & self.mask) + self.lowest

    def round(self, exact: Fraction) -> float:
        """The nearest float, ties to even."""
        top, bottom = abs(exact.numerator), exact.denominator
        if top == 0:
            return 0.0
        exponent = top.bit_length() - bottom.bit_length()
        if top << max(-exponent, 0) < bottom << max(exponent, 0):
            exponent -= 1
        step = max(exponent, 1 - self.max_exponent) - self.precision + 1
        top, bottom = top << max(-step, 0), bottom << max(step, 0)
        steps, rest = divmod(top, bottom)
        if 2 * rest + (steps & 1) > bottom:
            steps += 1
        size = math.inf if steps.bit_length() + step > self.max_exponent + 1 else math.ldexp(steps, step)
        return -size if exact.numerator < 0 else size

    def narrow(self, value: Value) -> Value:
        """What a store of this type keeps of a value."""
        if not self.is_float:
            return self.wrap(int(value))
        return self.round(Fraction(value)) if value and math.isfinite(value) else float(value)

    def to_bits(self, value: Value) -> int:
        if not self.is_float:
            return int(value) & self.mask
        return int.from_bytes(struct.pack(FLOAT_LAYOUTS[self.name], value), "little")

    def from_bits(self, bits: int) -> Value:
        if not self.is_float:
            return self.wrap(bits)
        return float(struct.unpack(FLOAT_LAYOUTS[self.name], bits.to_bytes(self.width // 8, "little"))[0])

    def literal(self, value: Value) -> str:
        """Source text for exactly this value."""
        if self.kind == "bool":
            return "true" if value else "false"
        if not self.is_float:
            return str(value)
        number = float(value)
        if not math.isfinite(number) or (abs(number) < 65536 and number * 16 % 1 == 0):
            return repr(number)
        digits, exponent = number.hex().split("p")
        return f"{digits.rstrip('0').rstrip('.')}p{exponent}"


FLOAT_LAYOUTS = {"f16": "<e", "f32": "<f", "f64": "<d"}

BOOL = Type("bool", "bool", 1)
I8, I16, I32, I64 = (Type(f"i{width}", "signed", width) for width in (8, 16, 32, 64))
U8, U16, U32, U64 = (Type(f"u{width}", "unsigned", width) for width in (8, 16, 32, 64))
F16 = Type("f16", "float", 16, 11)
BF16 = Type("bf16", "float", 16, 8)
F32 = Type("f32", "float", 32, 24)
F64 = Type("f64", "float", 64, 53)

INTEGERS = (I32, U32, I64, U64)
FLOATS = (F32, F64)
NUMBERS = INTEGERS + FLOATS
REGISTERS = (BOOL, *NUMBERS)
NARROW = (I8, U8, I16, U16, F16, BF16)
STORAGE = NUMBERS + NARROW
BY_NAME = {type_.name: type_ for type_ in (BOOL, *STORAGE)}
