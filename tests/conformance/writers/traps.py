"""Each kind of trap at each type. One thread of many is at fault, and only its lines and earlier ones appear."""

import itertools
from collections.abc import Iterator, Sequence

from ..model.types import I32, INTEGERS, U32, Type
from .script import Script

THREADS = 400
CULPRIT = 283
SETTINGS = ("varying", "uniform", "literal", "host")
ACCESSES = {
    "load": "v = load a[n]",
    "store": "store a[n], 1",
    "atomic": "atomic.add a[n], 1",
    "row": "v = load grid[n, 0]",
    "column": "store grid[0, n], 1",
    "table": "v = load TABLE[n]",
    "shared": "store near[n], 1",
    "local": "v = load own[n]",
}
LENGTH = 61


def trap_case(
    name: str, type_: Type, good: int, bad: int, fault: Sequence[str], setting: str, named: Sequence[object]
) -> Script:
    """`fault` traps if the register n holds `bad`."""
    script = Script(f"traps/{name}_{setting}", "The trap names its line and its cause, and nothing later is printed.")
    script.table("TABLE", U32, [0] * LENGTH)
    arrays = "a: inout u32[], grid: inout u32[,]"
    with script.block(f"func attempt({arrays}, n: {type_})"):
        if "near" in fault[0]:
            script.add(f"shared near: u32[{LENGTH}]")
        if "own" in fault[0]:
            script.add(f"local own: u32[{LENGTH}]")
        script.add(f"{fault[0]} ; <- error", *fault[1:])
    threads = THREADS if setting == "varying" else 1
    whole_blocks = "near" in fault[0]
    with script.block(f"kernel victim({arrays}, given: {type_}) block {100 if threads > 1 or not whole_blocks else 1}"):
        script.add('print "thread {}", gid.x', "n = given")
        if setting == "varying":
            script.add(f"guilty = eq gid.x, {CULPRIT}", f"n = select guilty, given, {good}")
        script.add(f"call attempt(a, grid, {bad if setting == 'literal' else 'n'})", 'print "after"')
    with script.block("host main()"):
        script.add(f"a = alloc u32[{LENGTH}]", f"grid = alloc u32[{LENGTH}, {LENGTH}]", 'print "before"')
        script.add(
            f"call attempt(a, grid, {bad})"
            if setting == "host"
            else f"launch victim(a, grid, {bad}) threads {threads} ; <- error"
        )
        script.add('print "later"')
    script.expect("before")
    culprit = CULPRIT if setting == "varying" else 0
    if setting != "host":
        script.expect("thread", culprit)
    place = [] if setting == "host" else ["kernel 'victim'", f"thread ({culprit}, 0, 0)"]
    script.expect_trap(named, place)
    return script


def bad_indices(type_: Type) -> dict[str, int]:
    """The wide ones are in range if cut to 32 bits, or once multiplied by an element's size."""
    indices = {"length": LENGTH, "highest": type_.highest, "scaled": 1 << type_.width - 2}
    if type_.lowest:
        indices |= {"minus_one": -1, "lowest": type_.lowest}
    return indices | ({"cut": (1 << 32) + 1} if type_.width == 64 else {})


def index_cases() -> Iterator[Script]:
    """Every access, type and setting meets every other, but not in every combination."""
    for (turn, (access, fault)), type_ in itertools.product(enumerate(ACCESSES.items()), INTEGERS):
        settings = SETTINGS[:3] if access in ("atomic", "shared", "local") else SETTINGS
        for number, (label, index) in enumerate(bad_indices(type_).items()):
            setting = settings[(turn + number + INTEGERS.index(type_)) % len(settings)]
            yield trap_case(f"{access}_{type_}_{label}", type_, LENGTH - 1, index, [fault], setting, [index, LENGTH])


def cases() -> Iterator[Script]:
    yield from index_cases()
    for type_, setting in itertools.product(INTEGERS, SETTINGS):
        for op in ("div", "rem", "mod"):
            yield trap_case(f"{op}_{type_}", type_, 3, 0, [f"q = {op} 0, n"], setting, ["zero"])
        step = -37 if type_.lowest else 0
        yield trap_case(f"step_{type_}", type_, 1, step, ["for i in n, n, n", "end"], setting, ["step", step])
    for setting in SETTINGS:
        yield trap_case("assert", I32, 1, 0, ['assert ne n, 0, "100%s wrong"'], setting, ["100%s wrong"])
