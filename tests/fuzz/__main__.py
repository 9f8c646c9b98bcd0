"""Runs the libFuzzer targets. What they find is saved beside their corpora, which last from run to run."""

import argparse
import hashlib
import os
import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from .seeds import MAX_BYTES, seeds, words

TARGETS = ("loader", "assembler", "spirv", "arrays")
# A refused allocation is the product's to handle.
SANITIZERS = {
    "ASAN_OPTIONS": "allocator_may_return_null=1:max_allocation_size_mb=256:quarantine_size_mb=64",
    "UBSAN_OPTIONS": "print_stacktrace=1",
}
LIMITS = [f"-max_len={MAX_BYTES}", "-timeout=25", "-rss_limit_mb=1024", "-malloc_limit_mb=1000000"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="fuzz", description=__doc__)
    parser.add_argument("--programs", type=Path, required=True, help="the folder of the built targets")
    parser.add_argument("--kasm", type=Path, required=True)
    parser.add_argument("--output", type=Path, help="for corpora and findings; without it, only run the seeds")
    parser.add_argument("--target", action="append", choices=TARGETS, help="may be repeated; default: all")
    parser.add_argument("--seconds", type=int, default=60, help="for each target (default: %(default)s)")
    parser.add_argument("--seed", type=int, help="start from the seeds alone, with this random seed")
    return parser.parse_args()


def write_seeds(target: str, kasm: Path, folder: Path) -> list[Path]:
    folder.mkdir()
    for seed in seeds(target, kasm):
        (folder / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
    return sorted(folder.iterdir())


def search_arguments(target: str, options: argparse.Namespace, scratch: Path) -> list[str]:
    output = options.output.resolve()
    corpus = (output if options.seed is None else scratch) / f"{target}-corpus"
    for folder in output, corpus:
        folder.mkdir(parents=True, exist_ok=True)
    (scratch / "words").write_text("".join(f'"{word}"\n' for word in words(target)))
    return [
        *LIMITS,
        f"-seed={options.seed or random.randrange(1, 1 << 31)}",
        f"-max_total_time={options.seconds}",
        f"-artifact_prefix={output}/{target}-",
        "-dict=words",
        str(corpus),
        "seeds",
    ]


def cpu_seconds() -> float:
    return os.times().children_user + os.times().children_system


def passes(target: str, options: argparse.Namespace, scratch: Path) -> bool:
    files = write_seeds(target, options.kasm, scratch / "seeds")
    arguments = search_arguments(target, options, scratch) if options.output else files
    start = cpu_seconds()
    done = subprocess.run(
        [options.programs.resolve() / f"fuzz_{target}", *arguments],
        cwd=scratch,
        env={**SANITIZERS, **os.environ},
        stdin=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        check=False,
    )
    log = done.stderr.decode(errors="replace")
    if done.returncode:
        print(*log.splitlines()[-100:], f"{target}: FAILED", sep="\n", flush=True)
    elif options.output:
        runs, seconds = re.findall(r"Done (\d+) runs in (\d+) second", log)[-1]
        edges = re.findall(r"cov: (\d+)", log)[-1]
        time = f"{seconds} s ({cpu_seconds() - start:.0f} s of CPU)"
        print(f"{target}: nothing found in {runs} runs and {time}, over {edges} edges", flush=True)
    else:
        print(f"{target}: {len(files)} inputs pass")
    return not done.returncode


def main() -> int:
    options = parse_arguments()
    failures = 0
    for target in options.target or TARGETS:
        with tempfile.TemporaryDirectory() as scratch:
            failures += not passes(target, options, Path(scratch))
    return min(failures, 1)


if __name__ == "__main__":
    sys.exit(main())
