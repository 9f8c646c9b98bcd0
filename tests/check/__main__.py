"""Holds `kvm --check=races` to the model, on generated programs."""

import argparse
import functools
import itertools
import os
import random
import re
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from conformance.machine import Machine
from generator.kernels import Recipe, generate
from generator.source import module

from . import kernels, scripts
from .machine import Checking

BATCH = 20
FINDING = re.compile(r":(\d+):\d+: error: a race on (?:shared )?(\S+): thread \((\d+),.* and thread \((\d+),")

# Whether the model says that a program races, and what is wrong with the verdict on it; empty if nothing is.
Verdict = tuple[bool, str]


def race_free(machine: Machine, seed: int, number: int) -> Verdict:
    """A batch of kernels must pass, and give the bits of an unchecked run."""
    text = module([generate(seed, number * BATCH + k, Recipe(is_modelled=k % 2 == 0)) for k in range(BATCH)])
    checked, plain = machine.run_text(text), Machine(machine.kvm, machine.device, machine.timeout).run_text(text)
    if checked.status or plain.status:
        return False, checked.stderr + plain.stderr or "it crashed"
    return False, "" if checked.stdout == plain.stdout else "the output differs from that of an unchecked run"


def without_barrier(machine: Machine, seed: int, number: int) -> Verdict:
    for attempt in itertools.count(number << 16):
        kernel = generate(seed, attempt, Recipe(is_modelled=True))
        if kernels.remove_barrier(kernel, random.Random(attempt)):
            break
    races, outcome = kernels.races(kernel), machine.run_text(module([kernel]))
    agrees = outcome.status == 1 and "error: a race on" in outcome.stderr if races else outcome.status == 0
    return races, "" if agrees else f"exit status {outcome.status}\n{outcome.stderr}"


def script(machine: Machine, seed: int, number: int) -> Verdict:
    """A finding must also name the right line, element and threads."""
    made = scripts.generate(seed, number)
    outcome = machine.run_text(made.text)
    found = FINDING.search(outcome.stderr)
    rights = [(str(made.line), made.element, str(made.thread), str(rival)) for rival in made.rivals]
    agrees = outcome.status == 1 and found and found.groups() in rights if rights else outcome.status == 0
    return bool(rights), "" if agrees else f"exit status {outcome.status}\n{outcome.stderr}{made.text}"


def run(options: argparse.Namespace, judge: Callable[[Machine, int, int], Verdict], count: int, what: str) -> bool:
    machine = Checking(options.kvm, "cpu:interp", 120)
    with ProcessPoolExecutor(options.jobs) as pool:
        verdicts = list(pool.map(functools.partial(judge, machine, options.seed), range(count)))
    for number, (races, fault) in enumerate(verdicts):
        if fault:
            print(f"FAIL number {number}, which {'races' if races else 'has no race'}: {fault}")
    racing, failed = sum(races for races, _ in verdicts), sum(bool(fault) for _, fault in verdicts)
    print(f"{count} {what}: {racing} race by the model, {failed} failed", flush=True)
    return not failed


def main() -> int:
    parser = argparse.ArgumentParser(prog="check", description=__doc__)
    parser.add_argument("--kvm", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--race-free", type=int, default=2000, metavar="N", help="random kernels (default: 2000)")
    parser.add_argument("--broken", type=int, default=500, metavar="N", help="with a barrier removed (default: 500)")
    parser.add_argument("--scripts", type=int, default=2000, metavar="N", help="of fences and the like (default: 2000)")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args()
    passed = [
        run(options, race_free, -(-options.race_free // BATCH), f"batches of {BATCH} kernels"),
        run(options, without_barrier, options.broken, "kernels without one of their barriers"),
        run(options, script, options.scripts, "scripts"),
    ]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
