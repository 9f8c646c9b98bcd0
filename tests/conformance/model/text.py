"""What `print` writes for a value."""

import math
from collections.abc import Sequence
from decimal import ROUND_DOWN, ROUND_HALF_EVEN, ROUND_UP, Context
from fractions import Fraction
from functools import cache

from .types import BOOL, F32, Type, Value


@cache
def shortest_f32(value: float) -> str:
    """Beside a power of two, the nearest decimal may miss where the one on the far side round-trips."""
    for digits in range(1, 10):
        for rounding in (ROUND_HALF_EVEN, ROUND_UP, ROUND_DOWN):
            decimal = Context(prec=digits, rounding=rounding).create_decimal_from_float(value)
            if F32.round(Fraction(decimal)) == value:
                return repr(float(decimal))
    raise ValueError(f"{value!r} is no f32")


def show(type_: Type, value: Value, spec: str = "") -> str:
    if type_ is BOOL:
        return type_.literal(value)
    if spec.endswith(("x", "X")):
        return format(type_.to_bits(value), spec)
    if type_ is F32 and value and math.isfinite(value) and (not spec or spec.isdigit()):
        value = float(shortest_f32(value))
    return format(value, spec)


def show_all(type_: Type, components: Sequence[Value], spec: str = "") -> str:
    """A scalar if there is one component, else a vector."""
    text = ", ".join(show(type_, component, spec) for component in components)
    return text if len(components) == 1 else f"[{text}]"
