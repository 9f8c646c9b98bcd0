"""What a user of Taichi, Warp or NumPy would write gets an error at its place in Python, with the fix."""

import runpy
import tempfile
import textwrap
import traceback
import unittest
from pathlib import Path

import kvmrt as k
import numpy as np

PRELUDE = """
import itertools, math, random
import kvmrt as k
import numpy as np

PAIRS, STEPS, BIG, TABLE = ((0, 1), (1, 0)), 0, np.zeros(100_000, np.float32), np.zeros(4, np.float32)

def plain(x):
    return x

@k.func
def twice(x):
    return 2 * x, x

@k.kernel
def other():
    pass
"""
HEAD = "@k.kernel\ndef f(x: k.Array[k.f32], m: k.Array2[k.f32], d: k.Array[k.f64], n: int):\n    i = k.index()\n"

# The kernel's lines, with $ where the error must point; part of the message; part of the hint.
BODIES = [
    # From Taichi.
    ("for j in $x:\n    x[j] = 0", "cannot go over it", "i = k.index(), and call it with over=x.shape"),
    ("for a, b in $k.ndrange(4, 4):\n    pass", "no attribute 'ndrange'", "over=(rows, columns)"),
    ("for j in $k.static(range(3)):\n    pass", "no attribute 'static'", "leave it out"),
    ("v = $k.Vector([1.0, 2.0])", "no attribute 'Vector'", "k.vec(x, y, z)"),
    ("x[i] = $k.vec(x[0], x[1]).norm()", "no attribute 'norm'", "k.length(v)"),
    ("x[i] = $k.cast(n, k.f32)", "no attribute 'cast'", "k.f32(x)"),
    ("x[i] = $k.random()", "no attribute 'random'", "k.rand.f32(state)"),
    ("$return x[0]", "returns nothing", "out[0] = "),
    ("x[$None] = 1", "is None", "x[0]"),
    ("s = 0\ns += $x[i]", "i32", "'s = 0.0' on line 21"),
    ("$TABLE[i] = 1", "read-only", "as an argument"),
    ("x[i] = $BIG[i]", "too many to capture", "as an argument"),
    ("if n > 0:\n    t = 1.0\nx[i] = $t", "before it is assigned", "outside any if"),
    ("if n > 0:\n    t = x[0]\nx[i] = $t", "assigned", ""),
    ("total = 0.0\nk.atomic.add($total, x[i])", "element of an array", "a[i]"),
    # From Warp and CUDA.
    ("j = $k.tid()", "no attribute 'tid'", "k.index()"),
    ("$k.atomic_add(x, i, 1.0)", "no attribute 'atomic_add'", "a[i] += v"),
    ("v = $k.vec3(1, 2, 3)", "no attribute 'vec3'", "k.f32x3"),
    ("a, b = $k.index()", "gives 1 index", "over=(rows, columns)"),
    ("x[i] = $x[i, 0]", "has 1 axis", "k.Array2"),
    ("x[i] = $d[i]", "f64", "k.f32("),
    ("x[i] = k.gid.x + $n", "'k.gid.x' is u32", "k.i32(k.gid.x)"),
    ("x[i] = x[$n / 2]", "f32", "//"),
    ("if i < n:\n    $k.barrier()", "barrier", ""),
    ("t = k.shared(k.f32, $n)", "must be a constant", "a global"),
    ("$other()", "cannot call a kernel", "@k.func"),
    ("v = k.vec(0, 0)\nv += $k.vec(x[0], x[1])", "i32x2", "start it as a float, with k.f32(...) on line 21"),
    ("t = k.local(int, 2)\n$t[0] *= 0.5", "gives a float", "'a = k.i32(a * b)'"),
    ("s = 0.0\ns += d[i]\nx[i] = $s", "f64", "k.f32(s)"),
    ("s: float = 0.0\ns += $d[i]", "f64", "k.f64"),
    # From NumPy and Python.
    ("x[i] = 2 * $x", "whole array", "x[i]"),
    ("$x += 1", "whole array", "x[i]"),
    ("x[$1:] = 0", "slice", "one element"),
    ("x[i] = $np.sum(x)", "cannot be called", "total[0] += x[i]"),
    ("x[i] = $x.sum()", "no attribute 'sum'", "in a loop"),
    ("t = $np.zeros(3)", "cannot be called", "k.local"),
    ("t = $[0.0] * 8", "longer tuple or list", "k.local"),
    ("t = (k.vec(x[0], x[1]), x[2])\nx[i] = $t[n]", "scalars, or vectors of one length", "with a constant"),
    ("t = [k.eye(2) * n, k.eye(2)]\nx[i] = $t[n][0, 0]", "scalars, or vectors of one length", "k.local"),
    ("t = [n, n, n, n, n]\nx[i] = $t[n]", "has 5 items", "k.local"),
    ("x[i] = $np.random.rand()", "cannot be called", "k.rand.seed"),
    ("x[i] = $random.random()", "cannot be called", "k.rand.seed"),
    ("x[i] = $plain(x[i])", "plain Python function", "@k.func"),
    ("x[i] = $twice(x[i])", "gives 2 values", "a, b = "),
    ("x[i] = $twice(1, 2)", "too many", "takes (x)"),
    ("x[i] = $sqrt(x[i])", "not defined", "k.sqrt"),
    ("x[i] = $STEP", "not defined", "'STEPS'"),
    ("$STEPS += 1", "before it is assigned", "use an array"),
    ("$global STEPS", "global", "to an array"),
    ("$try:\n    pass\nfinally:\n    pass", "try", "with if"),
    ("if n in $x:\n    pass", "cannot go over it", "range(len(x))"),
    ("if $k.vec(x[0], x[1]) > 0:\n    pass", "bool", "all"),
    ("x[i] = $max(x)", "two or more", "k.atomic.max(out[0], x[i])"),
    ("print($'%d' % n)", "only be printed", 'print(f"'),
    ("for j in reversed(range($n)):\n    pass", "must be a constant", "range(n - 1, -1, -1)"),
    ("$x[i] == 0", "not used", "one ="),
    ("assert $(n > 0, 'empty')", "always true", "brackets"),
    ("print(x[i], $end='')", "one whole line", "sep="),
    # Tuples and lists.
    ("t = [x[j] for j in range($n)]", "must be a constant", "for i in range(n)"),
    ("t = [j for j in range(3) if $x[j] > 0]", "number of items", "if condition else"),
    ("t = $(x[j] for j in range(3))", "a generator", "write a list"),
    ("t = $zip((1, 2), (3, 4))", "only in a for", "list(zip("),
    ("for a in $zip((1, 2), (3,), strict=True):\n    pass", "ValueError", ""),
    ("for $a, b in ((1, 2), (3, 4, 5)):\n    pass", "3 values, not 2", "a name for each"),
    ("for a in $k.vec(n, n):\n    pass", "cannot go over it", "index it"),
    ("for a in $np.ndindex(1000, 1000, 1000):\n    pass", "more than 1,024", "range(n)"),
    ("for a in $itertools.product((0, 1), repeat=99):\n    pass", "more than 1,024", "range(n)"),
    ("x[i] = sum(j for j in $range(10**30))", "more than 1,024", "range(n)"),
    ("for a in np.ndindex(32, 32):\n    for b in $(0, 1):\n        pass", "with the loops around it", "range(n)"),
    ("t = [n, n]\nfor a in $t:\n    t[1] = 0", "changed inside", "range(len(t))"),
    ("for $v in (k.vec(n, n), k.vec(i, i)):\n    v.x = 0", "would be lost", "another name"),
    ("for a in (1, 2):\n    if n > a:\n        continue\n    b = a\nx[i] = $b", "before it is assigned", "outside"),
    ("for a in (1, 0.5):\n    b = $a * n\n    x[i] = b", "i32", "float"),
    ("x[i] = sum(a * a for a in ($k.atomic.add(x[0], 1), 2))", "has an effect", "line of its own"),
    ("x[i] = sum($k.atomic.add(x[0], 1) * a for a in (1, x[0]))", "has an effect", "line of its own"),
    ("x[i] = ($k.atomic.add(x[0], 1), 2)[1]", "has an effect", "line of its own"),
    ("x[i] = ($k.atomic.add(x[0], 1), 2) < (n, n)", "has an effect", "line of its own"),
    ("x[i] = $sum(k.vec(n, n))", "a tuple or a list", "sum([v.x, v.y])"),
    ("x[i] = $min([])", "empty", ""),
    ("x[i] = $min((n, i), key=abs)", "only the items", "(key, item)"),
    ("t = $min((n, i), (n, i, 1))", "of one length", "with <"),
    ("x[i] = $(n, i) == [n, i]", "with a list", "tuple("),
    ("print($(n, i) == 0)", "with a number", "k.vec((n, i))"),
    ("t = $PAIRS[i] + PAIRS[n]", "longer tuple or list", "k.vec(PAIRS[i])"),
    ("t = [n, n]\nt[0] = 1\n$t += [1, 2]", "longer tuple or list", "k.vec(t)"),
    ("t = [n, n]\nu = $t\nu[0] = 1", "two names", "list(t)"),
    ("t = [n, n]\nu = $t\nt[0] = 1", "two names", "list(t)"),
    ("a, b = $min((x[0], j) for j in range(128))", "more than 255", "in a loop"),
    ("for a in (1, 2):\n    t = $k.local(int, 2)", "inside a loop", "in front"),
    ("x[i] = $np.hypot(k.vec(n, n), k.vec(n, n, n))", "of one shape", "v.xy"),
]
DEFINITIONS = [
    (
        "@k.func\n$def g(a):\n    if a:\n        return a\n" + HEAD + "    x[i] = g(n)",
        "'g' can reach its end",
        "return",
    ),
    (
        "@k.func\ndef g($v):\n    v.x = 0\n" + HEAD + "    v = k.vec(x[0], x[1])\n    g(v)",
        "is a copy",
        "v = g(...)",
    ),
    (
        "@k.func\ndef g(t):\n    t[0] = 0\n    return t[1]\n" + HEAD + "    t = [n, n]\n    x[i] = g($t)",
        "two names",
        "list(t)",
    ),
    ("@k.kernel\ndef f($x, m, d, n):\n    pass", "needs a type", "x: k.Array[k.f32]"),
    ("@k.kernel\ndef f(x: $np.ndarray, m, d, n):\n    pass", "not a type", "k.Array[k.f32]"),
    ("@k.kernel\ndef f(x: $k.Array, m, d, n):\n    pass", "its elements", "k.Array[k.f32]"),
    ("@k.kernel\ndef f($self, m, d, n):\n    pass", "needs a type", "no method"),
    ("@k.kernel\ndef f(x: k.Array[k.f32]) -> $float:\n    return x[0]", "returns nothing", "to an array"),
    ("@k.func\ndef g(n):\n    return n * $g(n - 1)\n" + HEAD + "    x[i] = g(n)", "calls itself", "a loop"),
]


class Mistakes(unittest.TestCase):
    def check(self, marked, message, hint, kind=k.ModuleError):
        before, after = (PRELUDE + marked).split("$")
        lines = before.split("\n")
        with self.subTest(marked.removeprefix(HEAD)), tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "user.py")
            path.write_text(before + after)
            arguments = np.zeros(4, np.float32), np.zeros((4, 4), np.float32), np.zeros(4), 4
            try:
                runpy.run_path(str(path))["f"](*arguments, over=4)
                self.fail("it ran")
            except kind as error:
                self.assertEqual(error.location, k.Location(str(path), len(lines), len(lines[-1]) + 1), error)
                self.assertIn(message, error.message, error)
                self.assertIn(hint, error.hint, error)
                self.assertIn(lines[-1] + after.split("\n")[0], str(error))
                self.assertNotIn("<memory>", str(error))
                # This test's frame, and the kernel's call.
                self.assertEqual(len(traceback.extract_tb(error.__traceback__)), 2)

    def test_in_a_body(self):
        for body, message, hint in BODIES:
            self.check(HEAD + textwrap.indent(body, "    "), message, hint)

    def test_in_a_definition(self):
        for text, message, hint in DEFINITIONS:
            self.check(text, message, hint)

    def test_as_it_runs(self):
        self.check(HEAD + "    x[i] = $x[i - 1]", "x[-1] is out of bounds", "len(a) - 1", k.Trap)
        self.check(HEAD + "    x[i] = 1 + (2 *\n        $m[i, n])", "is out of bounds", "", k.Trap)

    def test_in_what_is_written_out(self):
        self.check(HEAD + "    for a in (0, 9):\n        x[0] = $m[0, a]", "m[0, 9] is out of bounds", "", k.Trap)
        self.check(HEAD + "    for a in (1, $m[0, n]):\n        x[0] = a", "m[0, 4] is out of bounds", "", k.Trap)
        self.check(HEAD + "    x[i] = sum(1 + $m[0, a] for a in (0, n))", "m[0, 4] is out of bounds", "", k.Trap)
        self.check(HEAD + "    x[i] = sum(1 + a for a in (0, $m[0, n]))", "m[0, 4] is out of bounds", "", k.Trap)

    def test_a_trap_spells_a_name_as_python_does(self):
        self.check(HEAD + "    a, b = PAIRS[n - 4]\n    x[i] = $PAIRS[n][a]", "PAIRS[4, 0] is out", "", k.Trap)
        self.check(HEAD + "    x[i] = PAIRS[n - 4][n - 4]\n    a, b = $PAIRS[n]", "PAIRS[4] is out", "", k.Trap)
        self.check(HEAD + "    lane = k.local(int, 2)\n    x[i] = $lane[n]", "lane[4] is out", "", k.Trap)

    def test_negative_power(self):
        self.check(HEAD + "    x[i] = $2 ** -n", "to the power -4", "", k.Trap)

    def test_outside_a_kernel(self):
        self.assertRaisesRegex(AttributeError, "k.Array", getattr, k, "field")
        self.assertRaisesRegex(AttributeError, "nothing needs to be set up", getattr, k, "init")
        self.assertRaisesRegex(TypeError, "only a kernel or a func can call it", k.func(lambda: 1))
        self.assertRaisesRegex(TypeError, "directly above a def", k.kernel, 256)


if __name__ == "__main__":
    unittest.main()
