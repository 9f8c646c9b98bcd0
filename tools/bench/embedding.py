"""What kvmrt costs the program around it: the time of a call from Python, and the library's size."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from exact_sums import warp_peers
from peers import Bench, Peer, execute
from sections import Row, measure

CALLS = {
    "call_empty": "a kernel that does nothing, with no arguments",
    "call_saxpy": "a saxpy on two NumPy arrays of 64 floats",
    "call_decorated": "that saxpy as a @kvmrt.kernel, which also checks what it has captured",
    "call_loop": "a kernel with a short loop",
    "call_host": "a host function that launches that saxpy",
    "call_queued": "the saxpy on two kvmrt.Arrays, 1,000 calls to a sync, beside wp.launch on Warp's arrays",
    "call_queued_py": "the same as a @kvmrt.kernel",
}
SIZES = ("library_size",)


def call_us(bench: Bench, name: str, peer: Peer) -> float:
    script = Path(f"python/{'kvmrt' if peer.ours else peer.name}_calls.py")
    return float(bench.run(peer, bench.command(peer, script, name.removeprefix("call_"))).splitlines()[-1])


def measure_calls(bench: Bench, names: Sequence[str]) -> list[Row]:
    python = bench.build / "tools/python/python"
    if not python.exists():
        bench.skipped["python"] = "the build has no Python package"
        return []
    execute(["ninja", "-C", bench.build, "python"])
    taichi = [replace(peer, launcher=(peer.launcher[0], "-B")) for peer in bench.peers if peer.name == "taichi"]
    ours = [replace(peer, launcher=(python, "-B")) for peer in bench.peers if peer.ours]
    return [
        measure(bench, name, "us", (warp_peers(bench) if "queued" in name else taichi) + ours, partial(call_us, bench, name))
        for name in names
    ]


def measure_size(bench: Bench, names: Sequence[str]) -> list[Row]:
    """The shared library, stripped, with the interpreter and each GPU executor that the build has."""
    stripped = bench.scratch / "stripped.so"
    execute(["strip", "-o", stripped, bench.build / "vm/libkvmrt.so"])
    size = stripped.stat().st_size / (1 << 20)
    return [Row(name, "MiB", {"libkvmrt": [size]}, {"libkvmrt": size}, None, {}) for name in names]
