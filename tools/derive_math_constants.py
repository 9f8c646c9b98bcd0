#!/usr/bin/env python3
"""Derives the constants and polynomials of the math functions, and prints bytecode/math/constants.c.

    python3 tools/derive_math_constants.py | clang-format > bytecode/math/constants.c

Needs mpmath. Each polynomial is the shortest whose weighted error is within its budget. It is fitted by
Lawson's reweighted least squares, which tends to the minimax fit. Its coefficients are then rounded one at
a time, lowest first, and the rest fitted again to make up for each rounding.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from mpmath import mp  # type: ignore[import-untyped, import-not-found, unused-ignore]

Real = Any
Function = Callable[[Real], Real]

NODES = 160
REWEIGHTINGS = 10
mp.prec = 400


@dataclass(frozen=True)
class Format:
    width: int
    precision: int
    bias: int
    trig_limit: float  # up to here three parts of pi/2 reduce an argument
    erf_limit: float  # from here erf rounds to 1


FORMATS = (Format(32, 24, 127, 2.0**16, 4.0), Format(64, 53, 1023, 2.0**40, 6.0))
TANH_SPLIT = 0.6875
ERF_SPLIT = 1.0


@dataclass(frozen=True)
class Problem:
    name: str
    low: Real
    high: Real
    target: Function
    weight: Function  # turns the polynomial's error into the relative error of the function that uses it
    budget: float = 0.25  # in units of 2^-precision


def rounded(value: Real, precision: int) -> Real:
    with mp.workprec(precision):
        return +value


def parts(value: Real, precision: int, count: int) -> list[Real]:
    """Floats whose sum approaches the value."""
    result: list[Real] = []
    for _ in range(count):
        result.append(rounded(value - sum(result), precision))
    return result


def odd_tail(name: str, function: Function, reach: Real) -> Problem:
    """P for function(x) = x + x^3 P(x^2)."""
    return Problem(
        name,
        0,
        reach**2,
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / function(mp.sqrt(z)),
    )


def problems(f: Format) -> Iterator[Problem]:
    """The forms are those that constants.h gives."""
    root2 = mp.sqrt(2)
    # Rounding in the choice of the multiple leaves a reduced argument slightly past its ideal range.
    exp_reach = mp.ln2 / 2 * 1.001
    trig_reach = mp.pi / 4 * 1.005
    yield Problem(
        "exp", -exp_reach, exp_reach, lambda r: (mp.expm1(r) - r) / r**2, lambda r: r**2 / mp.exp(r), 0.1
    )
    yield Problem("exp2", -0.5, 0.5, lambda r: (2**r - 1) / r, lambda r: abs(r) / 2**r)
    yield Problem(
        "log", 1 / root2 - 1, root2 - 1, lambda x: (mp.log1p(x) - x) / x**2, lambda x: x**2 / abs(mp.log1p(x))
    )
    # pow multiplies the logarithm's relative error by up to the logarithm of the largest float.
    yield Problem(
        "atanh",
        0,
        ((root2 - 1) / (root2 + 1)) ** 2 * 1.001,
        lambda z: (mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 1 - z / 3) / z**2,
        lambda z: z**2 * (f.bias + 1) * mp.ln2,
        0.05,
    )
    yield odd_tail("sin", mp.sin, trig_reach)
    yield Problem(
        "cos", 0, trig_reach**2, lambda z: (mp.cos(mp.sqrt(z)) - 1) / z, lambda z: z / mp.cos(mp.sqrt(z))
    )
    yield odd_tail("tan", mp.tan, trig_reach)
    yield odd_tail("asin", mp.asin, mp.mpf(0.5))
    yield odd_tail("atan", mp.atan, mp.mpf(1))
    yield odd_tail("tanh", mp.tanh, mp.mpf(TANH_SPLIT))
    yield Problem(
        "erf",
        0,
        ERF_SPLIT**2,
        lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1,
        lambda z: mp.sqrt(z) / mp.erf(mp.sqrt(z)),
    )
    # The weight's floor keeps the fit close where erfc no longer shows in the result.
    yield Problem(
        "log_erfc",
        0,
        f.erf_limit - ERF_SPLIT,
        lambda t: mp.log(mp.erfc(t + ERF_SPLIT)),
        lambda t: mp.erfc(t + ERF_SPLIT) + mp.ldexp(1, 4 - f.precision),
    )


class Fit:
    """A problem sampled at Chebyshev nodes."""

    def __init__(self, problem: Problem) -> None:
        middle, radius = mp.mpf(problem.high + problem.low) / 2, mp.mpf(problem.high - problem.low) / 2
        self.xs = [middle + radius * mp.cospi(mp.mpf(2 * i + 1) / (2 * NODES)) for i in range(NODES)]
        self.ys = [problem.target(x) for x in self.xs]
        self.weights = [problem.weight(x) for x in self.xs]
        self.emphasis = [w**2 for w in self.weights]

    def errors(self, coefficients: list[Real]) -> list[Real]:
        samples = zip(self.xs, self.ys, self.weights, strict=True)
        return [w * abs(mp.polyval(coefficients[::-1], x) - y) for x, y, w in samples]

    def solve(self, count: int, fixed: list[Real]) -> list[Real]:
        """The least-squares polynomial of `count` terms that starts with `fixed`."""
        moments, projections, terms = [], [], self.emphasis
        for _ in range(2 * count - 1):
            moments.append(mp.fsum(terms))
            projections.append(mp.fdot(terms, self.ys))
            terms = [t * x for t, x in zip(terms, self.xs, strict=True)]
        free = range(len(fixed), count)
        gram = [[moments[i + j] for j in free] for i in free]
        right = [projections[i] - mp.fdot(fixed, moments[i : i + len(fixed)]) for i in free]
        return fixed + list(mp.lu_solve(gram, right))

    def reweight(self, count: int) -> Real:
        """Moves the emphasis to where the error is largest, and returns that error."""
        self.emphasis = [w**2 for w in self.weights]
        for _ in range(REWEIGHTINGS):
            errors = self.errors(self.solve(count, []))
            worst = max(errors)
            self.emphasis = [e * error / worst for e, error in zip(self.emphasis, errors, strict=True)]
        return worst


def pinned_at_one(coefficients: list[Real], precision: int) -> list[Real]:
    """Nudges atan's last coefficient until 4 * atan(1), rounded at each step, is the float nearest to pi."""
    for nudge in sorted(range(-16, 17), key=abs):
        last = total = rounded(coefficients[-1] + mp.ldexp(nudge, -precision - 5), precision)
        for term in [*reversed(coefficients[:-1]), 1]:
            total = rounded(total + term, precision)
        if total == rounded(mp.pi / 4, precision):
            return [*coefficients[:-1], last]
    raise ArithmeticError("no small change makes atan(1) round correctly")


def polynomial(problem: Problem, precision: int) -> tuple[list[Real], float]:
    """The rounded coefficients, and their error in units of 2^-precision."""
    fit, budget, count = Fit(problem), mp.ldexp(problem.budget, -precision), 1
    while max(fit.errors(fit.solve(count, []))) > 8 * budget:
        count += 1
    while fit.reweight(count) > budget:
        count += 1
    fixed: list[Real] = []
    for k in range(count):
        fixed.append(rounded(fit.solve(count, fixed)[k], precision))
    if problem.name == "atan":
        fixed = pinned_at_one(fixed, precision)
    return fixed, float(mp.ldexp(max(fit.errors(fixed)), precision))


def literal(value: Real) -> str:
    digits, exponent = float(value).hex().split("p")
    return f"{digits.rstrip('0').rstrip('.')}p{exponent}"


def braced(values: list[Real]) -> str:
    return "{" + ", ".join(map(literal, values)) + "}"


def short_ln2(f: Format) -> list[Real]:
    kept = f.precision - (f.bias + f.precision).bit_length()
    high = mp.ldexp(mp.floor(mp.ldexp(mp.ln2, kept)), -kept)
    return [high, rounded(mp.ln2 - high, f.precision)]


def two_over_pi_words(f: Format) -> list[int]:
    """A zero word, then enough bits that four words follow the place which the largest exponent selects."""
    count = (f.bias - f.precision + f.width) // f.width + 4
    with mp.workprec(count * f.width + 64):
        bits = int(mp.floor(mp.ldexp(2 / mp.pi, (count - 1) * f.width)))
    return [bits >> (f.width * k) & (2**f.width - 1) for k in reversed(range(count))]


def print_format(f: Format) -> None:
    words = two_over_pi_words(f)
    fields = {
        "ln2": braced(short_ln2(f)),
        "log2e": braced(parts(1 / mp.ln2, f.precision, 2)),
        "third": braced(parts(mp.mpf(1) / 3, f.precision, 2)),
        "half_pi": braced(parts(mp.pi / 2, f.precision, 3)),
        "trig_limit": literal(f.trig_limit),
        "tanh_split": str(TANH_SPLIT),
        "erf_split": str(ERF_SPLIT),
        "erf_limit": str(f.erf_limit),
        "two_over_pi_count": str(len(words)),
        "two_over_pi": "{" + ", ".join(f"0x{word:0{f.width // 4}x}" for word in words) + "}",
    }
    print(f"\nconst bc_math_constants bc_math_f{f.width} = {{")
    for name, text in fields.items():
        print(f"    .{name} = {text},")
    for problem in problems(f):
        coefficients, error = polynomial(problem, f.precision)
        print(f"    /* relative error {error:.3f} * 2^-{f.precision} */")
        print(f"    .{problem.name} = {{{len(coefficients)}, {braced(coefficients)}}},")
    print("};")


def main() -> None:
    print("/* Written by tools/derive_math_constants.py: change that, not this. */")
    print('#include "bytecode/math/constants.h"')
    for f in FORMATS:
        print_format(f)


if __name__ == "__main__":
    main()
