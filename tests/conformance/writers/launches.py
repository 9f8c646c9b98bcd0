"""Launch sizes around a batch of lanes, and odd shapes of block: who runs, under which numbers, in what order."""

import itertools
from collections.abc import Iterator

from ..model.group import WARP
from .script import Script

Shape = tuple[int, int, int]

LAUNCHES: tuple[tuple[Shape, Shape], ...] = (
    *(((256, 1, 1), (threads, 1, 1)) for threads in (1, 31, 255, 256, 257, 513)),
    ((1, 1, 1), (3, 4, 5)),
    ((1, 1, 1), (300, 1, 1)),
    ((7, 1, 1), (300, 2, 1)),
    ((33, 1, 1), (100, 1, 3)),
    ((64, 1, 1), (1, 70, 1)),
    ((257, 1, 1), (600, 1, 1)),
    ((1024, 1, 1), (1025, 1, 1)),
    ((16, 16, 1), (17, 33, 1)),
    ((5, 3, 7), (11, 4, 8)),
    ((1, 1, 70), (2, 2, 71)),
    ((1, 100, 1), (3, 101, 1)),
    ((31, 33, 1), (30, 34, 1)),
)
BUILT_INS = [f"{name}.{axis}" for name in ("gid", "lid", "bid", "bdim", "gdim") for axis in "xyz"]


def in_order(shape: Shape) -> list[tuple[int, ...]]:
    """Every place, x fastest."""
    return [place[::-1] for place in itertools.product(*map(range, shape[::-1]))]


def launch_case(block: Shape, wanted: Shape, mode: str) -> Script:
    script = Script(
        f"launches/{'x'.join(map(str, block))}_{mode}_{'x'.join(map(str, wanted))}",
        "gid, lid, bid, bdim, gdim, warp, lane and the active lanes. Then how many threads ran.",
    )
    x, y, z = (-(-count // size) for count, size in zip(wanted, block, strict=True))
    whole = tuple(count * size for count, size in zip((x, y, z), block, strict=True))
    grid = wanted if mode == "threads" else whole
    every = 1 if mode == "threads" else 7
    with script.block(f"kernel report(ran: inout u32[]) block {', '.join(map(str, block))}"):
        script.add("active = warp.active", "atomic.add ran[0], 1", f"turn = rem lane, {every}", "return if ne turn, 0")
        script.print(*BUILT_INS, "warp", "lane", "active")
    with script.block("host main()"):
        sizes = (x, y, z) if mode == "blocks" else wanted
        script.add("ran = alloc u32[1]", f"launch report(ran) {mode} {', '.join(map(str, sizes))}", "n = load ran[0]")
        script.print("n")
    for bid in in_order((x, y, z)):
        lids = in_order(block)
        gids = [[b * size + t for b, size, t in zip(bid, block, lid, strict=True)] for lid in lids]
        started = [flat for flat, gid in enumerate(gids) if all(map(int.__lt__, gid, grid))]
        for warp, members in itertools.groupby(started, lambda flat: flat // WARP):
            lanes = [flat % WARP for flat in members]
            active = sum(1 << lane for lane in lanes)
            for lane in (lane for lane in lanes if lane % every == 0):
                script.expect(
                    *gids[warp * WARP + lane], *lids[warp * WARP + lane], *bid, *block, *grid, warp, lane, active
                )
    script.expect(grid[0] * grid[1] * grid[2])
    return script


def cases() -> Iterator[Script]:
    for number, (block, wanted) in enumerate(LAUNCHES):
        yield launch_case(block, wanted, "threads")
        yield launch_case(block, wanted, ("cover", "blocks")[number % 2])
