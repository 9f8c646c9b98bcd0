"""Random accesses, free of races, and in range unless the kernel is one that may trap.

A thread may touch its own cells at any time: a local array, its row of a global one, its slot of a shared one. It
reads others' cells only between two barriers. A tally takes one commutative atomic, whose old value is never read.
"""

from conformance.model.types import INTEGERS, STORAGE, U32, Type

from .scope import GID, LID
from .tree import Access, Array, Constant, Group, If, Instruction, Operand, Space, Statement
from .values import Values

ROW = 3
COMMUTATIVE = ("add", "min", "max", "or", "xor")


class Memory:
    def __init__(
        self, values: Values, name: str, block: int, threads: int | None, with_shared: bool, risk: float
    ) -> None:
        """Only a kernel, which knows its `threads`, has global arrays. `risk` is the share of slack bounds."""
        self.risk = risk
        self.values = values
        self.scope = values.scope
        self.rng = rng = values.rng
        self.sources = [self.filled(f"{name}_{type_}", type_, rng.choice((4, 16, 37))) for type_ in values.numbers]
        self.owned = [self.cells("own", rng.choice((1, 4, 9)), "local")]
        self.tallies: list[tuple[Array, str]] = []
        if threads is not None:
            words = tuple(self.scope.value(U32) for _ in range(17))
            self.sources.append(Array("source", U32, threads + 8, "in", contents=words))
            self.owned.append(self.cells("rows", threads * ROW, "inout"))
            self.tallies.append((Array("tally", rng.choice(values.integers), 5, "inout"), rng.choice(COMMUTATIVE)))
        if with_shared:
            self.owned.append(self.cells("slots", block, "shared"))
            self.tallies.append((Array("votes", rng.choice(values.integers), 3, "shared"), rng.choice(COMMUTATIVE)))

    @property
    def arrays(self) -> list[Array]:
        return [*self.sources, *self.owned, *(array for array, _ in self.tallies)]

    def filled(self, name: str, type_: Type, length: int) -> Array:
        return Array(name, type_, length, "table", contents=tuple(self.scope.value(type_) for _ in range(length)))

    def cells(self, name: str, length: int, space: Space) -> Array:
        type_ = self.rng.choice([type_ for type_ in STORAGE if type_.register in self.values.numbers])
        return Array(name, type_, length, space, self.rng.choice((1, 1, 2, 3, 4)))

    def slack(self) -> int:
        """At times 1, which makes a bound too wide by the least amount: its check must then stay."""
        return int(self.rng.random() < self.risk)

    def below(self, steps: list[Statement], limit: int, uniform: bool = False) -> Operand:
        """An index from 0 to limit - 1, by each of the routes that a range analysis follows."""
        kind, type_ = self.rng.random(), self.rng.choice(self.values.integers)
        lowest = -self.slack() if type_.lowest else 0
        limit += self.slack()
        if kind < 0.15:
            return Constant(U32, self.rng.randrange(limit))
        value = self.scope.register(type_, 1, uniform)
        if kind < 0.4:
            return self.values.step(steps, "and", type_, value, Constant(type_, limit - 1))
        if kind < 0.55:
            value = self.values.step(steps, "max", type_, value, Constant(type_, lowest))
            return self.values.step(steps, "min", type_, value, Constant(type_, limit - 1))
        if kind < 0.65 and not type_.lowest:
            return self.values.step(steps, "mulhi", type_, value, Constant(type_, limit))
        return self.values.step(steps, "rem" if lowest else "mod", type_, value, Constant(type_, limit))

    def own_index(self, steps: list[Statement], array: Array) -> Operand:
        if array.space == "local":
            return self.below(steps, array.length)
        if array.space == "shared":
            return LID
        column = self.values.step(steps, "rem", U32, self.scope.register(U32), Constant(U32, ROW))
        start = self.values.step(steps, "mul", U32, column, Constant(U32, array.length // ROW))
        return self.values.step(steps, "add", U32, start, GID)

    def load(self, array: Array, index: Operand, offset: int = 0) -> Access:
        component = self.rng.randrange(array.size) if array.size > 1 and self.rng.random() < 0.5 else None
        uniform = array.space in ("table", "in") and self.scope.is_uniform([index])
        result = self.scope.result(array.type.register, array.size if component is None else 1, uniform)
        return Access("load", array, index, [result], [], offset, component)

    def store(self, array: Array, index: Operand) -> Access:
        type_ = array.type.register
        if array.size > 1 and self.scope.candidates(self.scope.visible, type_, array.size):
            return Access("store", array, index, [], [self.scope.register(type_, array.size)])
        component = self.rng.randrange(array.size) if array.size > 1 else None
        return Access("store", array, index, [], [self.scope.operand(type_)], component=component)

    def read(self, uniform: bool) -> Statement:
        array = self.rng.choice(self.sources)
        steps: list[Statement] = []
        kind = self.rng.random()
        if array.space == "in" and kind < 0.6:
            return self.load(array, GID, self.rng.choice((0, 0, 1, 8)) + self.slack())
        if array.space == "in" and kind < 0.7:
            return self.load(array, Constant(U32, self.rng.randrange(9)))
        if kind > 0.8:
            index = self.scope.register(U32, 1, uniform)
            with self.scope.inner(self.scope.is_uniform([index])):
                guarded: list[Statement] = [self.load(array, index)]
            guard = Instruction("le" if self.slack() else "lt", U32, [], [index, Constant(U32, array.length)])
            return Group([If([(guard, guarded)], is_guard=True)])
        index_below = self.below(steps, array.length, uniform)
        return Group([*steps, self.load(array, index_below)])

    def read_own_element(self, uniform: bool) -> Statement:
        """The launch decides this check, so the load stands bare, with no exit beside it."""
        return self.load(self.sources[-1], GID, self.rng.choice((0, 1, 8)))

    def touch_own(self, uniform: bool) -> Statement:
        array = self.rng.choice(self.owned)
        steps: list[Statement] = []
        index = self.own_index(steps, array)
        kind = self.rng.random()
        if kind < 0.25 and array.space != "local" and array.type in INTEGERS:
            op = self.rng.choice((*COMMUTATIVE, "and", "xchg", "cas"))
            operands = [self.scope.operand(array.type, 1, uniform) for _ in range(1 + (op == "cas"))]
            component = self.rng.randrange(array.size) if array.size > 1 else None
            old = self.scope.result(array.type, 1, False)
            return Group([*steps, Access(f"atomic.{op}", array, index, [old], operands, component=component)])
        return Group([*steps, self.store(array, index) if kind < 0.6 else self.load(array, index)])

    def count(self, uniform: bool) -> Statement:
        if not self.tallies:
            return self.touch_own(uniform)
        array, op = self.rng.choice(self.tallies)
        steps: list[Statement] = []
        index = self.below(steps, array.length, uniform)
        return Group([*steps, Access(f"atomic.{op}", array, index, [], [self.scope.operand(array.type, 1, uniform)])])

    def exchange(self, uniform: bool) -> Statement:
        """Only where the whole block is together."""
        array = self.rng.choice([array for array in self.arrays if array.space == "shared"])
        steps: list[Statement] = [self.store(array, LID)] if array in self.owned else []
        index = self.below(steps, array.length, uniform)
        barrier = Instruction("barrier", U32, [], [])
        return Group([*steps, barrier, self.load(array, index), barrier])
