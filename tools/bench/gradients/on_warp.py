"""setups.py on NVIDIA Warp's tape, which needs an array for each value of each step. Its CPU device has one thread.

The arrays are made once, and zeroed outside the clock. It prints the forward and the backward pass.
"""

# mypy: ignore-errors

import setups as p
import warp as wp
from setups import BOUND, DT, DX, GRAVITY, MASS, SOFTENING, E, N

Plane, Numbers = wp.array2d(dtype=float), wp.array(dtype=float)
Vectors, Matrices, Points = wp.array(dtype=wp.vec2), wp.array(dtype=wp.mat22), wp.array(dtype=wp.vec3)
Grid, Velocities = wp.array2d(dtype=wp.vec3), wp.array2d(dtype=wp.vec2)
wp.set_device("cpu")
sums = []  # the arrays that kernels add to


def zeros(shape, dtype=float, is_sum=False):
    made = wp.zeros(shape, dtype=dtype, requires_grad=True)
    if is_sum:
        sums.append(made)
    return made


def given(values, dtype=float):
    return wp.array(values, dtype=dtype, requires_grad=True)


@wp.kernel
def start(velocity: Velocities, smoke: Plane, state: Grid):
    y, x = wp.tid()
    state[y + 1, x + 1] = wp.vec3(velocity[y, x][0], velocity[y, x][1], smoke[y, x])


@wp.kernel
def advect(state: Grid, moved: Grid):
    y, x = wp.tid()
    own = state[y + 1, x + 1]
    left, up = wp.where(own[0] >= 0.0, 1, 0), wp.where(own[1] >= 0.0, 1, 0)
    across, down = float(left) - wp.clamp(own[0], -1.0, 1.0), float(up) - wp.clamp(own[1], -1.0, 1.0)
    i, j = y + 1 - up, x + 1 - left
    above, below = wp.lerp(state[i, j], state[i, j + 1], across), wp.lerp(state[i + 1, j], state[i + 1, j + 1], across)
    moved[y + 1, x + 1] = wp.lerp(above, below, down)


@wp.kernel
def measure_inflow(state: Grid, inflow: Plane):
    y, x = wp.tid()
    across, down = state[y + 1, x][0] - state[y + 1, x + 2][0], state[y, x + 1][1] - state[y + 2, x + 1][1]
    inflow[y + 1, x + 1] = 0.5 * (across + down)


@wp.kernel
def sweep(inflow: Plane, old: Plane, better: Plane):
    y, x = wp.tid()
    around = old[y + 1, x] + old[y + 1, x + 2] + old[y, x + 1] + old[y + 2, x + 1]
    better[y + 1, x + 1] = 0.25 * (inflow[y + 1, x + 1] + around)


@wp.kernel
def accelerate(pressure: Plane, moved: Grid, state: Grid):
    y, x = wp.tid()
    push = wp.vec3(pressure[y + 1, x] - pressure[y + 1, x + 2], pressure[y, x + 1] - pressure[y + 2, x + 1], 0.0)
    state[y + 1, x + 1] = moved[y + 1, x + 1] + 0.5 * push


@wp.kernel
def compare(state: Grid, target: Plane, loss: Numbers):
    y, x = wp.tid()
    miss = state[y + 1, x + 1][2] - target[y, x]
    wp.atomic_add(loss, 0, miss * miss)


def smoke(loss):
    velocity, picture, target = p.smoke()
    velocity, cells, ringed = given(velocity, wp.vec2), (p.SIDE, p.SIDE), (p.SIDE + 2, p.SIDE + 2)
    state, still = zeros(ringed, wp.vec3), wp.zeros(ringed)
    launches = [(start, cells, [velocity, wp.array(picture), state])]
    for _ in range(p.SMOKE_STEPS):
        moved, inflow, pressure = zeros(ringed, wp.vec3), zeros(ringed), still
        launches += [(advect, cells, [state, moved]), (measure_inflow, cells, [moved, inflow])]
        for _ in range(p.SWEEPS):
            old, pressure = pressure, zeros(ringed)
            launches.append((sweep, cells, [inflow, old, pressure]))
        state = zeros(ringed, wp.vec3)
        launches.append((accelerate, cells, [pressure, moved, state]))
    return velocity, [*launches, (compare, cells, [state, wp.array(target), loss])]


@wp.func
def weights(f: float) -> wp.vec3:
    return wp.vec3(0.5 * (1.5 - f) * (1.5 - f), 0.75 - (f - 1.0) * (f - 1.0), 0.5 * (f - 0.5) * (f - 0.5))


@wp.kernel
def to_grid(x: Vectors, v: Vectors, c: Matrices, ratio: Numbers, grid: Grid):
    n = wp.tid()
    cell = x[n] * float(N)
    bx, by = int(cell[0] - 0.5), int(cell[1] - 0.5)
    fx = cell - wp.vec2(float(bx), float(by))
    wx, wy = weights(fx[0]), weights(fx[1])
    stress = -DT * E * (ratio[n] - 1.0)
    affine = c[n] * MASS + wp.mat22(stress, 0.0, 0.0, stress)
    momentum = v[n] * MASS
    for i in range(3):
        for j in range(3):
            share = momentum + affine * ((wp.vec2(float(i), float(j)) - fx) * DX)
            wp.atomic_add(grid, bx + i, by + j, wp.vec3(share[0], share[1], MASS) * (wx[i] * wy[j]))


@wp.kernel
def update(grid: Grid, speeds: Velocities):
    i, j = wp.tid()
    g = grid[i, j]
    mass = wp.where(g[2] > 0.0, g[2], 1.0)
    vx, vy = g[0] / mass, g[1] / mass - DT * GRAVITY
    stops_x = (i < BOUND and vx < 0.0) or (i > N - BOUND and vx > 0.0)
    stops_y = (j < BOUND and vy < 0.0) or (j > N - BOUND and vy > 0.0)
    speeds[i, j] = wp.vec2(wp.where(stops_x, 0.0, vx), wp.where(stops_y, 0.0, vy))


@wp.kernel
def to_particles(x: Vectors, ratio: Numbers, speeds: Velocities, x2: Vectors, v2: Vectors, c2: Matrices, ratio2: Numbers):
    n = wp.tid()
    cell = x[n] * float(N)
    bx, by = int(cell[0] - 0.5), int(cell[1] - 0.5)
    fx = cell - wp.vec2(float(bx), float(by))
    wx, wy = weights(fx[0]), weights(fx[1])
    velocity, affine = wp.vec2(), wp.mat22()
    for i in range(3):
        for j in range(3):
            share = speeds[bx + i, by + j] * (wx[i] * wy[j])
            velocity += share
            affine += wp.outer(share, wp.vec2(float(i), float(j)) - fx) * (4.0 / DX)
    x2[n] = x[n] + velocity * DT
    v2[n] = velocity
    c2[n] = affine
    ratio2[n] = ratio[n] * (1.0 + DT * wp.trace(affine))


@wp.kernel
def miss(x: Vectors, loss: Numbers):
    away = x[wp.tid()] - wp.vec2(0.7, 0.5)
    wp.atomic_add(loss, 0, wp.dot(away, away))


def mpm(loss):
    n = p.PARTICLES
    state = [given(p.particles(), wp.vec2), zeros(n, wp.vec2), zeros(n, wp.mat22), given([1.0] * n)]
    first_velocity, launches = state[1], []
    for _ in range(p.MPM_STEPS):
        grid, speeds = zeros((N, N), wp.vec3, is_sum=True), zeros((N, N), wp.vec2)
        old, state = state, [zeros(n, each.dtype) for each in state]
        launches += [(to_grid, n, [*old, grid]), (update, (N, N), [grid, speeds])]
        launches.append((to_particles, n, [old[0], old[3], speeds, *state]))
    return first_velocity, [*launches, (miss, n, [state[0], loss])]


@wp.kernel
def diffuse(old: Plane, better: Plane):
    y, x = wp.tid()
    better[y + 1, x + 1] = 0.2 * (old[y + 1, x + 1] + old[y + 1, x] + old[y + 1, x + 2] + old[y, x + 1] + old[y + 2, x + 1])


@wp.kernel
def add_squares(heat: Plane, loss: Numbers):
    y, x = wp.tid()
    wp.atomic_add(loss, 0, heat[y + 1, x + 1] * heat[y + 1, x + 1])


def stencil(loss):
    plates, cells = [given(p.plate())], (p.PLATE, p.PLATE)
    plates += [zeros(plates[0].shape) for _ in range(p.HEAT_STEPS)]
    launches = [(diffuse, cells, plates[t : t + 2]) for t in range(p.HEAT_STEPS)]
    return plates[0], [*launches, (add_squares, cells, [plates[-1], loss])]


@wp.kernel
def attract(x: Points, pull: Points):
    i = wp.tid()
    total = wp.vec3()
    for j in range(x.shape[0]):
        arm = x[j] - x[i]
        squared = wp.dot(arm, arm) + SOFTENING
        total += arm / (squared * wp.sqrt(squared))
    pull[i] = total


@wp.kernel
def add_lengths(pull: Points, loss: Numbers):
    mean = pull[wp.tid()] / float(pull.shape[0])
    wp.atomic_add(loss, 0, wp.dot(mean, mean))


def pairs(loss):
    x, pull = given(p.bodies(), wp.vec3), zeros(p.BODIES, wp.vec3)
    return x, [(attract, p.BODIES, [x, pull]), (add_lengths, p.BODIES, [pull, loss])]


def differentiate():
    tape = wp.Tape()

    def record():
        with tape:
            for launch in launches:
                wp.launch(*launch)

    for each in sums:
        each.zero_()
    times = [p.timed(record), p.timed(lambda: tape.backward(loss))]
    gradient = wanted.grad.numpy().copy()
    tape.zero()
    return times, gradient[1:-1, 1:-1] if p.problem == "stencil" else gradient, loss.numpy()[0]


loss = zeros(1, is_sum=True)
wanted, launches = {"smoke": smoke, "mpm": mpm, "stencil": stencil, "pairs": pairs}[p.problem](loss)
p.report(differentiate)
