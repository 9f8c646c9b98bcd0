"""kvmrt/smoke_by_hand.kasm in Taichi, with the command line and the files of smoke.c.

Each pass is one kernel on one thread. A parallel loop costs Taichi more to start than a sweep of this grid takes, and
a single thread needs no atomics, so the adjoint scatters to four cells where ours gathers from nine.
"""

# Taichi is absent where this is linted. Its annotations are values rather than types, and it refuses `-> None`.
# mypy: disable-error-code="import-not-found, untyped-decorator, no-untyped-def, no-untyped-call, valid-type, index"

import contextlib
import io
import statistics
import sys
import time

import numpy as np
import taichi as ti

SIDE, STEPS, SWEEPS, REPEATS = 110, 100, 6, 21
ROW = SIDE + 2
PLANE = ROW * ROW
U, V, SMOKE, STATE = 0, PLANE, 2 * PLANE, 3 * PLANE

with contextlib.redirect_stdout(io.StringIO()):
    ti.init(arch=ti.cpu, cpu_max_num_threads=int(sys.argv[2]))

Floats = ti.types.ndarray(ti.f32, ndim=1)


@ti.func
def sweep(inflow: ti.template(), old: ti.template(), new: ti.template()):
    for y in range(1, SIDE + 1):
        for i in range(y * ROW + 1, y * ROW + 1 + SIDE):
            new[i] = 0.25 * (inflow[i] + old[i - 1] + old[i + 1] + old[i - ROW] + old[i + ROW])


@ti.func
def project(f: ti.template(), at, inflow: ti.template(), p: ti.template(), q: ti.template()):
    for y in range(1, SIDE + 1):
        for i in range(y * ROW + 1, y * ROW + 1 + SIDE):
            inflow[i] = 0.5 * (f[at + U + i - 1] - f[at + U + i + 1] + f[at + V + i - ROW] - f[at + V + i + ROW])
            p[i] = 0
    for _ in range(SWEEPS // 2):
        sweep(inflow, p, q)
        sweep(inflow, q, p)
    for y in range(1, SIDE + 1):
        for i in range(y * ROW + 1, y * ROW + 1 + SIDE):
            f[at + U + i] = f[at + U + i] + 0.5 * (p[i - 1] - p[i + 1])
            f[at + V + i] = f[at + V + i] + 0.5 * (p[i - ROW] - p[i + ROW])


@ti.func
def upstream(u, v):
    """The step to the first of the four cells that a cell reads, and its place between them."""
    speed = ti.Vector([u, v])
    back = ti.select(speed >= 0, 1, 0)
    return -back.x - back.y * ROW, back - ti.math.clamp(speed, -1, 1)


@ti.kernel
def forward(history: Floats, inflow: Floats, p: Floats, q: Floats):
    ti.loop_config(serialize=True)
    for t in range(STEPS):
        at = t * STATE
        for y in range(1, SIDE + 1):
            for i in range(at + y * ROW + 1, at + y * ROW + 1 + SIDE):
                step, part = upstream(history[i + U], history[i + V])
                for field in ti.static((U, V, SMOKE)):
                    k = i + step + field
                    above = ti.math.mix(history[k], history[k + 1], part.x)
                    below = ti.math.mix(history[k + ROW], history[k + ROW + 1], part.x)
                    history[i + STATE + field] = ti.math.mix(above, below, part.y)
        project(history, at + STATE, inflow, p, q)


@ti.func
def advect_adjoint(history: ti.template(), at, later: ti.template(), earlier: ti.template()):
    for i in range(STATE):
        earlier[i] = 0
    for y in range(1, SIDE + 1):
        for i in range(y * ROW + 1, y * ROW + 1 + SIDE):
            u, v = history[at + i + U], history[at + i + V]
            step, part = upstream(u, v)
            by_u, by_v = 0.0, 0.0
            for field in ti.static((U, V, SMOKE)):
                k, owed = i + step + field, later[i + field]
                a, b = history[at + k], history[at + k + 1]
                c, d = history[at + k + ROW], history[at + k + ROW + 1]
                by_u += owed * ti.math.mix(a - b, c - d, part.y)
                by_v += owed * ti.math.mix(a - c, b - d, part.x)
                above, below = owed * (1 - part.y), owed * part.y
                earlier[k] = earlier[k] + above * (1 - part.x)
                earlier[k + 1] = earlier[k + 1] + above * part.x
                earlier[k + ROW] = earlier[k + ROW] + below * (1 - part.x)
                earlier[k + ROW + 1] = earlier[k + ROW + 1] + below * part.x
            earlier[i + U] = earlier[i + U] + ti.select(abs(u) < 1, by_u, 0.0)
            earlier[i + V] = earlier[i + V] + ti.select(abs(v) < 1, by_v, 0.0)
    for k in range(ROW):
        for field in ti.static((U, V)):
            for ring in ti.static((k, PLANE - ROW + k, k * ROW, k * ROW + ROW - 1)):
                earlier[field + ring] = 0


@ti.kernel
def backward(history: Floats, later: Floats, earlier: Floats, inflow: Floats, p: Floats, q: Floats):
    ti.loop_config(serialize=True)
    for pair in range(STEPS // 2):
        at = (STEPS - 1 - 2 * pair) * STATE
        project(later, 0, inflow, p, q)
        advect_adjoint(history, at, later, earlier)
        project(earlier, 0, inflow, p, q)
        advect_adjoint(history, at - STATE, earlier, later)


def main() -> None:
    given = np.fromfile(sys.argv[3], np.float32).reshape(4, SIDE, SIDE)
    history = np.zeros((STEPS + 1, 3, ROW, ROW), np.float32)
    fluid = history[:, :, 1:-1, 1:-1]
    planes = [np.zeros(PLANE, np.float32) for _ in range(3)]
    times = []
    for _ in range(1 + REPEATS):
        start = time.perf_counter()
        fluid[0, :2], fluid[0, 2] = given[:2].reshape(SIDE, SIDE, 2).transpose(2, 0, 1), given[2]
        forward(history.ravel(), *planes)
        ti.sync()
        middle = time.perf_counter()
        miss = fluid[-1, 2] - given[3]
        loss = np.sum(miss * miss)
        later = np.zeros((3, ROW, ROW), np.float32)
        later[2, 1:-1, 1:-1] = 2 * miss
        backward(history.ravel(), later.ravel(), np.zeros(STATE, np.float32), *planes)
        ti.sync()
        times.append((middle - start, time.perf_counter() - middle))
    print(*(1000 * statistics.median(column) for column in zip(*times[1:], strict=True)))
    gradient = later[:2, 1:-1, 1:-1].transpose(1, 2, 0)
    np.concatenate([fluid[-1, 2].ravel(), gradient.ravel(), [loss]], dtype=np.float32).tofile(sys.argv[4])


if __name__ == "__main__":
    main()
