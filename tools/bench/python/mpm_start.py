"""The particles of the MPM's first step, and its clock. That starts with this import, after NumPy's."""

# mypy: disable-error-code="import-not-found"

import time
from typing import Any

import numpy as np

COUNT = 8192
x = np.random.default_rng(1).uniform(0.2, 0.6, (COUNT, 2)).astype(np.float32)
v = np.sin(20 * x[:, ::-1]).copy()
_start = time.perf_counter()


def report(speeds: Any) -> None:
    """Prints the milliseconds so far, and the new velocities of some particles."""
    print(1000 * (time.perf_counter() - _start), *speeds[::128].ravel())
