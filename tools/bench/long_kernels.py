"""What it costs on Vulkan that kernels can pause, and how soon a cancel takes effect."""

from collections.abc import Sequence
from functools import partial

from peers import Bench, BenchError, Peer, execute
from sections import Row, measure
from vulkan import describe_device, glsl_peer, measure_run

LONG_ROWS = {
    "resumable_walk": "walks that are made to pause, beside the same launch proved short",
    "short_walk": "walks that are proved short, beside hand-written GLSL, which has no slices",
    "cancel_wide": "the longest of 8 cancels of a wide launch, beside the time of its slices on vulkan",
    "cancel_long": "the same for threads that would run for minutes",
}
# Less than the 16,000 steps that are timed, so that the launch is no longer short.
PAUSING = {"KVM_FUEL": "15000"}


def walks_ms(bench: Bench, ours: str, baseline: str, peer: Peer) -> float:
    return float(bench.run(peer, bench.command(peer, peer.workloads, ours if peer.ours else baseline)))


def measure_row(bench: Bench, row: str) -> Row:
    if row == "short_walk":
        ours = Peer("vulkan", bench.build / "tools/bench/workloads", device="vulkan", ours=True)
        return measure_run(bench, row, "walk", [glsl_peer(bench, "baseline"), ours])
    peer = partial(Peer, workloads=bench.build / "tools/bench/long_walks", device="vulkan")
    if row == "resumable_walk":
        peers = [peer("baseline"), peer("vulkan", ours=True, environment=PAUSING)]
        return measure(bench, row, "ms", peers, partial(walks_ms, bench, "time", "time"))
    peers = [peer("baseline"), peer("vulkan", ours=True), peer("cpu", device="cpu", ours=True)]
    return measure(bench, row, "ms", peers, partial(walks_ms, bench, row, "slice"))


def measure_long_kernels(bench: Bench, rows: Sequence[str]) -> list[Row]:
    try:
        describe_device(bench)
    except BenchError as reason:
        bench.skipped["long"] = str(reason)
        return []
    execute(["ninja", "-C", bench.build, "tools/bench/long_walks"])
    return [measure_row(bench, row) for row in rows]
