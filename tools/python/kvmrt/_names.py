"""The functions and built-ins that kernels name, as `k.sqrt` and `k.warp.shfl`. docs/language.md defines them."""

from typing import Any as _Any

from . import _builtin, _type_names

# fmt: off

def index() -> _Any: """The thread's index in `over=`: an i32, or a tuple of them with the last axis fastest."""
def shared(type: _Any, *sizes: int) -> _Any: """An array of zeros for each block: `t = k.shared(k.f32, 16, 16)`."""
def local(type: _Any, *sizes: int) -> _Any: """An array of zeros for each thread: `s = k.local(k.i32, 8)`."""
def barrier() -> None: """The block's threads wait for each other, and see each other's earlier writes."""
def fence() -> None: """Orders this thread's earlier writes before its later atomics."""
def len(a: _Any, axis: int = 0) -> _Any: """The length of an axis, as a u32."""

def vec(*parts: _Any) -> _Any: """A vector of 2 to 4 components, from scalars and shorter vectors."""
def mat(*rows: _Any) -> _Any: """A matrix, from 2 to 4 vectors."""
def eye(size: int) -> _Any: """The identity matrix. It takes its scalar type as a literal does."""
def dot(a: _Any, b: _Any) -> _Any: """The products of the components, added from left to right."""
def cross(a: _Any, b: _Any) -> _Any: """The cross product."""
def length(v: _Any) -> _Any: """A vector's Euclidean length."""
def normalize(v: _Any) -> _Any: """A vector divided by its length."""
def outer(a: _Any, b: _Any) -> _Any: """The matrix of each `a[i] * b[j]`."""
def transpose(m: _Any) -> _Any: """The matrix whose rows are the columns of `m`."""
def trace(m: _Any) -> _Any: """The sum of the diagonal."""
def det(m: _Any) -> _Any: """The determinant."""
def inverse(m: _Any) -> _Any: """The inverse matrix."""
def svd(m: _Any) -> _Any: """`U, s, V = k.svd(m)`, for a 2 by 2 or 3 by 3 matrix."""
def polar(m: _Any) -> _Any: """`R, S = k.polar(m)`: a rotation and a symmetric matrix whose product is `m`."""
def eigen(m: _Any) -> _Any: """`values, vectors = k.eigen(m)`, for a symmetric 2 by 2 or 3 by 3 matrix."""
def all(v: _Any) -> _Any: """Whether every component of a bool vector is true."""
def any(v: _Any) -> _Any: """Whether some component of a bool vector is true."""
def select(condition: _Any, a: _Any, b: _Any) -> _Any: """`a` where the condition holds, else `b`. Evaluates both."""

def abs(x: _Any) -> _Any: """The absolute value."""
def sign(x: _Any) -> _Any: """-1, 0 or 1."""
def min(a: _Any, b: _Any, *more: _Any) -> _Any: """The least. A NaN operand is ignored."""
def max(a: _Any, b: _Any, *more: _Any) -> _Any: """The greatest. A NaN operand is ignored."""
def clamp(x: _Any, low: _Any, high: _Any) -> _Any: """`x`, kept between `low` and `high`."""
def lerp(a: _Any, b: _Any, t: _Any) -> _Any: """The point `t` of the way from `a` to `b`."""
def fma(a: _Any, b: _Any, c: _Any) -> _Any: """`a * b + c`, rounded once."""
def floor(x: _Any) -> _Any: """Rounds down, to a float."""
def ceil(x: _Any) -> _Any: """Rounds up, to a float."""
def trunc(x: _Any) -> _Any: """Rounds toward zero, to a float."""
def round(x: _Any) -> _Any: """Rounds to the nearest whole float, and a tie to even."""
def copysign(x: _Any, y: _Any) -> _Any: """`x` with the sign of `y`."""
def stop_gradient(x: _Any) -> _Any: """`x`, through which no derivative passes. Outside a kernel it copies a float or an array."""
def isnan(x: _Any) -> _Any: """Whether `x` is a NaN."""
def isinf(x: _Any) -> _Any: """Whether `x` is infinite."""
def sqrt(x: _Any) -> _Any: """The square root."""
def rsqrt(x: _Any) -> _Any: """One over the square root."""
def exp(x: _Any) -> _Any: """e to the power of `x`."""
def exp2(x: _Any) -> _Any: """2 to the power of `x`."""
def log(x: _Any) -> _Any: """The natural logarithm."""
def log2(x: _Any) -> _Any: """The logarithm to base 2."""
def pow(x: _Any, y: _Any) -> _Any: """`x` to the power of `y`, for floats."""
def sin(x: _Any) -> _Any: """The sine, of radians."""
def cos(x: _Any) -> _Any: """The cosine, of radians."""
def tan(x: _Any) -> _Any: """The tangent, of radians."""
def asin(x: _Any) -> _Any: """The arc sine."""
def acos(x: _Any) -> _Any: """The arc cosine."""
def atan(x: _Any) -> _Any: """The arc tangent."""
def atan2(y: _Any, x: _Any) -> _Any: """The angle of the point `(x, y)`."""
def tanh(x: _Any) -> _Any: """The hyperbolic tangent."""
def erf(x: _Any) -> _Any: """The error function."""

def add(a: _Any, b: _Any) -> _Any: """`a + b`."""
def sub(a: _Any, b: _Any) -> _Any: """`a - b`."""
def mul(a: _Any, b: _Any) -> _Any: """`a * b`."""
def div(a: _Any, b: _Any) -> _Any: """C's division: integers truncate."""
def rem(a: _Any, b: _Any) -> _Any: """C's remainder of integers, with the dividend's sign."""
def mod(a: _Any, b: _Any) -> _Any: """`a % b` of integers, with the divisor's sign."""
def neg(x: _Any) -> _Any: """`-x`."""
def eq(a: _Any, b: _Any) -> _Any: """`a == b`."""
def ne(a: _Any, b: _Any) -> _Any: """`a != b`."""
def lt(a: _Any, b: _Any) -> _Any: """`a < b`."""
def le(a: _Any, b: _Any) -> _Any: """`a <= b`."""
def gt(a: _Any, b: _Any) -> _Any: """`a > b`."""
def ge(a: _Any, b: _Any) -> _Any: """`a >= b`."""
def and_(a: _Any, b: _Any) -> _Any: """`a & b`."""
def or_(a: _Any, b: _Any) -> _Any: """`a | b`."""
def xor(a: _Any, b: _Any) -> _Any: """`a ^ b`."""
def not_(x: _Any) -> _Any: """`~x`."""
def shl(x: _Any, count: _Any) -> _Any: """`x << count`, with the count taken modulo the width."""
def shr(x: _Any, count: _Any) -> _Any: """`x >> count`, with the count taken modulo the width."""
def rotl(x: _Any, count: _Any) -> _Any: """The bits, rotated to the left."""
def mulhi(a: _Any, b: _Any) -> _Any: """The high half of the double-width product."""
def clz(x: _Any) -> _Any: """The number of leading zero bits."""
def ctz(x: _Any) -> _Any: """The number of trailing zero bits."""
def popcnt(x: _Any) -> _Any: """The number of set bits."""
def brev(x: _Any) -> _Any: """The bits, reversed."""


class _Atomic:
    """Each acts on an element, as in `k.atomic.max(a[i], v)`, and gives its old value."""

    def add(self, element: _Any, v: _Any) -> _Any: """Adds `v`."""
    def min(self, element: _Any, v: _Any) -> _Any: """Keeps the lesser."""
    def max(self, element: _Any, v: _Any) -> _Any: """Keeps the greater."""
    def and_(self, element: _Any, v: _Any) -> _Any: """Keeps the bits that are set in `v`."""
    def or_(self, element: _Any, v: _Any) -> _Any: """Sets the bits that are set in `v`."""
    def xor(self, element: _Any, v: _Any) -> _Any: """Flips the bits that are set in `v`."""
    def xchg(self, element: _Any, v: _Any) -> _Any: """Stores `v`."""
    def cas(self, element: _Any, expected: _Any, v: _Any) -> _Any: """Stores `v` if the element is `expected`."""
    def load(self, element: _Any) -> _Any: """Reads the element."""
    def store(self, element: _Any, v: _Any) -> None: """Writes the element, and gives nothing."""


class _Warp(_builtin.ThreadValue):
    """The thread's warp in its block, as a u32. The functions act among the warp's active lanes."""

    def all(self, condition: _Any) -> _Any: """Whether it holds in every lane."""
    def any(self, condition: _Any) -> _Any: """Whether it holds in some lane."""
    def ballot(self, condition: _Any) -> _Any: """A mask of the lanes where it holds."""
    def active(self) -> _Any: """A mask of the active lanes."""
    def unique(self, v: _Any) -> _Any: """Whether all lanes hold the same bits."""
    def match(self, v: _Any) -> _Any: """A mask of the lanes that hold the same bits as this one."""
    def shfl(self, v: _Any, lane: _Any) -> _Any: """`v` of that lane."""
    def shfl_up(self, v: _Any, distance: _Any) -> _Any: """`v` of lane `k.lane - distance`."""
    def shfl_down(self, v: _Any, distance: _Any) -> _Any: """`v` of lane `k.lane + distance`."""
    def shfl_xor(self, v: _Any, mask: _Any) -> _Any: """`v` of lane `k.lane ^ mask`."""
    def add(self, v: _Any) -> _Any: """The sum."""
    def min(self, v: _Any) -> _Any: """The least."""
    def max(self, v: _Any) -> _Any: """The greatest."""
    def scan(self, v: _Any) -> _Any: """The sum up to and including this lane."""
    def sync(self) -> None: """The lanes see each other's earlier writes."""


class _Block:
    """Barriers with a result, over the whole block."""

    def all(self, condition: _Any) -> _Any: """Whether it holds in every thread."""
    def any(self, condition: _Any) -> _Any: """Whether it holds in some thread."""
    def add(self, v: _Any) -> _Any: """The sum."""
    def min(self, v: _Any) -> _Any: """The least."""
    def max(self, v: _Any) -> _Any: """The greatest."""
    def scan(self, v: _Any) -> _Any: """The sum up to and including this thread."""
    def first(self, v: _Any) -> _Any: """`v` of thread 0."""


class _Rand:
    """Random numbers, from a u64 state."""

    def seed(self, seed: _Any, stream: _Any) -> _Any: """A state, from two u32."""
    def u32(self, state: _Any) -> _Any: """`r, state = k.rand.u32(state)`."""
    def f32(self, state: _Any) -> _Any: """`x, state = k.rand.f32(state)`, with `0 <= x < 1`."""


class _Bits:
    """The same bits, as an equally wide type."""

    def i32(self, x: _Any) -> _Any: """The bits as an i32."""
    def u32(self, x: _Any) -> _Any: """The bits as a u32."""
    def f32(self, x: _Any) -> _Any: """The bits as an f32."""
    def i64(self, x: _Any) -> _Any: """The bits as an i64."""
    def u64(self, x: _Any) -> _Any: """The bits as a u64."""
    def f64(self, x: _Any) -> _Any: """The bits as an f64."""


class _Pack:
    def f16(self, x: _Any) -> _Any: """An f32 as a half, in the low bits of a u32."""


class _Unpack:
    def f16(self, bits: _Any) -> _Any: """The half in the low bits of a u32, as an f32."""


def _thread_value(name: str) -> _Any:
    return _builtin.ThreadValue(name)


gid: _type_names.u32x3 = _thread_value("gid")
"""The thread's place in the launch."""
lid: _type_names.u32x3 = _thread_value("lid")
"""The thread's place in its block."""
bid: _type_names.u32x3 = _thread_value("bid")
"""The block's place in the launch."""
bdim: _type_names.u32x3 = _thread_value("bdim")
"""The number of threads in a block."""
gdim: _type_names.u32x3 = _thread_value("gdim")
"""The number of threads in the launch."""
lane: _type_names.u32 = _thread_value("lane")
"""The thread's lane in its warp."""

atomic = _Atomic()
warp = _Warp("warp")
block = _Block()
rand = _Rand()
bits = _Bits()
pack = _Pack()
unpack = _Unpack()

_builtin.install(globals())
