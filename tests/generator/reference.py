"""Runs a kernel's tree on the model, a block at a time in lock step, and gives what its module must print."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from conformance.model import group, scalar
from conformance.model.group import WARP, Components
from conformance.model.text import show_all
from conformance.model.types import U32, Type, Value

from .source import HASH_FACTOR, HEADING, NAN_STAND_IN, used_arrays
from .tree import (
    Access,
    Array,
    Call,
    Constant,
    Exit,
    For,
    Function,
    Group,
    If,
    Instruction,
    Kernel,
    Length,
    Loop,
    Operand,
    Register,
    Statement,
)

Threads = list[int]  # the active ones, by their place in the block
Cells = list[list[Value]]

TRAPPED = "an index traps\n"  # stands for the output, which depends on the thread that is named


class OutOfBounds(Exception):
    pass


class Subnormal(Exception):
    """A kernel that was to avoid subnormals has met one."""


def refuse_subnormals(type_: Type, values: Iterable[Value]) -> None:
    """The smallest normal counts too, since a device may flush a result before it rounds it up."""
    if type_.is_float and any(0 < abs(value) <= type_.smallest_normal for value in values):
        raise Subnormal


def new_cells(array: Array) -> Cells:
    if array.contents:
        return [[value] for value in itertools.islice(itertools.cycle(array.contents), array.length)]
    return [[array.type.zero] * array.size for _ in range(array.length)]


def mix(hash_: int, type_: Type, value: Value) -> int:
    bits = type_.to_bits(NAN_STAND_IN if math.isnan(value) else value)
    for shift in range(0, type_.width, 32):
        hash_ = scalar.rotate((hash_ ^ bits >> shift) * HASH_FACTOR & U32.mask, 13, 32) + 1 & U32.mask
    return hash_


def compute(op: str, type_: Type, operands: Sequence[Components]) -> list[Components]:
    """One thread's results of an instruction that involves no other thread."""
    if op in ("copy", "declare"):
        return [operands[0]]
    if op == "vec":
        return [tuple(operand[0] for operand in operands)]
    if op == "dot":
        return [(scalar.dot(type_, *operands),)]
    if op in ("all", "any"):
        return [((all if op == "all" else any)(operands[0]),)]
    if op in ("rand.u32", "rand.f32"):
        number, state = (scalar.rand_u32 if op == "rand.u32" else scalar.rand_f32)(int(operands[0][0]))
        return [(number,), (state,)]
    size = max(map(len, operands))
    return [tuple(scalar.evaluate(op, type_, [operand[k % len(operand)] for operand in operands]) for k in range(size))]


@dataclass
class Block:
    built_ins: dict[str, dict[int, Components]]
    globals: dict[str, Cells]
    hashes: list[int]
    avoids_subnormals: bool
    printed: dict[int, list[str]] = field(default_factory=dict)


class Frame:
    """One call of a function by some threads of a block."""

    def __init__(self, block: Block) -> None:
        self.block = block
        self.registers = dict(block.built_ins)
        self.arrays: dict[tuple[str, int | None], Cells] = {}
        self.returned: dict[int, list[Components]] = {}
        self.waiting: dict[str, Threads] = {}  # the threads that left the innermost loop or its trip

    def read(self, operand: Operand, thread: int) -> Components:
        if isinstance(operand, Constant):
            return (operand.value,)
        value = self.registers[operand.name][thread]
        return value if operand.component is None else (value[operand.component],)

    def write(self, register: Register, thread: int, value: Components) -> None:
        if self.block.avoids_subnormals:
            refuse_subnormals(register.type, value)
        lanes = self.registers.setdefault(register.name, {})
        if (k := register.component) is not None:
            value = lanes[thread][:k] + value + lanes[thread][k + 1 :]
        lanes[thread] = value

    def cells(self, array: Array, thread: int) -> Cells:
        if array.space in ("in", "inout"):
            return self.block.globals[array.name]
        key = (array.name, thread if array.space == "local" else None)
        if key not in self.arrays:
            self.arrays[key] = new_cells(array)
        return self.arrays[key]

    def across(self, instruction: Instruction, op: str, threads: Threads, first: int) -> dict[int, Components]:
        """A warp's or a block's instruction, among `threads`, which are numbered from `first`."""
        operands = instruction.operands
        members = {t - first: self.read(operands[0], t) if operands else () for t in threads}
        if op in group.SHUFFLES:
            results = group.shuffle(op, members, {t - first: int(self.read(operands[1], t)[0]) for t in threads})
        else:
            results = group.collective(op, instruction.type, members)
        return {place + first: value for place, value in results.items()}

    def results(self, instruction: Instruction, threads: Threads) -> dict[int, list[Components]]:
        family, _, op = instruction.op.partition(".")
        if family not in ("warp", "block"):
            operands = instruction.operands
            for t in threads if instruction.op == "dot" and self.block.avoids_subnormals else ():
                refuse_subnormals(
                    instruction.type, compute("mul", instruction.type, [self.read(x, t) for x in operands])[0]
                )
            return {t: compute(instruction.op, instruction.type, [self.read(x, t) for x in operands]) for t in threads}
        found: dict[int, Components] = {}
        for first, members in itertools.groupby(threads, lambda t: t - t % WARP if family == "warp" else 0):
            found |= self.across(instruction, op, list(members), first)
        return {t: [value] for t, value in found.items()}

    def split(self, condition: Instruction | None, threads: Threads) -> tuple[Threads, Threads]:
        if condition is None:
            return threads, []
        holds = self.results(condition, threads)
        return [t for t in threads if holds[t][0][0]], [t for t in threads if not holds[t][0][0]]

    def instruction(self, instruction: Instruction, threads: Threads) -> None:
        block, operands = self.block, instruction.operands
        if instruction.op == "see":
            for t in threads:
                me = int(block.built_ins["me"][t][0])
                for value in self.read(operands[0], t):
                    block.hashes[me] = mix(block.hashes[me], instruction.type, value)
        elif instruction.op == "print":
            for t in threads:
                block.printed.setdefault(t, []).append(" ".join(show_all(x.type, self.read(x, t)) for x in operands))
        elif instruction.op != "barrier":
            for t, values in self.results(instruction, threads).items():
                for register, result in zip(instruction.results, values, strict=True):
                    self.write(register, t, result)

    def access(self, access: Access, thread: int) -> None:
        index = int(self.read(access.index, thread)[0]) + access.offset
        if not 0 <= index < access.array.length:
            raise OutOfBounds
        cell, type_ = self.cells(access.array, thread)[index], access.array.type
        part = slice(None) if access.component is None else slice(access.component, access.component + 1)
        old = tuple(cell[part])
        given = [self.read(operand, thread) for operand in access.operands]
        op = access.op.removeprefix("atomic.")
        if op in ("store", "xchg") or (op == "cas" and given[0] == old):
            cell[part] = map(type_.narrow, given[-1])
        elif op not in ("load", "cas"):
            cell[part] = compute(op, type_, [old, given[0]])[0]
        if self.block.avoids_subnormals:
            refuse_subnormals(type_.register, cell)
        for register in access.results:
            self.write(register, thread, old)

    def branch(self, branch: If, threads: Threads) -> Threads:
        rejoined = []
        for condition, body in branch.arms:
            taken, threads = self.split(condition, threads)
            rejoined += self.run(body, taken)
        return sorted(rejoined + threads)

    def counts(self, loop: For, threads: Threads) -> dict[int, list[int]]:
        def bound(operand: Operand | int, thread: int) -> int:
            return operand if isinstance(operand, int) else int(self.read(operand, thread)[0])

        return {t: list(range(bound(loop.start, t), bound(loop.stop, t), bound(loop.step, t))) for t in threads}

    def loop(self, loop: Loop | For, threads: Threads) -> Threads:
        outer = dict(self.waiting)
        self.waiting["break"] = done = []
        counts = self.counts(loop, threads) if isinstance(loop, For) else {}
        while threads:
            self.waiting["continue"] = []
            if isinstance(loop, For):
                done += [t for t in threads if not counts[t]]
                threads, body = [t for t in threads if counts[t]], loop.body
                for t in threads:
                    self.write(loop.counter, t, (counts[t].pop(0),))
            else:
                (threads, finished), body = self.split(loop.condition, threads), loop.head + loop.body + loop.tail
                done += finished
            threads = sorted(self.run(body, threads) + self.waiting["continue"])
        self.waiting = outer
        return sorted(done)

    def call(self, function: Function, arguments: Sequence[Operand], threads: Threads) -> dict[int, list[Components]]:
        callee = type(self)(self.block)
        for t, (parameter, argument) in itertools.product(threads, zip(function.parameters, arguments, strict=True)):
            callee.write(parameter, t, self.read(argument, t))
        callee.run(function.body, threads)
        return callee.returned

    def run(self, body: Sequence[Statement], threads: Threads) -> Threads:
        """Gives the threads that reach the body's end."""
        for statement in body:
            if not threads:
                break
            match statement:
                case Instruction():
                    self.instruction(statement, threads)
                case Access():
                    for t in threads:
                        self.access(statement, t)
                case Length(array, result):
                    for t in threads:
                        self.write(result, t, (array.length,))
                case Group(statements):
                    threads = self.run(statements, threads)
                case If():
                    threads = self.branch(statement, threads)
                case Loop() | For():
                    threads = self.loop(statement, threads)
                case Exit(kind, condition, values):
                    leaving, threads = self.split(condition, threads)
                    if kind == "return":
                        self.returned |= {t: [self.read(value, t) for value in values] for t in leaving}
                    else:
                        self.waiting[kind] += leaving
                case Call(function, results, arguments):
                    for t, returned in self.call(function, arguments, threads).items():
                        for register, value in zip(results, returned, strict=True):
                            self.write(register, t, value)
        return threads


def points(shape: Sequence[int]) -> list[tuple[int, ...]]:
    """With x fastest."""
    return [point[::-1] for point in itertools.product(*map(range, shape[::-1]))]


def built_ins(kernel: Kernel, bid: Sequence[int]) -> dict[str, dict[int, Components]]:
    """For the block's threads that start."""
    found: dict[str, dict[int, Components]] = {}
    width, height, _ = kernel.threads
    for t, lid in enumerate(points(kernel.block)):
        gid = [b * size + own for b, size, own in zip(bid, kernel.block, lid, strict=True)]
        if any(own >= size for own, size in zip(gid, kernel.threads, strict=True)):
            continue
        values = {"me": (gid[2] * height + gid[1]) * width + gid[0], "place": t, "lane": t % WARP, "warp": t // WARP}
        for name, ids in {"gid": gid, "lid": lid, "bid": bid, "bdim": kernel.block, "gdim": kernel.threads}.items():
            values |= {f"{name}.{axis}": value for axis, value in zip("xyz", ids, strict=True)}
        for name, value in values.items():
            found.setdefault(name, {})[t] = (value,)
    return found


def expected_output(kernel: Kernel, frame: type[Frame] = Frame) -> str:
    entry = kernel.entry
    arrays = {array.name: new_cells(array) for array in used_arrays(entry, "in", "inout")}
    hashes = [0] * math.prod(kernel.threads)
    lines = [HEADING + entry.name]
    for bid in points([-(-count // size) for count, size in zip(kernel.threads, kernel.block, strict=True)]):
        block = Block(built_ins(kernel, bid), arrays, hashes, kernel.avoids_subnormals)
        threads = list(block.built_ins["me"])
        try:
            frame(block).call(entry, kernel.arguments, threads)
        except OutOfBounds:
            return TRAPPED
        lines += [line for t in threads for line in block.printed.get(t, [])]
    lines += [f"seen[{t}] = {hash_}" for t, hash_ in enumerate(hashes)]
    for array in used_arrays(entry, "inout"):
        lines += [
            f"{array.name}[{i}] = {show_all(array.type.register, cell)}" for i, cell in enumerate(arrays[array.name])
        ]
    return "".join(line + "\n" for line in lines)


def meets_subnormal(kernel: Kernel) -> bool:
    try:
        expected_output(kernel)
    except Subnormal:
        return True
    return False
