"""Short chains of operations on edge constants, which are what a compiler's algebraic rules rewrite."""

from conformance.model.scalar import COMPARISONS
from conformance.model.types import BOOL, FLOATS, I32, INTEGERS, NUMBERS, Type

from .tree import Constant, Group, Instruction, Operand, Register, Statement
from .values import FLOAT_OPS, INTEGER_OPS, LOGIC, Values

SHIFT_COUNTS = (1, 8, 16, 24, 31, 32, 33, 63)


class Chains:
    def __init__(self, values: Values) -> None:
        self.values = values
        self.scope = values.scope
        self.rng = values.rng

    def chain(self, uniform: bool) -> Statement:
        """Each link reads the one before it. Only the end is seen, so the compiler is free to merge them."""
        steps: list[Statement] = []
        links = [self.scope.register(self.rng.choice(self.values.numbers), 1, uniform)]
        for _ in range(self.rng.randint(2, 4)):
            links.append(self.link(steps, links))
        end = links[-1]
        if end.type in self.values.types and self.rng.random() < 0.5:
            steps.append(self.values.assign("copy", end.type, 1, [end]))
        return Group([*steps, Instruction("see", end.type, [], [end])])

    def other(self, links: list[Register], type_: Type) -> Operand:
        """Mostly an edge, and at times an earlier link, as in `x - max(x, 0)`."""
        earlier = [link for link in links if link.type is type_]
        return self.rng.choice(earlier) if earlier and self.rng.random() < 0.25 else self.scope.edge(type_)

    def link(self, steps: list[Statement], links: list[Register]) -> Register:
        value, kind = links[-1], self.rng.random()
        type_ = value.type
        if type_ is BOOL and kind < 0.6:
            return self.select(steps, links)
        if kind < 0.3 or (type_ is BOOL and kind < 0.8):
            return self.convert(steps, value)
        if type_ is not BOOL and kind < 0.55:
            op, count = self.rng.choice(list(COMPARISONS)), 2
        elif type_ in INTEGERS and kind < 0.68:
            count_of_bits = Constant(I32, self.rng.choice(SHIFT_COUNTS))
            return self.values.step(steps, self.rng.choice(("shl", "shr", "shr", "rotl")), type_, value, count_of_bits)
        elif type_ in INTEGERS and kind < 0.74:
            divisor = Constant(type_, self.scope.edge(type_).value or 1)
            return self.values.step(steps, self.rng.choice(("div", "rem", "mod")), type_, value, divisor)
        else:
            ops = LOGIC if type_ is BOOL else FLOAT_OPS if type_.is_float else INTEGER_OPS
            op, count = self.rng.choice(list(ops.items()))
        operands = [self.other(links, type_) for _ in range(count - 1)]
        operands.insert(self.rng.randrange(count), value)
        return self.values.step(steps, op, type_, *operands)

    def select(self, steps: list[Statement], links: list[Register]) -> Register:
        type_ = self.rng.choice((links[0].type, self.rng.choice(NUMBERS)))
        first = self.other(links, type_)
        if isinstance(first, Constant):
            first = self.values.step(steps, "declare", type_, first)
        return self.values.step(steps, "select", type_, links[-1], first, self.other(links, type_))

    def convert(self, steps: list[Statement], value: Register) -> Register:
        source = value.type
        target = self.rng.choice([type_ for type_ in (*INTEGERS, *INTEGERS, *FLOATS) if type_ is not source])
        if source.width == target.width and self.rng.random() < 0.3:
            return self.values.step(steps, f"bits.{target}", source, self.values.without_nan(steps, value))
        return self.values.step(steps, f"to.{target}", source, value)
