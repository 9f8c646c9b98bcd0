"""Float arithmetic and conversions."""

import contextlib
import ctypes
import platform
from collections.abc import Iterator, Sequence

import numpy as np

from .listing import Instruction
from .registers import F32, F64, I32, I64, U32, U64, Registers, Unsupported, flushed, is_immediate, join
from .table import CONNECTIVES, ORDERS, connect, meaning

Results = Sequence[np.ndarray]
F16 = np.float16
INTEGER_TYPES = {"S8": np.int8, "U8": np.uint8, "S16": np.int16, "U16": np.uint16}
INTEGER_TYPES |= {"S32": I32, "U32": U32, "S64": I64, "U64": U64}
FLOAT_TYPES = {"F16": F16, "F32": F32, "F64": F64}
WHOLE_NUMBERS = {"FLOOR": np.floor, "CEIL": np.ceil, "TRUNC": np.trunc}
SCALES = {"D8": 0.125, "D4": 0.25, "D2": 0.5, "M2": 2, "M4": 4, "M8": 8}
COMPARISONS = " ".join([*ORDERS, *(order + "U" for order in ORDERS), *CONNECTIVES, "NAN NUM FTZ"])

# NumPy has neither a fused multiply-add nor rounding modes, so both come from the C library.
LIBM = ctypes.CDLL("libm.so.6")
for function, c_type in ((LIBM.fmaf, ctypes.c_float), (LIBM.fma, ctypes.c_double)):
    function.restype, function.argtypes = c_type, [c_type] * 3
ROUNDINGS = {
    "x86_64": {"RM": 0x400, "RP": 0x800, "RZ": 0xC00},
    "aarch64": {"RM": 0x800000, "RP": 0x400000, "RZ": 0xC00000},
}[platform.machine()]


@contextlib.contextmanager
def rounding(i: Instruction) -> Iterator[None]:
    LIBM.fesetround(chosen(i, ROUNDINGS, 0))
    try:
        yield
    finally:
        LIBM.fesetround(0)


def chosen(i: Instruction, table: dict, default):
    return next((table[modifier] for modifier in i.modifiers if modifier in table), default)


def reals(r: Registers, i: Instruction, operands: Sequence[str]) -> list[np.ndarray]:
    return [r.real(i, operand, F64 if i.op[0] == "D" else F32) for operand in operands]


def finish(i: Instruction, x: np.ndarray) -> Results:
    if "SAT" in i.modifiers:
        x = np.where(x > 0, np.minimum(x, F32(1)), F32(0))
    if x.dtype == F32:
        x = np.where(~np.isnan(x), x.view(U32), U32(0x7FFFFFFF)).view(F32)
    return [flushed(x) if "FTZ" in i.modifiers else x]


@meaning("FADD DADD", "RM RP RZ FTZ SAT")
def add(r: Registers, i: Instruction) -> Results:
    x, y = reals(r, i, i.operands[1:])
    with rounding(i):
        return finish(i, x + y)


@meaning("FMUL DMUL", " ".join([*SCALES, "RM RP RZ FTZ SAT"]))
def multiply(r: Registers, i: Instruction) -> Results:
    x, y = reals(r, i, i.operands[1:])
    with rounding(i):
        return finish(i, (x.astype(F64) * y * chosen(i, SCALES, 1)).astype(x.dtype))


@meaning("FFMA DFMA", "RM RP RZ FTZ SAT")
def fused(r: Registers, i: Instruction) -> Results:
    operands = reals(r, i, i.operands[1:])
    result = np.zeros_like(operands[0])
    with rounding(i):
        columns = (operand[r.active].tolist() for operand in operands)
        result[r.active] = list(map(LIBM.fma if i.op == "DFMA" else LIBM.fmaf, *columns))
    return finish(i, result)


@meaning("MUFU", "RCP RSQ RCP64H RSQ64H")
def estimate(r: Registers, i: Instruction) -> Results:
    """Closer than the hardware's, which the code around it must allow. 64H works on an f64's upper word."""
    x = r.real(i, i.operands[1])
    is_upper = i.modifiers[0].endswith("64H")
    x = flushed(join(r.full(0), x.view(U32)).view(F64) if is_upper else x)
    result = flushed(np.reciprocal(x if i.modifiers[0].startswith("RCP") else np.sqrt(x)))
    return [(result.view(U64) >> U64(32)).astype(U32)] if is_upper else finish(i, result)


@meaning("FCHK")
def needs_slow_division(r: Registers, i: Instruction) -> Results:
    """The hardware's range is not published. The slow path is right for all operands."""
    x, y = (np.abs(x) for x in reals(r, i, i.operands[1:]))
    return [~((2.0**-40 < x) & (x < 2.0**40) & (2.0**-40 < y) & (y < 2.0**40))]


# ---- Order ----


def is_less(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return (x < y) | (x == y) & np.signbit(x)


def holds(i: Instruction, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    order = next(modifier for modifier in i.modifiers if modifier != "BF")
    unordered = np.isnan(x) | np.isnan(y)
    if order in ("NAN", "NUM"):
        return unordered == (order == "NAN")
    return np.where(unordered, order.endswith("U"), ORDERS[order[:2]](x, y))


@meaning("FSETP DSETP", COMPARISONS + " MIN MAX")
def compare(r: Registers, i: Instruction) -> Results:
    """MIN and MAX say whether the first operand is the result, and whether both are NaNs."""
    x, y = reals(r, i, i.operands[2:4])
    if i.modifiers[0] in ("MIN", "MAX"):
        first = (is_less(x, y) if i.modifiers[0] == "MIN" else is_less(y, x)) | np.isnan(y)
        second = np.isnan(x) & np.isnan(y)
    else:
        first = holds(i, x, y)
        second = ~first
    return [connect(i, answer, r.predicate(i.operands[4])) for answer in (first, second)]


@meaning("FSET", COMPARISONS + " BF")
def compare_to_float(r: Registers, i: Instruction) -> Results:
    return [connect(i, holds(i, *reals(r, i, i.operands[1:3])), r.predicate(i.operands[3])).astype(F32)]


@meaning("FSEL")
def select(r: Registers, i: Instruction) -> Results:
    return [np.where(r.predicate(i.operands[3]), *reals(r, i, i.operands[1:3]))]


@meaning("FMNMX", "NAN FTZ")
def extreme(r: Registers, i: Instruction) -> Results:
    x, y = reals(r, i, i.operands[1:3])
    result = np.where(np.isnan(y) | ~np.isnan(x) & (is_less(x, y) == r.predicate(i.operands[3])), x, y)
    return finish(i, np.where(np.isnan(x) | np.isnan(y), F32("nan"), result) if "NAN" in i.modifiers else result)


# ---- Conversions ----


def halves(r: Registers, operand: str) -> list[np.ndarray]:
    """The two f16s of a register, the low one first."""
    name, _, order = operand.replace("|", "").lstrip("-").partition(".")
    pair = r.word(name).view(F16).reshape(-1, 2)
    pair = np.abs(pair) if "|" in operand else pair
    return [(-pair if operand[0] == "-" else pair)[:, int(half[1])] for half in (order or "H0_H1").split("_")]


def pack(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return np.stack([low.astype(F16), high.astype(F16)], axis=1).view(U32).ravel()


@meaning("HFMA2", "MMA")
def constant_pair(r: Registers, i: Instruction) -> Results:
    """ptxas loads constants as -0 * 0 + c."""
    if i.operands[1:3] != ["-RZ", "RZ"] or not is_immediate(i.operands[3]):
        raise Unsupported(i.text)
    return [r.full(i.immediate)]


@meaning("HADD2", "F32")
def widen_half(r: Registers, i: Instruction) -> Results:
    if not i.modifiers:
        raise Unsupported(i.text)
    return finish(i, halves(r, i.operands[1])[0].astype(F32) + halves(r, i.operands[2])[0].astype(F32))


@meaning("F2FP", "F16 F32 PACK_AB")
def pack_halves(r: Registers, i: Instruction) -> Results:
    high, low = reals(r, i, i.operands[1:])
    return [pack(low, high)]


@meaning("F2F", "F16 F32 F64")
def resize(r: Registers, i: Instruction) -> Results:
    to, source = (FLOAT_TYPES[modifier] for modifier in i.modifiers)
    x = halves(r, i.operands[1])[0] if source is F16 else r.real(i, i.operands[1], source)
    return [pack(x, r.full(0)) if to is F16 else x.astype(to)]


def whole_number(r: Registers, i: Instruction) -> np.ndarray:
    return chosen(i, WHOLE_NUMBERS, np.rint)(r.real(i, i.operands[1], chosen(i, FLOAT_TYPES, F32)))


@meaning("FRND", " ".join([*WHOLE_NUMBERS, "F64 FTZ"]))
def round_float(r: Registers, i: Instruction) -> Results:
    return finish(i, whole_number(r, i))


@meaning("F2I", " ".join([*WHOLE_NUMBERS, "U32 S64 U64 F64 FTZ NTZ"]))
def to_integer(r: Registers, i: Instruction) -> Results:
    """Saturates. A NaN gives the top bit alone, or 0 under NTZ."""
    to = chosen(i, INTEGER_TYPES, I32)
    x, limits = whole_number(r, i).astype(F64), np.iinfo(to)
    result = np.where(x >= limits.max, to(limits.max), np.maximum(x, limits.min).astype(to))
    return [np.where(~np.isnan(x), result, to(0 if "NTZ" in i.modifiers else limits.min or limits.max // 2 + 1))]


@meaning("I2F I2FP", " ".join([*INTEGER_TYPES, "F32 F64 RM RP RZ"]))
def from_integer(r: Registers, i: Instruction) -> Results:
    source = chosen(i, INTEGER_TYPES, I32)
    name, _, part = i.operands[1].partition(".")
    x = r.wide(name) if source in (I64, U64) else r.word(name)
    if part:
        x = x >> int(part[1]) * {"B": 8, "H": 16}[part[0]]
    with rounding(i):
        return [x.astype(source).astype(chosen(i, FLOAT_TYPES, F32))]
