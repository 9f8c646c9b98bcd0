"""Random scatters against exact fractions. Each is a form of kernel, a type, sizes, cells and values."""

import argparse
import functools
import math
import sys
from fractions import Fraction

import kvmrt
import numpy as np
from conformance.model.types import F32, F64

# Each kernel adds x[i] to y[at[i]] for every i. They differ in what can be known of them before they run.
FORMS = {
    "each": """
        call add_term(gid.x, x, at, y)""",
    "strided": """
        n = len x
        for i in gid.x, n, gdim.x
            call add_term(i, x, at, y)
        end""",
    "rows": """
        i = load starts[gid.x]
        last = load starts[gid.x + 1]
        while lt i, last
            call add_term(i, x, at, y)
            i = add i, 1
        end""",
    "branches": """
        k = load at[gid.x]
        k = rem k, 3
        if eq k, 0
            call add_term(gid.x, x, at, y)
        else
            call add_term(gid.x, x, at, y)
        end""",
    # This one cannot be run twice.
    "counted": """
        atomic.add count[0], 1
        call add_term(gid.x, x, at, y)""",
}
TYPES = {"f32": (F32, 1), "f64": (F64, 1), "f32x3": (F32, 3), "f64x2": (F64, 2)}
COLUMNS = 2


def source(form, element):
    return f"""
        func add_term(i: u32, x: in {element}[], at: in u32[], y: out {element}[,])
            v = load x[i]
            k = load at[i]
            row = div k, {COLUMNS}
            column = rem k, {COLUMNS}
            atomic.add y[row, column], v
        end
        kernel scatter(x: in {element}[], at: in u32[], starts: in u32[], y: out {element}[,], count: out u32[]) block 64
            {FORMS[form]}
        end"""


def with_exponents(random, kind, count, low, high):
    with np.errstate(over="ignore", under="ignore"):
        return np.ldexp(random.uniform(-1, 1, count), random.integers(low, high + 1, count)).astype(f"f{kind.width // 8}")


def draw_values(random, kind, count):
    least, most = 2 - kind.max_exponent - kind.precision, kind.max_exponent + 1
    centre = int(random.integers(least, most))
    style = random.choice(["narrow", "wide", "everything", "tiny", "huge", "ties", "positive", "edges"])
    low, high = {
        "wide": (centre - 100, centre + 100),
        "everything": (least, most),
        "tiny": (least, least + kind.precision + 3),
        "huge": (most - 2, most),
    }.get(style, (centre - 3, centre))
    values = with_exponents(random, kind, count, low, min(high, most))
    if style == "ties":
        steps = random.choice([0, 0, kind.precision, kind.precision, kind.precision + 1, 3 * kind.precision], count)
        values[:] = np.ldexp(random.choice([-1.0, 1.0], count), centre - steps)
    elif style == "positive":
        values = np.abs(values)
    elif style == "edges":
        edges = [0.0, -0.0, -0.0, -0.0, kind.tiniest, kind.largest, -kind.largest, 1.0, -1.0, math.inf, -math.inf, math.nan]
        values[:] = random.choice(edges[: random.integers(2, len(edges) + 1)], count)
    return values


def draw_cells(random, elements, count):
    style = random.choice(["any", "sorted", "few", "one"], p=[0.5, 0.2, 0.2, 0.1])
    chosen = random.integers(0, elements, {"few": 5, "one": 1}.get(style, count))
    chosen[0] = random.choice([0, elements - 1, chosen[0]])
    cells = random.choice(chosen, count).astype(np.uint32)
    return np.sort(cells) if style == "sorted" else cells


def exact_sum(kind, parts):
    if not all(map(math.isfinite, parts)):
        return sum(part for part in parts if not math.isfinite(part))
    if all(part == 0 and math.copysign(1, part) < 0 for part in parts):
        return -0.0
    return kind.round(sum(map(Fraction, parts)))


def exact_scatter(kind, earlier, at, x):
    parts = {}
    for cell, terms in zip(at.tolist(), x.tolist(), strict=True):
        for component, term in enumerate(terms):
            parts.setdefault((cell, component), [float(earlier[cell, component])]).append(term)
    expected = earlier.copy()
    for place, values in parts.items():
        expected[place] = exact_sum(kind, values)
    return expected


def check(load, random, most_terms):
    """Returns what is wrong, or None."""
    form, element = random.choice(list(FORMS)), random.choice(list(TYPES))
    kind, components = TYPES[element]
    count = int(most_terms ** random.uniform(0.3, 1))
    elements = COLUMNS * int(20000 ** random.uniform(0, 1))
    x = draw_values(random, kind, count * components).reshape(count, components)
    at = draw_cells(random, elements, count)
    if random.random() < 0.5:
        cancelled = random.random(count) < 0.9
        x, at = np.concatenate([x, -x[cancelled]]), np.concatenate([at, at[cancelled]])
    y = draw_values(random, kind, elements * components).reshape(elements, components)
    if random.random() < 0.5:
        y[:] = random.choice([0.0, -0.0])
    expected = exact_scatter(kind, y, at, x)

    threads = int(random.integers(1, 200)) if form in ("strided", "rows") else len(x)
    starts = np.sort(np.concatenate([[0, len(x)], random.integers(0, len(x), threads - 1)])).astype(np.uint32)
    counter = np.zeros(1, np.uint32)
    shape = (components,) if components > 1 else ()
    load(form, element).scatter(x.reshape(-1, *shape), at, starts, y.reshape(-1, COLUMNS, *shape), counter, threads=threads)

    bits = f"u{y.itemsize}"
    wrong = np.argwhere((y.view(bits) != expected.view(bits)) & ~(np.isnan(y) & np.isnan(expected)))
    what = f"{form}, {len(x)} terms of {element} on {elements} elements"
    if len(wrong):
        place = tuple(wrong[0])
        return f"{what}: {place} is {float(y[place]).hex()}, not {float(expected[place]).hex()}"
    return f"{what}: {counter[0]} threads ran" if counter[0] != (threads if form == "counted" else 0) else None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--first", type=int, default=0, help="the number of the first scatter")
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--terms", type=int, default=4000, help="about the most in one scatter")
    parser.add_argument("--cpu-threads", type=int)
    arguments = parser.parse_args()
    vm = kvmrt.VM(device=arguments.device, cpu_threads=arguments.cpu_threads)
    load = functools.cache(lambda form, element: vm.assemble(source(form, element)))
    failures = 0
    for number in range(arguments.first, arguments.first + arguments.count):
        if fault := check(load, np.random.default_rng([arguments.seed, number]), arguments.terms):
            print(f"scatter {number} of seed {arguments.seed}: {fault}")
            failures += 1
    print(f"{arguments.count - failures} of {arguments.count} scatters are exact on {arguments.device}")
    return failures > 0


if __name__ == "__main__":
    sys.exit(main())
