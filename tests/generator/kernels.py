"""Random kernels and funcs: their control flow, which always ends and keeps every barrier uniform."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass, replace

from conformance.model.types import BOOL, NUMBERS, U32, Type

from .chains import Chains
from .guarded import Guarded
from .memory import Memory
from .reference import meets_subnormal
from .scope import BUILT_INS, GID, Scope
from .tree import (
    Access,
    Call,
    Constant,
    Exit,
    For,
    Function,
    Group,
    If,
    Instruction,
    Kernel,
    Loop,
    Operand,
    Register,
    Shape,
    Statement,
    assigned_names,
)
from .values import Values

ROWS: list[Shape] = [(length, 1, 1) for length in (1, 7, 32, 33, 48, 64, 96, 256, 300)]
TILES: list[Shape] = [(8, 8, 1), (16, 16, 1), (32, 2, 1), (1, 32, 1), (5, 3, 1), (24, 2, 1), (4, 4, 4), (3, 5, 2)]
MOST_THREADS = 640
MOST_MODELLED_THREADS = 72
MOST_TRIPS = 4
MOST_DEPTH = 5
MOST_REPEATS = MOST_TRIPS**3
MOST_CALL_COST = 1500
RISK = 0.3
FULL_SIZE = 70
SHORT_SIZE = 10  # up to here a kernel is mostly one row of threads, in loops, chains and guarded accesses


@dataclass(frozen=True)
class Recipe:
    """What a kernel must be like."""

    is_modelled: bool
    may_trap: bool = False
    size: int = FULL_SIZE
    avoids_subnormals: bool = False

    @property
    def is_short(self) -> bool:
        return self.size <= SHORT_SIZE


@dataclass(frozen=True)
class Plan:
    """What all the functions of one kernel share. Few types make long chains of dependence."""

    rng: random.Random
    numbers: list[Type]
    block: int
    recipe: Recipe


@dataclass(frozen=True)
class Place:
    """Where a statement stands. A loose loop or function has no barriers, so threads may leave it one by one."""

    depth: int = 0
    repeats: int = 1
    in_loop: bool = False
    loop_is_loose: bool = False
    function_is_loose: bool = False


class Builder:
    def __init__(self, plan: Plan, function: Function, callees: list[Function], threads: int | None) -> None:
        self.rng = plan.rng
        self.function = function
        self.callees = callees
        self.recipe = recipe = plan.recipe
        self.scope = Scope(plan.rng, recipe.avoids_subnormals)
        self.values = values = Values(self.scope, plan.numbers, with_math=not recipe.is_modelled)
        risk = RISK * recipe.may_trap
        self.memory = memory = Memory(values, function.name, plan.block, threads, function.needs_whole_block, risk)
        function.arrays = memory.arrays
        emphasis = 5 if recipe.is_short else 1
        self.simple: dict[Callable[[bool], Statement], float] = {
            values.arithmetic: 10,
            values.comparison: 2,
            values.division: 1.5,
            values.shift: 2,
            values.move: 4,
            values.conversion: 3,
            values.vector: 2,
            values.random_number: 0.7,
            values.warp: self.rng.choice((0, 2, 5)),
            memory.read: 2.5,
            memory.touch_own: self.rng.choice((0, 2, 5)),
            memory.count: self.rng.choice((0, 1)),
            self.observe: 4,
            Chains(values).chain: 3 * emphasis,
        }
        self.is_kernel = threads is not None
        if threads is not None:
            guarded = Guarded(memory, threads)
            function.arrays += guarded.arrays
            weights = {guarded.neighbours: 2, guarded.first: 1, guarded.scan: 0.4, guarded.mark: 0.6}
            weights[memory.read_own_element] = 2
            self.simple |= {make: weight * emphasis for make, weight in weights.items()}
        at_full_size = (
            self.rng.randrange(FULL_SIZE // 2 if recipe.is_short else 10, FULL_SIZE)
            if self.is_kernel
            else self.rng.randrange(3, 20)
        )
        self.budget = max(at_full_size * recipe.size // FULL_SIZE, 2)

    def build(self) -> Function:
        function = self.function
        self.declare_registers(function.body)
        declarations = len(function.body)
        tail = self.rng.choice((0, self.budget // 3)) if function.needs_whole_block else self.rng.randrange(self.budget)
        while self.budget > tail:
            function.body.append(self.statement(Place()))
        self.scope.together &= tail == 0
        while self.budget > 0:
            function.body.append(self.statement(Place(function_is_loose=True)))
        seen = self.scope.visible[len(BUILT_INS) :] if self.is_kernel else self.scope.assignable[-2:]
        if self.recipe.is_short:
            assigned = assigned_names(function.body[declarations:])
            seen = [register for register in seen if register.name in assigned]
        function.body += [self.see(register) for register in seen if self.rng.random() < 0.8]
        if function.results:
            function.body.append(Exit("return", None, self.returned()))
        return function

    def declare_registers(self, body: list[Statement]) -> None:
        """Every type gets a register that stays uniform, and one that starts out varying."""
        scope = self.scope
        for parameter in self.function.parameters:
            scope.declare(parameter, uniform=self.is_kernel, assignable=not self.is_kernel)
        for type_ in self.values.types:
            for assignable in (True,) if self.is_kernel else (True, False):
                register = scope.declare(scope.scratch(type_), True, assignable)
                body.append(Instruction("declare", type_, [register], [scope.constant(type_)]))
        for table in self.memory.sources:
            steps: list[Statement] = []
            index = self.values.step(steps, "rem", U32, GID, Constant(U32, table.length))
            register = scope.declare(scope.scratch(table.type), False, assignable=True)
            body.append(Group([*steps, Access("load", table, index, [register], [])]))

    def see(self, register: Register) -> Statement:
        return Instruction("see", register.type, [], [register])

    def observe(self, uniform: bool) -> Statement:
        type_ = self.rng.choice(self.values.types)
        register = self.scope.register(type_, self.scope.size(type_), uniform)
        return Instruction("print", type_, [], [GID, register]) if self.rng.random() < 0.03 else self.see(register)

    def returned(self) -> list[Operand]:
        return [self.scope.operand(result.type) for result in self.function.results]

    def body(self, place: Place) -> list[Statement]:
        """What it declares ends with it, and would be dead code if it were not seen here."""
        inner, known = replace(place, depth=place.depth + 1), len(self.scope.visible)
        body = [self.statement(inner) for _ in range(self.rng.randrange(1, 6)) if self.budget > 0]
        return body + [self.see(register) for register in self.scope.visible[known:] if self.rng.random() < 0.6]

    def statement(self, place: Place) -> Statement:
        self.budget -= 1
        self.function.cost += place.repeats
        uniform, kind = self.rng.random() < 0.3, self.rng.random()
        if kind < 0.11 and place.depth < MOST_DEPTH:
            return self.branch(place, uniform)
        if 0.11 <= kind < 0.2 and place.depth < MOST_DEPTH and place.repeats < MOST_REPEATS:
            return self.loop(place, uniform or (self.function.needs_whole_block and self.rng.random() < 0.4))
        if 0.2 <= kind < (0.32 if place.in_loop else 0.22) and (leave := self.conditional_exit(place)):
            return leave
        if 0.32 <= kind < 0.38 and (call := self.call(place)):
            return call
        if (
            kind > (0.75 if self.recipe.is_short else 0.96)
            and place.depth < MOST_DEPTH
            and place.repeats < MOST_REPEATS
        ):
            return self.do_while(place)
        if 0.38 <= kind < 0.52 and self.function.needs_whole_block and self.scope.together:
            return self.rng.choice((self.values.block, self.memory.exchange))(uniform)
        return self.rng.choices(list(self.simple), list(self.simple.values()))[0](uniform)

    def exit(self, place: Place, condition: Instruction | None) -> Exit | None:
        together = self.scope.together and (condition is None or self.is_uniform(condition))
        kinds = ["break", "continue"] * 2 * (place.in_loop and (place.loop_is_loose or together))
        kinds += ["return"] * (place.function_is_loose or (together and self.rng.random() < 0.3))
        if not kinds:
            return None
        kind = self.rng.choice(kinds)
        return Exit(kind, condition, self.returned() if kind == "return" else [])

    def conditional_exit(self, place: Place) -> Statement | None:
        steps: list[Statement] = []
        loose = place.loop_is_loose or place.function_is_loose
        leave = self.exit(place, self.values.condition(steps, not loose or self.rng.random() < 0.2))
        return Group([*steps, leave]) if leave else None

    def is_uniform(self, condition: Instruction) -> bool:
        return not condition.op.startswith("warp.") and self.scope.is_uniform(condition.operands)

    def branch(self, place: Place, uniform: bool) -> Statement:
        steps: list[Statement] = []
        count = self.rng.choice((1, 1, 1, 2, 4))
        conditions = [self.values.condition(steps, uniform or self.rng.random() < 0.1) for _ in range(count)]
        together = all(map(self.is_uniform, conditions))
        arms = []
        for condition in [*conditions, *[None] * self.rng.randrange(2)]:
            with self.scope.inner(together):
                body = self.body(place)
                if condition and self.rng.random() < 0.2 and (leave := self.exit(place, None)):
                    body.append(leave)
            arms.append((condition, body))
        return Group([*steps, If(arms)])

    def loop(self, place: Place, uniform: bool) -> Statement:
        steps: list[Statement] = []
        type_ = self.rng.choice(self.values.integers)
        trips: Operand = Constant(type_, self.rng.randrange(MOST_TRIPS + 1))
        if self.rng.random() < 0.7:
            value = self.scope.register(type_, 1, uniform)
            trips = self.values.step(steps, "mod", type_, value, Constant(type_, MOST_TRIPS + 1))
        kind = self.rng.random()
        counter = self.scope.scratch(type_)
        start, stop, step = self.bounds(steps, type_, trips, uniform) if kind < 0.6 else (trips, trips, 1)
        together = self.scope.is_uniform([start, stop] if isinstance(step, int) else [start, stop, step])
        together = together and self.scope.together and self.rng.random() < 0.7
        inner = replace(place, repeats=place.repeats * MOST_TRIPS, in_loop=True, loop_is_loose=not together)
        with self.scope.loop(together):
            self.scope.declare(counter, True)
            body = self.body(inner)
        if kind < 0.6:
            return Group([*steps, For(counter, start, stop, step, body)])
        zero, one = Constant(type_, 0), Constant(type_, 1)
        steps.append(Instruction("declare", type_, [counter], [trips]))
        count_down = Instruction("sub", type_, [counter], [counter, one])
        if kind < 0.8:
            return Group([*steps, Loop(Instruction("gt", type_, [], [counter, zero]), [count_down], body)])
        leave = Exit("break", Instruction("eq", type_, [], [counter, zero]), [])
        return Group([*steps, Loop(None, [leave, count_down], body)])

    def do_while(self, place: Place) -> Statement:
        """Its only exit is at its end, so all that it makes outlives it, and threads leave with different values."""
        steps: list[Statement] = []
        type_ = self.rng.choice(self.values.integers)
        op, bound = self.rng.choice((("and", 1), ("and", MOST_TRIPS - 1), ("mod", MOST_TRIPS - 1)))
        last = self.values.step(steps, op, type_, self.scope.register(type_), Constant(type_, bound))
        counter = self.values.step(steps, "declare", type_, Constant(type_, 0))
        inner, known = (
            replace(place, depth=place.depth + 1, repeats=place.repeats * MOST_TRIPS, in_loop=False),
            len(self.scope.visible),
        )
        with self.scope.loop(together=False):
            self.scope.declare(counter, False)
            body = [self.statement(inner) for _ in range(self.rng.randrange(1, 4))]
            made = self.scope.visible[known:]
        self.scope.uniform.discard(counter.name)
        for register in made:
            self.scope.declare(register, uniform=False)
        count: list[Statement] = [Instruction("add", type_, [counter], [counter, Constant(type_, 1)])]
        leave = Exit("break", Instruction("gt", type_, [], [counter, last]), [])
        head, tail = (count, [leave]) if self.rng.random() < 0.5 else ([], [*count, leave])
        return Group([*steps, Loop(None, head, body, tail)])

    def bounds(
        self, steps: list[Statement], type_: Type, trips: Operand, uniform: bool
    ) -> tuple[Operand, Operand, Operand | int]:
        """An end that wraps only makes the loop empty."""
        if self.rng.random() < 0.5:
            return Constant(type_, 0), trips, 1
        start = self.scope.register(type_, 1, uniform)
        step: Operand | int = self.rng.choice((1, 1, 2, -1, -1, -3))
        if self.rng.random() < 0.2:
            low = self.values.step(steps, "and", type_, self.scope.register(type_, 1, uniform), Constant(type_, 1))
            step = self.values.step(steps, "add", type_, low, Constant(type_, 1))
        goes_down = isinstance(step, int) and step < 0
        return start, self.values.step(steps, "sub" if goes_down else "add", type_, start, trips), step

    def call(self, place: Place) -> Statement | None:
        callees = [
            callee
            for callee in self.callees
            if callee.cost * place.repeats <= MOST_CALL_COST
            and (not callee.needs_whole_block or (self.function.needs_whole_block and self.scope.together))
        ]
        if not callees:
            return None
        callee = self.rng.choice(callees)
        if callee.needs_whole_block:
            self.callees = [other for other in self.callees if other is not callee]  # shared memory is scarce
        self.function.cost += callee.cost * place.repeats
        arguments = [self.scope.operand(parameter.type) for parameter in callee.parameters]
        return Call(callee, [self.scope.result(result.type, 1, False) for result in callee.results], arguments)


def signature(plan: Plan, name: str, needs_whole_block: bool) -> Function:
    types = [BOOL, *plan.numbers]
    parameters = [Register(f"p{k}", plan.rng.choice(types)) for k in range(plan.rng.randrange(4))]
    results = [Register("", type_) for type_ in plan.rng.sample(types, plan.rng.randrange(3))]
    return Function(name, parameters, results, needs_whole_block=needs_whole_block)


def choose_threads(rng: random.Random, block: Shape, most: int, in_whole_blocks: bool, is_row: bool) -> Shape:
    """Along one, two or three axes, whatever the block has."""
    axes = 1 if is_row else rng.choice((1, 1, 2, 3) if block in ROWS else (2, 2, 3))
    unit = block if in_whole_blocks else (1, 1, 1)
    room = most // math.prod(unit)
    z = rng.randint(1, min(room, 5)) if axes > 2 else 1
    y = rng.randint(1, math.isqrt(room // z)) if axes > 1 else 1
    return rng.randint(1, room // z // y) * unit[0], y * unit[1], z * unit[2]


def build(rng: random.Random, name: str, recipe: Recipe) -> Kernel:
    most_threads = MOST_MODELLED_THREADS if recipe.is_modelled or recipe.is_short else MOST_THREADS
    numbers = [U32, *rng.sample([type_ for type_ in NUMBERS if type_ is not U32], rng.randrange(1, 4))]
    is_row = recipe.is_short and rng.random() < 0.8
    block = rng.choice([shape for shape in ROWS + TILES * (not is_row) if math.prod(shape) <= most_threads])
    plan = Plan(rng, numbers, math.prod(block), recipe)
    has_barriers = rng.random() < (0.15 if recipe.is_short else 0.45)
    threads = choose_threads(rng, block, most_threads, has_barriers, is_row)
    funcs: list[Function] = []
    for k in range(rng.randrange(2 if recipe.is_short else 4)):
        func = signature(plan, f"{name}_f{k}", has_barriers and k == 1)
        funcs.append(Builder(plan, func, [f for f in funcs if not f.needs_whole_block], None).build())
    parameters = [Register(f"p_{type_}", type_) for type_ in (BOOL, *numbers)]
    builder = Builder(plan, Function(name, parameters, [], needs_whole_block=has_barriers), funcs, math.prod(threads))
    arguments = [builder.scope.constant(parameter.type) for parameter in parameters]
    return Kernel(
        builder.build(), arguments, block, threads, recipe.is_modelled, recipe.may_trap, recipe.avoids_subnormals
    )


def generate(seed: int, number: int, recipe: Recipe) -> Kernel:
    """The same arguments always give the same kernel."""
    rng = random.Random(f"{seed} {number}")
    while True:
        kernel = build(rng, f"k{number}", recipe)
        if not (recipe.avoids_subnormals and meets_subnormal(kernel)):
            return kernel
