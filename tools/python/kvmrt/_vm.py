"""The VM, and the one that serves the package's own functions."""

import atexit
import operator
import os
import sys
import warnings
from collections.abc import Iterable, Mapping

from . import _core
from ._module import Device, Module

_Path = str | os.PathLike[str]
_Defines = Mapping[str, bool | int | float | str]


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
    plain = value.item() if hasattr(value, "item") else value
    return f"{name}={str(plain).lower() if isinstance(plain, bool) else plain}".encode()


def _device_name(device: str | Device | None) -> str | None:
    if isinstance(device, Device):
        return device.name
    if not isinstance(device, str | None):
        raise TypeError(f"the device must be a name or a Device, not {type(device).__name__}")
    return device


def _warn_caller(text: str) -> None:
    level = 1
    while sys._getframe(level - 1).f_globals is globals():
        level += 1
    warnings.warn(text, RuntimeWarning, stacklevel=level)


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
        self._handle = _core.VM(_device_name(device), threads, memory, folder)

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

    def cancel(self) -> None:
        """Makes each call that is running in this VM raise Cancelled. It does not wait for them."""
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
        try:
            return Module(_core.Module(self._handle, path, content, constants, folders, _device_name(device)))
        finally:
            if notices := _core.take_notices():
                _warn_caller(notices)


# Its first item serves, should two threads each add one. A forked child starts again.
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


atexit.register(_core.stop_calls)
os.register_at_fork(after_in_child=_core.forget_calls)
os.register_at_fork(after_in_child=_defaults.clear)
