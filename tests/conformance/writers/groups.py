"""Every warp and block instruction at every type, with holes among the active lanes."""

import itertools
import math
import random
from collections.abc import Iterator

from ..model.edges import edges
from ..model.group import SHUFFLES, WARP, Components, Members, collective, shuffle
from ..model.text import show_all
from ..model.types import BOOL, REGISTERS, U32, Type, Value
from .script import Script, type_name

# One for each warp. The last warp of each block is also cut short.
ACTIVE = (0xFFFFFFFF, 0xFFFFFFFF, 0xAAAAAAAA, 0x80000000, 0x0000FF00, 0x80000001, 0xF70F39EE, 0xFFFF0000, 0, 0x7FFFFFFE)
WARP_BLOCK = 150
DISTANCES = (0, 1, 2, 5, 16, 31, 32, 33, 0x80000000, 0xFFFFFFFF)
VOTES = ("all", "any")
SUMS = ("add", "min", "max", "scan")
BLOCK_SIZES = (1, 2, 31, 32, 33, 100, 256, 1000)
FEW_BLOCK_SIZES = (1, 33, 100)


def sample(rng: random.Random, type_: Type) -> Value:
    """Floats of unlike sizes, so that a sum in any other order has other bits."""
    if type_ is BOOL:
        return rng.random() < 0.5
    if type_.is_float:
        return type_.narrow(rng.uniform(-1, 1) * 2 ** rng.randrange(12))
    return type_.wrap(rng.getrandbits(64))


def group_values(rng: random.Random, type_: Type, size: int, count: int, style: int) -> list[Components]:
    """By turns: all unlike, edge values, all alike, and zeros of both signs with NaN."""
    if style % 4 == 0:
        return [tuple(sample(rng, type_) for _ in range(size)) for _ in range(count)]
    zeros = (0.0, -0.0, math.nan) if type_.is_float else edges(type_)[:2]
    pool = (edges(type_), (sample(rng, type_),), zeros)[style % 4 - 1]
    return [tuple(rng.choice(pool) for _ in range(size)) for _ in range(count)]


def shown_result(op: str, type_: Type, result: Components) -> str:
    return show_all(BOOL if op in (*VOTES, "unique") else U32 if op in ("ballot", "active", "match") else type_, result)


def warps_of(threads: int) -> list[range]:
    blocks = [range(start, min(start + WARP_BLOCK, threads)) for start in range(0, threads, WARP_BLOCK)]
    return [block[start : start + WARP] for block in blocks for start in range(0, len(block), WARP)]


def warp_columns(type_: Type, ops: list[str], members: Members, distances: list[int]) -> list[dict[int, str]]:
    results = [(op, collective(op, type_, members)) for op in ops]
    for op in SHUFFLES:
        results += [(op, shuffle(op, members, dict(enumerate(own)))) for own in (distances, [3] * WARP)]
    return [{lane: shown_result(op, type_, result[lane]) for lane in members} for op, result in results]


def warp_case(type_: Type, size: int, uniform: bool) -> Script:
    ops = ["active", "unique", "match", *((*VOTES, "ballot") if type_ is BOOL else SUMS)]
    script = Script(
        f"warps/{type_name(type_, size)}{'_uniform' * uniform}",
        f"The thread; {', '.join(ops)}; then each shuffle, by the lane's own distance and by 3.",
    )
    script.use_subnormals(type_)
    threads = 2 * WARP_BLOCK - 3
    warps = warps_of(threads)
    styles = (0, 1, 0, 0, 2, 3, 0, 3, 0, 0)
    values = [
        v
        for warp, style in zip(warps, styles, strict=True)
        for v in group_values(script.random, type_, size, len(warp), style)
    ]
    distances = [script.random.choice((*DISTANCES, script.random.randrange(WARP))) for _ in range(WARP)]
    script.table("VALUES", type_, [component for value in values for component in value], size)
    script.table("ACTIVE", U32, ACTIVE)
    script.table("DISTANCES", U32, distances)
    with script.block(f"kernel exchange() block {WARP_BLOCK}"):
        script.load("v", type_, "VALUES[bid.x]" if uniform else "VALUES[gid.x]")
        script.add("d = load DISTANCES[lane]", f"number = mul bid.x, {len(warps) // 2}", "number = add number, warp")
        script.add("mask = load ACTIVE[number]", "mask = shr mask, lane", "mask = and mask, 1")
        with script.block("if eq mask, 1"):
            uses = [f"{op} v" if op != "active" else op for op in ops]
            uses += [f"{op} v, {distance}" for op in SHUFFLES for distance in ("d", "3")]
            script.add(*(f"r{k} = warp.{use}" for k, use in enumerate(uses)))
            script.print("gid.x", *(f"r{k}" for k in range(len(uses))))
    with script.block("host main()"):
        script.add(f"launch exchange() threads {threads}")
    for warp, mask in zip(warps, ACTIVE, strict=True):
        members = {
            lane: values[gid // WARP_BLOCK if uniform else gid] for lane, gid in enumerate(warp) if mask >> lane & 1
        }
        columns = warp_columns(type_, ops, members, distances) if members else []
        for lane in members:
            script.expect(warp[lane], *(column[lane] for column in columns))
    return script


def block_case(type_: Type, size: int, uniform: bool) -> Script:
    ops = ["first", *(VOTES if type_ is BOOL else SUMS)]
    script = Script(
        f"blocks/{type_name(type_, size)}{'_uniform' * uniform}",
        f"For several sizes of block: the size, the block, the thread; {', '.join(ops)}.",
    )
    script.use_subnormals(type_)
    # The blocks of the small sizes fall on each style of values in turn.
    values = [v for style in (0, 1, 2, 3, 0, 0, 0, 0) for v in group_values(script.random, type_, size, 33, style)]
    script.table("VALUES", type_, [component for value in values for component in value], size)
    with script.block("func combine(from: u32, span: u32)"):
        script.add(f"at = rem {'bid.x' if uniform else 'gid.x'}, span", "at = add at, from")
        script.load("v", type_, "VALUES[at]")
        script.add(*(f"r{k} = block.{op} v" for k, op in enumerate(ops)))
        script.add("behind = sub bdim.x, lid.x", "behind = rem behind, 29")
        with script.block("if eq behind, 1"):
            script.print("bdim.x", "bid.x", "lid.x", *(f"r{k}" for k in range(len(ops))))
    launches = []
    for threads in BLOCK_SIZES if size == 1 and not uniform else FEW_BLOCK_SIZES:
        with script.block(f"kernel of_{threads}(from: u32, span: u32) block {threads}"):
            script.add("call combine(from, span)")
        blocks, start, span = (5, 0, len(values)) if threads <= 33 else (max(300 // threads, 1), 132, 131)
        launches.append(f"launch of_{threads}({start}, {span}) blocks {blocks}")
        for block in range(blocks):
            members = {k: values[start + (block if uniform else block * threads + k) % span] for k in range(threads)}
            columns = [(op, collective(op, type_, members)) for op in ops]
            for k in range((threads - 1) % 29, threads, 29):
                script.expect(threads, block, k, *(shown_result(op, type_, column[k]) for op, column in columns))
    with script.block("host main()"):
        script.add(*launches)
    return script


def cases() -> Iterator[Script]:
    for write, (number, type_) in itertools.product((warp_case, block_case), enumerate(REGISTERS)):
        yield write(type_, 1, False)
        yield write(type_, 1, True)
        if type_ is not BOOL:
            yield write(type_, 2 + number % 3, False)
