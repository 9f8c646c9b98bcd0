"""Each kind of print field at each type, against Python's own formatting."""

from collections.abc import Iterator

from ..model.edges import distinct, edges
from ..model.text import show, show_all
from ..model.types import NUMBERS, Type, Value
from .script import Script

INTEGER_SPECS = ("", "d", "1", "7", "07", "25d", "025d", "x", "X", "5x", "018X")
FLOAT_SPECS = ("", "12", "012", "f", "e", "g", ".0f", ".1f", ".2f", "9.3f", "09.3f", ".30f", ".0e", ".3e", "014.2e")
GENERAL_SPECS = (".0g", ".1g", ".3g", "10.4g", "010g", ".17g", ".20e")


def printed_values(script: Script, type_: Type) -> tuple[Value, ...]:
    values = list(edges(type_))
    if type_.is_float:
        values += [0.5, 1.5, 2.5, 0.125, 0.375, 9.9995, 99999.95, 999999.5, 123456.789, -2 / 3, 1e15, 9.999e15, 1e16]
        values += [10.0**power for power in (-7, -5, -4, -3, 5, 6, 21, 22, 23, 38)]
        values += [2.0**power for power in range(-149, 128, 4)]  # where the gap below is the smaller
        values += [type_.from_bits(script.random.getrandbits(type_.width)) for _ in range(60)]
    else:
        values += [sign * 10**power + step for power in (1, 6, 9, 18, 19) for step in (-1, 0) for sign in (1, -1)]
    return distinct(type_, values)


def print_case(type_: Type) -> Script:
    script = Script(f"printing/{type_}", "Each value in each kind of field, from a kernel and then from the host.")
    values = printed_values(script, type_)
    specs = FLOAT_SPECS + GENERAL_SPECS if type_.is_float else INTEGER_SPECS
    script.table("VALUES", type_, values)
    with script.block("func report(i: u32)"):
        script.add("v = load VALUES[i]", "pair = vec v, 1")
        layout = "|".join(f"{{:{spec}}}" if spec else "{}" for spec in specs)
        script.add(f'print "|{layout}|{{}}|{{:{specs[7]}}}|", {"v, " * len(specs)}pair, pair')
    with script.block("kernel each()"):
        script.add("call report(gid.x)")
    with script.block("host main()"):
        script.add(f"launch each() threads {len(values)}")
        with script.block(f"for i: u32 in 0, {len(values)}"):
            script.add("call report(i)")
    for value in values * 2:
        columns = [show(type_, value, spec) for spec in specs]
        columns += [show_all(type_, (value, type_.narrow(1)), spec) for spec in ("", specs[7])]
        script.expect(f"|{'|'.join(columns)}|")
    return script


def cases() -> Iterator[Script]:
    yield from map(print_case, NUMBERS)
