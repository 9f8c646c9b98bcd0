"""with k.check() and with k.compare()."""

import contextlib
import inspect
import io
import os
import threading
import unittest
import warnings

import kvmrt as k
import numpy as np

GPU = "cuda" if os.environ.get("KVM_HAS_CUDA") else None
SOURCE = """
kernel shift(x: inout f32[])
    x[gid.x] = x[(gid.x + 1) % len(x)]
end
kernel root(x: inout f32[])
    x[gid.x] = sqrt(x[gid.x])
end
kernel tickets(next: inout u32[], y: out u32[]) block 32
    y[gid.x] = atomic.add(next[0], 1)
end
host twice(a: inout f32[], b: inout f32[]) -> (u32, f32[])
    launch root(a) threads len(a)
    launch root(b) threads len(b)
    print "{}", a[0]
    return len(a), a
end
"""


@k.kernel(block=64)
def mirror(x: k.Array[k.f32]):
    tile = k.shared(k.f32, 64)
    tile[k.lid.x] = x[k.gid.x]
    x[k.gid.x] = tile[63 - k.lid.x]


def line_of(text):
    lines, first = inspect.getsourcelines(mirror.__wrapped__)
    return first + next(number for number, line in enumerate(lines) if text in line)


class Check(unittest.TestCase):
    module = k.assemble(SOURCE)

    def test_a_race_names_both_python_lines(self):
        with self.assertRaises(k.Trap) as caught, k.check():
            mirror(np.zeros(64, np.float32), threads=64)
        self.assertEqual(caught.exception.location.line, line_of("63 -"))
        self.assertRegex(
            caught.exception.message, rf"race on shared tile\[63\].*checking.py:{line_of('tile[k.lid.x] =')}:"
        )
        self.assertIn("put a k.barrier() between the two", str(caught.exception))

    def test_each_check_can_be_taken_alone(self):
        for name, found, missed in ("races", "shift", "root"), ("nan", "root", "shift"):
            with k.check(name):
                self.module[missed](-np.ones(4, np.float32), threads=4)
                self.assertRaises(k.Trap, self.module[found], -np.ones(4, np.float32), threads=4)
        with self.assertRaisesRegex(ValueError, "'races' or 'nan'"), k.check("race"):
            pass

    def test_a_call_on_arrays_raises_at_once_whatever_their_device(self):
        x = k.array([4.0, 9.0], GPU)
        module = k.assemble(SOURCE, device=GPU)
        module.root(x, threads=2)
        with k.check():
            module.root(x, threads=2)
            self.assertRaisesRegex(k.Trap, r"sqrt\(-4.0\)", module.root, k.array([-4.0], GPU), threads=1)
        self.assertEqual(x.tolist(), np.sqrt(np.float32([2, 3])).tolist())

    def test_the_gradient_of_checked_calls_is_checked(self):
        module = k.assemble("kernel norm(x: in f32[], y: out f32[])\n    y[0] = sqrt(x[0] * x[0])\nend\n")
        x, y = k.array([3.0]), k.zeros(1)
        with k.check(), k.Tape() as tape:
            module.norm(x, y, threads=1)
        self.assertEqual(tape.gradient(y, x).tolist(), [1])
        self.assertRaisesRegex(k.Trap, "NaN", lambda: tape.gradient([(y, np.nan)], x).numpy())

    def test_a_host_function_is_checked_under_a_tape(self):
        module = k.assemble("host main(x: inout f32[])\n    x[0] = max(exp(log(x[1])), 0.0) + 3 * log(x[0])\nend\n")
        x = k.array([2.0, -1.0])
        with k.check(), k.Tape() as tape:
            module.main(x)
        self.assertEqual(tape.gradient([(x, np.float32([1, 0]))], x).tolist(), [1.5, 0])
        with self.assertRaisesRegex(k.Trap, r"log\(-2.0\) makes a NaN, which is stored in x\[0\]"), k.check(), k.Tape():
            module.main(k.array([-2.0, 1.0]))

    def test_a_gradient_is_checked_inside_the_block_alone(self):
        module = k.assemble("kernel norm(x: in f32[], y: out f32[])\n    y[0] = sqrt(x[0] * sin(x[0]))\nend\n")
        x, y = k.zeros(1), k.zeros(1)
        with k.Tape() as tape:
            module.norm(x, y, threads=1)
        with self.assertRaisesRegex(k.Trap, r"(?s):2:.* makes a NaN.*norm_backward"), k.check():
            tape.gradient(y, x)
        self.assertTrue(np.isnan(tape.gradient(y, x).numpy()).all())

    def test_it_ends_with_the_block_and_leaves_other_threads_alone(self):
        x, y = -np.ones(1, np.float32), -np.ones(1, np.float32)
        with k.check():
            other = threading.Thread(target=self.module.root, args=[x], kwargs={"threads": 1})
            other.start()
            other.join()
        self.module.root(y, threads=1)
        self.assertTrue(np.isnan([x, y]).all())


class Compare(unittest.TestCase):
    module = k.assemble(SOURCE, device="cpu")

    def setUp(self):
        self.enterContext(warnings.catch_warnings())
        warnings.filterwarnings("ignore", "cpu:native is left out")  # in a build without LLVM

    def test_the_caller_sees_one_run(self):
        for make in np.float32, k.array:
            x, printed = make([16.0, -1.0]), io.StringIO()
            with contextlib.redirect_stdout(printed), k.compare() as agreed:
                count, same = self.module.twice(x, x)
            np.testing.assert_array_equal(x, [2, np.nan])
            self.assertEqual((count, same is x, printed.getvalue()), (2, True, "2.0\n"))
            self.assertIn("cpu:interp", agreed)

    @unittest.skipUnless(GPU, "the stand-in for CUDA runs threads in another order")
    def test_a_difference_is_named_and_the_first_run_stays(self):
        counter, y = k.zeros(1, k.u32), k.zeros(32, k.u32)
        with self.assertRaisesRegex(k.Mismatch, r"tickets\(\) and its repeat on cuda differ in y\[0\]"), k.compare(GPU):
            self.module.tickets(counter, y, threads=32)
        self.assertEqual((counter.tolist(), y.tolist()), ([32], list(range(32))))

    def test_a_tape_would_record_the_repeats(self):
        x = k.array([4.0])
        with self.assertRaisesRegex(RuntimeError, "a Tape is recording"), k.Tape(), k.compare():
            self.module.root(x, threads=1)

    def test_a_named_device_must_run_and_a_check_still_applies(self):
        with self.assertRaisesRegex(ValueError, "nowhere"), k.compare("nowhere"):
            self.module.root(np.ones(1, np.float32), threads=1)
        with self.assertRaisesRegex(k.Trap, "a race on x"), k.check(), k.compare():
            self.module.shift(np.ones(4, np.float32), threads=4)


if __name__ == "__main__":
    unittest.main()
