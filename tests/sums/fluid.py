"""Runs the benchmark's fluid on `cpu:interp` with one thread and on each device named. All must give one checksum."""

import argparse
import hashlib
import sys
from pathlib import Path

import kvmrt
import numpy as np

PROGRAM = Path(__file__).resolve().parents[2] / "tools/bench/sums/mpm.kasm"


def checksum(steps, particles, count):
    x = np.random.default_rng(1).uniform(0.2, 0.6, (particles, 2)).astype(np.float32)
    state = x, np.tile(np.float32([0, -1]), (particles, 1)), np.zeros((particles, 4), np.float32), np.ones(particles, np.float32)
    steps(*state, count)
    return hashlib.sha256(b"".join(array.tobytes() for array in state)).hexdigest()[:16]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("devices", nargs="+", metavar="DEVICE")
    parser.add_argument("--particles", type=int, default=8192)
    parser.add_argument("--steps", type=int, default=500)
    arguments = parser.parse_args()
    found = set()
    for device, threads in dict.fromkeys([("cpu:interp", 1), *((d, n) for d in arguments.devices for n in (1, 2))]):
        on_cpu = device.startswith("cpu")
        if threads > 1 and not on_cpu:
            continue
        steps = kvmrt.VM(device=device, cpu_threads=threads, cache_dir="").load(PROGRAM).steps
        for run in ("cold", "warm") if device == "cpu" else ("cold",):
            result = checksum(steps, arguments.particles, arguments.steps)
            print(result, device, f"with {threads} threads, {run}" if on_cpu else "", flush=True)
            found.add(result)
    return len(found) != 1


if __name__ == "__main__":
    sys.exit(main())
