"""The math functions. Only C's special cases have one right answer; the rest come with a slack in ulps."""

import math
from collections.abc import Callable, Sequence

from .scalar import divide, square_root
from .types import F64, Type


def power(a: float, b: float) -> float:
    sign = math.copysign(1, a) if math.isfinite(b) and b % 2 == 1 else 1.0
    if a == 0 and b < 0:
        return sign * math.inf
    if a < 0 and math.isfinite(a) and math.isfinite(b) and b % 1:
        return math.nan
    try:
        return math.pow(a, b)
    except OverflowError:
        return sign * math.inf


FUNCTIONS: dict[str, Callable[..., float]] = {
    "rsqrt": lambda x: divide(F64, 1.0, square_root(F64, x)),
    "exp": math.exp,
    "exp2": lambda x: math.pow(2, x),
    "log": lambda x: math.log(x) if x else -math.inf,
    "log2": lambda x: math.log2(x) if x else -math.inf,
    "pow": power,
    "sin": math.sin,
    "cos": math.cos,
    "tan": math.tan,
    "asin": math.asin,
    "acos": math.acos,
    "atan": math.atan,
    "atan2": math.atan2,
    "tanh": math.tanh,
    "erf": math.erf,
}
BINARY = ("pow", "atan2")

# The product's 2 ulps, and 1 for Python's own error. The unit tests measure the true bound against MPFR.
SLACK = 3


def approximate(op: str, type_: Type, operands: Sequence[float]) -> tuple[float, int]:
    """The result, and how many ulps from it a right answer may lie."""
    try:
        result = float(type_.narrow(FUNCTIONS[op](*operands)))
    except OverflowError:
        result = math.inf
    except ValueError:
        result = math.nan
    special = any(x == 0 or not math.isfinite(x) for x in operands) or operands[0] == 1
    exact = not math.isfinite(result) or (special and result in (0, 1, -1))
    return result, 0 if exact else SLACK
