"""A loaded module, its functions, and what they tell of themselves."""

import itertools
import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from . import _core
from ._origin import Origin


@dataclass(frozen=True)
class Device:
    """A device, or an executor that has none: then `absent` says why."""

    name: str
    kind: Literal["cpu", "gpu", "software", "other"]
    description: str
    memory_bytes: int
    absent: str


@dataclass(frozen=True)
class Binding:
    """What a parameter was in its shader. `offset` is in bytes from the start of its block."""

    resource: Literal["push_constant", "uniform", "buffer", "image", "texture"]
    set: int
    binding: int
    offset: int


@dataclass(frozen=True)
class Parameter:
    """A parameter or a result. `type` is the language's name for its type, and `dtype` NumPy's for its scalars."""

    name: str
    type: str
    dtype: str
    components: int
    rank: int
    access: Literal["in", "out", "inout"] | None
    default: bool | int | float | tuple[bool | int | float, ...] | None
    binding: Binding | None = None

    def __str__(self) -> str:
        words = [self.name and f"{self.name}:", self.access, self.type]
        return " ".join(filter(None, words)) + ("" if self.default is None else f" = {self.default}")


@dataclass(frozen=True)
class Sum:
    """A float array that a kernel adds to. Unless it is exact, `reason` says why, at `file` and `line`."""

    array: str
    exact: bool
    reason: str
    file: str
    line: int


def _sums(handle: _core.Module, function: int) -> tuple[Sum, ...]:
    sums: list[Sum] = []
    while fields := handle.sum(function, len(sums)):
        sums.append(Sum(*fields))
    return tuple(sums)


class Function(_core.Function):
    """A kernel or a host function. A kernel on Arrays alone is queued; any other call returns when its work has ended.

    Arguments go by position or by name. A kernel also takes one of threads=, blocks= and cover=, as a number or
    a tuple (x, y, z). A host function gives None, its one result, or a tuple of its results.
    """

    name: str
    kind: Literal["kernel", "host"]
    parameters: tuple[Parameter, ...]
    results: tuple[Parameter, ...]
    block: tuple[int, int, int] | None
    sums: tuple[Sum, ...]
    device: Device
    _origin: Origin

    def _in_child(self) -> "Function":
        """call.c calls this in a forked process."""
        return self._origin.in_child()[self.name]

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.getitem, (self._origin, self.name)

    def __copy__(self) -> "Function":
        return self

    def __deepcopy__(self, memo: object) -> "Function":
        return self

    def __repr__(self) -> str:
        results = f" -> ({', '.join(map(str, self.results))})" if self.results else ""
        return f"<{self.kind} {self.name}({', '.join(map(str, self.parameters))}){results}>"


def _functions(handle: _core.Module, origin: Origin) -> Iterator[Function]:
    device = Device(*handle.device())
    for index in itertools.count():
        facts = handle.function(index)
        if facts is None:
            return
        function = Function(handle, index)
        function.name, is_kernel, parameters, results, block = facts
        function.kind = "kernel" if is_kernel else "host"
        function.parameters = tuple(Parameter(*own[:-1], own[-1] and Binding(*own[-1])) for own in parameters)
        function.results = tuple(Parameter(*own[:-1]) for own in results)
        function.sums = _sums(handle, index)
        function.block = block if is_kernel else None
        function.device, function._origin = device, origin
        origin.function_names.add(function.name)
        yield function


class Module:
    """Verified code, from `load` or `assemble`. Its functions are `module.name` and `module["name"]`.

    It has no public attributes of its own, so none can hide a function. Iterating gives the functions' names, and
    `bytes(module)` the content of a .kbc file.
    """

    def __init__(self, handle: _core.Module, origin: Origin) -> None:
        self._handle, self._origin = handle, origin
        self._functions = {function.name: function for function in _functions(handle, origin)}
        vars(self).update((name, function) for name, function in self._functions.items() if name[:1] != "_")

    def __getitem__(self, name: str) -> Function:
        return self._functions[name]

    def __getattr__(self, name: str) -> Function:
        functions: dict[str, Function] = vars(self).get("_functions", {})
        if name in functions:
            return functions[name]
        raise AttributeError(f"the module has no kernel or host function {name!r}; it has: {', '.join(functions)}")

    def __iter__(self) -> Iterator[str]:
        return iter(self._functions)

    def __len__(self) -> int:
        return len(self._functions)

    def __bytes__(self) -> bytes:
        return self._origin.code

    def __reduce__(self) -> tuple[Any, ...]:
        return self._origin.__reduce__()

    def __copy__(self) -> "Module":
        return self

    def __deepcopy__(self, memo: object) -> "Module":
        return self

    def __repr__(self) -> str:
        return f"<kvmrt.Module of {', '.join(self) or 'no functions'}>"


def disassemble(module: Module) -> str:
    """Source that assembles to the same code."""
    return b"".join(module._handle.write(True)).decode()
