"""The cases that ptxas once compiled wrongly, in its SASS; and that the comparison can fail."""

import os
import random
import sys
import unittest
from dataclasses import dataclass
from math import nan
from pathlib import Path

import numpy as np
from conformance.machine import SKIPPED, Machine
from conformance.model.types import F32, I32

from .compare import Sass, differences, emit
from .generate import Writer
from .sass import listing, thread
from .sass.registers import Unsupported

KVM = Path(os.environ["KVM"])
CPU = Machine(KVM, "cpu:interp", 120)
CASES = Path(__file__).parents[1] / "conformance/drivers"
# Each kernel's arrays: its inputs, and then what it must leave in the last.
KNOWN = {
    "abs_min": [np.int32([-(2**31)]), np.int64([-(2**63)]), np.int64([1, 1, -(2**31), 0])],
    "branch_between_truths": [np.int32([5, 5]), np.int64([0x3F800000, -1])],
    "clamp_forms": [np.float64([nan, -0.0]), np.float64([1, -0.0, 1, -0.0])],
    "clamp_nan": [np.float32([nan]), np.float32([1])],
    "fast_nan_order": [np.float32([nan, nan]), np.uint32([0, 0])],
    "negated_max": [np.int32([1, 0]), np.int32([0])],
    "select_zero": [np.float32([0]), np.float32([-0.0])],
    "truth_as_float": [np.float32([3, 2]), np.uint64([0, 0x3F800000])],
    "widened_shift": [np.uint32([2**31, 2**31 + 1, 2**31]), np.int64([2**32, 2**34 + 8, -(2**32)])],
}


@dataclass(frozen=True)
class EditedSass(Sass):
    edit: tuple[str, str] = ("", "")

    def compile(self, source):
        ptx = emit(self.kvm, source, f"ptx:{self.architecture},unchecked,short")
        assert self.edit[0] in ptx
        return listing.compile_ptx(ptx.replace(*self.edit), self.architecture)


def on_inputs(type_, op, count=2):
    writer = Writer(random.Random(0), with_math=False)
    writer.step(type_, op, *(writer.input(type_) for _ in range(count)))
    return writer.expression


class InSass(unittest.TestCase):
    def test_known_cases(self):
        for name, (*inputs, expected) in KNOWN.items():
            for architecture in listing.ARGUMENTS_AT:
                with self.subTest(name, architecture=architecture):
                    code = Sass(KVM, architecture).compile((CASES / f"{name}.kasm").read_text(encoding="utf-8"))
                    got = thread.run(code, "k", [array[None] for array in (*inputs, np.full_like(expected, 77))])
                    self.assertEqual(got.tobytes(), expected.tobytes(), got)

    def test_a_planted_fault_is_found_in_its_expression_alone(self):
        expressions = [on_inputs(I32, "add"), on_inputs(F32, "min"), on_inputs(F32, "max")]
        found = list(differences(CPU, EditedSass(KVM, "sm_90", edit=("min.f32", "min.NaN.f32")), expressions, False))
        self.assertEqual([place for place, _ in found], [1])
        self.assertIn("gives nan", found[0][1])

    def test_an_unknown_instruction_is_not_passed_over(self):
        subject = EditedSass(KVM, "sm_90", edit=("sqrt.rn.f32", "sin.approx.f32"))
        with self.assertRaises(Unsupported):
            subject.results([on_inputs(F32, "sqrt", 1)], False)


if __name__ == "__main__":
    if tool := listing.missing_tool():
        print(f"{tool} is not on the PATH")
        sys.exit(SKIPPED)
    unittest.main()
