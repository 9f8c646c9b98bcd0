"""A thread's registers. Each holds a NumPy array, with one element for each row of inputs."""

import re

import numpy as np

from .listing import Instruction

U32, I32, U64, I64, F32, F64 = np.uint32, np.int32, np.uint64, np.int64, np.float32, np.float64
SIGN = U32(1 << 31)
UNWRITTEN = 0xCDCDCDCD
PREDICATE = re.compile(r"!?U?P[0-6T]$")
CONSTANT = re.compile(r"c\[(\w+)\]\[(\w+)\]$")


class Unsupported(Exception):
    """The interpreter lacks an instruction, a modifier or a kind of operand."""


def is_predicate(operand: str) -> bool:
    return PREDICATE.match(operand) is not None


def is_immediate(operand: str) -> bool:
    return "R" not in operand and "c[" not in operand


def following(name: str, count: int = 1) -> str:
    """The register or constant that holds a later word of a wide value."""
    if name.endswith("RZ"):
        return name
    if found := CONSTANT.match(name):
        return f"c[{found[1]}][{int(found[2], 0) + 4 * count}]"
    bank, _, number = name.partition("R")
    return f"{bank}R{int(number) + count}"


def join(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return high.astype(U64) << U64(32) | low


class Registers:
    def __init__(self, rows: int, constants: dict[tuple[int, int], int]) -> None:
        self.rows = rows
        self.constants = constants  # words, by bank and offset
        self.values: dict[str, np.ndarray] = {}
        self.active = np.ones(rows, bool)  # the rows that run the current instruction
        self.all_active = True

    def full(self, value: int, dtype: type = U32) -> np.ndarray:
        return np.full(self.rows, value, dtype)

    def word(self, operand: str) -> np.ndarray:
        if operand in self.values:
            return self.values[operand]
        if operand.lstrip("-").startswith("0x"):
            return self.full(int(operand, 16) & 0xFFFFFFFF)
        if operand[0] in "-~":
            return -self.word(operand[1:]) if operand[0] == "-" else ~self.word(operand[1:])
        if operand.endswith("RZ"):
            return self.full(0)
        if found := CONSTANT.match(operand):
            return self.full(self.constants.get((int(found[1], 0), int(found[2], 0)), 0))
        # Calls keep their own stack, so a return address can be anything.
        if re.fullmatch(r"U?R\d+|32@.*", operand):
            return self.full(UNWRITTEN)
        raise Unsupported(operand)

    def wide(self, operand: str) -> np.ndarray:
        if is_immediate(operand):
            return self.full(int(operand, 16) % (1 << 64), U64)
        if operand[0] in "-~":
            return -self.wide(operand[1:]) if operand[0] == "-" else ~self.wide(operand[1:])
        operand = operand.removesuffix(".64")
        return join(self.word(operand), self.word(following(operand)))

    def real(self, instruction: Instruction, operand: str, dtype: type = F32) -> np.ndarray:
        """A float, with its `-` and `|x|` applied. The immediate of an f64 is its upper word."""
        name = operand.strip("-|")
        if is_immediate(operand):
            low, high = self.full(0), self.full(instruction.immediate)
        else:
            low, high = self.word(name), self.word(following(name) if dtype is F64 else name)
            high = high & ~SIGN if "|" in operand else high
            high = high ^ SIGN if operand[0] == "-" else high
        if dtype is F64:
            return join(low, high).view(F64)
        return flushed(high.view(F32)) if "FTZ" in instruction.modifiers else high.view(F32)

    def predicate(self, operand: str) -> np.ndarray:
        if operand[0] == "!":
            return ~self.predicate(operand[1:])
        return self.values[operand] if operand in self.values else self.full(operand.endswith("PT"), bool)

    def write(self, name: str, value: np.ndarray) -> None:
        """Writes two registers for a 64-bit value."""
        if name.endswith(("RZ", "PT")):
            return
        if value.itemsize == 8:
            self.write(name, value.view(U64).astype(U32))
            self.write(following(name), (value.view(U64) >> U64(32)).astype(U32))
            return
        if value.dtype == bool:
            self.values[name] = value if self.all_active else np.where(self.active, value, self.predicate(name))
        else:
            value = value.view(U32)
            self.values[name] = value if self.all_active else np.where(self.active, value, self.word(name))


def flushed(x: np.ndarray) -> np.ndarray:
    return np.where(np.abs(x) < np.finfo(x.dtype).tiny, np.copysign(np.zeros_like(x), x), x)
