"""Times the further kernels of `./dev bench gpu_code` on a GPU, beside their twins in CUDA C. Answers must agree."""

import json
import math
import random
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from peers import SOURCES, Bench, BenchError, Peer, Word
from sections import Row, measure

LAUNCHES = 20
SIZE = 2048
# An input repeats after this many elements, which no row's length divides.
PERIOD = 4099
SAMPLES = 2000
# Rounding decides a few pixels at the edges of the ray tracer's spheres.
MOST_DIFFERING = 0.01
CODES = {"u8": "B", "u32": "I", "f16": "e", "f32": "f", "f64": "d"}
ORDINARY, STRIDES = "ordinary/kernels.kasm", "compiled/strides.kasm"


@dataclass(frozen=True)
class Array:
    scalar: str
    shape: Sequence[int]
    ranges: Sequence[tuple[float, float]] = ((0, 1),)  # of each component
    is_written: bool = False
    step: int = 0  # not 0: it counts up by this

    def declaration(self) -> str:
        vector = f"x{len(self.ranges)}" * (len(self.ranges) > 1)
        return f"{'inout' if self.is_written else 'in'} {self.scalar}{vector}[{',' * (len(self.shape) - 1)}]"

    def content(self, draw: random.Random) -> bytes:
        count, code = math.prod(self.shape), CODES[self.scalar]
        if self.step:
            return struct.pack(f"{count}{code}", *range(0, count * self.step, self.step))
        kind = float if self.scalar[0] == "f" else int
        values = [kind(draw.uniform(*limits)) for _ in range(PERIOD) for limits in self.ranges]
        tile = struct.pack(f"{len(values)}{code}", *values)
        return (tile * (count // PERIOD + 1))[: count * len(tile) // PERIOD]


def floats(*shape: int) -> Array:
    return Array("f32", shape)


def output(*shape: int, scalar: str = "f32", components: int = 1) -> Array:
    return Array(scalar, shape, [(0, 0)] * components, is_written=True)


@dataclass(frozen=True)
class Kernel:
    file: str
    threads: Sequence[int]
    block: Sequence[int]
    arguments: Sequence[Array | float]  # the last is compared
    sizes: Sequence[int]  # the twin's further arguments
    entry: str | None = None  # ours, if not the twin's name


def kernels(n: int = SIZE) -> dict[str, Kernel]:
    """`n` is a multiple of 64."""
    square, rows, cube, groups = n * n, n * n // 16, n // 8, n // 16
    matrices = [floats(n, n), floats(n, n), output(n, n)]
    pixels = [Array("u8", (n, n), [(0, 255)] * 4), output(n, n, scalar="u8", components=4)]
    sparse = [Array("u32", [rows + 1], step=32), Array("u32", [32 * rows], [(0, rows - 1)]), floats(32 * rows)]
    weights = [Array("u8", (n, groups, 16), [(0, 255)]), Array("f16", (n, groups)), floats(32 * groups)]
    scene = [
        Array("f32", [24], ranges) for ranges in ([(-4, 4), (-1, 2), (5, 11), (0.3, 0.8)], [(0, 1)] * 3, [(0, 0.4)] * 2)
    ]
    particles = Array("f32", [square // 4], [(0, 62.9)] * 3 + [(0, 1)])
    options: list[Array | float] = [
        0.02,
        0.3,
        *(Array("f32", [square], [limits]) for limits in ((5, 30), (5, 30), (0.25, 10))),
    ]
    volume = [Array("f64", [cube] * 3), output(cube, cube, cube, scalar="f64")]
    return {
        "matmul_tiles": Kernel(ORDINARY, (n, n), (16, 16), matrices, [n] * 3, "matmul"),
        "matmul_regs": Kernel(ORDINARY, (n // 4, n // 4), (16, 16), matrices, [n] * 2),
        "tree_pass": Kernel(ORDINARY, [2 * square], [256], [floats(4 * square), output(square // 128)], [4 * square]),
        "spmv": Kernel(ORDINARY, [32 * rows], [128], [*sparse, floats(rows), output(rows)], [rows]),
        "softmax": Kernel(ORDINARY, [256 * n], [256], matrices[1:], [n]),
        "q4_matvec": Kernel(ORDINARY, (32, n), (32, 4), [*weights, output(n)], [groups]),
        "ray_tracer": Kernel(ORDINARY, (n, n // 2), (16, 8), [*scene, output(n // 2, n, components=3)], [24, n, n // 2]),
        "generation": Kernel(ORDINARY, (n, n), (32, 8), [Array("u8", (n, n), [(0, 1.5)]), output(n, n, scalar="u8")], [n] * 2),
        "blur_across": Kernel(ORDINARY, (n, n), (32, 8), pixels, [n] * 2),
        "blur_down": Kernel(ORDINARY, (n, n), (32, 8), pixels, [n] * 2),
        "deposit": Kernel(ORDINARY, [square // 4], [256], [particles, output(64, 64, 64)], [square // 4, 64, 64]),
        "transpose": Kernel(ORDINARY, (n, n // 4), (32, 8), matrices[1:], [n] * 2),
        "black_scholes": Kernel(ORDINARY, [square], [256], [*options, output(square), output(square)], [square]),
        "diffuse": Kernel(ORDINARY, [cube - 2] * 3, (32, 4, 2), volume, [cube] * 3),
        "grid_stride": Kernel(STRIDES, [rows], [256], [floats(4 * square), output(rows)], [4 * square]),
        "block_stride": Kernel(STRIDES, [256 * n], [256], [floats(n, 4 * n), output(n)], [4 * n]),
        "columns": Kernel(STRIDES, [4 * n], [256], [floats(n, 4 * n), floats(n), output(4 * n)], [n, 4 * n]),
    }  # fmt: skip


def launch_ms(bench: Bench, peer: Peer, *words: Word) -> dict[str, float]:
    """Runs kvm, and gives each kernel's mean time."""
    command = [bench.build / "tools/kvm", *words, "--device", peer.device, "--time", "--json"]
    report = bench.run(peer, ["sh", "-c", 'exec "$@" 2>&1', "-", *command]).splitlines()[-1]
    return {kernel["name"]: kernel["run_ns"] / kernel["launches"] / 1e6 for kernel in json.loads(report)["kernels"]}


def joined(numbers: Sequence[int], between: str = ",") -> str:
    return between.join(map(str, numbers))


def our_ms(bench: Bench, peer: Peer, name: str, kernel: Kernel, launches: int) -> float:
    params, words = [], []
    for k, argument in enumerate(kernel.arguments):
        params.append(f"a{k}: {argument.declaration() if isinstance(argument, Array) else 'f32'}")
        words.append(
            f"a{k}={bench.scratch}/{k}.bin:{joined(argument.shape, 'x')}"
            if isinstance(argument, Array)
            else f"a{k}={argument}"
        )
        if isinstance(argument, Array) and argument.is_written:
            words += ["-o", f"a{k}={bench.scratch}/{'result' if k == len(kernel.arguments) - 1 else 'unused'}.bin"]
    entry, program = kernel.entry or name, bench.scratch / "timed.kasm"
    call = f"{entry}({', '.join(f'a{k}' for k in range(len(params)))}) threads {joined(kernel.threads)}"
    source = (
        f'include "{kernel.file}"\nhost main({", ".join(params)})\nfor i in 0, {launches}\nlaunch {call}\nend\nend\n'
    )
    program.write_text(source, encoding="utf-8")
    return launch_ms(bench, peer, program, "-I", SOURCES, *words)[entry]


def twin_ms(bench: Bench, peer: Peer, name: str, kernel: Kernel, launches: int) -> float:
    blocks = [-(-threads // size) for threads, size in zip(kernel.threads, kernel.block, strict=True)]
    words = [f"a:{bench.scratch}/{k}.bin" if isinstance(a, Array) else f"f:{a}" for k, a in enumerate(kernel.arguments)]
    command: list[Word] = [
        bench.build / "tests/bundle/cuda_twin",
        Path(peer.device).with_stem("twins"),
        name,
        str(launches),
    ]
    command += [joined(blocks), joined(kernel.block), bench.scratch / "result.bin"]
    return float(bench.run(peer, [*command, *words, *(f"i:{size}" for size in kernel.sizes)]))


def sample(path: Path, array: Array) -> list[float]:
    content, code = path.read_bytes(), CODES[array.scalar]
    size, draw = struct.calcsize(code), random.Random(2)
    return [struct.unpack_from(code, content, size * draw.randrange(len(content) // size))[0] for _ in range(SAMPLES)]


def measure_kernel(bench: Bench, name: str, n: int = SIZE, launches: int = LAUNCHES) -> list[Row]:
    kernel, draw = kernels(n)[name], random.Random(1)
    arrays = {k: argument for k, argument in enumerate(kernel.arguments) if isinstance(argument, Array)}
    for k, array in arrays.items():
        (bench.scratch / f"{k}.bin").write_bytes(array.content(draw))
    answers: dict[str, list[float]] = {}

    def take(peer: Peer) -> float:
        milliseconds = (our_ms if peer.ours else twin_ms)(bench, peer, name, kernel, launches)
        answers[peer.name] = sample(bench.scratch / "result.bin", arrays[max(arrays)])
        first, expected = next(iter(answers.items()))
        scale = max(map(abs, expected))
        pairs = zip(answers[peer.name], expected, strict=True)
        differing = sum(not math.isclose(got, wanted, rel_tol=1e-3, abs_tol=1e-4 * scale) for got, wanted in pairs)
        if not scale or differing > MOST_DIFFERING * SAMPLES:
            raise BenchError(
                f"{name} is all zeros, or differs on {peer.name} from {first} in {differing} of {SAMPLES} samples"
            )
        return milliseconds

    return [measure(bench, name, "ms", bench.peers, take)]
