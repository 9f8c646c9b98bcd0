"""Runs compute kernels on NumPy arrays, with the same bits on every device and every access checked.

module = kvmrt.load("saxpy.kasm")
module.saxpy(2.0, x, y, threads=len(y))
"""

from . import _core
from ._array import Array, array, zeros
from ._errors import Cancelled, DeviceError, Diagnostic, Error, Location, ModuleError, Refused, Trap
from ._module import Binding, Device, Function, Module, Parameter, disassemble
from ._vm import VM, assemble, default_vm, devices, load, sync

__version__: str = _core.version
__all__ = [
    "VM",
    "Array",
    "Binding",
    "Cancelled",
    "Device",
    "DeviceError",
    "Diagnostic",
    "Error",
    "Function",
    "Location",
    "Module",
    "ModuleError",
    "Parameter",
    "Refused",
    "Trap",
    "array",
    "assemble",
    "default_vm",
    "devices",
    "disassemble",
    "load",
    "sync",
    "zeros",
]
