"""Has NVIDIA's ptxas assemble what `kvm emit` makes of every kernel in some programs."""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from conformance.case import find_files, read_case
from conformance.machine import SKIPPED, split_assembler_options

# What is written for, and what it is assembled for. This ptxas has nothing before sm_75.
TARGETS = [("sm_75", "sm_75"), ("sm_90", "sm_90"), ("sm_120", "sm_120"), ("sm_60", "sm_75")]
VARIANTS = ["", "unchecked,short", "resumable", "unchecked", "wide,unaligned"]
BAD_INPUT = 2


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="cuda.assemble", description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path, help="programs, or folders of them")
    parser.add_argument("--kvm", type=Path, required=True)
    parser.add_argument("--targets", choices=("all", "one"), default="all", help="for each kernel, in turn")
    parser.add_argument("--variants", choices=("all", "one"), default="one", help="likewise")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take only every Nth kernel")
    parser.add_argument("--no-spills", action="store_true", help="a spilled register is a failure too")
    return parser.parse_args()


def run(*command: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, capture_output=True, text=True, check=False)


def kernels(kvm: Path, places: list[Path]) -> Iterator[list[str]]:
    """The words that name each kernel to kvm."""
    for path in (path for place in places for path in find_files(place)):
        case = read_case(path)
        if case.status == BAD_INPUT:
            continue
        words = [str(path), *split_assembler_options(case.args)[0]]
        entries = json.loads(run(kvm, "info", *words, "--json").stdout)["entries"]
        yield from ([*words, "--entry", entry["name"]] for entry in entries if entry["kind"] == "kernel")


def fault(options: argparse.Namespace, kernel: list[str], target: tuple[str, str], variant: str, ptx: Path) -> str:
    done = run(options.kvm, "emit", *kernel, "--target", f"ptx:{target[0]},{variant}", "-o", ptx)
    if done.returncode == 0:
        # As the driver compiles it.
        done = run("ptxas", "-v", "-lineinfo", f"-arch={target[1]}", ptx, "-o", ptx.with_suffix(".o"))
    complains = re.search(r"warning", done.stderr) or (
        options.no_spills and re.search(r"[1-9]\d* bytes spill", done.stderr)
    )
    return done.stderr or f"exit status {done.returncode}" if done.returncode or complains else ""


def main() -> int:
    options = parse_arguments()
    if not shutil.which("ptxas"):
        print("ptxas is not on the PATH")
        return SKIPPED
    found = list(kernels(options.kvm, options.paths))[:: options.every]
    passed = failed = 0
    with tempfile.TemporaryDirectory() as scratch:
        for number, kernel in enumerate(found):
            for turn, target in enumerate(TARGETS if options.targets == "all" else [TARGETS[number % len(TARGETS)]]):
                for variant in VARIANTS if options.variants == "all" else [VARIANTS[(number + turn) % len(VARIANTS)]]:
                    if why := fault(options, kernel, target, variant, Path(scratch, "kernel.ptx")):
                        print(f"FAIL {' '.join(kernel)} --target ptx:{target[0]},{variant}\n{why[:2000]}", flush=True)
                    failed += bool(why)
                    passed += not why
    print(f"{len(found)} kernels: {passed} translations assembled, {failed} failed")
    return 0 if passed and not failed else 1


if __name__ == "__main__":
    sys.exit(main())
