"""setups.py on Taichi's automatic differentiation, which needs a place for each value of each step.

The fields are zeroed outside the clock, and the kernels' gradients are called directly, which is quicker than its
tape. It prints the forward and the backward pass.
"""

# mypy: ignore-errors

import contextlib
import io

import numpy as np
import setups as p
import taichi as ti
from setups import BOUND, DT, DX, GRAVITY, MASS, SOFTENING, E, N

with contextlib.redirect_stdout(io.StringIO()):
    ti.init(arch=ti.cpu, cpu_max_num_threads=p.threads)

fields = []


def field(shape, *element):
    make = (ti.field, ti.Vector.field, ti.Matrix.field)[len(element)]
    fields.append(make(*element, ti.f32, shape, needs_grad=True))
    return fields[-1]


def first_step(into, values):
    everything = np.zeros((into.shape[0], *values.shape), np.float32)
    everything[0] = values
    into.from_numpy(everything)


loss = field(())
sums = [loss]  # the fields that kernels add to


def smoke():
    side, steps, ringed = p.SIDE, p.SMOKE_STEPS, (p.SIDE + 2, p.SIDE + 2)
    state, moved = field((steps + 1, *ringed), 3), field((steps, *ringed), 3)
    inflow, pressure = field((steps, *ringed)), field((steps, p.SWEEPS + 1, *ringed))
    target, inside = ti.field(ti.f32, (side, side)), (1, side + 1)
    velocity, picture, goal = p.smoke()
    first_step(state, np.pad(np.dstack([velocity, picture]), [(1, 1), (1, 1), (0, 0)]))
    target.from_numpy(goal)

    @ti.kernel
    def advect(t: int):
        for y, x in ti.ndrange(inside, inside):
            speed = state[t, y, x].xy
            back = ti.select(speed >= 0, 1, 0)
            part = back - ti.math.clamp(speed, -1, 1)
            i, j = y - back.y, x - back.x
            above = ti.math.mix(state[t, i, j], state[t, i, j + 1], part.x)
            below = ti.math.mix(state[t, i + 1, j], state[t, i + 1, j + 1], part.x)
            moved[t, y, x] = ti.math.mix(above, below, part.y)

    @ti.kernel
    def measure_inflow(t: int):
        for y, x in ti.ndrange(inside, inside):
            across, down = moved[t, y, x - 1].x - moved[t, y, x + 1].x, moved[t, y - 1, x].y - moved[t, y + 1, x].y
            inflow[t, y, x] = 0.5 * (across + down)

    @ti.kernel
    def sweep(t: int, k: int):
        for y, x in ti.ndrange(inside, inside):
            across, down = pressure[t, k, y, x - 1] + pressure[t, k, y, x + 1], pressure[t, k, y - 1, x]
            pressure[t, k + 1, y, x] = 0.25 * (inflow[t, y, x] + across + down + pressure[t, k, y + 1, x])

    @ti.kernel
    def accelerate(t: int):
        for y, x in ti.ndrange(inside, inside):
            across = pressure[t, p.SWEEPS, y, x - 1] - pressure[t, p.SWEEPS, y, x + 1]
            down = pressure[t, p.SWEEPS, y - 1, x] - pressure[t, p.SWEEPS, y + 1, x]
            state[t + 1, y, x] = moved[t, y, x] + 0.5 * ti.Vector([across, down, 0.0])

    @ti.kernel
    def compare():
        for y, x in target:
            loss[None] += (state[steps, y + 1, x + 1].z - target[y, x]) ** 2

    calls = []
    for t in range(steps):
        calls += [(advect, t), (measure_inflow, t), *((sweep, t, k) for k in range(p.SWEEPS)), (accelerate, t)]
    return [*calls, (compare,)], lambda: state.grad.to_numpy()[0, 1:-1, 1:-1, :2]


def mpm():
    n, steps = p.PARTICLES, p.MPM_STEPS
    x, v, c, ratio = (field((steps + 1, n), *element) for element in [(2,), (2,), (2, 2), ()])
    grid, speeds = field((steps, N, N), 3), field((steps, N, N), 2)
    sums.append(grid)
    first_step(x, p.particles())
    first_step(ratio, np.ones(n))

    @ti.func
    def locate(place):
        base = ti.cast(place * N - 0.5, ti.i32)
        fx = place * N - base
        return base, fx, ti.Matrix.rows([0.5 * (1.5 - fx) ** 2, 0.75 - (fx - 1) ** 2, 0.5 * (fx - 0.5) ** 2])

    @ti.kernel
    def to_grid(t: int):
        for q in range(n):
            base, fx, w = locate(x[t, q])
            affine = MASS * c[t, q] - DT * E * (ratio[t, q] - 1) * ti.Matrix.identity(ti.f32, 2)
            for i, j in ti.static(ti.ndrange(3, 3)):
                share = MASS * v[t, q] + affine @ ((ti.Vector([i, j]) - fx) * DX)
                grid[t, base.x + i, base.y + j] += w[i, 0] * w[j, 1] * ti.Vector([share.x, share.y, MASS])

    @ti.kernel
    def update(t: int):
        for i, j in ti.ndrange(N, N):
            g = grid[t, i, j]
            mass = ti.select(g.z > 0, g.z, 1.0)
            vx, vy = g.x / mass, g.y / mass - DT * GRAVITY
            stops_x = (i < BOUND) & (vx < 0) | (i > N - BOUND) & (vx > 0)
            stops_y = (j < BOUND) & (vy < 0) | (j > N - BOUND) & (vy > 0)
            speeds[t, i, j] = ti.Vector([ti.select(stops_x, 0.0, vx), ti.select(stops_y, 0.0, vy)])

    @ti.kernel
    def to_particles(t: int):
        for q in range(n):
            base, fx, w = locate(x[t, q])
            speed, shear = ti.Vector.zero(ti.f32, 2), ti.Matrix.zero(ti.f32, 2, 2)
            for i, j in ti.static(ti.ndrange(3, 3)):
                share = w[i, 0] * w[j, 1] * speeds[t, base.x + i, base.y + j]
                speed += share
                shear += 4 / DX * share.outer_product(ti.Vector([i, j]) - fx)
            x[t + 1, q] = x[t, q] + DT * speed
            ratio[t + 1, q] = ratio[t, q] * (1 + DT * shear.trace())
            v[t + 1, q], c[t + 1, q] = speed, shear

    @ti.kernel
    def miss():
        for q in range(n):
            loss[None] += (x[steps, q] - ti.Vector([0.7, 0.5])).norm_sqr()

    calls = [(kernel, t) for t in range(steps) for kernel in (to_grid, update, to_particles)]
    return [*calls, (miss,)], lambda: v.grad.to_numpy()[0]


def stencil():
    heat, inside = field((p.HEAT_STEPS + 1, p.PLATE + 2, p.PLATE + 2)), (1, p.PLATE + 1)
    first_step(heat, p.plate())

    @ti.kernel
    def diffuse(t: int):
        for y, x in ti.ndrange(inside, inside):
            around = heat[t, y, x - 1] + heat[t, y, x + 1] + heat[t, y - 1, x] + heat[t, y + 1, x]
            heat[t + 1, y, x] = 0.2 * (heat[t, y, x] + around)

    @ti.kernel
    def add_squares():
        for y, x in ti.ndrange(inside, inside):
            loss[None] += heat[p.HEAT_STEPS, y, x] ** 2

    return [*((diffuse, t) for t in range(p.HEAT_STEPS)), (add_squares,)], lambda: heat.grad.to_numpy()[0, 1:-1, 1:-1]


def pairs():
    x, pull = field(p.BODIES, 3), field(p.BODIES, 3)
    sums.append(pull)
    x.from_numpy(p.bodies())

    @ti.kernel
    def attract():
        for i in x:
            for j in range(p.BODIES):
                arm = x[j] - x[i]
                squared = arm.norm_sqr() + SOFTENING
                pull[i] += arm / (squared * ti.sqrt(squared))

    @ti.kernel
    def add_lengths():
        for i in pull:
            loss[None] += (pull[i] / p.BODIES).norm_sqr()

    return [(attract,), (add_lengths,)], x.grad.to_numpy


def forward():
    for kernel, *arguments in calls:
        kernel(*arguments)
    ti.sync()


def backward():
    loss.grad[None] = 1
    for kernel, *arguments in reversed(calls):
        kernel.grad(*arguments)
    ti.sync()


def differentiate():
    for each in [*sums, *(each.grad for each in fields)]:
        each.fill(0)
    ti.sync()
    return [p.timed(forward), p.timed(backward)], read_gradient(), loss[None]


calls, read_gradient = {"smoke": smoke, "mpm": mpm, "stencil": stencil, "pairs": pairs}[p.problem]()
p.report(differentiate)
