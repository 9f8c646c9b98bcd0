"""Arrays that the VM owns. They stay on the device between calls, and kernels on them are queued."""

import importlib
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, SupportsIndex, TypeVar

from . import _core, _detours, _host, _sharing
from ._errors import Error
from ._module import Device
from ._numpy import np
from ._vm import VM, _device_name, _warn_of_notices, default_vm

T = TypeVar("T")
_MAX_PATTERN = 32  # bytes that a fill repeats
_SPOILED = "\n  note: the array keeps this error until all of it is filled or assigned"


def _following() -> Any:
    """It needs NumPy at once, and only a tape needs it."""
    return importlib.import_module("._following", __package__)


def _element(dtype: Any) -> tuple[Any, tuple[int, ...]]:
    """NumPy's type for the scalars of `dtype`, and the axes that a vector or a matrix adds."""
    if getattr(dtype, "scalar", None) == "bf16":
        return _host.bfloat16(), dtype.shape
    full = np.dtype(np.float32 if dtype is float else np.int32 if dtype is int else dtype)  # as in a kernel
    scalar, axes = full.base.newbyteorder("="), full.shape or getattr(dtype, "shape", ())
    if _host.is_bfloat16(full.base):
        scalar = full.base
    elif scalar.kind not in "biuf" or scalar.itemsize > 8:
        raise TypeError(f"an array holds bools, integers or floats of up to 64 bits, not {full}")
    return scalar, axes if isinstance(axes, tuple) else ()


def _convert(values: Any, dtype: Any) -> Any:
    """As for an argument, a float is rounded and an integer must fit."""
    if values.dtype == dtype:
        return values
    is_real = values.dtype.kind in "biuf" or _host.is_bfloat16(values.dtype)
    if not is_real:
        raise TypeError(f"an array of {dtype} cannot take values of {values.dtype}")
    with np.errstate(all="ignore"):
        converted = values.astype(dtype)
        if dtype.kind in "biu":
            is_kept = (converted == values) & ((converted < 0) == (values < 0))
        else:
            is_kept = np.isinf(converted) == np.isinf(values)
    if not is_kept.all():
        raise ValueError(f"an array of {dtype} cannot hold {values[~is_kept].flat[0]}")
    return converted


def _read_numbers(data: Any) -> Any:
    """NumPy makes floats of a list that has integers on both sides of 2**63, and so rounds them."""
    values = np.asarray(data)
    if values.dtype == np.float64 and (values >= 2.0**53).any():
        given = np.asarray(data, object)
        if all(isinstance(each, int | np.integer) and each >= 0 for each in given.flat):
            return given.astype(np.uint64)
    return values


def _values(data: Any) -> Any:
    values = data._download() if isinstance(data, Array) else _host.read(data)
    return _read_numbers(data) if values is None else values


def _from_gpu(vm: VM, data: Any) -> Any:
    """Another library's array on a GPU as one of ours, which may share its memory. Anything else stays as it is."""
    if isinstance(data, Array) or not _host.is_on_gpu(data):
        return data
    from ._cuda import read

    made = read(vm, data)
    made._note_assignment(data, None)
    return made


def _is_literal(data: Any, ndim: int) -> bool:
    """Whether it is a number or nested lists of them, with no array to give them a type."""
    if not ndim:
        value = _following().plain(data) if isinstance(data, np.float64) else data
        return isinstance(value, int | float) and not isinstance(value, np.generic)
    return isinstance(data, list | tuple | range) and (ndim == 1 or all(_is_literal(each, ndim - 1) for each in data))


def _broadcast(values: Any, shape: tuple[int, ...]) -> Any:
    """As in NumPy's assignment, which also drops leading axes of length 1."""
    try:
        return np.broadcast_to(values, (1,) * (values.ndim - len(shape)) + shape)
    except ValueError:
        raise ValueError(f"data of shape {values.shape} cannot be assigned to an array of shape {shape}") from None


def _by_value(operation: Callable[[Any, Any], Any]) -> Callable[["Array[Any]", object], Any]:
    return lambda self, other: operation(self._download(), other)


def _bytes_of(values: Any) -> Any:
    return np.ascontiguousarray(values).reshape(-1).view(np.uint8)


class Array(_core.Array, Generic[T]):
    """An array that stays on its device, from `array` or `zeros`. `Array[k.f32]` annotates a kernel's parameter."""

    __slots__ = ("__weakref__", "_buffer", "_dtype", "_holder", "_offset", "_shape", "_vm")
    __module__ = "kvmrt"
    _buffer: _core.Buffer
    _dtype: Any
    _holder: _sharing.Holder
    _offset: int
    _shape: tuple[int, ...]
    _vm: VM

    def __new__(cls, *arguments: object, **keywords: object) -> "Array[T]":
        raise TypeError("an Array is made by kvmrt.array(data) or kvmrt.zeros(shape)")

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> Any:
        """NumPy's type for its scalars."""
        return self._dtype

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def size(self) -> int:
        return math.prod(self._shape)

    @property
    def nbytes(self) -> int:
        return int(self.size * self._dtype.itemsize)

    @property
    def device(self) -> Device | None:
        """The one that it was made for. Without one it follows the kernels that use it."""
        fields = self._buffer.device()
        return fields and Device(*fields)

    def numpy(self) -> Any:
        """A copy, once the work that writes the array has ended. It raises the error of that work."""
        values, recording = self._download(), self._recording()
        return _following().watch_copy(recording, values, self) if recording else values

    def _download(self) -> Any:
        """One that no tape knows of."""
        values = np.empty(self._shape, self._dtype)
        try:
            self._buffer.download(self._offset, values.reshape(-1).view(np.uint8))
        except Error as error:
            if error.function:
                error.args = (error.args[0] + _SPOILED,)
            raise
        if self._dtype.kind == "b":
            np.not_equal(values.view(np.uint8), 0, out=values)  # a kernel may have stored any byte
        return values

    def tolist(self) -> Any:
        values, recording = _core.exactly(self._download().tolist), self._recording()
        return _following().follow_list(recording, values, self) if recording else values

    def item(self) -> Any:
        """The value of an array with one element."""
        value, recording = self._single_value(), self._recording()
        return _following().follow_list(recording, value, self) if recording else value

    def _single_value(self) -> Any:
        if self.size != 1:
            raise ValueError(f"only an array of one element has a single value, and this has shape {self._shape}")
        return _core.exactly(self._download().item)

    def fill(self, value: Any) -> None:
        """Queues setting each element to a number, or each vector or matrix to one."""
        if type(value) is int and value == 0:  # the usual case, without NumPy's microseconds
            self._buffer.fill(self._offset, self.nbytes, bytes(self._dtype.itemsize))
        else:
            self[...] = value

    def copy(self) -> "Array[T]":
        """Queues a copy into a new array."""
        made = self._like()
        made._copy_from(self)
        return made

    def reshape(self, *shape: Any) -> "Array[T]":
        """A view of the same elements with other axes, of which one may be -1."""
        nothing = np.broadcast_to(False, self._shape)
        return _view(self._vm, self._buffer, self._offset, self._dtype, _check_lengths(nothing.reshape(*shape).shape))

    def __getitem__(self, index: Any) -> Any:
        """A view: of one index of the first axis, or of a range of them."""
        parts = list(index) if isinstance(index, tuple) else [index]
        while parts and (parts[-1] is ... or (isinstance(parts[-1], slice) and parts[-1] == slice(None))):
            parts.pop()
        if len(parts) > self.ndim:
            raise IndexError(f"too many indices for an array of shape {self._shape}")
        offset, shape = self._offset, self._shape
        for axis, part in enumerate(parts):
            first, kept = _select(part, shape[0], axis == len(parts) - 1)
            offset += first * math.prod(shape[1:]) * self._dtype.itemsize
            shape = (*kept, *shape[1:])
        return _view(self._vm, self._buffer, offset, self._dtype, shape)

    def __setitem__(self, index: Any, data: Any) -> None:
        target, data = self[index], _from_gpu(self._vm, data)
        if (recording := self._recording()) and _following().has_followed(recording, data):
            data = array_in(self._vm, data, self.device, self._dtype)
        is_alike = isinstance(data, Array) and (data._vm, data.dtype) == (self._vm, self.dtype)
        if is_alike and recording:
            data = data._repeated(target.shape)
        if is_alike and data.shape == target.shape:
            target._copy_from(data.copy() if _sharing.may_overlap(self._buffer, data._buffer) else data)
            return
        values = _core.exactly(_convert, _values(data), self._dtype)
        if not target._fill(values):
            whole = _broadcast(values, target.shape)
            is_shared = self._buffer.share is not None  # so the data may be the other library's view of this memory
            self._buffer.upload(target._offset, _bytes_of(whole.copy() if is_shared else whole))
        target._note_assignment(data, values)

    def __len__(self) -> int:
        if not self._shape:
            raise TypeError("an array without axes has no length")
        return self._shape[0]

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        if copy is False:
            raise ValueError("NumPy can only have a copy of a kvmrt.Array")
        return np.asarray(self.numpy().astype(dtype or self._dtype, copy=False))

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """Shares its memory, once its work has ended. For as long as the consumer holds that, calls on it wait."""
        source, own = self, self.__dlpack_device__()
        wanted = own if dl_device is None else tuple(dl_device)
        if wanted != own and (wanted != _sharing.HOST or copy is False):
            raise BufferError(f"the array is on DLPack's device {own}, and cannot be shared on {wanted}")
        if copy or wanted != own:
            source = array_in(self._vm, self, self.device if wanted == own else "cpu", None)
        return _sharing.make_capsule(source, stream, max_version, source is not self)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _sharing.place_of(self._buffer)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        """Shares its memory for as long as this object lives. Only an array on CUDA has this."""
        if self.__dlpack_device__() == _sharing.HOST:
            raise AttributeError("the array is not on a CUDA device")
        self._holder = _sharing.Holder(self, _sharing.EVERY_STREAM)
        data = self._holder.address + self._offset if self.size else 0, False
        return {"version": 3, "shape": self._shape, "typestr": self._dtype.str, "data": data, "strides": None}

    def __bool__(self) -> bool:
        return bool(self._single_value())

    def __int__(self) -> int:
        return int(self._single_value())

    def __float__(self) -> float:
        return float(self.item())

    def __index__(self) -> int:
        if self._shape:
            raise TypeError(f"an array of shape {self._shape} is not an integer")
        return operator.index(self._single_value())

    # As in NumPy, so that `a[i] == 0` is not always false.
    __eq__, __ne__ = _by_value(operator.eq), _by_value(operator.ne)
    __lt__, __le__ = _by_value(operator.lt), _by_value(operator.le)
    __gt__, __ge__ = _by_value(operator.gt), _by_value(operator.ge)
    __hash__ = object.__hash__

    def __copy__(self) -> "Array[T]":
        return self.copy()

    def __deepcopy__(self, memo: object) -> "Array[T]":
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return array_in, (self._vm, self.numpy(), self.device and self.device.name, None)

    def __format__(self, specification: str) -> str:
        return format(self._download(), specification)

    def __str__(self) -> str:
        return str(self._download())

    def __repr__(self) -> str:
        return f"<kvmrt.Array of {self._dtype}, shape {self._shape}{f', on {self.device.name}' if self.device else ''}>"

    def _recording(self) -> _detours.Recording | None:
        """Unless no tape cares for it."""
        recording = _detours.recordings.get(self._vm._handle)
        return recording if recording and _detours.holds_floats(self) else None

    def _note_assignment(self, data: Any, values: Any) -> None:
        if recording := self._recording():
            _following().note_assignment(recording, self, data, values)

    def _like(self) -> "Array[T]":
        return zeros_in(self._vm, self._shape, self._dtype, self.device)

    def _copy_from(self, source: "Array[Any]") -> None:
        self._buffer.copy(self._offset, self.nbytes, source._buffer, source._offset)

    def _repeated(self, shape: tuple[int, ...]) -> "Array[T]":
        """Broadcast by copies, which a tape can follow, if `shape` has more axes in front; else the array itself."""
        axes = self._shape[next((axis for axis, length in enumerate(self._shape) if length != 1), self.ndim) :]
        if shape == self._shape or shape[len(shape) - len(axes) :] != axes or not math.prod(shape):
            return self
        made, filled = zeros_in(self._vm, shape, self._dtype, self.device), self.nbytes
        made._buffer.copy(0, filled, self._buffer, self._offset)
        while filled < made.nbytes:
            made._buffer.copy(filled, min(filled, made.nbytes - filled), made._buffer, 0)
            filled *= 2
        return made

    def _floats(self) -> tuple[_core.Buffer, int, str, int, int]:
        """As a tape takes it."""
        rows, columns = math.prod(self._shape[:1]), math.prod(self._shape[1:])
        if columns >= 2**32:
            raise ValueError(f"the array has rows of {columns} floats, and a tape's limit is 2**32 - 1")
        return self._buffer, self._offset, self._dtype.name, rows, columns

    def _fill(self, values: Any) -> bool:
        """False if the values are not a short pattern of the last axes."""
        if not 0 < values.nbytes <= _MAX_PATTERN or (values.ndim and self._shape[-values.ndim :] != values.shape):
            return False
        self._buffer.fill(self._offset, self.nbytes, _bytes_of(values))
        return True


def _select(part: Any, length: int, is_last: bool) -> tuple[int, tuple[int, ...]]:
    """The first index that `part` takes of an axis, and the axis that remains of it."""
    if isinstance(part, slice) and is_last and part.step in (None, 1):
        chosen = range(length)[part]
        return chosen.start, (len(chosen),)
    if isinstance(part, bool | np.bool_) or not hasattr(part, "__index__") or getattr(part, "ndim", None):
        raise IndexError("a view is contiguous, as a[i], a[i:j] and a[i, j:k] are; for anything else index a.numpy()")
    index = operator.index(part)
    if not -length <= index < length:
        raise IndexError(f"the index {index} is out of bounds for an axis of length {length}")
    return index % length, ()


def _check_lengths(shape: tuple[int, ...]) -> tuple[int, ...]:
    if not all(0 <= length < 2**32 for length in shape):
        raise ValueError(f"an axis has a length from 0 to 2**32 - 1, and the shape is {shape}")
    return shape


def _view(vm: VM, buffer: _core.Buffer, offset: int, dtype: Any, shape: tuple[int, ...]) -> Array[Any]:
    code = _host.CODES.get(dtype.kind.replace("b", "u"), _host.BFLOAT)
    made: Array[Any] = _core.Array.__new__(Array, buffer, offset, code, 8 * dtype.itemsize, shape)
    made._vm, made._buffer, made._offset, made._dtype, made._shape = vm, buffer, offset, dtype, shape
    return made


def adopt(like: Array[Any], buffer: _core.Buffer, offset: int, dtype: str, shape: tuple[int, ...]) -> Array[Any]:
    """A host function's result. results.c calls this."""
    return _view(like._vm, buffer, offset, np.dtype(dtype), shape)


def zeros_in(vm: VM, shape: Any, dtype: Any, device: str | Device | None) -> Array[Any]:
    scalar, axes = _element("float32" if dtype is None else dtype)
    has_axes = isinstance(shape, Sequence) or getattr(shape, "ndim", None)
    lengths = _check_lengths((*map(operator.index, shape if has_axes else [shape]), *axes))
    size = math.prod(lengths) * scalar.itemsize
    if size >= 2**63:
        raise MemoryError(f"no machine has the memory for an array of shape {lengths}")
    try:
        return _view(vm, _core.Buffer(vm._handle, size, _device_name(device)), 0, scalar, lengths)
    finally:
        _warn_of_notices()


def array_in(vm: VM, data: Any, device: str | Device | None, dtype: Any) -> Array[Any]:
    if not isinstance(device, str | Device | None):
        raise TypeError(f"the second argument of array() is a device's name, not {device!r}; a type goes in dtype=")
    data = _from_gpu(vm, data)
    if isinstance(data, Array) and data._vm is vm and (dtype is None or _element(dtype) == (data.dtype, ())):
        made = zeros_in(vm, data.shape, data.dtype, device or data.device)
        made._copy_from(data)
        return made
    values = _values(data)
    if dtype is None and _is_literal(data, values.ndim):
        dtype = {"float64": "float32", "int64": "int32"}.get(values.dtype.name)
    scalar, axes = _element(values.dtype if dtype is None else dtype)
    if axes and values.shape[-len(axes) :] != axes:
        raise ValueError(f"the shape is {values.shape}, but {dtype} needs one that ends in {axes}")
    made = zeros_in(vm, values.shape, scalar, device)
    values = _core.exactly(_convert, values, scalar)
    made._buffer.upload(0, _bytes_of(values))
    made._note_assignment(data, values)
    return made


def stop_gradient(data: Any) -> Any:
    """What kvmrt.stop_gradient does outside a kernel."""
    if type(data) in (list, tuple):
        return type(data)(map(stop_gradient, data))
    if not isinstance(data, Array):
        return _following().make_constant(data)
    made = data._like()
    made._buffer.upload(0, _bytes_of(data._download()))
    return made


def array(data: Any, device: str | Device | None = None, *, dtype: Any = None) -> Array[Any]:
    """A copy of any array or nested list. Python's floats become f32 and its integers i32, unless `dtype` says."""
    return array_in(default_vm(), data, device, dtype)


def zeros(
    shape: SupportsIndex | Sequence[SupportsIndex], dtype: Any = None, device: str | Device | None = None
) -> Array[Any]:
    """An array of zeros, of f32 unless `dtype` says. A vector or matrix type adds its axes to the shape."""
    return zeros_in(default_vm(), shape, dtype, device)
