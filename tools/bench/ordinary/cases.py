"""A problem with its contestants and its answer, and what problems are made from."""

# mypy: disable-error-code="import-not-found"

import ctypes
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias

import kvmrt
import numpy as np
from numpy.typing import DTypeLike, NDArray

Array: TypeAlias = NDArray[Any]
Run = Callable[[], object]


@dataclass
class Case:
    """One workload. Every contestant starts from `reset`, and leaves its answer in `answer`."""

    ours: Callable[[kvmrt.Module], Run]
    peers: dict[str, Run]
    answer: Array
    expected: Array
    tolerance: float | Array = 0  # of each element, absolute
    outliers: float = 0  # the share of elements that may exceed it
    starts: list[tuple[Array, Array]] = field(default_factory=list)  # arrays that are worked on in place

    def reset(self) -> None:
        self.answer.fill(0)
        for array, start in self.starts:
            np.copyto(array, start)

    def is_right(self) -> bool:
        if not np.any(self.tolerance):
            return bool(np.array_equal(self.answer, self.expected))
        return bool(1 - np.mean(np.abs(self.answer - self.expected) <= self.tolerance) <= self.outliers)


@dataclass
class Parts:
    """What a case is made from."""

    libraries: dict[str, ctypes.CDLL]
    random: np.random.Generator

    def c(self, name: str, *arguments: Array | float) -> dict[str, Run]:
        """A function of peers.c, from each compiler."""
        passed = [
            a.ctypes if isinstance(a, np.ndarray) else ctypes.c_float(a) if isinstance(a, float) else a
            for a in arguments
        ]
        return {compiler: partial(library[name], *passed) for compiler, library in self.libraries.items()}

    def uniform(self, low: float, high: float, *shape: int, dtype: DTypeLike = np.float32) -> Array:
        return aligned(self.random.uniform(low, high, shape), dtype)

    def integers(self, high: int, *shape: int, dtype: DTypeLike) -> Array:
        return aligned(self.random.integers(0, high, shape), dtype)


def aligned(values: Array, dtype: DTypeLike | None = None) -> Array:
    """A copy that starts on a cache line."""
    kind = np.dtype(dtype or values.dtype)
    room = np.empty(values.size * kind.itemsize + 64, np.uint8)
    copy = room[-room.ctypes.data % 64 :][: values.size * kind.itemsize].view(kind).reshape(values.shape)
    np.copyto(copy, values, casting="unsafe")
    return copy


def zeros(*shape: int) -> Array:
    return aligned(np.zeros(shape, np.float32))


def entry(name: str, *arguments: Array | float, **size: int | tuple[int, ...]) -> Callable[[kvmrt.Module], Run]:
    """A call of a function of kernels.kasm, for the module of any device."""
    return lambda kernels: partial(kernels[name], *arguments, **size)
