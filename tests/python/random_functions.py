"""Random Python functions in the subset give what CPython gives with NumPy's scalars.

    ./dev python tests/python/random_functions.py --count 5000 [--seed N]

One text runs twice: as a kernel, and as plain Python in which `k.f32` is NumPy's float32. Where the two differ by
design, the text says which it means. An i32 beside an f32 is an f64 in NumPy, so such a result is converted.
"""

import argparse
import math
import random
import sys
import tempfile
import types
from pathlib import Path

import kvmrt
import numpy as np

DTYPES = {"i32": np.int32, "u32": np.uint32, "i64": np.int64, "f32": np.float32, "f64": np.float64}
INTEGERS, FLOATS = ("i32", "u32", "i64"), ("f32", "f64")
NARROWER = {"i64": ["i32"], "f64": ["f32", "i32"]}
# Some are words of kasm, and some are not ASCII.
NAMES = {"i32": ["a", "neg"], "u32": ["u", "lane"], "i64": ["end", "to"], "f32": ["x", "θ"], "f64": ["loop", "inf"]}
VARIABLES = [(name, kind) for kind, names in NAMES.items() for name in names]
ROWS = 12
PLAIN = types.SimpleNamespace(func=lambda function: function, **DTYPES)

PRELUDE = """
WHOLE, TENTH, STEPS = 7, 0.1, (3, 1, 4, 1, 5)

@k.func
def ordered(p, q):
    if q < p:
        return q, p
    return p, q

@k.func
def affine(p, scale=3, shift=1):
    return p * scale + shift
"""


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.counters = []

    def pick(self, *choices):
        choice = self.random.choice(choices)
        return choice() if callable(choice) else choice

    def literal(self, kind):
        if kind in FLOATS:
            return self.pick("0.1", "-2.5", "1e-3", "3", "(1 / 3)", "(0.1 + 0.2)", "TENTH", "math.pi", "math.sqrt(2)")
        common = ["1", "2", "13", "1000003", "WHOLE", "(WHOLE // 2)", "STEPS[2]", "0x7fffffff"]
        return self.pick(*common, *([] if kind == "u32" else ["-1", "-7", "(-7 // 2)", "(-7 % 3)"]))

    def typed(self, kind, depth):
        """An expression that has this type in both worlds."""
        if depth <= 0 or self.random.random() < 0.1:
            counters = [f"k.i32({name})" for name in self.counters] * (kind == "i32")
            return self.pick(*NAMES[kind], *counters)

        def same():
            return f"({self.typed(kind, depth - 1)})"

        def other(*kinds):
            return f"({self.typed(self.pick(*kinds), depth - 1)})"

        def loose():
            narrower = [lambda: other(*NARROWER[kind])] if kind in NARROWER else []
            return self.pick(same, same, lambda: self.literal(kind), *narrower)

        def either(symbols):
            operands = [same(), loose()]
            self.random.shuffle(operands)
            return f" {self.pick(*symbols)} ".join(operands)

        shared = [
            lambda: either("+-*"),
            lambda: f"{same()} {self.pick(*'+-*')} {same()} {self.pick(*'+-*')} {same()}",
            lambda: f"{same()} if {self.condition(depth - 1)} else {same()}",
            lambda: f"sum({self.comprehension(kind, depth, may_filter=True)}, start={same()})",
            lambda: f"sum([{same()}, {loose()}, {same()}])",
            lambda: f"-{same()}",
            lambda: f"abs({same()})",
            lambda: f"affine({same()}, {self.pick('', 'shift=', 'scale=')}{self.literal(kind)})",
            lambda: f"k.{kind}({other(*INTEGERS)})",
        ]
        if kind in FLOATS:
            return self.pick(
                *shared,
                lambda: either(["/", "//", "%"]),
                lambda: f"np.{self.pick('sqrt', 'floor', 'ceil', 'trunc', 'rint', 'square')}({same()})",
                lambda: f"k.{kind}({other(*FLOATS)})",
                lambda: f"k.{kind}(k.f32({other('i32')} % 1000 / ({other('i32')} % 50 + 1)))",
                lambda: f"k.{kind}({other('i32')} % 1000 {self.pick(*'+-*/')} {same()})",
                lambda: f"{same()} * ({self.condition(depth - 1, is_bool=True)})",
            )
        name = self.pick(*NAMES[self.pick(*FLOATS)])
        whole = self.pick("int", "math.floor", "math.ceil", "round")
        return self.pick(
            *shared,
            lambda: either("&|^"),
            lambda: f"{same()} {self.pick('//', '%')} {self.pick(lambda: f'({same()} | 1)', self.literal(kind))}",
            lambda: f"{same()} {self.pick('<<', '>>')} {self.pick(lambda: f'({same()} & 31)', '1', '17')}",
            lambda: f"{self.pick('min', 'max')}({', '.join(same() for _ in range(self.pick(2, 3)))})",
            lambda: f"{self.pick('min', 'max')}({self.comprehension(kind, depth)})",
            lambda: f"{self.pick('min', 'max')}(({same()}, {same()}), ({same()}, {same()}))[{self.pick(0, 1)}]",
            lambda: f"{self.pick('~', '-')}{same()} ** {self.pick('2', '3')}",
            lambda: f"k.{kind}(k.i32({whole}({name}))) if -1e6 < {name} < 1e6 else {same()}",
            lambda: f"k.{kind}(STEPS[{other('i32')} % len(STEPS)])",
        )

    def sequence(self):
        """A target with one name in place of {}, and small integers to go over."""
        return self.pick(
            ("{}", "(-1, 1)"),
            ("{}", f"[2, ({self.typed('i32', 0)}) % 5]"),
            ("{}", "reversed(range(2))"),
            ("_, {}", "((0, 1), (1, 0))"),
            ("{}, _", "enumerate(STEPS, 1)"),
            ("_, {}", "zip(range(2), STEPS)"),
            ("{}, _", "np.ndindex(2, 1)"),
        )

    def comprehension(self, kind, depth, may_filter=False, item=None):
        counter, (target, items) = f"i{len(self.counters)}", self.sequence()
        self.counters.append(counter)
        text = f"({item() if item else self.typed(kind, min(depth - 1, 1))}) for {target.format(counter)} in {items}"
        if may_filter:
            text += self.pick("", f" if {counter} != 1", lambda: f" if ({self.condition(0)})")
        self.counters.pop()
        return self.pick(f"({text})", f"[{text}]")

    def condition(self, depth, is_bool=False):
        kind = self.pick(*DTYPES)

        def comparison():
            rest = (
                self.pick(f"({self.typed(kind, depth - 1)})", self.literal(kind)) for _ in range(self.pick(1, 1, 2))
            )
            signs = "<", "<=", ">", ">=", "==", "!="
            return f"({self.typed(kind, depth - 1)})" + "".join(f" {self.pick(*signs)} {operand}" for operand in rest)

        if depth <= 0:
            return comparison()

        def inner():
            return self.condition(depth - 1, is_bool)

        def integers():
            return f"({', '.join(f'({self.typed(whole, 0)}) % 2' for _ in range(self.pick(2, 2, 3)))})"

        whole = self.pick(*INTEGERS)
        return self.pick(
            lambda: f"{integers()} {self.pick('<', '<=', '>', '>=', '==', '!=')} {integers()}",
            lambda: f"({self.typed(whole, 0)}) % 3 {self.pick('in', 'not in')} {integers()}",
            lambda: f"{self.pick('any', 'all')}({self.comprehension(kind, depth, True, lambda: self.condition(0))})",
            comparison,
            comparison,
            comparison if is_bool else lambda: f"({self.typed(kind, depth - 1)})",
            lambda: f"not ({inner()})",
            lambda: f"{inner()} {self.pick('and', 'or')} {inner()}",
            lambda: f"({inner()}) and (WHOLE > {self.pick('1', '9')} or {inner()})",
        )

    def block(self, depth):
        lines = [line for _ in range(self.random.randint(1, 3)) for line in self.statement(depth)]
        return [f"    {line}" for line in lines]

    def loop(self, depth):
        counter = f"i{len(self.counters)}"
        small = f"({self.typed('i32', 1)}) % 5"
        target, items = self.sequence()
        head = self.pick(
            [f"for {target.format(counter)} in {items}:"],
            [f"for {counter} in range({self.pick('3', small, f'-2, {small}', '9, 0, -4', f'{small}, 9, 3')}):"],
            [f"{counter} = k.i32(0)", f"while {self.pick('True', f'{counter} < 3')}:", f"    {counter} += 1"],
        )
        if len(head) > 1:
            head += [f"    if {counter} > 4:", "        break"]
        self.counters.append(counter)
        body = self.block(depth - 1)
        self.counters.pop()
        return head + body + self.pick([], [], lambda: ["else:", *self.block(0)])

    def statement(self, depth):
        name, kind = self.random.choice(VARIABLES)
        (other,) = set(NAMES[kind]) - {name}
        symbols = ["+", "-", "*", *(["/"] if kind in FLOATS else ["&", "|", "^"])]
        jumps = [f"return {RESULTS}", *(["break", "continue"] if self.counters else [])]
        simple = [
            lambda: [f"{name} = {self.typed(kind, 3)}"],
            lambda: [f"{name} {self.pick(*symbols)}= {self.pick(self.typed(kind, 2), self.literal(kind))}"],
            lambda: [f"{name}, {other} = {self.typed(kind, 1)}, {name}"],
            lambda: [f"{name}, {other} = ordered({self.typed(kind, 1)}, {self.typed(kind, 1)})"],
            lambda: [f"{other} = {name} = {self.typed(kind, 1)}"],
            lambda: [f"if {self.condition(1)}:", f"    {self.pick(*jumps)}"],
        ]
        if depth <= 0:
            return self.pick(*simple)

        def branches():
            heads = [
                f"if {self.condition(2)}:",
                *self.pick([], [f"elif {self.condition(1)}:"]),
                *self.pick([], ["else:"]),
            ]
            return [line for head in heads for line in (head, *self.block(depth - 1))]

        return self.pick(*simple, branches, branches, lambda: self.loop(depth), lambda: self.loop(depth))

    def function(self):
        return "\n".join(["@k.func", f"def f({RESULTS}):", *self.block(2), *self.block(2), f"    return {RESULTS}", ""])

    def inputs(self, kind):
        if kind in FLOATS:
            edges = [0.0, -0.0, 0.5, -1.5, 2.5, 1e30, math.inf, math.nan]
            return [self.pick(self.pick(*edges), *[self.random.uniform(-99, 99)] * 4) for _ in range(ROWS)]
        low, high = int(np.iinfo(DTYPES[kind]).min), int(np.iinfo(DTYPES[kind]).max)
        return [
            self.pick(low, high, self.random.randint(low, high), *[self.random.randint(max(low, -9), 9)] * 4)
            for _ in range(ROWS)
        ]


RESULTS = ", ".join(name for name, _ in VARIABLES)
ELEMENTS = ", ".join(f"p{n}[i]" for n in range(len(VARIABLES)))
KERNEL = f"""
@k.kernel
def run({", ".join(f"p{n}: k.Array[k.{kind}]" for n, (_, kind) in enumerate(VARIABLES))}):
    i = k.index()
    {ELEMENTS} = f({ELEMENTS})
"""


def check(seed, folder):
    """Gives the function's text and what is wrong with it, or None."""
    writer = Writer(seed)
    text = PRELUDE + "\n" + writer.function()
    arrays = [np.array(writer.inputs(kind), DTYPES[kind]) for _, kind in VARIABLES]
    rows = list(zip(*arrays))
    plain = {"k": PLAIN, "np": np, "math": math}
    exec(text, plain)  # noqa: S102
    with np.errstate(all="ignore"):
        expected = [plain["f"](*row) for row in rows]
    path = Path(folder, f"seed_{seed}.py")
    path.write_text(text + KERNEL, encoding="utf-8")
    ours = {"k": kvmrt, "np": np, "math": math}
    exec(compile(text + KERNEL, path, "exec"), ours)  # noqa: S102
    try:
        ours["run"](*arrays, over=ROWS)
    except kvmrt.Error as error:
        return f"{text}\n{error}"
    for row, wanted, got in zip(rows, expected, zip(*arrays)):
        for (name, _), a, b in zip(VARIABLES, wanted, got):
            if type(a) is not type(b) or (a.tobytes() != b.tobytes() and not (np.isnan(a) and np.isnan(b))):
                return f"{text}\nf{row} gives {name} = {b!r}, and Python {type(a).__name__} {a!r}"
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=150)
    parser.add_argument("--seed", type=int, default=0, help="of the first function")
    options = parser.parse_args()
    # NumPy 2's rule: a Python number takes the type of the scalar beside it.
    if np.__version__.startswith("1."):
        np._set_promotion_state("weak")
    failed = []
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(options.seed, options.seed + options.count):
            if fault := check(seed, folder):
                failed.append(seed)
                print(f"---- seed {seed} ----{fault}\n" * (len(failed) <= 3), end="")
    print(f"{options.count - len(failed)} of {options.count} functions agree", *failed and ["; seeds:", *failed[:50]])
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
