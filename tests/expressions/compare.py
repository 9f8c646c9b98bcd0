"""Runs expressions on a subject, which is a device or a GPU's SASS, and on the CPU, and finds where they differ."""

import subprocess
import tempfile
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from conformance.case import Outcome
from conformance.machine import Machine
from conformance.model.types import Type

from . import kernels
from .generate import Expression
from .sass import listing, thread


class Failure(Exception):
    """kvm failed, so there is nothing to compare."""


def succeeded(outcome: Outcome) -> str:
    if outcome.status != 0:
        raise Failure(f"kvm exits with status {outcome.status}: {outcome.stderr.strip()}")
    return outcome.stdout


def launch(machine: Machine, source: str, columns: int) -> np.ndarray:
    with tempfile.TemporaryDirectory() as scratch:
        folder, rows = Path(scratch), kernels.ROWS
        (folder / "k.kasm").write_text(source, encoding="utf-8")
        np.save(folder / "x.npy", kernels.input_rows())
        arguments = ["--threads", str(rows), "x=x.npy", f"y=zeros:{rows}x{columns}", "-o", "y=y.npy"]
        # A validation layer reports on standard output.
        if said := succeeded(machine.run(folder / "k.kasm", arguments)):
            raise Failure(said)
        return np.load(folder / "y.npy")


@dataclass(frozen=True)
class Device:
    machine: Machine
    flushed: Collection[str]

    def results(self, expressions: Sequence[Expression], fast: bool) -> np.ndarray:
        return launch(self.machine, kernels.for_all_rows(expressions, fast), len(expressions))


@dataclass(frozen=True)
class Sass:
    kvm: Path
    architecture: str
    flushed: Collection[str] = ()

    def compile(self, source: str) -> listing.Listing:
        ptx = emit(self.kvm, source, f"ptx:{self.architecture},unchecked,short")
        return listing.compile_ptx(ptx, self.architecture)

    def results(self, expressions: Sequence[Expression], fast: bool) -> np.ndarray:
        inputs = kernels.input_rows().take([place for e in expressions for place in kernels.columns(e)], axis=1)
        arrays = [inputs, np.zeros((kernels.ROWS, len(expressions)), np.uint64)]
        return thread.run(self.compile(kernels.for_one_row(expressions, fast)), "k", arrays)


def emit(kvm: Path, source: str, target: str) -> str:
    done = subprocess.run(
        [kvm, "emit", "-", "--target", target], input=source, capture_output=True, text=True, check=False
    )
    return succeeded(Outcome(done.returncode, done.stdout, done.stderr))


def is_nan(type_: Type, bits: np.ndarray) -> np.ndarray:
    return bits & np.uint64(type_.mask >> 1) > np.uint64(type_.to_bits(np.inf))


def show(type_: Type, bits: np.uint64) -> str:
    return type_.literal(type_.from_bits(int(bits) & type_.mask))


def describe(expression: Expression, row: int, expected: np.uint64, got: np.uint64) -> str:
    inputs = zip(expression.inputs, kernels.input_rows()[row, kernels.columns(expression)], strict=True)
    lines = [f"{operand.text} = {show(operand.type, bits)}" for operand, bits in inputs]
    lines += [line.strip() for step in expression.steps for line in step.lines()]
    type_ = expression.result.type
    return f"{'; '.join(lines).replace('_{n}', '')}; gives {show(type_, got)}, not {show(type_, expected)}"


def differences(
    cpu: Machine, subject: Device | Sass, expressions: Sequence[Expression], fast: bool
) -> Iterator[tuple[int, str]]:
    """The place of each expression that differs, and its text with the first inputs on which it does."""
    got = subject.results(expressions, fast).T
    columns = launch(cpu, kernels.reference(expressions, fast, subject.flushed), 2 * len(expressions)).T
    for n, expression in enumerate(expressions):
        expected, type_ = columns[2 * n], expression.result.type
        wrong = (got[n] != expected) & (columns[2 * n + 1] == 0)
        if type_.is_float:
            wrong &= ~(is_nan(type_, got[n]) & is_nan(type_, expected))
        if wrong.any():
            row = int(wrong.argmax())
            yield n, describe(expression, row, expected[row], got[n, row])
