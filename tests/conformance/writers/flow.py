"""`for` at each type's edges, and long chains of `else if`."""

import itertools
from collections.abc import Iterator

from ..model.types import INTEGERS, U32, Type
from .script import Script

MOST_TRIPS = 6


def write_loop(script: Script, type_: Type, bounds: str) -> None:
    script.add("trips = 0", "last = a")
    with script.block(f"for i: {type_} in {bounds}"):
        script.add("trips = add trips, 1", "last = i", f"break if eq trips, {MOST_TRIPS}")
    script.print("a", "b", "trips", "last")


def expect_loop(script: Script, start: int, stop: int, step: int) -> None:
    counts = list(itertools.islice(range(start, stop, step), MOST_TRIPS))
    script.expect(start, stop, len(counts), counts[-1] if counts else start)


def for_case(type_: Type, name: str, step: int, is_literal: bool) -> Script:
    script = Script(
        f"flow/for_{type_}_{name}",
        f"The bounds, the trips (at most {MOST_TRIPS}) and the last count, for bounds that vary by thread, are "
        "uniform, are on the host, and are literals.",
    )
    low, high = type_.lowest, type_.highest
    ends = sorted({low, low + 1, low + 4, 0, 3, high // 2, high // 2 + 3, high - 4, high - 1, high})
    pairs = list(itertools.product(ends, repeat=2))
    script.table("ENDS", type_, [end for pair in pairs for end in pair], 2)
    script.table("STEPS", type_, [1 if is_literal else step] * len(pairs))
    with script.block("func count(row: u32)"):
        script.add("ends = load ENDS[row]", "a = ends.x", "b = ends.y", "step = load STEPS[row]")
        write_loop(script, type_, f"a, b, {step if is_literal else 'step'}".removesuffix(", 1"))
    with script.block("func count_all()"), script.block(f"for row: u32 in 0, {len(pairs)}"):
        script.add("call count(row)")
    with script.block("kernel varying()"):
        script.add("call count(gid.x)")
    with script.block("kernel uniform()"):
        script.add("call count_all()")
    known = pairs[::3]
    with script.block("kernel literals()"):
        for start, stop in known:
            script.add(f"a = to.{type_} {start}", f"b = to.{type_} {stop}")
            write_loop(script, type_, f"{start}, {stop}, {step}")
    with script.block("host main()"):
        script.add(f"launch varying() threads {len(pairs)}", "launch uniform() threads 1", "call count_all()")
        script.add("launch literals() threads 1")
    for start, stop in pairs * 3 + known:
        expect_loop(script, start, stop, step)
    return script


def chain_case(arms: int) -> Script:
    script = Script(
        f"flow/else_if_{arms}",
        "A chain counts as one level of nesting, and takes its first true arm. The last arm would trap for "
        "a thread that an earlier arm took.",
    )
    results = [script.random.getrandbits(32) for _ in range(arms)]
    script.table("ONE", U32, [1])
    with script.block("func choose(n: u32) -> u32"):
        script.add(f"beyond = sub n, {2 * arms}", "beyond = shr beyond, 31")
        for arm in range(arms):
            script.add(f"{'else ' * bool(arm)}if lt n, {2 * arm + 2}", f"    r = to.u32 {results[arm]}")
        script.add("else", "    r = load ONE[beyond]", "end", "return r")
    with script.block("kernel each()"):
        script.add("r = call choose(gid.x)")
        script.print("r")
    with script.block("host main()"):
        script.add(f"launch each() threads {2 * arms + 2}")
        with script.block(f"for n: u32 in 0, {2 * arms + 2}"):
            script.add("r = call choose(n)")
            script.print("r")
    for n in list(range(2 * arms + 2)) * 2:
        script.expect(results[n // 2] if n < 2 * arms else 1)
    return script


def cases() -> Iterator[Script]:
    for type_ in INTEGERS:
        for name, step in (("1", 1), ("3", 3), ("half", type_.highest // 2 + 1), ("most", type_.highest)):
            yield for_case(type_, f"up_{name}", step, True)
            yield for_case(type_, f"loaded_{name}", step, False)
        for name, step in (("1", 1), ("3", 3), ("half", type_.highest // 2 + 1)):
            yield for_case(type_, f"down_{name}", -step, True)
    yield from map(chain_case, (2, 60, 500))
