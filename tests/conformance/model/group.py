"""The meaning of the warp and block instructions.

The active threads are a dict from a thread's place in the group to its operand, a tuple of components.
"""

import functools
from collections.abc import Callable, Mapping

from .scalar import evaluate
from .types import Type, Value

WARP = 32
Components = tuple[Value, ...]
Members = Mapping[int, Components]

SHUFFLES: dict[str, Callable[[int, int], int]] = {
    "shfl": lambda lane, operand: operand,
    "shfl_up": lambda lane, operand: lane - operand,
    "shfl_down": lambda lane, operand: lane + operand,
    "shfl_xor": lambda lane, operand: lane ^ operand,
}


def combine(op: str, type_: Type, lower: Components, upper: Components) -> Components:
    return tuple(evaluate(op, type_, pair) for pair in zip(lower, upper, strict=True))


def scan(type_: Type, members: Members) -> dict[int, Components]:
    """In aligned groups of 2, 4, 8..., each thread of the upper half adds the lower half's total."""
    sums = dict(sorted(members.items()))
    half = 1
    while half <= max(sums):
        totals = {place // half: total for place, total in sums.items()}
        for place, own in sums.items():
            if place & half and (lower := totals.get(place // half - 1)):
                sums[place] = combine("add", type_, lower, own)
        half *= 2
    return sums


def shuffle(op: str, members: Members, operands: Mapping[int, int]) -> dict[int, Components]:
    return {lane: members.get(SHUFFLES[op](lane, operands[lane]), own) for lane, own in members.items()}


def matches(type_: Type, members: Members) -> dict[int, Components]:
    bits = {lane: tuple(map(type_.to_bits, value)) for lane, value in members.items()}
    return {lane: (sum(1 << other for other in bits if bits[other] == bits[lane]),) for lane in bits}


def collective(op: str, type_: Type, members: Members) -> dict[int, Components]:
    """Each active thread's result of any instruction but a shuffle. `op` lacks its `warp.` or `block.`."""
    common: Components
    if op == "scan":
        return scan(type_, members)
    if op == "match":
        return matches(type_, members)
    if op == "add":
        common = scan(type_, members)[max(members)]
    elif op in ("min", "max"):
        common = functools.reduce(functools.partial(combine, op, type_), members.values())
    elif op == "first":
        common = members[0]
    elif op == "unique":
        common = (len(set(matches(type_, members).values())) == 1,)
    elif op == "active":
        common = (sum(1 << lane for lane in members),)
    elif op == "ballot":
        common = (sum(1 << lane for lane, (vote,) in members.items() if vote),)
    else:
        common = ({"all": all, "any": any}[op](vote for (vote,) in members.values()),)
    return dict.fromkeys(members, common)
