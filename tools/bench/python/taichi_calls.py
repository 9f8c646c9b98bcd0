"""taichi_calls.py DEVICE THREADS CALL. On the CPU a call ends with its kernel, so none needs ti.sync."""

# Taichi is absent where this is linted. Its annotations are values rather than types, and it refuses `-> None`.
# mypy: disable-error-code="import-not-found, untyped-decorator, no-untyped-def, valid-type, index, attr-defined"

import contextlib
import io
import sys

import taichi as ti
from timing import matrix, time_call, x, y

with contextlib.redirect_stdout(io.StringIO()):
    ti.init(arch=ti.cpu, cpu_max_num_threads=int(sys.argv[2]))
Floats = ti.types.ndarray(ti.f32, ndim=1)
Matrix = ti.types.ndarray(ti.f32, ndim=2)

# At this size Taichi is quicker without its threads.


@ti.kernel
def empty():
    pass


@ti.kernel
def saxpy(a: ti.f32, x: Floats, y: Floats):
    ti.loop_config(serialize=True)
    for i in range(x.shape[0]):
        y[i] = a * x[i] + y[i]


@ti.kernel
def sum_rows(x: Matrix, sums: Floats):
    ti.loop_config(serialize=True)
    for i in range(x.shape[0]):
        total = 0.0
        for k in range(x.shape[1]):
            total += x[i, k]
        sums[i] = total


CALLS = {
    "empty": lambda: empty(),
    "saxpy": lambda: saxpy(2.0, x, y),
    "decorated": lambda: saxpy(2.0, x, y),
    "loop": lambda: sum_rows(matrix, y),
    "host": lambda: saxpy(2.0, x, y),
}
time_call(CALLS, sys.argv[3])
