"""A block of fluid falls in a box: the material point method in 2-D. It gives the same bits as mpm.kasm.

python3 mpm.py
"""

# NumPy is absent where this is linted. A func may leave its types out, and a number fills a vector.
# mypy: disable-error-code="import-not-found, no-untyped-def, no-untyped-call, assignment"

import kvmrt as k
import numpy as np

N, DT, E, GRAVITY, BOUND = 128, 2e-4, 400, 9.8, 3
DX = 1 / N
MASS = DX * DX / 4


@k.func
def locate(x):
    """The first of the 3 by 3 nodes around a particle, its place among them, and their weights along each axis."""
    base = k.i32(x * N - 0.5)
    fx = x * N - base
    return base, fx, k.mat(0.5 * (1.5 - fx) ** 2, 0.75 - (fx - 1) ** 2, 0.5 * (fx - 0.5) ** 2)


@k.kernel
def to_grid(
    x: k.Array[k.f32x2], v: k.Array[k.f32x2], C: k.Array[k.f32x2x2], J: k.Array[k.f32], grid: k.Array2[k.f32x3]
):
    """Adds each particle's momentum and mass to its nodes."""
    p = k.index()
    base, fx, w = locate(x[p])
    affine = MASS * C[p] - DT * E * (J[p] - 1) * k.eye(2)
    for i in range(3):
        for j in range(3):
            node = k.vec(i, j)
            grid[base + node] += w[i, 0] * w[j, 1] * k.vec(MASS * v[p] + affine @ ((node - fx) * DX), MASS)


@k.kernel
def update(grid: k.Array2[k.f32x3]):
    """Turns momentum into velocity, adds gravity, and stops the flow into the walls."""
    i, j = k.index()
    g = grid[i, j]
    if g.z > 0:
        g.xy /= g.z
    g.y -= DT * GRAVITY
    if i < BOUND and g.x < 0 or i > N - BOUND and g.x > 0:
        g.x = 0
    if j < BOUND and g.y < 0 or j > N - BOUND and g.y > 0:
        g.y = 0
    grid[i, j] = g


@k.kernel
def to_particles(
    x: k.Array[k.f32x2], v: k.Array[k.f32x2], C: k.Array[k.f32x2x2], J: k.Array[k.f32], grid: k.Array2[k.f32x3]
):
    """Gathers each particle's velocity and its gradient from the nodes, and moves it."""
    p = k.index()
    base, fx, w = locate(x[p])
    speed: k.f32x2 = 0
    shear: k.f32x2x2 = 0
    for i in range(3):
        for j in range(3):
            node = k.vec(i, j)
            share = w[i, 0] * w[j, 1] * grid[base + node].xy
            speed += share
            shear += 4 / DX * k.outer(share, node - fx)
    x[p] += DT * speed
    J[p] *= 1 + DT * k.trace(shear)
    v[p], C[p] = speed, shear


def simulate(x, v, steps):
    n = len(x)
    C, J, grid = k.zeros(n, k.f32x2x2), k.zeros(n), k.zeros((N, N), k.f32x3)
    J.fill(1)
    for _ in range(steps):
        grid.fill(0)
        to_grid(x, v, C, J, grid, over=n)
        update(grid, over=(N, N))
        to_particles(x, v, C, J, grid, over=n)


if __name__ == "__main__":
    x = k.array(np.random.default_rng(1).uniform(0.2, 0.6, (8192, 2)), dtype=k.f32)
    simulate(x, k.zeros(x.shape), 1000)
    print("the centre of mass is at", x.numpy().mean(axis=0))
