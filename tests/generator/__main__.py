"""Generates random kernels, compares configurations on them bit for bit, and shrinks what differs."""

import argparse
import functools
import os
import random
import sys
import textwrap
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from conformance.machine import SKIPPED, Machine

from .compare import isolate
from .kernels import FULL_SIZE, SHORT_SIZE, Recipe, generate
from .source import module
from .tree import Kernel

BATCH = 20
PROGRESS_EVERY = 500
MODELLED_EVERY = 2
MAY_TRAP_EVERY = 6
SHORT_EVERY = 5
INTERPRETER = "cpu:interp"
CPU_VARIANTS = [{"KVM_CPU_ISA": isa} for isa in ("generic", "avx2", "avx512")]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="generator", description=__doc__)
    parser.add_argument("--kvm", type=Path, required=True)
    parser.add_argument(
        "--device",
        action="append",
        default=[],
        metavar="'D [NAME=VALUE...]'",
        help="compare this one, with these environment variables, with the interpreter; repeatable",
    )
    parser.add_argument("--only-devices", action="store_true", help="not each instruction set, nor the optimiser off")
    parser.add_argument("--require-device", action="store_true", help="fail, not skip, if a device is absent")
    parser.add_argument("--seed", type=int, default=random.randrange(1 << 32), help="default: a new one")
    parser.add_argument("--first", type=int, default=0, help="the first kernel's number")
    parser.add_argument("--count", type=int, default=5000, help="how many kernels (default: %(default)s)")
    parser.add_argument("--size", type=int, default=FULL_SIZE, help="a kernel's most statements (default: %(default)s)")
    parser.add_argument("--no-subnormals", action="store_true", help="implied by a device that flushes them")
    parser.add_argument(
        "--no-formulas", dest="formulas", action="store_false", help="only instructions, which a kvm of 0.1.0 reads too"
    )
    parser.add_argument("--output", type=Path, default=Path("."), help="the folder for shrunk kernels")
    parser.add_argument("--show", action="store_true", help="print the kernels' module and run nothing")
    parser.add_argument("--timeout", type=float, default=120, help="seconds for each run of kvm")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args()
    if min(options.count, options.size) < 1:
        parser.error("--count and --size must be at least 1")
    if not all(device.strip() and all("=" in word for word in device.split()[1:]) for device in options.device):
        parser.error("--device takes a device's name, and then NAME=VALUE words")
    if not options.kvm.exists():
        parser.error(f"{options.kvm} does not exist")
    return options


def parse_device(text: str) -> tuple[str, dict[str, str]]:
    device, *settings = text.split()
    return device, {name: value for name, _, value in (setting.partition("=") for setting in settings)}


def configurations(options: argparse.Namespace) -> dict[str, Machine]:
    """The interpreter on each instruction set that runs, and each device with the optimiser on and off."""
    variants = [parse_device(text) for text in (INTERPRETER, *options.device)]
    if not options.only_devices:
        unoptimised = [(device, {**settings, "KVM_SKIP_PASSES": "all"}) for device, settings in variants]
        variants = [*((INTERPRETER, variant) for variant in CPU_VARIANTS), *variants[1:], *unoptimised]
    machines = {}
    for device, environment in variants:
        machine = Machine(options.kvm, device, options.timeout, environment=environment)
        if (reason := machine.why_absent()) is None:
            machines[" ".join([device, *(f"{key}={value}" for key, value in environment.items())])] = machine
        elif environment not in CPU_VARIANTS:
            print(f"device {device} is absent: {reason}")
            sys.exit(1 if options.require_device else SKIPPED)
    return machines


def recipe_of(options: argparse.Namespace, number: int) -> Recipe:
    """Only the reference can tell that a kernel meets no subnormal. A short one's math would be most of its cost."""
    size = min(options.size, SHORT_SIZE) if number % SHORT_EVERY == 0 else options.size
    is_modelled = number % MODELLED_EVERY == 0 or options.no_subnormals or size <= SHORT_SIZE
    return Recipe(is_modelled, number % MAY_TRAP_EVERY == 0, size, options.no_subnormals)


def kernels_of(options: argparse.Namespace, numbers: range) -> list[Kernel]:
    return [generate(options.seed, number, recipe_of(options, number)) for number in numbers]


def check_batch(options: argparse.Namespace, machines: Mapping[str, Machine], numbers: range) -> str | None:
    """A report of the batch's first fault, if it has one."""
    batch = kernels_of(options, numbers)
    modules = [[kernel for kernel in batch if not kernel.may_trap], *([kernel] for kernel in batch if kernel.may_trap)]
    faults = (isolate(kernels, machines, options.formulas) for kernels in modules if kernels)
    if not (found := next(filter(None, faults), None)):
        return None
    fault, kernels = found
    summary = f"{fault.configuration} {fault.kind}\n{fault.detail}"
    path = options.output / f"seed_{options.seed}_{kernels[0].entry.name}.kasm"
    options.output.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.indent(summary, ";; ") + "\n\n" + module(kernels, options.formulas), encoding="utf-8")
    return f"FAIL {path}\n{textwrap.indent(summary, '  ')}"


def main() -> int:
    options = parse_arguments()
    numbers = range(options.first, options.first + options.count)
    if options.show:
        print(module(kernels_of(options, numbers), options.formulas))
        return 0
    machines = configurations(options)
    options.no_subnormals |= any(machine.flushed_types() for machine in machines.values())
    print(f"seed {options.seed}{', no subnormals,' * options.no_subnormals} on {', '.join(machines)}", flush=True)
    batches = [numbers[start : start + BATCH] for start in range(0, len(numbers), BATCH)]
    failed = 0
    with ProcessPoolExecutor(options.jobs) as pool:
        for number, report in enumerate(pool.map(functools.partial(check_batch, options, machines), batches), 1):
            if report:
                failed += 1
                print(report, flush=True)
            if number * BATCH % PROGRESS_EVERY == 0 and number < len(batches):
                print(f"{number * BATCH} kernels so far, {failed} batches failed", flush=True)
    print(f"{len(numbers)} kernels in {len(batches)} batches, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
