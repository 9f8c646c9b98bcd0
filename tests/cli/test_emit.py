"""kvm emit: choosing the kernel, the target and the output."""

import os
import pty
import re
import unittest
from pathlib import Path

from harness import HELLO, SAXPY, Case


class Emit(Case):
    def setUp(self):
        super().setUp()
        self.add_flawed_device()
        self.write("one.kasm", SAXPY + HELLO)
        self.write("two.kasm", SAXPY + "kernel other()\nend\n")

    def test_the_only_kernel_or_the_named_one(self):
        self.assertEqual(self.kvm("emit", "one.kasm", "--target", "names").out, "saxpy")
        self.kvm("emit", "two.kasm", "--target=names:binary", "--entry=other", "-o", "out")
        self.assertEqual(Path("out").read_bytes(), b"other\0")

    def test_refusals_leave_no_file(self):
        self.write("none.kasm", HELLO)
        for line, says in {
            "one.kasm": "needs --target",
            "one.kasm --target=name": ["no target is called 'name'", "names"],
            "one.kasm --target=names:odd": "no variant 'odd'",
            "one.kasm --target=names --entry=main": "'main' is a host function",
            "one.kasm --target=names --entry=saxp": "did you mean 'saxpy'",
            "one.kasm --target=names -o one.kasm": "would overwrite the program",
            "one.kasm --target=names --device=cpu": "does not take --device",
            "two.kasm --target=names": ["several kernels", "saxpy, other"],
            "none.kasm --target=names": "has no kernel",
        }.items():
            with self.subTest(line):
                self.refused("emit", "-o", "out", *line.split(), says=says)
        self.refused("one.kasm", "--target=names", says="goes with 'kvm emit'")

    def test_a_lost_output_is_an_error(self):
        self.refused("emit", "one.kasm", "--target=names", stdout=self.full_device(), status=1, says="No space left")

    def test_a_terminal_gets_text_alone(self):
        ends = pty.openpty()
        for end in ends:
            self.addCleanup(os.close, end)
        self.refused("emit", "one.kasm", "--target=names:binary", stdout=ends[1], says="is a terminal")
        self.kvm("emit", "one.kasm", "--target=names", stdout=ends[1])
        self.assertEqual(os.read(ends[0], 100), b"saxpy")


class Passes(Case):
    """Looking at the code between the passes."""

    def setUp(self):
        super().setUp()
        self.write_division(7)

    def write_division(self, divisor):
        self.write("k.kasm", f"kernel k(y: out u32[])\n    q = div gid.x, {divisor}\n    store y[gid.x], q\nend\n")

    def emit(self, target):
        return self.kvm("emit", "k.kasm", "--target", target).out

    def test_the_code_after_a_pass(self):
        for target, divisor, result in ("cpu:", 8, "shr"), ("ptx:sm_90,", 7, "mulhi"), ("spirv:", 7, "mulhi"):
            with self.subTest(target):
                self.write_division(divisor)
                before, after = self.emit(target + "after=flatten"), self.emit(target + "after=divisions")
                self.assertRegex(before, rf"^; after flatten\n(.|\n)* 2  q%\d+: u32 = div gid.x, {divisor}:u32\n")
                self.assertNotIn("div ", after)
                self.assertIn(result, after)

    def test_each_run_of_each_pass(self):
        heads = re.findall(r"^; after (.*)", self.emit("cpu:after=all"), re.MULTILINE)
        self.assertEqual(self.emit("ptx:wide,after=hoist"), self.kvm("emit", "k.kasm", "--target=ptx:wide", "--after=hoist").out)
        self.assertEqual((heads[0], heads[-1], heads.count("simplify")), ("inline", "steps", 2))

    def test_every_target_skips_passes(self):
        self.environment.update(KVM_SKIP_PASSES="hoist,divisions")
        self.assertIn("div.u32", self.emit("ptx"))
        self.write_division(8)
        self.assertIn("= div ", self.emit("cpu"))
        self.assertIn("; after divisions, which did not run here", self.emit("spirv:after=divisions"))

    def test_an_unknown_pass_is_refused(self):
        self.refused("emit", "k.kasm", "--target=cpu", "--after=lockstep", says=["no pass 'lockstep'", "hoist"])
        for names, says in {"hoist,swep": ["'swep', which is no pass", "sweep"], "checks": "can do without"}.items():
            self.environment.update(KVM_SKIP_PASSES=names)
            self.refused("emit", "k.kasm", "--target=ptx", says=says)
            self.refused("k.kasm", "--threads=1", "y=0", says=says)

    def test_a_bad_number_in_the_environment_is_refused(self):
        for name, value in ("KVM_CHECK_PASSES", "no"), ("KVM_NATIVE_AFTER", "-1"), ("KVM_NATIVE_AFTER", "1k"):
            self.environment[name] = value
            self.refused("k.kasm", "--threads=1", "y=0", "--device=cpu", says=f"{name} is '{value}'")
            del self.environment[name]


if __name__ == "__main__":
    unittest.main()
