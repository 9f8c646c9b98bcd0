"""What the random programs leave out: exact values at special points, other types, long loops and refusals."""

import unittest

import kvmrt as k
import numpy as np

RANDOM = np.random.default_rng(1)


def launch(source, arguments, threads, vm):
    arrays = [vm.array(a) if isinstance(a, np.ndarray) else a for a in arguments]
    kernel = vm.assemble('include "std/linalg.kasm"\n' + source).k
    with k.Tape(vm) as tape:
        kernel(*arrays, threads=threads)
    return tape, [a for a in arrays if isinstance(a, k.Array) and a.dtype.kind == "f"]


def gradient(source, *arguments, threads=1, seed=1.0, vm=None):
    """By each float array. The last is the output."""
    tape, arrays = launch(source, arguments, threads, vm or k.default_vm())
    return [each.numpy() for each in tape.gradient([(arrays[-1], seed)], arrays)]


def of_formula(formula, *values):
    source = f"kernel k(x: in f64[], y: out f64[])\na, b = x[0], x[1]\ny[0] = {formula}\nend"
    return gradient(source, np.array(values, float), np.zeros(1))[0].tolist()


class Case(unittest.TestCase):
    def check(self, source, *arguments, threads=1):
        """Against a central difference, along a random direction."""
        seed = RANDOM.normal(size=arguments[-1].shape)
        is_float = [isinstance(a, np.ndarray) and a.dtype.kind == "f" for a in arguments]
        steps = [RANDOM.normal(size=a.shape) if moves else 0 for a, moves in zip(arguments, is_float)]

        def loss(size):
            moved = [a + size * step if moves else a for a, step, moves in zip(arguments, steps, is_float)]
            return (launch(source, moved, threads, k.default_vm())[1][-1].numpy() * seed).sum()

        found = gradient(source, *arguments, threads=threads, seed=seed)
        along = sum((g * step).sum() for g, step in zip(found, (s for s, moves in zip(steps, is_float) if moves)))
        np.testing.assert_allclose(along, (loss(1e-6) - loss(-1e-6)) / 2e-6, rtol=1e-6, atol=1e-7)


class SpecialPoints(Case):
    def test_ties_zeros_and_roundings(self):
        for formula, at, expected in [
            ("min(a, b)", (1, 1), [1, 0]),
            ("max(b, a)", (1, 1), [0, 1]),
            ("max(a, b)", (np.nan, 1), [0, 1]),
            ("max(a, -a) + max(-b, b)", (0, 0), [1, -1]),
            ("max(a, -a) * max(-b, b)", (-2, 3), [-3, 2]),
            ("clamp(a, b, 3)", (1, 1), [1, 0]),
            ("abs(a) + abs(b)", (0, -2), [0, -1]),
            ("round(a) + ceil(a) + trunc(b) + f64(i32(b)) + sign(b)", (1.5, 2), [0, 0]),
            ("length(vec(a, b - 1, 2 * a)) + sqrt(a ** 2) + b", (0, 1), [0, 1]),
            ("sqrt(a) + length(vec(b, b, b, b))", (0, 1), [np.inf, 2]),
            ("a % b", (7, 2), [1, -3]),
            ("pow(a, b)", (0, 2), [0, 0]),
            ("pow(a, stop_gradient(b))", (0, 0), [0, 0]),
            ("pow(a, stop_gradient(b))", (-2, 3), [12, 0]),
            ("atan2(a, b)", (0, 2.0**600), [2.0**-600, 0]),
            ("unpack.f16(pack.f16(f32(a))) * bits.f64(bits.u64(b))", (2.0001, 3), [3, 2]),
            ("f64(f32(a)) * stop_gradient(a * b)", (2, 3), [6, 0]),
        ]:
            with self.subTest(formula):
                self.assertEqual(of_formula(formula, *at), expected)

    def test_an_adjoint_of_zero_never_gives_a_nan(self):
        for formula in "sqrt(a)", "1 / a", "log(a)", "a * inf", "length(vec(a, a))", "normalize(vec(a, a)).x", "asin(a + 1)":
            with self.subTest(formula):
                self.assertEqual(of_formula(f"select(a > 0, {formula}, b)", 0, 1), [0, 1])
                self.assertEqual(of_formula(f"{formula} if a > 0 else b", 0, 1), [0, 1])

    def test_nor_does_it_in_a_long_run_of_arithmetic(self):
        long = "log(a) * sin(b) / sqrt(a * b) * exp(a * b) * tan(a / b)"
        self.assertEqual(of_formula(f"select(a > 0, {long}, 3 * b)", 0, 1), [0, 3])
        self.assertFalse(np.isfinite(of_formula(long, 0, 1)).any())

    def test_nor_in_a_loop_over_all_pairs(self):
        source = """kernel k(x: in f64x2[], y: out f64x2[])
            sum: f64x2 = 0
            for j in 0, len(x)
                arm = x[j] - x[gid.x]
                sum += select(j == gid.x, 0, arm / length(arm) ** 3)
            end
            y[gid.x] = sum
        end"""
        self.check(source, 10 * RANDOM.normal(size=(75, 2)), np.zeros((75, 2)), threads=75)
        self.check(source.replace("j == gid.x, 0, arm / length(arm)", "j == 99, 0, arm / (1 + dot(arm, arm))"),
                   RANDOM.normal(size=(75, 2)), np.zeros((75, 2)), threads=75)

    def test_atomic_extremes_share_among_all_that_tie(self):
        source = "kernel k(x: in f32[], y: inout f32[])\natomic.min(y[gid.x // 4], x[gid.x])\nend"
        x = np.float32([1, 5, 1, 1, 2, 3, 4, 5, 7, 7, 8, 8])
        dx, dy = gradient(source, x, np.float32([1, 9, 0]), threads=12)
        self.assertEqual((dx.tolist(), dy.tolist()), ([0.25, 0, 0.25, 0.25, 1, *[0] * 7], [0.25, 0, 1]))

    def test_extremes_in_a_shared_array(self):
        source = """kernel k(x: in f32[], start: in f32[], y: inout f32[]) block 4
            shared least: f32[2]
            if lid.x == 0
                least[0] = start[bid.x]
            end
            barrier
            atomic.min(least[0], x[gid.x])
            barrier
            if lid.x < 2
                y[bid.x] += least[lid.x]
            end
        end"""
        x = np.float32([1, 5, 1, 1, 2, 3, 4, 5, 7, 7, 8, 8])
        dx, d_start, _ = gradient(source, x, np.float32([1, 9, 0]), np.zeros(3, "f4"), threads=12)
        self.assertEqual((dx.tolist(), d_start.tolist()), ([0.25, 0, 0.25, 0.25, 1, *[0] * 7], [0.25, 0, 1]))

    def test_extremes_in_a_shared_array_go_on(self):
        source = """kernel k(x: in f64[], y: inout f64[]) block 48
            shared most: f64[3]
            for j in 0, 1 + lid.x % 3
                atomic.max(most[(lid.x + j) % 3], sin(x[gid.x] + j))
            end
            barrier
            v = x[gid.x]
            for j in 0, 1 + lid.x % 4
                v = sin(v * most[j % 3])
            end
            atomic.max(y[lid.x % 5], v + most[0])
        end"""
        self.check(source, RANDOM.normal(size=96), np.zeros(5), threads=96)

    def test_terms_are_summed_exactly(self):
        source = "kernel k(x: in f32[], y: out f32[])\ny[gid.x] = x[0]\nend"
        dx, _ = gradient(source, np.float32([1]), np.zeros(3, "f4"), threads=3, seed=np.float32([1e30, 1, -1e30]))
        self.assertEqual(dx.tolist(), [1])

    def test_a_value_that_all_threads_store_counts_once(self):
        source = "kernel k(x: in f32[], y: out f32[]) block 64\ny[0] = block.add(x[gid.x] ** 2)\nend"
        x = np.arange(64, dtype="f4")
        np.testing.assert_array_equal(gradient(source, x, np.zeros(1, "f4"), threads=64)[0], 2 * x)

    def test_halves_have_f32_adjoints(self):
        source = "kernel k(x: in f16[], y: out f16[])\ny[gid.x] = x[gid.x] * x[(gid.x + 1) % 2] * 1000\nend"
        self.assertEqual(gradient(source, np.float16([100, 0.25]), np.zeros(2, "f2"), threads=2)[0].tolist(), [500, 2e5])


class Arrays(Case):
    def test_stencils(self):
        head = "kernel k(t: i32, x: in f64x2[,,], y: inout f64[,]) block 8, 4\ni, j, n = i32(gid.y), i32(gid.x), i32(gdim.x)\n"
        for body in [
            "y[i, j] = x[t, i, j].x * x[t, i + 2, j + 1].x + sin(x[0, i + 1, j + 2].y) * x[1, i, j + 1].x",
            "y[i, j] *= x[t, i, max(j - 1, 0)].x * x[t, i, min(j + 1, n - 1)].x",
            "y[i, j] += x[t, i, (j + n - 1) % n].x * x[t, (i + 6) % 7, (j + 1) % n].x",
            "y[i, j] = x[t, i, j - 1 if j > 0 else n - 1].x * x[t, j % 9, i].x * x[t, 0, 0].x * lid.x",
            "if j == 0\ny[i, j] = 0\nreturn\nend\ny[i, j] = x[t, i, j - 1].y * x[t, i, j + 1].y",
            "y[i, j] = x[t, i, j].x\nif j > 3\ny[i, j] = x[t, i, j + 1].x ** 2\nend",
            "for a in 0, 3\nfor b in 0, 3\ny[i, j] += x[t, i + a, j + b].x * x[0, a, b].y\nend\nend",
        ]:
            with self.subTest(body):
                self.check(head + body + "\nend", 1, RANDOM.normal(size=(2, 9, 13, 2)), RANDOM.normal(size=(7, 11)), threads=(11, 7))

    def test_a_gather_zeroes_what_the_next_step_overwrote(self):
        module = k.assemble("""kernel step(f: in f64[,], x: in f64[,], y: out f64[,])
            i, j = gid.yx + 1
            y[i, j] = f[i, j] + x[i - 1, j] * x[i + 1, j] + sin(x[i, j - 1] - x[i, j + 1])
        end""")
        start, seed, along = RANDOM.normal(size=(3, 3, 7, 9)) / 2

        def record(values, widths):
            arrays = [k.array(each) for each in values]
            with k.Tape() as tape:
                for t, width in enumerate(widths):
                    module.step(arrays[0], arrays[1 + t % 2], arrays[2 - t % 2], threads=(width, 5))
            return tape, arrays

        def loss(size, widths):
            return sum((a.numpy() * s).sum() for a, s in zip(record(start + size * along, widths)[1], seed))

        # The first step's zeroing has no gather after it, and a narrow gather cannot reach all of a wide step's.
        for widths, zeroings in ([7] * 6, 1), ([7, 7, 2, 7, 5, 7], 3):
            tape, arrays = record(start, widths)
            with k.Timeline() as timeline:
                found = tape.gradient(list(zip(arrays, seed)), arrays)
            self.assertEqual(sum(span.name == "step_backward" for span in timeline.spans), zeroings)
            found = sum((each.numpy() * step).sum() for each, step in zip(found, along))
            np.testing.assert_allclose(found, (loss(1e-6, widths) - loss(-1e-6, widths)) / 2e-6, rtol=1e-7)

    def test_updates_in_place(self):
        for body in [
            "y[i] = y[i] - x[i] ** 2",
            "y[i] = x[i] - y[i]",
            "y[i] = y[i] + y[i] * x[i]",
            "old = y[i]\ny[i] = x[i]\nx[i] = y[i] ** 2\ny[i] = old + x[i]",
            "new = y[i] + x[i]\ny[i] = new\ny[i] *= new",
            "old = y[i]\nif x[i] > 0\ny[i] = old + x[i]\nend",
        ]:
            with self.subTest(body):
                source = f"kernel k(x: inout f64[], y: inout f64[])\ni = gid.x\n{body}\nend"
                self.check(source, *RANDOM.normal(size=(2, 9)), threads=9)

    def test_threads_that_a_colouring_keeps_apart(self):
        source = """kernel k(ends: in u32x2[], x: inout f64[])
            a, b = ends[gid.x]
            pull = sin(x[a] - x[b])
            x[a] -= pull
            x[b] += pull * x[a]
        end"""
        self.check(source, RANDOM.permutation(40).reshape(20, 2).astype("u4"), RANDOM.normal(size=40), threads=20)

    def test_one_array_holds_both_steps(self):
        source = "kernel k(t: u32, h: inout f64[,])\nh[t + 1, gid.x + 1] = h[t, gid.x] * h[t, gid.x + 2]\nend"
        self.check(source, 1, RANDOM.normal(size=(3, 12)), threads=10)

    def test_a_recurrence_along_each_row(self):
        source = "kernel k(y: inout f64[,])\nfor j in 1, len(y, 1)\ny[gid.x, j] = sin(y[gid.x, j] * y[gid.x, j - 1])\nend\nend"
        self.check(source, RANDOM.normal(size=(5, 40)), threads=5)

    def test_atomics_on_a_threads_own_elements(self):
        source = """kernel k(x: in f64[], y: inout f64[])
            old = atomic.add(y[gid.x], x[gid.x])
            atomic.max(y[gid.x], old * x[gid.x])
            y[gid.x] += atomic.xchg(y[gid.x], old) ** 2
        end"""
        self.check(source, RANDOM.normal(size=9), RANDOM.normal(size=9), threads=9)
        alone = "kernel k(y: inout f64[]) block 1\nshared s: f64[1]\ns[0] = y[gid.x]\ny[gid.x] = 3 * atomic.add(s[0], 1)\nend"
        self.check(alone, RANDOM.normal(size=2), threads=2)

    def test_one_array_holds_a_least_a_greatest_and_a_sum(self):
        source = "kernel k(x: in f64[], y: inout f64[])\nv = x[gid.x]\natomic.min(y[0], v)\natomic.max(y[1], v)\ny[2] += v * v\nend"
        self.check(source, RANDOM.normal(size=50), RANDOM.normal(size=3), threads=50)

    def test_a_tree_of_barriers(self):
        source = """func total(x: f64) -> f64
            shared s: f64[64]
            s[lid.x] = x
            half: u32 = 32
            while half > 0
                barrier
                if lid.x < half
                    s[lid.x] += s[lid.x + half]
                end
                half >>= 1
            end
            barrier
            return s[0]
        end
        kernel k(x: in f64[], y: out f64[]) block 64
            y[gid.x] = x[gid.x] * total(x[gid.x]) / total(x[gid.x] ** 2)
        end"""
        self.check(source, RANDOM.normal(size=128), np.zeros(128), threads=128)

    TILES = """kernel k(a: in f64[,], b: in f64[,], c: out f64[,]) block 16, 16
        shared p: f64[16, 16]
        shared q: f64[16, 16]
        sum: f64 = 0
        for tile in 0, len(b), 16
            p[lid.yx], q[lid.yx] = a[gid.y, tile + lid.x], b[tile + lid.y, gid.x]
            barrier
            for j in 0, 16
                sum += p[lid.y, j] * q[j, lid.x]
            end
            barrier
        end
        c[gid.yx] = sum
    end"""

    def test_a_product_by_tiles_logs_only_the_tiles(self):
        a, b, seed = RANDOM.normal(size=(16, 320)), RANDOM.normal(size=(320, 32)), RANDOM.normal(size=(16, 32))
        vm = k.VM(max_memory=2 << 20)  # each load of each thread would be 2.6 MB
        da, db, _ = gradient(self.TILES, a, b, np.zeros((16, 32)), threads=(32, 16), seed=seed, vm=vm)
        np.testing.assert_allclose(da, seed @ b.T, atol=1e-12)
        np.testing.assert_allclose(db, a.T @ seed, atol=1e-12)

    def test_a_shared_scatter_is_linear(self):
        source = """kernel k(x: in f64[], y: out f64[]) block 32
            shared bins: f64[4]
            bins[lid.x % 4] += sin(x[gid.x])
            barrier
            y[gid.x] = 3 * bins[lid.x // 8]
        end"""
        self.check(source, RANDOM.normal(size=32), np.zeros(32), threads=32)


class LongLoops(Case):
    def test_checkpoints_give_each_trip_its_state(self):
        source = "kernel k(n: in u32[], x: inout f64[])\nv = x[gid.x]\nfor t in 0, n[gid.x]\nv += 1e-3 * sin(v)\nend\nx[gid.x] = v\nend"
        trips = [0, 1, 15, 16, 17, 255, 256, 257, 4096, 4097]
        v, slope, slopes = 0.5, 1.0, []
        for _ in range(max(trips) + 1):
            slopes.append(slope)
            v, slope = v + 1e-3 * np.sin(v), slope * (1 + 1e-3 * np.cos(v))
        (found,) = gradient(source, np.uint32(trips), np.full(len(trips), 0.5), threads=len(trips))
        np.testing.assert_allclose(found, np.take(slopes, trips), rtol=1e-11)

    def test_an_element_that_a_loop_updates_takes_no_memory_for_each_trip(self):
        source = """kernel k(n: u32, x: inout f64[])
            local past: f64[2]
            for t in 0, n
                past[1], past[0] = past[0], x[gid.x]
                x[gid.x] -= 1e-3 * past[0] * past[0] + 0 * past[1]
            end
        end"""
        (found,) = gradient(source, 5000, np.ones(32), threads=32, vm=k.VM(max_memory=1 << 20))
        np.testing.assert_allclose(found, 1 / 6**2, rtol=1e-2)


class OwnDerivatives(Case):
    def test_it_replaces_the_bodys(self):
        source = """func snap(x, steps, table: in f64[])
            adjoint through
            return round(x * steps) / steps + table[0], steps
        end
        func through(x, steps, table: in f64[], y, same, d_y)
            return d_y * table[1] / x
        end
        kernel k(x: in f64x2[], table: in f64[], y: out f64x2[])
            y[gid.x], n = snap(x[gid.x], 4, table)
        end"""
        x, seed = np.array([[1.0, 2], [0, 0]]), np.array([[1.0, 1], [0, 0]])
        dx, d_table, _ = gradient(source, x, np.array([0.0, 6]), np.zeros((2, 2)), threads=2, seed=seed)
        self.assertEqual((dx.tolist(), d_table.tolist()), ([[6, 3], [0, 0]], [2, 0]))

    def test_in_python(self):
        @k.func
        def pass_through(x, gain, y, d_y):
            return d_y * gain, d_y * x

        @k.func(adjoint=pass_through)
        def snap(x, gain):
            return k.round(x * gain)

        @k.kernel
        def quantize(x: k.Array[k.f32]):
            x[k.index()] = snap(x[k.index()], 4.0) * k.stop_gradient(x[k.index()])

        x = k.array(np.float32([0.5, 3]))
        with k.Tape() as tape:
            quantize(x, over=2)
        self.assertEqual(tape.gradient([(x, 1.0)], x).tolist(), [2, 12])

    def test_a_signature_that_does_not_fit_is_an_error(self):
        for parameters, adjoint, words in [
            ("x: f32", "func g(x: f32, d: f32) -> f32", r"must take \(f32, f32, f32\) and give \(f32\)"),
            ("x: f32", "func g(x, d)", "needs 3"),
            ("x: f32, a: out f32[]", "func g(x: f32) -> f32", "can only read arrays"),
            ("x: f32", "host g(x: f32) -> f32", "only a func"),
        ]:
            with self.subTest(words), self.assertRaisesRegex(k.ModuleError, words):
                k.assemble(f"func f({parameters}) -> f32\nadjoint g\nreturn x\nend\n{adjoint}\nreturn x\nend")

    @staticmethod
    def decomposing(n, body):
        return f"kernel k(x: in f64x{n}x{n}[], y: out f64x{n}x{n}[])\nm = x[gid.x]\n{body}\nend"

    def test_decompositions(self):
        for n in 2, 3:
            for body in [
                "u, s, v = svd(m)\ny[gid.x] = u + outer(s, s) + v * v",
                "r, s = polar(m)\ny[gid.x] = r + s * s",
                "w, v = eigen(m)\ny[gid.x] = v + outer(w, w)",
            ]:
                with self.subTest(n=n, body=body):
                    self.check(self.decomposing(n, body), RANDOM.normal(size=(4, n, n)), np.zeros((4, n, n)), threads=4)

    def test_decompositions_where_singular_values_are_equal(self):
        for n in 2, 3:
            x = np.stack([np.eye(n), 2 * np.linalg.qr(RANDOM.normal(size=(n, n)))[0]])
            x[1] *= np.sign(np.linalg.det(x[1])) if n == 3 else [1, np.sign(np.linalg.det(x[1]))]
            for body in [
                "r, s = polar(m)\ny[gid.x] = r + s * s",
                "u, s, v = svd(m)\ny[gid.x] = u @ v.T * dot(s, s)",
                "w, v = eigen(m @ m.T)\ny[gid.x] = dot(w, w)",
                "u, s, v = svd(m)\nfor i in 0, len(m)\nv[i] *= clamp(s, 0.9, 1.1)\nend\ny[gid.x] = u @ v.T",
                "w, v = eigen(m @ m.T)\nt = v\nfor i in 0, len(m)\nt[i] *= log(w)\nend\ny[gid.x] = t @ v.T",
            ]:
                with self.subTest(n=n, body=body):
                    self.check(self.decomposing(n, body), x, np.zeros((2, n, n)), threads=2)

    def test_a_solid_at_rest_has_an_exact_gradient(self):
        at_rest = self.decomposing(3, "u, s, v = svd(m)\ny[gid.x] = m - u @ v.T + dot(s - 1, s - 1)")
        self.assertEqual(gradient(at_rest, np.eye(3)[None], np.zeros((1, 3, 3)))[0].tolist(), np.ones((1, 3, 3)).tolist())

    def test_decompositions_where_singular_values_are_nearly_equal(self):
        x = np.eye(3) + RANDOM.normal(size=(8, 3, 3)) * 1e-13
        self.check(self.decomposing(3, "u, s, v = svd(m)\ny[gid.x] = u @ v.T"), x, 0 * x, threads=8)
        whole = self.decomposing(3, "u, s, v = svd(m)\ny[gid.x] = u @ mat(v[0] * s, v[1] * s, v[2] * s).T")
        x = (np.eye(3) + RANDOM.normal(size=(8, 3, 3)) * np.logspace(-9, -2, 8)[:, None, None]).astype("f4")
        seed = RANDOM.uniform(-1, 1, x.shape)
        found = gradient(whole.replace("f64", "f32"), x, 0 * x, threads=8, seed=seed)[0]
        np.testing.assert_allclose(found, seed, atol=0.001)


class Refusals(Case):
    HEAD = "kernel k(n: inout u32[], x: in f32[], other: inout f32[], y: inout f32[]) block 32\nshared s: f32[1]\nv = x[gid.x]\n"

    def differentiate(self, body):
        return gradient(self.HEAD + body + "\nend", np.zeros(1, "u4"), *np.ones((3, 32), "f4"), threads=32)[0]

    def test_each_names_its_line_and_the_way_out(self):
        for body, words in [
            ("y[gid.x] = atomic.add(other[0], v)", "order in which atomics landed"),
            ("slot = atomic.add(n[0], 1)\ny[slot] = v", "order in which atomics landed"),
            ("if atomic.add(n[0], 1) == 0\ny[0] = v\nend", "order in which atomics landed"),
            ("y[gid.x] = other[0]\nother[0] += v", "order in which atomics landed"),
            ("atomic.xchg(y[0], v)", "order in which atomics landed"),
            ("s[0] += v\nbarrier\ny[gid.x] = v * s[0]", "order in which these additions landed"),
            ("other[gid.x // 2] += v\nbarrier\ny[gid.x] = v * other[gid.x]", "order in which these additions landed"),
            ("atomic.max(s[0], v)\ny[gid.x] = v * s[0]", "also used in another way"),
            ("y[gid.x] = bits.f32(bits.u32(v) + 1)", "made of another's bits"),
        ]:
            with self.subTest(body), self.assertRaisesRegex(k.Refused, words) as caught:
                self.differentiate(body)
            self.assertEqual(caught.exception.location.line, 5)
            self.assertTrue(caught.exception.hint)

    def test_additions_that_turn_out_not_to_meet(self):
        body = "other[n[gid.x]] += v * v\nbarrier\ny[gid.x] = v * other[gid.x]\nend"
        self.check((self.HEAD + body).replace("f32", "f64"), RANDOM.permutation(32).astype("u4"), *RANDOM.normal(size=(3, 32)), threads=32)

    def test_code_off_the_path_is_never_refused(self):
        for body in [
            "other[atomic.add(n[0], 1)] = v",
            "other[gid.x] = bits.f32(bits.u32(v) + 1)",
            "y[gid.x] += f32(atomic.add(n[0], 1))",
            "y[gid.x] += stop_gradient(atomic.add(other[0], v))",
        ]:
            with self.subTest(body):
                self.assertEqual(self.differentiate(body + "\ny[gid.x] += 2 * v").tolist(), [2] * 32)


if __name__ == "__main__":
    unittest.main()
