"""Writes the expressions.

A compiler's rule matches a few particular operations on the same few values. So each expression first picks a
handful of operations and constants, and then uses only those.
"""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial

from conformance.model.edges import Values, distinct, edges
from conformance.model.types import BOOL, F32, F64, FLOATS, I32, I64, INTEGERS, NUMBERS, U32, U64, Type

INPUTS = "abc"
COMPARISONS = ("lt", "le", "gt", "ge", "lt", "gt", "eq", "ne")
MATH = ("rsqrt", "exp", "exp2", "log", "log2", "sin", "cos", "tan", "asin", "acos", "atan", "tanh", "erf")
LOOSE_WHEN_FAST = ("mul", "fma", "div", "sqrt", "pow", "atan2", *MATH)


@dataclass(frozen=True)
class Operand:
    """A register, whose name has {n} for the expression's number, or a literal."""

    text: str
    type: Type


@dataclass(frozen=True)
class Step:
    """`op` is a mnemonic, or "if" for a select that is written as a branch."""

    result: Operand
    op: str
    operands: tuple[Operand, ...]

    def lines(self) -> list[str]:
        target, words = f"{self.result.text}: {self.result.type}", [operand.text for operand in self.operands]
        if self.op == "if":
            return [f"{target} = {words[2]}", f"if {words[0]}", f"    {self.result.text} = {words[1]}", "end"]
        return [f"{target} = {self.op} {', '.join(words)}"]


@dataclass
class Expression:
    inputs: dict[Operand, int] = field(default_factory=dict)  # each with its place in INPUTS
    steps: list[Step] = field(default_factory=list)

    @property
    def may_be_fast(self) -> bool:
        """Whether `fast` leaves its value alone, apart from subnormals and some zeros' signs."""
        return not any(step.result.type.is_float and step.op in LOOSE_WHEN_FAST for step in self.steps)

    @property
    def result(self) -> Operand:
        return self.steps[-1].result


@cache
def usual_constants(type_: Type) -> Values:
    """Those that most rules look for. Some rules take an integer for the float with the same bits."""
    if type_ is BOOL:
        return edges(BOOL)
    if type_.is_float:
        return (0.0, -0.0, 1.0, -1.0)
    float_type = F32 if type_.width == 32 else F64
    return distinct(type_, [0, 1, -1, type_.width - 1, *map(float_type.to_bits, (-0.0, 1.0, -1.0))])


@cache
def constants(type_: Type) -> Values:
    if type_ is BOOL:
        return edges(BOOL)
    if type_.is_float:
        more = [0.5, -0.5, -2.0, 4.0, 255.0, 2.0**31, -(2.0**31), 2.0**32, 2.0**63, math.inf, -math.inf]
    else:
        more = [
            4,
            8,
            -8,
            16,
            24,
            30,
            31,
            32,
            33,
            127,
            -128,
            255,
            256,
            0xFF00,
            65535,
            -65536,
            2**31 - 1,
            2**31,
            -(2**31),
        ]
    if type_.width == 64 and not type_.is_float:
        more += [F32.to_bits(one) << place for one in (1.0, -1.0) for place in (0, 32)]
    return distinct(type_, [*usual_constants(type_), *edges(type_), *more])


class Writer:
    """Adds steps to one expression. Each takes the last result, and gives the next."""

    def __init__(self, chance: random.Random, with_math: bool) -> None:
        self.chance = chance
        self.expression = Expression()
        self.registers: list[Operand] = []
        self.literals: dict[Type, list[Operand]] = {}
        self.moves: dict[str, list[Move]] = {}
        self.with_math = with_math

    def step(self, type_: Type, op: str, *operands: Operand) -> Operand:
        result = Operand(f"t{len(self.expression.steps)}_{{n}}", type_)
        self.expression.steps.append(Step(result, op, operands))
        self.registers.append(result)
        return result

    def input(self, type_: Type) -> Operand:
        place = min(sum(known.type is type_ for known in self.expression.inputs), len(INPUTS) - 1)
        operand = Operand(f"{INPUTS[place]}_{type_}_{{n}}", type_)
        self.expression.inputs[operand] = place
        self.registers.append(operand)
        return operand

    def literal(self, type_: Type) -> Operand:
        if type_ not in self.literals:
            pools = self.chance.choices((usual_constants(type_), constants(type_)), (3, 2), k=4)
            self.literals[type_] = [Operand(type_.literal(self.chance.choice(pool)), type_) for pool in pools]
        return self.chance.choice(self.literals[type_])

    def register(self, type_: Type) -> Operand:
        known = [register for register in self.registers if register.type is type_]
        if known and self.chance.random() < 0.55:
            return self.chance.choice(known)
        if type_ is BOOL:
            return self.compare(self.chance.choice([known for known in self.registers if known.type is not BOOL]))
        return self.input(type_)

    def other(self, type_: Type) -> Operand:
        return self.literal(type_) if self.chance.random() < (0.1 if type_ is BOOL else 0.5) else self.register(type_)

    def shuffled(self, *operands: Operand) -> list[Operand]:
        return self.chance.sample(operands, len(operands))

    def unary(self, x: Operand, op: str) -> Operand:
        return self.step(BOOL if op.startswith("is") else x.type, op, x)

    def binary(self, x: Operand, op: str) -> Operand:
        return self.step(x.type, op, *self.shuffled(x, self.other(x.type)))

    def fma(self, x: Operand) -> Operand:
        return self.step(x.type, "fma", *self.shuffled(x, self.other(x.type), self.other(x.type)))

    def shift(self, x: Operand, op: str) -> Operand:
        if self.chance.random() < 0.15:
            return self.step(x.type, op, self.other(x.type), x)
        return self.step(x.type, op, x, self.other(self.chance.choice((x.type, U32))))

    def divide(self, x: Operand, op: str) -> Operand:
        divisor = self.literal(x.type)
        if divisor.text == "0" or self.chance.random() < 0.1:
            divisor = self.step(x.type, "or", self.register(x.type), Operand("1", x.type))
        return self.step(x.type, op, x, divisor)

    def compare(self, x: Operand) -> Operand:
        return self.step(BOOL, self.chance.choice(COMPARISONS), x, self.other(x.type))

    def select(self, condition: Operand, yes: Operand, no: Operand) -> Operand:
        return self.step(yes.type, "if" if self.chance.random() < 0.2 else "select", condition, yes, no)

    def choose(self, condition: Operand) -> Operand:
        compared = self.chance.choice([known.type for known in self.registers if known.type is not BOOL])
        type_ = compared if self.chance.random() < 0.7 else self.chance.choice((BOOL, *NUMBERS))
        return self.select(condition, self.other(type_), self.other(type_))

    def choose_literal(self, x: Operand) -> Operand:
        return self.select(self.compare(x), self.literal(x.type), self.literal(x.type))

    def replace(self, x: Operand) -> Operand:
        return self.select(self.compare(self.register(x.type)), *self.shuffled(x, self.other(x.type)))

    def bound(self, x: Operand) -> Operand:
        """A minimum or maximum, or nearly one, written as a select."""
        limit = self.other(x.type)
        return self.select(self.step(BOOL, self.chance.choice(COMPARISONS), x, limit), *self.shuffled(x, limit))

    def clamp(self, x: Operand) -> Operand:
        for op in self.chance.sample(("min", "max"), 2):
            x = self.step(x.type, op, x, self.literal(x.type))
        return x

    def magnitude(self, x: Operand) -> Operand:
        """`abs`, or nearly, written without it."""
        zero = Operand(x.type.literal(x.type.zero), x.type)
        negated = self.step(x.type, *self.chance.choice((("neg", x), ("sub", zero, x))))
        if self.chance.random() < 0.4:
            return self.step(x.type, self.chance.choice(("min", "max")), x, negated)
        return self.select(self.step(BOOL, self.chance.choice(COMPARISONS), x, zero), *self.shuffled(x, negated))

    def convert(self, x: Operand) -> Operand:
        type_ = self.chance.choice([type_ for type_ in (BOOL, *NUMBERS, *NUMBERS) if type_ is not x.type])
        return self.step(type_, f"to.{type_}", x)

    def resize(self, x: Operand) -> Operand:
        type_ = {I32: I64, U32: U64, F32: F64, I64: I32, U64: U32, F64: F32}[x.type]
        return self.step(type_, f"to.{type_}", x)

    def reinterpret(self, x: Operand) -> Operand:
        type_ = self.chance.choice([type_ for type_ in NUMBERS if type_.width == x.type.width and type_ is not x.type])
        return self.step(type_, f"bits.{type_}", x)

    def half(self, x: Operand) -> Operand:
        if x.type is F32:
            return self.step(U32, "pack.f16", x)
        return self.step(F32, "unpack.f16", x) if x.type is U32 else self.resize(x)

    def extend(self, x: Operand) -> Operand:
        kind = "bool" if x.type is BOOL else "float" if x.type.is_float else "integer"
        if kind not in self.moves:
            table = MOVES[kind] + (MATH_MOVES if self.with_math and x.type.is_float else [])
            weights, moves = zip(*table, strict=True)
            self.moves[kind] = self.chance.choices(moves, weights, k=self.chance.randint(2, 5))
        return self.chance.choice(self.moves[kind])(self, x)


Move = Callable[[Writer, Operand], Operand]


def each(method: Callable[..., Operand], weight: float, ops: str) -> list[tuple[float, Move]]:
    return [(weight, partial(method, op=op)) for op in ops.split()]


ON_NUMBERS: list[tuple[float, Move]] = [
    *each(Writer.binary, 4, "add sub mul min max"),
    *each(Writer.unary, 4, "neg abs"),
    *((6, move) for move in (Writer.compare, Writer.convert)),
    *((3, move) for move in (Writer.bound, Writer.resize, Writer.reinterpret)),
    *((2, move) for move in (Writer.choose_literal, Writer.replace, Writer.clamp, Writer.magnitude)),
    (0.5, Writer.half),
]
# Each with its weight. Those that become long code on some devices are rare.
MOVES: dict[str, list[tuple[float, Move]]] = {
    "bool": [(4, Writer.choose), (4, Writer.convert), *each(Writer.binary, 1, "and or and or xor eq ne")]
    + each(Writer.unary, 1, "not"),
    "integer": ON_NUMBERS
    + each(Writer.binary, 3, "and or xor")
    + each(Writer.binary, 1, "mulhi")
    + each(Writer.shift, 2, "shl shl shr shr shr rotl")
    + each(Writer.divide, 1.5, "div rem mod")
    + each(Writer.unary, 0.8, "not not not clz ctz popcnt brev"),
    "float": ON_NUMBERS
    + each(Writer.unary, 1.2, "floor ceil trunc round isnan isinf")
    + each(Writer.binary, 1.5, "copysign")
    + each(Writer.binary, 0.4, "div")
    + each(Writer.unary, 0.2, "sqrt")
    + [(0.4, Writer.fma)],
}
MATH_MOVES = each(Writer.unary, 1, " ".join(MATH)) + each(Writer.binary, 1, "pow atan2")


def generate(seed: str, with_math: bool = False) -> Expression:
    chance = random.Random(seed)
    writer = Writer(chance, with_math)
    value = writer.input(chance.choice((I32, I32, F32, F32, *INTEGERS, *FLOATS)))
    for _ in range(chance.choice((2, 2, 3, 3, 4, 5))):
        value = writer.extend(value)
    return writer.expression
