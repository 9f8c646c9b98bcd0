"""A generated kernel as a tree, which can be written as source, interpreted and shrunk."""

from dataclasses import dataclass, field
from typing import Literal

from conformance.model.types import Type, Value


@dataclass(frozen=True)
class Register:
    """Also a thread built-in, and one component of a vector register."""

    name: str
    type: Type
    size: int = 1
    component: int | None = None


@dataclass(frozen=True)
class Constant:
    type: Type
    value: Value


Operand = Register | Constant
Shape = tuple[int, int, int]
Space = Literal["table", "in", "inout", "shared", "local"]


@dataclass(frozen=True)
class Array:
    name: str
    type: Type
    length: int
    space: Space
    size: int = 1
    contents: tuple[Value, ...] = ()  # of a table, or of an `in` array


@dataclass
class Instruction:
    """`op` is a mnemonic, `copy`, `declare` (a copy that states its type) or `see` (into the thread's hash)."""

    op: str
    type: Type
    results: list[Register]
    operands: list[Operand]


@dataclass
class Access:
    op: str
    array: Array
    index: Operand
    results: list[Register]
    operands: list[Operand]
    offset: int = 0
    component: int | None = None


@dataclass
class Length:
    array: Array
    result: Register


@dataclass
class Group:
    """Statements that are safe only together, such as an access and what bounds its index."""

    statements: list["Statement"]


@dataclass
class If:
    """A condition is an instruction without results; None is the `else`."""

    arms: list[tuple[Instruction | None, list["Statement"]]]
    is_guard: bool = False  # its condition keeps an index in range


@dataclass
class Loop:
    """`while` if there is a condition. The head and the tail are what make it end."""

    condition: Instruction | None
    head: list["Statement"]
    body: list["Statement"]
    tail: list["Statement"] = field(default_factory=list)


@dataclass
class For:
    counter: Register
    start: Operand
    stop: Operand
    step: Operand | int
    body: list["Statement"]
    is_guard: bool = False  # its bounds keep an index in range


@dataclass
class Exit:
    kind: str
    condition: Instruction | None
    values: list[Operand]


@dataclass
class Call:
    function: "Function"
    results: list[Register]
    arguments: list[Operand]


Statement = Instruction | Access | Length | Group | If | Loop | For | Exit | Call


@dataclass
class Function:
    name: str
    parameters: list[Register]
    results: list[Register]
    arrays: list[Array] = field(default_factory=list)
    body: list[Statement] = field(default_factory=list)
    needs_whole_block: bool = False
    cost: int = 0  # a bound on the statements that a thread runs


@dataclass
class Kernel:
    entry: Function
    arguments: list[Constant]
    block: Shape
    threads: Shape
    is_modelled: bool  # it has no math function, so the reference knows its exact bits
    may_trap: bool  # on an index; that ends its module, so it runs alone
    avoids_subnormals: bool = False  # so a device that flushes them must agree too


def nested(statement: Statement) -> list[list[Statement]]:
    """The lists of statements directly inside one."""
    match statement:
        case Group():
            return [statement.statements]
        case If():
            return [body for _, body in statement.arms]
        case Loop():
            return [statement.head, statement.body, statement.tail]
        case For():
            return [statement.body]
    return []


def flatten(body: list[Statement]) -> list[Statement]:
    return [inner for outer in body for inner in (outer, *(s for part in nested(outer) for s in flatten(part)))]


def assigned_names(body: list[Statement]) -> set[str]:
    return {r.name for s in flatten(body) if isinstance(s, Instruction | Access | Call) for r in s.results}


def reachable(function: Function) -> list[Function]:
    """The function and all that it calls, callees first."""
    calls = [statement for statement in flatten(function.body) if isinstance(statement, Call)]
    found = {callee.name: callee for call in calls for callee in reachable(call.function)}
    return [*found.values(), function]
