"""The problems: inputs, contestants and answers."""

# mypy: disable-error-code="import-not-found"

from collections.abc import Callable
from functools import partial

import numpy as np
from cases import Array, Case, Parts, aligned, entry, zeros


def product(parts: Parts, kernel: str, tile: int, n: int = 1024) -> Case:
    a, b, c = parts.uniform(-1, 1, n, n), parts.uniform(-1, 1, n, n), zeros(n, n)
    ours = entry(kernel, a, b, c, blocks=(n // tile, n // tile))
    return Case(ours, {"openblas": partial(np.matmul, a, b, out=c)}, c, a.astype(float) @ b.astype(float), 1e-3)


def sorting(parts: Parts, host: str, peer: str, start: Array) -> Case:
    keys = aligned(start)
    peers = {"numpy": keys.sort, **parts.c(peer, keys, aligned(start), keys.size)}
    return Case(entry(host, keys), peers, keys, np.sort(start), starts=[(keys, start)])


def scan(parts: Parts, n: int = 1 << 24) -> Case:
    start = parts.integers(100, n, dtype=np.uint32)
    x, expected = aligned(start), np.cumsum(start, dtype=np.uint32)
    return Case(entry("scan", x), parts.c("scan", x, n), x, expected, starts=[(x, start)])


def summing(parts: Parts, host: str, n: int = 1 << 24) -> Case:
    x, total = parts.uniform(0, 1, n), zeros(1)
    expected = x.sum(dtype=float, keepdims=True)
    return Case(entry(host, x, total), parts.c("reduce", x, total, n), total, expected, 8)


def spmv(parts: Parts, rows: int = 1 << 18) -> Case:
    """4 to 60 entries a row, within 2,048 columns of the diagonal."""
    sizes = parts.random.integers(4, 61, rows)
    starts, row_of = aligned(np.r_[0, np.cumsum(sizes)], np.uint32), np.repeat(np.arange(rows), sizes)
    cols = (row_of + parts.random.integers(-2048, 2048, row_of.size)) % rows
    cols = aligned(np.sort(row_of * rows + cols) % rows, np.uint32)
    vals, x, y = parts.uniform(-1, 1, cols.size), parts.uniform(-1, 1, rows), zeros(rows)
    ours = entry("spmv", starts, cols, vals, x, y, threads=rows * 32)
    return Case(ours, parts.c("spmv", starts, cols, vals, x, y, rows), y, np.bincount(row_of, vals * x[cols]), 1e-4)


def softmax(parts: Parts, rows: int = 4096, cols: int = 1024) -> Case:
    x, y = parts.uniform(92, 100, rows, cols), zeros(rows, cols)
    powers = np.exp(x.astype(float))
    ours = entry("softmax", x, y, blocks=rows)
    return Case(ours, parts.c("softmax", x, y, rows, cols), y, powers / powers.sum(1, keepdims=True), 1e-7)


def q4_matvec(parts: Parts, rows: int = 8192, groups: int = 128) -> Case:
    q = parts.integers(256, rows, groups, 16, dtype=np.uint8)
    scales = parts.uniform(0.01, 0.05, rows, groups, dtype=np.float16)
    x, y = parts.uniform(-1, 1, groups * 32), zeros(rows)
    weights = (np.concatenate([q & 15, q >> 4], 2).astype(np.float32) - 8) * scales[..., None]
    ours = entry("q4_matvec", q, scales, x, y, threads=(32, rows))
    return Case(ours, parts.c("q4_matvec", q, scales, x, y, rows, groups), y, weights.reshape(rows, -1) @ x, 1e-3)


def ray_tracer(parts: Parts, count: int = 24, width: int = 1024, height: int = 768) -> Case:
    """ISPC's picture is the reference. Rounding decides a few pixels at the edges of spheres."""
    spheres = aligned(parts.random.uniform([-4, -0.5, 5, 0.3], [4, 2.5, 11, 0.8], (count, 4)), np.float32)
    spheres[0] = 0, -41, 8, 40
    finishes = aligned(np.resize([0, 0, 0.25, 0, 0.5, 0, 0.25, 0.5], (count, 2)), np.float32)
    colours, image = parts.uniform(0.2, 1, count, 3), zeros(height, width, 3)
    peer = parts.c("ray_tracer", spheres, colours, finishes, image, count, width, height)["gcc"]
    peer()
    ours = entry("ray_tracer", spheres, colours, finishes, image, threads=(width, height))
    return Case(ours, {"ispc": peer}, image, image.copy(), 1e-2, outliers=1e-3)


def life(parts: Parts, n: int = 2048, generations: int = 16) -> Case:
    expected = start = parts.integers(2, n, n, dtype=np.uint8)
    for _ in range(generations):
        around = sum(np.roll(expected, (y, x), (0, 1)) for y in (-1, 0, 1) for x in (-1, 0, 1) if x or y)
        expected = np.asarray((around | expected) == 3, np.uint8)
    a, b = aligned(start), aligned(start)
    ours = entry("life", a, b, generations)
    return Case(ours, parts.c("life", a, b, n, generations), a, expected, starts=[(a, start)])


def blur(parts: Parts, rows: int = 1080, cols: int = 1920) -> Case:
    expected = src = parts.integers(256, rows, cols, 4, dtype=np.uint8)
    for axis in 1, 0:
        at = np.arange(src.shape[axis])
        wide, taps = expected.astype(np.uint16), (1, 8, 28, 56, 70, 56, 28, 8, 1)
        expected = np.asarray(sum(t * wide.take(at + k - 4, axis, mode="clip") for k, t in enumerate(taps)) + 128) >> 8
    between, dst = aligned(src), aligned(src)
    ours = entry("blur", src, between, dst)
    return Case(ours, parts.c("blur", src, between, dst, rows, cols), dst, expected)


def scatter(parts: Parts, count: int = 1 << 20, n: int = 64) -> Case:
    particles = aligned(parts.random.uniform(0, [n - 1.01] * 3 + [1], (count, 4)), np.float32)
    far, lower = np.modf(particles[:, :3].astype(float))
    grid, expected = zeros(n, n, n), np.zeros(n**3)
    for corner in np.ndindex(2, 2, 2):
        shares = particles[:, 3] * np.where(corner, far, 1 - far).prod(1)
        expected += np.bincount((lower.astype(int) + corner) @ [1, n, n * n], shares, n**3)
    ours = entry("scatter", particles, grid)
    return Case(ours, parts.c("scatter", particles, grid, count, n), grid, expected.reshape(n, n, n), 1e-4)


def transpose(parts: Parts, n: int = 4000) -> Case:
    src, dst = parts.uniform(0, 1, n, n), zeros(n, n)
    ours = entry("transpose", src, dst, blocks=(n // 32, n // 32))
    return Case(ours, parts.c("transpose", src, dst, n), dst, src.T.copy())


def black_scholes(parts: Parts, n: int = 1 << 21) -> Case:
    """The reference is from glibc's functions, as Clang's build calls them."""
    prices = zeros(2, n)
    spots, strikes, years = parts.uniform(5, 30, n), parts.uniform(1, 100, n), parts.uniform(0.25, 10, n)
    arguments = 0.02, 0.3, spots, strikes, years, prices[0], prices[1]
    peers = parts.c("black_scholes", *arguments, n)
    peers["clang"]()
    return Case(entry("black_scholes", *arguments, threads=n), peers, prices, prices.copy(), 1e-4)


def stencil3d(parts: Parts, n: int = 192, steps: int = 4) -> Case:
    start = parts.uniform(0, 1, n, n, n, dtype=np.float64)
    expected, inner = start.copy(), (slice(1, -1),) * 3
    for _ in range(steps):
        around = sum(np.roll(expected, side, axis)[inner] for axis in range(3) for side in (-1, 1))
        expected[inner] = 0.25 * expected[inner] + 0.125 * around
    a, b = aligned(start), aligned(start)
    ours = entry("stencil3d", a, b, steps)
    return Case(ours, parts.c("stencil3d", a, b, n, steps), a, expected, 1e-12, starts=[(a, start)])


PROBLEMS: dict[str, Callable[[Parts], Case]] = {
    "matmul": lambda p: product(p, "matmul", 16),
    "matmul_regs": lambda p: product(p, "matmul_regs", 64),
    "sort_u32": lambda p: sorting(p, "sort_unsigned", "sort_u32", p.integers(1 << 32, 1 << 22, dtype=np.uint32)),
    "sort_f32": lambda p: sorting(p, "sort_floats", "sort_f32", p.uniform(-1, 1, 1 << 22)),
    "scan": scan,
    "reduce": lambda p: summing(p, "reduce"),
    "tree_reduce": lambda p: summing(p, "tree_reduce"),
    **{make.__name__: make for make in (spmv, softmax, q4_matvec, ray_tracer, life, blur, scatter)},
    **{make.__name__: make for make in (transpose, black_scholes, stencil3d)},
}
