"""Kernels and funcs: their parameters and results, and the source of a whole module.

A func is translated once for each choice of the arrays, tuples and known values among its arguments. The assembler
writes it out for the types of the others.
"""

import ast
import inspect
import typing
from collections.abc import Hashable, Sequence
from typing import Any

from .._kernel import Kernel
from .._source import Place, Source
from . import _annotations, _calls, _sequences, _statements
from . import _values as v
from ._constants import code_of, declaration
from ._listing import Listing
from ._scope import Instance, Program, Scope, Unit, unused_name
from ._values import ArrayName, Code, Group, Known, Storage, Value, commas

# x comes first. It is the last axis of `over=`, and a whole warp along it reads neighbouring elements.
_BLOCKS = {1: (256,), 2: (32, 8), 3: (32, 4, 2)}

# A parameter in a header: its place, its name, and its type if it has one.
_Parameter = tuple[Place, str, str | Storage | None]


def _annotation(scope: Scope, name: str, node: ast.expr | None) -> Any:
    """typing.Any if there is none."""
    if not node:
        return Any
    return _annotations.evaluate(scope, scope.source.function.__annotations__[name], scope.at(node))


def _stated_type(scope: Scope, node: ast.arg) -> str | Storage | None:
    kind = _annotation(scope, node.arg, node.annotation)
    if kind is Any or not node.annotation:
        return None
    return _annotations.parameter_type(scope, kind, scope.register(node.arg), scope.at(node.annotation))


def _declare(scope: Scope, node: ast.arg, kind: str | Storage | None) -> _Parameter:
    place, register = scope.at(node), scope.register(node.arg)
    scope.bindings[node.arg] = ArrayName(place, kind) if isinstance(kind, Storage) else Code(place, (register,))
    return place, register, kind


def _spell(parameter: _Parameter) -> Code:
    place, name, kind = parameter
    return Code(place, (name if kind is None else f"{name}: {kind.type if isinstance(kind, Storage) else kind}",))


def _body(scope: Scope) -> None:
    scope.unit.open_sources.append(scope.source)
    _statements.block(scope, scope.source.definition.body)
    scope.unit.open_sources.pop()


def _finish(scope: Scope, *header: str | Code) -> None:
    place = scope.at(scope.source.definition)
    scope.unit.program.lines += [Code(place, header), *scope.lines, Code(place, ("end",))]


# ---- Funcs ----


def _key(unit: Unit, value: Value) -> Hashable:
    if isinstance(value, Group):
        return value.kind, *(_key(unit, item) for item in value.items)
    if isinstance(value, ArrayName):
        return f"{value.storage.element}[{value.storage.rank}]"
    if isinstance(value, Code):
        return Code, value.length
    unit.kept.append(value.object)
    return repr(value.object) if type(value.object) in (bool, int, float) else id(value.object)


def _accept(scope: Scope, name: str, value: Value, place: Place, header: list[_Parameter]) -> Value:
    """What a parameter without a type is bound to. Only its parts that are not known are passed."""
    if isinstance(value, Known):
        return value
    if isinstance(value, Group):
        items = [
            _accept(scope, scope.temporary(f"{name}_{n}"), item, place, header) for n, item in enumerate(value.items)
        ]
        return Group(place, tuple(items), value.kind)
    if isinstance(value, Code):
        header.append((place, name, None))
        return Code(place, (name,), length=value.length)
    storage = Storage(name, value.storage.element, value.storage.rank)
    header.append((place, name, storage))
    return ArrayName(place, storage)


def _passed(value: Value) -> list[Code | ArrayName]:
    if isinstance(value, Group):
        return [part for item in value.items for part in _passed(item)]
    return [] if isinstance(value, Known) else [value]


def _results(scope: Scope) -> tuple[int, str]:
    """How many there are, and the end of the header."""
    definition = scope.source.definition
    counts = [0 if value is None else len(value.items) if isinstance(value, Group) else 1 for value in scope.returns]
    count = max(counts, default=0)
    if any(each != count for each in counts):
        raise scope.at(definition).error(f"the returns of '{definition.name}' give different numbers of values")
    kind = _annotation(scope, "return", definition.returns)
    if kind is Any or not definition.returns:
        return count, " -> auto"
    if kind is None:
        return count, ""
    kinds = typing.get_args(kind) if typing.get_origin(kind) is tuple else kind if isinstance(kind, tuple) else [kind]
    if Any in kinds:
        return count, " -> auto"
    names = [_annotations.value_type(scope, each, scope.at(definition.returns)) for each in kinds]
    return count, f" -> ({', '.join(names)})"


def _refuse_lost_writes(scope: Scope, header: list[_Parameter]) -> None:
    """For a func that returns nothing and writes no array. In Python its caller would see the change."""
    if any(line.parts[0] in ("print ", "assert ") for line in scope.lines):
        return
    changed = {scope.register(name) for name in scope.partly_assigned & scope.parameters}
    for place, name, _ in header:
        if name in changed:
            hint = f"return it, and write {name} = {scope.source.definition.name}(...) in the caller"
            raise place.error(f"'{name}' is a copy, so the caller would not see it change", hint)


def _name_adjoint(scope: Scope, adjoint: Source, header: list[_Parameter]) -> Code:
    """The assembler works out the types of the results and their adjoints, which follow the func's own arguments."""
    place = scope.at(scope.source.definition)
    arguments: list[Value] = [
        ArrayName(at, kind) if isinstance(kind, Storage) else Code(at, (name,)) for at, name, kind in header
    ]
    arguments += [Code(place, ("result",))] * (len(adjoint.arguments) - len(header))
    call = call_func(scope, adjoint, arguments, {}, place)
    if not isinstance(call, Code) or not call.results:
        raise place.error(f"the adjoint of '{scope.source.definition.name}' returns nothing", "return one for each float")
    return Code(place, (f"adjoint {call.parts[0]}",))


def _instantiate(scope: Scope, parameters: list[tuple[ast.arg, str | Storage | None, Value]]) -> Instance:
    header: list[_Parameter] = []
    for node, kind, argument in parameters:
        if kind:
            header.append(_declare(scope, node, kind))
        else:
            scope.bindings[node.arg] = _accept(scope, scope.register(node.arg), argument, scope.at(node), header)
    _body(scope)
    count, results = _results(scope)
    arrays = [kind for _, _, kind in header if isinstance(kind, Storage)]
    if not count and not any(array.is_written for array in arrays):
        _refuse_lost_writes(scope, header)
    only = scope.returns[0] if len(scope.lines) == len(scope.returns) == 1 else None
    if only and v.is_known(only) and not header and results == " -> auto":
        return Instance("", count, arrays, only)
    if scope.source.adjoint:
        scope.lines.insert(0, _name_adjoint(scope, scope.source.adjoint, header))
    name = scope.unit.program.add_symbol(scope.source.definition.name)
    scope.unit.program.func_names[name] = scope.source.definition.name
    if any(array.is_written for array in arrays) or any(map(scope.unit.program.find_effect, scope.lines)):
        scope.unit.program.funcs_with_effects.add(name)
    scope.unit.headers[name] = [(parameter[1], _spell(parameter)) for parameter in header]
    _finish(scope, f"func {name}(", *commas(map(_spell, header)), ")" + results)
    lengths = [code_of(scope, each).length for each in scope.returns if each and count == 1]
    return Instance(name, count, arrays, None, min(lengths, default=0))


def _prepare(
    caller: Scope, scope: Scope, node: ast.arg, argument: Value
) -> tuple[ast.arg, str | Storage | None, Value]:
    kind = _stated_type(scope, node)
    if isinstance(kind, Storage):
        return node, kind, _calls.array_argument(caller, argument, kind.rank)
    if not kind and node.arg in scope.partly_assigned:
        _sequences.refuse_shared_list(caller, argument, is_changed=True)
    # A func and its adjoint must agree on their parameters, so no known value takes the place of one.
    needs_register = scope.assignments[node.arg] or node.arg in scope.partly_assigned or scope.source.adjoint
    is_fixed = isinstance(argument, ArrayName) or not needs_register
    return (
        node,
        kind,
        argument if is_fixed and not kind and not isinstance(argument, Code) else code_of(caller, argument),
    )


def call_func(caller: Scope, source: Source, arguments: list[Value], keywords: dict[str, Value], place: Place) -> Value:
    unit, name = caller.unit, source.definition.name.lstrip("_")
    if source in unit.open_sources:
        raise place.error(f"'{name}' calls itself, which a func cannot", "write a loop; k.local can hold a stack")
    nodes, signature = source.arguments, inspect.signature(source.function, follow_wrapped=False)
    try:
        given = signature.bind(*arguments, **keywords).arguments
    except TypeError as error:
        raise place.error(f"{name}(): {error}", f"it takes ({', '.join(signature.parameters)})") from None
    scope = Scope(unit, source)
    parameters = [
        _prepare(caller, scope, node, given.get(node.arg) or Known(place, signature.parameters[node.arg].default))
        for node in nodes
    ]
    key = source, *(_key(unit, argument) for _, _, argument in parameters)
    if key not in unit.instances:
        unit.instances[key] = _instantiate(scope, parameters)
    instance = unit.instances[key]
    if instance.constant:
        return v.moved(instance.constant, place)
    passed = [part for _, _, argument in parameters for part in _passed(argument)]
    for outer, inner in zip((part for part in passed if isinstance(part, ArrayName)), instance.arrays):
        outer.storage.is_read |= inner.is_read
        outer.storage.is_written |= inner.is_written
        outer.storage.is_measured |= inner.is_measured
    operands = [
        Code(part.place, (part.storage.name,)) if isinstance(part, ArrayName) else code_of(caller, part)
        for part in passed
    ]
    return v.call(place, instance.name, operands, instance.results)._replace(length=instance.length)


def one_result(unit: Unit, call: Code, position: int) -> Code:
    """`f(x)[1]` calls a func that drops the other results, since kasm unpacks only in a statement."""
    program, place, callee = unit.program, call.place, str(call.parts[0])
    operand = program.add_symbol("operand")  # a built-in with several results has one operand
    header = unit.headers.get(callee, [(operand, Code(place, (operand,)))])
    name, results = program.add_symbol(f"result{position}"), [program.add_symbol("result") for _ in range(call.results)]
    program.lines += [
        Code(place, (f"func {name}(", *commas(parameter for _, parameter in header), ") -> auto")),
        Code(place, (", ".join(results), " = ", v.call(place, callee, [register for register, _ in header]))),
        Code(place, (f"return {results[position]}",)),
        Code(place, ("end",)),
    ]
    if callee in program.funcs_with_effects:
        program.funcs_with_effects.add(name)
    return Code(place, (name, *call.parts[1:]))


# ---- Kernels ----


def _length_checks(header: list[_Parameter]) -> list[Code]:
    """len(a) and a.shape are i32, which must not wrap in silence."""
    text = "has an axis too long for the i32 of len() and shape; k.len() gives a u32"
    return [
        Code(place, (f'assert len({name}, {axis}) <= {2**31 - 1}, "{name} {text}"',))
        for place, name, kind in header
        if isinstance(kind, Storage) and kind.is_measured
        for axis in range(kind.rank)
    ]


def _default(scope: Scope, place: Place, default: object) -> list[str | Code]:
    """A header takes literals, and `vec` as an instruction."""
    if default is inspect.Parameter.empty:
        return []
    plain = getattr(default, "tolist", lambda: default)()
    numbers = [v.plain_number(item) for item in (plain if isinstance(plain, tuple | list) else [plain])]
    literals = [v.literal(number) for number in numbers if number is not None]
    if len(literals) != len(numbers):
        raise place.error("a default is a number, or a tuple of numbers for a vector", "leave it out")
    return [" = ", "vec " * (len(literals) > 1) + ", ".join(literals)]


def _kernel(program: Program, kernel: Kernel, name: str, rank: int | None) -> dict[str, str]:
    """Gives the kasm name of each parameter."""
    unit = Unit(program, rank, len(kernel.block or (1,)))
    scope, header = Scope(unit, kernel._source), []
    definition = kernel._source.definition
    for node in kernel._source.arguments:
        kind = _stated_type(scope, node)
        if not kind:
            hint = f"write {node.arg}: k.Array[k.f32] for an array, or {node.arg}: float for a number"
            if node.arg == "self":
                hint = "a kernel is no method: leave out self, and pass its arrays as arguments"
            raise scope.at(node).error(f"the parameter '{node.arg}' needs a type", hint)
        header.append(_declare(scope, node, kind))
    if definition.returns and _annotation(scope, "return", definition.returns) is not None:
        raise scope.at(definition.returns).error("a kernel returns nothing", "write the result to an array")
    _body(scope)
    scope.lines[:0] = _length_checks(header)
    signature = inspect.signature(kernel._source.function, follow_wrapped=False).parameters
    parameters = [
        Code(parameter[0], (_spell(parameter), *_default(scope, parameter[0], each.default)))
        for parameter, each in zip(header, signature.values())
    ]
    block = ", ".join(map(str, kernel.block or _BLOCKS[unit.rank or 1]))
    _finish(scope, f"kernel {name}(", *commas(parameters), f") block {block}" + " fast" * kernel.fast)
    program.lines += (declaration(table, "f64" if unit.uses_f64 else "f32") for table in unit.tables.values())
    return {written: parameter[1] for written, parameter in zip(signature, header)}


class Translation:
    """The kasm for some kernels. `rank` is that of `over=`; without it, a kernel's use of k.index() decides."""

    def __init__(self, kernels: Sequence[Kernel], rank: int | None) -> None:
        program = Program()
        self.names = [unused_name(kernel.__name__) for kernel in kernels]
        program.names.update(self.names, (node.arg for kernel in kernels for node in kernel._source.arguments))
        self.parameters = []
        for kernel, name in zip(kernels, self.names):
            try:
                self.parameters.append(_kernel(program, kernel, name, rank))
            except RecursionError:
                place = Place(kernel._source, kernel._source.definition)
                raise place.error(
                    "this kernel is nested too deeply", "give names to parts of its expressions"
                ) from None
        includes = [f'include "{file}"' for file in sorted(program.includes)]
        self.listing = Listing(["dialect python", *includes], program.lines, program.func_names)
        self.is_current = program.captures.test()
        self.captured_from_tapes = program.captures.list_from_tapes()
