"""Runs conformance cases under the race check. None has a race, so each must do as it expects."""

import argparse
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from conformance.__main__ import part
from conformance.case import find_files, read_case

from .machine import Checking


def faults(machine: Checking, path: Path) -> list[str] | None:
    """None for a case that is left out."""
    case = read_case(path)
    if case.heavy or not case.expects_something:
        return None
    outcome = machine.run(case.module or path, case.args)
    found = case.faults(outcome)
    return [*found, outcome.stderr] if found else []


def main() -> int:
    parser = argparse.ArgumentParser(prog="check.checked_cases", description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path, help="cases, or folders of them")
    parser.add_argument("--kvm", type=Path, required=True)
    parser.add_argument("--part", type=part, default="1/1", metavar="K/N", help="every Nth case, from the Kth")
    options = parser.parse_args()
    machine = Checking(options.kvm, "cpu", 120)
    files = [path for place in options.paths for path in find_files(place)][options.part]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = dict(zip(files, pool.map(lambda path: faults(machine, path), files), strict=True))
    for path, found in results.items():
        if found:
            print(f"FAIL {path}", *found, sep="\n  ")
    passed, failed = sum(found == [] for found in results.values()), sum(map(bool, results.values()))
    print(f"{passed} passed, {failed} failed")
    return 0 if passed and not failed else 1


if __name__ == "__main__":
    sys.exit(main())
