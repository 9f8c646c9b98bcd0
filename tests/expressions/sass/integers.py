"""Moves, integer arithmetic and logic."""

from collections.abc import Sequence

import numpy as np

from .listing import Instruction
from .registers import I32, I64, U32, U64, Registers, Unsupported, is_immediate, is_predicate, join
from .table import CONNECTIVES, ORDERS, connect, meaning

Results = Sequence[np.ndarray]
WORD = U64(32)


def typed(r: Registers, i: Instruction, operand: str) -> np.ndarray:
    if "U64" in i.modifiers or "S64" in i.modifiers or "64" in i.modifiers:
        return r.wide(operand).view(I64 if "S64" in i.modifiers else U64)
    return r.word(operand).view(U32 if "U32" in i.modifiers else I32)


@meaning("MOV R2UR LDC LDCU", "64 SPILL FILL")
def move(r: Registers, i: Instruction) -> Results:
    return [typed(r, i, i.operands[1])]


@meaning("CS2R")
def clear_pair(r: Registers, i: Instruction) -> Results:
    return [r.wide(i.operands[1])]


@meaning("S2R S2UR")
def special_register(r: Registers, i: Instruction) -> Results:
    if not i.operands[1].startswith(("SR_TID", "SR_CTAID", "SR_LANEID")):
        raise Unsupported(i.operands[1])
    return [r.full(0)]


@meaning("SEL", "64")
def select(r: Registers, i: Instruction) -> Results:
    _, x, y, condition = i.operands
    return [np.where(r.predicate(condition), typed(r, i, x), typed(r, i, y))]


# ---- Sums: `result, [carries out,] terms..., [carries in]` ----


def terms_of(i: Instruction) -> list[str]:
    return [operand for operand in i.operands[1:] if not is_predicate(operand)]


def term(r: Registers, operand: str) -> np.ndarray:
    """A negated register is its complement plus one, and that one can carry."""
    if operand[0] == "-" and not is_immediate(operand):
        return (~r.word(operand[1:])).astype(U64) + U64(1)
    return r.word(operand).astype(U64)


def carry_in(r: Registers, i: Instruction) -> np.ndarray:
    operands = i.operands[-2:] if "X" in i.modifiers else []
    return sum((r.predicate(operand).astype(U64) for operand in operands if is_predicate(operand)), r.full(0, U64))


def with_carries(i: Instruction, result: np.ndarray, carry: np.ndarray) -> Results:
    count = next(k for k, operand in enumerate(i.operands[1:]) if not is_predicate(operand))
    return [result, *(carry > k for k in range(count))]


def finish_sum(r: Registers, i: Instruction, total: np.ndarray) -> Results:
    total = total + carry_in(r, i)
    return with_carries(i, total.astype(U32), total >> WORD)


def finish_wide_sum(r: Registers, i: Instruction, x: np.ndarray, y: str) -> Results:
    negates = y[0] == "-" and not is_immediate(y)
    partial = x + (~r.wide(y[1:]) if negates else r.wide(y))
    total = partial + carry_in(r, i) + U64(negates)
    return with_carries(i, total, (partial < x) | (total < partial))


@meaning("IADD3 IADD VIADD", "X 64 U32 S32")
def add(r: Registers, i: Instruction) -> Results:
    terms = terms_of(i)
    if "64" in i.modifiers:
        return finish_wide_sum(r, i, sum(map(r.wide, terms[:-1])), terms[-1])
    return finish_sum(r, i, sum(term(r, operand) for operand in terms))


@meaning("IMAD", "MOV SHL IADD U32 X HI WIDE")
def multiply_add(r: Registers, i: Instruction) -> Results:
    x, y, z = terms_of(i)
    product = (typed(r, i, x).astype(I64) * typed(r, i, y).astype(I64)).view(U64)
    if "WIDE" not in i.modifiers and "HI" not in i.modifiers:
        return finish_sum(r, i, product.astype(U32) + term(r, z))
    total, *carries = finish_wide_sum(r, i, product, z)
    return [total if "WIDE" in i.modifiers else (total >> WORD).astype(U32), *carries]


@meaning("LEA", "HI X SX32")
def shift_add(r: Registers, i: Instruction) -> Results:
    x, y, *high, count = terms_of(i)
    low = r.word(x.lstrip("-~"))
    shifted = join(low, r.word(high[0])) if high else low.view(I32).astype(I64).view(U64)
    shifted = shifted << U64(int(count, 16))
    part = (shifted >> WORD if "HI" in i.modifiers else shifted).astype(U32)
    part = (~part if x[0] in "-~" else part).astype(U64) + U64(x[0] == "-")
    return finish_sum(r, i, part + term(r, y))


# ---- Order ----


@meaning("IABS")
def absolute(r: Registers, i: Instruction) -> Results:
    return [np.abs(typed(r, i, i.operands[1]))]


@meaning("IMNMX VIMNMX VIMNMX3 VIADDMNMX", "U32 S32 U64 S64 RELU")
def extreme(r: Registers, i: Instruction) -> Results:
    """The predicate behind the values chooses the minimum. Newer forms have more predicates, which must be unused."""
    places = [k for k, operand in enumerate(i.operands) if not is_predicate(operand)]
    chooser = places[-1] + 1
    if any(is_predicate(operand) and "PT" not in operand for k, operand in enumerate(i.operands) if k != chooser):
        raise Unsupported(i.text)
    values = [typed(r, i, i.operands[k]) for k in places[1:]]
    if i.op == "VIADDMNMX":
        values = [values[0] + values[1], values[2]]
    result = np.where(r.predicate(i.operands[chooser]), np.minimum.reduce(values), np.maximum.reduce(values))
    return [np.maximum(result, 0) if "RELU" in i.modifiers else result] * (places[0] + 1)


@meaning("ISETP", " ".join([*ORDERS, *CONNECTIVES, "U32 U64 S64 EX"]))
def compare(r: Registers, i: Instruction) -> Results:
    """EX compares upper words. Where they are equal, a sixth operand holds the answer for the lower ones."""
    x, y = typed(r, i, i.operands[2]), typed(r, i, i.operands[3])
    holds = ORDERS[i.modifiers[0]](x, y)
    if "EX" in i.modifiers:
        holds = np.where(x == y, r.predicate([*i.operands, "PT"][5]), holds)
    other = r.predicate(i.operands[4])
    return [connect(i, holds, other), connect(i, ~holds, other)]


# ---- Bits ----


def look_up(table: str, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    result = np.zeros_like(x)
    for entry in range(8):
        if int(table, 16) >> entry & 1:
            result |= (x if entry & 4 else ~x) & (y if entry & 2 else ~y) & (z if entry & 1 else ~z)
    return result


@meaning("LOP3", "LUT")
def logic(r: Registers, i: Instruction) -> Results:
    *_, x, y, z, table, other = i.operands
    result = look_up(table, r.word(x), r.word(y), r.word(z))
    return [(result != 0) | r.predicate(other), result] if is_predicate(i.operands[0]) else [result]


@meaning("PLOP3", "LUT")
def predicate_logic(r: Registers, i: Instruction) -> Results:
    inputs = [
        r.predicate(x) if is_predicate(x) else r.word(x.removesuffix(".SIGN")) >> 31 != 0 for x in i.operands[2:5]
    ]
    return [look_up(table, *inputs) for table in i.operands[5:]]


@meaning("SHF", "L R W U32 S32 U64 S64 HI")
def funnel_shift(r: Registers, i: Instruction) -> Results:
    low, count, high = map(r.word, i.operands[1:])
    width = 64 if "U64" in i.modifiers or "S64" in i.modifiers else 32
    count = (count % width if "W" in i.modifiers else np.minimum(count, width)).astype(U64)
    both = join(low, high)
    if "L" in i.modifiers:
        both = both << count
    elif "S32" in i.modifiers or "S64" in i.modifiers:
        both = (both.view(I64) >> count.view(I64)).view(U64)
    else:
        both = both >> count
    return [(both >> WORD if "HI" in i.modifiers else both).astype(U32)]


@meaning("PRMT")
def permute(r: Registers, i: Instruction) -> Results:
    low, selectors, high = map(r.word, i.operands[1:])
    result = r.full(0)
    for k in range(4):
        selector = selectors >> 4 * k
        byte = (join(low, high) >> (selector % 8 * 8)).astype(U32) & 0xFF
        result |= np.where(selector & 8, (byte >> 7) * 0xFF, byte) << 8 * k
    return [result]


@meaning("SGXT", "U32 W")
def extend_field(r: Registers, i: Instruction) -> Results:
    x, width = typed(r, i, i.operands[1]), r.word(i.operands[2])
    spare = (32 - (width % 32 if "W" in i.modifiers else np.minimum(width, 32))).view(x.dtype)
    return [x << spare >> spare]


@meaning("BMSK")
def field_mask(r: Registers, i: Instruction) -> Results:
    start, width = (np.minimum(r.word(operand), 32).astype(U64) for operand in i.operands[1:])
    return [((U64(1) << width) - U64(1) << start).astype(U32)]


def bits_of(x: np.ndarray) -> np.ndarray:
    return np.unpackbits(x.view(np.uint8), bitorder="little").reshape(-1, 32)


@meaning("POPC")
def count_bits(r: Registers, i: Instruction) -> Results:
    return [bits_of(r.word(i.operands[1])).sum(axis=1, dtype=U32)]


@meaning("BREV")
def reverse_bits(r: Registers, i: Instruction) -> Results:
    return [np.packbits(bits_of(r.word(i.operands[1]))[:, ::-1].ravel(), bitorder="little").view(U32)]


@meaning("FLO", "U32 SH")
def find_leading_one(r: Registers, i: Instruction) -> Results:
    x = typed(r, i, i.operands[-1])
    place = np.frexp(np.where(x < 0, ~x, x).astype(float))[1].astype(I32) - 1
    result = np.where(place < 0, place, 31 - place) if "SH" in i.modifiers else place
    return [result, place >= 0][: len(i.operands) - 1]


@meaning("P2R")
def save_predicates(r: Registers, i: Instruction) -> Results:
    saved = sum(r.predicate(f"P{k}").astype(U32) << k for k in range(7))
    mask = r.word(i.operands[3])
    return [r.word(i.operands[2]) & ~mask | saved & mask]
