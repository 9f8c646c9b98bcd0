"""Finds the throw that makes the block of fluid of mpm.py fly into the shape of a heart.

With Pillow it draws the start, the goal and the end:

python3 steer_mpm.py heart.png
"""

# NumPy and Pillow are absent where this is linted.
# mypy: disable-error-code="import-not-found, no-untyped-call"

import sys
from typing import Any

import kvmrt as k
import numpy as np
from mpm import simulate


@k.kernel
def miss(x: k.Array[k.f32x2], goal: k.Array[k.f32x2], loss: k.Array[k.f32]) -> None:
    """The mean squared distance of the particles from their goals."""
    p = k.index()
    away = x[p] - goal[p]
    loss[0] += k.dot(away, away) / len(x)


def steer(start: Any, goal: Any, rounds: int, steps: int, rate: float) -> tuple[list[float], Any]:
    """Descent with momentum on each particle's first velocity. Gives each round's loss, and that velocity."""
    goals, losses = k.array(goal), []
    velocity = momentum = np.zeros_like(start)
    for _ in range(rounds):
        x, v, loss = k.array(start), k.array(velocity, dtype=k.f32), k.zeros(1)
        with k.Tape() as tape:
            simulate(x, v, steps)
            miss(x, goals, loss, over=len(x))
        momentum = 0.5 * momentum - tape.gradient(loss, v).numpy()
        velocity = velocity + rate * len(start) * momentum
        losses.append(loss.item())
    return losses, velocity


def block_and_heart(count: int) -> tuple[Any, Any]:
    """Particles in a square, and for each a place in a heart of the same area: a disc whose sides are lifted."""
    square = np.random.default_rng(1).uniform(-1, 1, (count, 2))
    radius = np.abs(square).max(axis=1, keepdims=True) * np.sqrt(4 / np.pi)
    heart = square / np.linalg.norm(square, axis=1, keepdims=True) * radius * (1.15, 1 / 1.15)
    heart[:, 1] += 0.7 * np.abs(heart[:, 0])
    return (0.15 * square + (0.25, 0.25)).astype(np.float32), (0.15 * heart + (0.62, 0.55)).astype(np.float32)


def draw(x: Any, side: int = 128) -> Any:
    counts = np.histogram2d(1 - x[:, 1], x[:, 0], side, [(0, 1), (0, 1)])[0]
    return (255 * (1 - 0.5**counts)).astype(np.uint8)


if __name__ == "__main__":
    from PIL import Image

    STEPS = 400
    start, goal = block_and_heart(4096)
    losses, velocity = steer(start, goal, rounds=15, steps=STEPS, rate=40)
    print(f"the loss fell from {losses[0]:.2g} to {losses[-1]:.2g}")
    x = k.array(start)
    simulate(x, k.array(velocity, dtype=k.f32), STEPS)
    Image.fromarray(np.hstack([draw(start), draw(goal), draw(x.numpy())])).save(sys.argv[1])
