"""Runs kernels on several configurations and on the reference, and says how they disagree."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from conformance.case import SANITIZER_REPORT, Outcome, differences
from conformance.machine import Machine

from .reference import TRAPPED, Subnormal, expected_output
from .shrink import shrink
from .source import module
from .tree import Kernel

REFERENCE = "the reference"
SECTION = re.compile(r"^(?=kernel k\d+$)", re.MULTILINE)


@dataclass(frozen=True)
class Fault:
    """Two faults are equal if they fail in the same way."""

    configuration: str
    kind: str
    detail: str = field(compare=False)


def failure(name: str, outcome: Outcome) -> Fault | None:
    if outcome.status == 0 and not SANITIZER_REPORT.search(outcome.stderr):
        return None
    message = re.sub(r"^.*?error: |\d+", "", outcome.stderr.strip().partition("\n")[0])
    return Fault(name, f"exits with status {outcome.status}: {message}", outcome.stderr.strip())


def find_fault(kernels: Sequence[Kernel], machines: Mapping[str, Machine], formulas: bool) -> Fault | None:
    """The first configuration that fails, or that differs from the reference or from the first one."""
    text = module(kernels, formulas)
    standards: dict[int, tuple[str, str]] = {}
    for name, machine in machines.items():
        outcome = machine.run_text(text)
        outputs = SECTION.split(outcome.stdout)[1:]
        if kernels[0].may_trap and outcome.status == 1 and "out of bounds" in outcome.stderr:
            outputs = [TRAPPED]
        elif fault := failure(name, outcome):
            return fault
        if len(outputs) != len(kernels):
            return Fault(name, "loses output", f"{len(outputs)} of {len(kernels)} kernels reported")
        for number, (kernel, output) in enumerate(zip(kernels, outputs, strict=True)):
            if number not in standards:
                standards[number] = (REFERENCE, expected_output(kernel)) if kernel.is_modelled else (name, output)
            source, expected = standards[number]
            if output != expected:
                return Fault(name, f"differs from {source}", "\n".join(differences(expected, output)))
    return None


def isolate(
    kernels: Sequence[Kernel], machines: Mapping[str, Machine], formulas: bool = True
) -> tuple[Fault, Sequence[Kernel]] | None:
    """A batch's fault, narrowed to as few kernels as show one, and shrunk if that is a single kernel."""
    if not (fault := find_fault(kernels, machines, formulas)):
        return None
    if len(kernels) > 1:
        half = len(kernels) // 2
        halves = (isolate(part, machines, formulas) for part in (kernels[:half], kernels[half:]))
        return next(filter(None, halves), (fault, kernels))
    first = next(iter(machines))
    involved = {name: machines[name] for name in (first, fault.configuration)}

    def still_fails() -> bool:
        try:
            return find_fault(kernels, involved, formulas) == fault
        except Subnormal:
            return False

    shrink(kernels[0], still_fails)
    return find_fault(kernels, involved, formulas) or fault, kernels
