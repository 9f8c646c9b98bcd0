"""The tape, which records work and then gives gradients."""

from collections.abc import Iterable
from typing import Any, TypeAlias, overload

from . import _core, _detours
from ._array import Array, _view, array_in
from ._numpy import np
from ._vm import VM, _limit, default_vm

_Loss: TypeAlias = Array[Any] | float | Iterable[tuple[Array[Any], Any]]
_recording: list["Tape"] = []


def _adjoint_type(values: Array[Any]) -> Any:
    return np.dtype("float64" if values.dtype.itemsize == 8 else "float32")


class Tape:
    """Records the kernels, host functions, fills, copies and assignments in a `with` block, for `gradient`.

    Up to `ample_bytes` it keeps every step. Beyond that it keeps checkpoints, and runs the steps between them again.
    """

    def __init__(self, vm: VM | None = None, *, ample_bytes: int | None = None) -> None:
        if not isinstance(vm, VM | None):
            raise TypeError(f"Tape() takes a VM or nothing, not {type(vm).__name__}")
        self._vm = vm or default_vm()
        self._ample_bytes = _limit("ample_bytes", ample_bytes, 64)
        self._handle: _core.Tape | None = None
        self._results: dict[int, tuple[float, int, int]] = {}  # of host functions, by id: the call and the index

    def __enter__(self) -> "Tape":  # noqa: PYI034 - Python 3.10 has no Self
        if self._handle is not None:
            raise RuntimeError("a Tape records one `with` block; make a new one for each")
        self._handle = _core.Tape(self._vm._handle, self._ample_bytes)
        _recording.append(self)
        _detours.markers.setdefault(self._vm._handle, {})
        return self

    def __exit__(self, *raised: object) -> None:
        assert self._handle is not None
        _recording.remove(self)
        if all(other._vm is not self._vm for other in _recording):
            _detours.markers.pop(self._vm._handle, None)
        self._handle.end()

    @overload
    def gradient(self, loss: _Loss, inputs: Array[Any]) -> Array[Any]: ...
    @overload
    def gradient(self, loss: _Loss, inputs: Iterable[Array[Any]]) -> list[Array[Any]]: ...
    def gradient(self, loss: _Loss, inputs: Array[Any] | Iterable[Array[Any]]) -> Array[Any] | list[Array[Any]]:
        """New arrays: the derivative of the loss at the tape's end, by what each input held at its start.

        The loss is an array of one element, or a float that a host function returned. In its place, pairs of an
        array and a seed of the same shape give a vector-Jacobian product.
        """
        if self._handle is None or self in _recording:
            raise RuntimeError("call gradient() after the tape's `with` block has ended")
        if isinstance(inputs, Array) or hasattr(inputs, "shape"):
            return self.gradient(loss, [inputs])[0]  # type: ignore[list-item]
        arrays = list(inputs)
        described = tuple(self._describe(each, "an input") for each in arrays)
        buffers = self._handle.gradient(tuple(self._seeds(loss)), described)
        return [_view(self._vm, made, 0, _adjoint_type(x), x.shape) for x, made in zip(arrays, buffers, strict=True)]

    def _describe(self, values: object, what: str) -> tuple[_core.Buffer, int, str, int, int]:
        if not isinstance(values, Array):
            way_out = "make it with kvmrt.array() before the tape, and give that to the kernels"
            raise TypeError(f"{what} must be a kvmrt.Array, not {type(values).__name__}: {way_out}")
        if values._vm is not self._vm:
            raise ValueError(f"{what} belongs to another VM than the tape: record it with Tape(vm)")
        if not _detours.holds_floats(values):
            raise TypeError(f"{what} holds {values.dtype}, and only floats have a gradient")
        return values._floats()

    def _seeds(self, loss: Any) -> Iterable[tuple[Any, int, int, Any]]:
        if id(loss) in self._results:
            return [(None, *self._results[id(loss)][1:], None)]
        if isinstance(loss, float):
            way_out = "compute it in a kernel or a host function, and give that array or result as it is"
            raise TypeError(f"the loss is a float that the tape has not seen: {way_out}")
        if hasattr(loss, "shape") or not isinstance(loss, Iterable):
            return [(self._describe(loss, "the loss"), 0, 0, None)]
        return map(self._seed, loss)

    def _seed(self, pair: Any) -> tuple[Any, int, int, Any]:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError("in place of a loss, give a list of (array, seed) pairs")
        output, seed = pair
        described, dtype = self._describe(output, "an output"), _adjoint_type(output)
        if not isinstance(seed, Array) or (seed._vm, seed.dtype) != (self._vm, dtype):
            seed = array_in(self._vm, np.full(output.shape, seed) if np.isscalar(seed) else seed, output.device, dtype)
        if seed.shape != output.shape:
            raise ValueError(f"a seed has shape {seed.shape}, and its output {output.shape}")
        return described, 0, 0, self._describe(seed, "a seed")


def note_result(vm: _core.VM, call: int, index: int, result: float) -> None:
    """A float that a host function returned may become the loss. tape.c calls this."""
    for tape in _recording[:]:
        if tape._vm._handle is vm:
            tape._results[id(result)] = result, call, index
