"""Many runs of kvm in one process behave as if each had its own."""

import os
import unittest
from pathlib import Path

from conformance.machine import TIMED_OUT, Machine
from conformance.resident import residents

PRINTS = 'kernel k()\n    print "{}", gid.x\nend\nhost main()\n    launch k() threads 2\nend\n'
TRAPS = PRINTS.replace('print "{}", gid.x', "assert gid.x == 0")
SPINS = PRINTS.replace('print "{}", gid.x', "loop\nend")


class Residents(unittest.TestCase):
    def machine(self, timeout=60, **environment):
        return Machine(Path(os.environ["KVM"]), "cuda", timeout, environment=environment)

    def processes(self):
        return {resident.child.pid for resident in residents.values() if resident.child.returncode is None}

    def test_runs_share_a_process_and_nothing_else(self):
        machine = self.machine()
        first = machine.run_text(PRINTS)
        self.assertEqual((first.status, first.stdout, first.stderr), (0, "0\n1\n", ""))
        before = self.processes()
        trapped = machine.run_text(TRAPS)
        self.assertEqual((trapped.status, trapped.stdout), (1, ""))
        self.assertIn("program.kasm:2:", trapped.stderr)
        self.assertEqual(machine.run_text(PRINTS), first)
        self.assertTrue(before and self.processes() == before)

    def test_a_hang_costs_only_its_own_case(self):
        self.assertEqual(self.machine(0.2).run_text(SPINS).status, TIMED_OUT)
        self.assertEqual(self.machine().run_text(PRINTS).stdout, "0\n1\n")

    def test_a_fault_that_the_driver_remembers_costs_only_its_own_case(self):
        machine = self.machine(CUDA_STANDIN_FAIL="cuLaunchKernel:2", CUDA_STANDIN_FAIL_WITH="700")
        self.assertEqual([machine.run_text(PRINTS).status for _ in range(3)], [0, 3, 0])
