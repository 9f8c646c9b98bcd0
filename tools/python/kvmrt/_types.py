"""The types that kernels name: as annotations, and as conversions such as `k.f32(i)`."""

from typing import Any, ClassVar, Generic, TypeVar

from ._numpy import np

T = TypeVar("T")

DTYPES = {
    "bool": "bool",
    "i8": "int8",
    "u8": "uint8",
    "i16": "int16",
    "u16": "uint16",
    "i32": "int32",
    "u32": "uint32",
    "i64": "int64",
    "u64": "uint64",
    "f16": "float16",
    "f32": "float32",
    "f64": "float64",
}
SCALARS = {dtype: scalar for scalar, dtype in DTYPES.items()}


class Type(type):
    """A type of the language. Its name is the one in kasm."""

    @property
    def scalar(cls) -> str:
        return cls.__name__.partition("x")[0]

    @property
    def shape(cls) -> tuple[int, ...]:
        """The last axes of a NumPy array of this type."""
        return tuple(map(int, cls.__name__.split("x")[1:]))

    @property
    def dtype(cls) -> Any:
        """NumPy's type for its scalars. NumPy lacks bf16, so its bits stand for it."""
        return np.dtype("uint16" if cls.scalar == "bf16" else DTYPES[cls.scalar])

    def __repr__(cls) -> str:
        return f"kvmrt.{cls.__name__}"


class Value(metaclass=Type):
    """What a type checker knows of a value in a kernel. Types are worked out by the assembler."""

    def __new__(cls, *parts: Any) -> Any:
        """Outside a kernel this gives NumPy's scalar or small array of the type, which a kernel can capture."""
        if cls.scalar == "bf16":
            raise TypeError("NumPy has no bf16")
        if len(parts) > 1:
            return np.array(parts, cls.dtype).reshape(cls.shape)
        return np.full(cls.shape, parts[0] if parts else 0, cls.dtype)[()]

    def __init_subclass__(cls) -> None:
        cls.__module__ = "kvmrt"

    def _operator(self, other: Any = ..., /) -> Any: ...

    __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __pow__ = __matmul__ = _operator
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rfloordiv__ = __rmod__ = __rpow__ = __rmatmul__ = _operator
    __and__ = __or__ = __xor__ = __lshift__ = __rshift__ = __neg__ = __pos__ = __invert__ = __abs__ = _operator
    __rand__ = __ror__ = __rxor__ = __rlshift__ = __rrshift__ = __lt__ = __le__ = __gt__ = __ge__ = _operator
    __index__ = __float__ = __iter__ = __getitem__ = _operator


class Vector(Value):
    """2 to 4 components: `v.x`, `v.zyx`, `v[i]`."""

    x: Any
    y: Any
    z: Any
    w: Any

    def __getattr__(self, swizzle: str) -> Any: ...
    def __setattr__(self, swizzle: str, value: Any) -> None: ...
    def __setitem__(self, index: Any, value: Any) -> None: ...


class Matrix(Value):
    """Rows by columns, 2 to 4 each: `m[i]`, `m[i, j]`, `m @ v`."""

    T: Any

    def __setitem__(self, index: Any, value: Any) -> None: ...


class Axes(Generic[T]):
    """An annotation for an array of several axes. The argument is a k.Array, or any array that a Function takes."""

    rank: ClassVar[int]
    shape: tuple[int, ...]

    def __len__(self) -> Any: ...
    def __getitem__(self, index: Any) -> Any: ...
    def __setitem__(self, index: Any, value: Any) -> None: ...


class Array2(Axes[T]):
    """An array of 2 axes, as in `k.Array2[k.f32]`."""

    rank = 2


class Array3(Axes[T]):
    """An array of 3 axes, as in `k.Array3[k.f32]`."""

    rank = 3


class Array4(Axes[T]):
    """An array of 4 axes, as in `k.Array4[k.f32]`."""

    rank = 4
