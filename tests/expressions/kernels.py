"""Puts many expressions in one kernel.

Values travel as the bits of a u64. The kernel reads row r of `x`, and writes expression n's result to `y[r, n]`.
"""

import itertools
import random
from collections.abc import Collection, Iterable, Sequence
from functools import cache

import numpy as np
from conformance.model.edges import distinct, edges, many_edges
from conformance.model.types import BOOL, NUMBERS, Type

from .generate import INPUTS, Expression, Operand, Step, constants, usual_constants

ROWS = 768
READS_A_NANS_BITS = ("bits", "copysign", "pack")
LOSES_ZERO_SIGN = ("min", "max", "floor", "ceil", "trunc", "round")


def columns(expression: Expression) -> list[int]:
    """Where its inputs are in `input_rows`."""
    return [NUMBERS.index(operand.type) * len(INPUTS) + place for operand, place in expression.inputs.items()]


@cache
def input_rows() -> np.ndarray:
    """For each type, a and b go through every pair of its main edges. The rest is drawn from many more."""
    chance = random.Random(0)
    table = []
    for type_ in NUMBERS:
        main = [type_.to_bits(value) for value in distinct(type_, [*edges(type_), *usual_constants(type_)])]
        pools = [main, *([type_.to_bits(value) for value in pool(type_)] for pool in (constants, many_edges))]
        for start in ([a for a in main for _ in main], main * len(main), []):
            table.append(start + [chance.choice(chance.choice(pools)) for _ in range(ROWS - len(start))])
    return np.array(table, np.uint64).T.copy()


def load(name: str, type_: Type, place: str) -> list[str]:
    if type_.width == 64:
        return [f"wide = load {place}", f"{name} = bits.{type_} wide"]
    return [f"wide = load {place}", "word = to.u32 wide", f"{name} = bits.{type_} word"]


def store(place: str, value: Operand) -> list[str]:
    if value.type is BOOL:
        return [f"wide = to.u64 {value.text}", f"store {place}, wide"]
    if value.type.width == 64:
        return [f"wide = bits.u64 {value.text}", f"store {place}, wide"]
    return [f"word = bits.u32 {value.text}", "wide = to.u64 word", f"store {place}, wide"]


def kernel(head: str, bodies: Iterable[list[str]]) -> str:
    return "\n    ".join([head, *(line.format(n=n) for n, body in enumerate(bodies) for line in body)]) + "\nend\n"


def compute(expression: Expression, indices: Iterable[str]) -> list[str]:
    """`indices` gives each input's index in `x`, in turn."""
    lines = []
    for operand, index in zip(expression.inputs, indices, strict=False):
        lines += load(operand.text, operand.type, f"x[{index}]")
    return lines + [line for step in expression.steps for line in step.lines()]


def compute_in_row(expression: Expression) -> list[str]:
    return compute(expression, (f"gid.x, {place}" for place in columns(expression)))


def for_all_rows(expressions: Sequence[Expression], fast: bool) -> str:
    """The expressions share their loads, since lavapipe takes long to compile each."""
    bodies = (compute_in_row(e) + store("y[gid.x, {n}]", e.result) for e in expressions)
    return kernel(f"kernel k(x: in u64[,], y: out u64[,]){' fast' * fast}", bodies)


def for_one_row(expressions: Sequence[Expression], fast: bool) -> str:
    """`x` holds each expression's own inputs, one after the other."""
    indices = map(str, itertools.count())
    bodies = (compute(e, indices) + store("y[{n}]", e.result) for e in expressions)
    return kernel(f"kernel k(x: in u64[], y: out u64[]) block 1{' fast' * fast}", bodies)


def open_cases(step: Step, fast: bool, flushed: Collection[str]) -> list[str]:
    """Sets `open` where the language lets devices differ on this step."""
    lines = []
    if step.op.partition(".")[0] in READS_A_NANS_BITS and step.operands[-1].type.is_float:
        last = step.operands[-1]
        lines += [f"value_{last.type}: {last.type} = {last.text}", f"test = isnan value_{last.type}"]
        lines += ["open = or open, test"]
    if fast and step.result.type.is_float and step.op in LOSES_ZERO_SIGN:
        lines += [f"test = eq {step.result.text}, 0.0", "open = or open, test"]
    for operand in (step.result, *step.operands):
        type_ = operand.type
        if type_.is_float and (fast or type_.name in flushed):
            size = f"value_{type_}"
            lines += [
                f"{size}: {type_} = abs {operand.text}",
                f"test = le {size}, {type_.literal(type_.smallest_normal)}",
            ]
            lines += [f"nonzero = ne {size}, 0.0", "test = and test, nonzero", "open = or open, test"]
    return lines


def reference(expressions: Sequence[Expression], fast: bool, flushed: Collection[str]) -> str:
    """Writes two columns for each expression: its result, and whether the language leaves that open."""

    def body(n: int, e: Expression) -> list[str]:
        tests = [line for step in e.steps for line in open_cases(step, fast, flushed)]
        stores = store(f"y[gid.x, {2 * n}]", e.result) + store(f"y[gid.x, {2 * n + 1}]", Operand("open", BOOL))
        return [*compute_in_row(e), "open = false", *tests, *stores]

    return kernel("kernel k(x: in u64[,], y: out u64[,])", (body(n, e) for n, e in enumerate(expressions)))
