"""Times one kind of call on small arrays, and checks what the calls did."""

# mypy: disable-error-code="import-not-found"

import statistics
import sys
import time
from collections.abc import Callable, Mapping

import numpy as np

LENGTH, WARM_UP, CALLS = 64, 200, 2001
RUNS, QUEUED = 51, 1000
x = np.arange(LENGTH, dtype=np.float32)
y = np.zeros(LENGTH, np.float32)
matrix = np.arange(LENGTH * 8, dtype=np.float32).reshape(LENGTH, 8)


def time_call(calls: Mapping[str, Callable[[], object]], name: str) -> None:
    """Prints the median call's microseconds."""
    call, times = calls[name], []
    for _ in range(WARM_UP + CALLS):
        start = time.perf_counter_ns()
        call()
        times.append(time.perf_counter_ns() - start)
    expected = {"empty": 0 * x, "loop": matrix.sum(axis=1)}.get(name, 2 * len(times) * x)
    if not np.array_equal(y, expected):
        sys.exit(f"the calls of {name!r} gave a wrong answer")
    print(statistics.median(times[WARM_UP:]) / 1000)


def time_queued(call: Callable[[], object], finish: Callable[[], object], read: Callable[[], object]) -> None:
    """Prints the microseconds of a saxpy in the median run of many. A run's time includes the wait for its work."""
    times = []
    for _ in range(1 + RUNS):
        start = time.perf_counter_ns()
        for _ in range(QUEUED):
            call()
        finish()
        times.append(time.perf_counter_ns() - start)
    if not np.array_equal(np.asarray(read()), 2 * len(times) * QUEUED * x):
        sys.exit("the queued calls gave a wrong answer")
    print(statistics.median(times[1:]) / QUEUED / 1000)
