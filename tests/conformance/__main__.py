"""Runs conformance cases on one device, and reports those that fail by file name."""

import argparse
import math
import os
import sys
import textwrap
import time
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from pathlib import Path

from .case import BadCase, find_files, read_case
from .machine import CUT_SHORT, SKIPPED, TIMED_OUT, Machine

SHOWN_STDERR = 2000
NOT_RUN = "the time is up"


def part(text: str) -> slice:
    number, count = map(int, text.split("/"))
    if not 1 <= number <= count:
        raise ValueError(text)
    return slice(number - 1, None, count)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="conformance", description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path, help="cases, or folders of them")
    parser.add_argument("--examples", type=Path, help="a folder whose programs run if they have expectations")
    parser.add_argument("--kvm", type=Path, required=True)
    parser.add_argument("--kasm", type=Path, help="assemble each case to a .kbc with this first")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--require-device", action="store_true", help="fail, not skip, if the device is absent")
    parser.add_argument("--heavy", choices=("too", "never", "only"), default="too", help="when heavy cases run")
    parser.add_argument("--part", type=part, default="1/1", metavar="K/N", help="every Nth case, from the Kth")
    parser.add_argument("--timeout", type=float, default=120, help="seconds for each case")
    parser.add_argument("--seconds", type=float, default=math.inf, help="for all cases; the rest count as not run")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args()
    for path in (*options.paths, options.examples, options.kvm, options.kasm):
        if path and not path.exists():
            parser.error(f"{path} does not exist")
    return options


def candidates(options: argparse.Namespace) -> Iterator[tuple[Path, bool]]:
    """Each file, and whether it is an example, which may lack expectations."""
    for place in options.paths:
        yield from ((path, False) for path in find_files(place))
    if options.examples:
        yield from ((path, True) for path in sorted(options.examples.glob("*.kasm")))


def sample(files: list[tuple[Path, bool]], device: str) -> list[tuple[Path, bool]]:
    """With KVM_TEST_SAMPLE=N, every Nth of many cases; each configuration starts at its own."""
    step = int(os.environ.get("KVM_TEST_SAMPLE", "1"))
    if step == 1 or len(files) <= step:
        return files
    settings = [os.environ.get(name, "") for name in ("KVM_CPU_ISA", "KVM_SKIP_PASSES", "KVM_FUEL")]
    cases = [(path, is_example) for path, is_example in files if not is_example]
    return cases[zlib.crc32(" ".join([device, *settings]).encode()) % step :: step]


def check(
    machine: Machine, flushed_types: Callable[[], set[str]], heavy: str, deadline: float, path: Path, is_example: bool
) -> list[str] | str | None:
    """The faults of one file, or why it is skipped; None if it is no part of this run."""
    try:
        case = read_case(path)
    except BadCase as error:
        return [str(error)]
    if not case.expects_something:
        return None if is_example else ["no expectation"]
    if heavy == ("never" if case.heavy else "only"):
        return None
    if time.monotonic() >= deadline:
        return NOT_RUN
    flushed = [lines for type_, lines in case.subnormals.items() if type_ in flushed_types()]
    if not all(flushed):
        return "it uses subnormals, which the device flushes"
    excused = {number for lines in flushed for number in lines}
    timeout = min(machine.timeout, max(deadline - time.monotonic(), 1e-3))
    outcome = replace(machine, timeout=timeout).run(case.module or path, case.args)
    if outcome.status == TIMED_OUT and timeout < machine.timeout:
        print(f"CUT {path}: it had run for {timeout:.0f} s when the time was up", flush=True)
        return NOT_RUN
    faults = case.faults(outcome, excused)
    if excused and not faults:
        return f"{len(excused)} of its {len(case.stdout)} lines use subnormals, which the device flushes"
    if faults and outcome.stderr:
        faults.append("standard error:\n" + textwrap.indent(outcome.stderr[:SHOWN_STDERR].rstrip(), "  "))
    return faults


def main() -> int:
    options = parse_arguments()
    deadline = time.monotonic() + options.seconds
    machine = Machine(options.kvm, options.device, options.timeout, options.kasm)
    if (reason := machine.why_absent()) is not None:
        print(f"device {options.device} is absent: {reason}")
        return 1 if options.require_device else SKIPPED
    passed = failed = skipped = not_run = 0
    flushed_types = cache(machine.flushed_types)
    files = list(candidates(options))[options.part]
    if options.heavy != "only":
        files = sample(files, options.device)
    with ThreadPoolExecutor(options.jobs) as pool:
        results = pool.map(lambda file: check(machine, flushed_types, options.heavy, deadline, *file), files)
        for (path, _), faults in zip(files, results, strict=True):
            if faults is NOT_RUN:
                not_run += 1
            elif isinstance(faults, str):
                skipped += 1
                print(f"SKIP {path}: {faults}", flush=True)
            elif faults:
                failed += 1
                print(f"FAIL {path}\n" + textwrap.indent("\n".join(faults), "  "), flush=True)
            elif faults is not None:
                passed += 1
    others = [f", {count} {what}" for count, what in ((skipped, "skipped"), (not_run, "not run")) if count]
    print(f"{passed} passed, {failed} failed{''.join(others)}")
    if not_run and not failed:
        return CUT_SHORT
    return 0 if passed and not failed else 1


if __name__ == "__main__":
    sys.exit(main())
