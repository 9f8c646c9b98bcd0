"""kvm --compare and kvm selftest, against a device that is right and one that is not."""

import os
import re
import unittest

import numpy as np
from harness import SAXPY, Case

RUN = ["p.kasm", "--compare", "--threads=3", "a=2", "x=1,2,3", "y=10,20,30"]
FLAWED = "--device=flawed"
WITH_HOST = """
host main(a: f32 = 2.0, shows: bool = false) -> f32[]
    x = alloc f32[3]
    y = alloc f32[3]
    fill x, 0.5
    launch saxpy(a, x, y) threads 3
    print "first"
    if shows
        v = load y[1]
        print "{}", v
    end
    return y
end
"""


class Compare(Case):
    def setUp(self):
        super().setUp()
        self.write("p.kasm", SAXPY)
        self.write("h.kasm", SAXPY + WITH_HOST)

    def test_each_present_device_starts_from_the_same_inputs(self):
        self.add_flawed_device()
        done = self.kvm(*RUN, says=["flawed", "with cpu"])
        self.assertEqual(done.out, "y = [12.0, 24.0, 36.0]\n")

    def test_the_tiers_of_the_cpu_are_always_compared(self):
        for device in [], ["--device=cpu"], ["--device=cpu:interp"]:
            self.kvm(*RUN, *device, says=["cpu:interp agrees with cpu", "cpu:native"])

    def test_standard_input_is_read_once(self):
        self.add_flawed_device()
        feed = np.array([10, 20, 30], "<f4").tobytes()
        self.kvm(*RUN[:-1], "y=bin:-", "-oy=y.npy", FLAWED, feed=feed, says="flawed agrees with cpu")
        self.assertEqual(np.load("y.npy").tolist(), [12, 24, 36])

    def test_one_bit_of_an_array_is_shown_and_nothing_is_saved(self):
        self.add_flawed_device("bit")
        for device in [FLAWED], []:
            says = "cpu and flawed differ in y[1]\n  cpu:    24.0\n  flawed: 24.000002\n"
            self.refused(*RUN, *device, "-oy=y.npy", status=1, says=says)

    def test_a_result_differs(self):
        self.add_flawed_device("bit")
        self.kvm("h.kasm", "--compare", FLAWED, status=1, says="differ in result[1]\n  cpu:    1.0\n  flawed: 1.0000001")

    def test_the_output_differs(self):
        self.add_flawed_device("bit")
        says = "differ in line 2 of the output\n  cpu:    1.0\n  flawed: 1.0000001\n"
        self.assertEqual(self.kvm("h.kasm", "--compare", FLAWED, "shows=true", status=1, says=says).out, "first\n1.0\n")

    def test_vectors_and_later_differences_are_named(self):
        self.add_flawed_device("anything")
        self.write("v.kasm", "kernel k(m: inout i32x3[,])\nstore m[1, gid.x].z, 7\nend\n")
        says = "differ in m[1, 0].z, and in 1 more of its 12 values\n  cpu:    7\n  flawed: 0\n"
        self.kvm("v.kasm", "--compare", FLAWED, "--threads=2", "m=zeros:2x2", status=1, says=says)

    def test_shapes_differ(self):
        self.add_flawed_device("anything")
        self.write("s.kasm", """\
            kernel k(n: inout u32[])
                store n[0], 5
            end
            host main() -> u8[,]
                n = alloc u32[1]
                launch k(n) threads 1
                length = load n[0]
                made = alloc u8[2, length]
                return made
            end
            """)  # fmt: skip
        self.kvm("s.kasm", "--compare", FLAWED, status=1, says="shape of result\n  cpu:    2x5\n  flawed: 2x0\n")

    def test_nans_are_alike(self):
        self.add_flawed_device("bit")
        self.kvm(*RUN[:-1], "y=1,nan,3", FLAWED, says="flawed agrees")

    def test_a_missing_trap_is_a_difference(self):
        self.add_flawed_device("silent")
        self.kvm(*RUN, FLAWED, "--threads=4", status=1, says=["differ in how they end", "flawed: no error"])

    def test_any_trapping_thread_may_be_named(self):
        self.add_flawed_device("thread")
        done = self.kvm(*RUN, FLAWED, "--threads=4", status=1, says=["x[3] is out of bounds", "another thread"])
        self.assertNotIn("differ", done.err)

    def test_a_device_that_cannot_run_it_is_left_out_unless_it_is_named(self):
        self.add_flawed_device()
        self.write("p.kasm", SAXPY.replace("fma a, xi, yi", "div xi, yi"))
        self.kvm(*RUN, says="flawed is left out: the example device lacks 'div'")
        self.kvm(*RUN, FLAWED, status=3, says="lacks 'div'")
        self.refused(*RUN, "--device=flawed:7", status=3, says="absent")


def counts(selftest):
    return map(int, re.search(r": (\d+) passed, (\d+) failed, (\d+) skipped", selftest.out).groups())


class OnEachDevice(Case):
    """Each GPU executor's tests run these too, with $KVM_TEST_DEVICE."""

    device = os.environ.get("KVM_TEST_DEVICE", "cpu")

    def test_the_selftest_passes_and_leaves_no_file(self):
        self.environment["KVM_CACHE_DIR"] = "cache"
        passed, failed, _ = counts(self.kvm("selftest", "--device", self.device))
        self.assertGreater(passed, 80)
        self.assertEqual((failed, os.listdir()), (0, []))

    def test_it_agrees_with_the_cpu_on_results_and_traps(self):
        self.write("p.kasm", SAXPY)
        says = "agrees with cpu"
        self.kvm(*RUN, "--device", self.device, says=says)
        self.kvm(*RUN, "--device", self.device, "--threads=4", status=1, says=["x[3] is out of bounds", says])


class Selftest(Case):
    def test_a_device_that_does_nothing_fails(self):
        self.add_flawed_device("anything")
        done = self.kvm("selftest", FLAWED, status=1)
        passed, failed, skipped = counts(done)
        self.assertGreater(failed, 5 * passed)
        self.assertEqual((done.out.count("FAILED"), done.out.count(": skipped ")), (failed, skipped))
        for text in "line 1 of the output", "how it ends", "needs f64":
            self.assertIn(text, done.out)

    def test_an_absent_device_is_no_pass(self):
        self.refused("selftest", "--device=cpu:9", status=3, says="absent")


if __name__ == "__main__":
    unittest.main()
