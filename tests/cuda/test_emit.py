"""What the PTX writer chooses, where a run cannot tell."""

from cli.harness import SAXPY, Case

VECTORS = """\
kernel k(x: in f32x4[], y: out f32x4[])
    v = load x[gid.x]
    store y[gid.x], v
end
"""
WARP = """\
kernel k(y: inout u32[])
    v = load y[gid.x]
    same = warp.match v
    sum = warp.add same
    store y[gid.x], sum
end
"""
FLOATS = """\
kernel k(a: f32, y: inout f32[]) {}
    v = load y[gid.x]
    v = mul v, a
    v = add v, a
    v = div v, a
    store y[gid.x], v
end
"""


class Emit(Case):
    def ptx(self, source, target="ptx", name="k.kasm"):
        return self.kvm("emit", self.write(name, source), "--target", target).out

    def test_in_arrays_are_read_only_and_indices_narrow(self):
        ptx = self.ptx(SAXPY)
        self.assertEqual(ptx.count("ld.global.nc.f32"), 1)
        self.assertEqual(ptx.count("ld.global.f32"), 1)
        self.assertNotIn("mul.lo.u64", ptx)
        self.assertIn("mul.lo.u64", self.ptx(SAXPY, "ptx:wide"))

    def test_aligned_vectors_move_whole(self):
        ptx = self.ptx(VECTORS)
        self.assertIn("ld.global.nc.v4.f32", ptx)
        self.assertIn("st.global.v4.f32", ptx)
        self.assertNotIn(".v4.f32", self.ptx(VECTORS, "ptx:unaligned"))

    def test_newer_gpus_get_newer_instructions(self):
        for target, expected in ("sm_61", []), ("sm_75", ["match.any"]), ("sm_120", ["match.any", "redux.sync"]):
            ptx = self.ptx(WARP, f"ptx:{target}")
            self.assertEqual([name for name in ("match.any", "redux.sync") if name in ptx], expected)

    def test_only_a_fast_kernel_may_be_contracted(self):
        self.assertRegex(self.ptx(FLOATS.format("")), r"(?s)mul\.rn\.f32.*add\.rn\.f32.*div\.rn\.f32")
        self.assertRegex(self.ptx(FLOATS.format("fast")), r"(?s)mul\.f32.*add\.f32.*div\.full\.ftz\.f32")

    def test_lines_name_the_source_in_ascii(self):
        ptx = self.ptx(SAXPY, name='é"\\.kasm')
        self.assertIn('.file 1 "____.kasm"', ptx)
        self.assertRegex(ptx, r"\.loc 1 4 \d+\n\tfma\.rn\.f32")

    def test_an_unknown_variant_is_refused(self):
        program = self.write("k.kasm", SAXPY)
        for word in "sm_52", "sm_", "sm_9x", "sm_1000", "quick":
            self.refused("emit", program, "--target", f"ptx:sm_90,{word}", says=[f"no variant '{word}'", "sm_60"])

    def test_a_neighbour_is_reached_from_an_earlier_address(self):
        source = "kernel k(x: in f32[,], y: out f32[], r: u32)\ny[gid.x] = x[r, gid.x] + x[r, gid.x - 2] + x[r + 1, gid.x]\nend\n"
        ptx = self.ptx(source)
        self.assertRegex(ptx, r"ld\.global\.nc\.f32 %r\d+, \[%a\d+\+-8\]")
        self.assertIn("mul.wide.s32", ptx)

    def test_a_check_stays_where_only_a_minimum_proves_it(self):
        source = "kernel k(n: u32, y: out u32[])\nlocal t: u32[8]\nt[{}] = 1\ny[gid.x] = t[0]\nend\n"
        self.assertIn("atom.global.cas", self.ptx(source.format("min(n, 7)"), "ptx:unchecked"))
        self.assertNotIn("atom.global.cas", self.ptx(source.format("(n & 3) * 2 + 1"), "ptx:unchecked"))

    def test_a_test_for_the_edge_proves_a_neighbour(self):
        source = "kernel k(y: inout u32[])\nreturn if gid.x == 0\ny[gid.x] = y[gid.x] + y[gid.x - 1]\nend\n"
        self.assertNotIn("atom.global.cas", self.ptx(source, "ptx:unchecked"))

    def test_a_fast_erf_uses_the_hardware(self):
        source = "kernel k(y: inout f32[]) {}\ny[gid.x] = erf(y[gid.x])\nend\n"
        self.assertIn("ex2.approx", self.ptx(source.format("fast")))
        self.assertNotIn("ex2.approx", self.ptx(source.format("")))

    def test_a_table_needs_no_load_once_its_loop_is_written_out(self):
        source = "const T: u32[3] = 7, 8, 9\nkernel k(y: inout u32[])\nfor i in 0, 3\ny[gid.x] *= T[i]\nend\nend\n"
        self.assertNotIn("table", self.ptx(source))
