"""Tests and measures kvmrt on this machine's GPUs, the most telling stage first, and writes one report."""

import argparse
import math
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

import speed
from speed import BUNDLE, KVM, Device

CASES = BUNDLE / "tests/conformance"
# Exit statuses: of kvm, and of a stage whose time has run out.
DEVICE_ABSENT, CUT_SHORT = 3, 75
# Each holds a context of some hundred MiB on the GPU.
JOBS = min(8, len(os.sched_getaffinity(0)))
# A stage that has not ended this long after its time is killed.
GRACE_SECONDS = 15
PROBE_SECONDS = 60
FIRST_KERNELS = 10
# A stage that must finish may take this many times its share, up to half of what is left.
OVERDRAFT = 8
# On a slow device, these are made small enough for so much of the whole time.
BENCHMARK_SHARE, HEAVY_SHARE, WALK_SHARE = 1 / 8, 1 / 32, 1 / 128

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
    needs_all: bool = True  # else it goes on for as long as there is time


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


def run_smaller(cases: Sequence[Path], words: Sequence[str], device: str, report: Report, seconds: float) -> Result:
    """The cases state their results only for their full size. With these arguments they must print what `cpu` does."""
    deadline = time.monotonic() + seconds
    with tempfile.TemporaryDirectory() as folder:
        for case in cases:
            try:
                printed = speed.run_kvm(case, *words, "--device", "cpu", seconds=deadline - time.monotonic()).stdout
            except subprocess.SubprocessError as error:
                report.write(describe(error))
                return Result(1, f"{case.name} does not run on cpu")
            lines = [f"module: {case}", f"args: {' '.join(words)}", *(f"stdout: {s}" for s in printed.splitlines())]
            Path(folder, case.name).write_text("".join(f"; {line}\n" for line in lines), encoding="utf-8")
        return run_cases([folder, "--device", device], {}, report, deadline - time.monotonic())


def heavy_cases() -> list[Path]:
    """Each has the constant SHRINK, which divides its work."""
    return [path for path in sorted(CASES.rglob("*.kasm")) if b"; heavy" in path.read_bytes().splitlines()]


def heavy_stages(device: Device, seconds: float) -> list[Stage]:
    def stage(name: str, weight: float, cases: Sequence[Path], shrink: int, word: str) -> Stage:
        name = f"{name} on {device.name}"
        if shrink == 1:
            return Stage(name, weight, partial(run_cases, [*cases, "--device", device.name], {}))
        return Stage(f"{name}, at 1/{shrink} of the size", weight, partial(run_smaller, cases, [word], device.name))

    shrink = device.shrink(speed.HEAVY_WALKS, HEAVY_SHARE * seconds, speed.MOST_HEAVY_SHRINK)
    fewer = device.shrink(speed.EXAMPLE_WALKS, WALK_SHARE * seconds, speed.EXAMPLE_WALKS // 2)
    return [
        stage("heavy cases", 8, heavy_cases(), shrink, f"-DSHRINK={shrink}"),
        stage("the random walk", 1, [speed.WALK], fewer, f"walkers={speed.EXAMPLE_WALKS // fewer}"),
    ]


def run_benchmark(words: Sequence[str], report: Report, seconds: float) -> Result:
    command: list[Word] = [sys.executable, "-u", BUNDLE / "tools/bundle/measure.py", *words]
    return report.run([*command, "--seconds", str(seconds)], seconds + GRACE_SECONDS)


def benchmark_stages(devices: Sequence[Device], seconds: float) -> list[Stage]:
    """Only like devices share a table, so that a slow one does not shrink a fast one's rows."""
    groups: dict[tuple[int, bool], list[str]] = {}
    for device in devices:
        shrink = device.shrink(speed.BENCHMARK_WALKS, BENCHMARK_SHARE * seconds, speed.MOST_SIDE_SHRINK, dimensions=2)
        groups.setdefault((shrink, device.is_gpu), []).append(device.name)
    return [
        Stage(
            f"benchmark on {' and '.join(names)}" + f", at 1/{shrink} of each side" * (shrink > 1),
            16 * len(names),
            partial(run_benchmark, [*names, f"--shrink={shrink}", *["--no-gpu"] * (not is_gpu)]),
        )
        for (shrink, is_gpu), names in groups.items()
    ]


def plan(devices: Sequence[Device], seconds: float, scratch: Path) -> list[Stage]:
    names = [device.name for device in devices]

    def cases(name: str, weight: float, words: Sequence[Word], **settings: str) -> list[Stage]:
        return [
            Stage(f"{name} on {device}", weight, partial(run_cases, [*words, "--device", device], settings))
            for device in names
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
        *cases("specialising", 1, [*folders("flow", "blocks", "traps"), *light], KVM_SPECIALISE_AFTER="1"),
        *benchmark_stages(devices, seconds),
        *cases("the other cases", 14, [*rest, scratch / "written", BUNDLE / "examples/saxpy.kasm", *light]),
        *(stage for device in devices for stage in heavy_stages(device, seconds)),
    ]
    return [*stages, Stage("random kernels", 6 * len(devices), partial(run_random, names, scratch), needs_all=False)]


def describe(error: subprocess.SubprocessError) -> str:
    return f"{error}\n{error.stderr}" if isinstance(error, subprocess.CalledProcessError) else str(error)


def find_devices(report: Report, wanted: Sequence[str], seconds: float) -> list[Device]:
    """One whose speed cannot be measured still gets every stage, which may show why."""
    report.write("\n== devices")
    report.run([KVM, "devices"], seconds)
    found = []
    for name in wanted:
        probe: list[Word] = [KVM, BUNDLE / "tools/bench/kvmrt/one_line.kasm", "--threads", "1", "--device", name]
        if report.run(probe, seconds).status == DEVICE_ABSENT:
            report.verdicts.append(("ABSENT", name))
            continue
        try:
            device = speed.measure_device(name, seconds)
        except subprocess.SubprocessError as error:
            report.write(describe(error))
            report.verdicts.append(("FAILED", f"measuring the speed of {name}"))
            found.append(Device(name, is_gpu=False, walks_a_second=math.inf))
            continue
        warning = "" if device.is_gpu else " is NO GPU, and"
        report.write(f"{name}{warning} makes {device.walks_a_second:.2g} walks a second")
        found.append(device)
    return found


def verdict_of(result: Result) -> str:
    return "UNFINISHED" if result.status in (None, CUT_SHORT) else "FAILED" if result.status else "passed"


def check(report: Report, wanted: Sequence[str], seconds: float, scratch: Path) -> None:
    start = time.monotonic()
    report.write(f"kvmrt {(BUNDLE / 'revision').read_text(encoding='utf-8').strip()} on Linux {platform.release()}")
    if shutil.which("nvidia-smi"):
        report.run(["nvidia-smi"], min(seconds, PROBE_SECONDS))
    devices = find_devices(report, wanted, min(seconds, PROBE_SECONDS))
    shutil.unpack_archive(BUNDLE / "tests/written.tar.gz", scratch / "written")
    stages = plan(devices, seconds, scratch) if devices else []
    try:
        for number, stage in enumerate(stages):
            left = max(start + seconds - time.monotonic(), 0)
            share = stage.weight / sum(later.weight for later in stages[number:])
            report.write(f"\n== {stage.name}")
            share = max(share, min(OVERDRAFT * share, 0.5)) if stage.needs_all else share
            result = stage.run(report, left * share) if left else Result(None, "not started")
            report.verdicts.append((verdict_of(result), f"{stage.name}: {result.counts}"))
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
    return int(any(verdict != "passed" for verdict, _ in report.verdicts))


if __name__ == "__main__":
    sys.exit(main())
