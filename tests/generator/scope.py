"""The registers at hand while a function is generated, and which of them are sure to be uniform."""

import contextlib
import itertools
import random
from collections.abc import Iterator, Sequence

from conformance.model.edges import edges, many_edges
from conformance.model.types import BOOL, U32, Type, Value

from .tree import Constant, Operand, Register

UNIFORM_BUILT_INS = [Register(name, U32) for name in ("bid.x", "bid.y", "bdim.x", "gdim.x")]
VARYING_BUILT_INS = [Register(name, U32) for name in ("gid.z", "gid.y", "lid.y", "gid.x", "lid.x", "lane", "warp")]
# A thread's number in the launch and in its block, x fastest. Each function starts by working them out.
GID, LID = Register("me", U32), Register("place", U32)
BUILT_INS = [*UNIFORM_BUILT_INS, *VARYING_BUILT_INS, GID, LID]


def random_value(rng: random.Random, type_: Type) -> Value:
    kind = rng.random()
    if kind < 0.3 or type_ is BOOL:
        return rng.choice(edges(type_) if kind < 0.22 else many_edges(type_))
    if type_.is_float:
        return type_.narrow(rng.uniform(-1, 1) * 2 ** rng.randrange(10) if kind < 0.8 else rng.randrange(-8, 9) / 2)
    return type_.wrap(rng.randrange(40) if kind < 0.8 else rng.getrandbits(rng.randrange(1, 65)))


class Scope:
    def __init__(self, rng: random.Random, avoids_subnormals: bool) -> None:
        self.rng = rng
        self.avoids_subnormals = avoids_subnormals
        self.visible: list[Register] = list(BUILT_INS)
        self.assignable: list[Register] = []
        self.uniform = {register.name for register in UNIFORM_BUILT_INS}
        self.pinned: set[str] = set()  # an enclosing loop counts on these to stay uniform
        self.together = True  # the whole block provably arrives here
        self._numbers = itertools.count()

    def scratch(self, type_: Type, size: int = 1) -> Register:
        """A new register that no other statement will use."""
        return Register(f"r{next(self._numbers)}", type_, size)

    def declare(self, register: Register, uniform: bool, assignable: bool = False) -> Register:
        self.visible.append(register)
        if assignable:
            self.assignable.append(register)
        if uniform and self.together:
            self.uniform.add(register.name)
        return register

    def is_uniform(self, operands: Sequence[Operand]) -> bool:
        return all(isinstance(operand, Constant) or operand.name in self.uniform for operand in operands)

    def candidates(self, registers: Sequence[Register], type_: Type, size: int) -> list[Register]:
        found = []
        for register in registers:
            if register.type is type_ and register.size == size:
                found.append(register)
            elif register.type is type_ and size == 1:
                found.append(Register(register.name, type_, 1, self.rng.randrange(register.size)))
        return found

    def register(self, type_: Type, size: int = 1, uniform: bool = False) -> Register:
        """Favours the latest, to make chains. `uniform` can always be met for a scalar."""
        found = self.candidates(self.visible, type_, size)
        if uniform:
            found = [register for register in found if register.name in self.uniform] or found
        return self.rng.choice(found[-3:] if self.rng.random() < 0.4 else found)

    def allowed(self, type_: Type, value: Value) -> Value:
        is_tiny = type_.is_float and abs(value) <= 2 * type_.smallest_normal
        return value * 0 if is_tiny and self.avoids_subnormals else value

    def value(self, type_: Type) -> Value:
        return self.allowed(type_, random_value(self.rng, type_))

    def constant(self, type_: Type) -> Constant:
        return Constant(type_, self.value(type_))

    def edge(self, type_: Type) -> Constant:
        """Half are among the first few, 0, 1 and -1, which most algebraic rules are about."""
        values = edges(type_)
        return Constant(type_, self.allowed(type_, self.rng.choice(values[:4] if self.rng.random() < 0.5 else values)))

    def operand(self, type_: Type, size: int = 1, uniform: bool = False) -> Operand:
        if self.rng.random() < 0.3:
            return self.constant(type_)
        return self.register(type_, size if self.rng.random() < 0.7 else 1, uniform)

    def size(self, type_: Type) -> int:
        """1, or at times the size of a vector at hand."""
        sizes = [register.size for register in self.visible if register.type is type_ and register.size > 1]
        return self.rng.choice(sizes) if sizes and self.rng.random() < 0.25 else 1

    def result(self, type_: Type, size: int, uniform: bool) -> Register:
        """Where a result goes: an old register, a component of one, or a new one."""
        uniform = uniform and self.together
        found = [r for r in self.candidates(self.assignable, type_, size) if uniform or r.name not in self.pinned]
        if not found or self.rng.random() < 0.35:
            return self.declare(self.scratch(type_, size), uniform, assignable=self.rng.random() < 0.3)
        register = self.rng.choice(found)
        if not uniform:
            self.uniform.discard(register.name)
        elif register.component is None:
            self.uniform.add(register.name)
        return register

    @contextlib.contextmanager
    def inner(self, together: bool) -> Iterator[None]:
        """A body that may be skipped: afterwards, only what was uniform at both of its ends is."""
        before = (len(self.visible), len(self.assignable), set(self.uniform), self.together)
        self.together &= together
        yield
        del self.visible[before[0] :], self.assignable[before[1] :]
        self.uniform &= before[2]
        self.together = before[3]

    @contextlib.contextmanager
    def loop(self, together: bool) -> Iterator[None]:
        """Some uniform registers are kept so throughout the loop; the rest are given up at its start."""
        outer = set(self.pinned)
        self.uniform -= {r.name for r in self.assignable if r.name not in outer and self.rng.random() < 0.5}
        self.pinned |= self.uniform
        with self.inner(together):
            yield
        self.pinned = outer
