"""The kernels in glsl/, imported, beside their kasm twins on the same device and beside lavapipe running them."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from peers import SOURCES, Bench, BenchError, Peer, execute
from sections import Row, measure, workload_ms

ITEMS = 1 << 24
GRID = IMAGE = 2048
MATRIX = 1024
BODIES = 8192
NO_DEVICE = "ended with status 77"


@dataclass(frozen=True)
class Dispatch:
    """A workload of sizes.h, as lavapipe is given it."""

    groups: str
    lengths: tuple[int, ...]  # in the order of their bindings
    push: bytes = b""
    count: int = 1


DISPATCHES = {
    "saxpy": Dispatch(f"{ITEMS // 256}", (ITEMS, ITEMS), struct.pack("<f", 2.5)),
    "reduce": Dispatch(f"{ITEMS // 256 // 64}", (ITEMS, 1)),
    "stencil": Dispatch(f"{GRID // 256},{GRID}", (GRID * GRID,) * 2, struct.pack("<I", GRID), count=20),
    "matmul": Dispatch(f"{MATRIX // 64},{MATRIX // 64}", (MATRIX * MATRIX,) * 3, struct.pack("<I", MATRIX)),
    "mandelbrot": Dispatch(f"{IMAGE // 16},{IMAGE // 16}", (IMAGE * IMAGE,), struct.pack("<fII", 3 / IMAGE, 256, IMAGE)),
    "nbody": Dispatch(f"{BODIES // 256}", (4 * BODIES, 3 * BODIES)),
    "histogram": Dispatch(f"{ITEMS // 256}", (ITEMS, 256)),
    "hist_private": Dispatch(f"{ITEMS // 256 // 64}", (ITEMS, 256)),
}
IMPORTED_ROWS = tuple(f"glsl_{name}" for name in DISPATCHES)


def prepare_dispatch(folder: Path, name: str) -> list[str | Path]:
    """The arguments of the shader tests' own dispatcher. Arrays hold floats from 1 to 2, with evenly spread low bytes."""
    dispatch, shader, push = DISPATCHES[name], folder / "shader.spv", folder / "push"
    execute(["glslc", "--target-env=vulkan1.2", "-O", f"glsl/{name}.comp", "-o", shader])
    push.write_bytes(dispatch.push)
    pattern = struct.pack("<4096I", *(0x3F800000 | i * 2654435761 >> 9 & 0x7FFFFF for i in range(4096)))
    arrays = [folder / f"binding{k}" for k in range(len(dispatch.lengths))]
    for array, length in zip(arrays, dispatch.lengths, strict=True):
        array.write_bytes((pattern * (length // 4096 + 1))[: 4 * length])
    return [shader, dispatch.groups, "2", push, *arrays]


def find_lavapipe(bench: Bench) -> list[Peer]:
    program = bench.compile("cc", "dispatch", SOURCES.parents[1] / "tests/shaders/reference.c", "-lvulkan")
    peer = Peer("lavapipe", program, environment={"LP_NUM_THREADS": str(bench.threads)})
    try:
        bench.run(peer, [program, *prepare_dispatch(bench.scratch, "reduce")])
    except BenchError as error:
        if NO_DEVICE not in str(error):
            raise
        bench.skipped["lavapipe"] = "there is no software Vulkan device"
        return []
    return [peer]


def time_ms(bench: Bench, name: str, answer: Path, dispatch: Sequence[str | Path], peer: Peer) -> float:
    if peer.ours:
        return workload_ms(bench, name, answer, peer)
    return 1000 * DISPATCHES[name].count * float(bench.run(peer, [peer.workloads, *dispatch]))


def measure_imported(bench: Bench, rows: Sequence[str]) -> list[Row]:
    twins = [peer for peer in bench.peers if peer.ours]
    shaders = [replace(peer, name=f"{peer.name} glsl", environment={"BENCH_SHADERS": "1"}) for peer in twins]
    peers = [*find_lavapipe(bench), *twins, *shaders]
    reference, answer, measured = bench.reference(), bench.scratch / "answer", []
    for row in rows:
        name = row.removeprefix("glsl_")
        bench.run(reference, bench.command(reference, reference.workloads, "save", name, answer))
        take = partial(time_ms, bench, name, answer, prepare_dispatch(bench.scratch, name))
        taken = measure(bench, row, "ms", peers, take)
        ratios = {
            f"{shader.name} / {rival}": taken.medians[shader.name] / taken.medians[other]
            for twin, shader in zip(twins, shaders, strict=True)
            for rival, other in (("kasm", twin.name), ("lavapipe", "lavapipe"))
            if other in taken.medians
        }
        measured.append(replace(taken, ratios=ratios))
    return measured
