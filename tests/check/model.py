"""The language's memory rules, stated directly: every access is kept, and compared with every later one.

A thread *knows* the accesses that are ordered before its next one. A set of accesses is an integer's bits.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

Thread = Hashable
Cell = Hashable


@dataclass(frozen=True)
class Access:
    op: str  # "load", "store", or "atomic." and a name
    thread: Thread
    bits: Hashable = None  # of a store

    @property
    def is_atomic(self) -> bool:
        return self.op.startswith("atomic.")

    @property
    def writes(self) -> bool:
        return not self.op.endswith("load")

    def conflicts_with(self, other: "Access") -> bool:
        if self.op == other.op == "store":
            return self.bits != other.bits
        return (self.writes or other.writes) and not (self.is_atomic and other.is_atomic)


class Model:
    def __init__(self) -> None:
        self.count = 0
        self.history: dict[Cell, list[tuple[int, Access]]] = defaultdict(list)
        self.known: dict[Thread, int] = defaultdict(int)
        self.known_at_fence: dict[Thread, int] = {}
        self.observed: dict[Thread, int] = defaultdict(int)  # becomes known at the thread's next fence
        self.published: dict[Cell, int] = defaultdict(int)

    def rivals(self, cell: Cell, access: Access) -> list[Access]:
        """The earlier accesses that this one would race with."""
        known = self.known[access.thread]
        return [
            other for number, other in self.history[cell] if access.conflicts_with(other) and not known >> number & 1
        ]

    def add(self, cell: Cell, access: Access) -> None:
        thread = access.thread
        self.history[cell].append((self.count, access))
        self.known[thread] |= 1 << self.count
        self.count += 1
        if access.op in ("store", "atomic.store"):
            self.published[cell] = 0
        elif access.is_atomic:
            self.observed[thread] |= self.published[cell]
        if access.is_atomic and access.writes and thread in self.known_at_fence:
            updates = sum(1 << number for number, other in self.history[cell] if other.is_atomic and other.writes)
            self.published[cell] |= self.known_at_fence[thread] | updates

    def meet(self, threads: Iterable[Thread]) -> None:
        """A barrier, or a `warp.sync`."""
        threads, known = list(threads), 0
        for thread in threads:
            known |= self.known[thread]
        self.known.update(dict.fromkeys(threads, known))

    def fence(self, thread: Thread) -> None:
        self.known[thread] |= self.observed[thread]
        self.known_at_fence[thread] = self.known[thread]
