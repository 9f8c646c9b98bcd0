"""The benchmark on the devices named, from the bundle's ready-built programs."""

import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import nvidia
from peers import SOURCES, Bench, BenchError, Peer, note
from run import geometric_means, print_table
from sections import WORKLOADS, measure_overheads, measure_workloads


class BundledBench(Bench):
    def reference(self) -> Peer:
        return Peer("reference", SOURCES / "reference")


def measure(devices: Sequence[str], scratch: Path) -> None:
    bench = BundledBench(SOURCES.parents[1], scratch, len(os.sched_getaffinity(0)), rounds=1)
    bench.peers = [Peer(device, SOURCES / "workloads", SOURCES / "overheads", device, ours=True) for device in devices]
    if any(device.startswith("cuda") for device in devices):
        peer = nvidia.peer_of(SOURCES, SOURCES / "kernels.fatbin")
        try:
            bench.run(peer, bench.command(peer, SOURCES / "cuda_overheads", "first"))
            bench.peers.append(peer)
        except BenchError as error:
            note(f"skipped nvcc: {error}")
    rows = measure_workloads(bench, WORKLOADS)
    print_table("workloads", rows, geometric_means(rows))
    bench.rounds = 3
    rows = measure_overheads(bench, ["launch_queued", "launch_wait"])
    print_table("overheads", rows + nvidia.bandwidth_rows(bench), {})


def main() -> int:
    try:
        with tempfile.TemporaryDirectory() as scratch:
            measure(sys.argv[1:], Path(scratch))
    except BenchError as error:
        note(f"error: {error}")
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
