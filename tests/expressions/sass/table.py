"""The table of instructions, which integers.py and floats.py fill."""

from collections.abc import Callable, Sequence

import numpy as np

from .listing import Instruction
from .registers import Registers

# Gives the values of the instruction's first operands, which are its results.
Meaning = Callable[[Registers, Instruction], Sequence[np.ndarray]]
MEANINGS: dict[str, tuple[Meaning, set[str]]] = {}

ORDERS = {
    "LT": np.less,
    "LE": np.less_equal,
    "GT": np.greater,
    "GE": np.greater_equal,
    "EQ": np.equal,
    "NE": np.not_equal,
}
CONNECTIVES = {"AND": np.logical_and, "OR": np.logical_or, "XOR": np.logical_xor}


def meaning(ops: str, modifiers: str = "") -> Callable[[Meaning], Meaning]:
    """An instruction with any other modifier is unsupported. A leading U, for uniform registers, changes nothing."""

    def register(function: Meaning) -> Meaning:
        for op in ops.split():
            MEANINGS[op] = MEANINGS["U" + op] = (function, set(modifiers.split()))
        return function

    return register


def connect(i: Instruction, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return next(CONNECTIVES[modifier] for modifier in i.modifiers if modifier in CONNECTIVES)(x, y)
