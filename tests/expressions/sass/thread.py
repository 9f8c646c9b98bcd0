"""Runs thread 0 of a kernel, once for each row of inputs, all rows together.

NVIDIA does not document SASS. The meanings here are those under which ptxas's code computes what its PTX says, so
read a difference in the listing before blaming ptxas.
"""

import re
from collections.abc import Sequence

import numpy as np

from . import floats, integers  # noqa: F401 (they fill the table)
from .listing import ARGUMENTS_AT, Instruction, Listing
from .registers import U32, UNWRITTEN, Registers, Unsupported, following
from .table import MEANINGS

WITHOUT_EFFECT = ("NOP", "BSSY", "BSYNC", "BREAK", "BMOV", "WARPSYNC", "YIELD")
ACCESS_MODIFIERS = {"E", "SYS", "CONSTANT", "LU", "64", "128"}
ADDRESS = re.compile(r"\[(U?R\w+)(?:\.64)?(?:\+(-?0x\w+))?\]$")
STACK_POINTER_AT = (0x28, 0x37C)
STACK = 1 << 24


def array_address(number: int) -> int:
    return number + 1 << 32


class Thread:
    """The kernel's first arguments are its arrays. The others are 0, and so is memory that nothing has written."""

    def __init__(self, listing: Listing, arrays: Sequence[np.ndarray]) -> None:
        self.listing = listing
        first = ARGUMENTS_AT[listing.architecture]
        constants = {(0, place): STACK for place in STACK_POINTER_AT if place < first}
        constants |= {(0, first + 8 * k + 4): array_address(k) >> 32 for k in range(len(arrays))}
        for bank, data in listing.banks.items():
            constants |= {(bank, 4 * k): word for k, word in enumerate(np.frombuffer(data, U32))}
        self.r = Registers(len(arrays[0]), constants)
        self.memory = {
            array_address(k) + 4 * offset: words
            for k, array in enumerate(arrays)
            for offset, words in enumerate(array.view(U32).T.copy())
        }

    def array(self, number: int, like: np.ndarray) -> np.ndarray:
        words = [self.memory[array_address(number) + 4 * offset] for offset in range(like[0].nbytes // 4)]
        return np.stack(words, axis=1).view(like.dtype)

    def call(self, label: str, rows: np.ndarray) -> None:
        """Always goes on with the rows that are furthest behind, so that those which a branch parts meet again."""
        waiting = {self.listing.labels[label]: rows}
        while waiting:
            at = min(waiting)
            rows = waiting.pop(at)
            i = self.listing.instructions[at]
            active = rows & self.r.predicate(i.guard) if i.guard else rows
            if i.op == "BRA" and len(i.operands) > 1:
                active = active & self.r.predicate(i.operands[0])
            if i.op in ("BRA", "RET", "EXIT"):
                ways = [(at + 1, rows & ~active)]
                ways += [(self.listing.labels[i.operands[-1].strip("`()")], active)] if i.op == "BRA" else []
            else:
                ways = [(at + 1, rows)]
                if i.op not in WITHOUT_EFFECT and active.any():
                    self.execute(i, active)
            for place, going in ways:
                if going is rows or going.any():
                    waiting[place] = waiting[place] | going if place in waiting else going

    def execute(self, i: Instruction, active: np.ndarray) -> None:
        self.r.active, self.r.all_active = active, bool(active.all())
        if i.op == "CALL":
            self.call(i.operands[0].strip("`()"), active)
        elif i.op in ("LDG", "STG", "LDL", "STL") and ACCESS_MODIFIERS.issuperset(i.modifiers):
            self.access(i)
        elif i.op == "R2P" and not i.modifiers:
            self.restore_predicates(i)
        elif i.op in MEANINGS and MEANINGS[i.op][1].issuperset(i.modifiers):
            try:
                results = MEANINGS[i.op][0](self.r, i)
            except (IndexError, KeyError, ValueError) as error:
                raise Unsupported(i.text) from error
            for name, value in zip(i.operands, results, strict=False):
                self.r.write(name, value)
        else:
            raise Unsupported(i.text)

    def restore_predicates(self, i: Instruction) -> None:
        name, _, byte = i.operands[1].partition(".B")
        saved = self.r.word(name) >> 8 * int(byte or 0)
        for k in range(7):
            if int(i.operands[2], 16) >> k & 1:
                self.r.write(f"P{k}", saved >> k & 1 != 0)

    def access(self, i: Instruction) -> None:
        loads = i.op[0] == "L"
        register, place = i.operands if loads else reversed(i.operands)
        if not (found := ADDRESS.search(place)):
            raise Unsupported(i.text)
        bases = (self.r.wide(found[1]) if i.op[2] == "G" else self.r.word(found[1]))[self.r.active]
        if (bases != bases[0]).any():
            raise Unsupported(f"{i.text}, at an address that depends on the inputs")
        for k in range(4 if "128" in i.modifiers else 2 if "64" in i.modifiers else 1):
            address = int(bases[0]) + int(found[2] or "0", 16) + 4 * k
            old = self.memory.get(address, self.r.full(0 if i.op[2] == "G" else UNWRITTEN))
            if loads:
                self.r.write(following(register, k), old)
            else:
                self.memory[address] = np.where(self.r.active, self.r.word(following(register, k)), old)


def run(listing: Listing, kernel: str, arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Each array has a row for each run. Gives the last array as the kernel leaves it."""
    thread = Thread(listing, arrays)
    with np.errstate(all="ignore"):
        thread.call(f"kvm_{kernel}", thread.r.active)
    return thread.array(len(arrays) - 1, arrays[-1])
