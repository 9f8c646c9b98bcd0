"""Functions of Python, math and NumPy that the language lacks, as funcs. They are translated, and never run by Python."""

import functools
import math
import types
from typing import Any

from .. import _names as k
from .._source import Source

_TO_DEGREES, _TO_RADIANS = 180 / math.pi, math.pi / 180


@functools.cache
def source(name: str) -> Source:
    return Source(FUNCTIONS[name])


def _log(x: Any, base: Any = None) -> Any:
    return k.log(x) if base is None else k.log(x) / k.log(base)


def _log10(x: Any) -> Any:
    return k.log(x) / math.log(10)


def _log1p(x: Any) -> Any:
    """The quotient cancels the error of rounding 1 + x."""
    u = 1.0 + x
    return k.select((u == 1) | (u == math.inf), x * 1.0, k.log(u) * (x / (u - 1)))


def _expm1(x: Any) -> Any:
    t = k.tanh(x / 2)
    return k.select(abs(x) < 1, 2 * t / (1 - t), k.exp(x) - 1)


def _sinh(x: Any) -> Any:
    """Halving the exponent keeps the largest results finite."""
    t, h = k.tanh(x), k.exp(abs(x) / 2)
    return t * (h / 2 * h + 0.5 / h / h)


def _cosh(x: Any) -> Any:
    h = k.exp(abs(x) / 2)
    return h / 2 * h + 0.5 / h / h


def _asinh(x: Any) -> Any:
    a = abs(x * 1.0)
    return k.copysign(k.select(a > 1e9, k.log(a) + math.log(2), math.log1p(a + a * a / (1 + k.sqrt(1 + a * a)))), x)


def _acosh(x: Any) -> Any:
    t = x - 1.0
    return k.select(t > 1e9, k.log(x) + math.log(2), math.log1p(t + k.sqrt(t) * k.sqrt(t + 2)))


def _atanh(x: Any) -> Any:
    a = abs(x * 1.0)
    return k.copysign(math.log1p(2 * a / (1 - a)) / 2, x)


def _cbrt(x: Any) -> Any:
    """A step of Newton's method makes up for the rounding of 1 / 3."""
    a = abs(x * 1.0)
    r = k.pow(a, 1 / 3)
    return k.copysign(k.select((a == 0) | k.isinf(a), a, r + (a / r / r - r) / 3), x)


def _reciprocal(x: Any) -> Any:
    return 1 / x


def _hypot(x: Any, y: Any) -> Any:
    a, b = abs(x * 1.0), abs(y * 1.0)
    high, low = max(a, b), min(a, b)
    ratio = low / high
    return k.select(
        k.isinf(high), high, k.select((high == 0) | k.isnan(a + b), a + b, high * k.sqrt(1 + ratio * ratio))
    )


def _fabs(x: Any) -> Any:
    return abs(x * 1.0)


def _fmod(x: Any, y: Any) -> Any:
    r = abs(x) % abs(y)
    return k.select(x < 0, -r, r)


def _isfinite(x: Any) -> Any:
    return abs(x * 1.0) < math.inf


def _degrees(x: Any) -> Any:
    return x * _TO_DEGREES


def _radians(x: Any) -> Any:
    return x * _TO_RADIANS


def _minimum(a: Any, b: Any) -> Any:
    return k.select((a <= b) | k.ne(a, a), a, b)


def _maximum(a: Any, b: Any) -> Any:
    return k.select((a >= b) | k.ne(a, a), a, b)


def _square(x: Any) -> Any:
    return x * x


def _power(x: Any, y: Any) -> Any:
    return x**y


def _remainder(x: Any, y: Any) -> Any:
    return x % y


def _divmod(x: Any, y: Any) -> Any:
    return x // y, x % y


def _add_if(total: Any, is_there: Any, term: Any) -> Any:
    return total + term if is_there else total


def _extreme(tuples: Any, is_least: bool) -> Any:
    best = tuple(sum(0 * item for item in column) for column in zip(*tuples))  # for types that hold every tuple
    best = tuples[0]
    for each in tuples:
        if each < best if is_least else each > best:
            best = each
    return best


_rad2deg, _deg2rad, _arcsinh, _arccosh, _arctanh = _degrees, _radians, _asinh, _acosh, _atanh

FUNCTIONS = {
    name[1:]: item for name, item in globals().items() if name[0] == "_" and isinstance(item, types.FunctionType)
}
