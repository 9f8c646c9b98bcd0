"""How fast a device is, and so by how much the benchmark and the heavy cases must shrink to fit their time.

Work is counted in the walks of examples/walk.kasm. Its estimates below need only be right within a factor of 4.
"""

import json
import math
import subprocess
from dataclasses import dataclass
from pathlib import Path

BUNDLE = Path(__file__).resolve().parents[2]
KVM = BUNDLE / "tools/kvm"
WALK = BUNDLE / "examples/walk.kasm"
EXAMPLE_WALKS, HEAVY_WALKS, BENCHMARK_WALKS = 10**6, 2 * 10**5, 4 * 10**8
# The heavy cases' blocks, and the benchmark's tiles, can get no smaller.
MOST_HEAVY_SHRINK, MOST_SIDE_SHRINK = 256, 32
PROBE_WALKS = [16**power for power in range(1, 7)]
TELLING_SECONDS = 0.1


@dataclass(frozen=True)
class Device:
    name: str
    is_gpu: bool  # neither a stand-in nor a software driver
    walks_a_second: float

    def shrink(self, walks: int, seconds: float, most: int, dimensions: int = 1) -> int:
        """The least power of two that makes so much work fit, if it divides each of the work's dimensions."""
        factor = 1
        while factor < most and walks > self.walks_a_second * seconds * factor**dimensions:
            factor *= 2
        return factor


def run_kvm(*words: str | Path, seconds: float) -> subprocess.CompletedProcess[str]:
    """Raises a SubprocessError unless it succeeds."""
    return subprocess.run([KVM, *words], capture_output=True, text=True, timeout=seconds, check=True)


def is_gpu(name: str, seconds: float) -> bool:
    listed = json.loads(run_kvm("devices", "--json", seconds=seconds).stdout)["devices"]
    named = (device for device in listed if device["name"] in (name, f"{name}:0"))
    return any(device["kind"] == "gpu" and "no GPU" not in device["description"] for device in named)


def measure_device(name: str, seconds: float) -> Device:
    """From the time that more walks add, which leaves out the driver's start and its compiler."""
    fewer, before = 0, math.inf
    for walks in PROBE_WALKS:
        report = run_kvm(WALK, f"walkers={walks}", "--device", name, "--time", "--json", seconds=seconds).stderr
        taken = json.loads(report.splitlines()[-1])["kernels"][0]["run_ns"] / 1e9
        if taken - before > TELLING_SECONDS:
            return Device(name, is_gpu(name, seconds), (walks - fewer) / (taken - before))
        fewer, before = walks, taken
    return Device(name, is_gpu(name, seconds), fewer / max(before, 1e-6))
