"""Takes a barrier out of a random kernel, and asks the model whether it then races."""

import random
from collections.abc import Sequence

from conformance.model.group import WARP, Components
from generator.reference import Block, Frame, Threads, expected_output
from generator.source import used_arrays
from generator.tree import Access, Function, Instruction, Kernel, Operand, Statement, flatten, nested, reachable

from . import model


class Race(Exception):
    pass


def remove_barrier(kernel: Kernel, rng: random.Random) -> bool:
    """False if it has none."""
    bodies: list[list[Statement]] = []
    for function in reachable(kernel.entry):
        bodies += [function.body, *(part for statement in flatten(function.body) for part in nested(statement))]
    found = [
        (body, k) for body in bodies for k, s in enumerate(body) if isinstance(s, Instruction) and s.op == "barrier"
    ]
    if found:
        body, k = rng.choice(found)
        del body[k]
    return bool(found)


def races(kernel: Kernel) -> bool:
    rules = model.Model()

    class Watched(Frame):
        def __init__(self, block: Block) -> None:
            super().__init__(block)
            self.identity = object()  # each call has shared arrays of its own

        def meet(self, threads: Threads) -> None:
            rules.meet(self.block.built_ins["me"][t] for t in threads)

        def instruction(self, instruction: Instruction, threads: Threads) -> None:
            if instruction.op == "barrier":
                self.meet(threads)
            else:
                super().instruction(instruction, threads)

        def results(self, instruction: Instruction, threads: Threads) -> dict[int, list[Components]]:
            if instruction.op.startswith("block."):
                self.meet(threads)
            for warp in {t // WARP for t in threads if instruction.op == "warp.sync"}:
                self.meet([t for t in threads if t // WARP == warp])
            return super().results(instruction, threads)

        def call(
            self, function: Function, arguments: Sequence[Operand], threads: Threads
        ) -> dict[int, list[Components]]:
            if used_arrays(function, "shared"):
                self.meet(threads)
            return super().call(function, arguments, threads)

        def access(self, access: Access, thread: int) -> None:
            array, index = access.array, int(self.read(access.index, thread)[0]) + access.offset
            super().access(access, thread)
            if array.space not in ("inout", "shared"):
                return
            for k in range(array.size) if access.component is None else [access.component]:
                value = self.cells(array, thread)[index][k]
                made = model.Access(access.op, self.block.built_ins["me"][thread], array.type.register.to_bits(value))
                cell = array.name, array.space == "shared" and self.identity, index, k
                if rules.rivals(cell, made):
                    raise Race
                rules.add(cell, made)

    try:
        expected_output(kernel, Watched)
    except Race:
        return True
    return False
