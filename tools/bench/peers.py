"""Builds the programs that the benchmark compares, and runs them."""

import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

SOURCES = Path(__file__).resolve().parent

# -fno-math-errno changes no value; without it sqrtf stops a loop from vectorising.
C_FLAGS = ["-O3", "-march=native", "-fno-math-errno"]
if platform.machine() == "x86_64":
    C_FLAGS.append("-mprefer-vector-width=512")

# The first row whose feature the CPU has gives the single and the double-pumped width.
ISPC_TARGETS = {
    "avx512bw": ("avx512skx-i32x16", "avx512skx-i16x32"),
    "avx2": ("avx2-i32x8", "avx2-i32x16"),
    "sse4_2": ("sse4-i32x4", "sse4-i32x8"),
    "asimd": ("neon-i32x4", "neon-i32x8"),
}
FAMILIES = ("gcc", "clang", "ispc", "pocl", "taichi")
# Taichi's version check, which also reports on the machine, is its only use of the network.
TAICHI_ENVIRONMENT = {"TI_SKIP_VERSION_CHECK": "ON", "ENABLE_TAICHI_HEADER_PRINT": "False"}

Word = str | Path


class BenchError(Exception):
    """A build or a run failed, or an answer was wrong."""


class AbsentError(Exception):
    """This machine lacks what a peer needs."""


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def execute(command: Sequence[Word], environment: Mapping[str, str] | None = None, text: str = "") -> str:
    """Gives `text` to a program, and returns what it prints."""
    try:
        done = subprocess.run(
            command,
            cwd=SOURCES,
            env={**os.environ, **(environment or {})},
            input=text,
            capture_output=True,
            text=True,
            check=False,
        )
    except OSError as error:
        raise BenchError(f"cannot run {command[0]}: {error.strerror}") from error
    if done.returncode != 0:
        words = " ".join(map(str, command))
        raise BenchError(f"{words} ended with status {done.returncode}\n{done.stdout}{done.stderr}".rstrip())
    return done.stdout


def cpu_fact(*names: str) -> str:
    """The first of these fields of /proc/cpuinfo, or nothing."""
    for line in Path("/proc/cpuinfo").read_text(encoding="utf-8").splitlines():
        name, _, value = line.partition(":")
        if name.strip() in names:
            return value.strip()
    return ""


def newest(compiler: str) -> str:
    """The highest numbered version on the PATH, such as clang-19, else the plain name."""
    found = [path.name for folder in os.get_exec_path() for path in Path(folder).glob(f"{compiler}-[0-9]*")]
    versions = [int(number) for name in found if (number := name.removeprefix(f"{compiler}-")).isdigit()]
    return f"{compiler}-{max(versions)}" if versions else compiler


def taichi_python() -> Path:
    """A Python that has Taichi, to be run with TAICHI_ENVIRONMENT."""
    if not os.environ.get("TAICHI_PYTHON"):
        raise AbsentError("$TAICHI_PYTHON is not set")
    python = Path(shutil.which(os.environ["TAICHI_PYTHON"]) or os.environ["TAICHI_PYTHON"]).absolute()
    try:
        execute([python, "-c", "import taichi"], TAICHI_ENVIRONMENT)
    except BenchError as error:
        raise AbsentError(f"{python} cannot import taichi") from error
    return python


@dataclass(frozen=True)
class Peer:
    name: str
    workloads: Path
    overheads: Path | None = None
    device: str = "cpu"
    ours: bool = False
    environment: Mapping[str, str] = field(default_factory=dict)
    launcher: Sequence[Word] = ()  # the words before its program
    threads: int | None = None  # if not the run's


@dataclass
class Bench:
    """One run's settings, and its peers."""

    build: Path
    scratch: Path
    threads: int
    rounds: int
    peers: list[Peer] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)

    def run(self, peer: Peer, command: Sequence[Word], cache: Path | None = None) -> str:
        """Runs a peer's program, with this run's cache unless it is given another."""
        cache = cache or self.scratch / "cache"
        environment = {
            "KVM_CACHE_DIR": str(cache / "kvmrt"),
            "POCL_CACHE_DIR": str(cache / "pocl"),
            "TI_OFFLINE_CACHE_FILE_PATH": str(cache / "taichi"),
            "OMP_NUM_THREADS": str(self.threads),
            "POCL_MAX_PTHREAD_COUNT": str(self.threads),
            "POCL_CPU_MAX_CU_COUNT": str(self.threads),
        }
        return execute(command, {**environment, **peer.environment})

    def command(self, peer: Peer, program: Path, *arguments: Word) -> list[Word]:
        return [*peer.launcher, program, peer.device, str(peer.threads or self.threads), *arguments]

    def add_devices(self, devices: Sequence[str]) -> None:
        programs = [f"tools/bench/{name}" for name in ("workloads", "overheads", "stopwatch")]
        execute(["ninja", "-C", self.build, "tools/kvm", *programs])
        workloads, overheads = (self.build / program for program in programs[:2])
        self.peers += [Peer(device, workloads, overheads, device, ours=True) for device in devices]

    def add_family(self, family: str) -> None:
        builders = {"ispc": self.ispc_peers, "pocl": self.pocl_peers, "taichi": self.taichi_peers}
        try:
            self.peers += builders.get(family, partial(self.c_peers, family))()
        except AbsentError as reason:
            self.skipped[family] = str(reason)

    def compile(self, compiler: str, name: str, *arguments: Word) -> Path:
        program = self.scratch / name
        execute([compiler, *C_FLAGS, "-o", program, *arguments, "-lm"])
        return program

    def require(self, compiler: str, what: str, header: str, flag: str) -> None:
        if not shutil.which(compiler):
            raise AbsentError(f"{compiler} is not on the PATH")
        source = f"#include <{header}>\nint main(void) {{ return 0; }}\n"
        try:
            execute([compiler, "-xc", "-", flag, "-o", self.scratch / "probe"], text=source)
        except BenchError as error:
            raise AbsentError(f"{compiler} finds no {what}") from error

    def reference(self) -> Peer:
        """Plain C on one thread, with no fused or reordered arithmetic."""
        sources = ("workloads.c", "in_place.c", "c/peer.c")
        return Peer("reference", self.compile("cc", "reference", "-ffp-contract=off", *sources))

    def openmp_peer(self, compiler: str, name: str, *arguments: Word) -> Peer:
        self.require(compiler, "OpenMP", "omp.h", "-fopenmp")
        program = self.compile(compiler, name, "-fopenmp", "workloads.c", "in_place.c", *arguments)
        return Peer(name, program, environment={"OMP_PROC_BIND": "true"})

    def c_peers(self, family: str) -> Iterator[Peer]:
        compiler = newest(family)
        yield self.openmp_peer(compiler, compiler, "c/peer.c")

    def ispc_peers(self) -> Iterator[Peer]:
        ispc = shutil.which(os.environ.get("ISPC", "ispc"))
        if not ispc:
            raise AbsentError("ispc is neither at $ISPC nor on the PATH")
        features = cpu_fact("flags", "Features").split()
        targets = next((row for feature, row in ISPC_TARGETS.items() if feature in features), None)
        if not targets:
            raise AbsentError("no ISPC target is listed for this CPU")
        code, header = self.scratch / "kernels.o", self.scratch / "kernels.h"
        for target in targets:
            flags = ["-O3", "--pic", "--wno-perf", f"--target={target}"]
            execute([Path(ispc).absolute(), *flags, "ispc/kernels.ispc", "-o", code, "-h", header])
            name = f"ispc-x{target.rpartition('x')[2]}"
            yield self.openmp_peer("cc", name, "-include", header, "ispc/peer.c", code)

    def pocl_peers(self) -> Iterator[Peer]:
        self.require("cc", "OpenCL headers and loader", "CL/cl.h", "-lOpenCL")
        workloads, overheads = (
            self.compile("cc", f"pocl-{driver}", f"{driver}.c", "opencl/peer.c", "-lOpenCL")
            for driver in ("workloads", "overheads")
        )
        peer = Peer("pocl", workloads, overheads)
        try:
            self.run(peer, self.command(peer, overheads, "first"))
        except BenchError as error:
            if "PoCL is not installed" in str(error):
                raise AbsentError("PoCL is not installed") from error
            raise
        yield peer

    def taichi_peers(self) -> Iterator[Peer]:
        launcher = (taichi_python(), "-B", "taichi_lang/taichi_peer.py")
        sources = ("workloads.c", "in_place.c", "taichi_lang/bridge.c")
        library = self.compile("cc", "taichi.so", "-shared", "-fPIC", *sources)
        yield Peer("taichi", library, environment=TAICHI_ENVIRONMENT, launcher=launcher)
