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
