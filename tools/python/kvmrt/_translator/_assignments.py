"""Assignments, and the declarations of shared and local arrays."""

import ast

from .. import _names
from .._builtin import ThreadValue
from .._source import Place
from . import _annotations, _expressions, _sequences
from ._constants import code_of, is_sequence, items_of
from ._expressions import BINARY
from ._scope import Scope
from ._values import ArrayName, Code, Group, Known, Storage, Value, commas, is_known, is_numpy_scalar, plain_number


def assignment(scope: Scope, node: ast.Assign) -> None:
    first = node.targets[0]
    if isinstance(first, ast.Name) and len(node.targets) == 1 and _declare_array(scope, first, node.value):
        return
    value = _expressions.value(scope, node.value)
    if isinstance(first, ast.Name):
        _sequences.refuse_shared_list(scope, value, first.id in scope.partly_assigned)
    # `a, b = b, a` reads all before it writes any, but no value can read a name that is new.
    names = [part for target in node.targets for part in ast.walk(target) if isinstance(part, ast.expr)]
    are_new = all(
        isinstance(part, ast.Tuple) or (isinstance(part, ast.Name) and part.id not in scope.bindings) for part in names
    )
    if len(node.targets) > 1 or (isinstance(value, Group) and not are_new):
        value = evaluated(scope, value)
    for target in node.targets:
        assign(scope, target, value)


def annotated(scope: Scope, node: ast.AnnAssign) -> None:
    place, target = scope.at(node), node.target
    if not isinstance(target, ast.Name):
        raise place.error("only a variable takes an annotation", "leave it out")
    if not node.value:
        raise place.error(f"'{target.id}' needs a value", f"write {place.text} = 0")
    if _declare_array(scope, target, node.value):
        return
    written = _expressions.value(scope, node.annotation)
    kind = _annotations.evaluate(scope, written.object if isinstance(written, Known) else None, written.place)
    name, value = _annotations.value_type(scope, kind, written.place), _expressions.code(scope, node.value)
    scope.emit(place, _register(scope, target), f": {name} = ", value)


def augmented(scope: Scope, node: ast.AugAssign) -> None:
    if isinstance(node.target, ast.Name):
        target = code_of(scope, _expressions.value(scope, node.target))
        _register(scope, node.target)
    else:
        target = _part(scope, node.target, is_read=True)
    place, operand = scope.at(node), _expressions.value(scope, node.value)
    _expressions.refuse_longer_tuple(type(node.op), target, operand, place)
    scope.emit(place, target, f" {BINARY[type(node.op)][0]}= ", code_of(scope, operand))


def evaluated(scope: Scope, value: Value) -> Value:
    """The same value, in registers that nothing else assigns."""
    if isinstance(value, Group):
        return value._replace(items=tuple(evaluated(scope, item) for item in value.items))
    if not isinstance(value, Code):
        return value
    registers = [Code(value.place, (scope.temporary(),), length=value.length) for _ in range(max(value.results, 1))]
    scope.emit(value.place, *commas(registers), " = ", value)
    return registers[0] if len(registers) == 1 else Group(value.place, tuple(registers))


def _can_stand_for(scope: Scope, name: str, value: Value) -> bool:
    """Whether a variable needs no register. A number then keeps its exact value, as a literal does."""
    if scope.assignments[name] > 1 or name in scope.bindings:
        return False
    return isinstance(value, ArrayName) or (is_known(value) and name not in scope.partly_assigned)


def assign(scope: Scope, target: ast.expr, value: Value) -> None:
    place = scope.at(target)
    if isinstance(target, ast.Name):
        scope.forget_stand_in(target.id)  # of an earlier trip
    if isinstance(target, ast.Tuple | ast.List):
        _unpack(scope, target, value)
    elif not isinstance(target, ast.Name):
        scope.emit(place, _part(scope, target, is_read=False), " = ", code_of(scope, value))
    elif _can_stand_for(scope, target.id, value):
        scope.bindings[target.id] = value
        scope.stand_ins.add(target.id)
    elif isinstance(value, ArrayName) and not isinstance(scope.bindings.get(target.id), Code):
        raise place.error(f"'{target.id}' can name only one array", "choose between elements, or pass arrays to a func")
    elif isinstance(value, Code) and value.results > 1:
        assign(scope, target, evaluated(scope, value))
    elif isinstance(value, Group) and _holds_tuple(scope, target.id):
        registers = _registers(scope, target.id, value)
        old = scope.bindings.setdefault(target.id, registers)
        _copy(scope, old, value, place)
    else:
        source = code_of(scope, value)
        scope.emit(place, _register(scope, target, source.length), " = ", source)


def _holds_tuple(scope: Scope, name: str) -> bool:
    """Otherwise the tuple becomes a vector, whose components can be assigned."""
    return isinstance(scope.bindings[name], Group) if name in scope.bindings else name not in scope.partly_assigned


def _registers(scope: Scope, name: str, value: Value) -> Value:
    if isinstance(value, Group):
        items = tuple(_registers(scope, f"{name}_{n}", item) for n, item in enumerate(value.items))
        return value._replace(items=items)
    return Code(value.place, (scope.temporary(name),), length=code_of(scope, value).length)


def _copy(scope: Scope, registers: Value, value: Value, place: Place) -> None:
    if not isinstance(registers, Group):
        scope.emit(place, *code_of(scope, registers).parts, " = ", code_of(scope, value))
    elif isinstance(value, Group) and len(value.items) == len(registers.items):
        for register, item in zip(registers.items, value.items):
            _copy(scope, register, item, place)
    else:
        raise place.error(f"'{place.text}' is a tuple of {len(registers.items)}, and stays one", "use another name")


def _register(scope: Scope, target: ast.Name, length: int = 0) -> Code:
    scope.forget_stand_in(target.id)
    place, old = scope.at(target), scope.bindings.get(target.id)
    if isinstance(old, ArrayName):
        hint = f"assign an element: {target.id}[i] = ..., with i = k.index()"
        raise place.error(f"'{target.id}' is a whole array, which cannot be assigned", hint)
    if isinstance(old, Group):
        raise place.error(f"'{target.id}' is a tuple, and stays one", "for arithmetic make it a vector, with k.vec")
    if target.id not in scope.read_names:
        return Code(place, (scope.temporary(target.id),))  # so that `_` takes any type
    register = Code(place, (scope.register(target.id),), length=length)
    scope.bindings[target.id] = register
    return register


def _unpack(scope: Scope, target: ast.Tuple | ast.List, value: Value) -> None:
    place, count = scope.at(target), len(target.elts)
    for part in target.elts:
        if isinstance(part, ast.Starred):
            raise _expressions.unsupported(scope.at(part))
    items = items_of(scope, value)
    if items is None:
        source = value if isinstance(value, Code) else code_of(scope, value)
        if count < 2:
            raise place.error(f"'{source.place.text}' is not a tuple of {count}")
        if all(isinstance(part, ast.Name) for part in target.elts):
            registers = [_register(scope, part) for part in target.elts if isinstance(part, ast.Name)]
            scope.emit(place, *commas(registers), " = ", source)
            return
        items = items_of(scope, evaluated(scope, Code(source.place, source.parts, source.precedence, count))) or ()
    if len(items) != count:
        hint = f"write {len(items)} names" if len(items) > 1 else "take the one item with [0]"
        raise place.error(f"'{value.place.text}' has {len(items)} item{'s' * (len(items) != 1)}, not {count}", hint)
    for part, item in zip(target.elts, items):
        assign(scope, part, item)


def _part(scope: Scope, target: ast.expr, is_read: bool) -> Code:
    """An element or a component, as the target of an assignment."""
    place = scope.at(target)
    if not isinstance(target, ast.Subscript | ast.Attribute):
        whole = _expressions.value(scope, target)
        if isinstance(whole, Known) and not isinstance(whole.object, ThreadValue):
            hint = "pass an array as an argument, and write to that"
            kind = "a read-only copy" if is_sequence(whole.object) else "read-only"
            raise place.error(f"'{place.text}' is captured from Python, and is {kind} in a kernel", hint)
        return code_of(scope, whole)
    if isinstance(target, ast.Subscript) and (array := scope.array_named(target.value)):
        array.storage.is_written = True
        array.storage.is_read |= is_read
        return _expressions.element(scope, array, target)
    owner = _part(scope, target.value, is_read)
    if isinstance(target, ast.Attribute):
        return code_of(scope, _expressions.attribute(scope, owner, target.attr, place))
    return _expressions.component(scope, owner, _expressions.value(scope, target.slice), place)


def _size(size: Value, word: str) -> Known:
    number = size.object if isinstance(size, Known) else None
    number = number.item() if number is not None and is_numpy_scalar(number) else plain_number(number)
    if number is None:
        raise size.place.error(f"the size of a {word} array must be a constant", "use a number, or a global")
    return Known(size.place, number)


def _declare_array(scope: Scope, target: ast.Name, node: ast.expr) -> bool:
    if not isinstance(node, ast.Call) or not isinstance(node.func, ast.Name | ast.Attribute):
        return False
    callee = _expressions.value(scope, node.func)
    if not isinstance(callee, Known) or (callee.object is not _names.shared and callee.object is not _names.local):
        return False
    place, word = scope.at(node), callee.object.__name__
    form = f"write {target.id} = k.{word}(k.f32, 16, 16)"
    arguments = _expressions.values(scope, node.args)
    if node.keywords or len(arguments) < 2 or not isinstance(kind := arguments[0], Known):
        raise place.error(f"k.{word} takes a type and the size of each axis", form)
    element = _annotations.type_name(scope, kind.object)
    if not element:
        raise kind.place.error(f"'{kind.place.text}' is not a type", form)
    sizes = [_size(size, word) for argument in arguments[1:] for size in items_of(scope, argument) or [argument]]
    if scope.loops:
        raise place.error(f"a {word} array cannot be declared inside a loop", "move it in front of the loop")
    if scope.assignments[target.id] > 1 or target.id in scope.parameters:
        raise scope.at(target).error(f"'{target.id}' can name only one array", "give each its own name")
    storage = Storage(scope.register(target.id), element, len(sizes))
    scope.bindings[target.id] = ArrayName(place, storage)
    scope.emit(place, f"{word} {storage.name}: {element}[", *commas(code_of(scope, size) for size in sizes), "]")
    return True
