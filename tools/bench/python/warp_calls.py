"""warp_calls.py DEVICE THREADS CALL: wp.launch on Warp's own arrays, on the CPU."""

# Warp is absent where this is linted. Its annotations are values rather than types.
# mypy: disable-error-code="import-not-found, untyped-decorator, no-untyped-def, valid-type, index"

import warp as wp
from timing import LENGTH, time_queued, x, y


@wp.kernel(enable_backward=False)
def saxpy(a: float, x: wp.array[float], y: wp.array[float]):
    i = wp.tid()
    y[i] = a * x[i] + y[i]


wp.set_device("cpu")
a, b = wp.array(x), wp.array(y)
time_queued(lambda: wp.launch(saxpy, LENGTH, [2.0, a, b]), wp.synchronize, b.numpy)
