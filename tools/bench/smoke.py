"""The section `smoke`: kvmrt/smoke_by_hand.kasm beside the same simulation in Taichi."""

import math
from array import array
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from peers import Bench, BenchError, Peer, Word, execute, note
from sections import Row, measure

# Which of a run's two times each row adds up.
SMOKE_ROWS = {"smoke_forward": slice(0, 1), "smoke_backward": slice(1, 2), "smoke_both": slice(0, 2)}
SIDE = 110
CELLS = SIDE * SIDE
# Each part of an answer, and how far two may differ. The gradient jumps where rounding changes a speed's sign.
PARTS = {
    "picture": (slice(0, CELLS), 1e-4),
    "gradient": (slice(CELLS, 3 * CELLS), 1e-2),
    "loss": (slice(3 * CELLS, None), 1e-4),
}


def write_input(path: Path) -> None:
    """Drifting eddies, waves of smoke, and the same waves turned as the target."""
    angles = [(math.tau * x / SIDE, math.tau * y / SIDE) for y in range(SIDE) for x in range(SIDE)]
    values = array("f")
    for x, y in angles:
        values.extend((0.05 + 0.6 * math.sin(x) * math.cos(y), 0.03 - 0.6 * math.cos(x) * math.sin(y)))
    values.extend(0.5 + 0.5 * math.sin(3 * y) for _, y in angles)
    values.extend(0.5 + 0.5 * math.sin(3 * x) for x, _ in angles)
    path.write_bytes(values.tobytes())


def check_answer(peer: Peer, answer: Sequence[float], first_peer: Peer, first: Sequence[float]) -> None:
    for name, (part, tolerance) in PARTS.items():
        if not math.dist(answer[part], first[part]) <= tolerance * math.hypot(*first[part]):
            raise BenchError(f"{peer.name} and {first_peer.name} differ in the smoke's {name}")


class Runs:
    """One run gives every row a figure, so the rows after the first read the same runs again."""

    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self.times: dict[str, list[list[float]]] = {}
        self.first: tuple[Peer, Sequence[float]] | None = None
        self.given = bench.scratch / "smoke.bin"
        write_input(self.given)

    def run(self, peer: Peer) -> list[float]:
        program: list[Word] = [self.bench.build / "tools/bench/smoke"]
        if not peer.ours:
            program = [peer.launcher[0], "-B", "taichi_lang/smoke_peer.py"]
        path = self.bench.scratch / "smoke-answer.bin"
        printed = self.bench.run(peer, [*program, peer.device, str(self.bench.threads), self.given, path])
        answer = array("f", path.read_bytes())
        self.first = self.first or (peer, answer)
        check_answer(peer, answer, *self.first)
        return [float(word) for word in printed.split()]

    def take(self, part: slice, taken: list[str], peer: Peer) -> float:
        times, number = self.times.setdefault(peer.name, []), taken.count(peer.name)
        taken.append(peer.name)
        if number == len(times):
            times.append(self.run(peer))
        return sum(times[number][part])


def measure_smoke(bench: Bench, names: Sequence[str]) -> list[Row]:
    execute(["ninja", "-C", bench.build, "tools/bench/smoke"])
    peers = [peer for peer in bench.peers if peer.ours or peer.name == "taichi"]
    if all(peer.ours for peer in peers):
        note("without Taichi, the smoke's answers are compared only with each other")
    runs = Runs(bench)
    return [measure(bench, name, "ms", peers, partial(runs.take, SMOKE_ROWS[name], [])) for name in names]
