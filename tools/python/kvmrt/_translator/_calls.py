"""Calls: of the language's functions, of types, of funcs, and of Python's, math's and NumPy's functions."""

import ast
import contextlib
import inspect
import math
import types
from collections.abc import Callable
from typing import Any

from .. import _habits, _names
from .._builtin import Builtin
from .._kernel import Func, Kernel
from .._source import Place
from .._types import Type
from . import _expressions, _functions, _library, _sequences
from . import _values as v
from ._annotations import type_name
from ._constants import code_of, is_sequence, items_of, table_of
from ._scope import Scope, root_of
from ._values import ArrayName, Code, Group, Known, Value

NAMES = {name: item for name, item in vars(_names).items() if isinstance(item, Builtin)}

_RESULTS = {"rand.u32": 2, "rand.f32": 2, "svd": 3, "polar": 2, "eigen": 2}
_NARROW = {"i8", "u8", "i16", "u16"}
_LINEAR_ALGEBRA = {"svd", "polar", "eigen"}
# Python computes these for known numbers, so that k.sqrt(2.0) is not narrowed to an f32.
_INEXACT = "sqrt exp log log2 pow sin cos tan asin acos atan atan2 tanh erf"
_FOLDED: dict[str, Any] = {name: getattr(math, name) for name in _INEXACT.split()} | {
    "abs": abs,
    "min": min,
    "max": max,
}
# Functions of math and NumPy that the language has too. _library.py has the others.
_SHARED = (
    "sqrt exp exp2 log2 pow sin cos tan asin acos atan atan2 tanh erf copysign isnan isinf fma floor ceil trunc round"
    " abs sign dot cross outer trace transpose det eye all any"
)
_EQUIVALENTS = {
    **{name: name for name in _SHARED.split()},
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "tan2")},
    "absolute": "abs",
    "rint": "round",
    "around": "round",
    "round_": "round",
    "fmin": "min",
    "fmax": "max",
    "clip": "clamp",
    "where": "select",
    "norm": "length",
    "inv": "inverse",
    "identity": "eye",
}


def call(scope: Scope, node: ast.Call) -> Value:
    place = scope.at(node)
    callee = _expressions.value(scope, node.func)
    if not isinstance(callee, Known) or not callable(function := callee.object):
        raise callee.place.error(f"'{callee.place.text}' is not a function", "an element is written as a[i]")
    if isinstance(function, Kernel):
        raise place.error("a kernel cannot call a kernel", f"make '{callee.place.text}' a @k.func")
    if function is print:
        raise place.error("print can stand only on a line of its own")
    if _sequences.is_iterator(function):
        hint = f"write list({place.text})"
        raise place.error(f"{callee.place.text} can stand only in a for, or in a call such as sum or list", hint)
    if _is_reduction(function, node):
        return _sequences.reduction(scope, function, node)
    translate = _translator(scope, function)
    if not translate:
        raise _unknown(callee)
    arguments = _expressions.values(scope, node.args)
    keywords = {}
    for keyword in node.keywords:
        if not keyword.arg:
            raise scope.at(keyword).error("** cannot be used in a kernel", "name each argument")
        keywords[keyword.arg] = _expressions.value(scope, keyword.value)
    if isinstance(function, Func):
        return _functions.call_func(scope, function._source, arguments, keywords, place)
    if isinstance(function, Builtin):
        return translate(scope, function, list(_bind(function, arguments, keywords, place).args), place)
    if keywords:
        raise scope.at(node.keywords[0]).error(f"{callee.place.text} takes no keywords in a kernel", "leave it out")
    return translate(scope, function, arguments, place)


def _is_reduction(function: Any, node: ast.Call) -> bool:
    if not node.args or isinstance(node.args[0], ast.Starred):
        return False
    if function is min or function is max:
        return len(node.args) == 1
    return any(function is each for each in (sum, any, all, tuple, list))


def _translator(scope: Scope, function: Any) -> Callable[[Scope, Any, list[Value], Place], Value] | None:
    name = getattr(function, "__name__", "")
    if isinstance(function, Builtin | Func):
        return _builtin
    if type_name(scope, function):
        return _convert
    if any(function is each for each in (min, max, abs, len, round, pow, divmod, all, any)):
        return pythons
    is_offered = name in _EQUIVALENTS or name in _library.FUNCTIONS
    return _foreign if _home(function) == "math" or (_home(function) == "numpy" and is_offered) else None


def _home(function: Any) -> str:
    """The package that it comes from. Older NumPy's ufuncs do not say."""
    return str(getattr(function, "__module__", None) or type(function).__module__).partition(".")[0]


def _unknown(callee: Known) -> Exception:
    function, text = callee.object, callee.place.text
    is_users = isinstance(function, types.FunctionType) and _home(function) not in ("numpy", "random", "taichi", "warp")
    if is_users and _home(function) != "kvmrt":
        return callee.place.error(f"'{text}' is a plain Python function", "put @k.func above its def")
    hint = _habits.FIXES.get(getattr(function, "__name__", ""), "compute it outside the kernel, or in a @k.func")
    return callee.place.error(f"'{text}' cannot be called in a kernel", hint)


def _bind(
    function: Builtin, arguments: list[Value], keywords: dict[str, Value], place: Place
) -> inspect.BoundArguments:
    signature = inspect.signature(function)
    try:
        return signature.bind(*arguments, **keywords)
    except TypeError as error:
        form = ", ".join(str(each.replace(annotation=each.empty)) for each in signature.parameters.values())
        raise place.error(f"{function.name}(): {error}", f"write k.{function.name}({form})") from None


def _builtin(scope: Scope, function: Builtin, arguments: list[Value], place: Place) -> Value:
    name = function.name
    if name in _FOLDED and (folded := _expressions.fold(place, _FOLDED[name], arguments)):
        return folded
    if name == "not":  # kasm would read `not(x)` as its operator
        return Code(place, ("~", code_of(scope, arguments[0]).within(v.ATOM)), v.UNARY)
    if name == "index":
        return _index(scope, place)
    if name in ("shared", "local"):
        raise place.error(f"k.{name} declares an array, which needs a name", f"write t = k.{name}(k.f32, 16)")
    if name in _LINEAR_ALGEBRA:
        scope.unit.program.includes.add("std/linalg.kasm")
    if name.startswith("atomic."):
        return _atomic(scope, name, arguments, place)
    if name == "len" and isinstance(array := arguments[0], ArrayName):
        return v.call(place, name, [array.storage.name, *(code_of(scope, axis) for axis in arguments[1:])])
    if name in ("vec", "mat") and len(arguments) == 1:
        arguments = list(items_of(scope, arguments[0]) or arguments)
    return v.call(place, name, [code_of(scope, argument) for argument in arguments], _RESULTS.get(name, 1))


def _atomic(scope: Scope, name: str, arguments: list[Value], place: Place) -> Code:
    array = scope.array_named(root_of(arguments[0].place.node))
    if not array or isinstance(arguments[0], ArrayName):
        hint = f"pass the array as an argument, and write k.{name}(a[i], ...)"
        raise arguments[0].place.error(f"k.{name} acts on an element of an array", hint)
    array.storage.is_written |= name != "atomic.load"
    return v.call(place, name, [code_of(scope, argument) for argument in arguments])


def _rank_of_use(scope: Scope, node: ast.AST) -> tuple[int | None, bool]:
    """How many indices k.index() at `node` is taken for, and whether it is unpacked into that many."""
    assignments = [each for each in scope.nodes if isinstance(each, ast.Assign)]
    names = {getattr(each.targets[0], "id", None) for each in assignments if each.value is node}

    def is_index(use: ast.expr) -> bool:
        return use is node or (isinstance(use, ast.Name) and use.id in names and scope.assignments[use.id] == 1)

    for each in assignments:
        if is_index(each.value) and isinstance(target := each.targets[0], ast.Tuple | ast.List):
            return len(target.elts), True
    for use in scope.nodes:
        if isinstance(use, ast.Subscript) and is_index(use.slice) and (array := scope.array_named(use.value)):
            return array.storage.rank, False
    return None, False


def _index(scope: Scope, place: Place) -> Value:
    unit = scope.unit
    used, is_unpacked = _rank_of_use(scope, place.node)
    unit.rank = unit.rank or min(used or unit.stated_rank, 3)
    if used and used != unit.rank and (is_unpacked or used == 1):
        forms = {1: "over=n", 2: "over=(rows, columns)", 3: "over=(planes, rows, columns)"}
        hint = f"call the kernel with {forms[used]}" if used in forms else "over= has at most 3 axes"
        given = "1 index" if unit.rank == 1 else f"{unit.rank} indices"
        raise place.error(f"k.index() gives {given} in this launch, and is used as {used}", hint)
    axes = tuple(v.call(place, "i32", [f"gid.{axis}"]) for axis in "zyx"[-unit.rank :])
    return axes[0] if unit.rank == 1 else Group(place, axes)


def _convert(scope: Scope, kind: Any, arguments: list[Value], place: Place) -> Value:
    if kind is float and len(arguments) == 1 and isinstance(text := arguments[0], Known):
        with contextlib.suppress(ValueError):
            arguments = [Known(place, float(text.object))] if isinstance(text.object, str) else arguments
    if kind in (bool, int, float) and len(arguments) == 1 and (folded := _expressions.fold(place, kind, arguments)):
        return folded
    if len(arguments) == 1 and isinstance(kind, Type) and kind.shape:
        arguments = list(items_of(scope, arguments[0]) or arguments)
    operands = [code_of(scope, argument) for argument in arguments]
    scalar, x, shape = (type_name(scope, kind) or "").partition("x")
    if scalar not in _NARROW:
        return v.call(place, scalar + x + shape, operands or ["0"])
    # A register has 32 bits, so the value wraps as a store would wrap it.
    wide, spare_bits = f"{scalar[0]}32{x}{shape}", 32 - int(scalar[1:])
    value = v.call(place, wide, operands or ["0"])
    return Code(place, (value, f" << {spare_bits} >> {spare_bits}"), v.SHIFT)


def _named(scope: Scope, name: str, arguments: list[Value], place: Place) -> Value:
    return _builtin(scope, NAMES[name], list(_bind(NAMES[name], arguments, {}, place).args), place)


def pythons(scope: Scope, function: Any, arguments: list[Value], place: Place) -> Value:
    name = function.__name__
    if name == "len" and len(arguments) == 1:
        return _length(scope, arguments[0], place)
    if name == "pow" and len(arguments) == 2:
        return _expressions.binary(scope, ast.Pow, arguments[0], arguments[1], place)
    if name == "divmod":
        return _functions.call_func(scope, _library.source("divmod"), arguments, {}, place)
    if name in ("min", "max") and len(arguments) == 1:
        arguments = list(items_of(scope, arguments[0]) or arguments)
    if name in ("min", "max") and len(arguments) > 1 and all(map(v.is_tuple, arguments)):
        return _sequences.extreme(scope, function, arguments, place)
    if folded := _expressions.fold(place, function, arguments):
        return folded
    result = _named(scope, name, arguments, place)
    return v.call(place, "i32", [code_of(scope, result)]) if name == "round" else result


def _length(scope: Scope, sized: Value, place: Place) -> Value:
    if isinstance(sized, ArrayName):
        return _expressions.length(sized, 0, place)
    if isinstance(sized, Known) and is_sequence(sized.object) and v.is_numpy_array(sized.object):
        return Known(place, scope.captures.attribute(sized.object, "shape")[0])
    if (items := _sequences.items(scope, sized)) is not None:
        _sequences.refuse_effects(scope, items)
        return Known(place, len(items))
    return v.call(place, "i32", [v.call(place, "len", [code_of(scope, sized)])])


def _foreign(scope: Scope, function: Any, arguments: list[Value], place: Place) -> Value:
    name = function.__name__
    if name not in ("eye", "identity") and (folded := _expressions.fold(place, function, arguments)):
        return folded
    if name in _library.FUNCTIONS:
        return _functions.call_func(scope, _library.source(name), arguments, {}, place)
    if name not in _EQUIVALENTS:
        raise place.error(f"in a kernel, math.{name} takes only captured numbers", "compute it in a @k.func")
    result = _named(scope, _EQUIVALENTS[name], arguments, place)
    gives_int = _home(function) == "math" and name in ("floor", "ceil", "trunc")
    return v.call(place, "i32", [code_of(scope, result)]) if gives_int else result


def array_argument(scope: Scope, argument: Value, rank: int) -> ArrayName:
    """For a parameter that is annotated as an array."""
    if isinstance(argument, ArrayName):
        return argument
    place = argument.place
    if not isinstance(argument, Known) or not v.is_numpy_array(argument.object):
        raise place.error(f"'{place.text}' is not an array", "pass an array's name, or change the annotation")
    return ArrayName(place, table_of(scope, place, argument.object, rank))
