"""Random statements that compute on registers. None can trap, and none lets a NaN's bits be seen."""

from collections.abc import Sequence

from conformance.model import elementary
from conformance.model.group import SHUFFLES
from conformance.model.scalar import COMPARISONS, result_type
from conformance.model.types import BOOL, F32, I32, INTEGERS, U32, U64, Type

from .scope import Scope
from .tree import Constant, Group, Instruction, Operand, Register, Statement

# By their number of operands.
LOGIC = {"and": 2, "or": 2, "xor": 2, "not": 1}
ARITHMETIC = {"add": 2, "sub": 2, "mul": 2, "min": 2, "max": 2, "neg": 1, "abs": 1}
INTEGER_OPS = ARITHMETIC | LOGIC | {"mulhi": 2, "clz": 1, "ctz": 1, "popcnt": 1, "brev": 1}
FLOAT_OPS = ARITHMETIC | {"div": 2, "fma": 3} | dict.fromkeys(("sqrt", "floor", "ceil", "trunc", "round"), 1)
MATH_OPS = {op: 2 if op in elementary.BINARY else 1 for op in elementary.FUNCTIONS}


class Values:
    def __init__(self, scope: Scope, numbers: Sequence[Type], with_math: bool) -> None:
        self.scope = scope
        self.rng = scope.rng
        self.numbers = numbers
        self.integers = [type_ for type_ in numbers if type_ in INTEGERS]
        self.types = [BOOL, *numbers]
        self.with_math = with_math

    def operands(self, type_: Type, size: int, count: int, uniform: bool) -> list[Operand]:
        """One is a register of the full size, which settles the type of any literal."""
        operands = [self.scope.operand(type_, size, uniform) for _ in range(count)]
        operands[self.rng.randrange(count)] = self.scope.register(type_, size, uniform)
        return operands

    def assign(
        self, op: str, type_: Type, size: int, operands: list[Operand], uniform: bool | None = None
    ) -> Instruction:
        uniform = self.scope.is_uniform(operands) if uniform is None else uniform
        return Instruction(op, type_, [self.scope.result(result_type(op, type_), size, uniform)], operands)

    def step(self, steps: list[Statement], op: str, type_: Type, *operands: Operand) -> Register:
        """Appends an instruction whose result only the later `steps` read."""
        size = max(operand.size if isinstance(operand, Register) else 1 for operand in operands)
        result = self.scope.scratch(result_type(op, type_), size)
        if self.scope.is_uniform(operands) and self.scope.together:
            self.scope.uniform.add(result.name)
        steps.append(Instruction(op, type_, [result], list(operands)))
        return result

    def without_nan(self, steps: list[Statement], value: Register) -> Register:
        if not value.type.is_float:
            return value
        is_nan = self.step(steps, "isnan", value.type, value)
        return self.step(steps, "select", value.type, is_nan, Constant(value.type, 42.5), value)

    def arithmetic(self, uniform: bool) -> Statement:
        type_ = self.rng.choice(self.types)
        ops = LOGIC if type_ is BOOL else FLOAT_OPS if type_.is_float else INTEGER_OPS
        if type_.is_float and self.with_math and self.rng.random() < 0.1:
            ops = MATH_OPS
        op, size = self.rng.choice(list(ops)[:3] if self.rng.random() < 0.4 else list(ops)), self.scope.size(type_)
        return self.assign(op, type_, size, self.operands(type_, size, ops[op], uniform))

    def comparison(self, uniform: bool) -> Statement:
        type_ = self.rng.choice(self.numbers)
        size = self.scope.size(type_)
        op = self.rng.choice([*COMPARISONS, *(("isnan", "isinf") if type_.is_float else ())])
        return self.assign(op, type_, size, self.operands(type_, size, 2 if op in COMPARISONS else 1, uniform))

    def division(self, uniform: bool) -> Statement:
        type_ = self.rng.choice(self.integers)
        size = self.scope.size(type_)
        steps: list[Statement] = []
        divisor = self.scope.operand(type_, size, uniform)
        if isinstance(divisor, Constant):
            divisor = Constant(type_, divisor.value or 1)
        else:
            is_zero = self.step(steps, "eq", type_, divisor, Constant(type_, 0))
            divisor = self.step(steps, "select", type_, is_zero, Constant(type_, 7), divisor)
        op = self.rng.choice(("div", "rem", "mod"))
        return Group([*steps, self.assign(op, type_, size, [self.scope.register(type_, size, uniform), divisor])])

    def shift(self, uniform: bool) -> Statement:
        type_ = self.rng.choice(self.integers)
        size = self.scope.size(type_)
        count: Operand = self.scope.register(self.rng.choice(self.integers), 1, uniform)
        if self.rng.random() < 0.5:
            count = self.scope.constant(I32)
        op = self.rng.choice(("shl", "shr", "rotl"))
        return self.assign(op, type_, size, [self.scope.register(type_, size, uniform), count])

    def move(self, uniform: bool) -> Statement:
        type_ = self.rng.choice(self.types)
        size = self.scope.size(type_)
        if self.rng.random() < 0.5:
            source = self.scope.register(type_, size, uniform) if size > 1 else self.scope.operand(type_, 1, uniform)
            known = len(self.scope.visible)
            copy = self.assign("copy", type_, size, [source])
            if size == 1 and len(self.scope.visible) > known:
                copy.op = "declare"
            return copy
        condition = self.scope.register(BOOL, 1, uniform)
        return self.assign("select", type_, size, [condition, *self.operands(type_, size, 2, uniform)])

    def conversion(self, uniform: bool) -> Statement:
        source, target = self.rng.choice(self.types), self.rng.choice(self.numbers)
        size = self.scope.size(source)
        value = self.scope.register(source, size, uniform)
        steps: list[Statement] = []
        ops = [f"to.{target}"] * 3 + [f"bits.{target}"] * (source.width == target.width)
        ops += ["pack.f16"] * (source is F32) + ["unpack.f16"] * (source is U32 and F32 in self.numbers)
        op = self.rng.choice(ops + ["copysign"] * source.is_float)
        operands: list[Operand] = [value if op.startswith("to.") else self.without_nan(steps, value)]
        if op == "copysign":
            operands.insert(0, self.scope.register(source, size, uniform))
        return Group([*steps, self.assign(op, source, size, operands)])

    def vector(self, uniform: bool) -> Statement:
        type_ = self.rng.choice(self.types)
        size = self.scope.size(type_)
        if size == 1:
            size = self.rng.choice((2, 3, 4))
            return self.assign("vec", type_, size, self.operands(type_, 1, size, uniform))
        op = self.rng.choice(("all", "any")) if type_ is BOOL else "dot"
        return self.assign(op, type_, 1, [self.scope.register(type_, size, uniform) for _ in range(1 + (op == "dot"))])

    def random_number(self, uniform: bool) -> Statement:
        if U64 not in self.numbers:
            return self.arithmetic(uniform)
        if self.rng.random() < 0.3:
            return self.assign("rand.seed", U32, 1, self.operands(U32, 1, 2, uniform))
        type_ = F32 if F32 in self.numbers and self.rng.random() < 0.5 else U32
        state = self.scope.register(U64, 1, uniform)
        is_uniform = self.scope.is_uniform([state])
        return Instruction(f"rand.{type_}", U64, [self.scope.result(t, 1, is_uniform) for t in (type_, U64)], [state])

    def warp(self, uniform: bool) -> Statement:
        type_ = self.rng.choice(self.types)
        family = ("all", "any", "ballot", "active") if type_ is BOOL else ("add", "min", "max", "scan")
        op = self.rng.choice((*family, *family, *SHUFFLES, "unique", "match"))
        size = 1 if type_ is BOOL and op in family else self.scope.size(type_)
        value = self.scope.register(type_, size, uniform)
        steps: list[Statement] = []
        operands: list[Operand] = [] if op == "active" else [value]
        result = (U32, 1) if op in ("ballot", "active", "match") else (BOOL, 1) if op == "unique" else (type_, size)
        if op in ("unique", "match"):
            operands = [self.without_nan(steps, value)]
        elif op in SHUFFLES and self.rng.random() < 0.5:
            operands.append(self.step(steps, "rem", U32, self.scope.register(U32), Constant(U32, 35)))
        elif op in SHUFFLES:
            operands.append(self.scope.operand(U32))
        return Group([*steps, Instruction(f"warp.{op}", type_, [self.scope.result(*result, False)], operands)])

    def block(self, uniform: bool) -> Statement:
        type_ = self.rng.choice(self.types)
        op = self.rng.choice(("all", "any", "first") if type_ is BOOL else ("add", "min", "max", "scan", "first"))
        size = 1 if type_ is BOOL else self.scope.size(type_)
        return self.assign(f"block.{op}", type_, size, [self.scope.register(type_, size, uniform)], op != "scan")

    def condition(self, steps: list[Statement], uniform: bool) -> Instruction:
        """Mostly tests of a few low bits, since those split the threads."""
        kind = self.rng.random()
        if kind < 0.15:
            return Instruction(self.rng.choice(("copy", "not")), BOOL, [], [self.scope.register(BOOL, 1, uniform)])
        if kind < 0.2 and not uniform:
            return Instruction(self.rng.choice(("warp.any", "warp.all")), BOOL, [], [self.scope.register(BOOL)])
        op = self.rng.choice(list(COMPARISONS))
        if kind < 0.5:
            type_ = self.rng.choice(self.numbers)
            return Instruction(op, type_, [], self.operands(type_, 1, 2, uniform))
        type_, period = self.rng.choice((U32, *self.integers)), self.rng.choice((2, 3, 4, 7, 50))
        low = self.step(steps, "mod", type_, self.scope.register(type_, 1, uniform), Constant(type_, period))
        return Instruction(op, type_, [], [low, Constant(type_, self.rng.randrange(period))])
