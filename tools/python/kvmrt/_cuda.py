"""Other libraries' arrays on a CUDA device. A contiguous one is used in place, and a kernel gathers any other."""

import contextlib
import math
import sys
from collections.abc import Sequence
from typing import Any

from . import _core, _host
from ._array import Array, _view, zeros_in
from ._module import Module
from ._numpy import np
from ._sharing import DEFAULT_STREAM, EVERY_STREAM, Share
from ._vm import VM

_COPIES = """\
func place(number: i64, axes: in i64x2[], first: i64) -> u32
    at = first
    rest = number
    for axis in 0, len(axes)
        at += rest % axes[axis].x * axes[axis].y
        rest = rest // axes[axis].x
    end
    return u32(at)
end
kernel gather(spread: in {scalar}[], packed: out {scalar}[], axes: in i64x2[], first: i64)
    packed[gid.x] = spread[place(i64(gid.x), axes, first)]
end
kernel scatter(spread: out {scalar}[], packed: in {scalar}[], axes: in i64x2[], first: i64)
    spread[place(i64(gid.x), axes, first)] = {stored}
end
"""


class Tensor:
    """Where an array's elements are. The message of a TypeError or ValueError goes on from "the array"."""

    def __init__(self, given: Any, is_written: bool) -> None:
        self.given, self.is_bfloat16 = given, False
        if hasattr(given, "__dlpack__") and hasattr(given, "__dlpack_device__"):
            self.memory: _host.Memory = self._read_dlpack(given, is_written)
        else:
            self.memory = self._read_interface(given.__cuda_array_interface__)
        view = np.asarray(self.memory)
        self.dtype, self.shape, self.strides = view.dtype, view.shape, view.strides
        self.address, self.is_read_only = view.__array_interface__["data"]
        self.is_contiguous = view.flags.c_contiguous
        if self.dtype.kind not in "biuf" or not self.dtype.isnative or self.dtype.itemsize > 8:
            raise TypeError(f"holds {self.dtype}, which no kernel takes")
        if view.size and not view.flags.aligned:
            raise ValueError(f"is not aligned to {self.dtype.itemsize} bytes")
        if is_written and (self.is_read_only or (not _host.is_torch(given) and _host.is_immutable(given))):
            raise ValueError("is read-only, so it cannot be written")
        if is_written and not self.is_contiguous:
            _host.check_distinct(view)
        self.start, self.end = _host.span_of(view)

    def _read_dlpack(self, given: Any, is_written: bool) -> _host.Memory:
        """The producer makes the stream that we name wait for its own."""
        plain, scope = _host.detached(given, is_written), contextlib.nullcontext()
        if _host.is_torch(given):
            if is_written and given.is_neg():
                raise ValueError("is a negated view, so it cannot be written: call resolve_neg()")
            plain, scope = plain.resolve_neg(), sys.modules["torch"].cuda.device(given.device)
        with scope:
            tensor = _host.Tensor(plain, DEFAULT_STREAM)
        self.stream, self.is_bfloat16 = DEFAULT_STREAM, tensor.code == _host.BFLOAT
        return tensor

    def _read_interface(self, fields: dict[str, Any]) -> _host.Memory:
        if fields.get("mask") is not None:
            raise ValueError("has a mask, whose elements would count")
        # Before version 3 the interface could not name a stream.
        self.stream = fields.get("stream") or (DEFAULT_STREAM if fields["version"] >= 3 else EVERY_STREAM)
        address, is_read_only = fields["data"]
        return _host.Memory(self.given, address, fields["typestr"], fields["shape"], fields.get("strides"), is_read_only)

    def attach(self, vm: VM, buffer: _core.Buffer, buffer_start: int, is_written: bool) -> None:
        """Makes `array`, which is contiguous. A kernel may store any byte, so bools that it writes are copied too."""
        self.buffer, self.is_copy = buffer, not self.is_contiguous or (is_written and self.dtype.kind == "b")
        if not self.is_copy:
            self.array = _view(vm, buffer, self.address - buffer_start, self.dtype, self.shape)
            return
        size = self.dtype.itemsize
        length, count = (self.end - self.start) // size, math.prod(self.shape)
        if max(length, count) >= 2**32:
            raise ValueError("an array on a GPU that spans 2**32 elements or more must be contiguous, and not of bools")
        self.array = zeros_in(vm, self.shape, self.dtype, buffer.home()[0])
        bits = np.dtype(f"u{size}")
        axes = [(extent, stride // size) for extent, stride in zip(self.shape, self.strides, strict=True)][::-1]
        self._arguments = (
            _view(vm, buffer, self.start - buffer_start, bits, (length,)),
            _view(vm, self.array._buffer, 0, bits, (count,)),
            np.array(axes, np.int64).reshape(-1, 2),
            (self.address - self.start) // size,
        )
        self._copies = _copies(vm, size, self.dtype.kind == "b")
        self._copies["gather"](*self._arguments, threads=count)

    def give_back(self) -> None:
        if self.is_copy:
            self._copies["scatter"](*self._arguments, threads=self.array.size)
        elif self.buffer.share:
            self.buffer.share.give_back(self.buffer)


def _copies(vm: VM, size: int, is_bool: bool) -> Module:
    stored = "min(packed[gid.x], 1)" if is_bool else "packed[gid.x]"
    source = _COPIES.format(scalar=f"u{8 * size}", stored=stored)
    if source not in vm._own_modules:
        vm._own_modules[source] = vm.assemble(source, name="copies.kasm")
    return vm._own_modules[source]


def _import(vm: VM, tensors: Sequence[Tensor]) -> tuple[_core.Buffer, int]:
    """One buffer for all these, and its address."""
    start, end = min(each.start for each in tensors), max(each.end for each in tensors)
    if start == end:
        return zeros_in(vm, 0, None, None)._buffer, start
    streams = {each.stream for each in tensors}
    stream = streams.pop() if len(streams) == 1 else EVERY_STREAM
    buffer = _core.import_buffer(vm._handle, start, end - start, stream)
    is_read_only = all(each.is_read_only for each in tensors)
    buffer.share = Share(True, stream, start, [(each.given, each.memory) for each in tensors], is_read_only)
    return buffer, start


def read(vm: VM, given: Any) -> Array[Any]:
    try:
        tensor = Tensor(given, False)
    except (TypeError, ValueError) as error:
        raise type(error)(f"the array {error}") from None
    if tensor.is_bfloat16:
        tensor.dtype = _host.bfloat16()
    tensor.attach(vm, *_import(vm, [tensor]), False)
    return tensor.array


class Argument(_host.Argument):
    def prepare(self, type_name: str) -> None:
        tensor = self.tensor = Tensor(self.given, self.is_written)
        if tensor.is_bfloat16:
            _host.check_bfloat16(type_name)
        self.is_apart = not tensor.is_contiguous or tensor.dtype.kind == "b"

    def memory(self) -> Any:
        return self.tensor.memory

    def finish(self) -> None:
        if self.is_written:
            _host.note_written(self.given)
            self.tensor.give_back()


def bind(vm: VM, arguments: Sequence[Argument]) -> None:
    """Gives each its `passed`. Those whose bytes interleave or overlap share a buffer, so that the library sees it."""
    groups: list[list[Argument]] = []
    for argument in sorted(arguments, key=lambda each: each.tensor.start):
        if not groups or argument.tensor.start >= max(each.tensor.end for each in groups[-1]):
            groups.append([])
        groups[-1].append(argument)
    for group in groups:
        buffer, start = _import(vm, [each.tensor for each in group])
        for each in group:
            each.tensor.attach(vm, buffer, start, each.is_written)
            each.passed = each.tensor.array
