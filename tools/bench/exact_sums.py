"""The section `sums`: what exact float sums cost."""

import json
import os
import shutil
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from peers import Bench, BenchError, Peer, execute
from sections import Row, measure

SUM_ROWS = {
    "mpm_step": "a step of a fluid of 8,192 particles on one thread, beside NVIDIA Warp",
    "sparse_sum": "64 terms into an array of 1 GiB, beside the plain atomics of a `fast` kernel",
    "masked_sum": "2^22 threads, of which one in 1,024 adds a term, into 2^23 elements, likewise",
    "wide_sum": "2^22 terms over 60 orders of magnitude into 2^16 elements, likewise",
    "gpu_atomics": "atomic updates for each term, counted by the CUDA stand-in, with 32 terms for each element",
    "gpu_bytes": "bytes of scratch for each element, likewise",
}
MEASURE = Path("sums/take_figure.py")
COUNTED_TERMS, COUNTED_CELLS = 1 << 17, 1 << 12


def time_ms(bench: Bench, row: str, peer: Peer) -> float:
    return float(bench.run(peer, bench.command(peer, MEASURE, row, peer.workloads)))


def warp_peers(bench: Bench) -> list[Peer]:
    python = shutil.which(os.environ.get("WARP_PYTHON", ""))
    if not python:
        bench.skipped["warp"] = "$WARP_PYTHON names no Python"
        return []
    environment = {"WARP_CACHE_PATH": str(bench.scratch / "warp")}
    return [Peer("warp", Path("sums/warp_mpm.py"), environment=environment, launcher=(Path(python).absolute(), "-B"))]


def mpm_ms(bench: Bench, shapes: list[list[float]], peer: Peer) -> float:
    printed = bench.run(peer, bench.command(peer, MEASURE if peer.ours else peer.workloads, "mpm_step", "exact"))
    milliseconds, *shape = map(float, printed.splitlines()[-1].split())
    shapes.append(shape)
    if not all(abs(a - b) < 1e-3 for a, b in zip(shape, shapes[0], strict=True)):
        raise BenchError(f"the fluid of {peer.name} ends with the mean and spread {shape}, and another with {shapes[0]}")
    return milliseconds


def count_on_gpu(bench: Bench, row: str, launcher: Peer) -> Row:
    """What the exact kernel takes; for bytes, beyond what the `fast` one does."""
    execute(["ninja", "-C", bench.build, "tests/cuda_standin/libcuda.so.1"])

    def report(kernel: str) -> dict[str, int]:
        path = bench.scratch / f"{row}-{kernel}.json"
        environment = {"LD_LIBRARY_PATH": str(bench.build / "tests/cuda_standin"), "CUDA_STANDIN_REPORT": str(path)}
        peer = replace(launcher, device="cuda", environment=environment)
        bench.run(peer, bench.command(peer, MEASURE, f"{COUNTED_TERMS},{COUNTED_CELLS}", kernel))
        counts: dict[str, int] = json.loads(path.read_text(encoding="utf-8"))
        return counts

    figures = {}
    for scalar, suffix in ("f32", ""), ("f64", "_f64"):
        exact = report(f"exact{suffix}")
        if row == "gpu_atomics":
            figures[scalar] = exact["atomics"] / COUNTED_TERMS
        else:
            figures[scalar] = (exact["allocated"] - report(f"atomics{suffix}")["allocated"]) / COUNTED_CELLS
    unit = "each" if row == "gpu_atomics" else "B"
    return Row(row, unit, {scalar: [figure] for scalar, figure in figures.items()}, figures, None, {})


def measure_row(bench: Bench, row: str, ours: list[Peer]) -> Row:
    if row.startswith("gpu_"):
        return count_on_gpu(bench, row, ours[0])
    if row == "mpm_step":
        peers = warp_peers(bench) + [replace(peer, threads=1) for peer in ours]
        return measure(bench, row, "ms", peers, partial(mpm_ms, bench, []))
    peers = [replace(ours[0], name="fast", workloads=Path("atomics"), ours=False)]
    return measure(bench, row, "ms", peers + ours, partial(time_ms, bench, row))


def measure_sums(bench: Bench, rows: Sequence[str]) -> list[Row]:
    python = bench.build / "tools/python/python"
    if not python.exists():
        bench.skipped["sums"] = "the build has no Python package"
        return []
    execute(["ninja", "-C", bench.build, "python"])
    if not (bench.build / "tests/cuda_standin").exists():
        bench.skipped["gpu_atomics and gpu_bytes"] = "the build has no CUDA stand-in"
        rows = [row for row in rows if not row.startswith("gpu_")]
    ours = [replace(peer, workloads=Path("exact"), launcher=(python, "-B")) for peer in bench.peers if peer.ours]
    return [measure_row(bench, row, ours) for row in rows]
