"""kvmrt_calls.py DEVICE THREADS CALL"""

import sys

import kvmrt
from timing import LENGTH, matrix, time_call, x, y

module = kvmrt.VM(device=sys.argv[1], cpu_threads=int(sys.argv[2])).load("kvmrt/calls.kasm")


@kvmrt.kernel(device=sys.argv[1])
def saxpy(a: float, x: kvmrt.Array[kvmrt.f32], y: kvmrt.Array[kvmrt.f32]) -> None:
    i = kvmrt.index()
    y[i] = a * x[i] + y[i]


CALLS = {
    "empty": lambda: module.empty(threads=1),
    "saxpy": lambda: module.saxpy(2.0, x, y, threads=LENGTH),
    "decorated": lambda: saxpy(2.0, x, y, over=LENGTH),
    "loop": lambda: module.sum_rows(matrix, y, threads=LENGTH),
    "host": lambda: module.saxpy_all(2.0, x, y),
}
time_call(CALLS, sys.argv[3])
