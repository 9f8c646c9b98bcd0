"""Short scripts of accesses, barriers, `warp.sync`s, fences and atomics, by a few threads on a few elements.

Only a script's last line can race, and all before it is ordered only just enough.
"""

import random
from dataclasses import dataclass

from .model import Access, Model

BLOCK = 64
WARP = 32
BLOCKS = 3
PLACES = (0, 1, 2, 31, 32, 33)
OPS = ("load", "load", "load", "store", "store", "atomic.add", "atomic.load", "atomic.store")
HEADING = [
    f"kernel k(a: inout u32[]) block {BLOCK}",
    "    shared s: u32[2]",
]


@dataclass(frozen=True)
class Script:
    text: str
    line: int  # of its last access
    element: str
    thread: int
    rivals: set[int]  # the threads that race with that one


class Writer:
    def __init__(self, rng: random.Random) -> None:
        self.rng, self.model, self.lines, self.block = rng, Model(), list(HEADING), 0
        self.places = rng.sample(PLACES, rng.randint(2, len(PLACES)))
        self.orders = rng.choice((["barrier"], ["barrier", "sync", "sync"], ["barrier", "sync", "publish", "publish"]))
        self.arrays = rng.choice(("a", "s", "as"))

    def thread(self) -> int:
        return self.block * BLOCK + self.rng.choice(self.places)

    def write(self, threads: list[int], statement: str) -> None:
        self.lines += [f"    if {' or '.join(f'gid.x == {t}' for t in threads)}", f"        {statement}", "    end"]

    def access(self, thread: int, op: str, element: str, may_race: bool) -> list[Access]:
        value = self.rng.randrange(2)
        cell, access = (element, self.block * element.startswith("s")), Access(op, thread, value)
        rivals = self.model.rivals(cell, access)
        if may_race or not rivals:
            self.model.add(cell, access)
            self.write([thread], f"v = {op} {element}" if op.endswith("load") else f"{op} {element}, {value}")
        return rivals

    def element(self) -> str:
        return f"{self.rng.choice(self.arrays)}[{int(self.rng.random() < 0.2)}]"

    def fence(self, thread: int) -> None:
        if self.rng.random() < 0.9:
            self.model.fence(thread)
            self.write([thread], "fence")

    def order(self, kind: str) -> None:
        first = self.block * BLOCK
        if kind == "barrier":
            self.model.meet(range(first, first + BLOCK))
            self.lines += [f"    if bid.x == {self.block}", "        barrier", "    end"]
        elif kind == "sync":
            threads = sorted({self.thread() for _ in range(3)})
            for warp in {t // WARP for t in threads}:
                self.model.meet(t for t in threads if t // WARP == warp)
            self.write(threads, "warp.sync")
        else:
            thread, flag = self.thread(), "a[2]" if self.rng.random() < 0.7 else self.element()
            self.fence(thread)
            self.access(thread, self.rng.choice(("atomic.add", *OPS[-3:])), flag, may_race=False)
            self.fence(thread)

    def finish(self) -> Script:
        for _ in range(self.rng.randrange(2, 40)):
            kind = self.rng.random()
            if kind < 0.04 and self.block + 1 < BLOCKS:
                self.block += 1
            elif kind < 0.45:
                self.order(self.rng.choice(self.orders))
            else:
                self.access(self.thread(), self.rng.choice(OPS), self.element(), may_race=False)
        thread, element = self.thread(), self.element()
        rivals = self.access(thread, self.rng.choice(OPS), element, may_race=True)
        launcher = ["end", "host main()", "    a = alloc u32[3]", f"    launch k(a) blocks {BLOCKS}", "end", ""]
        threads = {rival.thread for rival in rivals if isinstance(rival.thread, int)}
        return Script("\n".join(self.lines + launcher), len(self.lines) - 1, element, thread, threads)


def generate(seed: int, number: int) -> Script:
    return Writer(random.Random(f"{seed} {number}")).finish()
