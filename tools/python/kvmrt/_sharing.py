"""Arrays whose memory another library holds too.

That library may use the memory between any two of our calls. So each call takes the buffer back first, which orders it
after the library's work, and gives it back when its own work has ended.
"""

import functools
import operator
from typing import TYPE_CHECKING, Any

from . import _core, _host, _weak

if TYPE_CHECKING:
    from ._array import Array
    from ._core import _Floats

HOST, _CUDA = (1, 0), 2  # DLPack's devices
DEFAULT_STREAM, EVERY_STREAM = 1, 2**64 - 1


def place_of(buffer: _core.Buffer) -> tuple[int, int]:
    """Where it is shared. A device other than CUDA's shares the copy on the host."""
    executor, _, index = buffer.home()[0].partition(":")
    return (_CUDA, int(index)) if executor == "cuda" else HOST


class Share:
    """A buffer's terms with the other library."""

    def __init__(self, on_gpu: bool, stream: int, address: int = 0, owner: object = None, is_read_only: bool = False) -> None:
        self.on_gpu, self.stream, self.address = on_gpu, stream, address
        self.owner, self.is_read_only = owner, is_read_only  # of memory that is the library's own
        self.holders: set[int] = set()  # their ids

    def take_back(self, buffer: _core.Buffer, is_written: bool) -> None:
        if is_written and self.is_read_only:
            raise ValueError("the array is a view of read-only memory")
        buffer.acquire(self.on_gpu, self.stream, False)

    def give_back(self, buffer: _core.Buffer) -> None:
        buffer.export(self.on_gpu, self.stream)


def may_overlap(a: _core.Buffer, b: _core.Buffer) -> bool:
    """Two buffers can have the same memory only if one of them was imported."""
    return a is b or bool(a.share and b.share and (a.share.owner is not None or b.share.owner is not None))


class Holder:
    """Keeps a buffer shared for as long as it lives."""

    def __init__(self, array: "Array[Any]", stream: int) -> None:
        buffer = array._buffer
        if recording := array._recording():
            recording.doubts.note_read()
        _weak.finalize(self, functools.partial(_let_go, buffer, id(self)))
        share = buffer.share = buffer.share or Share(place_of(buffer) != HOST, DEFAULT_STREAM)
        share.holders.add(id(self))
        buffer.acquire(share.on_gpu, share.stream, True)  # unlike the export, this wait can be interrupted
        self.address = share.address = buffer.export(share.on_gpu, stream)
        if stream != share.stream:
            share.stream = EVERY_STREAM  # the consumer may destroy its stream, so we cannot name it again
        _exported[id(self)] = self.address + array._offset, array.reshape(array.shape)


# By the holder's id. A consumer that ends during the interpreter's exit never frees its holder, so that keeps no array.
_exported: "dict[int, tuple[int, Array[Any]]]" = {}


def find_exporter(vm: _core.VM, given: Any) -> "_Floats | None":
    """The kvmrt.Array whose memory another library's array views, as a tape takes it."""
    ours = [(start, array) for start, array in _exported.copy().values() if array._vm._handle is vm]
    span = _host.find_span(given) if ours else None
    for start, array in ours:
        if span and start <= span[0] < span[1] <= start + array.nbytes:
            return array._floats()
    return None


def _let_go(buffer: _core.Buffer, holder: int) -> None:
    """If this fails, as in a forked child, the buffer stays shared, and its next use meets the error."""
    _exported.pop(holder, None)
    if not (share := buffer.share):
        return
    share.holders.discard(holder)
    if not share.holders and share.owner is None:
        share.take_back(buffer, False)
        if not share.holders and buffer.share is share:  # other threads have run meanwhile
            buffer.share = None


def make_capsule(array: "Array[Any]", stream: int | None, max_version: tuple[int, int] | None, is_copy: bool) -> object:
    if array._buffer.share and array._buffer.share.is_read_only:
        raise BufferError("the array is a view of read-only memory: export its copy()")
    if stream is not None and operator.index(stream) < -1:
        raise ValueError(f"the stream must be None, -1 or a handle, not {stream}")
    # With -1 the consumer does not say which stream it will use.
    holder = Holder(array, EVERY_STREAM if stream == -1 else stream or DEFAULT_STREAM)
    address = holder.address + array._offset if array.size else 0
    code = _host.CODES.get(array.dtype.kind, _host.BFLOAT)
    is_versioned = max_version is not None and max_version[0] >= 1
    return _core.make_tensor(holder, array, address, place_of(array._buffer), code, is_versioned, is_copy)
