"""The problems of further.kasm."""

# mypy: disable-error-code="import-not-found"

from collections.abc import Callable

import numpy as np
from cases import Case, Parts, aligned, entry, zeros


def sobel(parts: Parts, rows: int = 2160, cols: int = 3840) -> Case:
    src = parts.integers(96, rows, cols, dtype=np.uint8)
    wide, dst = np.pad(src.astype(np.int16), 1, "reflect"), aligned(src)
    columns, lines = wide[:-2] + 2 * wide[1:-1] + wide[2:], wide[:, :-2] + 2 * wide[:, 1:-1] + wide[:, 2:]
    expected = np.minimum(abs(columns[:, 2:] - columns[:, :-2]) + abs(lines[2:] - lines[:-2]), 255)
    return Case(entry("sobel", src, dst, threads=(cols, rows)), parts.c("sobel", src, dst, rows, cols), dst, expected)


def halo_filter(parts: Parts, rows: int = 1200, cols: int = 2000) -> Case:
    src, weights, dst = parts.uniform(0, 1, rows, cols), parts.uniform(0, 1, 5, 5), zeros(rows, cols)
    wide = np.pad(src, 2, "edge")
    expected = np.asarray(sum(weights[j, k] * wide[j : j + rows, k : k + cols] for j, k in np.ndindex(5, 5)))
    ours = entry("halo_filter", src, weights, dst, threads=(cols, rows))
    return Case(ours, parts.c("halo_filter", src, weights, dst, rows, cols), dst, expected, 1e-4)


def lattice(parts: Parts, rows: int = 600, cols: int = 1000) -> Case:
    speeds = np.array([[0, 0], [0, 1], [1, 0], [0, -1], [-1, 0], [1, 1], [1, -1], [-1, -1], [-1, 1]])
    src, dst = parts.uniform(0.05, 0.15, 9, rows, cols), zeros(9, rows, cols)
    solid = aligned(np.hypot(*np.ogrid[-300 : rows - 300, -250 : cols - 250]) < 80, np.uint8)
    f = np.array([np.roll(plane, speed, (0, 1)) for plane, speed in zip(src, speeds, strict=True)])
    flow = np.tensordot(speeds.T, f, 1) / f.sum(0)
    along, shares = 3 * np.tensordot(speeds, flow, 1), np.repeat([4 / 9, 1 / 9, 1 / 36], [1, 4, 4])[:, None, None]
    balanced = shares * f.sum(0) * (1 + along + along**2 / 2 - 1.5 * (flow**2).sum(0))
    expected = np.where(solid, f[[0, 3, 4, 1, 2, 7, 8, 5, 6]], f + 1.25 * (balanced - f))
    ours = entry("lattice", src, solid, dst, threads=(cols, rows))
    return Case(ours, parts.c("lattice", src, solid, dst, rows, cols), dst, expected, 1e-5)


def row_scan(parts: Parts, rows: int = 2048, cols: int = 4096) -> Case:
    src = parts.integers(100, rows, cols, dtype=np.uint32)
    dst, expected = aligned(src), src.cumsum(1, dtype=np.uint32)
    return Case(entry("row_scan", src, dst, blocks=rows), parts.c("row_scan", src, dst, rows, cols), dst, expected)


def layer_norm(parts: Parts, rows: int = 8192, cols: int = 768) -> Case:
    x, y = parts.uniform(-1, 2, rows, cols), zeros(rows, cols)
    gains, biases = parts.uniform(0.5, 2, cols), parts.uniform(-1, 1, cols)
    expected = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5) * gains + biases
    ours = entry("layer_norm", x, gains, biases, y, threads=(32, rows))
    return Case(ours, parts.c("layer_norm", x, gains, biases, y, rows, cols), y, expected, 1e-4)


def byte_matvec(parts: Parts, rows: int = 8192, cols: int = 4096) -> Case:
    w, x = parts.integers(256, rows, cols // 4, 4, dtype=np.int8), parts.integers(256, cols // 4, 4, dtype=np.int8)
    y, expected = aligned(np.zeros(rows), np.int32), np.einsum("ijk,jk", w, x, dtype=np.int32)
    ours = entry("byte_matvec", w, x, y, threads=32 * rows)
    return Case(ours, parts.c("byte_matvec", w, x, y, rows, cols), y, expected)


def forces(parts: Parts, side: int = 40, most: int = 64) -> Case:
    """The particles lie near the points of a grid, and each has neighbours from the cells around it."""
    count = side**3
    places, force = parts.uniform(0, 0.2, count, 4), zeros(count, 4)
    places[:, :3] += np.transpose(np.unravel_index(np.arange(count), (side,) * 3))
    steps = parts.random.integers(-3, 4, (most, count, 3)) @ [1, side, side * side]
    neighbours = aligned((np.arange(count) + np.where(steps, steps, 1)) % count, np.uint32)
    apart = places[:, :3] - places[neighbours, :3]
    square = (apart**2).sum(2, keepdims=True)
    expected = np.pad((apart * (square < 16) * (1.5 / square**3 - 2) / square**4).sum(0), ((0, 0), (0, 1)))
    ours = entry("forces", places, neighbours, force, threads=count)
    return Case(ours, parts.c("forces", places, neighbours, force, count, most), force, expected, 1e-2)


def pair_sort(parts: Parts, n: int = 1 << 20) -> Case:
    start = np.array([parts.random.permutation(n), np.arange(n)], np.uint32)
    order = start[0].reshape(-1, 256).argsort() + np.arange(0, n, 256)[:, None]
    pairs = aligned(start)
    ours, peers = entry("pair_sort", pairs[0], pairs[1], threads=n), parts.c("pair_sort", pairs[0], pairs[1], n)
    return Case(ours, peers, pairs, start[:, order.ravel()], starts=[(pairs, start)])


FURTHER_PROBLEMS: dict[str, Callable[[Parts], Case]] = {
    make.__name__: make for make in (sobel, halo_filter, lattice, row_scan, layer_norm, byte_matvec, forces, pair_sort)
}
