"""warp_first_step.py DEVICE THREADS CACHE: the first step of examples/mpm.py."""

# Warp is absent where this is linted.
# mypy: disable-error-code="import-not-found"

import importlib
import sys

import mpm_start as start
import warp as wp

wp.config.kernel_cache_dir = sys.argv[3]
sys.path.append("sums")
mpm = importlib.import_module("warp_mpm")
wp.set_device("cpu")
x, v = (wp.array(values, dtype=wp.vec2) for values in (start.x, start.v))
mpm.state[:] = x, v, wp.zeros(start.COUNT, dtype=wp.mat22), wp.ones(start.COUNT, dtype=float)
mpm.run(1)
start.report(v.numpy())
