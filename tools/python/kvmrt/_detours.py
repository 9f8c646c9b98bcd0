"""Floats that leave a recording tape's arrays and come back, although the program never asked for a copy.

A call may write a NumPy array that a later call reads, and an assignment may convert by way of the host. The tape is
told of each such *detour*, and refuses a gradient that would pass through it. It knows another library's array only
for one call, so a small buffer, the array's *marker*, stands for it between calls.
"""

import weakref
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from . import _core, _host
from ._numpy import np

if TYPE_CHECKING:
    from ._array import Array
    from ._module import Function

# For each VM that is recording, by the id of the memory's owner: the marker, and a reference that keeps the id valid.
markers: dict[_core.VM, dict[int, tuple[_core.Buffer, object]]] = {}


def holds_floats(values: "Array[Any]") -> bool:
    return bool(values.dtype.kind == "f" or _host.is_bfloat16(values.dtype))


def _owner(given: Any) -> Any:
    """What all views of some memory have in common."""
    while not _host.is_torch(given):
        base = getattr(given, "base", None)
        if isinstance(given, memoryview):
            given = given.obj
        elif isinstance(base, type(given) | np.ndarray | memoryview) or _host.is_torch(base):
            given = base
        else:
            return given
    return given.untyped_storage()


def find_marker(vm: _core.VM, given: Any, is_written: bool) -> _core.Buffer | None:
    """Of another library's array; None if no recorded call writes it. tape.c calls this."""
    known, owner = markers.get(vm, {}), _owner(given)
    key = id(owner)
    if is_written and key not in known:
        try:
            reference: object = weakref.ref(owner, lambda _: known.pop(key))
        except TypeError:
            reference = owner
        known[key] = _core.Buffer(vm, 4, None), reference
    return known[key][0] if key in known else None


def _leaves(data: Any) -> Iterator[Any]:
    """All that is in nested lists, but for plain numbers."""
    if isinstance(data, list | tuple):
        for each in data:
            yield from _leaves(each)
    elif not isinstance(data, int | float):
        yield data


def note_assignment(target: "Array[Any]", data: Any) -> None:
    """`target` has taken `data` by way of the host's memory."""
    vm = target._vm._handle
    if vm not in markers or not holds_floats(target):
        return
    for source in _leaves(data):
        if isinstance(source, type(target)):
            if source._vm is target._vm and holds_floats(source):
                _core.note_detour(target._floats(), source._floats())
        elif marker := find_marker(vm, source, False):
            _core.note_detour(target._floats(), (marker, 0, "float32", 1, 1))


def check_numbers(function: "Function", name: str, given: Any) -> None:
    """A number is a constant, so an array must not silently become one. tape.c calls this."""
    for each in _leaves(given):
        if _host.escapes_autograd(each):
            raise ValueError(
                f"{function.name}(): '{name}' is a tensor that requires a gradient, and would get none: "
                "make it an array, and an argument of the torch function; or detach it"
            )
        if isinstance(each, _core.Array) and holds_floats(each):  # type: ignore[arg-type]
            raise TypeError(
                f"{function.name}(): '{name}' takes numbers, and a tape cannot follow a kvmrt.Array into those: "
                "make the parameter an array, or pass the array's tolist() as a constant"
            )
