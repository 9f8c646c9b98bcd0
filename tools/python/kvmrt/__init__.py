"""Runs compute kernels on NumPy arrays, with the same bits on every device and every access checked.

module = kvmrt.load("saxpy.kasm")
module.saxpy(2.0, x, y, threads=len(y))
"""

import typing as _typing

from . import _core
from ._array import Array, array, zeros
from ._checking import check, compare
from ._errors import Cancelled, DeviceError, Diagnostic, Error, Location, Mismatch, ModuleError, Refused, Trap
from ._gradcheck import gradcheck
from ._kernel import Kernel, func, kernel, module
from ._module import Binding, Device, Function, Module, Parameter, Sum, disassemble
from ._names import *
from ._tape import Tape
from ._timeline import Span, Timeline
from ._type_names import *
from ._types import Array2, Array3, Array4
from ._vm import VM, assemble, default_vm, devices, load, sync

__version__: str = _core.version
__all__ = [
    "VM",
    "Array",
    "Array2",
    "Array3",
    "Array4",
    "Binding",
    "Cancelled",
    "Device",
    "DeviceError",
    "Diagnostic",
    "Error",
    "Function",
    "Kernel",
    "Location",
    "Mismatch",
    "Module",
    "ModuleError",
    "Parameter",
    "Refused",
    "Span",
    "Sum",
    "Tape",
    "Timeline",
    "Trap",
    "array",
    "assemble",
    "check",
    "compare",
    "default_vm",
    "devices",
    "disassemble",
    "func",
    "gradcheck",
    "kernel",
    "load",
    "module",
    "sync",
    "zeros",
]

# Hidden from type checkers, which would take it to mean that the package has every name.
if not _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name == "torch":  # it imports PyTorch, so only on demand
            return __import__("kvmrt.torch").torch
        message = f"module 'kvmrt' has no attribute {name!r}"
        if not name.startswith("_"):
            from ._habits import fix_for

            message = "; ".join(filter(None, [message, fix_for(name, globals())]))
        raise AttributeError(message)
