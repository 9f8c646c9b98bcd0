"""taichi_first_step.py DEVICE THREADS CACHE: the first step of examples/mpm.py."""

# Taichi is absent where this is linted, and it refuses `-> None`.
# mypy: disable-error-code="import-not-found, untyped-decorator, no-untyped-def"

import sys

import mpm_start as start
import taichi as ti

ti.init(arch=ti.cpu, cpu_max_num_threads=int(sys.argv[2]))
N, DT, E, GRAVITY, BOUND = 128, 2e-4, 400, 9.8, 3
DX = 1 / N
MASS = DX * DX / 4

x = ti.Vector.field(2, float, start.COUNT)
v = ti.Vector.field(2, float, start.COUNT)
C = ti.Matrix.field(2, 2, float, start.COUNT)
J = ti.field(float, start.COUNT)
momentum = ti.Vector.field(2, float, (N, N))
mass = ti.field(float, (N, N))


@ti.func
def locate(position):
    base = ti.cast(position * N - 0.5, int)
    fx = position * N - base
    return base, fx, ti.Matrix.rows([0.5 * (1.5 - fx) ** 2, 0.75 - (fx - 1) ** 2, 0.5 * (fx - 0.5) ** 2])


# One kernel, and loops that are not unrolled, are what Taichi compiles soonest.
@ti.kernel
def step():
    for i, j in mass:
        momentum[i, j] = [0, 0]
        mass[i, j] = 0
    for p in x:
        base, fx, w = locate(x[p])
        affine = MASS * C[p] - DT * E * (J[p] - 1) * ti.Matrix.identity(float, 2)
        for i, j in ti.ndrange(3, 3):
            node = ti.Vector([i, j])
            momentum[base + node] += w[i, 0] * w[j, 1] * (MASS * v[p] + affine @ ((node - fx) * DX))
            mass[base + node] += w[i, 0] * w[j, 1] * MASS
    for i, j in mass:
        g = momentum[i, j]
        if mass[i, j] > 0:
            g /= mass[i, j]
        g.y -= DT * GRAVITY
        if i < BOUND and g.x < 0 or i > N - BOUND and g.x > 0:
            g.x = 0
        if j < BOUND and g.y < 0 or j > N - BOUND and g.y > 0:
            g.y = 0
        momentum[i, j] = g
    for p in x:
        base, fx, w = locate(x[p])
        speed = ti.Vector.zero(float, 2)
        shear = ti.Matrix.zero(float, 2, 2)
        for i, j in ti.ndrange(3, 3):
            node = ti.Vector([i, j])
            share = w[i, 0] * w[j, 1] * momentum[base + node]
            speed += share
            shear += 4 / DX * share.outer_product(node - fx)
        x[p] += DT * speed
        J[p] *= 1 + DT * shear.trace()
        v[p], C[p] = speed, shear


x.from_numpy(start.x)
v.from_numpy(start.v)
J.fill(1)
step()
start.report(v.to_numpy())
