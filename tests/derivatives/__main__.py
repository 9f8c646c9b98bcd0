"""Compares the gradients of random programs with a forward-mode model, and bit for bit between devices."""

import argparse
import re
import sys
from collections import Counter

import kvmrt
import numpy as np

from .model import Fragile
from .programs import Program

TOLERANCE = 1e-8
VM = kvmrt.VM(cache_dir="")  # thousands of programs that run once would only flush the cache


def differentiate(program: Program, device: str) -> tuple[float, np.ndarray]:
    main = VM.assemble(program.text, device=device).main
    arrays = [VM.array(values[0], device=device) for values in program.inputs]
    with kvmrt.Tape(VM) as tape:
        loss = main(*arrays)
    return loss, np.concatenate([each.numpy() for each in tape.gradient(loss, arrays)])


def judge(program: Program, devices: list[str]) -> str:
    """What became of the program. A fault raises AssertionError."""
    try:
        loss, gradient = differentiate(program, devices[0])
    except kvmrt.Refused as error:
        assert program.is_unordered and re.search("order|repeat", error.message), error
        return "refused: " + re.sub(r"\d+", "", error.message)
    try:
        expected = program.loss()
        if program.is_unordered and not np.allclose(expected, program.loss(backward=True), rtol=1e-12):
            return "not compared: the loss itself depends on the order of atomics"
    except Fragile:
        return "not compared: rounding could decide a comparison"
    directions = np.hstack(program.inputs)[1:]
    assert abs(loss - expected[0]) <= TOLERANCE * program.count, f"the loss is {loss}, and the model's {expected[0]}"
    error = np.abs(directions @ gradient - expected[1:]).max() / (1 + np.abs(gradient).sum())
    assert error <= TOLERANCE, f"the derivatives are {directions @ gradient}, and the model's {expected[1:]}"
    for device in devices[1:]:
        assert differentiate(program, device)[1].tobytes() == gradient.tobytes(), f"{device} differs from {devices[0]}"
    return "agreed"


def main() -> int:
    parser = argparse.ArgumentParser(prog="derivatives", description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="that of the first program")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--devices", default="cpu:interp", help="with commas; the first is compared with the model")
    parser.add_argument("--show", action="store_true", help="print the first program, and run nothing")
    options = parser.parse_args()
    if options.show:
        print(Program(options.seed).text)
        return 0
    outcomes: Counter[str] = Counter()
    for seed in range(options.seed, options.seed + options.count):
        try:
            outcomes[judge(Program(seed), options.devices.split(","))] += 1
        except (AssertionError, kvmrt.Error) as error:
            outcomes["FAILED"] += 1
            print(f"seed {seed}: {error}", flush=True)
    for outcome, count in outcomes.most_common():
        print(f"{count:6}  {outcome}")
    return int(outcomes["FAILED"] > 0 or outcomes["agreed"] < 0.75 * options.count)


if __name__ == "__main__":
    sys.exit(main())
