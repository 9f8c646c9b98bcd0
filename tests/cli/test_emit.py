"""kvm emit: choosing the kernel, the target and the output."""

import os
import pty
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


if __name__ == "__main__":
    unittest.main()
