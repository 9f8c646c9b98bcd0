"""The section `gradients`: the tape beside the forward pass, hand-written adjoints, Warp and Taichi."""

import math
from array import array
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from exact_sums import warp_peers
from peers import Bench, BenchError, Peer, execute
from sections import Row, measure

PROBLEMS = {
    "smoke": "100 steps of examples/smoke.kasm",
    "mpm": "100 steps of examples/mpm.py",
    "stencil": "50 steps of heat on 512 by 512 cells",
    "pairs": "the pull between all pairs of 2,048 bodies",
}
GRADIENT_ROWS = {
    **{f"both_{name}": f"the forward and the backward pass of {what}" for name, what in PROBLEMS.items()},
    **{f"back_{name}": "that backward pass, beside our forward pass without a tape" for name in PROBLEMS},
    "back_by_hand": "the smoke's backward pass, beside our hand-written one",
}
# How far two gradients may differ. The smoke's jumps where rounding changes a speed's sign.
TOLERANCES = {"smoke": 1e-2, "mpm": 1e-5, "stencil": 1e-5, "pairs": 1e-4}
LOSS_TOLERANCE = 1e-3  # the peers add it up in f32
RECORDED, BACKWARD, PLAIN = range(3)


class Runs:
    """One run gives several rows a figure, so the later rows read the same runs again."""

    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self.times: dict[tuple[str, Path, str], list[list[float]]] = {}
        self.first: dict[str, tuple[str, Sequence[float]]] = {}

    def check(self, problem: str, peer: Peer, answer: Sequence[float]) -> None:
        name, first = self.first.setdefault(problem, (peer.name, answer))
        for what, part, tolerance in ("gradient", slice(-1), TOLERANCES[problem]), ("loss", slice(-1, None), LOSS_TOLERANCE):
            difference = math.dist(answer[part], first[part]) / math.hypot(*first[part])
            if not difference <= tolerance:
                raise BenchError(f"{peer.name} and {name} differ in the {what} of {problem}, by {difference:.2g}")

    def run(self, problem: str, peer: Peer) -> list[float]:
        path = self.bench.scratch / "gradient.bin"
        printed = self.bench.run(peer, self.bench.command(peer, peer.workloads, problem, path))
        self.check(problem.replace("by_hand", "smoke"), peer, array("f", path.read_bytes()))
        return [float(word) for word in printed.splitlines()[-1].split()]

    def take(self, wanted: dict[str, tuple[str, Sequence[int]]], taken: list[str], peer: Peer) -> float:
        problem, parts = wanted[peer.name]
        times, number = self.times.setdefault((problem, peer.workloads, peer.device), []), taken.count(peer.name)
        taken.append(peer.name)
        if number == len(times):
            times.append(self.run(problem, peer))
        return sum(times[number][part] for part in parts)


def measure_row(runs: Runs, row: str, ours: list[Peer], others: list[Peer]) -> Row:
    kind, _, problem = row.partition("_")
    wanted: dict[str, tuple[str, Sequence[int]]]
    if kind == "both":
        wanted = {peer.name: (problem, (RECORDED, BACKWARD)) for peer in others + ours}
    else:
        name, part = ("by hand", BACKWARD) if problem == "by_hand" else ("forward", PLAIN)
        others = [replace(ours[0], name=name, ours=False)]
        wanted = {peer.name: (problem.replace("by_hand", "smoke"), [BACKWARD]) for peer in ours}
        wanted[name] = problem, [part]
    return measure(runs.bench, row, "ms", others + ours, partial(runs.take, wanted, []))


def measure_gradients(bench: Bench, rows: Sequence[str]) -> list[Row]:
    python = bench.build / "tools/python/python"
    if not python.exists():
        bench.skipped["gradients"] = "the build has no Python package"
        return []
    execute(["ninja", "-C", bench.build, "python"])
    folder, runs = Path("gradients"), Runs(bench)
    ours = [replace(peer, workloads=folder / "on_kvmrt.py", launcher=(python, "-B")) for peer in bench.peers if peer.ours]
    others = [
        replace(peer, workloads=folder / f"on_{peer.name}.py", launcher=peer.launcher[:2])
        for peer in warp_peers(bench) + bench.peers
        if peer.name in ("warp", "taichi")
    ]
    return [measure_row(runs, row, ours, others) for row in rows]
