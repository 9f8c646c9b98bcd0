"""Takes the measurements. Every round visits every peer, so that a slow spell falls on all alike."""

import statistics
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from peers import Bench, BenchError, Peer, Word, note

WORKLOADS = (
    "saxpy",
    "reduce",
    "stencil",
    "matmul",
    "mandelbrot",
    "nbody",
    "histogram",
    "hist_private",
    "walk",
)


@dataclass(frozen=True)
class Row:
    """One measurement, of which less is better. Its dictionaries are by peer."""

    name: str
    unit: str
    rounds: dict[str, list[float]]
    medians: dict[str, float]
    best_peer: str | None
    ratios: dict[str, float]  # each of our devices, over the best peer; or as a key "A / B" says


def summarise(name: str, unit: str, rounds: dict[str, list[float]], ours: Sequence[str]) -> Row:
    medians = {peer: statistics.median(values) for peer, values in rounds.items()}
    best = min((peer for peer in medians if peer not in ours), key=medians.__getitem__, default=None)
    ratios = {device: medians[device] / medians[best] for device in ours if best}
    return Row(name, unit, rounds, medians, best, ratios)


def measure(bench: Bench, name: str, unit: str, peers: Sequence[Peer], take: Callable[[Peer], float]) -> Row:
    note(f"measuring {name}")
    rounds: dict[str, list[float]] = {peer.name: [] for peer in peers}
    for turn in range(bench.rounds):
        first = turn % len(peers)
        for peer in (*peers[first:], *peers[:first]):
            rounds[peer.name].append(take(peer))
    return summarise(name, unit, rounds, [peer.name for peer in peers if peer.ours])


def workload_ms(bench: Bench, name: str, answer: Path, peer: Peer) -> float:
    return float(bench.run(peer, bench.command(peer, peer.workloads, "time", name, answer)))


def measure_workloads(bench: Bench, names: Sequence[str]) -> list[Row]:
    reference, answer, rows = bench.reference(), bench.scratch / "answer", []
    for name in names:
        bench.run(reference, bench.command(reference, reference.workloads, "save", name, answer))
        rows.append(measure(bench, name, "ms", bench.peers, partial(workload_ms, bench, name, answer)))
    return rows


def overheads_command(bench: Bench, peer: Peer, *arguments: str) -> list[Word]:
    assert peer.overheads
    return bench.command(peer, peer.overheads, *arguments)


def cost_ms(bench: Bench, peer: Peer, *arguments: str, cache: Path | None = None) -> float:
    return float(bench.run(peer, overheads_command(bench, peer, *arguments), cache))


@dataclass(frozen=True)
class Process:
    output: list[str]
    wall_ms: float
    peak_mib: float


def watch(bench: Bench, peer: Peer, command: Sequence[Word]) -> Process:
    *output, figures = bench.run(peer, [bench.build / "tools/bench/stopwatch", *command]).splitlines()
    wall_ms, peak_mib = map(float, figures.split())
    return Process(output, wall_ms, peak_mib)


def warm_start(bench: Bench, peer: Peer) -> Process:
    """A whole process that runs one tiny kernel, right after another has filled the cache."""
    if peer.ours:
        options = ["--threads", "1", "--device", peer.device, "--cpu-threads", str(bench.threads)]
        command: list[Word] = [bench.build / "tools/kvm", "kvmrt/one_line.kasm", *options]
    else:
        command = overheads_command(bench, peer, "first")
    bench.run(peer, command)
    process = watch(bench, peer, command)
    if peer.ours and process.output != ["hello"]:
        raise BenchError(f"the one-line program printed {process.output}")
    return process


def cold_start_ms(bench: Bench, peer: Peer) -> float:
    return cost_ms(bench, peer, "first", cache=Path(tempfile.mkdtemp(dir=bench.scratch)))


def memory_growth(bench: Bench, peer: Peer) -> float:
    few, many = (
        watch(bench, peer, overheads_command(bench, peer, "queued", str(count))).peak_mib
        for count in (100_000, 10_000_000)
    )
    return many / few


@dataclass(frozen=True)
class Overhead:
    meaning: str
    unit: str
    take: Callable[[Bench, Peer], float]
    ours_only: bool = False


OVERHEADS = {
    "start_time": Overhead(
        "the whole process of a one-line kernel under kvm, or of PoCL's warm start",
        "ms",
        lambda bench, peer: warm_start(bench, peer).wall_ms,
    ),
    "start_memory": Overhead(
        "the peak memory of that process", "MiB", lambda bench, peer: warm_start(bench, peer).peak_mib
    ),
    "first_result": Overhead("from source to a small saxpy's result, with an empty cache", "ms", cold_start_ms),
    "launch_queued": Overhead(
        "one of 10,000 empty launches in a row",
        "us",
        lambda bench, peer: 1000 * cost_ms(bench, peer, "queued", "10000"),
    ),
    "launch_wait": Overhead(
        "an empty launch with its wait", "us", lambda bench, peer: 1000 * cost_ms(bench, peer, "waited", "2001")
    ),
    "memory_growth": Overhead(
        "peak memory over ten million launches, against a hundred thousand", "x", memory_growth, ours_only=True
    ),
    "idle_cpu": Overhead(
        "CPU time in the second after the last wait", "ms", lambda bench, peer: cost_ms(bench, peer, "idle", "1")
    ),
}


def measure_overheads(bench: Bench, names: Sequence[str]) -> list[Row]:
    rows = []
    for name in names:
        overhead = OVERHEADS[name]
        peers = [peer for peer in bench.peers if peer.overheads and (peer.ours or not overhead.ours_only)]
        rows.append(measure(bench, name, overhead.unit, peers, partial(overhead.take, bench)))
    return rows
