"""Arrays as people hold them. A call takes plain contiguous memory, and comes here for anything else."""

import contextlib
import sys
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

from . import _core
from ._errors import Refused
from ._numpy import np

if TYPE_CHECKING:
    from ._module import Function

# DLPack's codes, by NumPy's kinds.
CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}
BFLOAT = 4
_KINDS = {code: kind for kind, code in CODES.items()} | {BFLOAT: "u"}
_HOST_DEVICES = 1, 3, 11  # DLPack's: the CPU, and memory that CUDA or ROCm has pinned
_CUDA_DEVICES = 2, 13  # and CUDA's own memory, plain or managed
_OVERLAP_WORK = 100_000  # for NumPy, which may take exponential time to be exact

# True while a kvmrt.torch.function runs for autograd, which follows only the tensors that were its arguments.
in_autograd = ContextVar("in_autograd", default=False)


def bfloat16() -> Any:
    try:
        return np.dtype(__import__("ml_dtypes").bfloat16)
    except ImportError:
        raise TypeError("NumPy has no bfloat16 of its own: install ml_dtypes") from None


def is_bfloat16(dtype: Any) -> bool:
    return bool(dtype.kind == "V" and dtype.name == "bfloat16")


class Memory:
    """Shows NumPy some memory. An array over a GPU's must never be read."""

    def __init__(
        self, owner: object, address: int, typestr: str, shape: Sequence[int], strides: Any, is_read_only: bool
    ) -> None:
        self.owner = owner
        self.__array_interface__ = {
            "version": 3,
            "typestr": typestr,
            "shape": tuple(shape),
            "strides": strides and tuple(strides),
            "data": (address or 1, is_read_only),
        }


class Tensor(Memory):
    """The memory of a DLPack tensor, with bfloat16 as its bits."""

    def __init__(self, tensor: object, stream: int | None = None) -> None:
        capsule, self.device, address, shape, strides, self.code, bits, is_read_only = _core.describe_tensor(tensor, stream)
        if self.code not in _KINDS or bits % 8:
            raise TypeError("holds something other than plain numbers")
        steps = strides and [stride * bits // 8 for stride in strides]
        super().__init__(capsule, address, f"<{_KINDS[self.code]}{bits // 8}", shape, steps, is_read_only)


def is_on_gpu(given: Any) -> bool:
    if hasattr(given, "__dlpack_device__"):
        return given.__dlpack_device__()[0] in _CUDA_DEVICES
    return hasattr(given, "__cuda_array_interface__")


def is_immutable(given: Any) -> bool:
    """Old DLPack cannot say so. An array that can be indexed shows it by refusing to assign nothing."""
    if not hasattr(given, "__getitem__"):
        return False
    try:
        given[:0] = given[:0]
    except (TypeError, ValueError, NotImplementedError):
        return True
    return False


def is_torch(given: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(given, torch.Tensor)


@dataclass
class _Held:
    """An array's own memory. `values` is a NumPy array over it."""

    values: Any
    is_bfloat16: bool = False
    is_negated: bool = False  # PyTorch may note a minus sign without applying it


def escapes_autograd(given: Any) -> bool:
    return in_autograd.get() and is_torch(given) and bool(given.requires_grad)


def detached(given: Any, is_written: bool) -> Any:
    if not is_torch(given):
        return given
    if escapes_autograd(given):
        raise ValueError("requires a gradient, and would get none: make it an argument of the torch function, or detach it")
    if is_written and given.requires_grad and sys.modules["torch"].is_grad_enabled():
        raise ValueError("requires a gradient, which would miss the writes: call under torch.no_grad()")
    return given.detach()


def note_written(given: Any) -> None:
    if is_torch(given):
        sys.modules["torch"].autograd.graph.increment_version(given)


def _hold_tensor(given: Any, is_written: bool) -> _Held:
    tensor = Tensor(detached(given, is_written))
    if tensor.device not in _HOST_DEVICES:
        raise ValueError("is not in the host's memory, nor in CUDA's: move it to the CPU")
    values = np.asarray(tensor)
    if is_written and not is_torch(given) and is_immutable(given):
        values.flags.writeable = False
    return _Held(values, tensor.code == BFLOAT, is_torch(given) and given.is_neg())


def _hold(given: Any, is_written: bool) -> _Held | None:
    """None for what is no array. The message of a TypeError or ValueError goes on from "the array"."""
    if isinstance(given, np.ndarray):
        if np.ascontiguousarray(getattr(given, "mask", False)).view(np.uint8).any():
            raise ValueError("has masked elements, which would count: give .filled(value), or .data to ignore the mask")
        values = np.asarray(given)
        return _Held(values.view(np.uint16), True) if is_bfloat16(values.dtype) else _Held(values)
    try:
        return _Held(np.asarray(memoryview(given)))
    except (TypeError, ValueError, BufferError):
        return _hold_tensor(given, is_written) if hasattr(given, "__dlpack__") else None


def _negate(values: Any, is_bits: bool) -> Any:
    return values ^ np.uint16(0x8000) if is_bits else -values


def read(given: Any) -> Any:
    """The values of any host array, as a NumPy array that may share its memory. None for what is no array."""
    try:
        held = _hold(given, False)
    except (TypeError, ValueError) as error:
        raise type(error)(f"the array {error}") from None
    if held is None:
        return None
    values = _negate(held.values, held.is_bfloat16) if held.is_negated else held.values
    return values.view(bfloat16()) if held.is_bfloat16 else values


def span_of(view: Any) -> tuple[int, int]:
    """The address of a NumPy array's first byte, and of that behind its last."""
    start = end = view.__array_interface__["data"][0]
    if not view.size:
        return start, end
    reaches = [stride * (length - 1) for stride, length in zip(view.strides, view.shape, strict=True)]
    return start + sum(each for each in reaches if each < 0), end + sum(each for each in reaches if each > 0) + view.itemsize


def find_span(given: Any) -> tuple[int, int] | None:
    """The same for any library's array. None for what is no array."""
    if is_on_gpu(given):
        from . import _cuda

        tensor = _cuda.Tensor(given, False)
        return tensor.start, tensor.end
    held = _Held(given) if isinstance(given, np.ndarray) else _hold(given, False)
    return span_of(held.values) if held else None


def _may_overlap(a: Any, b: Any) -> bool:
    try:
        return a is not None and b is not None and bool(np.shares_memory(a, b, _OVERLAP_WORK))
    except RuntimeError:
        return True


def check_distinct(values: Any) -> None:
    reach = values.itemsize
    for stride, length in sorted(zip(map(abs, values.strides), values.shape, strict=True)):
        if length > 1 and stride < reach and values.size:
            raise ValueError("repeats its elements, as a broadcast does, so it cannot be written")
        reach += stride * (length - 1)


def _can_lend(values: Any) -> bool:
    """The buffer protocol has no dates, and no fields out of order."""
    try:
        memoryview(values).release()
    except ValueError:
        return False
    return True


def _pack_fields(values: Any) -> Any:
    """A copy of a structured array's fields in their order, without those that cannot be lent."""
    names = [name for name in values.dtype.names if values.dtype[name].base.kind not in "Mm"]
    packed = np.empty(values.shape, [(name, values.dtype[name]) for name in names])
    for name in names:
        packed[name] = values[name]
    return packed


class Argument:
    """What the call gets for one array, and what must follow it."""

    def __init__(self, function: "Function", index: int, given: Any) -> None:
        parameter = function.parameters[index]
        self.name, self.given, self.passed = parameter.name, given, given
        self.is_written = parameter.access != "in"
        self.is_apart = False  # the library cannot see where its memory is
        try:
            self.prepare(parameter.type)
        except (TypeError, ValueError) as error:
            fault = str(error).removeprefix("the array ")
            raise type(error)(f"{function.name}(): '{self.name}' is {parameter.type}, and the array {fault}") from None

    def prepare(self, type_name: str) -> None:
        """The message of a TypeError or ValueError goes on from "the array"."""
        raise NotImplementedError

    def memory(self) -> Any:
        """What NumPy can take as an array over its elements; or None."""
        raise NotImplementedError

    def finish(self) -> None:
        raise NotImplementedError


def check_bfloat16(type_name: str) -> None:
    if not type_name.startswith("bf16"):
        raise TypeError("holds bfloat16: give the parameter that type, or the array the parameter's")


class _SharedArgument(Argument):
    """A kvmrt.Array whose memory another library holds."""

    def prepare(self, type_name: str) -> None:
        self.share, self.is_apart = self.given._buffer.share, True
        self.share.take_back(self.given._buffer, self.is_written)

    def memory(self) -> Any:
        return Memory(None, self.share.address + self.given._offset, "u1", [self.given.nbytes], None, True)

    def finish(self) -> None:
        if self.is_written:
            self.share.give_back(self.given._buffer)


class _HostArgument(Argument):
    def prepare(self, type_name: str) -> None:
        self.is_mask = False
        self.held = _hold(self.given, self.is_written)
        if self.held is not None:
            self._pass(self.held, type_name)

    def memory(self) -> Any:
        return self.held and self.held.values

    def _pass(self, held: _Held, type_name: str) -> None:
        values = self.passed = held.values
        if held.is_bfloat16:
            check_bfloat16(type_name)
        if self.is_written and not values.flags.writeable:
            return  # the call refuses it
        is_repacked = bool(values.dtype.names) and not _can_lend(values)
        self.is_apart = is_repacked or held.is_negated or not values.flags.c_contiguous
        if self.is_apart and self.is_written:
            check_distinct(values)
        if is_repacked:
            self.passed = _pack_fields(values)
        elif self.is_apart:
            self.passed = np.ascontiguousarray(_negate(values, held.is_bfloat16) if held.is_negated else values)
        self.is_mask = values.dtype == np.bool_ and type_name.startswith("u8")
        if self.is_mask:
            self.passed = self.passed.view(np.uint8)

    def finish(self) -> None:
        if self.held is None or not self.is_written or not self.held.values.flags.writeable:
            return
        if self.is_mask:
            np.not_equal(self.passed, 0, out=self.held.values)
        elif self.is_apart and self.passed.dtype.names:
            for name in self.passed.dtype.names:
                self.held.values[name] = self.passed[name]
        elif self.is_apart:
            self.held.values[...] = _negate(self.passed, self.held.is_bfloat16) if self.held.is_negated else self.passed
        note_written(self.given)


def _check_overlaps(function: "Function", arrays: list[Argument]) -> None:
    """The library sees an overlap only within one buffer."""
    for written in arrays:
        for other in arrays:
            if other is written or not written.is_written or not (written.is_apart or other.is_apart):
                continue
            buffer = written.given._buffer if isinstance(written, _SharedArgument) else None
            is_seen = isinstance(other, _SharedArgument) and other.given._buffer is buffer
            if not is_seen and _may_overlap(written.memory(), other.memory()):
                error = Refused(f"'{function.name}' may write '{written.name}', which overlaps its argument '{other.name}'")
                error.message, error.function = error.args[0], function.name
                raise error


def adapt(function: "Function", given: Sequence[Any]) -> tuple[tuple[Any, ...], Callable[[], None]]:
    """Plain stand-ins for a call's arrays, and what to do once it has run. call.c calls this."""
    arrays: dict[int, Argument] = {}
    on_gpu = []
    for index, value in enumerate(given):
        if not function.parameters[index].rank or value is None:
            continue
        if isinstance(value, _core.Array):
            if cast(Any, value)._buffer.share:
                arrays[index] = _SharedArgument(function, index, value)
        elif is_on_gpu(value):
            from . import _cuda

            on_gpu.append(_cuda.Argument(function, index, value))
            arrays[index] = on_gpu[-1]
        else:
            arrays[index] = _HostArgument(function, index, value)
    _check_overlaps(function, list(arrays.values()))
    if on_gpu:
        _cuda.bind(function._origin.vm, on_gpu)

    def finish() -> None:
        with contextlib.ExitStack() as stack:  # one that fails must not keep the others from their results
            for argument in arrays.values():
                stack.callback(argument.finish)

    return tuple(arrays[index].passed if index in arrays else value for index, value in enumerate(given)), finish
