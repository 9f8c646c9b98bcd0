"""Accesses that the kernel's own tests keep in range, as a stencil's are. Their arrays may be short or empty.

The optimiser drops many of their checks, so a driver that miscompiles a test makes a stray access.
"""

from conformance.model.types import I32, I64, INTEGERS, U32, U64, Type

from .memory import COMMUTATIVE, Memory
from .scope import GID, LID
from .tree import Access, Array, Constant, For, Group, If, Instruction, Length, Operand, Register, Statement

MOST_SCANNED = 5


class Guarded:
    def __init__(self, memory: Memory, threads: int) -> None:
        self.memory = memory
        self.values = values = memory.values
        self.scope = memory.scope
        self.rng = rng = memory.rng
        lengths = (0, 0, 1, 2, MOST_SCANNED, threads - 1, threads, threads, threads + 1)
        type_ = rng.choice(values.numbers)
        contents = tuple(self.scope.value(type_) for _ in range(7))
        self.read = Array("sized", type_, rng.choice(lengths), "in", contents=contents)
        self.written = Array("marks", rng.choice(values.integers), rng.choice(lengths), "inout")
        self.counted = Array("counts", rng.choice(values.integers), rng.choice(lengths), "inout")
        self.count_op = f"atomic.{rng.choice(COMMUTATIVE)}"

    @property
    def arrays(self) -> list[Array]:
        return [self.read, self.written, self.counted]

    def converted(self, steps: list[Statement], value: Register, type_: Type) -> Register:
        return value if value.type is type_ else self.values.step(steps, f"to.{type_}", value.type, value)

    def length(self, steps: list[Statement], array: Array, type_: Type) -> Register:
        length = self.scope.scratch(U32)
        steps.append(Length(array, length))
        return self.converted(steps, length, type_)

    def index(self, steps: list[Statement], uniform: bool) -> Register:
        """Mostly an id that is made signed, moved a little, and then widened."""
        index = self.scope.register(U32, 1, uniform) if self.rng.random() < 0.3 else self.rng.choice((GID, GID, LID))
        index = self.converted(steps, index, self.rng.choice((I32, I32, U32)))
        if self.rng.random() < 0.4:
            op, distance = self.rng.choice(("add", "sub")), Constant(index.type, self.rng.choice((1, 2, 3)))
            index = self.values.step(steps, op, index.type, index, distance)
        return self.converted(steps, index, self.rng.choice((index.type, I64, I64, U64)))

    def less(self, type_: Type, low: Operand, high: Operand, or_equal: bool = False) -> Instruction:
        ops = ("le", "ge") if or_equal else ("lt", "gt")
        is_mirrored = self.rng.random() < 0.5
        return Instruction(ops[is_mirrored], type_, [], [high, low] if is_mirrored else [low, high])

    def at_least(self, index: Register, least: int) -> Instruction:
        type_ = index.type
        if least == 1 and not type_.lowest and self.rng.random() < 0.5:
            return Instruction("ne", type_, [], [index, Constant(type_, 0)])
        or_equal = least == type_.lowest or self.rng.random() < 0.5
        return self.less(type_, Constant(type_, max(least - (not or_equal), type_.lowest)), index, or_equal)

    def accesses(self, array: Array, index: Operand, offsets: list[int]) -> list[Statement]:
        if array is self.counted:
            return [Access(self.count_op, array, index, [], [self.scope.operand(array.type)], k) for k in offsets]
        loads = [self.memory.load(array, index, offset) for offset in offsets]
        return [s for load in loads for s in (load, Instruction("see", array.type, [], [*load.results]))]

    @staticmethod
    def under(guards: list[Instruction], body: list[Statement]) -> Statement:
        inside: Statement = Group(body)
        for guard in reversed(guards):
            inside = If([(guard, [inside])], is_guard=True)
        return inside

    def neighbours(self, uniform: bool) -> Statement:
        """An element, and at times the one before or after it."""
        array = self.rng.choice((self.read, self.read, self.counted))
        steps: list[Statement] = []
        index = self.index(steps, uniform)
        if any(register.name == index.name for register in self.scope.assignable):
            index = self.values.step(steps, "copy", index.type, index)  # the first load could overwrite it
        type_, offsets = index.type, self.rng.choice(([0], [0, -1], [0, -1], [0, 1], [0, -1, 1]))
        end = self.length(steps, array, type_)
        guards = [self.at_least(index, -min(offsets) - self.memory.slack())]
        guards.append(self.less(type_, index, end, or_equal=bool(self.memory.slack())))
        if 1 in offsets:
            guards.append(self.less(type_, index, self.values.step(steps, "sub", type_, end, Constant(type_, 1))))
        self.rng.shuffle(guards)
        with self.scope.inner(False):
            body = self.accesses(array, index, offsets)
        return Group([*steps, self.under(guards, body)])

    def first(self, uniform: bool) -> Statement:
        """An index that all threads share, which a driver may use even if no thread gets there."""
        array = self.rng.choice((self.read, self.read, self.counted))
        steps: list[Statement] = []
        type_, place = self.rng.choice(INTEGERS), self.rng.choice((0, 0, 0, 1, 4))
        length = self.length(steps, array, type_)
        index: Operand = Constant(U32, place)
        if self.rng.random() < 0.3:
            index = self.values.step(steps, "sub", type_, length, Constant(type_, place + 1))
        with self.scope.inner(False):
            body = self.accesses(array, index, [0])
        return Group([*steps, self.under([self.at_least(length, place + 1 - self.memory.slack())], body)])

    def scan(self, uniform: bool) -> Statement:
        steps: list[Statement] = []
        type_ = self.rng.choice(INTEGERS)
        stop = self.length(steps, self.read, type_)
        if self.read.length > MOST_SCANNED:
            stop = self.values.step(steps, "min", type_, stop, Constant(type_, MOST_SCANNED))
        counter = self.scope.scratch(type_)
        with self.scope.loop(False):
            body = Group(self.accesses(self.read, counter, [0]))
        return Group([*steps, For(counter, Constant(type_, 0), stop, 1, [body], is_guard=True)])

    def mark(self, uniform: bool) -> Statement:
        """Each thread stores to its own element, if the array has one for it."""
        array, type_ = self.written, self.rng.choice(INTEGERS)
        steps: list[Statement] = []
        index = self.converted(steps, self.converted(steps, GID, self.rng.choice((I32, U32))), type_)
        guard = self.less(type_, index, self.length(steps, array, type_), or_equal=bool(self.memory.slack()))
        return Group([*steps, self.under([guard], [self.memory.store(array, index)])])
