"""Looks for the first velocity that blows a disc of smoke into a picture. It reads and writes that with Pillow.

python3 steer_smoke.py letter.png steered.png
"""

# NumPy and Pillow are absent where this is linted.
# mypy: disable-error-code="import-not-found"

import sys
from pathlib import Path
from typing import Any

import kvmrt as k
import numpy as np

fluid = k.load(Path(__file__).with_name("smoke.kasm"))


def steer(target: Any, rounds: int = 25, steps: int = 100, rate: float = 0.002) -> tuple[list[float], Any]:
    """Descent with momentum. Gives each round's loss, and the last round's picture."""
    places = (np.moveaxis(np.indices(target.shape), 0, -1) + 0.5) / target.shape - 0.5
    disc = k.array(np.sum(places**2, axis=-1) < 0.07, dtype=k.f32)
    goal, losses = k.array(target, dtype=k.f32), []
    velocity = momentum = np.zeros((*target.shape, 2), np.float32)
    for _ in range(rounds):
        start = k.array(velocity, dtype=k.f32)
        with k.Tape() as tape:
            loss, picture = fluid.miss(start, disc, goal, steps)
        momentum = 0.8 * momentum - tape.gradient(loss, start).numpy()
        velocity = velocity + rate * momentum
        losses.append(loss)
    return losses, picture.numpy()


if __name__ == "__main__":
    from PIL import Image

    losses, picture = steer(np.asarray(Image.open(sys.argv[1]).convert("L")) / 255)
    print(f"the loss fell from {losses[0]:.1f} to {losses[-1]:.1f}")
    Image.fromarray((255 * picture.clip(0, 1)).round().astype(np.uint8)).save(sys.argv[2])
