"""Compares devices, or the SASS that ptxas makes, with the CPU on short random expressions."""

import argparse
import functools
import itertools
import os
import random
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from conformance.machine import SKIPPED, Machine
from generator.__main__ import parse_device

from . import kernels
from .compare import Device, Failure, Sass, differences
from .generate import Expression, generate
from .sass.listing import ARGUMENTS_AT, missing_tool
from .sass.registers import Unsupported

# Expressions in a kernel. Lavapipe's time grows faster than a kernel's length, and nvdisasm is slow to start.
DEVICE_BATCH, SASS_BATCH = 100, 500
FAST_EVERY = 7
LEAST_JUDGED = 0.95
TIMEOUT = 600


@dataclass
class Verdict:
    judged: int = 0
    faults: list[str] = field(default_factory=list)
    unsupported: str | None = None


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="expressions", description=__doc__)
    parser.add_argument("--kvm", type=Path, required=True)
    parser.add_argument("--device", metavar="'D [NAME=VALUE...]'", help="judge this device, and not SASS")
    parser.add_argument("--require-device", action="store_true", help="fail, not skip, if it or ptxas is absent")
    parser.add_argument(
        "--sass", action="append", choices=ARGUMENTS_AT, help="repeatable; kernels take each in turn (default: all)"
    )
    parser.add_argument("--seed", type=int, default=random.randrange(1 << 32), help="default: a new one")
    parser.add_argument("--count", type=int, default=6000, help="how many expressions (default: %(default)s)")
    parser.add_argument("--math", action="store_true", help="use the math functions too, which is far slower")
    parser.add_argument("--output", type=Path, default=Path("."), help="the folder for kernels that differ")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args()
    if options.count < 1:
        parser.error("--count must be at least 1")
    if options.device is not None and (options.sass or not options.device.strip()):
        parser.error("--device takes a device's name, and excludes --sass")
    if not options.kvm.exists():
        parser.error(f"{options.kvm} does not exist")
    return options


def find_subjects(options: argparse.Namespace) -> dict[str, Device | Sass]:
    if options.device:
        device, environment = parse_device(options.device)
        machine = Machine(options.kvm, device, TIMEOUT, environment=environment)
        if (reason := machine.why_absent()) is None:
            return {device: Device(machine, machine.flushed_types())}
    elif tool := missing_tool():
        reason = f"{tool} is not on the PATH"
    else:
        return {name: Sass(options.kvm, name) for name in options.sass or ARGUMENTS_AT}
    print(reason)
    sys.exit(1 if options.require_device else SKIPPED)


def draw(options: argparse.Namespace, batch: int, count: int, fast: bool) -> list[Expression]:
    drawn = (generate(f"{options.seed} {batch} {n}", options.math) for n in itertools.count())
    return list(itertools.islice((expression for expression in drawn if expression.may_be_fast or not fast), count))


def judge(options: argparse.Namespace, subjects: dict[str, Device | Sass], batch: int, count: int) -> Verdict:
    name = list(subjects)[batch % len(subjects)]
    fast = batch % FAST_EVERY == FAST_EVERY - 1
    expressions = draw(options, batch, count, fast)
    cpu = Machine(options.kvm, "cpu:interp", TIMEOUT, environment={"KVM_SKIP_PASSES": "all"})
    try:
        faults = [f"y[{n}]: {text}" for n, text in differences(cpu, subjects[name], expressions, fast)]
    except Unsupported as error:
        return Verdict(unsupported=f"{name}: {error}")
    except Failure as error:
        faults, count = [str(error)], 0
    path = options.output / f"expressions_{options.seed}_{batch}.kasm"
    if faults:
        options.output.mkdir(parents=True, exist_ok=True)
        write = kernels.for_all_rows if options.device else kernels.for_one_row
        path.write_text(write(expressions, fast), encoding="utf-8")
    return Verdict(count, [f"FAIL {name}{' fast' * fast} {path} {fault}" for fault in faults])


def main() -> int:
    options = parse_arguments()
    subjects = find_subjects(options)
    print(f"seed {options.seed} on {', '.join(subjects)}", flush=True)
    size = DEVICE_BATCH if options.device else SASS_BATCH
    counts = [min(size, options.count - start) for start in range(0, options.count, size)]
    judged = failed = 0
    with ProcessPoolExecutor(options.jobs) as pool:
        for verdict in pool.map(functools.partial(judge, options, subjects), range(len(counts)), counts):
            judged += verdict.judged
            failed += len(verdict.faults)
            for line in verdict.faults:
                print(line, flush=True)
            if verdict.unsupported:
                print(f"a kernel is not judged, since the interpreter lacks this of {verdict.unsupported}", flush=True)
    print(f"{options.count} expressions: {judged} judged, {failed} failed")
    if judged < LEAST_JUDGED * options.count:
        print(f"FAIL fewer than {LEAST_JUDGED:.0%} were judged")
        return 1
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
