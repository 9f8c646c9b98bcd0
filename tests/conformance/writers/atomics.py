"""Every atomic at every type, on global and on shared arrays: alone on a cell, and with the block contending."""

import functools
import itertools
import math
from collections.abc import Iterator

from ..model.edges import edges
from ..model.scalar import evaluate
from ..model.text import show
from ..model.types import F64, INTEGERS, NUMBERS, U32, Type, Value
from .script import Script

SPACES = ("global", "shared")
THREADS = 256
CELLS = 4
# With a second, idle row of blocks no element is one thread's own, and the CPU shares the launch between its threads.
SKIP_SECOND_ROW = "return if ne bid.y, 0"


def updated(op: str, type_: Type, old: Value, operand: Value) -> Value:
    if op == "cas":
        return 77 if old == operand else old
    return old if op == "load" else operand if op in ("xchg", "store") else evaluate(op, type_, (old, operand))


def instruction(op: str, element: str) -> str:
    return f"atomic.{op} {element}" + {"load": "", "cas": ", v, 77"}.get(op, ", v")


def write_alone(script: Script, op: str, type_: Type, space: str, launches: int) -> int:
    values = [value for value in edges(type_) if op != "add" or not type_.is_subnormal(value)]
    if op in ("min", "max"):
        script.use_subnormals(type_)
    pairs = list(itertools.product(values, repeat=2))
    script.table("EDGES", type_, values)
    parameters = f"a: inout {type_}[], b: inout {type_}x3[,]" if space == "global" else ""
    with script.block(f"kernel alone({parameters})"):
        if space == "shared":
            script.add(f"shared a: {type_}[{THREADS}]", f"shared b: {type_}x3[{THREADS}, 2]")
        script.add(SKIP_SECOND_ROW, f"i = div gid.x, {len(values)}", f"j = rem gid.x, {len(values)}")
        script.add("start = load EDGES[i]", "v = load EDGES[j]", "store a[gid.x], start", "store b[gid.x, 1].y, start")
        script.add("old = start", ("" if op == "store" else "old = ") + instruction(op, "a[gid.x]"))
        script.add(("unused = " if op == "load" else "") + instruction(op, "b[gid.x, 1].y"))
        script.add("new = load a[gid.x]", "whole = load b[gid.x, 1]")
        script.print("v", "old", "new", "whole")
    zero = show(type_, type_.zero)
    for old, operand in pairs * launches:
        new = show(type_, updated(op, type_, old, operand))
        script.expect(show(type_, operand), show(type_, old), new, f"[{zero}, {new}, {zero}]")
    return len(pairs)


def write_contended(script: Script, op: str, type_: Type, space: str) -> None:
    """Cell 0 gets every thread's operand, 1 a uniform one from each, 2 and 3 those of the threads in a branch."""
    if type_.is_float:
        operands: list[Value] = [script.random.randrange(-4000, 4000) / 4 for _ in range(THREADS)]  # sums are exact
        if op != "add":
            operands[5] = math.nan
    else:
        sparse = [1 << script.random.randrange(type_.width) if k % 23 == 0 else 0 for k in range(THREADS)]
        busy = [script.random.getrandbits(64) for _ in range(THREADS)]
        operands = [type_.wrap(bits) for bits in {"or": sparse, "and": [~bits for bits in sparse]}.get(op, busy)]
    start = type_.narrow(-1 if op in ("and", "min") else 1)
    script.table("OPERANDS", type_, operands)
    with script.block(f"kernel contend({f'a: inout {type_}[]' if space == 'global' else ''})"):
        if space == "shared":
            script.add(f"shared a: {type_}[{CELLS}]")
        script.add(SKIP_SECOND_ROW)
        with script.block(f"if lt lid.x, {CELLS}"):
            script.add(f"store a[lid.x], {type_.literal(start)}")
        script.add("barrier", "v = load OPERANDS[lid.x]", instruction(op, "a[0]"), "third = rem lid.x, 3")
        with script.block("if ne third, 0"):
            script.add(instruction(op, "a[third + 1]"), "v = load OPERANDS[0]", instruction(op, "a[1]"))
        script.add("barrier")
        with script.block(f"if lt lid.x, {CELLS}"):
            script.add("total = load a[lid.x]")
            script.print("total")
    in_branch = len(operands[1::3]) + len(operands[2::3])
    for share in (operands, operands[:1] * in_branch, operands[1::3], operands[2::3]):
        script.expect(show(type_, functools.reduce(functools.partial(updated, op, type_), share, start)))


def write_tickets(script: Script, op: str, type_: Type, space: str) -> None:
    """In any order, the old values and the last value of a cell are 0 to THREADS, each once."""
    with script.block(f"kernel tickets(taken: inout u32[]{f', a: inout {type_}[]' if space == 'global' else ''})"):
        if space == "shared":
            script.add(f"shared a: {type_}[1]")
        script.add(SKIP_SECOND_ROW)
        if op == "cas":
            script.add("old = atomic.load a[0]")
            with script.block("loop"):
                script.add(
                    "next = add old, 1", "seen = atomic.cas a[0], old, next", "break if eq seen, old", "old = seen"
                )
        else:
            script.add(f"v = to.{type_} lid.x", "v = add v, 1", f"old = atomic.{op} a[0], {1 if op == 'add' else 'v'}")
        script.add("ticket = to.u32 old", "atomic.add taken[ticket], 1", "barrier")
        script.add("last = load a[0]", "ticket = to.u32 last", "times = load taken[lid.x]")
        with script.block("if eq ticket, lid.x"):
            script.add(f"times = load taken[{THREADS}]")
        script.add("once = eq times, 1", "fair = block.all once")
        with script.block("if eq lid.x, 0"):
            script.print("fair")
    script.expect("true")


def atomic_case(op: str, type_: Type, space: str) -> Script:
    script = Script(
        f"atomics/{op}_{type_}_{space}",
        "The operand, the old value, the new one, a vector with the same done to .y. Then what contention leaves.",
    )
    is_global = space == "global"
    rows = (2, 1) if is_global and type_ in (U32, F64) else (2,)
    threads = write_alone(script, op, type_, space, len(rows))
    main = [f"a = alloc {type_}[{THREADS}]", f"b = alloc {type_}x3[{THREADS}, 2]"]
    main += [f"launch alone({'a, b' * is_global}) threads {threads}, {count}" for count in rows]
    if op in ("add", "min", "max", "and", "or", "xor"):
        write_contended(script, op, type_, space)
        main.append(f"launch contend({'a' * is_global}) blocks 1, 2")
    if op in ("add", "xchg", "cas"):
        write_tickets(script, op, type_, space)
        main += ["fill a, 0", f"taken = alloc u32[{THREADS + 1}]", f"launch tickets(taken{', a' * is_global}) blocks 1, 2"]
    with script.block("host main()"):
        script.add(*main)
    return script


def cases() -> Iterator[Script]:
    for ops, types in (("add min max xchg load store", NUMBERS), ("and or xor cas", INTEGERS)):
        yield from itertools.starmap(atomic_case, itertools.product(ops.split(), types, SPACES))
