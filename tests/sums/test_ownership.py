"""Which sums are plain updates. Those need no scratch, so they run where the memory limit leaves none."""

import unittest

import kvmrt
import numpy as np

# The body of a kernel with (y: out f32[,], n: u32), and its threads.
OWNED = [
    ("y[gid.x, 0] += 1", 4),
    ("y[1, i32(gid.x) + 1] += 1", 4),
    ("y[gid.y, gid.x] += 1", (4, 2)),
    ("y[gid.x, 0] += 1\ny[gid.x, 1] += 1", 4),
    ("y[0, 3 * gid.x] += 1\ny[0, gid.x * 3 + 2] += 1", 4),
    ("for k in 0, n\ny[gid.x, k + 1] += 1\nend", 4),
    ("add_one(y, gid.x, 2)", 4),
]
SHARED = [
    ("y[gid.x, 0] += 1", (4, 2)),
    ("y[gid.x, 0] += 1\ny[gid.x, n - 2] += 1", 4),
    ("y[gid.x, 0] += 1\ny[gid.x + 1, 1] += 1", 4),
    ("y[gid.x, 0] += 1\ny[0, gid.x] += 1", 4),
    ("y[0, 3 * gid.x] += 1\ny[0, 3 * gid.x + 3] += 1", 4),
    ("y[0, 2 * gid.x] += 1\ny[0, 3 * gid.x + 1] += 1", 4),
    ("y[0, gid.x * 0] += 1", 4),
    ("y[0, gid.x * 0x80000000 * 2] += 1", 4),
    ("y[0, gid.x // 2] += 1", 4),
    ("for k in 0, n\ny[gid.x, 0] += 1\nend", 4),
    ("for k in 0, n\ny[gid.x, k // 2] += 1\nend", 4),
    ("for j in 0, n\nfor k in 0, n\ny[gid.x, k] += 1\nend\nend", 4),
    ("for k in 0, n\ny[gid.x, k] += 1\ny[gid.x, k + 1] += 1\nend", 4),
    ("for k in 0, n\ny[gid.x, k] += 1\nend\nfor j in 0, n\ny[gid.x, j] += 1\nend", 4),
    ("for k in 0, n\nadd_one(y, gid.x, 2)\nend", 4),
    ("i = gid.x\nif n > 0\ni = 0\nend\ny[i, 0] += 1", 4),
]


def run(body, threads):
    source = f"""
        func add_one(y: out f32[,], i: u32, j: u32)
            y[i, j] += 1
        end
        kernel probe(y: out f32[,], n: u32)
            {body}
        end"""
    y = np.zeros((16, 16), np.float32)
    kvmrt.VM(device="cpu:interp", max_memory=1).assemble(source).probe(y, 2, threads=threads)
    return y


class Ownership(unittest.TestCase):
    def test_one_term_for_each_scalar_needs_no_scratch(self):
        for body, threads in OWNED:
            with self.subTest(body):
                self.assertEqual(run(body, threads).max(), 1)

    def test_terms_that_may_meet_go_through_the_accumulator(self):
        for body, threads in SHARED:
            with self.subTest(body), self.assertRaisesRegex(MemoryError, "scratch"):
                run(body, threads)


if __name__ == "__main__":
    unittest.main()
