"""race.py THREADS ROUNDS DEVICE,... NAME GCC_LIBRARY CLANG_LIBRARY: prints each contestant's milliseconds, as JSON.

The contestants share this process and its arrays. Every answer of each is checked.
"""

# mypy: disable-error-code="import-not-found"

import ctypes
import json
import os
import sys
import time

# Before it loads: OpenBLAS must choose its own kernels.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)

import kvmrt
import numpy as np
from cases import Case, Parts, Run
from further import FURTHER_PROBLEMS
from workloads import PROBLEMS

REST_S = 0.015  # for the last contestant's threads to stop spinning
WARM_UP_S = {"cpu": 1.2, "cpu:native": 0.6, "cpu:interp": 0.1}  # for a device to compile and specialise its kernels


def warm_up(run: Run, seconds: float) -> None:
    """A call that waits for the compiler counts for little."""
    while seconds > 0:
        start = time.perf_counter()
        run()
        seconds -= min(time.perf_counter() - start, 0.1)


def turn_ms(case: Case, run: Run) -> float:
    """A rest, a run to wake up, and the run that counts."""
    time.sleep(REST_S)
    case.reset()
    run()
    case.reset()
    start = time.perf_counter()
    run()
    return 1000 * (time.perf_counter() - start)


def main(threads: str, rounds: str, devices: str, name: str, gcc: str, clang: str) -> None:
    parts = Parts({"gcc": ctypes.CDLL(gcc), "clang": ctypes.CDLL(clang)}, np.random.default_rng(1))
    case = (PROBLEMS | FURTHER_PROBLEMS)[name](parts)
    contestants = dict(case.peers)
    for device in devices.split(","):
        vm = kvmrt.VM(device=device, cpu_threads=int(threads))
        contestants[device] = case.ours(vm.load(f"ordinary/{'kernels' if name in PROBLEMS else 'further'}.kasm"))
        warm_up(contestants[device], WARM_UP_S.get(device, 0))
    times: dict[str, list[float]] = {who: [] for who in contestants}
    for _ in range(int(rounds)):
        for who, run in contestants.items():
            times[who].append(turn_ms(case, run))
            if not case.is_right():
                sys.exit(f"{name}: the answer of {who} is wrong")
    print(json.dumps(times))


if __name__ == "__main__":
    main(*sys.argv[1:])
