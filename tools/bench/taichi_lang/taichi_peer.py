"""The workloads in Taichi, on the arrays of workloads.c, which also times them and checks their answers.

    taichi_peer.py LIBRARY DEVICE THREADS time WORKLOAD FILE
"""

# Taichi is absent where this is linted. Its annotations are values rather than types, and it refuses `-> None`.
# mypy: disable-error-code="import-not-found, untyped-decorator, no-untyped-def, valid-type, index, attr-defined"

import contextlib
import ctypes
import io
import os
import re
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import taichi as ti

HEADER = (Path(__file__).resolve().parents[1] / "sizes.h").read_text(encoding="utf-8")
SIZES = dict(re.findall(r"#define (\w+) ([\d.]+)", HEADER))
BINS, GRID, SWEEPS, MATRIX, IMAGE, ITERATIONS, BODIES, WALKERS, STEPS, SEED = (
    int(SIZES[name])
    for name in ("BINS", "GRID", "SWEEPS", "MATRIX", "IMAGE", "ITERATIONS", "BODIES", "WALKERS", "STEPS", "SEED")
)
SAXPY_FACTOR = float(SIZES["SAXPY_FACTOR"])
ROW = 4096
STRETCHES = 512  # of hist_private, each with counts of its own
TALL, WIDE = 4, 16  # the sums that matmul keeps in registers

Floats = ti.types.ndarray(ti.f32, ndim=1)
Words = ti.types.ndarray(ti.u32, ndim=1)

# Only an outermost loop is parallel, and LLVM vectorises an inner one; so most kernels take a row at a time.


@ti.kernel
def saxpy(x: Floats, y: Floats):
    for row in range(x.shape[0] // ROW):
        for i in range(row * ROW, (row + 1) * ROW):
            y[i] = SAXPY_FACTOR * x[i] + y[i]


@ti.kernel
def reduce(x: Words, total: Words):
    for row in range(x.shape[0] // ROW):
        part = ti.u32(0)
        for i in range(row * ROW, (row + 1) * ROW):
            part += x[i]
        total[0] += part


@ti.kernel
def sweep(old: Floats, new: Floats):
    for y in range(1, GRID - 1):
        for i in range(y * GRID + 1, (y + 1) * GRID - 1):
            new[i] = 0.2 * (old[i] + old[i - 1] + old[i + 1] + old[i - GRID] + old[i + GRID])


def stencil(grid: Any, scratch: Any) -> None:
    for _ in range(SWEEPS // 2):
        sweep(grid, scratch)
        sweep(scratch, grid)


@ti.kernel
def matmul(a: Floats, b: Floats, c: Floats):
    for column, row in ti.ndrange(MATRIX // WIDE, MATRIX // TALL):
        sums = ti.Vector.zero(ti.f32, TALL * WIDE)
        for k in range(MATRIX):
            for i, j in ti.static(ti.ndrange(TALL, WIDE)):
                sums[i * WIDE + j] += a[(row * TALL + i) * MATRIX + k] * b[k * MATRIX + column * WIDE + j]
        for i, j in ti.static(ti.ndrange(TALL, WIDE)):
            c[(row * TALL + i) * MATRIX + column * WIDE + j] = sums[i * WIDE + j]


@ti.kernel
def mandelbrot(counts: Words):
    for py, px in ti.ndrange(IMAGE, IMAGE):
        cr, ci = px * (3.0 / IMAGE) - 2, py * (3.0 / IMAGE) - 1.5
        x, y, n = 0.0, 0.0, 0
        while n < ITERATIONS and x * x + y * y <= 4:
            x, y = x * x - y * y + cr, 2 * x * y + ci
            n += 1
        counts[py * IMAGE + px] = ti.u32(n)


@ti.func
def position(bodies: Floats, i: ti.i32) -> ti.math.vec3:
    return ti.Vector([bodies[i], bodies[BODIES + i], bodies[2 * BODIES + i]])


@ti.kernel
def nbody(bodies: Floats, pull: Floats):
    for i in range(BODIES):
        here, total = position(bodies, i), ti.Vector([0.0, 0.0, 0.0])
        for j in range(BODIES):
            d = position(bodies, j) - here
            r2 = d.norm_sqr() + 0.01
            total += d * (bodies[3 * BODIES + j] / (r2 * ti.sqrt(r2)))
        for axis in ti.static(range(3)):
            pull[axis * BODIES + i] = total[axis]


@ti.kernel
def histogram(x: Words, bins: Words):
    for i in x:
        bins[ti.i32(x[i] & (BINS - 1))] += ti.u32(1)


@ti.kernel
def hist_private(x: Words, counts: Words, bins: Words):
    each = x.shape[0] // STRETCHES
    for stretch in range(STRETCHES):
        for i in range(stretch * each, (stretch + 1) * each):
            at = stretch * BINS + ti.i32(x[i] & (BINS - 1))
            counts[at] = counts[at] + ti.u32(1)
        for k in range(BINS):
            bins[k] += counts[stretch * BINS + k]


@ti.func
def rotate(x: ti.u32, count: ti.u32) -> ti.u32:
    return x << count | x >> (32 - count)


@ti.func
def seed_state(stream: ti.u32) -> ti.u64:
    z = (ti.u64(SEED) << 32 | ti.u64(stream)) + ti.u64(0x9E3779B97F4A7C15)
    z = (z ^ z >> 30) * ti.u64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> 27) * ti.u64(0x94D049BB133111EB)
    z ^= z >> 31
    return ti.select(z == 0, ti.u64(1), z)


@ti.kernel
def walk(directions: ti.types.ndarray(ti.math.ivec3, ndim=1), returned: Words):
    for walker in range(WALKERS):
        state = seed_state(walker)
        first, second = ti.u32(state), ti.u32(state >> 32)
        at = ti.Vector([0, 0, 0])
        for _ in range(STEPS):
            word = rotate(first * ti.u32(0x9E3779BB), 5) * ti.u32(5)
            mixed = first ^ second
            first, second = rotate(first, 26) ^ mixed ^ mixed << 9, rotate(mixed, 13)
            at += directions[ti.i32(ti.u64(word) * ti.u64(6) >> 32)]
            if (at.x | at.y | at.z) == 0:
                returned[0] += ti.u32(1)
                break


DIRECTIONS = np.array([[1, 0, 0], [-1, 0, 0], [0, 1, 0], [0, -1, 0], [0, 0, 1], [0, 0, -1]], np.int32)
WORKLOADS: dict[str, Callable[[Any, Any, Any], None]] = {
    "saxpy": lambda a, _, out: saxpy(a, out),
    "reduce": lambda a, _, out: reduce(a, out),
    "stencil": lambda _, b, out: stencil(out, b),
    "matmul": matmul,
    "mandelbrot": lambda _a, _b, out: mandelbrot(out),
    "nbody": lambda a, _, out: nbody(a, out),
    "histogram": lambda a, _, out: histogram(a, out),
    "hist_private": lambda a, _, out: hist_private(a, np.zeros(STRETCHES * BINS, np.uint32), out),
    "walk": lambda _a, _b, out: walk(DIRECTIONS, out),
}


@ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.POINTER(ctypes.c_void_p), ctypes.POINTER(ctypes.c_uint32), ctypes.c_bool)
def run(workload: bytes, arrays: Any, lengths: Any, is_float: bool) -> None:
    """On the CPU, Taichi uses a NumPy array in place."""
    element = np.float32 if is_float else np.uint32
    try:
        views = (np.frombuffer((ctypes.c_uint32 * lengths[k]).from_address(arrays[k]), element) for k in range(3))
        WORKLOADS[workload.decode()](*views)
        ti.sync()
    except BaseException:  # noqa: BLE001 (ctypes would print it and go on)
        traceback.print_exc()
        os._exit(1)


def main() -> int:
    words = [os.fsencode(word) for word in sys.argv[1:]]
    with contextlib.redirect_stdout(io.StringIO()):
        # That option would give a thread at least 512 rows at a time.
        ti.init(arch=ti.cpu, cpu_max_num_threads=int(sys.argv[3]), make_cpu_multithreading_loop=False)
    library = ctypes.CDLL(sys.argv[1])
    ctypes.c_void_p.in_dll(library, "python_run").value = ctypes.cast(run, ctypes.c_void_p).value
    return int(library.main(len(words), (ctypes.c_char_p * len(words))(*words)))


if __name__ == "__main__":
    sys.exit(main())
