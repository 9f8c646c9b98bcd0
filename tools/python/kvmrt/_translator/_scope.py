"""The state of a translation: of one kernel with all that it uses, and of one function in it."""

import ast
import collections
import itertools
from collections.abc import Hashable
from typing import NamedTuple

from .. import _names, _type_names
from .._builtin import Builtin
from .._source import Node, Place, Source
from ._captures import Captures
from ._values import ArrayName, Code, Storage, Value, codes_in

RESERVED = frozenset(["gid", "lid", "bid", "bdim", "gdim", "lane", "warp", "true", "false", "inf", "nan"])
# A func or a table with one of these names would hide the built-in.
BUILT_IN = frozenset(
    [*(item.name for item in vars(_names).values() if isinstance(item, Builtin)), *vars(_type_names), "bool", "tuple"]
)
# A vector with one of these names would turn `block.x` into a mnemonic.
_PREFIXES = frozenset(["atomic", "block", "rand", "bits", "pack", "unpack", "to"])


def unused_name(name: str, *taken: "set[str] | frozenset[str]") -> str:
    """A name in kasm, as near to Python's as it can be."""
    stem = name if name.isascii() else "".join(c if c.isascii() else f"u{ord(c):04x}" for c in name)
    choices = itertools.chain([stem, stem + "_"], (f"{stem}_{n}" for n in itertools.count(2)))
    return next(choice for choice in choices if not any(choice in names for names in (RESERVED, *taken)))


class Program:
    """What the kernels of one module share."""

    def __init__(self) -> None:
        self.lines: list[Code] = []
        self.includes: set[str] = set()
        self.symbols: set[str] = set()  # the names of funcs and tables
        self.names: set[str] = set()  # those, and the names of all kernels and registers
        self.func_names: dict[str, str] = {}  # in Python, by the symbol
        self.funcs_with_effects = {"barrier", "fence"}
        self.captures = Captures()

    def find_effect(self, value: Value) -> Code | None:
        """A call in it that writes, prints or works with other threads, and so must run exactly where it stands."""
        for code in codes_in(value):
            first = code.parts[0] if isinstance(code.parts[0], str) else ""
            if first in self.funcs_with_effects or first.startswith(("atomic.", "warp.", "block.", "print ")):
                return code
        return None

    def add_symbol(self, name: str) -> str:
        symbol = unused_name(f"_{name}" if name.lower().startswith("std_") else name, self.names, BUILT_IN, _PREFIXES)
        self.symbols.add(symbol)
        self.names.add(symbol)
        return symbol


class Table(NamedTuple):
    """Captured numbers, row by row. `scalar` is empty for Python's floats, whose width depends on the kernel."""

    place: Place
    storage: Storage
    scalar: str
    shape: tuple[int, ...]
    numbers: list[str]


class Instance(NamedTuple):
    """A func, translated for the arrays and known values among some arguments."""

    name: str
    results: int
    arrays: list[Storage]
    constant: Value | None  # what it gives, if all it does is to give a known value
    length: int = 0  # of its one result, as in Code


class Unit:
    """One kernel, and the funcs and tables that it uses."""

    def __init__(self, program: Program, rank: int | None, stated_rank: int) -> None:
        self.program = program
        self.rank = rank  # of `over=`, or of k.index() once that is met
        self.stated_rank = stated_rank  # of the decorator's block
        self.uses_f64 = False
        self.copies = 1  # how often the loops that are being written out repeat the present text
        self.tables: dict[Hashable, Table] = {}
        self.instances: dict[Hashable, Instance] = {}
        self.kept: list[object] = []  # objects whose ids are in those keys
        self.headers: dict[str, list[tuple[str, Code]]] = {}  # each func's parameters, with their names
        self.open_sources: list[Source] = []


def root_of(target: Node) -> Node:
    """The `a` of `a[i].x`."""
    return root_of(target.value) if isinstance(target, ast.Subscript | ast.Attribute) else target


def _own_nodes(nodes: list[ast.AST]) -> list[ast.AST]:
    """Without the variables of comprehensions, which are not the function's."""
    hidden: set[ast.AST] = set()
    for node in nodes:
        if isinstance(node, ast.ListComp | ast.GeneratorExp):
            targets = (each for clause in node.generators for each in ast.walk(clause.target))
            names = {each.id for each in targets if isinstance(each, ast.Name)}
            inside = set(ast.walk(node)) - set(ast.walk(node.generators[0].iter))
            hidden |= {each for each in inside if isinstance(each, ast.Name) and each.id in names}
    return [node for node in nodes if node not in hidden]


class Loop:
    """One that is being translated."""

    def __init__(self, is_written_out: bool, has_else: bool) -> None:
        self.is_written_out, self.has_else = is_written_out, has_else
        self.broke = ""  # the register that a break sets, once one needs it
        self.jumps: list[Code] = []


class Scope:
    """One function."""

    def __init__(self, unit: Unit, source: Source) -> None:
        self.unit, self.source = unit, source
        self.captures = unit.program.captures
        self.bindings: dict[str, Value] = {}
        self.lines: list[Code] = []
        self.returns: list[Value | None] = []
        self.loops: list[Loop] = []
        self.nodes = _own_nodes(source.nodes)
        self.parameters = {node.arg for node in source.arguments}
        targets = [node for node in self.nodes if isinstance(getattr(node, "ctx", None), ast.Store)]
        self.assignments = collections.Counter(node.id for node in targets if isinstance(node, ast.Name))
        repeated = (each for node in self.nodes if isinstance(node, ast.For) for each in ast.walk(node.target))
        self.assignments.update(node.id for node in repeated if isinstance(node, ast.Name) and node in targets)
        roots = (root_of(node) for node in targets if isinstance(node, ast.Subscript | ast.Attribute))
        self.partly_assigned = {node.id for node in roots if isinstance(node, ast.Name)}
        self.stand_ins: set[str] = set()  # the variables that are bound to a known value or an array
        changed = {id(node.target) for node in self.nodes if isinstance(node, ast.AugAssign)}
        self.read_names = {
            node.id
            for node in self.nodes
            if isinstance(node, ast.Name) and (isinstance(node.ctx, ast.Load) or id(node) in changed)
        }
        self._locals = {*self.parameters, *self.assignments}
        self._registers: dict[str, str] = {}
        self._taken = set(self._locals)

    def at(self, node: Node) -> Place:
        return Place(self.source, node)

    def is_local(self, name: str) -> bool:
        return name in self._locals

    def array_named(self, node: Node) -> ArrayName | None:
        bound = self.bindings.get(node.id) if isinstance(node, ast.Name) else None
        return ArrayName(self.at(node), bound.storage) if isinstance(bound, ArrayName) else None

    def list_stand_ins(self) -> dict[str, Value]:
        return {name: self.bindings[name] for name in self.stand_ins}

    def forget_stand_ins(self, before: dict[str, Value]) -> None:
        """Behind code that may not run, a name that it has bound without a register is unassigned again."""
        for name, value in self.list_stand_ins().items():
            if value is not before.get(name):
                self.forget_stand_in(name)

    def forget_stand_in(self, name: str) -> None:
        if name in self.stand_ins:
            self.stand_ins.remove(name)
            del self.bindings[name]

    def register(self, name: str) -> str:
        """The register for a variable."""
        if name not in self._registers:
            self._taken.discard(name)
            self._registers[name] = self.temporary(name)
            self._taken.add(name)
        return self._registers[name]

    def temporary(self, name: str = "_t") -> str:
        register = unused_name(name, self._taken, self.unit.program.symbols, _PREFIXES)
        self._taken.add(register)
        self.unit.program.names.add(register)
        return register

    def emit(self, place: Place, *parts: str | Code) -> None:
        self.lines.append(Code(place, parts))
