"""On a slow device the bundle makes its work smaller, and still checks the results."""

import io
import os
import unittest
from contextlib import redirect_stdout
from pathlib import Path
from unittest.mock import patch

import check
import speed
from speed import Device

KVM = Path(os.environ["KVM"])
FAST, INTEGRATED = Device("cuda", True, 3e8), Device("vulkan", True, 1e6)


@patch("speed.KVM", KVM)
@patch("check.KVM", KVM)
class Sizes(unittest.TestCase):
    def smaller_stages(self, *devices):
        return [stage.name for stage in check.plan(devices, 460, Path()) if " at 1/" in stage.name]

    def test_only_a_slow_device_gets_less(self):
        self.assertEqual(self.smaller_stages(FAST), [])
        self.assertEqual(self.smaller_stages(FAST, INTEGRATED), ["benchmark on vulkan, at 1/4 of each side"])

    def test_the_stand_in_is_slow_and_no_gpu(self):
        device = speed.measure_device("cuda", 60)
        self.assertFalse(device.is_gpu)
        self.assertEqual(len(self.smaller_stages(device)), 3)

    def run_smaller(self, cases, word):
        with redirect_stdout(io.StringIO()):
            return check.run_smaller(cases, [word], "cuda", check.Report(io.StringIO()), 120)

    def test_each_heavy_case_runs_at_the_least_size(self):
        cases = check.heavy_cases()
        result = self.run_smaller(cases, f"-DSHRINK={speed.MOST_HEAVY_SHRINK}")
        self.assertEqual(result, check.Result(0, f"{len(cases)} passed, 0 failed"))

    def test_a_smaller_case_can_fail(self):
        with patch("speed.run_kvm") as on_cpu:
            on_cpu.return_value.stdout = "0.12345\n"
            self.assertEqual(self.run_smaller([speed.WALK], "walkers=8"), check.Result(1, "0 passed, 1 failed"))
