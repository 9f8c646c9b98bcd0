"""Every scalar instruction at every type, on every combination of its edge values.

Translators treat an operand differently if it varies by thread, is uniform or is a literal. So each thread
owns one combination, and computes it with its operands in each mix of those three forms, then under a
partial mask, then as a vector's component. The host computes it once more.
"""

import contextlib
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..model import elementary
from ..model.edges import Values, distinct, edges, many_edges, rounding_edges
from ..model.scalar import COMPARISONS, evaluate, result_type
from ..model.text import show
from ..model.types import BOOL, F16, F32, FLOATS, INTEGERS, NUMBERS, REGISTERS, U32, Type, Value
from .script import COMPONENTS, Script

FULL_BATCH = 256
NAMES = "abc"


@dataclass(frozen=True)
class Operation:
    op: str
    type: Type
    operands: tuple[tuple[Type, Values], ...]
    variant: str = ""

    @property
    def result(self) -> Type:
        return result_type(self.op, self.type)

    @property
    def names(self) -> str:
        return NAMES[: len(self.operands)]

    @property
    def rows(self) -> list[tuple[Value, ...]]:
        return list(itertools.product(*(values for _, values in self.operands)))

    def apply(self, result: str, operands: Sequence[str]) -> str:
        return f"{result} = {self.op} {', '.join(operands)}"


def load_row(script: Script, operation: Operation, number: str, suffix: str = "") -> None:
    """Gives a, b and c the operands of a numbered combination, and a_at... their places in the tables."""
    script.add(f"rest = {number}")
    for name, (type_, values) in reversed(list(zip(operation.names, operation.operands, strict=True))):
        script.add(f"{name}{suffix}_at = rem rest, {len(values)}", f"rest = div rest, {len(values)}")
        script.load(name + suffix, type_, f"{name.upper()}[{name}{suffix}_at]")


def write_mix(script: Script, operation: Operation, mix: str, remaining: str, operands: list[str], owner: str) -> None:
    """Tries every value of each uniform or literal operand; the `owner` of a combination keeps its result."""
    if not remaining:
        script.add(operation.apply("r", operands), f"{mix} = select {owner}, r, {mix}")
        return
    name = NAMES[len(operands)]
    type_, values = operation.operands[len(operands)]

    def descend(operand: str, place: str) -> None:
        script.add(f"{name}_mine = eq {name}_at, {place}")
        if owner != "true":
            script.add(f"{name}_mine = and {name}_mine, {owner}")
        write_mix(script, operation, mix, remaining[1:], [*operands, operand], f"{name}_mine")

    if remaining[0] == "v":
        write_mix(script, operation, mix, remaining[1:], [*operands, name], owner)
    elif remaining[0] == "u":
        with script.block(f"for {name}_place: u32 in 0, {len(values)}"):
            script.load(f"{name}_uniform", type_, f"{name.upper()}[{name}_place]")
            descend(f"{name}_uniform", f"{name}_place")
    else:
        # A bare literal needs a register of its own type beside it.
        peers = [form for form, (other, _) in zip(mix, operation.operands, strict=True) if other is type_]
        bare = set(peers) != {"l"} or any(other is type_ for other, _ in operation.operands[: len(operands)])
        for place, value in enumerate(values):
            descend(type_.literal(value) if bare else f"{name}_{place}", str(place))


def write_masked(script: Script, operation: Operation) -> None:
    """Each arm must leave the other arm's lanes alone."""
    script.add(
        "third = rem gid.x, 3", f"masked: {operation.result} = {operation.result.literal(operation.result.zero)}"
    )
    for condition in ("eq", "ne"):
        with script.block(f"if {condition} third, 0"):
            script.add(operation.apply("masked", operation.names))


def write_vector(script: Script, operation: Operation) -> None:
    size = script.random.choice((2, 3, 4))
    own = script.random.randrange(size)
    script.add("other = add gid.x, 5")
    load_row(script, operation, "other", "_other")
    for name in operation.names:
        script.add(f"{name}_vector = vec " + ", ".join(name if k == own else f"{name}_other" for k in range(size)))
    script.add(operation.apply("whole", [f"{name}_vector" for name in operation.names]))
    script.add(f"component = whole.{COMPONENTS[own]}")


@contextlib.contextmanager
def kernel_of(script: Script, operation: Operation, parameters: str = "") -> Iterator[list[str]]:
    """Writes the tables and the kernel, and gives the registers that hold the results for the caller to print."""
    for name, (type_, values) in zip(operation.names, operation.operands, strict=True):
        script.table(name.upper(), type_, values)
    with script.block(f"kernel forms({parameters})"):
        load_row(script, operation, "gid.x")
        for name, (type_, values) in zip(operation.names, operation.operands, strict=True):
            script.add(*(f"{name}_{place}: {type_} = {type_.literal(value)}" for place, value in enumerate(values)))
        results = ["".join(mix) for mix in itertools.product("vul", repeat=len(operation.operands))]
        for mix in results:
            script.add(f"{mix}: {operation.result} = {operation.result.literal(operation.result.zero)}")
            write_mix(script, operation, mix, mix, [], "true")
        write_masked(script, operation)
        results.append("masked")
        if operation.op != "rand.seed":
            write_vector(script, operation)
            results.append("component")
        with script.block(f"if lt gid.x, {len(operation.rows)}"):
            yield results


def typed_operands(operation: Operation, row: Sequence[Value]) -> list[tuple[Type, Value]]:
    return [(type_, value) for (type_, _), value in zip(operation.operands, row, strict=True)]


def shown_operands(operation: Operation, row: Sequence[Value]) -> list[str]:
    return [show(type_, value) for type_, value in typed_operands(operation, row)]


def exact_case(operation: Operation) -> Script:
    script = Script(
        f"operations/{operation.op}_{operation.type}{operation.variant}",
        "The operands, then the result for each mix of varying, uniform and literal operands, under a mask and "
        "in a vector. The host's results follow.",
    )
    rows = operation.rows
    with kernel_of(script, operation) as results:
        script.print(*operation.names, *results)
    with script.block("host main()"):
        script.add(f"launch forms() threads {max(len(rows), FULL_BATCH)}")
        with script.block(f"for number: u32 in 0, {len(rows)}"):
            load_row(script, operation, "number")
            script.add(operation.apply("r", operation.names))
            script.print(*operation.names, "r")
    answers = [evaluate(operation.op, operation.type, row) for row in rows]
    for copies in (len(results), 1):
        for row, answer in zip(rows, answers, strict=True):
            script.expect(*shown_operands(operation, row), *[show(operation.result, answer)] * copies)
            if copies > 1:
                script.note_subnormals(typed_operands(operation, row), operation.result, answer)
    return script


def write_distance(script: Script, type_: Type) -> None:
    """The ulps between two floats: none between NaNs, and a great many between unlike signs, zeros too."""
    word = f"u{type_.width}"
    with script.block(f"func distance(x: {type_}, y: {type_}) -> {word}"):
        script.add("x_nan = isnan x", "y_nan = isnan y", "both = and x_nan, y_nan")
        script.add(f"p = bits.{word} x", f"q = bits.{word} y", "high = max p, q", "low = min p, q")
        script.add("gap = sub high, low", "gap = select both, 0, gap", "return gap")


def approximate_case(operation: Operation) -> Script:
    script = Script(
        f"math/{operation.op}_{operation.type}",
        "The operands, then the ulps from the first result to that of each mix of varying, uniform and literal "
        "operands. Then the host's ulps from it, and whether it is as close to the answer as it must be.",
    )
    type_, rows = operation.type, operation.rows
    answers = [elementary.approximate(operation.op, type_, row) for row in rows]
    script.table("ANSWER", type_, [answer for answer, _ in answers])
    script.add(f"const SLACK: u{type_.width}[{len(rows)}] = " + ", ".join(str(slack) for _, slack in answers))
    write_distance(script, type_)
    with kernel_of(script, operation, f"first: out {type_}[]") as results:
        script.add(f"store first[gid.x], {results[0]}")
        script.add(*(f"{result}_gap = call distance({result}, {results[0]})" for result in results[1:]))
        script.print(*operation.names, *(f"{result}_gap" for result in results[1:]))
    with script.block("host main()"):
        script.add(f"first = alloc {type_}[{len(rows)}]", f"launch forms(first) threads {max(len(rows), FULL_BATCH)}")
        with script.block(f"for number: u32 in 0, {len(rows)}"):
            load_row(script, operation, "number")
            script.add(operation.apply("r", operation.names), "seen = load first[number]")
            script.add("answer = load ANSWER[number]", "slack = load SLACK[number]", "gap = call distance(r, seen)")
            script.add("error = call distance(r, answer)", "close = le error, slack")
            script.print(*operation.names, "gap", "close")
    for ending in ([0] * (len(results) - 1), [0, "true"]):
        for row, (answer, _) in zip(rows, answers, strict=True):
            script.expect(*shown_operands(operation, row), *ending)
            script.note_subnormals(typed_operands(operation, row), type_, answer)
    return script


def without_nan(values: Sequence[Value]) -> Values:
    return tuple(value for value in values if not math.isnan(value))


def unary_operations() -> Iterator[Operation]:
    families = {
        "neg abs": NUMBERS,
        "not": (BOOL, *INTEGERS),
        "clz ctz popcnt brev": INTEGERS,
        "sqrt floor ceil trunc round isnan isinf": FLOATS,
        " ".join(f"to.{target}" for target in NUMBERS): REGISTERS,
    }
    for ops, types in families.items():
        for op, type_ in itertools.product(ops.split(), types):
            yield Operation(op, type_, ((type_, many_edges(type_)),))
    for source, target in itertools.product(NUMBERS, repeat=2):
        if source.width == target.width:
            yield Operation(f"bits.{target}", source, ((source, without_nan(many_edges(source))),))
    yield Operation("pack.f16", F32, ((F32, without_nan([*edges(F32), *rounding_edges(F32, F16)])),))
    halves = (0, 1, 0x3FF, 0x400, 0x3555, 0x3C00, 0x7BFF, 0x7C00, 0x7C01, 0x7E00)
    yield Operation(
        "unpack.f16", U32, ((U32, tuple(half | top for half in halves for top in (0, 0x8000, 0xABCD0000))),)
    )


def binary_operations() -> Iterator[Operation]:
    families = {
        "add sub mul div min max": NUMBERS,
        "rem mod mulhi": INTEGERS,
        "and or xor": (BOOL, *INTEGERS),
        " ".join(COMPARISONS): NUMBERS,
        "eq ne": (BOOL,),
        "copysign": FLOATS,
        "rand.seed": (U32,),
    }
    for ops, types in families.items():
        for op, type_ in itertools.product(ops.split(), types):
            second = without_nan(edges(type_)) if op == "copysign" else edges(type_)
            if op in ("div", "rem", "mod") and not type_.is_float:
                second = tuple(value for value in second if value)
            yield Operation(op, type_, ((type_, edges(type_)), (type_, second)))
    for op, type_, count in itertools.product(("shl", "shr", "rotl"), INTEGERS, INTEGERS):
        values = distinct(type_, [1, -1, 1 << type_.width - 1, 0x9E3779B97F4A7C15, 0x0123456789ABCDEF])
        counts = distinct(count, [0, 1, 13, 31, 32, 33, 63, 64, 65, -1, -32, 1 << count.width - 1, (1 << 32) + 5])
        yield Operation(op, type_, ((type_, values), (count, counts)), f"_by_{count}")


def ternary_operations() -> Iterator[Operation]:
    for type_ in REGISTERS:
        values = edges(type_)[:3] + edges(type_)[3:][-2:]
        yield Operation("select", type_, ((BOOL, edges(BOOL)), (type_, values), (type_, values)))
    for type_ in FLOATS:
        # Two roundings would lose the product's low bits, or overflow where one does not.
        e = type_.epsilon
        a = (0.0, 1.0, 1 + e, -3.0, type_.largest, type_.tiniest, math.inf)
        b = (-0.0, 1.0, 1 - e, e / 2 - e * e / 2, 2.0, 0.5, math.nan)
        c = (0.0, -0.0, -1.0, 1 + e, -type_.largest, -math.inf)
        yield Operation("fma", type_, ((type_, a), (type_, b), (type_, c)))


def math_operations() -> Iterator[Operation]:
    special: list[Value] = [0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 2.0, -2.0, 3.0, -3.0, math.inf, -math.inf, math.nan]
    for op, type_ in itertools.product(elementary.FUNCTIONS, FLOATS):
        if op in elementary.BINARY:
            values = distinct(type_, [*special, 7.3, type_.largest, type_.tiniest])
            yield Operation(op, type_, ((type_, values), (type_, values)))
        else:
            spread = [
                sign * x for x in (1e-5, 0.7, math.pi / 2, math.pi, 10, 88, 100, 700, 1e4, 1e22) for sign in (1, -1)
            ]
            yield Operation(op, type_, ((type_, distinct(type_, [*special, *edges(type_), *spread])),))


def cases() -> Iterator[Script]:
    yield from map(exact_case, itertools.chain(unary_operations(), binary_operations(), ternary_operations()))
    yield from map(approximate_case, math_operations())
