"""The inputs that the section's programs share, and their clock."""

# mypy: disable-error-code="import-not-found"

import statistics
import time
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float32]
PARTICLES, STEPS, TIMED_CALLS = 8192, 1000, 21


def median_ms(call: Callable[[], object], warm_up_seconds: float = 1) -> float:
    """The warm-up is long enough for `cpu` to compile."""
    end, times = time.process_time() + warm_up_seconds, []
    while time.process_time() < end:
        call()
    for _ in range(TIMED_CALLS):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def fluid() -> list[Floats]:
    """A falling square: its particles' positions, velocities, affine matrices and volume ratios."""
    x = np.random.default_rng(1).uniform(0.2, 0.6, (PARTICLES, 2)).astype(np.float32)
    v = np.tile(np.array([0, -1], np.float32), (PARTICLES, 1))
    return [x, v, np.zeros((PARTICLES, 4), np.float32), np.ones(PARTICLES, np.float32)]


def time_fluid(start: Callable[[], None], run: Callable[[int], object], positions: Callable[[], Floats]) -> None:
    """Prints the milliseconds of a step, from the start until after the square has landed; then where it is."""

    def fall() -> None:
        start()
        run(STEPS)

    fall()
    times = []
    for _ in range(3):
        begin = time.perf_counter()
        fall()
        times.append(time.perf_counter() - begin)
    print(1000 * statistics.median(times) / STEPS, *positions().mean(axis=0), *positions().std(axis=0))
