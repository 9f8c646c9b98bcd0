"""What the SPIR-V writer tells a driver about memory, where a run cannot tell."""

import re
import unittest

from harness import Case

HEAD = "kernel k(n: u32, x: in u32[], y: inout u32[], z: inout u32[], v: inout f32x4[]) block 64\nshared s: u32[64]\n"
UNIFORM_MEMORY = 0x40


class Code(Case):
    def spirv(self, body, target="spirv:unchecked"):
        self.kvm("emit", self.write("k.kasm", f"{HEAD}{body}\nend\n"), "--target", target, "-o", "k.spv")
        self.call("spirv-val", "--target-env", "vulkan1.2", "k.spv")
        return self.call("spirv-dis", "k.spv").out

    def orders_buffers(self, body):
        """For each barrier of the program itself."""
        semantics = re.findall(r"OpControlBarrier \S+ \S+ %uint_(\d+)", self.spirv(f"s[lid.x] += 1\n{body}"))
        return [bool(int(bits) & UNIFORM_MEMORY) for bits in semantics[1:]]

    def test_a_barrier_orders_buffers_only_between_a_write_and_an_access(self):
        for body, expected in {
            "s[lid.x] = x[gid.x]\nbarrier\ny[gid.x] = s[0]": [False],
            "y[gid.x] = 1\nbarrier\ns[lid.x] = x[gid.x]": [False],
            "y[gid.x] = 1\nbarrier\ns[lid.x] = y[0]\nbarrier": [True, False],
            "a = y[0]\nbarrier\ny[gid.x] = a": [True],
            "y[gid.x] = 1\nbarrier\ns[lid.x] = z[0]": [True],
            "atomic.add y[0], 1\nbarrier\ns[lid.x] = y[0]": [True],
            "a = y[0]\nbarrier\na += y[1]\nbarrier\ny[gid.x] = a": [True, True],
            "for i in 0, n\nbarrier\ny[gid.x] += 1\nend": [True],
            "for i in 0, n\nbarrier\ns[lid.x] += x[0]\nend\ny[gid.x] = s[lid.x]": [False],
            "barrier\nfence\ny[gid.x] = 1": [True],
        }.items():
            self.assertEqual(self.orders_buffers(body), expected, body)

    def test_buffers_stay_private_unless_a_barrier_orders_them(self):
        for body, expected in ("barrier\ny[gid.x] = 1", 0), ("y[gid.x] = 2\nbarrier\nz[gid.x] = 1", 2):
            self.assertEqual(self.spirv(body).count("NonPrivatePointer"), expected, body)

    def read_only_loads(self, body):
        """Besides that of the status."""
        return len(re.findall(r"OpAccessChain %_ptr_PhysicalStorageBuffer", self.spirv(body))) - 1

    def test_in_arrays_are_read_only(self):
        self.assertEqual(self.read_only_loads("y[gid.x] += x[gid.x]"), 1)
        self.assertIn("NonWritable", self.spirv("y[gid.x] += x[gid.x]"))
        self.assertEqual(self.read_only_loads("y[gid.x] += z[gid.x]"), 0)

    def test_no_load_is_read_only_where_no_lane_may_be_left(self):
        self.assertEqual(self.read_only_loads("y[gid.x] = x[n]"), 1)
        self.assertEqual(self.read_only_loads("if lid.x < 3\ny[gid.x] = x[n]\nend"), 0)
        self.assertEqual(self.read_only_loads("for i in 0, n\ncontinue if y[gid.x] == i\nz[gid.x] = x[0]\nend"), 0)

    def test_no_load_is_read_only_that_a_driver_could_hoist_past_its_check(self):
        loop = "j = n\nwhile y[gid.x] < n\n{}\nend"
        for body, expected in {
            "y[gid.x] += x[j + gid.x * 7]": 0,
            "y[gid.x] += x[j]\nj = n": 0,
            "y[gid.x] += x[j]\nj += 1": 1,
            "y[gid.x] += x[z[gid.x]]": 1,
            "j = x[j]\ny[gid.x] += j": 1,
            "while z[gid.x] < n\nz[gid.x] += x[j]\nend\nj += 1": 0,
        }.items():
            self.assertEqual(self.read_only_loads(loop.format(body)), expected, body)

    def test_a_driver_may_not_unroll_an_inner_loop_with_read_only_loads(self):
        inner = "for k: u32 in 0, 40\nbreak if z[gid.x] == x[k + n]\nend"
        self.assertNotIn("DontUnroll", self.spirv(inner))
        self.assertIn("DontUnroll", self.spirv(f"while y[gid.x] < n\n{inner}\ny[gid.x] += 1\nend"))

    def test_vectors_are_aligned_unless_the_launch_says_otherwise(self):
        body = "v[gid.x] *= 2.0"
        self.assertEqual(re.findall(r"OpStore .* Aligned (\d+)", self.spirv(body)), ["16", "4", "8", "4"])
        self.assertNotIn("Aligned 16", self.spirv(body, "spirv:unchecked,unaligned"))

    def test_a_matrix_is_aligned_no_further_than_its_size_allows(self):
        for element, most in {"f32x3x3": 4, "f32x2x3": 8, "f32x3x4": 16, "f64x3x3": 8, "f64x3x2": 16}.items():
            source = f"kernel k(m: inout {element}[])\nm[gid.x] *= 2.0\nend\n"
            self.kvm("emit", self.write("k.kasm", source), "--target", "spirv:unchecked", "-o", "k.spv")
            stated = re.findall(r"Aligned (\d+)", self.call("spirv-dis", "k.spv").out)
            self.assertEqual(max(map(int, stated)), most, element)

    def test_offsets_have_32_bits_unless_an_array_may_be_larger(self):
        self.assertNotIn("OpIMul %ulong", self.spirv("y[gid.x] = 1"))
        for target in "spirv:wide", "spirv:minimal":
            self.assertIn("OpIMul %ulong", self.spirv("y[gid.x] = 1", target))

    def test_a_neighbour_is_reached_by_a_constant(self):
        self.assertRegex(self.spirv("y[gid.x] = x[gid.x] + x[gid.x + 3]"), r"OpIAdd %ulong \S+ %ulong_12\n")

    def test_a_small_table_of_small_numbers_is_a_word(self):
        source = "const T: i32[6] = 1, -1, 0, 0, 5, 2\nkernel k(y: out i32[])\ny[gid.x] = T[gid.x % 6]\nend\n"
        self.kvm("emit", self.write("k.kasm", source), "--target", "spirv:unchecked", "-o", "k.spv")
        self.assertIn(f"OpShiftRightLogical %uint %uint_{0x361102}", self.call("spirv-dis", "k.spv").out)


if __name__ == "__main__":
    unittest.main()
