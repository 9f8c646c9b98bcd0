"""Times one kind of call on small NumPy arrays, and checks what the calls did."""

# mypy: disable-error-code="import-not-found"

import statistics
import sys
import time
from collections.abc import Callable, Mapping

import numpy as np

LENGTH, WARM_UP, CALLS = 64, 200, 2001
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
