"""When the CPU specialises a kernel, as its count of translations shows."""

import json
import os
import unittest
from pathlib import Path

from harness import Case

# Each launch adds `step` to every element, in a way that is slow until `divisor` is a constant.
STEPS = """\
kernel advance(step: u32, divisor: u32, x: inout u32[])
    v = x[gid.x]
    for k: u32 in 0, 16
        v = v // divisor * divisor + v % divisor
    end
    x[gid.x] = v + step
end
host main(steps: u32, last_divisor: u32 = 7)
    x = alloc u32[4096]
    for step in 0, steps
        launch advance(step, 7, x) threads len(x)
    end
    launch advance(0, last_divisor, x) threads len(x)
    print "{}", x[4095]
end
"""


@unittest.skipUnless(" avx2 " in Path("/proc/cpuinfo").read_text(), "native code needs AVX2")
class Specialising(Case):
    def setUp(self):
        super().setUp()
        self.write("steps.kasm", STEPS)
        self.environment["KVM_CACHE_DIR"] = os.path.abspath("cache")

    def variants(self, device, steps):
        """Translations for either tier, and code from the cache."""
        done = self.kvm("steps.kasm", f"steps={steps}", "--device", device, "--time", "--json", says="kernels")
        self.assertEqual(done.out, f"{sum(range(steps)) % 2**32}\n")
        [kernel] = json.loads(done.err.splitlines()[-1])["kernels"]
        return kernel["translations"] + kernel["cache_hits"]

    def test_a_hot_kernel_gets_one_more_variant_in_each_tier(self):
        """How many steps that takes depends on the machine."""
        for device, more in ("cpu:interp", 1), ("cpu:native", 2), ("cpu", 2):
            general, steps = self.variants("cpu:native" if device == "cpu" else device, 1), 100
            while (count := self.variants(device, steps)) < general + more and steps < 100_000:
                steps *= 3
            self.assertEqual(count, general + more, device)

    def test_it_can_be_switched_off(self):
        general = self.variants("cpu:interp", 1)
        self.environment["KVM_SPECIALISE_AFTER"] = "4"
        self.assertEqual(self.variants("cpu:interp", 9), general + 1)
        self.environment["KVM_SKIP_PASSES"] = "specialise"
        self.assertEqual(self.variants("cpu:interp", 9), general)

    def test_a_trap_is_the_same_in_a_specialised_variant_and_after_one(self):
        for device in "cpu:interp", "cpu:native":
            said = set()
            for self.environment["KVM_SPECIALISE_AFTER"] in "0", "1", "4":
                words = "steps=9", "last_divisor=0", "--device", device, "--cpu-threads=1"
                said.add(self.kvm("steps.kasm", *words, status=1, says="steps.kasm:4:").err)
            self.assertEqual(len(said), 1, said)


if __name__ == "__main__":
    unittest.main()
