"""Each of our devices beside itself: without bounds checks, and on one thread."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from peers import Bench, Peer, execute
from sections import WORKLOADS, Row, measure, workload_ms

CHECK_ROWS = tuple(f"checks_{name}" for name in WORKLOADS)
THREAD_ROWS = tuple(f"threads_{name}" for name in ("matmul", "mandelbrot", "nbody", "walk"))


def measure_pairs(
    bench: Bench,
    rows: Sequence[str],
    twin_of: Callable[[Peer], Peer],
    title: str,
    ratio: Callable[[float, float], float],
) -> list[Row]:
    """`ratio` takes a device's time, and then its twin's."""
    pairs = [(peer, twin_of(peer)) for peer in bench.peers if peer.ours]
    peers = [peer for pair in pairs for peer in pair]
    reference, answer, measured = bench.reference(), bench.scratch / "answer", []
    for row in rows:
        name = row.partition("_")[2]
        bench.run(reference, bench.command(reference, reference.workloads, "save", name, answer))
        taken = measure(bench, row, "ms", peers, partial(workload_ms, bench, name, answer))
        times = taken.medians
        ratios = {title.format(own.name): ratio(times[own.name], times[twin.name]) for own, twin in pairs}
        measured.append(replace(taken, ratios=ratios))
    return measured


def measure_checks(bench: Bench, rows: Sequence[str]) -> list[Row]:
    execute(["ninja", "-C", bench.build, "tools/bench/unchecked"])
    program = bench.build / "tools/bench/unchecked"
    return measure_pairs(
        bench,
        rows,
        lambda peer: replace(peer, name=f"{peer.name} unchecked", workloads=program),
        "{} / unchecked",
        lambda checked, unchecked: checked / unchecked,
    )


def measure_threads(bench: Bench, rows: Sequence[str]) -> list[Row]:
    return measure_pairs(
        bench,
        rows,
        lambda peer: replace(peer, name=f"{peer.name} alone", threads=1),
        "alone / {}",
        lambda many, one: one / many,
    )
