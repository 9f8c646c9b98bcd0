"""Each of the CPU's optimisations fires. grids.py and the conformance suite show that the results are right."""

import re
import unittest
from pathlib import Path

from harness import Case

FLAGS = Path("/proc/cpuinfo").read_text()
COPY = "kernel k(a: in f32[], b: out f32[], n: i32)\n    i = i32(gid.x)\n{}\nend\n"
BYTES = """\
kernel k(a: in u8[], b: out u8[])
    b[gid.x] = {}
end
"""
ROWS = """\
kernel k(a: in f32[,,], b: out f32[,]) block 128, 4
    x, y = gid.xy
    b[y, x] = {}
end
"""
TREE = """\
kernel k(a: in f32[], b: out f32[]) block 256
    shared part: f32[256]
    part[lid.x] = a[gid.x]
    barrier
    if lid.x < 128
        part[lid.x] = part[lid.x] + part[lid.x + 128]
    end
    barrier
    if lid.x == 0
        b[bid.x] = part[0] + part[1]
    end
end
"""
ROOTS = """\
kernel k(a: in f32[], b: out f32[]) {}
    x = a[gid.x]
    b[gid.x] = (x * x + 3.0) / sqrt(x)
end
host main()
    a = alloc f32[4]
    b = alloc f32[4]
    a[1] = 2.0
    a[2] = inf
    a[3] = -1.0
    launch k(a, b) threads 4
    print "{{}} {{}} {{}} {{}}", b[0], b[1], b[2], b[3]
end
"""


@unittest.skipUnless(" avx2 " in FLAGS, "native code needs AVX2")
class Code(Case):
    def setUp(self):
        super().setUp()
        self.environment.update(KVM_CPU_ISA="avx2", KVM_NATIVE_WIDE="1")

    def emit(self, source, product="plan"):
        self.write("k.kasm", source)
        return self.kvm("emit", "k.kasm", "--entry=k", f"--target=cpu:{product}").out

    def indices(self, source):
        return re.findall(r"load: index (.*)", self.emit(source))

    def test_vectors_are_as_wide_as_the_target(self):
        source = COPY.format("b[i] = a[i] if a[i] > 0.0 else 1.0")
        self.assertRegex(self.emit(source, "llvm"), r"phi <16 x i1>|@llvm.masked.load.v16f32")
        self.environment["KVM_NATIVE_WIDE"] = "0"
        self.assertIn("group: 4 x 8 lanes", self.emit(source))
        if " avx512vl " in FLAGS:
            self.environment["KVM_CPU_ISA"] = "avx512"
            self.assertRegex(self.emit(source, "asm"), r"%zmm\d+ \{%k")

    @unittest.skipUnless(" avx512vl " in FLAGS, "needs AVX-512")
    def test_llvm_cannot_see_that_a_mask_was_an_integer(self):
        self.environment["KVM_CPU_ISA"] = "avx512"
        self.assertNotRegex(self.emit(COPY.format("b[i] = a[max(i - 1, 0)]"), "llvm"), r"bitcast i16 %\S+ to <16 x i1>")

    def test_short_rows_take_short_vectors(self):
        source = TREE.replace("block 256", "block 8, 32").replace("a[gid.x]", "a[gid.y * 1000 + gid.x]")
        self.assertRegex(self.emit(source), r"group: 4 x 8 lanes[\s\S]*load: index rises by 1 in each vector")

    def test_halves_convert_in_hardware(self):
        source = COPY.replace("f32[]", "f16[]").format("b[i] = a[i] * 2.0")
        self.assertRegex(self.emit(source, "asm"), r"vcvtph2ps[\s\S]*vcvtps2ph")

    def test_an_index_stays_scalar_away_from_the_edges(self):
        for lines in (
            "b[i] = a[clamp(i - 1, 0, n - 1)]",
            "b[i] = a[(i + 1) % n]",
            "b[i] = a[(i + 1) % 1000]",
            "b[i] = a[i + 1 & n - 1]",
            "b[i] = a[abs(i - 1)]",
            "b[i] = a[i - 1 if i > 0 else n - 1]",
            "j = i + 1\nif j >= n\nj = 2 * n - 2 - j\nend\nb[i] = a[j]",
            "b[i] = a[i // n * 7 + i % n]",
            "for j in i, n, i32(gdim.x)\nb[j] = a[j]\nend",
        ):
            with self.subTest(lines):
                self.assertEqual(self.indices(COPY.format(lines)), ["rises by 1"])

    def test_tests_of_an_index_need_no_mask(self):
        plan = self.emit(COPY.format("return if i >= n\nfor j in i32(lid.x), n, 256\nb[j] = a[j]\nend"))
        self.assertNotIn("diverges", plan)
        self.assertIn("loop: lanes agree, in turns", plan)

    def test_parts_of_a_lane_number_need_no_assumption(self):
        source = COPY.format("b[i] = a[lane >> 4] + a[lane & 15] + a[gid.x // 32] + a[lid.x % 16 + lid.x // 16 * 16]")
        self.assertEqual(
            self.indices(source), ["level in each vector", "rises by 1 in each vector", "level", "rises by 1"]
        )
        self.assertNotIn("assumed", self.emit(source))

    def test_an_edge_is_patched_and_not_gathered(self):
        text = self.emit(COPY.format("b[i] = a[max(i - 1, 0)]"), "llvm")
        self.assertNotIn("masked.gather", text)
        self.assertLess(text.count("load float"), 4)

    def test_bytes_take_narrow_lanes(self):
        for value in "u32(a[gid.x] + a[gid.x + 1] == 3)", "(a[gid.x] * 70 + a[gid.x + 1] * 1000) >> 8":
            self.assertIn("add <32 x i16>", self.emit(BYTES.format(value), "llvm"))
        self.assertNotIn("narrow", self.emit(BYTES.format("(a[gid.x] * 700 + a[gid.x + 1] * 1000) >> 9")))

    def test_pixels_come_apart_in_pairs_of_bytes_and_leave_registers_for_that(self):
        self.environment.update(KVM_NATIVE_WIDE="0")
        source = (
            "kernel k(a: in u8x4[], b: out u8x4[], n: u32)\ns: u32x4 = 0\n"
            "for j in 0, n\ns += a[gid.x + j] * 3\nend\nb[gid.x] = s >> 8\nend\n"
        )
        self.assertIn("group: 2 x 16 lanes", self.emit(source))
        self.assertRegex(self.emit(source, "llvm"), r"shufflevector <32 x i16> .* <i32 1, i32 3, i32 5,")

    def test_words_are_not_packed_for_one_operation(self):
        self.assertNotIn("narrow", self.emit("kernel k(a: in u32[], b: inout u32[])\nb[a[gid.x] & 255] += 1\nend\n"))

    def test_a_phase_runs_only_the_lanes_that_work(self):
        self.assertEqual(re.findall(r"phase \d+: (\d+) lanes", self.emit(TREE)), ["256", "128", "32"])
        self.assertNotIn("switch", self.emit(TREE, "llvm"))

    def test_the_next_tile_is_prefetched(self):
        self.assertIn("@llvm.prefetch", self.emit(TREE, "llvm"))

    def test_each_stream_is_prefetched_once(self):
        for value, streams in ("a[i - 1] + a[i] + a[i + 1]", 2), ("a[i] + a[i + n]", 3):
            text = self.emit(COPY.format(f"b[i] = {value}"), "llvm")
            self.assertEqual(text.count("call void @llvm.prefetch"), 2 * 2 * streams)  # lines, copies

    def test_a_stream_that_wraps_is_prefetched_in_both_copies(self):
        text = self.emit(COPY.format("b[i] = a[(i + 1) % n]"), "llvm")
        self.assertEqual(text.count("call void @llvm.prefetch"), 2 * 2 * 2)

    def test_each_plane_of_a_lattice_is_a_stream(self):
        """They are prefetched two batches ahead, and not eight planes."""
        text = self.emit(COPY.format("s = 0.0\nfor q in 0, 19\ns += a[q * 100000 + i]\nend\nb[i] = s"), "llvm")
        self.assertIn("i32 1024\n  call void @llvm.prefetch", text)
        self.assertNotIn("i32 800000", text)

    def test_the_rows_of_a_batch_are_one_stream(self):
        for value, streams in ("a[0, y, x] + a[0, y + 1, x] + a[0, y + 2, x]", 2), ("a[0, y, x] + a[1, y, x]", 3):
            text = self.emit(ROWS.format(value), "llvm")
            self.assertEqual(text.count("call void @llvm.prefetch"), 2 * 2 * streams)

    def test_the_ids_in_several_rows_need_no_table(self):
        self.assertEqual(self.emit(ROWS.format("a[0, y, x]"), "llvm").count("invariant.load"), 0)

    def test_a_column_of_a_stencil_has_its_edge_found_once(self):
        one, three = (" + ".join(f"a[0, y + {k}, max(i32(x) - 1, 0)]" for k in range(rows)) for rows in (1, 3))
        self.assertEqual(*(self.emit(ROWS.format(value), "llvm").count("icmp ne <16 x i32>") for value in (one, three)))

    def test_a_short_kernel_takes_batches_in_series(self):
        self.assertIn("in series", self.emit(COPY.format("b[i] = a[i]")))
        self.assertNotIn("in series", self.emit(TREE))

    def test_a_narrow_grid_wraps_only_at_its_edges(self):
        self.assertEqual(self.indices(ROWS.format("a[0, y, (x + 55) % 56]")), ["rises by 1"])
        self.assertEqual(self.indices(COPY.format("b[i] = a[(i + 55) % 56]")), ["scattered"])

    def test_few_lanes_in_a_loop_gather_one_by_one(self):
        lines = "s = 0.0\nfor j in 0, n\nif a[j] < f32(i)\ns += a[i * j]\nend\nend\nb[i] = s"
        self.assertIn("@llvm.ctpop", self.emit(COPY.format(lines), "llvm"))

    def test_a_gather_moves_whole_elements(self):
        source = "kernel k(a: in f32x4[], at: in u32[], b: out f32[])\ne = a[at[gid.x]]\nb[gid.x] = dot(e, e)\nend\n"
        self.assertIn("load <4 x float>", self.emit(source, "llvm"))

    def test_a_sum_takes_whole_elements(self):
        source = "kernel k(a: inout f32x3[], at: in u32[], v: in f32x3[])\na[at[gid.x]] += v[gid.x]\nend\n"
        self.assertIn("store <48 x double>", self.emit(source, "llvm"))

    def test_a_small_local_array_becomes_registers(self):
        lines = "local f: f32[3]\nfor q in 0, 3\nf[q] = f32(i) * q\nend\nb[i] = f[2] - f[0] * f[1]"
        self.assertNotIn("alloca", self.emit(COPY.format(lines), "llvm"))

    def test_only_a_fast_kernel_contracts_and_estimates(self):
        self.assertRegex(self.emit(ROOTS.format("fast"), "unchecked"), r"fma[\s\S]*rsqrt")
        self.assertNotRegex(self.emit(ROOTS.format(""), "unchecked"), "fma|rsqrt")

    def test_both_tiers_estimate_alike(self):
        self.write("k.kasm", ROOTS.format("fast"))
        for isa in ["avx2", "avx512"][: 1 + (" avx512vl " in FLAGS)]:
            self.environment["KVM_CPU_ISA"] = isa
            interpreted, native = (self.kvm("k.kasm", "--device", f"cpu:{tier}").out for tier in ("interp", "native"))
            self.assertEqual(interpreted, native)
            at_zero, at_two, *rest = native.split()
            self.assertEqual([at_zero, *rest], ["inf", "nan", "nan"])
            self.assertAlmostEqual(float(at_two), 7 / 2**0.5, delta=2e-6)


if __name__ == "__main__":
    unittest.main()
