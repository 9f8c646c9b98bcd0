"""take_figure.py DEVICE THREADS ROW WAY: prints one figure, having checked the answer.

WAY is a kernel of scatter.kasm.
"""

# mypy: disable-error-code="import-not-found"

import math
import sys
from functools import partial

import kvmrt
import numpy as np
from problems import Floats, fluid, median_ms, time_fluid

device, threads, row, way = sys.argv[1:]
vm = kvmrt.VM(device=device, cpu_threads=int(threads))
kernels = vm.load("sums/scatter.kasm")
random = np.random.default_rng(1)


def require(is_right: object) -> None:
    if not is_right:
        sys.exit(f"{way} gave a wrong answer for {row}")


def add_terms(x: Floats, cells: int, is_timed: bool = True) -> None:
    at, y = random.integers(0, cells, len(x)).astype(np.uint32), np.zeros(cells, x.dtype)
    call = partial(kernels[way], x, at, y, threads=len(x))
    call()
    for cell in at[:20]:
        terms = x[at == cell].tolist()
        slack = 1e-5 * sum(map(abs, terms)) if way.startswith("atomics") else abs(np.spacing(y[cell])) / 2
        require(abs(float(y[cell]) - math.fsum(terms)) <= slack)
    if is_timed:
        print(median_ms(call))


def add_masked_terms(threads: int, cells: int) -> None:
    y = np.zeros(cells, np.float32)
    call = partial(kernels[f"{way}_masked"], y, threads=threads)
    call()
    require(y.sum() == threads // 1024)
    print(median_ms(call))


def mpm() -> None:
    state: list[Floats] = []
    steps = vm.load("sums/mpm.kasm").steps

    def start() -> None:
        state[:] = fluid()

    time_fluid(start, lambda count: steps(*state, count), lambda: state[0])


if row == "mpm_step":
    mpm()
elif row == "sparse_sum":
    add_terms(random.uniform(-1, 1, 64).astype(np.float32), 1 << 28)
elif row == "masked_sum":
    add_masked_terms(1 << 22, 1 << 23)
elif row == "wide_sum":
    add_terms((random.uniform(-1, 1, 1 << 22) * 10 ** random.uniform(-30, 30, 1 << 22)).astype(np.float32), 1 << 16)
else:
    term_count, cell_count = map(int, row.split(","))
    add_terms(random.uniform(-1, 1, term_count).astype("f8" if way.endswith("f64") else "f4"), cell_count, False)
