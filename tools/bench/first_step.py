"""The section `first_step`: from importing a package to the first step of examples/mpm.py, with an empty cache."""

import math
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from exact_sums import warp_peers
from peers import Bench, BenchError, Peer, execute
from sections import Row, measure

FIRST_STEP_ROWS = ("mpm_first_step",)


def first_step_ms(bench: Bench, answers: list[list[float]], peer: Peer) -> float:
    cache = Path(tempfile.mkdtemp(dir=bench.scratch))
    printed = bench.run(peer, bench.command(peer, peer.workloads, cache), cache)
    milliseconds, *answer = map(float, printed.splitlines()[-1].split())
    answers.append(answer)
    if not math.dist(answer, answers[0]) <= 1e-4 * math.hypot(*answer):
        raise BenchError(f"{peer.name} differs from the others in the MPM's first step")
    return milliseconds


def measure_first_step(bench: Bench, names: Sequence[str]) -> list[Row]:
    python = bench.build / "tools/python/python"
    if not python.exists():
        bench.skipped["python"] = "the build has no Python package"
        return []
    execute(["ninja", "-C", bench.build, "python"])
    # As pip has done for the peers, and does for this package.
    execute([python, "-m", "compileall", python.with_name("kvmrt")])
    peers = [
        replace(peer, workloads=Path("python/taichi_first_step.py"), launcher=(peer.launcher[0], "-B"))
        for peer in bench.peers
        if peer.name == "taichi"
    ]
    peers += [replace(peer, workloads=Path("python/warp_first_step.py")) for peer in warp_peers(bench)]
    peers += [
        replace(peer, workloads=Path("python/kvmrt_first_step.py"), launcher=(python, "-B"))
        for peer in bench.peers
        if peer.ours
    ]
    return [measure(bench, name, "ms", peers, partial(first_step_ms, bench, [])) for name in names]
