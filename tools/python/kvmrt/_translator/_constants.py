"""Known values as kasm: literals, vectors and tables."""

from typing import Any

from .._array import Array
from .._builtin import ThreadValue
from .._source import Place
from .._types import SCALARS
from ._scope import Scope, Table
from ._values import (
    ATOM,
    UNARY,
    ArrayName,
    Code,
    Group,
    Known,
    Storage,
    Value,
    call,
    is_known,
    is_numpy_array,
    is_numpy_scalar,
    is_tuple,
    literal,
    plain_number,
)

MAX_NUMBERS = 65536
_PASS_IT = "pass it as an argument, annotated as in k.Array[k.f32]"
_WIDENED = {"i8": "i32", "i16": "i32", "u8": "u32", "u16": "u32", "f16": "f32"}
_INTEGERS = {"i32": (-(2**31), 2**31), "u32": (0, 2**32), "i64": (-(2**63), 2**63)}


def is_sequence(value: object) -> bool:
    return isinstance(value, tuple | list) or (is_numpy_array(value) and getattr(value, "ndim", 0) > 0)


def rank_of(item: Any) -> int:
    return 1 + rank_of(item[0]) if is_sequence(item) and len(item) else 0


def items_of(scope: Scope, value: Value) -> tuple[Value, ...] | None:
    """The items of a tuple, or of a captured sequence."""
    if isinstance(value, Group):
        return value.items
    if not isinstance(value, Known) or not is_sequence(value.object):
        return None
    _check_size(value.place, getattr(value.object, "size", len(value.object)))
    return tuple(Known(value.place, item) for item in scope.captures.contents(value.object))


def code_of(scope: Scope, value: Value) -> Code:
    """As one scalar, vector or matrix."""
    place = value.place
    if isinstance(value, Code):
        if value.results > 1:
            names = ", ".join("abcdefgh"[: value.results])
            raise place.error(f"'{place.text}' gives {value.results} values", f"unpack them first: {names} = ...")
        return value
    if isinstance(value, ArrayName):
        hint = f"a kernel is one thread, and works on elements: write {place.text}[i], with i = k.index()"
        raise place.error(f"'{place.text}' is a whole array", hint)
    if isinstance(value, Known) and not is_sequence(value.object):
        return _scalar(scope, value)
    items = items_of(scope, value) or ()
    if not 2 <= len(items) <= 4:
        hint = "a vector has 2 to 4; " + (
            "a longer sequence can be indexed" if is_known(value) else "keep more in an array, as k.local(k.f32, 8)"
        )
        raise place.error(f"'{place.text}' is used as a vector, and has {len(items)} items", hint)
    is_matrix = all(items_of(scope, item) is not None for item in items)
    code = call(place, "mat" if is_matrix else "tuple", [code_of(scope, item) for item in items])
    return code._replace(length=len(items) * is_tuple(value))


def _scalar(scope: Scope, value: Known) -> Code:
    place, item = value.place, value.object
    if is_numpy_array(item):
        item = scope.captures.item(item, ())
    if (number := plain_number(item)) is not None:
        text = literal(number)
        return Code(place, (text,), UNARY if text.startswith("-") else ATOM)
    if is_numpy_scalar(item) and item.dtype.name in SCALARS:
        scalar = SCALARS[item.dtype.name]
        return call(place, _WIDENED.get(scalar, scalar), [literal(item.item())])
    if isinstance(item, ThreadValue):
        return Code(place, (item._name,))
    if isinstance(item, Array):
        raise place.error(f"'{place.text}' is a k.Array, which a kernel cannot capture", _PASS_IT)
    if item is None:
        raise place.error(f"'{place.text}' is None, where a number is needed", "an array's first element is x[0]")
    if isinstance(item, str):
        raise place.error("a string can only be printed", 'write print(f"x = {x}")')
    hint = "call it" if callable(item) else "a kernel has numbers, vectors, matrices, tuples and arrays"
    raise place.error(f"'{place.text}' is a {type(item).__name__}, where a number is needed", hint)


def _check_size(place: Place, count: int) -> None:
    if count > MAX_NUMBERS:
        raise place.error(f"'{place.text}' holds more than {MAX_NUMBERS:,} numbers, too many to capture", _PASS_IT)


def _flatten(scope: Scope, place: Place, item: Any, numbers: list[Any]) -> tuple[int, ...]:
    """Appends the numbers, and gives the shape."""
    if is_numpy_array(item):
        _check_size(place, len(numbers) + item.size)
        numbers += scope.captures.contents(item).ravel().tolist()
        return tuple(item.shape)
    if not is_sequence(item):
        numbers.append(item.item() if is_numpy_scalar(item) else item)
        _check_size(place, len(numbers))
        return ()
    shapes = {_flatten(scope, place, part, numbers) for part in scope.captures.contents(item)}
    if len(shapes) > 1:
        raise place.error(f"the rows of '{place.text}' differ in length", "pad them, or index with a constant")
    return (len(item), *next(iter(shapes), ()))


def table_of(scope: Scope, place: Place, sequence: Any, rank: int) -> Storage:
    """A read-only array of that many axes. Any further axes are its elements' components."""
    unit, key = scope.unit, (id(sequence), rank)
    if key in unit.tables:
        return unit.tables[key].storage
    numbers: list[Any] = []
    shape = _flatten(scope, place, sequence, numbers)
    if not numbers or not all(isinstance(number, int | float) for number in numbers):
        raise place.error(f"'{place.text}' is indexed as the kernel runs, so it must hold numbers, and at least one")
    if any(isinstance(number, bool) for number in numbers):
        raise place.error(f"'{place.text}' holds bools, which an array cannot", "use 0 and 1")
    if not 0 <= len(shape) - rank <= 2 or not all(2 <= size <= 4 for size in shape[rank:]):
        raise place.error(f"'{place.text}' has {len(shape)} axes, not {rank}", "give an index for each, as in a[i, j]")
    if is_numpy_array(sequence):
        scalar = SCALARS.get(sequence.dtype.name, "f64")
    elif all(isinstance(number, int) for number in numbers):
        fitting = (name for name, (low, high) in _INTEGERS.items() if low <= min(numbers) and max(numbers) < high)
        scalar = next(fitting, "u64")
    else:
        scalar = ""
    name = unit.program.add_symbol(place.text if place.text.isidentifier() else "table")
    storage = Storage(name, scalar + "".join(f"x{size}" for size in shape[rank:]), rank)
    unit.tables[key] = Table(place, storage, scalar, shape[:rank], list(map(literal, numbers)))
    unit.kept.append(sequence)
    return storage


def declaration(table: Table, float_type: str) -> Code:
    element = ("" if table.scalar else float_type) + table.storage.element
    head = f"const {table.storage.name}: {element}[{', '.join(map(str, table.shape))}] = "
    return Code(table.place, (head + ", ".join(table.numbers),))
