"""Random expressions, whose answers come from Python's own parser and the model's arithmetic."""

import ast
import itertools
import math
import random
from collections.abc import Iterator

from ..model.edges import edges
from ..model.expressions import Typed, value_of
from ..model.types import F32, F64, FLOATS, I32, I64, INTEGERS, NUMBERS, U32, U64, Type
from .groups import sample
from .script import Script

Shape = tuple[int, ...]
SHAPES: list[Shape] = [(), (2,), (3,), (2, 3), (3, 2), (3, 3), (2, 2)]
# What converts by itself beside each type.
NARROWER = {I32: [], U32: [], I64: [I32], U64: [U32], F32: [*INTEGERS], F64: [F32, *INTEGERS]}
ROWS = 6


def name_of(type_: Type, shape: Shape) -> str:
    return "x".join([type_.name, *map(str, shape)])


class Generator:
    """Gives text in full brackets. `used` collects the variables."""

    def __init__(self, source: random.Random) -> None:
        self.pick = lambda *options: source.choice(options)
        self.used: dict[str, tuple[Type, Shape]] = {}

    def variable(self, type_: Type, shape: Shape) -> str:
        name = f"{self.pick('a', 'b') if not shape else 'a'}_{name_of(type_, shape)}"
        self.used[name] = type_, shape
        return name

    def pair(self, type_: Type, shape: Shape, depth: int) -> list[str]:
        """Two operands that meet at this type and shape."""
        kind = self.pick("literal", "value", "value")
        if kind == "literal":
            other = self.pick("1", "3", "7", *(["0.1", "-2.5", "1e-3"] if type_.is_float else []))
        else:
            other = self.value(self.pick(type_, type_, *NARROWER[type_][:2]), self.pick(shape, ()), depth)
        return [self.value(type_, shape, depth), other][:: self.pick(1, -1)]

    def index(self, count: int, depth: int) -> str:
        return self.pick(str(count - 1), f"({self.value(self.pick(*INTEGERS), (), depth)}) % {count}")

    def condition(self, depth: int) -> str:
        type_, relation = self.pick(*NUMBERS), self.pick("<", "<=", ">", ">=", "==", "!=")
        kind = self.pick("compare", "chain", "fold", *(["and", "or", "not"] if depth > 0 else []))
        if kind == "compare":
            a, b = self.pair(type_, (), depth - 1)
            return f"({a}) {relation} ({b})"
        if kind == "chain":
            a, b, c = (self.value(type_, (), depth - 1) for _ in range(3))
            return f"({a}) {relation} ({b}) {self.pick('<', '>=')} ({c})"
        if kind == "fold":
            a, b = self.pair(type_, self.pick((3,), (2, 2)), depth - 1)
            return f"{self.pick('any', 'all')}(({a}) {relation} ({b}))"
        first = "" if kind == "not" else f"({self.condition(depth - 1)}) "
        return f"{first}{kind} ({self.condition(depth - 1)})"

    def operation(self, type_: Type, shape: Shape, depth: int) -> str:
        own = ["/", "/"] if type_.is_float else ["&", "|", "^", "<<", ">>", "~"]
        floors = ["//", "%"] if not shape or not type_.is_float else []
        op = self.pick("+", "-", "*", "+", "-", "*", "min", "max", "neg", "abs", "**", "if", *own, *floors)
        if op in ("neg", "~", "abs"):
            return f"{'-' if op == 'neg' else op}({self.value(type_, shape, depth)})"
        if op == "**":
            return f"({self.value(type_, shape, depth)}) ** {self.pick(2, 3)}"
        if op in ("<<", ">>"):
            return f"({self.value(type_, shape, depth)}) {op} (({self.value(self.pick(*INTEGERS), (), depth)}) & 15)"
        if op == "if":
            a, b = (self.value(type_, shape, depth) for _ in range(2))
            return f"({a}) if ({self.condition(depth)}) else ({b})"
        a, b = self.pair(type_, shape, depth)
        if op in floors and not type_.is_float:
            b = f"({b}) | 1"
        return f"{op}({a}, {b})" if op in ("min", "max") else f"({a}) {op} ({b})"

    def reshaped(self, type_: Type, shape: Shape, depth: int) -> str:
        """A value that is made from those of other shapes."""
        n = self.pick(2, 3)

        def part(*axes: int) -> str:
            return f"({self.value(type_, axes, depth)})"

        if not shape:
            return self.pick(
                lambda: f"{part(n)}[{self.index(n, depth)}]",
                lambda: f"{part(n, 3)}[{self.index(n, depth)}, {self.index(3, depth)}]",
                lambda: f"{part(n)} @ {part(n)}",
                lambda: f"trace({part(n, n)})",
                lambda: f"{type_}({self.condition(depth)})",
            )()
        if len(shape) == 1:
            return self.pick(
                lambda: f"{part(n)}.{''.join(self.pick(*'xyz'[:n]) for _ in range(shape[0]))}",
                lambda: f"{part(n, *shape)}[{self.index(n, depth)}]",
                lambda: f"{part(*shape, n)} @ {part(n)}",
                lambda: f"{part(n)} @ {part(n, *shape)}",
                lambda: "vec({}, {})".format(*self.pair(type_, (), depth)) if shape == (2,) else f"vec({part(2)}, 2)",
            )()
        rows, columns = shape
        return self.pick(
            lambda: f"{part(rows, n)} @ {part(n, columns)}",
            lambda: f"{part(columns, rows)}.T",
            lambda: f"outer({part(rows)}, {part(columns)})",
            lambda: f"mat({', '.join(part(columns) for _ in range(rows))})",
        )()

    def value(self, type_: Type, shape: Shape, depth: int) -> str:
        if depth <= 0:
            return self.variable(type_, shape)
        return self.pick(
            lambda: self.operation(type_, shape, depth - 1),
            lambda: self.operation(type_, shape, depth - 1),
            lambda: self.operation(type_, shape, depth - 1),
            lambda: self.reshaped(type_, shape, depth - 1),
            lambda: self.reshaped(type_, shape, depth - 1),
            lambda: f"{type_}({self.value(self.pick(*NUMBERS), shape, depth - 1)})",
        )()


def write_case(script: Script, texts: list[str], rows: list[dict[str, Typed]]) -> Script:
    """Prints the expressions for each row of variables, in a kernel and on the host."""
    for type_ in FLOATS:
        script.use_subnormals(type_)
    for name, first in rows[0].items():
        scalars = ", ".join(first.type.literal(x) for row in rows for x in row[name].scalars)
        script.add(f"const {name.upper()}: {name_of(first.type, first.shape)}[] = {scalars}")
    with script.block("func report(row: u32)"):
        script.add(*(f"{name} = {name.upper()}[row]" for name in rows[0]))
        for text in texts:
            script.print(text)
    with script.block("kernel varying()"):
        script.add("report(gid.x)")
    with script.block("host main()"):
        script.add(f"launch varying() threads {len(rows)}")
        with script.block(f"for row: u32 in 0, {len(rows)}"):
            script.add("report(row)")
    for line in [value_of(text, row) for row in rows for text in texts] * 2:
        script.expect(line)
    return script


def random_case(number: int, count: int = 15) -> Script:
    script = Script(f"expressions/random_{number}", "Random expressions, with only the brackets that Python needs.")
    source, generator = script.random, Generator(script.random)
    kinds = [(source.choice(NUMBERS), source.choice([(), (), *SHAPES])) for _ in range(count)]
    texts = [ast.unparse(ast.parse(generator.value(*kind, 3))) for kind in kinds]

    def draw(type_: Type, shape: Shape, is_edge: bool) -> Typed:
        scalars = [source.choice(edges(type_)) if is_edge else sample(source, type_) for _ in range(math.prod(shape))]
        return Typed(type_, tuple(scalars), shape)

    rows = [{name: draw(*kind, row == 0) for name, kind in generator.used.items()} for row in range(ROWS)]
    return write_case(script, texts, rows)


def division_case(type_: Type) -> Script:
    script = Script(f"expressions/floor_division_{type_}", "// and % on edge values, by variables and by constants.")
    values = [*edges(type_), *(sample(script.random, type_) for _ in range(4))]
    pairs = [(a, b) for a, b in itertools.product(values, values) if b or type_.is_float]
    rows = [{"a": Typed(type_, (a,)), "b": Typed(type_, (b,))} for a, b in pairs]
    return write_case(script, ["vec(a // b, a % b)" if type_.is_float else "vec(a // b, a % b, a // 8, a // 7)"], rows)


def cases() -> Iterator[Script]:
    yield from map(random_case, range(4))
    yield from map(division_case, (I32, I64, F32, F64))
