"""The meaning of each instruction that works on one thread's scalars and has one right answer."""

import math
import operator
from collections.abc import Callable, Sequence
from fractions import Fraction

from .types import BOOL, BY_NAME, F16, F32, U32, U64, Type, Value

COMPARISONS: dict[str, Callable[[Value, Value], bool]] = {
    "eq": operator.eq,
    "ne": operator.ne,
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
}


def quotient(a: int, b: int) -> int:
    return abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1)


def rotate(bits: int, count: int, width: int) -> int:
    return bits << count | bits >> width - count


# Each gives the unbounded result, which `evaluate` wraps.
INTEGER: dict[str, Callable[..., int]] = {
    "add": lambda t, a, b: a + b,
    "sub": lambda t, a, b: a - b,
    "mul": lambda t, a, b: a * b,
    "div": lambda t, a, b: quotient(a, b),
    "rem": lambda t, a, b: a - quotient(a, b) * b,
    "mod": lambda t, a, b: a % b,
    "neg": lambda t, a: -a,
    "abs": lambda t, a: abs(a),
    "min": lambda t, a, b: min(a, b),
    "max": lambda t, a, b: max(a, b),
    "and": lambda t, a, b: a & b,
    "or": lambda t, a, b: a | b,
    "xor": lambda t, a, b: a ^ b,
    "not": lambda t, a: -1 - a,
    "shl": lambda t, a, n: a << n % t.width,
    "shr": lambda t, a, n: a >> n % t.width,
    "rotl": lambda t, a, n: rotate(a & t.mask, n % t.width, t.width),
    "mulhi": lambda t, a, b: a * b >> t.width,
    "clz": lambda t, a: t.width - (a & t.mask).bit_length(),
    "ctz": lambda t, a: (a & -a).bit_length() - 1 if a else t.width,
    "popcnt": lambda t, a: (a & t.mask).bit_count(),
    "brev": lambda t, a: int(f"{a & t.mask:0{t.width}b}"[::-1], 2),
}


def sign(x: float) -> float:
    return math.copysign(1, x)


def ordinary(*values: float) -> bool:
    return all(x != 0 and math.isfinite(x) for x in values)


def add(t: Type, a: float, b: float) -> float:
    return t.round(Fraction(a) + Fraction(b)) if ordinary(a, b) else a + b


def multiply(t: Type, a: float, b: float) -> float:
    return t.round(Fraction(a) * Fraction(b)) if ordinary(a, b) else a * b


def divide(t: Type, a: float, b: float) -> float:
    if b == 0:
        return a * math.copysign(math.inf, b)
    return t.round(Fraction(a) / Fraction(b)) if ordinary(a, b) else a / b


def fused(t: Type, a: float, b: float, c: float) -> float:
    if not ordinary(a, b):
        return a * b + c
    return t.round(Fraction(a) * Fraction(b) + Fraction(c)) if math.isfinite(c) else c


def square_root(t: Type, a: float) -> float:
    if a < 0:
        return math.nan
    if not ordinary(a):
        return a
    scale = 1 << 600  # makes any float whole, with bits to spare
    square = int(Fraction(a) * scale * scale)
    root = math.isqrt(square)
    return t.round(Fraction(2 * root + (root * root != square), 2 * scale))


def whole(rounding: Callable[[float], int], a: float) -> float:
    return math.copysign(rounding(a), a) if math.isfinite(a) else a


def extreme(pick: Callable[..., float], a: float, b: float) -> float:
    return pick((x for x in (a, b) if not math.isnan(x)), key=lambda x: (x, sign(x)), default=math.nan)


FLOAT: dict[str, Callable[..., Value]] = {
    "add": add,
    "sub": lambda t, a, b: add(t, a, -b),
    "mul": multiply,
    "div": divide,
    "neg": lambda t, a: -a,
    "abs": lambda t, a: abs(a),
    "min": lambda t, a, b: extreme(min, a, b),
    "max": lambda t, a, b: extreme(max, a, b),
    "fma": fused,
    "sqrt": square_root,
    "floor": lambda t, a: whole(math.floor, a),
    "ceil": lambda t, a: whole(math.ceil, a),
    "trunc": lambda t, a: whole(math.trunc, a),
    "round": lambda t, a: whole(round, a),
    "copysign": lambda t, a, b: math.copysign(a, b),
    "isnan": lambda t, a: math.isnan(a),
    "isinf": lambda t, a: math.isinf(a),
    "pack.f16": lambda t, a: F16.to_bits(F16.narrow(a)),
}


def convert(source: Type, target: Type, value: Value) -> Value:
    if target is BOOL:
        return value != 0
    if target.is_float or not source.is_float:
        return target.narrow(value)
    return 0 if math.isnan(value) else int(min(max(value, target.lowest), target.highest))


def evaluate(op: str, type_: Type, operands: Sequence[Value]) -> Value:
    """`type_` is that of the value operands. A zero integer divisor raises ZeroDivisionError."""
    if op in COMPARISONS:
        return COMPARISONS[op](*operands)
    if type_.is_float:
        if op in FLOAT:
            return FLOAT[op](type_, *operands)
    elif op in INTEGER:
        result = type_.wrap(INTEGER[op](type_, *operands))
        return bool(result) if type_ is BOOL else result
    family, _, target = op.partition(".")
    if family == "to":
        return convert(type_, BY_NAME[target], operands[0])
    if family == "bits":
        return BY_NAME[target].from_bits(type_.to_bits(operands[0]))
    if op == "select":
        return operands[1] if operands[0] else operands[2]
    if op == "unpack.f16":
        return F16.from_bits(int(operands[0]) & F16.mask)
    if op == "rand.seed":
        return rand_seed(int(operands[0]), int(operands[1]))
    raise KeyError(f"no model of {op} on {type_}")


def result_type(op: str, type_: Type) -> Type:
    if op in COMPARISONS or op in ("isnan", "isinf"):
        return BOOL
    if op.startswith(("to.", "bits.")):
        return BY_NAME[op.partition(".")[2]]
    return {"pack.f16": U32, "unpack.f16": F32, "rand.seed": U64}.get(op, type_)


def dot(type_: Type, a: Sequence[Value], b: Sequence[Value]) -> Value:
    total, *products = (evaluate("mul", type_, pair) for pair in zip(a, b, strict=True))
    for product in products:
        total = evaluate("add", type_, (total, product))
    return total


def rand_seed(seed: int, stream: int) -> int:
    """SplitMix64 (Steele, Lea and Flood, 2014)."""
    z = (seed << 32 | stream) + 0x9E3779B97F4A7C15 & U64.mask
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 & U64.mask
    z = (z ^ z >> 27) * 0x94D049BB133111EB & U64.mask
    return z ^ z >> 31 or 1


def rand_u32(state: int) -> tuple[int, int]:
    """xoroshiro64** (Blackman and Vigna, 2018): the number and the next state."""
    low, high = state & U32.mask, state >> 32
    number = rotate(low * 0x9E3779BB & U32.mask, 5, 32) * 5 & U32.mask
    high ^= low
    low = (rotate(low, 26, 32) ^ high ^ high << 9) & U32.mask
    return number, (rotate(high, 13, 32) & U32.mask) << 32 | low


def rand_f32(state: int) -> tuple[float, int]:
    number, state = rand_u32(state)
    return (number >> 8) / (1 << 24), state
