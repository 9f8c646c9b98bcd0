"""Loads and stores of every element type: what they keep of a value, and each pattern of addresses and masks."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ..model.edges import distinct, edges, rounding_edges
from ..model.text import show, show_all
from ..model.types import F32, INTEGERS, NARROW, STORAGE, U32, Type, Value
from .script import COMPONENTS, Script, type_name

THREADS = 300  # a whole batch of lanes, and part of another
LENGTH = 3 * THREADS + 7
SMALL = 13


@dataclass(frozen=True)
class Pattern:
    name: str
    steps: tuple[str, ...]
    index: str
    place: Callable[[int], int]
    one_to_one: bool = True


PATTERNS = (
    Pattern("consecutive", (), "gid.x", lambda t: t),
    Pattern("shifted", (), "gid.x + 5", lambda t: t + 5),
    Pattern("reversed", (f"i = sub {LENGTH - 1}, gid.x",), "i", lambda t: LENGTH - 1 - t),
    Pattern("strided", ("i = mul gid.x, 3",), "i + 1", lambda t: 3 * t + 1),
    Pattern("random", ("i = mul gid.x, 389", f"i = rem i, {LENGTH}"), "i", lambda t: t * 389 % LENGTH),
    Pattern("swapped", ("i = xor gid.x, 1",), "i", lambda t: t ^ 1),
    # Consecutive at both ends of any batch, but not between them.
    Pattern("nearly", ("i = select middle, 600, gid.x",), "i", lambda t: 600 if t == 37 else t),
    Pattern("wide", ("wide = to.i64 gid.x",), "wide + 2", lambda t: t + 2),
    Pattern("uniform", (), "bid.x + 9", lambda t: t // 256 + 9, one_to_one=False),
    Pattern("repeated", ("i = shr gid.x, 3",), "i", lambda t: t >> 3, one_to_one=False),
    Pattern("few", ("i = mul gid.x, 5", f"i = rem i, {SMALL}"), "i", lambda t: t * 5 % SMALL, one_to_one=False),
)
# A thread is active if gid.x & bits == wanted.
MASKS = ((0, 0), (1, 1), (0x1C0, 0x40), (0x1FF, 0xFF), (0x12, 0x10))


def element(type_: Type, place: int, component: int) -> int:
    """Small enough for every type to hold, and below zero where it may be."""
    return (place * 7 + component * 61) % 251 - (0 if type_.kind == "unsigned" else 125)


def write_element(script: Script, type_: Type, size: int) -> None:
    with script.block(f"func element(place: u32) -> {type_name(type_.register, size)}"):
        script.add("n = mul place, 7")
        if size > 1:
            script.add(
                f"offsets: u32x{size} = vec " + ", ".join(str(61 * k) for k in range(size)), "m = add offsets, n"
            )
        script.add(f"m = rem {'m' if size > 1 else 'n'}, 251", f"v = to.{type_.register} m")
        script.add(*([] if type_.kind == "unsigned" else ["v = sub v, 125"]), "return v")


def write_weigh(script: Script, type_: Type, size: int) -> None:
    with script.block(f"func weigh(sums: inout u32[], slot: u32, place: u32, v: {type_name(type_.register, size)})"):
        script.add("signed = to.i32 v", "whole = to.u32 signed")
        if size > 1:
            script.add(f"weights: u32x{size} = vec " + ", ".join(str(257**k) for k in range(size)))
        script.add("term = dot whole, weights" if size > 1 else "term = whole")
        script.add(
            "weight = mul place, place",
            "weight = add weight, 1",
            "term = mul term, weight",
            "atomic.add sums[slot], term",
        )


def checksum(terms: list[int], places: dict[int, int]) -> int:
    """`places` maps each weighed place to the element that it holds."""
    return sum(terms[source] * (place * place + 1) for place, source in places.items()) & U32.mask


def write_accesses(script: Script, space: str, type_: Type, size: int) -> None:
    """For each pattern, one checksum of what was loaded and one of the array that was stored to."""
    name = type_name(type_, size)
    arrays = f"source: in {name}[], small: in {name}[], target: inout {name}[,], sums: inout u32[]"
    with script.block(f"func access({arrays}, bits: u32, wanted: u32)"):
        script.add("middle = eq gid.x, 37", "key = and gid.x, bits", "own = call element(gid.x)")
        with script.block("if eq key, wanted"):
            for row, pattern in enumerate(PATTERNS):
                script.add(
                    *pattern.steps, f"v = load {'small' if pattern.name == 'few' else 'source'}[{pattern.index}]"
                )
                script.add(f"call weigh(sums, {row}, gid.x, v)")
                if pattern.one_to_one and space == "global":
                    script.add(f"store target[{row}, {pattern.index}], own")
    with script.block(f"kernel probe({arrays}, bits: u32, wanted: u32)"):
        if space == "shared":
            script.add(f"shared near: {name}[{LENGTH}]", f"shared near_small: {name}[{SMALL}]")
            with script.block(f"for place in lid.x, {LENGTH}, 256"):
                script.add("v = load source[place]", "store near[place], v")
                with script.block(f"if lt place, {SMALL}"):
                    script.add("store near_small[place], v")
            script.add("barrier", f"return if ge gid.x, {THREADS}")
        script.add(
            f"call access({'near, near_small' if space == 'shared' else 'source, small'}, target, sums, bits, wanted)"
        )


def pattern_case(type_: Type, size: int, space: str) -> Script:
    name = type_name(type_, size)
    script = Script(
        f"memory/patterns_{name}_{space}",
        "For each mask, and each of these patterns of addresses, a checksum of the values loaded and one of the "
        f"array stored to: {', '.join(pattern.name for pattern in PATTERNS)}.",
    )
    write_element(script, type_, size)
    write_weigh(script, type_, size)
    write_accesses(script, space, type_, size)
    with script.block(f"kernel number(a: out {name}[])"):
        script.add("v = call element(gid.x)", "store a[gid.x], v")
    with script.block(f"kernel total(target: in {name}[,], sums: inout u32[])"):
        script.add("v = load target[gid.y, gid.x]", "call weigh(sums, gid.y, gid.x, v)")
    rows = len(PATTERNS)
    with script.block("host run(bits: u32, wanted: u32)"):
        script.add(
            f"source = alloc {name}[{LENGTH}]",
            f"small = alloc {name}[{SMALL}]",
            f"target = alloc {name}[{rows}, {LENGTH}]",
        )
        script.add(f"loaded = alloc u32[{rows}]", f"stored = alloc u32[{rows}]", "background = call element(1000)")
        script.add(
            "fill target, background",
            f"launch number(source) threads {LENGTH}",
            f"launch number(small) threads {SMALL}",
        )
        mode = "cover" if space == "shared" else "threads"
        script.add(f"launch probe(source, small, target, loaded, bits, wanted) {mode} {THREADS}")
        script.add(f"launch total(target, stored) threads {LENGTH}, {rows}")
        with script.block(f"for row in 0, {rows}"):
            script.add("x = load loaded[row]", "y = load stored[row]")
            script.print("bits", "row", "x", "y")
    with script.block("host main()"):
        script.add(*(f"call run({bits}, {wanted})" for bits, wanted in MASKS))
    terms = [sum(element(type_, place, k) * 257**k for k in range(size)) for place in range(1001)]
    background = checksum(terms, dict.fromkeys(range(LENGTH), 1000))
    for (bits, wanted), (row, pattern) in itertools.product(MASKS, enumerate(PATTERNS)):
        places = {t: pattern.place(t) for t in range(THREADS) if t & bits == wanted}
        written = {place: t for t, place in places.items()} if pattern.one_to_one and space == "global" else {}
        stored = background + checksum(terms, written) - checksum(terms, dict.fromkeys(written, 1000))
        script.expect(bits, row, checksum(terms, places), stored & U32.mask)
    return script


def stored_values(type_: Type) -> tuple[Value, ...]:
    values = list(edges(type_.register))
    if type_ in NARROW and type_.is_float:
        values += rounding_edges(F32, type_)
    elif type_ in NARROW:
        values += [sign * (1 << bits) + step for bits in (7, 8, 15, 16) for step in (-1, 0, 1) for sign in (1, -1)]
    return distinct(type_.register, values)


def value_case(type_: Type) -> Script:
    script = Script(
        f"memory/values_{type_}",
        "A value, then what is left of it in a global, a shared and a local array, and as the middle of a vector. "
        "Then the same by the host's store and fill, and by a kernel's store of a literal.",
    )
    values = stored_values(type_)
    count = len(values)
    script.table("VALUES", type_.register, values)
    with script.block(f"kernel keep(g: inout {type_}[], triples: inout {type_}x3[])"):
        script.add(f"shared s: {type_}[{count}]", f"local l: {type_}[3]", "v = load VALUES[gid.x]", "k = rem gid.x, 3")
        script.add("store g[gid.x], v", "store s[gid.x], v", "store l[k], v", "store triples[gid.x].y, v")
        script.add("a = load g[gid.x]", "b = load s[gid.x]", "c = load l[k]", "d = load triples[gid.x]")
        script.print("v", "a", "b", "c", "d")
    with script.block(f"kernel literals(g: out {type_}[])"):
        script.add(*(f"store g[{k}], {type_.register.literal(value)}" for k, value in enumerate(values)))
    with script.block("host main()"):
        script.add(*(f"{name} = alloc {type_}[{count}]" for name in ("g", "h", "filled", "known")))
        script.add(f"triples = alloc {type_}x3[{count}]", "fill triples, 9", f"launch keep(g, triples) threads {count}")
        script.add("launch literals(known) threads 1")
        with script.block(f"for i in 0, {count}"):
            script.add("v = load VALUES[i]", "store h[i], v", "fill filled, v")
            script.add("a = load g[i]", "b = load h[i]", "c = load filled[i]", "d = load known[i]")
            script.print("a", "b", "c", "d")
    nine, register = type_.narrow(9), type_.register
    kept = [type_.narrow(value) for value in values]
    for value, left in zip(values, kept, strict=True):
        script.expect(show(register, value), *[show(register, left)] * 3, show_all(register, (nine, left, nine)))
    for left in kept:
        script.expect(*[show(register, left)] * 4)
    return script


def rank_case(index_type: Type, shape: tuple[int, ...]) -> Script:
    rank, count = len(shape), len(list(itertools.product(*map(range, shape))))
    script = Script(
        f"memory/rank_{rank}_by_{index_type}",
        "Each thread stores its number at its own indices, and loads that of the thread at the mirrored ones, from a "
        "global and a shared array; it fills a local one alone. The host reads the global one in row-major order.",
    )
    sizes = ", ".join(map(str, shape))
    own, mirrored = (
        ", ".join(f"{letter}{k}{offset}" for k in range(rank)) for letter, offset in (("i", ""), ("m", " - 1"))
    )
    with script.block(f"func split(n: u32) -> ({', '.join([index_type.name] * rank)})"):
        for k in reversed(range(rank)):
            script.add(f"digit = rem n, {shape[k]}", f"i{k} = to.{index_type} digit", f"n = div n, {shape[k]}")
        script.add(f"return {own}")
    with script.block(f"kernel mirror(g: inout u32x2[{',' * (rank - 1)}]) block {count}"):
        script.add(f"shared s: u16[{sizes}]", f"local l: u8[{sizes}]", f"{own} = call split(lid.x)")
        script.add(f"store g[{own}].y, lid.x", f"store s[{own}], lid.x")
        with script.block(f"for n: u32 in 0, {count}"):
            script.add(
                f"{own.replace('i', 'j')} = call split(n)", "v = add n, lid.x", f"store l[{own.replace('i', 'j')}], v"
            )
        script.add("barrier", *(f"m{k} = sub {size}, i{k}" for k, size in enumerate(shape)))
        script.add(f"a = load g[{mirrored}]", f"b = load s[{mirrored}]", f"c = load l[{mirrored}]")
        script.add(*(f"n{k} = len {'gsl'[k % 3]}, {k}" for k in range(rank)))
        script.print("a", "b", "c", *(f"n{k}" for k in range(rank)))
    with script.block("host main()"):
        script.add(f"g = alloc u32x2[{sizes}]", "launch mirror(g) blocks 1")
        with script.block(f"for n: u32 in 0, {count}"):
            script.add(f"{own} = call split(n)", f"v = load g[{own}].{COMPONENTS[1]}")
            script.print("v")
    for n in range(count):
        script.expect(f"[0, {count - 1 - n}]", count - 1 - n, count - 1, *shape)
    for n in range(count):
        script.expect(n)
    return script


def cases() -> Iterator[Script]:
    for number, type_ in enumerate(STORAGE):
        yield value_case(type_)
        for size, space in itertools.product((1, 2 + number % 3), ("global", "shared")):
            yield pattern_case(type_, size, space)
    yield from itertools.starmap(rank_case, itertools.product(INTEGERS, ((7, 5), (3, 1, 11), (2, 3, 5, 4))))
