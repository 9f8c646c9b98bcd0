"""From Python's names for types to kasm's."""

import typing
from typing import Any

from .._array import Array
from .._habits import fix_for
from .._source import Place
from .._types import SCALARS, Axes, Type
from ._scope import Scope
from ._values import Storage

_PYTHONS: dict[type, str] = {bool: "bool", int: "i32", float: "f32"}
_EXAMPLES = "write a type such as float, k.f64, k.f32x3, k.Array[k.f32] or k.Array2[k.i32]"


def type_name(scope: Scope, kind: object) -> str | None:
    """For a scalar, vector or matrix type. None for any other object."""
    if isinstance(kind, Type):
        name: str | None = kind.__name__
    elif type(kind).__module__.startswith("numpy") and hasattr(kind, "itemsize") and hasattr(kind, "kind"):
        name = SCALARS.get(str(kind))
    elif isinstance(kind, type):
        name = SCALARS.get(kind.__name__.rstrip("_")) if kind.__module__ == "numpy" else _PYTHONS.get(kind)
    else:
        name = None
    scope.unit.uses_f64 |= bool(name and name.startswith("f64"))
    return name


def evaluate(scope: Scope, annotation: Any, place: Place) -> Any:
    """An annotation may be text, once for its quotes and once for `from __future__ import annotations`."""
    source = scope.source
    for _ in range(2):
        if isinstance(annotation, str):
            try:
                annotation = eval(annotation, source.function.__globals__, source.types_in_scope)
            except Exception as error:  # noqa: BLE001 - the annotation is the user's code
                raise place.error(f"this annotation cannot be evaluated: {error}", _EXAMPLES) from None
    return annotation


def value_type(scope: Scope, kind: Any, place: Place) -> str:
    if name := type_name(scope, kind):
        return name
    shown = getattr(kind, "__name__", type(kind).__name__)
    raise place.error(f"'{place.text}' is not a type that a kernel has", fix_for(shown, otherwise=_EXAMPLES))


def parameter_type(scope: Scope, kind: Any, name: str, place: Place) -> str | Storage:
    origin = typing.get_origin(kind) or kind
    if not isinstance(origin, type) or not issubclass(origin, Array | Axes):
        return value_type(scope, kind, place)
    arguments = typing.get_args(kind)
    element = type_name(scope, arguments[0]) if len(arguments) == 1 else None
    if not element:
        hint = "write k.Array[k.f32] for one axis, k.Array2[k.f32] for two, and k.Array[k.f32x3] for vectors"
        raise place.error(f"'{place.text}' does not name one type for its elements", hint)
    return Storage(name, element, getattr(origin, "rank", 1))
