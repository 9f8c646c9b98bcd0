"""Writes kernels as one module, whose `main` runs each and prints all that it left behind."""

import math
import zlib
from collections.abc import Iterator, Sequence

from conformance.model.types import REGISTERS
from conformance.writers.script import COMPONENTS, fields, type_name

from .tree import (
    Access,
    Array,
    Call,
    Constant,
    Exit,
    For,
    Function,
    Group,
    If,
    Instruction,
    Kernel,
    Length,
    Loop,
    Operand,
    Register,
    Shape,
    Statement,
    flatten,
    reachable,
)

HEADING = "kernel "
HASH_FACTOR = 0x9E3779B1
NAN_STAND_IN = 12345.0

OPERATORS = {"add": "+", "sub": "-", "mul": "*", "mod": "%", "and": "&", "or": "|", "xor": "^", "shl": "<<"}
OPERATORS |= {"shr": ">>", "eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}

# A thread's hash takes in each value that it sees, as 32-bit words.
SEE = {
    "u32": [
        "h = load seen[me]",
        "h = xor h, v",
        f"h = mul h, {HASH_FACTOR}",
        "h = rotl h, 13",
        "h = add h, 1",
        "store seen[me], h",
    ],
    "u64": [
        "low = to.u32 v",
        "call see_u32(seen, me, low)",
        "v = shr v, 32",
        "high = to.u32 v",
        "call see_u32(seen, me, high)",
    ],
    "bool": ["w = to.u32 v", "call see_u32(seen, me, w)"],
    **{f"i{width}": [f"w = bits.u{width} v", f"call see_u{width}(seen, me, w)"] for width in (32, 64)},
    **{
        f"f{width}": [
            "odd = isnan v",
            f"v = select odd, {NAN_STAND_IN}, v",
            f"w = bits.u{width} v",
            f"call see_u{width}(seen, me, w)",
        ]
        for width in (32, 64)
    },
}


def suffix(component: int | None) -> str:
    return "" if component is None else f".{COMPONENTS[component]}"


def operand(value: Operand) -> str:
    return value.type.literal(value.value) if isinstance(value, Constant) else value.name + suffix(value.component)


def listed(values: Sequence[Operand]) -> str:
    return ", ".join(map(operand, values))


def assigning(results: Sequence[Register], text: str) -> str:
    return f"{listed(results)} = {text}" if results else text


def either(instruction: str, formula: str, formulas: bool) -> str:
    """Half of the statements are formulas. The text decides, so that shrinking leaves the choice alone."""
    return formula if formulas and zlib.crc32(instruction.encode()) % 2 else instruction


def formula(instruction: Instruction) -> str:
    op, type_ = instruction.op, instruction.type
    match op, [operand(value) for value in instruction.operands]:
        case "neg", [a]:
            return f"-{a}"
        case "not", [a]:
            return f"~{a}"
        case "div", [a, b] if type_.is_float:
            return f"{a} / {b}"
        case "select", [condition, a, b] if is_scalar(instruction.operands[0]):
            return f"{a} if {condition} else {b}"
        case _, [a, b] if op in OPERATORS:
            return f"{a} {OPERATORS[op]} {b}"
    return f"{op.removeprefix('to.')}({listed(instruction.operands)})"


def is_scalar(value: Operand) -> bool:
    return isinstance(value, Constant) or value.size == 1


def expression(instruction: Instruction, formulas: bool) -> str:
    if instruction.op == "copy":
        return listed(instruction.operands)
    return either(f"{instruction.op} {listed(instruction.operands)}".strip(), formula(instruction), formulas)


def access_line(access: Access, formulas: bool) -> str:
    moved = f" {'+' if access.offset > 0 else '-'} {abs(access.offset)}" if access.offset else ""
    element = f"{access.array.name}[{operand(access.index)}{moved}]{suffix(access.component)}"
    operands = ", ".join([element, *map(operand, access.operands)])
    written = f"{access.op}({operands})"
    if access.op == "load":
        written = element
    elif access.op == "store":
        written = f"{element} = {listed(access.operands)}"
    elif access.op == "atomic.add" and not access.results:
        written = f"{element} += {listed(access.operands)}"
    return assigning(access.results, either(f"{access.op} {operands}", written, formulas))


def instruction_lines(instruction: Instruction, formulas: bool) -> list[str]:
    operands = instruction.operands
    if instruction.op == "see":
        assert isinstance(operands[0], Register)
        parts = [suffix(k) for k in range(operands[0].size)] if operands[0].size > 1 else [""]
        return [f"call see_{instruction.type}(seen, me, {operand(operands[0])}{part})" for part in parts]
    if instruction.op == "print":
        return [f'print "{fields(len(operands))}", {listed(operands)}']
    if instruction.op == "declare":
        return [f"{listed(instruction.results)}: {instruction.type} = {listed(operands)}"]
    return [assigning(instruction.results, expression(instruction, formulas))]


def indented(lines: Sequence[str] | Iterator[str]) -> list[str]:
    return ["    " + line for line in lines]


def body_lines(body: Sequence[Statement], formulas: bool) -> Iterator[str]:
    for statement in body:
        yield from statement_lines(statement, formulas)


def statement_lines(statement: Statement, formulas: bool) -> list[str]:
    match statement:
        case Instruction():
            return instruction_lines(statement, formulas)
        case Access():
            return [access_line(statement, formulas)]
        case Length(array, result):
            return [f"{result.name} = len {array.name}"]
        case Group(statements):
            return list(body_lines(statements, formulas))
        case If(arms):
            lines: list[str] = []
            for condition, body in arms:
                opening = f"{'else ' * bool(lines)}if {expression(condition, formulas)}" if condition else "else"
                lines += [opening, *indented(body_lines(body, formulas))]
            return [*lines, "end"]
        case Loop(condition, head, body, tail):
            return [
                f"while {expression(condition, formulas)}" if condition else "loop",
                *indented(body_lines(head + body + tail, formulas)),
                "end",
            ]
        case For(counter, start, stop, step, body):
            by = "" if step == 1 else f", {step if isinstance(step, int) else operand(step)}"
            opening = f"for {counter.name}: {counter.type} in {listed([start, stop])}{by}"
            return [opening, *indented(body_lines(body, formulas)), "end"]
        case Exit(kind, condition, values):
            return [
                f"{kind} {listed(values)}".strip() + (f" if {expression(condition, formulas)}" if condition else "")
            ]
        case Call(function, results, arguments):
            return [assigning(results, f"call {function.name}({', '.join(['seen', *map(operand, arguments)])})")]


def used_arrays(function: Function, *spaces: str) -> list[Array]:
    used = {statement.array.name for statement in flatten(function.body) if isinstance(statement, Access | Length)}
    return [array for array in function.arrays if array.name in used and array.space in spaces]


def element_type(array: Array) -> str:
    return type_name(array.type, array.size)


def table_line(name: str, array: Array) -> str:
    return f"const {name}: {array.type}[{len(array.contents)}] = {', '.join(map(array.type.literal, array.contents))}"


def sizes(shape: Shape) -> str:
    return ", ".join(map(str, shape))


def numbering(name: str, ids: str, dimensions: str, shape: Shape) -> list[str]:
    """A single row keeps the plain id, which the optimiser knows most about."""
    if shape[1:] == (1, 1):
        return [f"{name} = {ids}.x"]
    return [
        f"{name} = mul {ids}.z, {dimensions}.y",
        f"{name} = add {name}, {ids}.y",
        f"{name} = mul {name}, {dimensions}.x",
        f"{name} = add {name}, {ids}.x",
    ]


def function_lines(function: Function, kernel: Kernel, formulas: bool) -> list[str]:
    is_entry = function is kernel.entry
    parameters = ["seen: inout u32[]", *(f"{parameter.name}: {parameter.type}" for parameter in function.parameters)]
    parameters += [
        f"{array.name}: {array.space} {element_type(array)}[]" for array in used_arrays(function, "in", "inout")
    ]
    opening = f"{'kernel' if is_entry else 'func'} {function.name}({', '.join(parameters)})"
    if is_entry:
        opening += f" block {sizes(kernel.block)}"
    elif function.results:
        opening += f" -> ({', '.join(result.type.name for result in function.results)})"
    own = [f"{a.space} {a.name}: {element_type(a)}[{a.length}]" for a in used_arrays(function, "shared", "local")]
    tables = [table_line(array.name, array) for array in used_arrays(function, "table")]
    numbers = [*numbering("me", "gid", "gdim", kernel.threads), *numbering("place", "lid", "bdim", kernel.block)]
    return [*tables, opening, *indented([*own, *numbers, *body_lines(function.body, formulas)]), "end", ""]


def for_each(length: int, *lines: str) -> list[str]:
    return [f"for i: u32 in 0, {length}", *indented(lines), "end"]


def launcher_lines(kernel: Kernel) -> list[str]:
    name, count = kernel.entry.name, math.prod(kernel.threads)
    arrays = used_arrays(kernel.entry, "in", "inout")
    tables = []
    lines = [f'print "{HEADING}{name}"', f"seen = alloc u32[{count}]"]
    lines += [f"{array.name} = alloc {element_type(array)}[{array.length}]" for array in arrays]
    for array in used_arrays(kernel.entry, "in"):
        tables.append(table_line(f"{name}_{array.name}", array))
        repeat = (
            f"k = rem i, {len(array.contents)}",
            f"word_{array.name} = load {name}_{array.name}[k]",
            f"store {array.name}[i], word_{array.name}",
        )
        lines += for_each(array.length, *repeat)
    arguments = ["seen", *map(operand, kernel.arguments), *(array.name for array in arrays)]
    lines.append(f"launch {name}({', '.join(arguments)}) threads {sizes(kernel.threads)}")
    for label, length in [("seen", count), *((a.name, a.length) for a in used_arrays(kernel.entry, "inout"))]:
        lines += for_each(length, f"of_{label} = load {label}[i]", f'print "{label}[{{}}] = {{}}", i, of_{label}')
    return [*tables, f"host run_{name}()", *indented(lines), "end", ""]


def module(kernels: Sequence[Kernel], formulas: bool = True) -> str:
    """Without `formulas` it has only instructions, which release 0.1.0 reads too."""
    lines = []
    for kernel in kernels:
        for function in reachable(kernel.entry):
            lines += function_lines(function, kernel, formulas)
        lines += launcher_lines(kernel)
    lines += ["host main()", *(f"    call run_{kernel.entry.name}()" for kernel in kernels), "end", ""]
    for type_ in REGISTERS:
        lines += [f"func see_{type_}(seen: inout u32[], me: u32, v: {type_})", *indented(SEE[type_.name]), "end", ""]
    return "\n".join(lines)
