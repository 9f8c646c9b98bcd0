"""The sections `ordinary` and `further`: kernels written as for a GPU, on the CPU, beside the best peers."""

import json
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from peers import AbsentError, Bench, Peer, Word, cpu_fact, execute, newest, note
from sections import Row, summarise

NAMES = (
    *("matmul", "matmul_regs", "sort_u32", "sort_f32", "scan", "reduce", "tree_reduce", "spmv", "softmax"),
    *("q4_matvec", "ray_tracer", "life", "blur", "scatter", "transpose", "black_scholes", "stencil3d"),
)
ORDINARY_ROWS = tuple(f"ordinary_{name}" for name in NAMES)
FURTHER_NAMES = ("sobel", "halo_filter", "lattice", "row_scan", "layer_norm", "byte_matvec", "forces", "pair_sort")
FURTHER_ROWS = tuple(f"ordinary_{name}" for name in FURTHER_NAMES)

FLAGS = ("-fopenmp", "-fno-trapping-math", "-ffp-contract=fast", "-Wno-psabi", "-shared", "-fPIC")
COMPILERS = {"gcc": (), "clang": ("-Wno-pass-failed", "-fveclib=libmvec", "-fno-honor-nans")}
# Each pool of threads must stop spinning soon after its turn.
POOLS = {"OPENBLAS_THREAD_TIMEOUT": "24", "KMP_BLOCKTIME": "5", "GOMP_SPINCOUNT": "200000"}


def ray_tracer_inputs(bench: Bench) -> list[Word]:
    ispc = shutil.which(os.environ.get("ISPC", "ispc"))
    if not ispc:
        bench.skipped["ordinary_ray_tracer"] = "ispc is neither at $ISPC nor on the PATH"
        return []
    code = bench.scratch / "ray_tracer.o"
    target = "avx512skx-i32x16" if "avx512bw" in cpu_fact("flags").split() else "avx2-i32x16"
    flags = ["-O3", "--pic", "--wno-perf", f"--target={target}"]
    execute([Path(ispc).absolute(), *flags, "ordinary/ray_tracer.ispc", "-o", code])
    return ["ordinary/ray_tracer.c", code]


def build_libraries(bench: Bench) -> list[Path]:
    if "avx2" not in cpu_fact("flags").split():
        raise AbsentError("its peers need AVX2")
    inputs = ["ordinary/peers.c", "ordinary/further.c", "ordinary/scatter.c", *ray_tracer_inputs(bench)]
    libraries = []
    for family, flags in COMPILERS.items():
        bench.require(newest(family), "OpenMP", "omp.h", "-fopenmp")
        libraries.append(bench.compile(newest(family), f"ordinary-{family}.so", *FLAGS, *flags, *inputs, "-lmvec"))
    return libraries


def find_python(bench: Bench) -> Peer:
    """NumPy must be a wheel of version 2, for its OpenBLAS and its sort."""
    python = shutil.which(os.environ.get("NUMPY_PYTHON", ""))
    if not python:
        raise AbsentError("$NUMPY_PYTHON names no Python")
    if not (bench.build / "tools/python/python").exists():
        raise AbsentError("the build has no Python package")
    execute(["ninja", "-C", bench.build, "python"])
    settings = {**POOLS, "OPENBLAS_NUM_THREADS": str(bench.threads), "PYTHONPATH": str(bench.build / "tools/python")}
    return Peer("python", Path("ordinary/race.py"), environment=settings, launcher=(Path(python).absolute(), "-B"))


def measure_ordinary(bench: Bench, rows: Sequence[str]) -> list[Row]:
    devices = [peer.name for peer in bench.peers if peer.ours and peer.device.startswith("cpu")]
    try:
        if not devices:
            raise AbsentError("it is for the CPU")
        python, libraries = find_python(bench), build_libraries(bench)
    except AbsentError as reason:
        bench.skipped["ordinary"] = str(reason)
        return []
    race = [*python.launcher, python.workloads, str(bench.threads), str(bench.rounds), ",".join(devices)]

    def measure_row(row: str) -> Row:
        note(f"measuring {row}")
        printed = bench.run(python, [*race, row.removeprefix("ordinary_"), *libraries])
        return summarise(row, "ms", json.loads(printed), devices)

    return [measure_row(row) for row in rows if row not in bench.skipped]
