"""Kernels and funcs that are written in Python. The translator is imported at the first call."""

import functools
import operator
import types
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar, cast, overload

from . import _core
from ._array import _following
from ._errors import ModuleError
from ._module import Device, Module
from ._source import Source
from ._vm import _device_name, default_vm

_F = TypeVar("_F", bound=Callable[..., Any])
_MAX_OVER = 2**31  # so that each index is an i32
_GRID_WORDS = frozenset(["threads", "blocks", "cover"])
_KEPT_MODULES = 16  # of one kernel, for captured values that change back


class _Decorated:
    __name__: str
    __qualname__: str

    def __init__(self, function: Callable[..., Any], decorator: str) -> None:
        if not isinstance(function, types.FunctionType):
            raise TypeError(f"@k.{decorator} goes directly above a def, not on a {type(function).__name__}")
        functools.update_wrapper(cast(Any, self), function)
        self._source = Source(function)

    def __reduce__(self) -> str:
        """Pickled by reference, as functions are."""
        return self.__qualname__


class Func(_Decorated):
    """A function that kernels call."""

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        hint = f"{self.__name__}.__wrapped__ is the plain Python function"
        raise TypeError(f"{self.__name__}() is a @k.func, so only a kernel or a func can call it; {hint}")

    def __repr__(self) -> str:
        return f"<func {self.__qualname__}>"


class _Build(NamedTuple):
    """kernel.c reads the first two."""

    is_current: Callable[[], bool]
    function: Callable[..., Any]
    renamed: dict[str, str]  # parameters that kasm knows by another name


class Kernel(_Decorated, _core.Kernel):
    """A kernel that is written in Python. It is assembled at its first call, and again if a captured value changes.

    A call runs a thread for each index in `over`: a number, or up to three with the last axis fastest.
    In its place the call may have threads=, blocks= or cover=, with x first.
    """

    def __init__(
        self, function: Callable[..., Any], block: int | Sequence[int] | None, fast: bool, device: str | Device | None
    ) -> None:
        super().__init__(function, "kernel")
        self.block = None if block is None else _sizes("block", block)
        self.fast = bool(fast)
        self.device = _device_name(device)
        self._builds: list[_Build | None] = [None] * 4  # by the rank of over=; 0 without it
        self._modules: dict[str, Module] = {}  # by their source

    def _call(self, /, *arguments: Any, over: int | Sequence[int] | None = None, **keywords: Any) -> None:
        """Any call but the usual one, which kernel.c makes by itself."""
        threads = () if over is None else _sizes("over", over)[::-1]
        rank = len(threads)
        build = self._builds[rank]
        try:
            is_current = build is not None and build.is_current()
        except Exception:  # noqa: BLE001 - a captured name is gone, and translating again will say which
            is_current = False
        if build is None or not is_current:
            try:
                build = self._builds[rank] = self._build(rank)
            except ModuleError as error:
                raise error.with_traceback(None) from None
        if _GRID_WORDS.isdisjoint(keywords) == (not rank):
            needed = "takes only one of over=, threads=, blocks= and cover=" if rank else "needs over=n, for n threads"
            raise TypeError(f"{self.__name__}() {needed}")
        if build.renamed:
            keywords = {build.renamed.get(name, name): value for name, value in keywords.items()}
        if rank:
            keywords["threads"] = threads
        build.function(*arguments, **keywords)

    def _build(self, rank: int) -> _Build:
        from ._translator import Translation

        translation = Translation([self], rank or None)
        text = translation.listing.text
        module = self._modules.get(text) or translation.listing.assemble(default_vm(), self.device)
        self._modules = dict([*self._modules.items(), (text, module)][-_KEPT_MODULES:])
        renamed = {name: register for name, register in translation.parameters[0].items() if name != register}
        function: Callable[..., Any] = module[translation.names[0]]
        if captured := translation.captured_from_tapes:
            function = functools.partial(_following().call_with_captured, function, captured)
        return _Build(translation.is_current, function, renamed)

    def __repr__(self) -> str:
        return f"<kernel {self.__qualname__}>"


def _is_size(size: object) -> bool:
    return type(size) is int and 0 <= size <= _MAX_OVER


def _sizes(name: str, given: Any) -> tuple[int, ...]:
    try:
        has_axes = isinstance(given, Sequence) or bool(getattr(given, "ndim", None))
        sizes = tuple(map(operator.index, given if has_axes else [given]))
    except TypeError:
        raise TypeError(f"{name}= takes an integer or a tuple of them, such as a shape, not {given!r:.60}") from None
    if not 1 <= len(sizes) <= 3:
        raise ValueError(f"{name}= takes 1 to 3 axes, not {len(sizes)}")
    if not all(map(_is_size, sizes)):
        raise ValueError(f"{name}= takes sizes from 0 to 2**31, not {given}")
    return sizes


@overload
def kernel(function: Callable[..., None], /) -> Kernel: ...
@overload
def kernel(
    *, block: int | Sequence[int] | None = None, fast: bool = False, device: str | Device | None = None
) -> Callable[[Callable[..., None]], Kernel]: ...
def kernel(
    function: Callable[..., None] | None = None,
    /,
    *,
    block: int | Sequence[int] | None = None,
    fast: bool = False,
    device: str | Device | None = None,
) -> Kernel | Callable[[Callable[..., None]], Kernel]:
    """Makes a kernel of a function whose parameters have types. `block` is (x, y, z), as in kasm."""
    if function is None:
        return lambda function: Kernel(function, block, fast, device)
    return Kernel(function, block, fast, device)


@overload
def func(function: _F, /) -> _F: ...
@overload
def func(*, adjoint: Callable[..., Any]) -> Callable[[_F], _F]: ...
def func(function: _F | None = None, /, *, adjoint: Callable[..., Any] | None = None) -> _F | Callable[[_F], _F]:
    """Makes a function that kernels can call. Its annotations are optional.

    `adjoint` is another func, which gives its derivative. That takes the arguments, the results, and the adjoint of
    each float result. It returns the adjoint of each float argument.
    """
    if not isinstance(adjoint, Func | None):
        raise TypeError(f"adjoint= takes a function with @k.func, not {adjoint!r:.60}")

    def decorate(function: _F) -> _F:
        made = Func(function, "func")
        made._source.adjoint = adjoint._source if isinstance(adjoint, Func) else None
        return cast(_F, made)

    return decorate if function is None else decorate(function)


def module(*kernels: Kernel, device: str | Device | None = None) -> Module:
    """One module of these kernels, with the values that they capture now. `bytes` of it is a .kbc file."""
    from ._translator import Translation

    for each in kernels:
        if not isinstance(each, Kernel):
            raise TypeError(f"module() takes functions with @k.kernel, not {each!r:.60}; their funcs come with them")
    names = [each.__name__ for each in kernels]
    if not names or len(set(names)) < len(names):
        raise ValueError(f"module() takes one or more kernels with different names, not ({', '.join(names)})")
    devices = {each.device for each in kernels}
    try:
        listing = Translation(kernels, None).listing
        return listing.assemble(default_vm(), device or (devices.pop() if len(devices) == 1 else None))
    except ModuleError as error:
        raise error.with_traceback(None) from None
