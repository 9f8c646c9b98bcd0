"""`kvm --check` beside Oclgrind's race detector, as whole processes on the same kernels."""

import array
import math
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from peers import SOURCES, Bench, BenchError, Peer, Word
from sections import Row, measure, watch


@dataclass(frozen=True)
class Problem:
    """x holds 0, 1, 2 and so on, and y starts as zeros."""

    threads: tuple[int, int]
    block: tuple[int, int]
    inputs: int
    outputs: int


PROBLEMS = {
    "saxpy": Problem((1 << 20, 1), (256, 1), 1 << 20, 1 << 20),
    "stencil": Problem((512, 512), (16, 16), 1 << 18, 1 << 18),
    "reduce": Problem((1 << 16, 1), (256, 1), 1 << 16, 1 << 8),
    "matmul": Problem((128, 128), (16, 16), 1 << 14, 1 << 14),
    "histogram": Problem((1 << 16, 1), (256, 1), 1 << 20, 1 << 16),
}
RELAXATION = Problem((1 << 16, 1), (256, 1), 1 << 16, 1 << 16)
RACE_ROWS = tuple(f"races_{name}" for name in PROBLEMS)
RACE_MEMORY_ROWS = ("races_memory",)


def our_peer(bench: Bench) -> Peer:
    return Peer("check", bench.build / "tools/kvm", ours=True)


def our_command(bench: Bench, name: str, problem: Problem) -> list[Word]:
    inputs = bench.scratch / "x.bin"
    inputs.write_bytes(array.array("f", range(problem.inputs)).tobytes())
    launch = ["--entry", name, "--threads", ",".join(map(str, problem.threads))]
    arrays = [f"x={inputs}", f"y=zeros:{problem.outputs}", "-o", f"y={bench.scratch / 'y.bin'}"]
    return [our_peer(bench).workloads, "checking/kernels.kasm", "--check", *launch, *arrays]


def oclgrind_command(bench: Bench, program: Path, name: str, dumps: bool) -> list[Word]:
    problem, simulation = PROBLEMS[name], bench.scratch / "kernel.sim"
    lines = [SOURCES / "checking/kernels.cl", name, *problem.threads, 1, *problem.block, 1]
    lines.append(f"<size={4 * problem.inputs} range=0:1:{problem.inputs - 1}>")
    lines.append(f"<size={4 * problem.outputs} fill=0{' dump' * dumps}>")
    simulation.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    log = bench.scratch / "oclgrind.log"
    return [program, "--data-races", "--num-threads", str(bench.threads), "--log", log, simulation]


def compare_answers(bench: Bench, oclgrind: Peer, name: str) -> None:
    """Oclgrind prints six digits."""
    bench.run(our_peer(bench), our_command(bench, name, PROBLEMS[name]))
    ours = array.array("f", (bench.scratch / "y.bin").read_bytes())
    theirs = re.findall(
        r"y\[\d+\] = (\S+)", bench.run(oclgrind, oclgrind_command(bench, oclgrind.workloads, name, True))
    )
    if findings := (bench.scratch / "oclgrind.log").read_text(encoding="utf-8").strip():
        raise BenchError(f"oclgrind finds fault with {name}: {findings[:500]}")
    if len(ours) != len(theirs) or not all(map(partial(math.isclose, rel_tol=1e-4), ours, map(float, theirs))):
        raise BenchError(f"kvm and oclgrind give different answers for {name}")


def checked_ms(bench: Bench, name: str, peer: Peer) -> float:
    command = (
        our_command(bench, name, PROBLEMS[name]) if peer.ours else oclgrind_command(bench, peer.workloads, name, False)
    )
    return watch(bench, peer, command).wall_ms


def measure_races(bench: Bench, rows: Sequence[str]) -> list[Row]:
    if not (program := shutil.which("oclgrind-kernel")):
        bench.skipped["oclgrind"] = "oclgrind-kernel is not on the PATH"
        return []
    oclgrind, measured = Peer("oclgrind", Path(program)), []
    for row in rows:
        name = row.removeprefix("races_")
        compare_answers(bench, oclgrind, name)
        measured.append(measure(bench, row, "ms", [oclgrind, our_peer(bench)], partial(checked_ms, bench, name)))
    return measured


def peak_mib(bench: Bench, peer: Peer) -> float:
    rounds = 1000 if peer.ours else 10
    return watch(bench, peer, [*our_command(bench, "relax", RELAXATION), f"rounds={rounds}"]).peak_mib


def measure_race_memory(bench: Bench, rows: Sequence[str]) -> list[Row]:
    """The peak memory with a hundred times the accesses to the same arrays."""
    program = our_peer(bench).workloads
    peers = [Peer("10 rounds", program), Peer("1000 rounds", program, ours=True)]
    return [measure(bench, row, "MiB", peers, partial(peak_mib, bench)) for row in rows]
