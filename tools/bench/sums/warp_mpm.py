"""mpm.kasm in NVIDIA Warp, whose CPU device has one thread."""

# mypy: ignore-errors

import warp as wp
from problems import PARTICLES, fluid, time_fluid

wp.set_module_options({"enable_backward": False})

N, DT, E, GRAVITY, BOUND = 128, 2e-4, 400.0, 9.8, 3
DX = 1.0 / N
MASS = VOL = DX * DX / 4
STRESS, INERTIA = -DT * 4 * E * VOL / (DX * DX), 4 / (DX * DX)
Vectors, Matrices, Numbers = wp.array(dtype=wp.vec2), wp.array(dtype=wp.mat22), wp.array(dtype=float)
Grid = wp.array2d(dtype=wp.vec3)


@wp.func
def weights(f: float) -> wp.vec3:
    return wp.vec3(0.5 * (1.5 - f) * (1.5 - f), 0.75 - (f - 1.0) * (f - 1.0), 0.5 * (f - 0.5) * (f - 0.5))


@wp.kernel
def p2g(x: Vectors, v: Vectors, c: Matrices, ratio: Numbers, grid: Grid):
    p = wp.tid()
    cell = x[p] * float(N)
    bx, by = int(cell[0] - 0.5), int(cell[1] - 0.5)
    fx = cell - wp.vec2(float(bx), float(by))
    wx, wy = weights(fx[0]), weights(fx[1])
    stress = (ratio[p] - 1.0) * STRESS
    affine = c[p] * MASS + wp.mat22(stress, 0.0, 0.0, stress)
    momentum = v[p] * MASS
    for i in range(3):
        for j in range(3):
            share = momentum + affine * ((wp.vec2(float(i), float(j)) - fx) * DX)
            wp.atomic_add(grid, bx + i, by + j, wp.vec3(share[0], share[1], MASS) * (wx[i] * wy[j]))


@wp.kernel
def update(grid: Grid):
    i, j = wp.tid()
    g = grid[i, j]
    vx, vy = g[0], g[1]
    if g[2] > 0.0:
        vx = vx / g[2]
        vy = vy / g[2]
    vy = vy - DT * GRAVITY
    if i < BOUND:
        vx = wp.max(vx, 0.0)
    elif i > N - BOUND:
        vx = wp.min(vx, 0.0)
    if j < BOUND:
        vy = wp.max(vy, 0.0)
    elif j > N - BOUND:
        vy = wp.min(vy, 0.0)
    grid[i, j] = wp.vec3(vx, vy, g[2])


@wp.kernel
def g2p(x: Vectors, v: Vectors, c: Matrices, ratio: Numbers, grid: Grid):
    p = wp.tid()
    cell = x[p] * float(N)
    bx, by = int(cell[0] - 0.5), int(cell[1] - 0.5)
    fx = cell - wp.vec2(float(bx), float(by))
    wx, wy = weights(fx[0]), weights(fx[1])
    velocity, affine = wp.vec2(), wp.mat22()
    for i in range(3):
        for j in range(3):
            g = grid[bx + i, by + j]
            share = wp.vec2(g[0], g[1]) * (wx[i] * wy[j])
            velocity += share
            affine += wp.outer(share, (wp.vec2(float(i), float(j)) - fx) * DX) * INERTIA
    x[p] = x[p] + velocity * DT
    v[p] = velocity
    c[p] = affine
    ratio[p] = ratio[p] * (1.0 + DT * wp.trace(affine))


state = []
nodes = wp.zeros((N, N), dtype=wp.vec3, device="cpu")


def start():
    x, v, c, ratio = fluid()
    typed = (x, wp.vec2), (v, wp.vec2), (c.reshape(-1, 2, 2), wp.mat22), (ratio, float)
    state[:] = [wp.array(values, dtype=dtype, device="cpu") for values, dtype in typed]


def run(steps):
    """Recorded launches spare Warp the cost of packing the arguments in Python at each step."""
    stages = (p2g, PARTICLES, [*state, nodes]), (update, (N, N), [nodes]), (g2p, PARTICLES, [*state, nodes])
    launches = [wp.launch(kernel, dim, inputs, device="cpu", record_cmd=True) for kernel, dim, inputs in stages]
    for _ in range(steps):
        nodes.zero_()
        for launch in launches:
            launch.launch()


if __name__ == "__main__":
    time_fluid(start, run, lambda: state[0].numpy())
