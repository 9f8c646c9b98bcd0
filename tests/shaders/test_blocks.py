"""Blocks as kvm's users hold them: lists, plain and structured .npy files, and raw bytes."""

import json
import os
import struct
import unittest
from pathlib import Path

import numpy as np
from harness import ROOT, Case

HEAD = """
#extension GL_EXT_shader_explicit_arithmetic_types : require
layout(local_size_x = 1) in;
"""
BODIES = """struct Body { vec3 at; float mass; }; layout(binding = 0) buffer B { Body bodies[]; };
    void main() { bodies[1].mass *= bodies[0].at.z; }"""
PAIRS = """struct Pair { vec3 a; vec3 b; }; layout(binding = 0) buffer B { Pair pairs[]; };
    void main() { pairs[0].a.x = pairs[pairs.length() - 1].b.z; }"""
ITEMS = ROOT / "tests/conformance/golden/bindings.kbc"
ITEM = [("at", "f4", 3), ("weight", "f2"), ("step", "i1"), ("total", "f8")]
UNIFORMS = "gain=2", "size=0,10", "turn=1,2,3,4,5,6", "w=7,8"


class Blocks(Case):
    def shader(self, text):
        """The compiler starts far sooner for the earlier version, which lacks functions on types such as int8_t."""
        self.write("s.comp", f"#version {450 if '_t ' in text else 430}{HEAD}{text}")
        self.kasm("s.comp", "--strip")

    def launch(self, *words, program="s.kbc", **options):
        return self.kvm(program, "--threads", "1", *words, **options).out

    def turned_down(self, *words, says):
        return self.refused("s.kbc", "--threads", "1", *words, says=says)

    def saved(self, given, *words, name="B", **options):
        np.save("in.npy", given)
        self.launch(f"{name}=in.npy", "-o", f"{name}=out.npy", *words, **options)
        return np.load("out.npy")

    def assert_same(self, got, want):
        self.assertEqual((got.dtype, got.shape), (want.dtype, want.shape))
        np.testing.assert_array_equal(got, want)

    def test_block_of_floats(self):
        self.shader("layout(binding = 0) buffer B { float x[4]; }; void main() { x[1] += 0.5; }")
        self.write("p.kasm", 'include "s.comp"\n')
        for program in "s.comp", "s.kbc", "p.kasm":
            self.assertEqual(self.launch("B=1,2,3,4", program=program), "B = [1.0, 2.5, 3.0, 4.0]\n")
        want = np.float32([1, 2.5, 3, 4])
        for dtype in "<f4", ">f4", "f8", "i8", "f2":
            self.assert_same(self.saved(np.arange(1, 5).astype(dtype)), want)
        self.assert_same(self.saved(np.float32([1, 2, 3, 4]).view(np.uint32)), want.view(np.uint32))
        self.assertEqual(self.launch("B=words:0,0,0,1"), "B = [0, 1056964608, 0, 1]\n")
        for zeros in "zeros", "zeros:4":
            self.launch(f"B={zeros}", "-o", "B=out.npy")
            self.assert_same(np.load("out.npy"), np.float32([0, 0.5, 0, 0]))
        self.turned_down("B=1,2,3", says="f32[4] takes 4 numbers")
        for one in "0x3f800000", "1065353216":
            self.turned_down(f"B=0,{one},0,0", says=["at [1]", "may be a number or the bits", "1065353216.0", "words:"])
        self.assertEqual(self.launch("B=8388607,0,1e9,10000000.0"), "B = [8388607.0, 0.5, 1000000000.0, 10000000.0]\n")
        np.save("bits.npy", want.view(np.int32))
        self.turned_down("B=bits.npy", says="at [0]: the i32 1065353216 may be a number or the bits")

    def test_array_of_structs(self):
        self.shader(BODIES)
        printed = "[{at: [1.0, 2.0, 3.0], mass: 4.0}, {at: [5.0, 6.0, 7.0], mass: %.1f}]"
        for text in "1,2,3,4,5,6,7,8", "[[[1,2,3],4],[[5,6,7],8]]", printed % 8:
            self.assertEqual(self.launch(f"B={text}"), f"B = {printed % 24}\n")
        given, want = np.float32([[1, 2, 3, 4], [5, 6, 7, 8]]), np.float32([[1, 2, 3, 4], [5, 6, 7, 24]])
        self.assert_same(self.saved(given), want)
        self.assert_same(self.saved(np.asfortranarray(given)), want)
        for dtype in [("at", "f4", 3), ("mass", "f4")], "3f4,f4", [("bodies", [("at", "f4", 3), ("mass", "f4")], 2)]:
            self.assert_same(self.saved(given.ravel().view(dtype)), want.ravel().view(dtype))
        self.launch("B=elements:3", "-o", "B=out.npy")
        self.assert_same(np.load("out.npy"), np.zeros(3, [("at", "f4", 3), ("mass", "f4")]))
        self.assertEqual(self.launch("B=zeros:8", says="counts 32-bit words").count("mass"), 2)
        for array, says in [
            (np.zeros((4, 3), np.float32), "4 numbers for each element, and the shape is (4, 3)"),
            (np.zeros(2, [("at", "f4", 3), ("Mass", "f4")]), "the field mass is missing"),
            (np.zeros(2, [("at", "f4", 2), ("mass", "f4")]), "the field at has length 2, not 3"),
            (np.zeros(2, [("at", "f4", 3), ("mass", "c8")]), "the field mass does not hold plain numbers"),
        ]:
            np.save("bad.npy", array)
            self.turned_down("B=bad.npy", says=says)
        np.save("cut.npy", given.view("3f4,f4").ravel())
        os.truncate("cut.npy", os.path.getsize("cut.npy") - 1)
        self.turned_down("B=cut.npy", says="cut short")
        self.turned_down("B=[{mass: 1, at: [1,2,3]}]", says="expected the member 'at'")
        self.turned_down("B=1,2,3,4,5,6,7,x", says="at [1].mass: 'x'")

    def test_block_that_a_host_function_passes_on(self):
        self.shader(BODIES)
        self.write("p.kasm", """include "s.comp"
            host main(steps: u32, B: inout u32[], plain: inout u32[])
                for i in 0, steps
                    call step(B)
                end
            end
            func step(bodies: inout u32[])
                launch s(bodies) threads 1
            end""")  # fmt: skip
        self.kasm("p.kasm")
        np.save("b.npy", np.float32([1, 2, 3, 4, 5, 6, 7, 8]))
        for program in "p.kasm", "p.kbc":
            printed = self.kvm(program, "steps=2", "B=b.npy", "plain=1,2").out
            self.assertIn("{at: [5.0, 6.0, 7.0], mass: 72.0}]\nplain = [1, 2]\n", printed)
        self.assertIn("B holds {at: f32[3], mass: f32}[]", self.kvm("info", "p.kbc", "--entry=main").out)

    def test_array_that_outgrows_its_place(self):
        for block in "float x[N]; float t; vec4 v;", "S s[];":
            self.shader("layout(constant_id = 0) const int N = 2; struct S { float x[N]; };\n"
                        f"layout(binding = 0) buffer B {{ {block} }}; void main() {{}}")  # fmt: skip
            self.kvm("info", "s.comp", "-DN=1")
            self.refused("info", "s.comp", "-DN=3", says="overlaps what follows it")

    def test_saving_keeps_fields_that_the_shader_lacks(self):
        self.shader("struct P { vec3 at; uint id; }; layout(binding = 0) buffer B { P p[]; };\n"
                    "void main() { p[1].at.x += 0.5; p[1].id--; }")  # fmt: skip
        for dtype in [("name", "U2"), ("at", ">f8", 3), ("id", "i4")], [("at", "f8", 4), ("id", "i4")]:
            given = np.ones(2, dtype)
            want = given.copy()
            want["at"][1, 0], want["id"][1] = 1.5, 0
            self.assert_same(self.saved(given), want)
            self.refused("s.kbc", "--threads=1", "B=out.npy", "-oB=out.npy", status=1, says="[1].id: the u32 4294967295")
            self.assert_same(np.load("out.npy"), want)

    def test_zeros_for_arrays_without_padding(self):
        self.shader("""layout(push_constant) uniform P { float k[2]; }; layout(binding = 0) buffer Y { vec2 y[]; };
            void main() { y[1].x = k[1] + 1; }""")
        self.assertEqual(self.launch("k=zeros", "y=elements:2"), "y = [[0.0, 0.0], [1.0, 0.0]]\n")
        self.launch("k=zeros", "y=elements:2", "-oy=out.npy")
        self.assert_same(np.load("out.npy"), np.float32([[0, 0], [1, 0]]))

    def test_header_and_members_of_every_size(self):
        """The total is 2 * 8 + 6 + 0.5 + 1.5 - 3, and the count 2 + 10."""
        printed = ("{count: %d, items: [{at: [0.0, 0.0, 0.0], weight: 0.0, step: 0, total: 0.1}, "
                   "{at: [0.0, 0.5, 0.0], weight: 1.5, step: -3, total: %.1f}]}")  # fmt: skip
        for text in "0, 0,0,0,0,0,0.1, 0,0.5,0,1.5,-3,0", printed % (0, 0):
            self.assertEqual(self.launch(*UNIFORMS, f"Items={text}", program=ITEMS), f"Items = {printed % (12, 21)}\n")
        wide = [("at", ">f8", 3), ("weight", "f4"), ("step", "i8"), ("total", "f8")]
        for item in np.dtype(ITEM), np.dtype([("note", "S3"), *ITEM[::-1]], align=True), np.dtype(wide):
            given = np.zeros((), [("items", item, 2), ("count", "u4")])
            for name, value in ("at", [0, 0.5, 0]), ("weight", 1.5), ("step", -3), ("note", b"hi"):
                if name in item.names:
                    given["items"][name][1] = value
            got = self.saved(given, *UNIFORMS, name="Items", program=ITEMS)
            given["count"], given["items"]["total"][1] = 12, 21
            self.assertEqual(got["count"], 12)
            for name in item.names:
                np.testing.assert_array_equal(got["items"][name], given["items"][name])
        self.assertEqual(got["items"].dtype.fields["total"], (np.dtype("f8"), 16))
        self.launch(*UNIFORMS, "Items=in.npy", "-o", "Items=out.bin", program=ITEMS)
        want = struct.pack("<I12x32x3febxd8x", 12, 0, 0.5, 0, 1.5, -3, 21)
        self.assertEqual(Path("out.bin").read_bytes(), want)
        self.refused(ITEMS, "--threads", "1", *UNIFORMS, "Items=0, 0,0,0,0,200,0", says="at .items[0].step: '200'")

    def test_std140_with_bools_and_nested_structs(self):
        self.shader("""struct In { bool on; float w[2]; }; struct Out { In inner[2]; mat2 m; };
            layout(std140, binding = 0) buffer B { Out o; int16_t last; };
            void main() { o.inner[0].on = !o.inner[1].on; o.m[1].x += o.inner[1].w[1]; last--; }""")
        self.launch("B=false,1,2,false,3,4,5,6,7,8,-9", "-o", "B=out.npy")
        got = np.load("out.npy")
        self.assertEqual(got["o"]["inner"]["on"].tolist(), [1, 0])
        self.assertEqual((got["o"]["m"].tolist(), got["last"]), ([[5, 6], [11, 8]], -10))
        self.assertIn("m: [[5.0, 6.0], [15.0, 8.0]]}, last: -11}", self.launch("B=out.npy"))

    def test_matrices(self):
        self.shader("""layout(push_constant) uniform P { layout(row_major) mat2x3 r; };
            layout(binding = 0) uniform U { mat3 c; mat2 many[4]; }; layout(binding = 1) buffer Y { vec4 y[]; };
            void main() { y[0] = vec4(c[1], many[1][1].x); y[1].xyz = r[1]; }""")
        columns = np.arange(1, 10, dtype=np.float32).reshape(3, 3)
        padded = np.pad(columns, ((0, 0), (0, 1)))
        np.save("packed.npy", columns)
        np.save("padded.npy", padded)
        columns.tofile("packed.bin")
        padded.tofile("padded.bin")
        for c in "1,2,3,4,5,6,7,8,9", "1,2,3,0,4,5,6,0,7,8,9,0", "packed.npy", "padded.npy", "packed.bin", "padded.bin":
            printed = self.launch("r=[[1,2],[3,4],[5,6]]", f"c={c}", "many=packed:1,2,3,4,5,6,7,8", "y=zeros:2")
            self.assertEqual(printed, "y = [[4.0, 5.0, 6.0, 7.0], [2.0, 4.0, 6.0, 0.0]]\n", c)
        self.turned_down("r=zeros", "c=1,2,3,4,5,6", "many=zeros", "y=zeros:2", says="f32[3][3] takes 9 numbers")

    def test_raw_vectors_with_and_without_padding(self):
        self.shader("layout(binding = 0) buffer B { vec3 p[]; }; void main() { p[0].x = p[p.length() - 1].z; }")
        for rows, columns, names in [
            (2, 3, ["p.bin"]), (2, 4, ["p.bin"]),
            (4, 3, ["packed:p.bin", "p.bin:4"]), (3, 4, ["padded:p.bin", "p.bin:3"]),
        ]:  # fmt: skip
            want = np.arange(rows * columns, dtype=np.float32).reshape(rows, columns)
            given = want.copy()
            given.tofile("p.bin")
            want[0, 0] = want[-1, 2]
            self.assert_same(self.saved(given, name="p"), want)
            for name in names:
                self.launch(f"p={name}", "-o", "p=out.bin")
                self.assertEqual(Path("out.bin").read_bytes(), want.tobytes())
        self.turned_down("p=p.bin", says=["ambiguous", "4 elements if packed, and with 3", "padded:FILE"])

    def test_uniform_array_with_and_without_padding(self):
        self.shader("""layout(std140, binding = 0) uniform U { float w[4]; };
            layout(binding = 1) buffer Y { float y[]; }; void main() { y[0] = w[2]; }""")
        w = np.float32([1, 2, 3, 4])
        for given in w, w[:3], np.pad(w[:, None], ((0, 0), (0, 3))).ravel():
            np.save("w.npy", given)
            given.tofile("w.bin")
            for text in "w.npy", ",".join(map(str, given)), "w.bin":
                self.assertEqual(self.launch(f"w={text}", "y=0"), "y = [3.0]\n", text)
        self.turned_down("w=1,2,3,4,5", "y=0", says="f32[4] takes 4 numbers")
        given[:13].tofile("w.bin")
        self.assertEqual(self.launch("w=w.bin", "y=0"), "y = [3.0]\n")
        given[:9].tofile("w.bin")
        self.turned_down("w=w.bin", "y=0", says="ambiguous")

    def test_structs_with_and_without_padding(self):
        self.shader(PAIRS)
        numbers = np.arange(24, dtype=np.float32)
        np.save("flat.npy", numbers)
        self.turned_down("B=flat.npy", says="ambiguous")
        self.assertEqual(self.saved(numbers.reshape(4, 6))[0].tolist(), [23, 1, 2, 3, 4, 5])
        self.assertEqual(self.saved(numbers.reshape(3, 8))[0].tolist(), [22, 1, 2, 3, 4, 5, 6, 7])
        self.assertIn("[{a: [23.0, ", self.launch("B=" + ",".join(map(str, numbers))))
        numbers.tofile("b.bin")
        self.assertIn("[{a: [22.0, ", self.launch("B=b.bin", says=["note:", "ambiguous"]))
        self.launch("B=packed:b.bin", "-o", "B=out.npy", "-o", "B=out.bin")
        self.assertEqual(np.fromfile("out.bin", np.float32).tolist(), [23, *range(1, 24)])
        self.assertEqual(np.load("out.npy")["b"][3].tolist(), [21, 22, 23])
        numbers[:12].tofile("b.bin")
        self.turned_down("B=b.bin", says="ambiguous")

    def test_narrow_members(self):
        self.shader("""layout(push_constant) uniform P { uint8_t k; float16_t h; bool on; };
            layout(binding = 0) buffer B { float n; int16_t rest[]; };
            void main() { n = h; rest[rest.length() - 1] = int16_t(on ? k : 0); }""")
        good = ["k=255", "h=2047.49999999", "on=true"]
        self.assertEqual(self.launch(*good, "B=0,-1,-2"), "B = {n: 2047.0, rest: [-1, 255]}\n")
        self.turned_down(*good, "B=0,1,2,3", says="whole 32-bit word")
        np.save("k.npy", np.uint32(256))
        for k in "k=256", "k=k.npy":
            self.turned_down(k, *good[1:], "B=0", says=["256", "u8"])

    def test_shader_without_names(self):
        self.shader(BODIES)
        self.call(os.environ["GLSLC"], "-O", "s.comp", "-o", "s.spv")
        given = np.array([([1, 2, 3], 4), ([5, 6, 7], 8)], [("x", "f4", 3), ("m", "f4")])
        self.assertEqual(self.saved(given, name="binding0", program="s.spv")["m"].tolist(), [4, 24])

    def test_info(self):
        self.assertIn("Items holds {count: u32, items: {at: f32[3], weight: f16,", self.kvm("info", ITEMS).out)
        params = json.loads(self.kvm("info", "--json", ITEMS).out)["entries"][0]["params"]
        self.assertEqual([[p.get(key) for key in ("resource", "set", "binding", "offset", "packed")] for p in params], [
            ["push_constant", None, None, 0, True], ["push_constant", None, None, 8, True],
            ["uniform", 0, 1, 0, False], ["uniform", 0, 1, 48, True], ["buffer", 2, 3, 0, False]])  # fmt: skip
        self.assertEqual(params[3]["layout"], {"length": 2, "stride": 16, "element": {"scalar": "f32"}})
        items = params[4]["layout"]["members"][1]
        self.assertEqual((items["name"], items["offset"], items["stride"]), ("items", 16, 32))
        self.assertEqual([member["offset"] for member in items["element"]["members"]], [0, 12, 14, 16])


if __name__ == "__main__":
    unittest.main()
