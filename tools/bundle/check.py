"""Tests and measures kvmrt on this machine's GPUs, the most telling stage first, and writes one report."""

import argparse
import os
import platform
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TextIO

BUNDLE = Path(__file__).resolve().parents[2]
KVM = BUNDLE / "tools/kvm"
CASES = BUNDLE / "tests/conformance"
# Exit statuses: of kvm, and of a stage whose time has run out.
DEVICE_ABSENT, CUT_SHORT = 3, 75
# Each holds a context of some hundred MiB on the GPU.
JOBS = min(8, len(os.sched_getaffinity(0)))
# A stage that has not ended this long after its time is killed.
GRACE_SECONDS = 15
PROBE_SECONDS = 60
FIRST_KERNELS = 10
# Cases tell more than what follows them, so they may take this many times their share, up to half of what is left.
OVERDRAFT = 8

Word = str | Path


@dataclass(frozen=True)
class Result:
    status: int | None  # None if it was killed
    counts: str


@dataclass
class Report:
    file: TextIO
    verdicts: list[tuple[str, str]] = field(default_factory=list)

    def write(self, text: str) -> None:
        for stream in sys.stdout, self.file:
            print(text.rstrip(), file=stream, flush=True)

    def run(self, command: Sequence[Word], seconds: float, environment: Mapping[str, str] | None = None) -> Result:
        """Its last line is taken for its counts."""
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace",
            stdin=subprocess.DEVNULL, start_new_session=True, env={**os.environ, **(environment or {})},
        ) as child:  # fmt: skip
            status = None
            try:
                output = child.communicate(timeout=max(seconds, 0))[0]
                status = child.returncode
            except (subprocess.TimeoutExpired, KeyboardInterrupt) as stop:
                os.killpg(child.pid, signal.SIGKILL)
                output = child.communicate()[0]
                if isinstance(stop, KeyboardInterrupt):
                    self.write(output)
                    raise
        self.write(output)
        return Result(status, output.rstrip().rpartition("\n")[2] or "killed")


@dataclass(frozen=True)
class Stage:
    name: str
    weight: float
    run: Callable[[Report, float], Result]  # for at most so many seconds
    needs_all: bool = True  # else it does as much as there is time for


def run_cases(words: Sequence[Word], settings: Mapping[str, str], report: Report, seconds: float) -> Result:
    command: list[Word] = [sys.executable, "-m", "conformance", "--kvm", KVM, "--require-device", "--jobs", str(JOBS)]
    return report.run([*command, *words, "--seconds", str(seconds)], seconds + GRACE_SECONDS, settings)


def run_random(devices: Sequence[str], scratch: Path, report: Report, seconds: float) -> Result:
    """Steps, each with a seed of its own, until a fault or the end of the time."""
    deadline = time.monotonic() + seconds
    command: list[Word] = [sys.executable, "-m", "generator", "--kvm", KVM, "--require-device", "--jobs", str(JOBS)]
    command += ["--output", scratch / "shrunk", *(f"--device={device}" for device in devices)]
    done, seed, step, status = 0, 1, FIRST_KERNELS, CUT_SHORT
    while (start := time.monotonic()) < deadline:
        ended = report.run([*command, "--seed", str(seed), "--count", str(step)], deadline - start).status
        status = status if ended is None else ended
        if ended != 0:
            break
        done, seed = done + step, seed + 1
        step *= 2 if 8 * (time.monotonic() - start) < deadline - start else 1
    for path in sorted(scratch.glob("shrunk/*")):
        report.write(f"\n-- {path.name}\n{path.read_text(encoding='utf-8')}")
        status = 1
    return Result(status, f"{done} passed")


def run_benchmark(devices: Sequence[str], report: Report, seconds: float) -> Result:
    command: list[Word] = [sys.executable, "-u", BUNDLE / "tools/bundle/measure.py", *devices]
    return report.run([*command, "--seconds", str(seconds)], seconds + GRACE_SECONDS)


def plan(devices: Sequence[str], scratch: Path) -> list[Stage]:
    def cases(name: str, weight: float, words: Sequence[Word], **settings: str) -> list[Stage]:
        return [
            Stage(f"{name} on {device}", weight, partial(run_cases, [*words, "--device", device], settings))
            for device in devices
        ]

    def folders(*names: str) -> list[Word]:
        return [CASES / name for name in names]

    first = ("drivers", "warps", "blocks", "atomics", "traps", "sums", "gradients")
    rest = sorted(path for path in CASES.iterdir() if path.is_dir() and path.name not in first)
    light = ["--heavy", "never"]
    stages = [
        *cases("the compilers' known faults", 1, [*folders("drivers"), *light]),
        *cases("warps, blocks, atomics and traps", 2, [*folders("warps", "blocks", "atomics", "traps"), *light]),
        *cases("cancelling", 1, [BUNDLE / "tests/stopping", BUNDLE / "tests/gpu_model/cases", "--jobs", "1"]),
        *cases("pausing", 2, [*folders("warps", "blocks", "flow", "printing", "long"), *light], KVM_FUEL="99"),
        *cases("exact sums", 2, [*folders("sums"), *light]),
        *cases("gradients", 2, [*folders("gradients"), *light]),
        Stage("benchmark", 16 * len(devices), partial(run_benchmark, devices), needs_all=False),
        *cases("the other cases", 14, [*rest, scratch / "written", BUNDLE / "examples/saxpy.kasm", *light]),
        *cases("heavy cases", 8, [CASES, scratch / "written", "--heavy", "only"]),
        *cases("the full random walk", 1, [BUNDLE / "examples/walk.kasm"]),
    ]
    return [*stages, Stage("random kernels", 6 * len(devices), partial(run_random, devices, scratch), needs_all=False)]


def find_devices(report: Report, wanted: Sequence[str], seconds: float) -> list[str]:
    report.write("\n== devices")
    report.run([KVM, "devices"], seconds)
    found = []
    for device in wanted:
        probe: list[Word] = [KVM, BUNDLE / "tools/bench/kvmrt/one_line.kasm", "--threads", "1", "--device", device]
        if report.run(probe, seconds).status == DEVICE_ABSENT:
            report.verdicts.append(("ABSENT", device))
        else:
            found.append(device)
    return found


def verdict_of(stage: Stage, result: Result) -> str:
    if result.status == CUT_SHORT and not stage.needs_all and not result.counts.startswith("0 "):
        return "partial"
    return "UNFINISHED" if result.status in (None, CUT_SHORT) else "FAILED" if result.status else "passed"


def check(report: Report, wanted: Sequence[str], seconds: float, scratch: Path) -> None:
    start = time.monotonic()
    report.write(f"kvmrt {(BUNDLE / 'revision').read_text(encoding='utf-8').strip()} on Linux {platform.release()}")
    if shutil.which("nvidia-smi"):
        report.run(["nvidia-smi"], min(seconds, PROBE_SECONDS))
    devices = find_devices(report, wanted, min(seconds, PROBE_SECONDS))
    shutil.unpack_archive(BUNDLE / "tests/written.tar.gz", scratch / "written")
    stages = plan(devices, scratch) if devices else []
    try:
        for number, stage in enumerate(stages):
            left = max(start + seconds - time.monotonic(), 0)
            share = stage.weight / sum(later.weight for later in stages[number:])
            report.write(f"\n== {stage.name}")
            share = max(share, min(OVERDRAFT * share, 0.5)) if stage.needs_all else share
            result = stage.run(report, left * share) if left else Result(None, "not started")
            report.verdicts.append((verdict_of(stage, result), f"{stage.name}: {result.counts}"))
    finally:
        report.write(f"\n== summary, after {time.monotonic() - start:.0f} s")
        for verdict, name in report.verdicts:
            report.write(f"{verdict:11}{name}")


def main() -> int:
    parser = argparse.ArgumentParser(prog="check", description=__doc__)
    parser.add_argument("--device", action="append", help="may be repeated (default: cuda and vulkan)")
    parser.add_argument("--seconds", type=float, default=460, help="for everything (default: %(default)s)")
    parser.add_argument("--report", type=Path, default=Path("kvmrt-report.txt"), help="default: %(default)s")
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with arguments.report.open("w", encoding="utf-8") as file, tempfile.TemporaryDirectory() as scratch:
            os.environ["KVM_CACHE_DIR"] = str(Path(scratch, "cache"))
            os.environ["KVM_TEST_RESIDENT"] = str(BUNDLE / "tests/bundle/resident_kvm")
            os.environ["TMPDIR"] = scratch
            report = Report(file)
            check(report, arguments.device or ["cuda", "vulkan"], arguments.seconds, Path(scratch))
    except OSError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    print(f"the report is in {arguments.report}")
    return int(any(verdict not in ("passed", "partial") for verdict, _ in report.verdicts))


if __name__ == "__main__":
    sys.exit(main())
