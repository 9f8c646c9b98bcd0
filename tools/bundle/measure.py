"""The benchmark on the devices named, from the bundle's ready-built programs."""

import argparse
import os
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import nvidia
import twins
from check import CUT_SHORT
from means import geometric_means
from peers import SOURCES, Bench, BenchError, Peer, note
from run import print_table
from sections import WORKLOADS, Row, measure, measure_overheads, measure_workloads

SUM_TERMS = 1 << 22
Measurement = Callable[[], list[Row]]


class OutOfTime(Exception):
    """A row has used up its time."""


class BundledBench(Bench):
    def reference(self) -> Peer:
        """Our own `cpu`, which takes any size. CUDA C must give its answers too."""
        return Peer("reference", SOURCES / "workloads")


def cancel_rows(bench: Bench, row: str) -> list[Row]:
    def delay_ms(peer: Peer) -> float:
        return float(bench.run(peer, bench.command(peer, SOURCES / "long_walks", row)))

    return [measure(bench, row, "ms", [peer for peer in bench.peers if peer.ours], delay_ms)]


def sum_rows(bench: Bench, ours: Peer, shrink: int) -> list[Row]:
    times = twins.launch_ms(bench, ours, bench.build / "tools/bundle/sums.kasm", f"terms={SUM_TERMS // shrink**2}")
    peers = [replace(ours, name="atomics", ours=False), replace(ours, name="exact")]
    return [measure(bench, f"sum on {ours.device}", "ms", peers, lambda peer: times[peer.name])]


def add_peers(bench: Bench, devices: Sequence[str]) -> bool:
    """False if CUDA C is due but cannot run: its code needs CUDA 13, and Turing or later."""
    bench.peers = [Peer(device, SOURCES / "workloads", SOURCES / "overheads", device, ours=True) for device in devices]
    if any(device.startswith("cuda") for device in devices):
        peer = nvidia.peer_of(SOURCES, SOURCES / "kernels.fatbin")
        try:
            bench.run(peer, bench.command(peer, SOURCES / "cuda_overheads", "first"))
            bench.peers.append(peer)
        except BenchError as error:
            note(f"CUDA C cannot run: {error}")
            return False
    return True


def plan(bench: Bench, shrink: int) -> list[tuple[str, str, Measurement]]:
    """The table, name and measurement of each row. The quick ones come first, and leave their time to the rest."""
    rows: list[tuple[str, str, Measurement]] = []
    rows += [("cancels", name, partial(cancel_rows, bench, name)) for name in ("cancel_wide", "cancel_long")]
    rows += [
        ("exact sums", f"sum on {peer.device}", partial(sum_rows, bench, peer, shrink))
        for peer in bench.peers
        if peer.ours
    ]
    rows += [
        ("overheads", name, partial(measure_overheads, bench, [name])) for name in ("launch_queued", "launch_wait")
    ]
    rows += [("workloads", name, partial(measure_workloads, bench, [name])) for name in WORKLOADS]
    size, launches = twins.SIZE // shrink, max(2, twins.LAUNCHES // shrink)
    measure_twins = partial(twins.measure_kernel, bench, n=size, launches=launches)
    rows += [("workloads", name, partial(measure_twins, name)) for name in twins.kernels()]
    if any(not peer.ours for peer in bench.peers):
        rows.append(("overheads", "bandwidth", partial(nvidia.bandwidth_rows, bench)))
    return rows


def give_up(*_: object) -> None:
    raise OutOfTime


def within(seconds: float, measurement: Measurement) -> list[Row]:
    """An exception ends the program that is running."""
    signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, max(seconds, 1e-3))
    try:
        return measurement()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def run(devices: Sequence[str], shrink: int, is_gpu: bool, deadline: float, scratch: Path) -> int:
    os.environ["BENCH_SHRINK"] = str(shrink)
    bench = BundledBench(SOURCES.parents[1], scratch, len(os.sched_getaffinity(0)), rounds=1)
    has_all_peers = add_peers(bench, devices)
    rows = plan(bench, shrink)
    tables: dict[str, list[Row]] = {}
    failed, late = [], []
    for number, (table, name, measurement) in enumerate(rows):
        # One that hangs leaves time for the rest.
        seconds = (deadline - time.monotonic()) / min(2, len(rows) - number)
        try:
            tables[table] = tables.get(table, []) + within(seconds, measurement)
        except OutOfTime:
            late.append(name)
        except BenchError as error:
            failed.append(name)
            note(f"error: {name}: {error}")
    for table, measured in tables.items():
        title = table + f", sides / {shrink}" * (shrink > 1) + ", NO GPU" * (not is_gpu)
        print_table(title, measured, geometric_means(measured) if table == "workloads" else {})
    if late:
        print(f"\nout of time: {', '.join(late)}")
    counts = f"{len(rows) - len(failed) - len(late)} measured, {len(failed)} failed, {len(late)} not run"
    print(counts + ", all without CUDA C" * (not has_all_peers))
    return 1 if failed else CUT_SHORT if late or not has_all_peers else 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("devices", nargs="+")
    parser.add_argument("--seconds", type=float, required=True)
    parser.add_argument("--shrink", type=int, default=1, help="divides each side: a power of two up to 32")
    parser.add_argument("--no-gpu", action="store_true", help="mark the times as those of a stand-in or of software")
    arguments = parser.parse_args()
    deadline = time.monotonic() + arguments.seconds
    with tempfile.TemporaryDirectory() as scratch:
        return run(arguments.devices, arguments.shrink, not arguments.no_gpu, deadline, Path(scratch))


if __name__ == "__main__":
    sys.exit(main())
