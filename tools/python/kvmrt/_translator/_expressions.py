"""Expressions. Python computes what is known already, and the assembler works out the types of the rest."""

import ast
import contextlib
import enum
import operator
from collections.abc import Callable, Iterable
from typing import Any

from .. import _habits
from .._array import Array
from .._builtin import ThreadValue
from .._source import Place
from . import _calls, _functions, _sequences
from . import _values as v
from ._constants import code_of, is_sequence, items_of, rank_of, table_of
from ._scope import Scope
from ._values import ArrayName, Code, Group, Known, Value, is_known, is_tuple, object_of, plain_number

BINARY: dict[type[ast.operator], tuple[str, int, Callable[[Any, Any], Any]]] = {
    ast.BitOr: ("|", v.BIT_OR, operator.or_),
    ast.BitXor: ("^", v.BIT_XOR, operator.xor),
    ast.BitAnd: ("&", v.BIT_AND, operator.and_),
    ast.LShift: ("<<", v.SHIFT, operator.lshift),
    ast.RShift: (">>", v.SHIFT, operator.rshift),
    ast.Add: ("+", v.SUM, operator.add),
    ast.Sub: ("-", v.SUM, operator.sub),
    ast.Mult: ("*", v.PRODUCT, operator.mul),
    ast.Div: ("/", v.PRODUCT, operator.truediv),
    ast.FloorDiv: ("//", v.PRODUCT, operator.floordiv),
    ast.Mod: ("%", v.PRODUCT, operator.mod),
    ast.MatMult: ("@", v.PRODUCT, operator.matmul),
    ast.Pow: ("**", v.POWER, operator.pow),
}
_UNARY: dict[type[ast.unaryop], tuple[str, Callable[[Any], Any]]] = {
    ast.USub: ("-", operator.neg),
    ast.UAdd: ("", operator.pos),
    ast.Invert: ("~", operator.invert),
}
_COMPARISONS: dict[type[ast.cmpop], tuple[str, Callable[[Any, Any], Any]]] = {
    ast.Eq: ("==", operator.eq),
    ast.NotEq: ("!=", operator.ne),
    ast.Lt: ("<", operator.lt),
    ast.LtE: ("<=", operator.le),
    ast.Gt: (">", operator.gt),
    ast.GtE: (">=", operator.ge),
    ast.Is: ("is", operator.is_),
    ast.IsNot: ("is not", operator.is_not),
    ast.In: ("in", lambda item, items: item in items),
    ast.NotIn: ("not in", lambda item, items: item not in items),
}
_MAX_FOLDED_EXPONENT = 8192


def value(scope: Scope, node: ast.expr) -> Value:
    place = scope.at(node)
    match node:
        case ast.Constant():
            return Known(place, node.value)
        case ast.Name():
            return _name(scope, node.id, place)
        case ast.Tuple() | ast.List():
            return Group(place, tuple(values(scope, node.elts)), list if isinstance(node, ast.List) else tuple)
        case ast.ListComp():
            return _sequences.comprehension(scope, node)
        case ast.BinOp():
            return _chain(scope, node)
        case ast.UnaryOp():
            return _unary(scope, node, place)
        case ast.BoolOp():
            return _logic(scope, node, place)
        case ast.Compare():
            return _compare(scope, node, place)
        case ast.IfExp():
            return _choice(scope, node, place)
        case ast.Attribute():
            return attribute(scope, value(scope, node.value), node.attr, place)
        case ast.Subscript():
            return _subscripts(scope, node)
        case ast.Call():
            return _calls.call(scope, node)
    raise unsupported(place)


def code(scope: Scope, node: ast.expr) -> Code:
    return code_of(scope, value(scope, node))


def values(scope: Scope, nodes: Iterable[ast.expr]) -> list[Value]:
    """A list in which `*t` may stand for a tuple's items."""
    found: list[Value] = []
    for node in nodes:
        if not isinstance(node, ast.Starred):
            found.append(value(scope, node))
        elif (items := items_of(scope, value(scope, node.value))) is not None:
            found += items
        else:
            raise scope.at(node).error("* unpacks only a tuple", "name each component: v.x, v.y")
    return found


def unsupported(place: Place) -> Exception:
    kind = type(place.node)
    what, hint = _habits.SYNTAX.get(kind, (f"Python's {kind.__name__}", ""))
    return place.error(f"{what} cannot be used in a kernel", hint)


def fold(place: Place, function: Callable[..., Any], operands: Iterable[Value]) -> Known | None:
    """What Python gives for plain numbers. Where it raises, the assembler has the last word."""
    numbers = [plain_number(operand.object) if isinstance(operand, Known) else None for operand in operands]
    if None in numbers:
        return None
    try:
        result = plain_number(function(*numbers))
    except (ArithmeticError, TypeError, ValueError):
        return None
    return None if result is None else Known(place, result)


def truth(test: Value) -> bool | None:
    """Whether a condition holds, if that is known."""
    return bool(test.object) if isinstance(test, Known) and _is_immutable(test.object) else None


def _is_immutable(item: object) -> bool:
    if isinstance(item, tuple):
        return all(map(_is_immutable, item))
    return isinstance(item, int | float | str | type | enum.Enum | None) or v.is_numpy_scalar(item)


def _name(scope: Scope, name: str, place: Place) -> Value:
    if name in scope.bindings:
        return v.moved(scope.bindings[name], place)
    function = scope.source.function
    if scope.is_local(name):
        hint = "give it a value first, outside any if or loop"
        if name in function.__globals__:
            hint += "; a kernel cannot change the global of that name, so for a result use an array"
        raise place.error(f"'{name}' may be read before it is assigned", hint)
    code = function.__code__
    if name in scope.source.types_in_scope and name not in (*code.co_freevars, *code.co_names):
        return Known(place, scope.source.types_in_scope[name])
    with contextlib.suppress(KeyError):
        return Known(place, scope.captures.global_name(function, name))
    hint = (
        f"write k.{name}" if name in _calls.NAMES else _habits.fix_for(name, [*scope.bindings, *function.__globals__])
    )
    raise place.error(f"name '{name}' is not defined", hint)


def _chain(scope: Scope, node: ast.BinOp) -> Value:
    """`a + b + c` nests to the left, and may be longer than Python's stack is deep."""
    links = [node]
    while isinstance(links[-1].left, ast.BinOp):
        links.append(links[-1].left)
    result = value(scope, links[-1].left)
    for link in reversed(links):
        result = binary(scope, type(link.op), result, value(scope, link.right), scope.at(link))
    return result


def refuse_longer_tuple(kind: type[ast.operator], left: Value, right: Value, place: Place) -> None:
    for one, other in (left, right), (right, left):
        is_count = isinstance(other, Known) and isinstance(other.object, int)
        if is_tuple(one) and ((kind is ast.Add and is_tuple(other)) or (kind is ast.Mult and is_count)):
            hint = f"for arithmetic write k.vec({one.place.text}); for an array, k.local(k.f32, 8)"
            raise place.error(f"'{BINARY[kind][0]}' would make a longer tuple or list, as it does in Python", hint)


def binary(scope: Scope, kind: type[ast.operator], left: Value, right: Value, place: Place) -> Value:
    symbol, precedence, function = BINARY[kind]
    count = plain_number(right.object) if isinstance(right, Known) else None
    is_huge = kind in (ast.Pow, ast.LShift) and isinstance(count, int) and count > _MAX_FOLDED_EXPONENT
    if not is_huge and (folded := fold(place, function, [left, right])):
        return folded
    refuse_longer_tuple(kind, left, right, place)
    is_power = kind is ast.Pow
    first = code_of(scope, left).within(precedence + is_power)
    second = code_of(scope, right).within(v.UNARY if is_power else precedence + 1)
    return Code(place, (first, f" {symbol} ", second), precedence)


def negation(scope: Scope, operand: Value, place: Place) -> Value:
    if (holds := truth(operand)) is not None:
        return Known(place, not holds)
    return Code(place, ("not ", code_of(scope, operand).within(v.NOT)), v.NOT)


def _unary(scope: Scope, node: ast.UnaryOp, place: Place) -> Value:
    operand = value(scope, node.operand)
    if isinstance(node.op, ast.Not):
        return negation(scope, operand, place)
    symbol, function = _UNARY[type(node.op)]
    return fold(place, function, [operand]) or Code(place, (symbol, code_of(scope, operand).within(v.POWER)), v.UNARY)


def _logic(scope: Scope, node: ast.BoolOp, place: Place) -> Value:
    """Operands behind a known one that decides are not translated, so `USE and table[i]` needs no table."""
    deciding = isinstance(node.op, ast.Or)
    word, precedence = (" or ", v.OR) if deciding else (" and ", v.AND)
    operands: list[Value] = []
    for part in node.values:
        operand = value(scope, part)
        if truth(operand) in (None, deciding) or part is node.values[-1]:
            operands.append(operand)
        if truth(operand) is deciding:
            break
    if len(operands) == 1:
        return operands[0]
    parts = [part for operand in operands for part in (word, code_of(scope, operand).within(precedence + 1))]
    return Code(place, tuple(parts[1:]), precedence)


def _compare(scope: Scope, node: ast.Compare, place: Place) -> Value:
    operands = [value(scope, part) for part in (node.left, *node.comparators)]
    is_identity = any(isinstance(op, ast.Is | ast.IsNot) for op in node.ops)
    is_search = any(isinstance(op, ast.In | ast.NotIn) for op in node.ops)
    if not is_identity and not all(map(_is_fixed, operands)) and (is_search or any(map(is_tuple, operands))):
        return _sequences.comparison(scope, node.ops, operands, place)
    return compare_values(scope, node.ops, operands, place)


def _is_fixed(operand: Value) -> bool:
    if isinstance(operand, Group):
        return operand.kind is tuple and all(map(_is_fixed, operand.items))
    return isinstance(operand, Known) and _is_immutable(operand.object)


def compare_values(scope: Scope, ops: list[ast.cmpop], operands: list[Value], place: Place) -> Value:
    tests = [_COMPARISONS[type(op)] for op in ops]
    is_identity = all(isinstance(op, ast.Is | ast.IsNot) for op in ops)
    if all(map(is_known if is_identity else _is_fixed, operands)):
        objects = [object_of(operand) for operand in operands]
        try:
            return Known(place, all(test(a, b) for (_, test), a, b in zip(tests, objects, objects[1:])))
        except TypeError as error:
            raise place.error(str(error)) from None
    if isinstance(ops[0], ast.Is | ast.IsNot) and isinstance(last := operands[-1], Known) and last.object is None:
        return Known(place, isinstance(ops[0], ast.IsNot))
    parts: list[str | Code] = [code_of(scope, operands[0]).within(v.COMPARISON + 1)]
    for (symbol, _), operand in zip(tests, operands[1:]):
        if symbol[0].isalpha():
            raise place.error(f"'{symbol}' cannot be used in a kernel", "compare with ==, as in x == 1 or x == 2")
        parts += (f" {symbol} ", code_of(scope, operand).within(v.COMPARISON + 1))
    return Code(place, tuple(parts), v.COMPARISON)


def _choice(scope: Scope, node: ast.IfExp, place: Place) -> Value:
    test = value(scope, node.test)
    if (holds := truth(test)) is not None:
        return value(scope, node.body if holds else node.orelse)
    return choose(scope, test, value(scope, node.body), value(scope, node.orelse), place)


def choose(scope: Scope, test: Value, one: Value, other: Value, place: Place) -> Code:
    if isinstance(one, Group) or isinstance(other, Group):
        raise place.error("a conditional expression cannot choose between tuples", "use an if statement, or k.vec")
    first, second = code_of(scope, one), code_of(scope, other)
    parts = first.within(v.OR), " if ", code_of(scope, test).within(v.OR), " else ", second
    return Code(place, parts, v.CHOICE, length=min(first.length, second.length))


def length(array: ArrayName, axis: int, place: Place) -> Code:
    array.storage.is_measured = True
    return v.call(place, "i32", [v.call(place, "len", [array.storage.name, str(axis)])])


def attribute(scope: Scope, owner: Value, name: str, place: Place) -> Value:
    if isinstance(owner, ArrayName):
        if name == "shape":
            return Group(place, tuple(length(owner, axis, place) for axis in range(owner.storage.rank)))
        if name == "ndim":
            return Known(place, owner.storage.rank)
        hint = _habits.fix_for(name, otherwise=f"it has shape and ndim; an element is {owner.place.text}[i]")
        raise place.error(f"an array in a kernel has no attribute '{name}'", hint)
    is_swizzle = len(name) <= 4 and not name.strip("xyzw")
    if isinstance(owner, Known):
        item = owner.object
        if hasattr(item, name):
            return Known(place, scope.captures.attribute(item, name))
        if not is_swizzle or not (is_sequence(item) or isinstance(item, ThreadValue)):
            raise place.error(f"'{owner.place.text}' has no attribute '{name}'", _habits.fix_for(name, dir(item)))
    if name == "T":
        return v.call(place, "transpose", [code_of(scope, owner)])
    if not is_swizzle:
        hint = _habits.fix_for(name, otherwise="a vector has x, y, z and w, and swizzles such as xy")
        raise place.error(f"a value in a kernel has no attribute '{name}'", hint)
    return Code(place, (code_of(scope, owner).within(v.ATOM), f".{name}"))


def _indices(scope: Scope, index: Value) -> list[Value]:
    items = items_of(scope, index) if is_tuple(index) else None
    return [index] if items is None else [part for item in items for part in _indices(scope, item)]


def element(scope: Scope, array: ArrayName, node: ast.Subscript) -> Code:
    """Leaves it to the caller to say whether the array is read or written."""
    place, storage = scope.at(node), array.storage
    indices = [code_of(scope, index) for index in _indices(scope, value(scope, node.slice))]
    if len(indices) > storage.rank and "x" not in storage.element:  # or they go on into a vector or a matrix
        hint = f"annotate it as k.Array{len(indices)}[...]" if len(indices) <= 4 else "an array has at most 4"
        axes = "1 axis" if storage.rank == 1 else f"{storage.rank} axes"
        raise place.error(f"'{array.place.text}' has {axes}, and is given {len(indices)} indices", hint)
    return Code(place, (Code(array.place, (storage.name,)), "[", *v.commas(indices), "]"))


def component(scope: Scope, owner: Code, index: Value, place: Place) -> Code:
    indices = [code_of(scope, item) for item in _indices(scope, index)]
    return Code(place, (owner.within(v.ATOM), "[", *v.commas(indices), "]"))


def _subscripts(scope: Scope, node: ast.Subscript) -> Value:
    links = [node]
    while isinstance(links[-1].value, ast.Subscript):
        links.append(links[-1].value)
    result = value(scope, links[-1].value)
    while links:
        link = links.pop()
        if isinstance(result, ArrayName):
            result.storage.is_read = True
            result = element(scope, result, link)
            continue
        index = value(scope, link.slice)
        is_container = isinstance(result, Known) and not isinstance(result.object, ThreadValue | Array)
        if is_known(index) and (is_container or isinstance(result, Group)):
            result = _item(scope, result, object_of(index), scope.at(link))
        elif is_known(index) and isinstance(result, Code) and result.results > 1:
            positions = Known(result.place, tuple(range(result.results)))
            position = object_of(_item(scope, positions, object_of(index), scope.at(link)))
            result = _functions.one_result(scope.unit, result, position)
        elif is_known(result) and is_sequence(sequence := object_of(result)):
            # t[i][j] is t[i, j], since a row may be too long for a vector.
            indices = _indices(scope, index)
            while links and len(indices) < rank_of(sequence):
                link = links.pop()
                indices += _indices(scope, value(scope, link.slice))
            table = Code(result.place, (table_of(scope, result.place, sequence, len(indices)).name,))
            result = component(scope, table, Group(index.place, tuple(indices)), scope.at(link))
            result = result._replace(length=_row_length(scope, Known(table.place, sequence), len(indices)))
        else:
            row_length = _row_length(scope, result, len(_indices(scope, index)))
            result = component(scope, code_of(scope, result), index, scope.at(link))._replace(length=row_length)
    return result


def _row_length(scope: Scope, owner: Value, depth: int) -> int:
    """Of what that many indices give, if it is a tuple or a list in Python."""
    items = items_of(scope, owner) if is_tuple(owner) else None
    if depth and items:
        return _row_length(scope, items[0], depth - 1)
    return 0 if depth else len(items or ())


def _item(scope: Scope, owner: Value, key: Any, place: Place) -> Value:
    try:
        if isinstance(owner, Group):
            position = tuple(range(len(owner.items)))[operator.index(key)]
            _sequences.refuse_effects(scope, owner.items[:position] + owner.items[position + 1 :])
            return v.moved(owner.items[position], place)
        return Known(place, scope.captures.item(object_of(owner), key))
    except (LookupError, TypeError) as error:
        raise place.error(f"'{place.text}' raises {type(error).__name__}: {error}") from None
