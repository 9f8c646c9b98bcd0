"""What stands in Python for a function or a thread built-in of the language."""

import types
from collections.abc import Callable
from typing import Any

from ._array import stop_gradient
from ._numpy import np


class Builtin:
    """A function of the language. It takes its signature and docstring from a Python function without a body."""

    def __init__(self, name: str, declaration: Callable[..., object]) -> None:
        self.name = name
        self.__name__, self.__doc__, self.__wrapped__ = declaration.__name__, declaration.__doc__, declaration

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        """Outside a kernel, a vector or a matrix is a NumPy array, which a kernel can capture."""
        if self.name == "stop_gradient":
            return stop_gradient(*arguments, **keywords)
        if self.name == "vec":
            return np.hstack(arguments, **keywords)
        if self.name == "mat":
            return np.vstack(arguments, **keywords)
        if self.name == "eye":
            return np.eye(*arguments, **keywords)
        raise TypeError(f"k.{self.name}() can be called only in a function with @k.kernel or @k.func")

    def __repr__(self) -> str:
        return f"<built-in k.{self.name}>"


class ThreadValue:
    """A value that differs between threads, as `k.gid` does."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __repr__(self) -> str:
        return f"<built-in k.{self._name}>"


def install(namespace: dict[str, Any]) -> None:
    """Replaces each function that a module declares with a Builtin. A class holds those with a dot in their name."""
    for name, item in list(namespace.items()):
        if isinstance(item, types.FunctionType):
            namespace[name] = Builtin(name.rstrip("_"), item)
        elif type(item).__module__ == namespace["__name__"]:
            for member, method in vars(type(item)).items():
                if isinstance(method, types.FunctionType):
                    setattr(item, member, Builtin(f"{name}.{member.rstrip('_')}", getattr(item, member)))
