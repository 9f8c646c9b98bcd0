"""The tape, which records work and then gives gradients."""

from collections.abc import Iterable
from typing import Any, TypeAlias, overload

from . import _core, _detours, _doubts
from ._array import Array, _following, _view, array_in
from ._numpy import np
from ._vm import VM, _limit, default_vm

_Loss: TypeAlias = Array[Any] | float | Iterable[tuple[Array[Any], Any]]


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
        self._doubted: list[tuple[str, int, str, int]] = []

    def __enter__(self) -> "Tape":  # noqa: PYI034 - Python 3.10 has no Self
        if self._handle is not None:
            raise RuntimeError("a Tape records one `with` block; make a new one for each")
        self._recording, self._first_doubt = _detours.Recording(self._vm._handle), 0
        try:
            self._handle = _core.Tape(self._vm._handle, self._ample_bytes)
            self._recording = _detours.recordings.setdefault(self._vm._handle, self._recording)
            self._recording.tapes.add(self)
            self._first_doubt = len(self._recording.doubts.places)
        except BaseException:
            self.__exit__()
            raise
        return self

    @_core.shield
    def __exit__(self, *raised: object) -> None:
        self._recording.tapes.discard(self)
        self._doubted = self._recording.doubts.places[self._first_doubt :]
        if not self._recording.tapes:
            self._recording.end()
        if self._handle:
            self._handle.end()

    @overload
    def gradient(self, loss: _Loss, inputs: Array[Any]) -> Array[Any]: ...
    @overload
    def gradient(self, loss: _Loss, inputs: Iterable[Array[Any]]) -> list[Array[Any]]: ...
    def gradient(self, loss: _Loss, inputs: Array[Any] | Iterable[Array[Any]]) -> Array[Any] | list[Array[Any]]:
        """New arrays: the derivative of the loss at the tape's end, by what each input held at its start.

        The loss is an array of one element, or a float that the tape has followed. In its place, pairs of an
        array and a seed of the same shape give a vector-Jacobian product.
        """
        if self._handle is None or self in self._recording.tapes:
            raise RuntimeError("call gradient() after the tape's `with` block has ended")
        if isinstance(inputs, Array) or hasattr(inputs, "shape"):
            return self.gradient(loss, [inputs])[0]  # type: ignore[list-item]
        arrays = list(inputs)
        described = tuple(self._describe(each, "an input") for each in arrays)
        buffers = self._handle.gradient(tuple(self._seeds(loss)), described)
        _doubts.warn(self._doubted)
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

    def _seeds(self, loss: Any) -> Iterable[tuple[Any, int, Any]]:
        if _following().is_followed(loss) and loss._recording is self._recording and not loss._is_lost:
            return [(None, loss._number, None)]
        if isinstance(loss, float | np.floating):
            way_out = "compute it within the `with` block, in a kernel, a host function or with Python's operators"
            raise TypeError(f"the loss is a float that the tape has not seen: {way_out}")
        if hasattr(loss, "shape") or not isinstance(loss, Iterable):
            return [(self._describe(loss, "the loss"), 0, None)]
        return map(self._seed, loss)

    def _seed(self, pair: Any) -> tuple[Any, int, Any]:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError("in place of a loss, give a list of (array, seed) pairs")
        output, seed = pair
        described, dtype = self._describe(output, "an output"), _adjoint_type(output)
        if not isinstance(seed, Array) or (seed._vm, seed.dtype) != (self._vm, dtype):
            seed = array_in(self._vm, np.full(output.shape, seed) if np.isscalar(seed) else seed, output.device, dtype)
        if seed.shape != output.shape:
            raise ValueError(f"a seed has shape {seed.shape}, and its output {output.shape}")
        return described, 0, self._describe(seed, "a seed")
