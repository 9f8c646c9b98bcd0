"""Runs the conformance suite, random kernels and the benchmark on this machine's GPUs, and writes one report."""

import argparse
import os
import platform
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TextIO

BUNDLE = Path(__file__).resolve().parents[2]
KVM = BUNDLE / "tools/kvm"
DEVICE_ABSENT = 3
# Each holds a context of some hundred MiB on the GPU.
JOBS = min(8, len(os.sched_getaffinity(0)))
KERNELS_A_STEP = 20 * JOBS
MAX_KERNELS = 5000
# Shares of the time.
BENCHMARK_SHARE, GENERATOR_SHARE = 0.3, 0.15

Word = str | Path


@dataclass
class Report:
    file: TextIO
    verdicts: list[tuple[str, str]] = field(default_factory=list)

    def write(self, text: str) -> None:
        for stream in sys.stdout, self.file:
            print(text.rstrip(), file=stream, flush=True)

    def run(self, command: Sequence[Word], deadline: float) -> int | None:
        """The exit status; None if time ran out."""
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace",
            stdin=subprocess.DEVNULL, start_new_session=True,
        ) as child:  # fmt: skip
            try:
                self.write(child.communicate(timeout=max(deadline - time.monotonic(), 0))[0])
            except (subprocess.TimeoutExpired, KeyboardInterrupt) as stop:
                os.killpg(child.pid, signal.SIGKILL)
                self.write(child.communicate()[0])
                if isinstance(stop, KeyboardInterrupt):
                    raise
                return None
            return child.returncode

    def stage(self, name: str, command: Sequence[Word], deadline: float) -> None:
        self.write(f"\n== {name}")
        status = self.run(command, deadline)
        self.verdicts.append((name, "UNFINISHED" if status is None else "FAILED" if status else "passed"))


def find_devices(report: Report, wanted: Sequence[str], deadline: float) -> list[str]:
    report.write("\n== devices")
    report.run([KVM, "devices"], deadline)
    found = []
    for device in wanted:
        probe: list[Word] = [KVM, BUNDLE / "tools/bench/kvmrt/one_line.kasm", "--threads", "1", "--device", device]
        if report.run(probe, deadline) == DEVICE_ABSENT:
            report.verdicts.append((device, "ABSENT"))
        else:
            found.append(device)
    return found


def check_suite(report: Report, device: str, written: Path, deadline: float) -> None:
    cases = [BUNDLE / "tests/conformance", written]
    options: list[Word] = ["--kvm", KVM, "--device", device, "--require-device", "--jobs", str(JOBS)]
    command: list[Word] = [sys.executable, "-m", "conformance", *cases, "--examples", BUNDLE / "examples", *options]
    report.stage(f"conformance on {device}", command, deadline)


def check_random_kernels(report: Report, devices: Sequence[str], scratch: Path, deadline: float) -> None:
    """As many as there is time for."""
    report.write("\n== random kernels")
    command: list[Word] = [sys.executable, "-m", "generator", "--kvm", KVM, "--require-device", "--seed", "1"]
    command += ["--jobs", str(JOBS), "--output", scratch / "shrunk", *(f"--device={device}" for device in devices)]
    done = 0
    status: int | None = 0
    while status == 0 and done < MAX_KERNELS:
        count = min(KERNELS_A_STEP, MAX_KERNELS - done)
        status = report.run([*command, "--first", str(done), "--count", str(count)], deadline)
        done += count if status == 0 else 0
    shrunk = sorted(scratch.glob("shrunk/*"))
    for path in shrunk:
        report.write(f"\n-- {path.name}\n{path.read_text(encoding='utf-8')}")
    verdict = "FAILED" if status or shrunk else "passed" if done else "UNFINISHED"
    report.verdicts.append((f"{done} random kernels on {' and '.join(devices)}", verdict))


def check(report: Report, wanted: Sequence[str], seconds: float, scratch: Path) -> None:
    start = time.monotonic()
    end = start + seconds
    report.write(f"kvmrt {(BUNDLE / 'revision').read_text(encoding='utf-8').strip()} on Linux {platform.release()}")
    if shutil.which("nvidia-smi"):
        report.run(["nvidia-smi"], end)
    devices = find_devices(report, wanted, end)
    shutil.unpack_archive(BUNDLE / "tests/written.tar.gz", scratch / "written")
    suites_end = end - seconds * (BENCHMARK_SHARE + GENERATOR_SHARE)
    for number, device in enumerate(devices):
        now = time.monotonic()
        check_suite(report, device, scratch / "written", now + (suites_end - now) / (len(devices) - number))
    if devices:
        benchmark: list[Word] = [sys.executable, "-u", BUNDLE / "tools/bundle/measure.py", *devices]
        report.stage("benchmark", benchmark, end - seconds * GENERATOR_SHARE)
        check_random_kernels(report, devices, scratch, end)
    report.write(f"\n== summary, after {time.monotonic() - start:.0f} s")
    for name, verdict in report.verdicts:
        report.write(f"{verdict:11}{name}")


def main() -> int:
    parser = argparse.ArgumentParser(prog="check", description=__doc__)
    parser.add_argument("--device", action="append", help="may be repeated (default: cuda and vulkan)")
    parser.add_argument("--seconds", type=float, default=460, help="for everything (default: %(default)s)")
    parser.add_argument("--report", type=Path, default=Path("kvmrt-report.txt"), help="default: %(default)s")
    arguments = parser.parse_args()
    try:
        with arguments.report.open("w", encoding="utf-8") as file, tempfile.TemporaryDirectory() as scratch:
            os.environ["KVM_CACHE_DIR"] = str(Path(scratch, "cache"))
            os.environ["TMPDIR"] = scratch
            report = Report(file)
            check(report, arguments.device or ["cuda", "vulkan"], arguments.seconds, Path(scratch))
    except OSError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    print(f"the report is in {arguments.report}")
    return int(any(verdict != "passed" for _, verdict in report.verdicts))


if __name__ == "__main__":
    sys.exit(main())
