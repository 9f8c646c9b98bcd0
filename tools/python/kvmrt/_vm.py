"""The VM, and the one that serves the package's own functions."""

import atexit
import functools
import operator
import os
import sys
import traceback
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, SupportsIndex

from . import _core
from ._errors import Cancelled, Error
from ._module import Device, Module
from ._origin import Origin, Sources
from ._weak import WeakSet

if TYPE_CHECKING:
    from ._array import Array

_Path = str | os.PathLike[str]
_Defines = Mapping[str, bool | int | float | str]
_BINARY_MAGICS = (b"\x89KBC", b"\x03\x02\x23\x07", b"\x07\x23\x02\x03")  # ours, and SPIR-V's
_MOST_REPORTED = 20  # errors of one VM's queued work, at exit


def _limit(name: str, value: int | None, bits: int) -> int:
    if value is None:
        return 0
    if not 0 < operator.index(value) < 1 << bits:
        raise ValueError(f"{name} must be None, or from 1 to 2**{bits} - 1, not {value}")
    return operator.index(value)


def _encode(path: _Path) -> bytes:
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise ValueError(f"the path {path!r} holds a NUL")
    return encoded


def _define(name: str, value: object) -> bytes:
    """A NumPy scalar stands for the Python number of the same value."""
    plain = _core.exactly(value.item) if hasattr(value, "item") else value
    return f"{name}={str(plain).lower() if isinstance(plain, bool) else plain}".encode()


def _device_name(device: str | Device | None) -> str | None:
    if isinstance(device, Device):
        return device.name
    if not isinstance(device, str | None):
        raise TypeError(f"the device must be a name or a Device, not {type(device).__name__}")
    return device


def _warn_of_notices() -> None:
    """At the innermost line that is not the package's own."""
    if text := _core.take_notices():
        level = 1
        while sys._getframe(level - 1).f_globals.get("__name__", "").startswith("kvmrt."):
            level += 1
        warnings.warn(text, RuntimeWarning, stacklevel=level)


def _report_uncollected(handle: _core.VM) -> None:
    """Waits for queued work, and prints the errors that no read or sync has raised."""
    for _ in range(_MOST_REPORTED):
        try:
            return handle.sync()
        except Cancelled:
            continue
        except (Error, MemoryError) as error:
            text = "".join(traceback.format_exception_only(error))
            print(f"kvmrt: queued work failed, and nothing read its results:\n{text}", end="", file=sys.stderr)


def _finish_queued_work() -> None:
    for handle in _core.busy_vms(False):
        if isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
            handle.cancel()
        _report_uncollected(handle)


@functools.cache
def _finish_with_worker(process_id: int) -> None:
    """A forked worker of multiprocessing ends without atexit's handlers, but with these."""
    sys.modules["multiprocessing.util"].Finalize(None, _finish_queued_work, exitpriority=0)


def _make_handle(options: tuple[str | None, int, int, bytes | None]) -> _core.VM:
    if "multiprocessing.util" in sys.modules and sys.modules["multiprocessing"].parent_process():
        _finish_with_worker(os.getpid())
    return _core.VM(*options)


class VM:
    """A scheduler with its own threads and devices. It ends with the last of its modules and results."""

    def __init__(
        self,
        *,
        device: str | Device | None = None,
        cpu_threads: int | None = None,
        max_memory: int | None = None,
        cache_dir: _Path | None = None,
    ) -> None:
        threads, memory = _limit("cpu_threads", cpu_threads, 32), _limit("max_memory", max_memory, 64)
        folder = None if cache_dir is None else _encode(cache_dir)
        self._options = _device_name(device), threads, memory, folder
        self._handles = {os.getpid(): _make_handle(self._options)}
        self._identity = os.urandom(16)
        self._own_modules: dict[str, Module] = {}  # the package's kernels, by their source
        for abandoned in _core.busy_vms(True):
            _report_uncollected(abandoned)

    @property
    def _handle(self) -> _core.VM:
        """A forked child cannot use its parent's, and makes its own."""
        return self._handles.get(os.getpid()) or self._handles.setdefault(os.getpid(), _make_handle(self._options))

    def __reduce__(self) -> tuple[Any, ...]:
        """A process makes one VM with these options, so that modules and arrays still fit when pickled apart."""
        if self in _defaults[:1]:
            return default_vm, ()
        _pickled.add(self)
        return _restore_vm, (self._identity, *self._options)

    def __deepcopy__(self, memo: object) -> "VM":
        return self

    def load(
        self,
        file: _Path | bytes,
        *,
        defines: _Defines | None = None,
        include_dirs: Iterable[_Path] = (),
        device: str | Device | None = None,
    ) -> Module:
        """As kvmrt.load, in this VM."""
        if isinstance(file, bytes | bytearray | memoryview):
            return self._make(None, bytes(file), defines, include_dirs, device)
        os.stat(file)  # for the OSError that Python's own open gives
        return self._make(file, None, defines, include_dirs, device)

    def assemble(
        self,
        source: str,
        *,
        name: _Path | None = None,
        defines: _Defines | None = None,
        include_dirs: Iterable[_Path] = (),
        device: str | Device | None = None,
    ) -> Module:
        """As kvmrt.assemble, in this VM."""
        if not isinstance(source, str):
            raise TypeError(f"the source must be a str, not {type(source).__name__}; load takes a path or bytes")
        return self._make(name, source.encode(), defines, include_dirs, device)

    def devices(self) -> list[Device]:
        """Every device, and every executor that has none."""
        found: list[Device] = []
        while fields := self._handle.device(len(found)):
            found.append(Device(*fields))
        return found

    def array(self, data: Any, device: str | Device | None = None, *, dtype: Any = None) -> "Array[Any]":
        """As kvmrt.array, in this VM."""
        from ._array import array_in

        return array_in(self, data, device, dtype)

    def zeros(
        self, shape: SupportsIndex | Sequence[SupportsIndex], dtype: Any = None, device: str | Device | None = None
    ) -> "Array[Any]":
        """As kvmrt.zeros, in this VM."""
        from ._array import zeros_in

        return zeros_in(self, shape, dtype, device)

    def sync(self) -> None:
        """As kvmrt.sync, in this VM."""
        self._handle.sync()

    def cancel(self) -> None:
        """Makes each call that is running or queued in this VM end with Cancelled. It does not wait for them."""
        self._handle.cancel()

    def _make(
        self,
        name: _Path | None,
        content: bytes | None,
        defines: _Defines | None,
        include_dirs: Iterable[_Path],
        device: str | Device | None,
    ) -> Module:
        if isinstance(include_dirs, str | bytes | os.PathLike):
            raise TypeError("include_dirs takes a list of folders, not one folder")
        path = None if name is None else _encode(name)
        constants = tuple(_define(*pair) for pair in (defines or {}).items())
        folders = tuple(map(_encode, include_dirs))
        path_text = None if path is None or content is not None else os.fsdecode(path)
        text = content if content and not content.startswith(_BINARY_MAGICS) else None
        return self._load(path, content, constants, folders, _device_name(device), lambda m: Sources(m, path_text, text))

    def _load(
        self,
        name: bytes | None,
        content: bytes | None,
        constants: tuple[bytes, ...],
        folders: tuple[bytes, ...],
        device: str | None,
        find_sources: Callable[[_core.Module], Sources],
    ) -> Module:
        try:
            handle = _core.Module(self._handle, name, content, constants, folders, device)
        finally:
            _warn_of_notices()
        return Module(handle, Origin(self, handle, name, device, find_sources(handle)))


_pickled = WeakSet[VM]()


def _find_pickled(identity: bytes) -> VM | None:
    """The first serves, should two threads each restore one."""
    return next((vm for vm in _pickled.items() if vm._identity == identity), None)


def _restore_vm(identity: bytes, device: str | None, cpu_threads: int, max_memory: int, cache_dir: bytes | None) -> VM:
    if known := _find_pickled(identity):
        return known
    folder = None if cache_dir is None else os.fsdecode(cache_dir)
    made = VM(device=device, cpu_threads=cpu_threads or None, max_memory=max_memory or None, cache_dir=folder)
    made._identity = identity
    _pickled.add(made)
    return _find_pickled(identity) or made


# Its first item serves, should two threads each add one.
_defaults: list[VM] = []


def default_vm() -> VM:
    """The VM of load, assemble and devices. It is made on first use."""
    if not _defaults:
        _defaults.append(VM())
    return _defaults[0]


def load(
    file: _Path | bytes,
    *,
    defines: _Defines | None = None,
    include_dirs: Iterable[_Path] = (),
    device: str | Device | None = None,
) -> Module:
    """Loads and verifies a .kasm, .kbc, GLSL or SPIR-V file, from its path or its bytes."""
    return default_vm().load(file, defines=defines, include_dirs=include_dirs, device=device)


def assemble(
    source: str,
    *,
    name: _Path | None = None,
    defines: _Defines | None = None,
    include_dirs: Iterable[_Path] = (),
    device: str | Device | None = None,
) -> Module:
    """Assembles and verifies kasm or GLSL text. `name` is its path in messages, and for its includes."""
    return default_vm().assemble(source, name=name, defines=defines, include_dirs=include_dirs, device=device)


def devices() -> list[Device]:
    """Every device, and every executor that has none."""
    return default_vm().devices()


def sync() -> None:
    """Waits for all queued work, and raises the first error of it that has not been raised yet."""
    default_vm().sync()


atexit.register(_finish_queued_work)
atexit.register(_core.stop_calls)  # runs first
os.register_at_fork(after_in_child=_core.forget_calls)
