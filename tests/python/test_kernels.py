"""Kernels that are written in Python."""

import contextlib
import inspect
import io
import math
import multiprocessing
import pickle
import runpy
import subprocess
import sys
import tempfile
import textwrap
import types
import unittest
from pathlib import Path

import kvmrt as k
import numpy as np

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
Floats, Doubles, Ints = k.Array[k.f32], k.Array[k.f64], k.Array[k.i32]
GAIN = 2


def floats(*values):
    return np.array(values, np.float32)


def printed(kernel, *arguments):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        kernel(*arguments, over=1)
    return out.getvalue()


def from_file(case, text, name="user.py"):
    folder = tempfile.TemporaryDirectory()
    case.addCleanup(folder.cleanup)
    path = Path(folder.name, name)
    path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
    return path, runpy.run_path(str(path))


@k.kernel
def scale(x: Floats, y: Floats, offset: float = 0.0):
    """Scales by GAIN."""
    i = k.index()
    y[i] = GAIN * x[i] + offset


def scaled(offset=0.0):
    y = floats(0)
    scale(floats(3), y, offset=offset, over=1)
    return y[0]


class Launching(unittest.TestCase):
    def test_over_two_axes(self):
        @k.kernel
        def blur(src: k.Array2[k.f32], dst: k.Array2[k.f32], gain: float):
            i, j = k.index()
            dst[i, j] = gain * (src[i, max(j - 1, 0)] + src[i, j])

        src = np.arange(37 * 50, dtype=np.float32).reshape(37, 50)
        dst = np.zeros_like(src)
        blur(src, dst, 0.5, over=src.shape)
        np.testing.assert_array_equal(dst, 0.5 * (src[:, np.maximum(np.arange(50) - 1, 0)] + src))

    def test_the_index_is_a_tuple_with_the_last_axis_fastest(self):
        @k.kernel
        def places(a: k.Array3[k.i32x3], x: k.Array3[k.u32]):
            at = k.index()
            a[at] = at
            x[at[0], at[1], at[-1]] = k.gid.x

        a, x = np.zeros((2, 3, 5, 3), np.int32), np.zeros((2, 3, 5), np.uint32)
        places(a, x, over=np.array(x.shape))
        np.testing.assert_array_equal(a, np.moveaxis(np.indices(x.shape), 0, -1))
        np.testing.assert_array_equal(x, a[..., 2])
        self.assertEqual(k.module(places).places.block, (32, 4, 2))

    def test_threads_blocks_and_cover(self):
        @k.kernel(block=8)
        def count(n: Ints):
            n[0] += 1

        for grid, expected in ({"threads": 5}, 5), ({"blocks": 2}, 16), ({"cover": 9}, 16), ({"over": (0,)}, 0):
            n = np.zeros(1, np.int32)
            count(n, **grid)
            self.assertEqual(n[0], expected)

    def test_bad_launches(self):
        x, y = floats(1), floats(0)
        for grid, kind, text in (
            ({}, TypeError, "needs over=n"),
            ({"over": 1, "threads": 1}, TypeError, "only one of"),
            ({"over": 1.0}, TypeError, "takes an integer"),
            ({"over": x}, TypeError, "such as a shape"),
            ({"over": -1}, ValueError, "from 0 to"),
            ({"over": 2**31 + 1}, ValueError, "from 0 to"),
            ({"over": (1, 1, 1, 1)}, ValueError, "1 to 3 axes"),
        ):
            self.assertRaisesRegex(kind, text, scale, x, y, **grid)

    def test_access_is_inferred_through_funcs(self):
        @k.func
        def put(target, i, value):
            target[i] = value

        @k.kernel
        def uses(read: Floats, written: Floats, both: Floats, sized: Floats, raised: Ints):
            put(written, 0, read[0] * len(sized))
            both[0] *= 2
            k.atomic.max(raised[0], 3)

        accesses = [parameter.access for parameter in k.module(uses).uses.parameters]
        self.assertEqual(accesses, ["in", "out", "inout", "in", "inout"])

    def test_a_stated_device(self):
        @k.kernel(device="nowhere")
        def lost():
            pass

        self.assertRaisesRegex(ValueError, "no device is called 'nowhere'", lost, over=1)

    def test_queued_calls(self):
        x, y = k.array([1.0, 2.0]), k.zeros(2)
        scale(x, y, over=2)
        self.assertEqual(y.tolist(), [2, 4])
        scale(x, y, over=3)
        line = inspect.currentframe().f_lineno - 1
        with self.assertRaises(k.Trap) as caught:
            y.numpy()
        self.assertEqual(caught.exception.source_line, "    y[i] = GAIN * x[i] + offset")
        self.assertEqual(caught.exception.launched_at, k.Location(__file__, line, 0))

    def test_a_forked_child(self):
        self.assertEqual(scaled(), 6)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            self.assertEqual(pool.apply(scaled), 6)


class Meaning(unittest.TestCase):
    def test_division_is_pythons(self):
        @k.kernel
        def divide(a: int, b: int, x: float):
            print(a / b, a // b, a % b, x // b, x % b, int(x), math.floor(x), round(x))

        self.assertEqual(printed(divide, -7, 2, -2.5), "-3.5 -4 1 -2.0 1.5 -2 -3 -2\n")

    def test_no_literal_is_narrowed(self):
        weights = 0.1, 0.2, 0.3, 0.4, 0.5

        @k.func
        def times(a, b):
            return a * b

        @k.kernel
        def exact(x: Doubles, i: int):
            tenth = 0.1
            x[0] *= tenth
            x[1] *= 0.1 + 0.2
            x[2] = times(x[2], 1 / 3)
            x[3] *= times(0.1, 0.1) * k.sqrt(2.0) * np.pi
            x[4] *= weights[i]
            x[5] = k.dot(k.vec(0.1, 0.7), k.vec(x[5], 0))
            x[6] *= 0.1 if i > 0 else 0.2

        x = np.ones(7)
        exact(x, 2, over=1)
        self.assertEqual(x.tolist(), [0.1, 0.1 + 0.2, 1 / 3, 0.1 * 0.1 * math.sqrt(2) * math.pi, 0.3, 0.1, 0.1])

    def test_a_float_between_two_f32_rounds_as_in_numpy(self):
        ties = 1 + 2**-24, 1 + 3 * 2**-24, 2**-150, 1e300 * 1e300, -0.0

        @k.kernel
        def store(x: Floats):
            x[0], x[1], x[2], x[3], x[4] = ties

        x = floats(9, 9, 9, 9, 9)
        store(x, over=1)
        self.assertEqual(x.tobytes(), floats(*ties).tobytes())

    def test_a_counter_lives_on_and_can_be_assigned(self):
        @k.kernel
        def count(n: int):
            for i in range(n):
                if i * i > 10:
                    break
            total = 0
            for j in range(3):
                j *= 10
                for j in range(j, j + 2):  # noqa: B020
                    total += j
            print(i, j, total)

        self.assertEqual(printed(count, 100), "4 21 63\n")

    def test_tuples(self):
        @k.func
        def step(pair, by=1):
            whole, part = pair
            return whole + by, part / 2

        @k.kernel
        def tuples(a: k.Array2[k.f32], n: int):
            pair = (n, 1.0)
            for _ in range(2):
                pair = step(pair, by=n)
            _, _ = pair
            (x, y), z = k.vec(*pair), a.shape[-1]
            x, y = y, x
            print(pair, x, y, z, a.shape, a.ndim, len(a))

        self.assertEqual(printed(tuples, np.zeros((2, 5), np.float32), 3), "(9, 0.25) 0.25 9.0 5 (2, 5) 2 2\n")

    def test_a_list_of_vectors_is_indexed_by_its_items(self):
        @k.kernel
        def weights(n: int, fx: k.f32x2):
            linear = [1 - fx, fx]
            cells = [k.vec(n, 2, 3), k.vec(4, 5, n), k.vec(7, n, 9)]
            print(linear[n], cells[n], cells[n + 1][n])
            changed = [fx, fx]
            changed[n] = k.vec(5, 6)
            print(changed[0], changed[1])

        self.assertEqual(printed(weights, 1, (0.25, 0.5)), "[0.25, 0.5] [4, 5, 1] 1\n[0.25, 0.5] [5.0, 6.0]\n")

    def test_one_result_of_several(self):
        @k.func
        def both(x: k.f64, a):
            return x * len(a), a[0]

        @k.kernel
        def pick(a: Floats, n: int):
            print(both(0.1, a)[0], both(0, a)[-1] if n > 0 else a[9], divmod(n, 2)[1], k.rand.u32(k.rand.seed(1, 2))[0])

        self.assertEqual(printed(pick, floats(5), 7), "0.1 5.0 1 1778173441\n")

    def test_a_length_never_wraps(self):
        @k.func
        def width(a):
            return a.shape[1]

        @k.kernel
        def measure(a: k.Array2[k.u8]):
            print(width(a))

        self.assertEqual(printed(measure, np.zeros((0, 2**31 - 1), np.uint8)), "2147483647\n")
        self.assertRaisesRegex(k.Trap, "too long for the i32", printed, measure, np.zeros((0, 2**31), np.uint8))

    def test_known_conditions_choose_what_is_translated(self):
        mode = "square"

        @k.func
        def apply(f, x, bias=None):
            return f(x) if bias is None else f(x) + bias

        @k.func
        def shape(x):
            if mode == "square":
                return x * x
            return undefined(x)  # noqa: F821

        @k.kernel
        def choose(x: float):
            print(apply(shape, x), apply(k.sqrt, x, x))

        self.assertEqual(printed(choose, 4), "16.0 6.0\n")

    def test_shared_memory_warps_and_blocks(self):
        size = 64

        @k.kernel(block=size)
        def turn(x: Ints, sums: k.Array[k.i32x2]):
            tile = k.shared(k.i32, size)
            own = k.local(int, 2)
            tile[k.lid.x] = x[k.gid.x]
            k.barrier()
            own[k.warp] = tile[size - 1 - k.lid.x]
            x[k.gid.x] = own[0] + own[1]
            sums[k.gid.x] = k.vec(k.warp.add(1), k.block.add(k.warp.shfl(own[k.warp], 0)))

        x, sums = np.arange(size, dtype=np.int32), np.zeros((size, 2), np.int32)
        turn(x, sums, over=size)
        self.assertEqual(x.tolist(), list(range(size))[::-1])
        self.assertEqual(sums.tolist(), [[32, 32 * (63 + 31)]] * size)

    def test_constants_as_python_spells_them(self):
        @k.kernel
        def spell(n: int):
            print(
                f"{min(n, float('inf'))} {n * math.comb(5, 2):>4} {k.not_(n)} {k.not_(n > 9)} {k.or_(n, 8)} {np.e:.2f}"
            )

        self.assertEqual(printed(spell, 3), "3.0   30 -4 true 11 2.72\n")

    def test_random_numbers(self):
        @k.kernel
        def draw():
            first, state = k.rand.u32(k.rand.seed(1, 2))
            second, state = k.rand.u32(state)
            print(first, second, f"{k.bits.u32(1.0):x}")

        self.assertEqual(printed(draw), "1778173441 3142048548 3f800000\n")

    def test_vectors_and_matrices(self):
        turn = np.array([[0, -1, 0], [1, 0, 0], [0, 0, 1]], np.float32)

        @k.kernel
        def move(m: k.Array[k.f32x3x3], v: k.Array[k.f32x3], shift: k.f32x3 = (1, 2, 3)):
            i = k.index()
            w = [0.0, 0.0, 0.0]
            w[2] = k.det(m[i])
            v[i] = turn @ m[i].T @ v[i] + shift + w + k.f32x3(1)
            m[i][0, 1] += v[i].zyx[0]

        m, v = np.arange(18, dtype=np.float32).reshape(2, 3, 3) ** 2, floats([1, 2, 3], [4, 5, 6])
        moved = np.einsum("ab,ncb,nc->na", turn, m, v) + (2, 3, 4) + np.outer(np.linalg.det(m).round(), (0, 0, 1))
        corner = m[:, 0, 1] + moved[:, 2]
        move(m, v, over=2)
        np.testing.assert_array_equal(v, moved)
        np.testing.assert_array_equal(m[:, 0, 1], corner)

    def test_a_matrix_by_value(self):
        @k.kernel
        def turn(m: k.f32x2x2, v: k.f32x2):
            print(m @ v)

        self.assertEqual(printed(turn, [[0, -1], [1, 0]], floats(1, 2)), "[-2.0, 1.0]\n")

    def test_linear_algebra(self):
        @k.kernel
        def singular(m: k.Array[k.f64x3x3], values: k.Array[k.f64x3]):
            _, s, _ = k.svd(m[k.index()])
            values[k.index()] = abs(s)

        m, values = np.random.default_rng(1).normal(size=(4, 3, 3)), np.zeros((4, 3))
        singular(m, values, over=4)
        np.testing.assert_allclose(values, np.linalg.svd(m)[1], 1e-12)

    def test_functions_of_math_and_numpy(self):
        function = None

        @k.kernel
        def one(x: Doubles, y: Doubles):
            y[k.index()] = k.f64(function(x[k.index()]))

        @k.kernel
        def two(x: Doubles, y: Doubles):
            y[k.index()] = function(x[k.index()], y[k.index()])

        x = np.array([0, 1e-300, -1e-9, 0.3, -0.9, 1, -2.5, 30, 710, -710, 1e200, np.inf, -np.inf, np.nan])
        names = "sqrt exp exp2 expm1 log log2 log10 log1p sin arcsin arctan tanh sinh cosh arcsinh arccosh arctanh cbrt"
        names += " fabs abs floor rint degrees radians isnan isfinite square reciprocal"
        for name in [*names.split(), "hypot", "fmod", "arctan2", "minimum", "maximum", "fmin", "mod", "copysign"]:
            function = getattr(np, name)
            a, b = (x, x.copy()) if function.nin == 1 else (grid.flatten() for grid in np.meshgrid(x, x))
            with self.subTest(name), np.errstate(all="ignore"):
                expected = function(*(a, b)[: function.nin])
                (one if function.nin == 1 else two)(a, b, over=len(a))
                np.testing.assert_allclose(b, expected, 4e-15)
        function, y = math.log, np.array([2.0])
        two(np.array([8.0]), y, over=1)
        self.assertAlmostEqual(y[0], 3, 14)

    def test_the_mpm_gives_the_bits_of_its_twin_in_kasm(self):
        start = np.random.default_rng(1).uniform(0.2, 0.6, (200, 2)).astype(np.float32)
        twin = start.copy(), np.sin(20 * start)
        ours = [k.array(values) for values in twin]
        runpy.run_path(str(EXAMPLES / "mpm.py"))["simulate"](*ours, 20)
        k.load(EXAMPLES / "mpm.kasm").simulate(*twin, steps=20)
        self.assertGreater(abs(twin[0] - start).max(), 1e-3)
        self.assertEqual([a.numpy().tobytes() for a in ours], [a.tobytes() for a in twin])


class Capturing(unittest.TestCase):
    def test_a_global_that_changes(self):
        global GAIN
        self.addCleanup(globals().update, GAIN=GAIN)
        for GAIN in 2, 0.5, np.float32(4), 2:
            self.assertEqual(scaled(), 3 * GAIN)
        del GAIN
        self.assertRaisesRegex(k.ModuleError, "name 'GAIN' is not defined", scaled)

    def test_every_kind_of_change(self):
        number, table, rows = 1, floats(1, 2), [[1, 2], [3, 4]]
        settings, options = types.SimpleNamespace(step=1), {"step": 1}

        @k.func
        def helper():
            return number

        @k.kernel
        def show(i: int):
            print(helper(), table[i], table[0], rows[i][0], len(rows), settings.step, options["step"])

        self.assertEqual(printed(show, 1), "1 2.0 1.0 3 2 1 1\n")
        number = 1.0
        self.assertEqual(printed(show, 1), "1.0 2.0 1.0 3 2 1 1\n")
        table[1] = 7
        self.assertEqual(printed(show, 1), "1.0 7.0 1.0 3 2 1 1\n")
        table[0] = 8
        self.assertEqual(printed(show, 1), "1.0 7.0 8.0 3 2 1 1\n")
        rows[1][0] = 5
        self.assertEqual(printed(show, 1), "1.0 7.0 8.0 5 2 1 1\n")
        rows.append([0, 0])
        self.assertEqual(printed(show, 1), "1.0 7.0 8.0 5 3 1 1\n")
        settings.step = 0.0
        self.assertEqual(printed(show, 1), "1.0 7.0 8.0 5 3 0.0 1\n")
        settings.step = -0.0
        self.assertEqual(printed(show, 1), "1.0 7.0 8.0 5 3 -0.0 1\n")
        options["step"] = True
        self.assertEqual(printed(show, 1), "1.0 7.0 8.0 5 3 -0.0 True\n")

        @k.func
        def helper():  # noqa: F811
            return 9

        self.assertEqual(printed(show, 1), "9 7.0 8.0 5 3 -0.0 True\n")

    def test_a_global_that_comes_to_hide_a_built_in(self):
        _, user = from_file(self, "import kvmrt as k\n@k.kernel\ndef f(x: int):\n    print(abs(x))\n")
        self.assertEqual(printed(user["f"], -2), "2\n")
        user["f"].__wrapped__.__globals__["abs"] = k.sign
        self.assertEqual(printed(user["f"], -2), "-1\n")

    def test_tables(self):
        steps, wide = ((1, 0), (0, -1), (2, 2)), np.arange(30, dtype=np.uint8).reshape(5, 6)

        @k.func
        def last(row: k.Array2[k.u8], i):
            return row[i, row.shape[1] - 1]

        @k.kernel
        def look(i: int):
            print(steps[i], steps[i, 0], wide[i, i], wide[i][i], last(wide, i), (10, 20, 30, 40, 50)[i])

        self.assertEqual(printed(look, 1), "[0, -1] 0 7 7 11 20\n")
        self.assertRaisesRegex(k.Trap, r"steps\[3\] is out of bounds", printed, look, 3)


class Packaging(unittest.TestCase):
    def test_a_kernel_describes_itself_and_pickles(self):
        self.assertEqual((scale.__name__, scale.__doc__), ("scale", "Scales by GAIN."))
        self.assertEqual(list(inspect.signature(scale).parameters), ["x", "y", "offset"])
        self.assertIs(pickle.loads(pickle.dumps(scale)), scale)
        self.assertIn("lane", inspect.signature(k.warp.shfl).parameters)

    def test_a_module_runs_without_python(self):
        @k.kernel
        def dot(v: k.Array[k.f32x2], out: Floats):
            out[k.index()] = k.dot(v[k.index()], v[k.index()])

        module, y = k.load(bytes(k.module(scale, dot))), floats(0)
        self.assertEqual(list(module), ["scale", "dot"])
        module.dot(floats([3, 4]), y, threads=1)
        self.assertEqual(y[0], 25)
        with self.assertRaises(k.Trap) as caught:
            module.scale(floats(), y, threads=1)
        self.assertEqual(
            caught.exception.location, k.Location("test_kernels.py", scale.__wrapped__.__code__.co_firstlineno + 4, 19)
        )
        self.assertRaisesRegex(ValueError, "different names", k.module, scale, scale)

    def test_types_are_numpys_too(self):
        self.assertEqual(np.zeros(1, k.f64).dtype, np.float64)
        self.assertEqual((k.f32x3x2.shape, k.u8x4.dtype), ((3, 2), np.uint8))
        self.assertEqual(repr(k.f32x2(1, 2)), repr(floats(1, 2)))
        self.assertRaisesRegex(TypeError, "only in a function with @k.kernel", k.sqrt, 2)

    def test_the_import_is_light_and_hides_no_built_in(self):
        script = "import sys; from kvmrt import *; print(min(1, 2), {'numpy', 'kvmrt._translator'} & set(sys.modules))"
        self.assertEqual(subprocess.check_output([sys.executable, "-B", "-c", script], text=True), "1 set()\n")

    def test_postponed_annotations(self):
        _, user = from_file(
            self,
            """
            from __future__ import annotations
            import kvmrt as k

            def make(T):
                Row = k.Array[T]

                @k.func
                def third(x: T) -> tuple[T, int]:
                    return x / 3, 1

                @k.kernel
                def divide(x: "Row") -> None:
                    one: T = 1
                    x[0], _ = third(one)
                return divide
            """,
        )
        x = np.zeros(1)
        user["make"](k.f64)(x, over=1)
        self.assertEqual(x[0], 1 / 3)


class Text(unittest.TestCase):
    def test_strings_stay_text(self):
        words = 'a"\nend ; {} \\ %s é\r\t'

        @k.kernel
        def say(x: float, n: int):
            print(words, f"{{{x:8.{GAIN}f}}} {n=} {words!r} {n:04x}", sep='"')
            assert n < 0, f"{words}{n}"

        with contextlib.redirect_stdout(io.StringIO()) as out, self.assertRaises(k.Trap) as caught:
            say(1.5, 26, over=1)
        self.assertEqual(out.getvalue(), f'{words}"{{    1.50}} n=26 {words!r} 001a\n')
        self.assertRegex(caught.exception.message, r"(?s)end ; \{\} \\ %s é.*26")

    def test_any_name_will_do(self):
        @k.func
        def sqrt(end):
            return k.sqrt(end) + 1

        @k.kernel
        def lane(gid: float, θ: float, min: float, block: k.f32x2, true: Floats):
            neg, gid_, _t, u03b8 = 1.0 * gid, θ, min, block.x
            if_ = neg - 1
            true[0] = sqrt(if_) + gid_ + k.min(_t, u03b8) + k.f32(k.gid.x)

        x = floats(0)
        lane(gid=17, θ=10, min=100, block=(200, 0), true=x, over=1)
        self.assertEqual(x[0], 115)

    def test_a_file_as_users_save_it(self):
        text = (
            "import kvmrt as k\r\n\f\r\n@k.kernel\r\ndef f(x: k.Array[k.f32]):\r\n\tx[0] = 1; é = x[0]; x[0] = é + x[1]"
        )
        for name, content in (
            ('a "b" ;\\ é.py', b"\xef\xbb\xbf" + text.encode()),
            ("latin.py", ("# coding: latin-1\r\n" + text.replace("\f\r\n", "")).encode("latin-1")),
        ):
            path, user = from_file(self, content, name)
            path.write_text("# edited since\n")
            with self.assertRaises(k.Trap) as caught:
                user["f"](floats(0), over=1)
            self.assertEqual(caught.exception.location, k.Location(str(path), 5, 33))
            self.assertIn("\n     x[0] = 1; é = x[0]; x[0] = é + x[1]\n" + " " * 36 + "^\n", str(caught.exception))

    def test_a_file_name_with_a_line_break(self):
        _, user = from_file(self, "import kvmrt as k\n@k.kernel\ndef f():\n    print(1)\n", "a\nend\n.py")
        self.assertEqual(printed(user["f"]), "1\n")

    def test_a_trap_in_a_func_of_another_file(self):
        path, user = from_file(self, "import kvmrt as k\n@k.func\ndef ratio(a, b):\n    return 1 + (a + 1) // b\n")
        ratio = user["ratio"]

        @k.kernel
        def divide(n: int):
            print(ratio(n, n))

        with self.assertRaises(k.Trap) as caught:
            divide(0, over=1)
        self.assertEqual(caught.exception.location, k.Location(str(path), 4, 16))
        self.assertEqual(
            caught.exception.called_at, k.Location(__file__, divide.__wrapped__.__code__.co_firstlineno + 2, 19)
        )

    def test_long_and_deep_expressions(self):
        head = "import kvmrt as k\n@k.kernel\ndef f(x: int):\n    print("
        self.assertEqual(printed(from_file(self, head + " + ".join(["x"] * 600) + ")")[1]["f"], 1), "600\n")
        deep = from_file(self, head + "-" * 600 + "x)")[1]["f"]
        self.assertRaisesRegex(k.ModuleError, "user.py:.*deep", printed, deep, 1)

    def test_without_source(self):
        user = {"k": k}
        exec("@k.kernel\ndef f():\n    pass", user)  # noqa: S102
        self.assertRaisesRegex(k.ModuleError, "kept no source for 'f'", user["f"], over=1)


if __name__ == "__main__":
    unittest.main()
