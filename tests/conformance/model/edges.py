"""The values at which each type's instructions are most likely to go wrong."""

import math
from functools import cache

from .types import BOOL, FLOATS, INTEGERS, Type, Value

Values = tuple[Value, ...]


def distinct(type_: Type, values: list[Value]) -> Values:
    return tuple({repr(value): value for value in map(type_.narrow, values)}.values())


@cache
def edges(type_: Type) -> Values:
    """Few enough to try in every pair."""
    if type_ is BOOL:
        return (False, True)
    if type_.is_float:
        small = [type_.tiniest, -type_.smallest_normal, type_.epsilon / 2]
        near_one = [1.0, -1.0, 1 + type_.epsilon, 1 - type_.epsilon / 2, 2.0, 3.0, -0.1]
        return distinct(type_, [0.0, -0.0, *near_one, *small, type_.largest, math.inf, -math.inf, math.nan])
    sign, half = 1 << type_.width - 1, 1 << type_.width // 2
    busy = 0x9E3779B97F4A7C15
    return distinct(type_, [0, 1, -1, 2, -2, 3, 7, -7, 10, -64, half - 1, half, sign - 1, sign, sign + 1, busy])


def neighbours(type_: Type, value: float) -> list[Value]:
    bits = type_.to_bits(type_.narrow(value))
    return [sign * type_.from_bits(bits + step) for step in (-1, 0, 1) for sign in (1, -1)]


@cache
def many_edges(type_: Type) -> Values:
    """For one operand: also the ties of every rounding and the ends of every conversion's range."""
    if type_ is BOOL:
        return edges(type_)
    values = list(edges(type_))
    if type_.is_float:
        points = [0.5, 1.5, 2.5, 2.0 ** (type_.precision - 1), 2.0 ** (type_.precision - 2) + 0.5]
        points += [2.0**power for integer in INTEGERS for power in (integer.width - 1, integer.width)]
        for point in points:
            values += neighbours(type_, point)
        if type_.width == 64:
            values += rounding_edges(type_, FLOATS[0])
    else:
        for top in (24, 30, 31, 53, 62, 63):
            for float_type in FLOATS:
                tie = 1 << max(top - float_type.precision, 0)
                values += [sign * ((1 << top) + rest) for rest in (tie - 1, tie, tie + 1, 3 * tie) for sign in (1, -1)]
    return distinct(type_, values)


def rounding_edges(type_: Type, narrower: Type) -> list[Value]:
    """Values of `type_` around the ties, the overflow and the underflow of a narrower float."""
    overflow = narrower.largest + math.ldexp(narrower.epsilon / 2, narrower.max_exponent)
    points = [1 + narrower.epsilon / 2, 1 + narrower.epsilon * 1.5, narrower.largest, overflow]
    points += [narrower.tiniest / 2, narrower.tiniest * 1.5, narrower.smallest_normal - narrower.tiniest / 2]
    return [value for point in points for value in neighbours(type_, point)]
