"""setups.py on kvmrt. It prints the recorded forward pass, the backward pass, and a forward pass without a tape.

For the problem `by_hand`, the backward pass is the one that smoke_by_hand.kasm writes out.
"""

# mypy: disable-error-code="import-not-found, no-untyped-call"

import os
import sys
from collections.abc import Callable
from typing import Any

import kvmrt as k
import setups as p

os.environ["KVM_DEVICE"] = p.device
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: p.threads])
sys.path.append("../../examples")
kernels = k.load("gradients/kernels.kasm")
Forward = Callable[[Any], Any]  # from the input to the loss


def smoke() -> tuple[Any, Forward]:
    velocity, *pictures = p.smoke()
    miss, (start, target) = k.load("../../examples/smoke.kasm").miss, map(k.array, pictures)
    return velocity, lambda v: miss(v, start, target, p.SMOKE_STEPS)[0]


def mpm() -> tuple[Any, Forward]:
    from mpm import simulate

    start = k.array(p.particles())

    def forward(v: Any) -> Any:
        x, loss = start.copy(), k.zeros(1)
        simulate(x, v, p.MPM_STEPS)
        kernels.miss(x, loss, threads=len(x))
        return loss

    return 0 * p.particles(), forward


def stencil() -> tuple[Any, Forward]:
    def forward(heat: Any) -> Any:
        other, loss = k.zeros(heat.shape), k.zeros(1)
        for _ in range(p.HEAT_STEPS):
            kernels.diffuse(heat, other, threads=(p.PLATE, p.PLATE))
            heat, other = other, heat
        kernels.add_squares(heat, loss, threads=(p.PLATE, p.PLATE))
        return loss

    return p.plate(), forward


def pairs() -> tuple[Any, Forward]:
    def forward(x: Any) -> Any:
        pull, loss = k.zeros(x.shape), k.zeros(1)
        kernels.attract(x, pull, threads=len(x))
        kernels.add_lengths(pull, loss, threads=len(x))
        return loss

    return p.bodies(), forward


def differentiate(start: Any, forward: Forward) -> tuple[list[float], Any, float]:
    x, plain, tape, results = k.array(start), k.array(start), k.Tape(), []

    def record() -> None:
        with tape:
            results.append(forward(x))
        k.sync()

    times = [p.timed(record), p.timed(lambda: results.append(tape.gradient(results[0], x)))]
    times.append(p.timed(lambda: float(forward(plain))))
    gradient = results[1].numpy()
    return times, gradient[1:-1, 1:-1] if p.problem == "stencil" else gradient, float(results[0])


def by_hand() -> None:
    fluid, (velocity, start, target) = k.load("kvmrt/smoke_by_hand.kasm"), map(k.array, p.smoke())
    history = fluid.new_history(start, p.SMOKE_STEPS)

    def run() -> tuple[list[float], Any, float]:
        results: list[Any] = []
        forward = p.timed(lambda: fluid.forward(velocity, start, history))
        backward = p.timed(lambda: results.extend(fluid.backward(history, target)))
        return [forward, backward, forward], results[1].numpy(), results[0]

    p.report(run)


if p.problem == "by_hand":
    by_hand()
else:
    made = {"smoke": smoke, "mpm": mpm, "stencil": stencil, "pairs": pairs}[p.problem]()
    p.report(lambda: differentiate(*made))
