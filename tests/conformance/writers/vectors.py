"""What only vectors do, at every type and size, and the random numbers."""

import itertools
from collections.abc import Iterator

from ..model.edges import edges
from ..model.scalar import dot, evaluate, rand_f32, rand_u32
from ..model.text import show, show_all
from ..model.types import BOOL, F32, NUMBERS, U64, Type
from .groups import sample
from .script import COMPONENTS, Script

ROWS = 40


def write_in_three_settings(script: Script, rows: int) -> None:
    """Calls `report` for each row: by a thread of its own, by one thread with uniform rows, and on the host."""
    with script.block("func report_all()"), script.block(f"for row: u32 in 0, {rows}"):
        script.add("call report(row)")
    with script.block("kernel varying()"):
        script.add("call report(gid.x)")
    with script.block("kernel uniform()"):
        script.add("call report_all()")
    with script.block("host main()"):
        script.add(f"launch varying() threads {rows}", "launch uniform() threads 1", "call report_all()")


def vector_case(type_: Type, size: int) -> Script:
    script = Script(
        f"vectors/{type_}x{size}",
        "dot; a scalar repeated on either side; a comparison, its all and any, and selects by it; a vector less its "
        "own first component; a vector turned in place; one component assigned.",
    )
    script.use_subnormals(type_)
    pools = ([sample(script.random, type_) for _ in range(50)], edges(type_))
    rows = [[script.random.choice(pools[row % 2]) for _ in range(2 * size)] for row in range(ROWS)]
    script.table("PAIRS", type_, [value for row in rows for value in row], size)
    turned = ", ".join(f"turned.{COMPONENTS[(k + 1) % size]}" for k in range(size))
    with script.block("func report(row: u32)"):
        script.add("at = mul row, 2", "a = load PAIRS[at]", "b = load PAIRS[at + 1]", "product = dot a, b")
        script.add("left = sub b.x, a", "right = sub a, b.y", "less = lt a, b", "every = all less", "some = any less")
        script.add(
            "picked = select less, a, 7",
            "either = select some, a, b",
            "centred = a",
            "centred = sub centred, centred.x",
        )
        script.add("turned = a", f"turned = vec {turned}", "b.y = add b.y, a.x")
        script.print("product", "left", "right", "less", "every", "some", "picked", "either", "centred", "turned", "b")
    write_in_three_settings(script, ROWS)
    for row in rows * 3:
        a, b = row[:size], row[size:]
        less = [x < y for x, y in zip(a, b, strict=True)]
        differences = [
            [evaluate("sub", type_, pair) for pair in pairs]
            for pairs in ([(b[0], x) for x in a], [(x, b[1]) for x in a], [(x, a[0]) for x in a])
        ]
        picked = [x if chosen else type_.narrow(7) for x, chosen in zip(a, less, strict=True)]
        assigned = [b[0], evaluate("add", type_, (b[1], a[0])), *b[2:]]
        script.expect(
            show(type_, dot(type_, a, b)),
            *(show_all(type_, vector) for vector in differences[:2]),
            show_all(BOOL, less),
            show(BOOL, all(less)),
            show(BOOL, any(less)),
            *(
                show_all(type_, vector)
                for vector in (picked, a if any(less) else b, differences[2], a[1:] + a[:1], assigned)
            ),
        )
    return script


def random_case() -> Script:
    script = Script("operations/rand", "From each state: a u32, an f32 and the state after them.")
    states = [*map(int, edges(U64)), *(script.random.getrandbits(64) for _ in range(ROWS))]
    script.table("STATES", U64, states)
    with script.block("func draw(state: u64)"):
        script.add("number, next = rand.u32 state", "fraction, next = rand.f32 next")
        script.print("number", "fraction", "next")
    with script.block("func report(row: u32)"):
        script.add("state = load STATES[row]", "call draw(state)", "call draw(0xb3703ad894507022)")
    write_in_three_settings(script, len(states))
    for loaded in states * 3:
        for start in (loaded, 0xB3703AD894507022):
            number, state = rand_u32(start)
            fraction, state = rand_f32(state)
            script.expect(number, show(F32, fraction), state)
    return script


def cases() -> Iterator[Script]:
    yield from itertools.starmap(vector_case, itertools.product(NUMBERS, (2, 3, 4)))
    yield random_case()
