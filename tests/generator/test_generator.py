"""The comparison must be able to fail: each test plants a fault by rewriting the source on its way to kvm."""

import os
import unittest
from pathlib import Path

from conformance.machine import Machine

from .compare import isolate
from .kernels import Recipe, generate
from .source import module
from .tree import flatten, reachable


class Miscompiling(Machine):
    def run_text(self, text):
        return super().run_text(text.replace("= neg ", "= abs "))


def statements(kernel):
    return sum(len(flatten(function.body)) for function in reachable(kernel.entry))


class GeneratorTest(unittest.TestCase):
    def setUp(self):
        self.sound = Machine(Path(os.environ["KVM"]), "cpu", 60)
        self.faulty = Miscompiling(self.sound.kvm, "cpu", 60)

    def assert_shrunk(self, machines, is_modelled, kind):
        fault, (kernel,) = isolate([generate(1, number, Recipe(is_modelled)) for number in range(100)], machines)
        self.assertEqual((fault.configuration, fault.kind), ("faulty", kind))
        self.assertIn("= neg ", module([kernel]))
        self.assertLess(statements(kernel), 25)

    def test_the_reference_finds_a_fault_that_all_share(self):
        self.assert_shrunk({"faulty": self.faulty}, True, "differs from the reference")

    def test_configurations_are_compared_with_each_other(self):
        self.assert_shrunk({"sound": self.sound, "faulty": self.faulty}, False, "differs from sound")

    def test_some_slack_bounds_trap_and_some_do_not(self):
        kernels = [generate(1, number, Recipe(True, may_trap=True)) for number in range(12)]
        self.assertEqual({self.sound.run_text(module([kernel])).status for kernel in kernels}, {0, 1})

    def test_a_seed_fixes_the_kernel(self):
        first, again, other = (module([generate(seed, 0, Recipe(False))]) for seed in (5, 5, 6))
        self.assertEqual(first, again)
        self.assertNotEqual(first, other)
