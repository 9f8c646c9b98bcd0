"""The library in std/, against NumPy."""

import unittest

import numpy as np
from harness import ROOT
from programs import DEVICE, ON_CPU, ProgramCase

INTERPRETED = DEVICE == "cpu:interp"
# Compiling a kernel takes long on the other devices, so each takes a different part of the types.
NUMBERS = {"cpu:native": ["u32"], "vulkan": ["f32"], "cuda": ["i32", "f64"]}.get(
    DEVICE, ["i32", "u32", "i64", "u64", "f32", "f64"]
)
INTEGERS = ["i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64"] if INTERPRETED else ["i16"]
FLOATS = ["f32", "f64"] if INTERPRETED else ["f32"]
# Around a warp, a block, a stretch and a tile.
LENGTHS = [0, 1, 33, 257, 2048, 4097, 16385, 100_003] if ON_CPU else [0, 1, 4130]


def dtype(name):
    return np.dtype(f"{name[0]}{int(name[1:]) // 8}")


class Library(ProgramCase):
    def values(self, name, length):
        """Integers of every size, and floats whose sums are exact in any order."""
        if name.startswith("f"):
            return (self.random.integers(-40, 41, length) / 4).astype(dtype(name))
        limits = np.iinfo(dtype(name))
        return self.random.integers(limits.min, limits.max, length, dtype(name), endpoint=True)

    def on_each(self, library, arrays, results, body):
        """Runs `body` on each array as x, all in one process. `results` names its arrays, with their types."""
        name = f"{arrays[0].dtype.kind}{arrays[0].itemsize * 8}"
        numbers = range(len(arrays))
        saved = [[f"{result}{k}" for result in results] for k in numbers]
        everything = [result for row in saved for result in row]
        types = [f"{kind}[]" for kind in results.values()]
        source = [
            f'include "std/{library}.kasm"',
            f"host one(x: inout $T[]) -> ({', '.join(types)})",
            *body.split(";"),
            f"return {', '.join(results)}\nend",
            "host main(" + ", ".join(f"in{k}: inout $T[]" for k in numbers) + ") -> ("
            + ", ".join(f"{result}: {kind}" for row in saved for result, kind in zip(row, types, strict=True)) + ")",
            *(f"{', '.join(saved[k])} = call one(in{k})" for k in numbers),
            f"return {', '.join(everything)}\nend",
        ]  # fmt: skip
        self.write("main.kasm", "\n".join(source).replace("$T", name))
        inputs = {f"in{k}": array for k, array in enumerate(arrays)}
        outputs = iter(self.run_program("main.kasm", saves=everything, **inputs).arrays)
        return [(array, *(next(outputs) for _ in results)) for array in arrays]

    def reduce(self, arrays):
        steps = (f"v = call reduce_{op}_$T(x);store r[{k}], v" for k, op in enumerate(["add", "min", "max"]))
        return self.on_each("reduce", arrays, {"r": "$T"}, "r = alloc $T[3];" + ";".join(steps))

    def scan(self, arrays):
        body = "n = len x;y = alloc $T[n];copy y, x;call scan_inclusive_$T(x);call scan_exclusive_$T(y)"
        return self.on_each("scan", arrays, {"x": "$T", "y": "$T"}, body)

    def check_sort(self, arrays):
        body = "order = call sort_order_$T(x);call sort_$T(x)"
        for x, keys, order in self.on_each("sort", arrays, {"x": "$T", "order": "u32"}, body):
            expected = np.argsort(x, kind="stable")
            np.testing.assert_array_equal(order, expected)
            self.assert_same_bits(keys, x[expected])

    def test_reduce(self):
        for name in NUMBERS:
            kind = dtype(name)
            lowest, highest = (-np.inf, np.inf) if kind.kind == "f" else (np.iinfo(kind).min, np.iinfo(kind).max)
            for x, folded in self.reduce([self.values(name, length) for length in [*LENGTHS, 16390]]):
                expected = [x.sum(dtype=kind), x.min(initial=highest), x.max(initial=lowest)]
                np.testing.assert_array_equal(folded, np.array(expected, kind), f"{len(x)} of {name}")

    def test_scan(self):
        for name in NUMBERS:
            for x, inclusive, exclusive in self.scan([self.values(name, length) for length in LENGTHS]):
                sums = np.cumsum(np.concatenate([np.zeros(1, x.dtype), x]), dtype=x.dtype)
                np.testing.assert_array_equal(inclusive, sums[1:], f"{len(x)} of {name}")
                np.testing.assert_array_equal(exclusive, sums[:-1], f"{len(x)} of {name}")

    def test_sort(self):
        for name in NUMBERS[-1:] if DEVICE == "cuda" else NUMBERS:
            lengths = LENGTHS if ON_CPU else [0, 1, 77, 4130] if name == "f32" else [0, 77]
            self.check_sort([self.values(name, length) for length in lengths])

    def test_sort_orders_special_floats_as_numpy_does(self):
        for name in FLOATS if DEVICE != "cpu:native" else []:
            tiny = np.finfo(dtype(name)).smallest_subnormal
            special = np.array([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, tiny, -tiny, 1e-30, -3.3], dtype(name))
            self.check_sort([self.random.choice(special, 100)])

    def test_histogram_of_integers(self):
        for name in INTEGERS:
            arrays = [self.random.integers(-100, 1500, length).astype(dtype(name)) for length in LENGTHS]
            arrays.append(self.values(name, 1000) // 256 * 256 if name[1:] != "8" else self.values(name, 1000))
            arrays.append((np.arange(4) << 32).astype(dtype(name)))
            body = "few = call histogram_$T(x, 100);many = call histogram_$T(x, 1025);none = call histogram_$T(x, 0)"
            for x, *counts in self.on_each("histogram", arrays, dict.fromkeys(["few", "many", "none"], "u32"), body):
                for bins, actual in zip([100, 1025, 0], counts, strict=True):
                    inside = x[(x.astype(float) >= 0) & (x.astype(float) < bins)].astype(int)
                    np.testing.assert_array_equal(actual, np.bincount(inside, minlength=bins), f"{len(x)} of {name}")

    def test_histogram_of_floats(self):
        for name in FLOATS:
            arrays = [self.values(name, length) for length in LENGTHS]
            arrays.append(np.array([np.nan, np.inf, -np.inf, -8, 8, -8.001, 8.001], dtype(name)))
            body = "few = call histogram_$T(x, 8, -8, 8);many = call histogram_$T(x, 2048, -8, 8)"
            for x, few, many in self.on_each("histogram", arrays, {"few": "u32", "many": "u32"}, body):
                np.testing.assert_array_equal(few, np.histogram(x, 8, (-8, 8))[0])
                np.testing.assert_array_equal(many, np.histogram(x, 2048, (-8, 8))[0])

    def test_floats_on_and_beside_an_edge_go_where_numpy_puts_them(self):
        for name in FLOATS:
            ranges = {"halves": (2, 0, 82), "tenths": (10, 0, 1), "odd": (1500, -7, 13)}
            edges = np.concatenate([np.linspace(low, high, bins + 1) for bins, low, high in ranges.values()])
            edges = edges.astype(dtype(name))
            x = np.concatenate([edges, np.nextafter(edges, 99), np.nextafter(edges, -99)])
            x = x[(x == 0) | (abs(x) > 1e-30)]
            calls = [f"{result} = call histogram_$T(x, {b}, {lo}, {hi})" for result, (b, lo, hi) in ranges.items()]
            body = ";".join([*calls, "none = call histogram_$T(x, 0, 0, 1)"])
            for _, *counts, none in self.on_each("histogram", [x], dict.fromkeys([*ranges, "none"], "u32"), body):
                self.assertEqual(len(none), 0)
                for actual, (bins, *ends) in zip(counts, ranges.values(), strict=True):
                    np.testing.assert_array_equal(actual, np.histogram(x, bins, ends)[0])

    @unittest.skipUnless(DEVICE == "cpu:native", "the other devices would take long")
    def test_stretches_grow_with_a_long_array(self):
        """Keys that a multiplication mod 2^32 has shuffled; their running sums and order have closed forms."""
        length, odd = 40_000_001, 2654435761
        self.write("long.kasm", f"""
            include "std/reduce.kasm"
            include "std/sort.kasm"
            kernel shuffle(x: out u32[])
                v = mul gid.x, {odd}
                store x[gid.x], v
            end
            kernel check_sums(x: in u32[])
                i = to.u64 gid.x
                v = add i, 1
                v = mul v, i
                v = shr v, 1
                v = mul v, {odd}
                sum = to.u32 v
                actual = load x[gid.x]
                assert eq actual, sum
            end
            kernel check_order(n: u32, x: in u32[])
                a = load x[gid.x]
                b = load x[gid.x + 1]
                assert lt a, b
                i = mul b, {pow(odd, -1, 1 << 32)}
                assert lt i, n
            end
            host main()
                x = alloc u32[{length}]
                launch shuffle(x) threads {length}
                sum = call reduce_add_u32(x)
                print "{{}}", sum
                call scan_inclusive_u32(x)
                launch check_sums(x) threads {length}
                x = alloc u32[{length // 2}]
                launch shuffle(x) threads {length // 2}
                call sort_u32(x)
                launch check_order({length // 2}, x) threads {length // 2 - 1}
            end
        """)  # fmt: skip
        self.assertEqual(self.kvm("long.kasm").out, f"{length * (length - 1) // 2 * odd % (1 << 32)}\n")

    @unittest.skipUnless(DEVICE in ("cpu:interp", "cuda"), "it would compile more kernels")
    def test_float_sums_are_close_and_the_same_on_every_device(self):
        x = self.random.random(17000, np.float32)
        (_, folded), (_, sums, _) = self.reduce([x])[0], self.scan([x])[0]
        np.testing.assert_allclose(folded[0], x.sum(dtype=np.float64), rtol=1e-6)
        np.testing.assert_allclose(sums, np.cumsum(x, dtype=np.float64), rtol=1e-6)
        self.environment.update(KVM_DEVICE="cpu:interp", KVM_CPU_ISA="generic")
        self.assert_same_bits(self.reduce([x])[0][1], folded)
        self.assert_same_bits(self.scan([x])[0][1], sums)


@unittest.skipUnless(INTERPRETED, "it does not depend on the device")
class Including(ProgramCase):
    SUM = 'include "std/reduce.kasm"\nhost main(x: in i32[]) -> i32\ns = call reduce_add_i32(x)\nreturn s\nend\n'
    PAIRS = """include "std/sort.kasm"
        host main(keys: inout i32[], values: inout u32[])
            call sort_pairs_i32(keys, values)
        end"""

    def test_pairs_move_together(self):
        said = self.kvm(self.write("p.kasm", self.PAIRS), "keys=3,-1,3,0", "values=10,11,12,13").out
        self.assertEqual(said, "keys = [-1, 0, 3, 3]\nvalues = [11, 13, 10, 12]\n")

    def test_a_trap_names_the_library_line_from_source_and_from_a_module(self):
        lines = (ROOT / "assembler/std/sort.kasm").read_text().splitlines()
        number = next(k for k, line in enumerate(lines, 1) if "as many values as keys" in line)
        self.kasm(self.write("deep/p.kasm", self.PAIRS))
        for program in "deep/p.kasm", "deep/p.kbc":
            said = self.refused(program, "keys=1,2", "values=1", status=1, says="as many values as keys").err
            self.assertTrue(said.startswith(f"std/sort.kasm:{number}:5: error: "), said)
            self.assertIn("deep/p.kasm:3:", said)

    def test_a_bad_range_is_refused(self):
        self.write("h.kasm", 'include "std/histogram.kasm"')
        for low, high, says in (1, 1, "below"), ("nan", 1, "below"), (0, "inf", "too wide"), (0, 1e-44, "too narrow"):
            words = "x=1", "bins=4", f"low={low}", f"high={high}"
            self.refused("h.kasm", "--entry=histogram_f32", *words, status=1, says=says)

    def test_a_module_holds_only_what_the_program_reaches(self):
        said = self.kasm("-d", self.write("s.kasm", self.SUM)).out
        self.assertIn("host reduce_add_i32(", said)
        self.assertNotRegex(said, r"reduce_min|f64")

    def test_the_only_kernel_stays_the_entry(self):
        self.write("k.kasm", 'include "std/sort.kasm"\nkernel k()\nprint "ran"\nend\n')
        self.assertEqual(self.kvm("k.kasm", "--threads=1").out, "ran\n")

    def test_the_programs_names_do_not_reach_the_library(self):
        self.write("s.kasm", "const n = 1\nconst op: u8[] = 1\nconst std_op: u8[] = 1\n" + self.SUM)
        self.assertEqual(self.kvm("s.kasm", "x=1,2,3").out, "result = 6\n")
        self.write("again.kasm", self.kasm("-d", "s.kasm").raw)
        self.assertEqual(self.kvm("again.kasm", "x=1,2,3").out, "result = 6\n")
        self.refused("s.kasm", "-DSTD_TILE=1", says="no scalar constant 'STD_TILE'; it has n\n")

    def test_each_file_is_read_once(self):
        self.write("all.kasm", "".join(f'include "std/{name}.kasm"\n' for name in ["sort", "scan", "sort", "reduce"]))
        self.assertEqual(self.kvm("all.kasm", "--entry=scan_inclusive_u64", "x=1,2,3").out, "x = [1, 3, 6]\n")

    def test_a_file_of_the_programs_own_comes_first_but_not_for_the_library(self):
        self.write("std/scan.kasm", "const MINE = 1\n")
        self.write("p.kasm", 'include "std/scan.kasm"\nconst ALSO = MINE\n' + self.PAIRS)
        self.assertEqual(self.kvm("p.kasm", "keys=2,1", "values=0,1").out, "keys = [1, 2]\nvalues = [1, 0]\n")

    def test_mistakes_get_hints(self):
        self.write("a.kasm", 'include "std/sorting.kasm"\n')
        self.refused("a.kasm", says="the library has std/histogram.kasm, std/reduce.kasm, std/scan.kasm, std/sort.kasm")
        self.write("b.kasm", self.SUM.replace("reduce_add_i32", "reduce_ad_i32"))
        self.refused("b.kasm", says="did you mean 'reduce_add_i32'?")
        self.write("c.kasm", self.SUM.replace("reduce_add_i32", "reduce_add_f32"))
        self.refused("c.kasm", says="c.kasm:3:")

    def test_a_call_without_its_include_or_its_type_gets_a_hint(self):
        for name, hint in (
            ("sort", 'include "std/sort.kasm" gives sort_T'),
            ("sort_pairs_f32", 'include "std/sort.kasm" gives sort_pairs_T'),
            ("reduce_max_u64", 'include "std/reduce.kasm" gives reduce_max_T'),
            ("sort_out", None),
        ):
            self.write("a.kasm", f"host main()\ncall {name}()\nend\n")
            error = self.refused("a.kasm", says=hint or "unknown function").err
            self.assertEqual("hint" in error, bool(hint))


class LinearAlgebra(ProgramCase):
    SOURCE = """
        include "std/linalg.kasm"
        kernel run(m: in M[], symmetric: in M[], u: out M[], s: out V[], v: out M[], r: out M[], stretch: out M[],
                   values: out V[], vectors: out M[])
            u[gid.x], s[gid.x], v[gid.x] = svd(m[gid.x])
            r[gid.x], stretch[gid.x] = polar(m[gid.x])
            values[gid.x], vectors[gid.x] = eigen(symmetric[gid.x])
        end
    """

    def matrices(self, n, kind):
        """Every kind of spectrum, turned at random and not at all, and at the ends of the type's range."""
        tiny, count = np.finfo(kind).eps, 40 if INTERPRETED else 1
        spectra = [
            [3, 2, 1], [1, 1, 1], [2, 1, 1], [2, 2, 1], [1, 1, -1], [-1, -1, -1], [3, 2, -1], [1, 1, 0], [1, 0, 0],
            [0, 0, 0], [1, 1e-3, 1e-6], [1, tiny, tiny], [1 + 2 * tiny, 1, 1 - tiny], [1, 1e-20, 1e-30], [1, 2, 3],
            [1.001, 1, 0.999],
        ]  # fmt: skip
        diagonal = np.repeat([np.diag(part) for s in spectra for part in (s[:n], s[-n:])], count, axis=0)
        left, right = (np.array([np.linalg.qr(m)[0] for m in self.random.normal(size=diagonal.shape)]) for _ in "lr")
        small = self.random.integers(-1, 2, diagonal.shape)
        plain = np.concatenate([diagonal, left @ diagonal @ right, left @ diagonal @ left.swapaxes(1, 2), small])
        sizes = np.finfo(kind).max / 64, np.finfo(kind).tiny / tiny**2
        scaled = [self.random.normal(size=diagonal.shape) * size for size in (1, *sizes)]
        return np.concatenate([plain, *scaled]).astype(kind)

    def check(self, name, n):
        m = self.matrices(n, dtype(name))
        symmetric = np.tril(m) + np.tril(m, -1).swapaxes(1, 2)
        self.write("main.kasm", self.SOURCE.replace("M[", f"{name}x{n}x{n}[").replace("V[", f"{name}x{n}["))
        outputs = "u s v r stretch values vectors"
        zeros = dict.fromkeys(outputs.split(), f"zeros:{len(m)}")
        made = self.compute("main.kasm", f"--threads={len(m)}", saves=outputs, m=m, symmetric=m, **zeros)
        u, s, v, r, stretch, values, vectors = (array.astype(float) for array in made)

        def assert_close(actual, expected, of=None):
            """Within a few roundings of the largest element of `of`."""
            size = 1 if of is None else np.maximum(np.abs(of).max(axis=(1, 2)), np.finfo(m.dtype).tiny)
            error = np.abs(actual - expected).reshape(len(m), -1).max(axis=1) / size
            self.assertLess(error.max(), 32 * np.finfo(m.dtype).eps, m[error.argmax()])

        for rotation in u, v, r, vectors:
            assert_close(rotation @ rotation.swapaxes(1, 2), np.eye(n))
            assert_close(np.linalg.det(rotation), 1)
        assert_close(u * s[:, None] @ v.swapaxes(1, 2), m, m)
        assert_close(np.abs(s), np.linalg.svd(m.astype(float), compute_uv=False), m)
        self.assertTrue((s[:, :-1] >= np.abs(s[:, 1:])).all())
        assert_close(r @ stretch, m, m)
        assert_close(r, u @ v.swapaxes(1, 2))
        np.testing.assert_array_equal(stretch, stretch.swapaxes(1, 2))
        assert_close(values, np.linalg.eigvalsh(symmetric.astype(float)), symmetric)
        assert_close(vectors * values[:, None] @ vectors.swapaxes(1, 2), symmetric, symmetric)

    def test_decompositions(self):
        for name in FLOATS:
            for n in (2, 3) if INTERPRETED else (3,):
                with self.subTest(name=name, n=n):
                    self.check(name, n)


if __name__ == "__main__":
    unittest.main()
