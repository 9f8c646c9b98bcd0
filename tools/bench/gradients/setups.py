"""The problems whose gradients are timed: their inputs, and the clock. Each peer's command line is

on_PEER.py DEVICE THREADS PROBLEM ANSWER

It prints milliseconds, and saves the gradient and then the loss as raw f32s.
"""

# mypy: disable-error-code="import-not-found"

import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

SIDE, SMOKE_STEPS, SWEEPS = 110, 100, 6
PARTICLES, MPM_STEPS = 8192, 100
N, DT, E, GRAVITY, BOUND = 128, 2e-4, 400.0, 9.8, 3
DX = 1 / N
MASS = DX * DX / 4
PLATE, HEAT_STEPS = 512, 50
BODIES, SOFTENING = 2048, 0.01
WARM_UP_S, REPEATS = 5, 11  # `cpu` takes seconds to compile and specialise every kernel

device, threads, problem, answer = sys.argv[1], int(sys.argv[2]), sys.argv[3], sys.argv[4]


def smoke() -> tuple[Any, Any, Any]:
    """Drifting eddies, waves of smoke, and the same waves turned as the target."""
    y, x = np.indices((SIDE, SIDE)) * (2 * np.pi / SIDE)
    velocity = np.stack([0.05 + 0.6 * np.sin(x) * np.cos(y), 0.03 - 0.6 * np.cos(x) * np.sin(y)], axis=-1)
    return velocity.astype("f4"), (0.5 + 0.5 * np.sin(3 * y)).astype("f4"), (0.5 + 0.5 * np.sin(3 * x)).astype("f4")


def particles() -> Any:
    """They start at rest. The loss is the sum of their squared distances from (0.7, 0.5)."""
    return np.random.default_rng(1).uniform(0.2, 0.6, (PARTICLES, 2)).astype("f4")


def plate() -> Any:
    """Heat, inside a ring of zeros. The loss is the sum of its squares."""
    return np.pad(np.random.default_rng(1).random((PLATE, PLATE), "f4"), 1)


def bodies() -> Any:
    """The loss is the sum of their squared accelerations, with a mass of 1 in all."""
    return np.random.default_rng(1).random((BODIES, 3), "f4")


def timed(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return 1000 * (time.perf_counter() - start)


def report(run: Callable[[], tuple[list[float], Any, float]]) -> None:
    """`run` gives some times, the gradient and the loss. The first call compiles."""
    run()
    start = time.perf_counter()
    while time.perf_counter() - start < WARM_UP_S:
        run()
    runs = [run() for _ in range(REPEATS)]
    print(*(statistics.median(column) for column in zip(*(times for times, _, _ in runs), strict=True)))
    _, gradient, loss = runs[-1]
    np.append(gradient, loss).astype("f4").tofile(answer)
