"""kvmrt_calls.py DEVICE THREADS CALL"""

import sys

import kvmrt
from timing import LENGTH, matrix, time_call, time_queued, x, y

vm = kvmrt.VM(device=sys.argv[1], cpu_threads=int(sys.argv[2]))
module = vm.load("kvmrt/calls.kasm")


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
if sys.argv[3] == "queued":
    a, b = vm.array(x), vm.array(y)
    time_queued(lambda: module.saxpy(2.0, a, b, threads=LENGTH), vm.sync, b.numpy)
elif sys.argv[3] == "queued_py":
    a, b = kvmrt.array(x, sys.argv[1]), kvmrt.array(y, sys.argv[1])
    time_queued(lambda: saxpy(2.0, a, b, over=LENGTH), kvmrt.sync, b.numpy)
else:
    time_call(CALLS, sys.argv[3])
