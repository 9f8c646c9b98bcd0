"""What Python gets in place of floats and NumPy arrays while a tape records, so that they can be passed back in.

A *followed* float is a float with a number on the tape. Its operators and NumPy's usual functions give another, and tell
the tape their slopes. After any other function of NumPy's it is *lost*: passing it in is a detour (_detours.py).
A *watched* array is a NumPy array with a marker. What is computed from it is watched or lost in turn.
Once the recording has ended, both give plain results. This module is imported only when one begins.
"""

import functools
import operator
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from . import _core, _host
from ._detours import Recording, holds_floats, is_from_tape, key_of, owner_of, recordings
from ._doubts import leaves
from ._numpy import np

if TYPE_CHECKING:
    from ._core import _Floats

MOST_FOLLOWED = 256  # of one array's elements. Each costs the tape a load

# By NumPy's name: the derivative by each operand, from the result and the operands.
_SLOPES: dict[str, Callable[..., tuple[Any, ...]]] = {
    "add": lambda r, x, y: (1, 1),
    "subtract": lambda r, x, y: (1, -1),
    "multiply": lambda r, x, y: (y, x),
    "divide": lambda r, x, y: (1 / y, -r / y),
    "remainder": lambda r, x, y: (1, -(x // y)),
    "power": lambda r, x, y: (y and y * x ** (y - 1), r and r * np.log(x)),
    "minimum": lambda r, x, y: (r == x, r != x),
    "maximum": lambda r, x, y: (r == x, r != x),
    "hypot": lambda r, x, y: (r and x / r, r and y / r),
    "arctan2": lambda r, x, y: (y and y / (x * x + y * y), x and -x / (x * x + y * y)),
    "positive": lambda r, x: (1,),
    "negative": lambda r, x: (-1,),
    "absolute": lambda r, x: (np.sign(x),),
    "square": lambda r, x: (2 * x,),
    "sqrt": lambda r, x: (0.5 / r,),
    "exp": lambda r, x: (r,),
    "log": lambda r, x: (1 / x,),
    "sin": lambda r, x: (np.cos(x),),
    "cos": lambda r, x: (-np.sin(x),),
    "tan": lambda r, x: (1 + r * r,),
    "tanh": lambda r, x: (1 - r * r,),
}
_FLAT = {"floor_divide", "floor", "ceil", "trunc", "rint", "round", "around", "sign", "zeros_like", "ones_like", "empty_like"}
_WRITE_FIRST = {"copyto", "put", "place", "putmask", "put_along_axis", "fill_diagonal", "__setitem__", "fill", "at"}
_OPERATORS = {"add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "mod": "remainder", "pow": "power"}


def is_followed(value: Any) -> bool:
    """Or lost."""
    return is_from_tape(value) and not isinstance(value, Watched)


def plain(data: Any) -> Any:
    """The same values, in Python's and NumPy's own types."""
    if type(data) in (list, tuple):
        return type(data)(map(plain, data))
    return data._value if is_followed(data) else data.view(np.ndarray) if isinstance(data, Watched) else data


def _followed_in(recording: Recording, value: Any) -> Any:
    """None for a constant."""
    value = recording.stripped.get(id(value), (None, value))[1]
    return value if is_followed(value) and value._recording is recording else None


def _sources(recording: Recording, data: Any) -> list["_Floats"]:
    """The markers of all the tape's floats in it."""
    found, numbers = [], set()
    for each in leaves(data):
        if (followed := _followed_in(recording, each)) is not None:
            numbers.add(followed._number)
        elif isinstance(each, _core.Array):
            array: Any = each
            found += [array._floats()] if array._vm._handle is recording.vm and holds_floats(array) else []
        elif not isinstance(each, int | float | np.generic) and (marker := recording.find_marker(each)):
            found.append(marker)
    return found + [*map(recording.marker_of_number, numbers)]


def note_detours(recording: Recording, target: "_Floats", data: Any) -> None:
    for source in _sources(recording, data):
        if source is not target:
            _core.note_detour(target, source)


def _lose(recording: Recording, result: Any, operands: Any) -> Any:
    """A result whose derivative is unknown."""
    number = functools.cache(lambda: recording.number_after_detour(_sources(recording, operands)))

    def wrap(part: Any) -> Any:
        if isinstance(part, list | tuple):
            return getattr(part, "_make", type(part))(map(wrap, part))
        if isinstance(part, float | np.floating):
            return _follow(recording, part, number(), is_lost=True)
        if isinstance(part, np.ndarray) and (holds_floats(part) or part.dtype.kind == "c"):
            note_detours(recording, recording.mark(part), operands)
            return _watch(recording, part)
        return part

    return wrap(result)


def _compute(recording: Recording, name: str, function: Callable[..., Any], /, *operands: Any, **keywords: Any) -> Any:
    values = plain(operands)
    result = function(*values, **{key: plain(each) for key, each in keywords.items()})
    if not recording.is_on or name in _FLAT:
        return result
    if name in _SLOPES and all(isinstance(each, int | float | np.integer | np.floating) for each in (result, *values)):
        with np.errstate(all="ignore"):
            slopes = _SLOPES[name](*map(np.float64, (result, *values)))
        terms = [(_followed_in(recording, each), float(slope)) for each, slope in zip(operands, slopes, strict=True)]
        terms = [(each, slope) for each, slope in terms if each is not None]
        number = _core.note_sum(recording.vm, *leaves([(each._number, slope) for each, slope in terms]))
        return _follow(recording, result, number, any(each._is_lost for each, _ in terms))
    given = [operands[name == "full_like" :], *keywords.values()]
    if name in _WRITE_FIRST:
        note_detours(recording, recording.mark(operands[0]), given)
    return _lose(recording, result, given)


def _method(name: str, function: Callable[..., Any]) -> Any:
    return lambda self, *others, **keywords: _compute(self._recording, name, function, self, *others, **keywords)


def _reflected(name: str, function: Callable[..., Any]) -> Any:
    return lambda self, other: _compute(self._recording, name, function, other, self)


def _unfollowed(function: Callable[..., Any]) -> Any:
    return lambda *operands: function(*plain(operands))


def _call_ufunc(self: Any, ufunc: Any, method: str, *operands: Any, **keywords: Any) -> Any:
    name = ufunc.__name__.removeprefix("true_") if method == "__call__" else method
    return _compute(self._recording, name, getattr(ufunc, method), *operands, **keywords)


def _call_function(self: Any, function: Any, types: object, operands: Any, keywords: Any) -> Any:
    return _compute(self._recording, function.__name__, function, *operands, **keywords)


def _convert(self: Any, dtype: Any) -> Any:
    return _compute(self._recording, "positive", np.dtype(dtype).type, self)


def strip(followed: Any) -> float:
    """float() must give a plain float. The tape still knows that very object."""
    made = float.fromhex(float(plain(followed)).hex())
    if is_followed(followed) and followed._recording.is_on:
        followed._recording.stripped[id(made)] = made, followed
    return made


_NUMPY_HOOKS: dict[str, Any] = {
    "_is_from_tape": True,
    "__array_ufunc__": _call_ufunc,
    "__array_function__": _call_function,
    "__repr__": _unfollowed(repr),
    "__str__": _unfollowed(str),
    "__format__": _unfollowed(format),
    "__reduce_ex__": lambda self, protocol: (operator.getitem, ((plain(self),), 0)),
}


@functools.cache
def _followed_type(base: type) -> Any:
    """Python's floats are followed as NumPy's float64, which is a float too: only so does `np.sqrt(2) * x` ask x."""
    members = _NUMPY_HOOKS | {"__float__": strip, "__copy__": lambda self: self}
    members |= {"__deepcopy__": lambda self, memo: self, "real": property(lambda self: self)}
    for word, name in _OPERATORS.items():
        members |= {f"__{word}__": _method(name, getattr(operator, word))}
        members |= {f"__r{word}__": _reflected(name, getattr(operator, word))}
    for word, name in ("neg", "negative"), ("pos", "positive"), ("abs", "absolute"):
        members[f"__{word}__"] = _method(name, getattr(operator, word))
    for word in "eq", "ne", "lt", "le", "gt", "ge", "floordiv":
        members[f"__{word}__"] = _unfollowed(getattr(operator, word))
    members |= {"__hash__": _unfollowed(hash), "__round__": _unfollowed(round)}
    members |= dict.fromkeys(["item", "tolist"], _method("positive", float))
    members["astype"] = _convert
    return type(base.__name__, (base,), members)


def _follow(recording: Recording, value: Any, number: int, is_lost: bool = False) -> Any:
    if not isinstance(value, float | np.floating):
        return value
    base: Any = np.float64 if isinstance(value, float) else type(value)
    made = _followed_type(base)(value)
    made._value, made._recording, made._number, made._is_lost = value, recording, number, is_lost
    return made


class Watched(np.ndarray):  # type: ignore[misc]
    _recording: Recording

    def __array_finalize__(self, source: Any) -> None:
        self._recording = recording = getattr(source, "_recording", _ENDED)
        if recording.is_on and self.dtype.kind not in "biu" and owner_of(self) is not owner_of(source):
            note_detours(recording, recording.mark(self), source)

    def __float__(self) -> float:
        return strip(self.item())


_ENDED = Recording(None)  # type: ignore[arg-type]
for _name, _member in _NUMPY_HOOKS.items():
    setattr(Watched, _name, _member)
for _name in "__getitem__", "__setitem__", "fill", "item", "tolist", "take", "dot", "trace", "mean", "std", "var":
    setattr(Watched, _name, _method(_name, getattr(np.ndarray, _name)))


def _watch(recording: Recording, values: Any) -> Any:
    made = values.view(Watched) if type(values) is np.ndarray else values
    if isinstance(made, Watched):
        made._recording = recording
    return made


# ---- Floats that leave the tape ----


def watch_copy(recording: Recording, values: Any, array: Any) -> Any:
    """`values` is what a kvmrt.Array holds."""
    recording.doubts.note_read()
    return _lose(recording, values, array)


def follow_list(recording: Recording, values: Any, array: Any) -> Any:
    """The same, as nested lists."""
    if array.size > MOST_FOLLOWED:
        return watch_copy(recording, values, array)
    recording.doubts.note_read()
    elements = iter(range(array.size))

    def follow(part: Any) -> Any:
        if isinstance(part, list):
            return list(map(follow, part))
        return _follow(recording, part, _core.note_load(recording.vm, _element(array, next(elements))))

    return follow(values)


def follow_result(vm: _core.VM, call: int, index: int, result: Any, component: int = 0) -> Any:
    """Of a host function, in which each row of a matrix has an index. notes.c calls this."""
    if not (recording := recordings.get(vm)):
        return result
    recording.doubts.note_read()
    if isinstance(result, float):
        return _follow(recording, result, _core.note_result(vm, call, index, component))
    if not isinstance(result, tuple):
        return _watch(recording, result)
    if isinstance(result[0], tuple):
        return tuple(follow_result(vm, call, index + row, each) for row, each in enumerate(result))
    return tuple(follow_result(vm, call, index, each, place) for place, each in enumerate(result))


# ---- Floats that come back ----


def _element(array: Any, index: int) -> "_Floats":
    return array._buffer, array._offset + index * array.dtype.itemsize, array.dtype.name, 1, 1


def _note_constants(recording: Recording, given: Iterable[Any]) -> None:
    for each in given:
        is_array = isinstance(each, _core.Array) or (hasattr(each, "shape") and recording.find_marker(each))
        has_floats = isinstance(each, float) or "float" in str(getattr(each, "dtype", ""))
        if has_floats and not is_array and _followed_in(recording, each) is None:
            recording.doubts.note_passed(key_of(each))


def _number_of(recording: Recording, value: Any) -> int:
    followed = _followed_in(recording, value)
    if followed is None:
        return 0
    return int(recording.number_after_detour(_sources(recording, followed)) if followed._is_lost else followed._number)


def number_argument(vm: _core.VM, function: str, name: str, given: Any) -> list[int]:
    """The number of each float in a scalar, a vector or a matrix. notes.c calls this."""
    if not (recording := recordings.get(vm)):
        return []
    if type(given) is float and id(given) not in recording.stripped:  # only to save time
        recording.doubts.note_passed(given)
        return []
    numbers = []
    for each in leaves(given):
        if _host.escapes_autograd(each):
            raise ValueError(
                f"{function}(): '{name}' is a tensor that requires a gradient, and would get none: "
                "make it an array, and an argument of the torch function; or detach it"
            )
        _note_constants(recording, [each])
        if isinstance(each, _core.Array):
            numbers += [_number_of(recording, part) for part in leaves(each.tolist())]  # type: ignore[attr-defined]
        elif isinstance(each, int | float | np.generic):
            numbers.append(_number_of(recording, each))
        else:
            sources = _sources(recording, each)
            numbers += [recording.number_after_detour(sources) if sources else 0] * int(np.prod(np.shape(each)))
    return numbers


def find_marker(vm: _core.VM, given: Any, is_read: bool, is_written: bool) -> "_Floats | None":
    """Of another library's array in a call. notes.c calls this."""
    if not (recording := recordings.get(vm)):
        return None
    if is_read:
        _note_constants(recording, [given])
    if is_written:
        recording.doubts.note_read()
    return recording.mark(given) if is_written else recording.find_marker(given)


def call_with_captured(function: Any, captured: list[Any], /, *arguments: Any, **keywords: Any) -> None:
    """Calls a kernel into whose code some of the tape's floats have gone."""
    function(*arguments, **keywords)
    if not (recording := recordings.get(function._origin.vm._handle)):
        return
    for place, parameter in enumerate(function.parameters):
        if parameter.access in ("out", "inout") and "f" in parameter.type:
            array = arguments[place] if place < len(arguments) else keywords[parameter.name]
            note_detours(recording, array._floats() if isinstance(array, _core.Array) else recording.mark(array), captured)  # type: ignore[attr-defined]


def has_followed(recording: Recording, data: Any) -> bool:
    return any(_followed_in(recording, each) is not None for each in leaves(data))


def note_assignment(recording: Recording, target: Any, data: Any, values: Any) -> None:
    """A kvmrt.Array has taken `data` by way of the host's memory, where it was `values`."""
    given = list(leaves(data))
    _note_constants(recording, given)
    if len(given) != target.size or not all(isinstance(each, int | float | np.generic) for each in given):
        note_detours(recording, target._floats(), given)
        return
    for index, each in enumerate(given):
        if number := _number_of(recording, each):
            _core.note_store(_element(target, index), values.flat[index].tobytes(), number)


def make_constant(data: Any) -> Any:
    """A copy of a number, or of another library's array."""
    made = plain(data)
    if type(made) is float:
        made = float.fromhex(made.hex())  # another object than one that was stripped
    elif isinstance(made, np.ndarray):
        made = made.copy()
    elif _host.is_torch(made):
        made = made.detach().clone()
    elif not isinstance(made, int | np.generic):
        raise TypeError(f"stop_gradient() takes numbers, arrays and lists of them, not {type(data).__name__}")
    for recording in list(recordings.values()):
        recording.doubts.trust([key_of(made)])
    return made
