"""What NVIDIA's and AMD's compilers make of our kernels, beside hand-written CUDA C and GLSL. It needs no GPU.

Our kernels are made `fast`, keep their bounds checks, and are in the variant that the launch below picks. The figures
are counts of instructions, not times. hot_loops.py says how a trip is found.
"""

import re
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from hot_loops import Listing, Trip, Work, hot_loop, parse_amd, parse_nvidia, whole_thread
from nvidia import ARCHITECTURE, assemble, has_toolkit
from peers import SOURCES, Bench, BenchError, Word, execute, note
from sections import WORKLOADS, Row

AMD_GPU = "navi21"
RADV_DRIVERS = Path("/usr/share/vulkan/icd.d")
GLSLC = ["glslc", "-fshader-stage=compute", "--target-env=vulkan1.2", "-O"]


@dataclass(frozen=True)
class Kernel:
    file: str
    launch: str  # its threads, then each argument's shape or value
    loops: Sequence[Work] = ()  # what one trip of each hot loop does; their counts are added
    thread: Work | None = None  # or, if it has none, what a whole thread does
    entry: str | None = None  # if not the row's name


def own(name: str) -> str:
    return f"kvmrt/{name}.kasm"


ORDINARY, STRIDES = "ordinary/kernels.kasm", "compiled/strides.kasm"
TILE = {"load": 8, "barrier": 2, "fma": 256}
SUM = {"load": 1, "add": 1}
BLUR = {"load": 9, "store": 1}
KERNELS = {
    "saxpy": Kernel(own("saxpy"), "16777216 0 16777216 16777216", thread={"load": 2, "store": 1}),
    "reduce": Kernel(own("reduce"), "262144 16777216 1", [{"load": 1}]),
    "stencil": Kernel(own("stencil"), "2048x2048 2048x2048 2048x2048", thread={"load": 3, "add": 4, "store": 1}),
    "matmul": Kernel(own("matmul"), "256x256 1024x1024 1024x1024 1024x1024", [TILE]),
    "mandelbrot": Kernel(own("mandelbrot"), "2048x2048 0 256 2048x2048", [{"compare": 1, "fma": 3}]),
    "nbody": Kernel(own("nbody"), "8192 4x8192 3x8192", [{"root": 1}]),
    "histogram": Kernel(own("histogram"), "16777216 16777216 256", thread={"load": 1, "atomic": 1}),
    "hist_private": Kernel(own("hist_private"), "262144 16777216 256", [{"load": 1, "shared_atomic": 1}]),
    "walk": Kernel(own("walk"), "100000 1 1000 1", [{"random": 1}]),
    "matmul_tiles": Kernel(
        ORDINARY, "1024x1024 1024x1024 1024x1024 1024x1024", [{"load": 2, "barrier": 2, "fma": 16}], entry="matmul"
    ),
    "matmul_regs": Kernel(ORDINARY, "256x256 1024x1024 1024x1024 1024x1024", [TILE]),
    "tree_pass": Kernel(ORDINARY, "8388608 16777216 32768", thread={"load": 2, "add": 9, "barrier": 9, "store": 1}),
    "spmv": Kernel(ORDINARY, "8388608 262145 8388608 8388608 262144 262144", [{"load": 3, "fma": 1}]),
    "softmax": Kernel(
        ORDINARY,
        "1048576 4096x1024 4096x1024",
        [{"load": 1, "max": 1}, {"load": 1, "exp": 1, "store": 1}, {"load": 1, "store": 1}],
    ),
    "q4_matvec": Kernel(ORDINARY, "32x8192 8192x128x16 8192x128 4096 8192", [{"load": 4}]),
    "ray_tracer": Kernel(ORDINARY, "1024x768 24 24 24 768x1024", [{"root": 1}]),
    "generation": Kernel(ORDINARY, "2048x2048 2048x2048 2048x2048", thread={"load": 9, "store": 1}),
    "blur_across": Kernel(ORDINARY, "1920x1080 1080x1920 1080x1920", thread=BLUR),
    "blur_down": Kernel(ORDINARY, "1920x1080 1080x1920 1080x1920", thread=BLUR),
    "deposit": Kernel(ORDINARY, "1048576 1048576 64x64x64", thread={"load": 1, "atomic": 8}),
    "transpose": Kernel(ORDINARY, "4000x1000 4000x4000 4000x4000", thread={"load": 4, "barrier": 1, "store": 4}),
    "black_scholes": Kernel(ORDINARY, "2097152 0 0" + " 2097152" * 5, thread={"load": 3, "store": 2}),
    "diffuse": Kernel(ORDINARY, "190x190x190 192x192x192 192x192x192", thread={"load": 6, "store": 1}),
    "grid_stride": Kernel(STRIDES, "270336 268435456 270336", [SUM]),
    "block_stride": Kernel(STRIDES, "4194304 16384x16384 16384", [SUM]),
    "columns": Kernel(STRIDES, "1024 65536x1024 65536 1024", [{"load": 1, "fma": 1}]),
}
SASS_ROWS = tuple(f"sass_{name}" for name in KERNELS)
RADV_ROWS = tuple(f"radv_{name}" for name in KERNELS)


@dataclass(frozen=True)
class Compiled:
    listing: Listing
    registers: int
    spills: int


def write_our_code(bench: Bench, name: str, language: str, output: Path) -> list[str]:
    """Returns the words of the variant."""
    kernel, program = KERNELS[name], bench.build / "tools/bench/launch_code"
    return execute([program, language, output, kernel.file, kernel.entry or name, *kernel.launch.split()]).split()


def with_ptxas(ptx: Path, entry: str) -> Compiled:
    resources = assemble(ptx, entry, "-e", entry)
    listing = parse_nvidia(execute(["nvdisasm", "-c", ptx.with_suffix(".cubin")]))
    return Compiled(listing, resources.registers, resources.spills)


def our_sass(bench: Bench, name: str) -> tuple[list[str], Compiled]:
    ptx = bench.scratch / f"{name}.ptx"
    return write_our_code(bench, name, "ptx", ptx), with_ptxas(ptx, f"kvm_{KERNELS[name].entry or name}")


def twin_sass(bench: Bench, name: str) -> Compiled:
    source = Path("cuda/kernels.cu" if name in WORKLOADS else "compiled/twins.cu")
    ptx = bench.scratch / f"fast_{source.stem}.ptx"
    if not ptx.exists():
        execute(["nvcc", "-O3", "--use_fast_math", f"-arch={ARCHITECTURE}", "-ptx", source, "-o", ptx])
    return with_ptxas(ptx, name)


def radv_driver() -> Path | None:
    return next(RADV_DRIVERS.glob("radeon_icd.*json"), None)


def with_radv(bench: Bench, module: Path, uses_warps: bool, scalar_load: str) -> Compiled:
    environment = {"VK_ICD_FILENAMES": str(radv_driver()), "RADV_FORCE_FAMILY": AMD_GPU, "RADV_DEBUG": "nocache"}
    text = execute([bench.scratch / "radv", module, "32" if uses_warps else "0"], environment)
    figures = {name: int(value) for name, value in re.findall(r"(?m)^([\w ]+) = (\d+)$", text)}
    spills = figures["Spilled SGPRs"] + figures["Spilled VGPRs"]
    return Compiled(parse_amd(text, scalar_load), figures["VGPRs"], spills)


def our_radv(bench: Bench, name: str) -> tuple[list[str], Compiled]:
    module = bench.scratch / f"{name}.spv"
    words = write_our_code(bench, name, "spirv", module)
    # Outside loops, these are the loads of arguments.
    return words, with_radv(bench, module, "warps" in words, "^s_load" if KERNELS[name].loops else "^s_buffer_load")


def twin_radv(bench: Bench, name: str) -> Compiled:
    module, shader = bench.scratch / f"twin_{name}.spv", SOURCES / f"glsl/{name}.comp"
    shared_source = "glsl/kernels.glsl" if name in WORKLOADS else "compiled/twins.glsl"
    source: list[Word] = [shader] if shader.exists() else [f"-D{name}", shared_source]
    execute([*GLSLC, *source, "-o", module])
    uses_warps = "OpGroupNonUniform" in execute([*GLSLC, *source, "-S", "-o", "-"])
    return with_radv(bench, module, uses_warps, "^s_buffer_load")


def count(name: str, side: str, compiled: Compiled) -> dict[str, float]:
    kernel = KERNELS[name]
    found = [hot_loop(compiled.listing, work) for work in kernel.loops]
    if kernel.thread:
        found.append(whole_thread(compiled.listing, kernel.thread))
    trips: list[Trip] = [trip for trip in found if trip]
    if len(trips) < len(found):
        raise BenchError(f"nothing in the code of {name} from {side} does the work of a trip")
    return {
        "": sum(trip.instructions for trip in trips),
        " loads": sum(trip.loads for trip in trips),
        " in flight": sum(trip.in_flight for trip in trips),
        " registers": compiled.registers,
        " spills": compiled.spills,
    }


def compare(
    row: str, peer: str, theirs: Callable[[str], Compiled], ours: Callable[[str], tuple[list[str], Compiled]]
) -> Row:
    note(f"compiling {row}")
    name = row.partition("_")[2]
    words, compiled = ours(name)
    sides = {"ours": count(name, "kvmrt", compiled), peer: count(name, peer, theirs(name))}
    values = {side + what: counts[what] for what in sides[peer] for side, counts in sides.items()}
    unit = f"a {'trip' if KERNELS[name].loops else 'thread'}, {words[0]}"
    rounds = {column: [value] for column, value in values.items()}
    return Row(row, unit, rounds, values, peer, {f"ours / {peer}": values["ours"] / values[peer]})


def measure_sass(bench: Bench, rows: Sequence[str]) -> list[Row]:
    if not has_toolkit(bench):
        return []
    execute(["ninja", "-C", bench.build, "tools/bench/launch_code"])
    return [compare(row, "nvcc", partial(twin_sass, bench), partial(our_sass, bench)) for row in rows]


def measure_radv(bench: Bench, rows: Sequence[str]) -> list[Row]:
    if not radv_driver() or not shutil.which("glslc"):
        bench.skipped["radv"] = "Mesa's RADV or glslc is not installed"
        return []
    execute(["ninja", "-C", bench.build, "tools/bench/launch_code"])
    bench.compile("cc", "radv", "compiled/radv.c", "-lvulkan")
    return [compare(row, "glsl", partial(twin_radv, bench), partial(our_radv, bench)) for row in rows]
