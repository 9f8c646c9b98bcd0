"""NumPy arrays given for a shader's blocks."""

import tempfile
import unittest
from pathlib import Path

import kvmrt
import numpy as np

HEAD = """#version 450
#extension GL_EXT_shader_explicit_arithmetic_types : require
layout(local_size_x = 1) in;
"""


def shader(text):
    return kvmrt.assemble(HEAD + text, name="s.comp", device="cpu").s


class Blocks(unittest.TestCase):
    def test_a_gradient_passes_through_structs(self):
        weigh = shader("""struct Particle { vec2 place; float mass; float unused; };
            layout(std430, binding = 0) buffer Block { Particle particles[]; };
            void main() {
                Particle p = particles[gl_GlobalInvocationID.x];
                if (p.mass > 0) p.place *= p.mass;
                particles[gl_GlobalInvocationID.x] = p;
            }""")
        for ample_bytes in None, 1:
            x = kvmrt.array([[1.0, 2, 3, 0], [4, 5, -6, 0]])
            with kvmrt.Tape(ample_bytes=ample_bytes) as tape:
                for _ in range(3):
                    weigh(x, threads=2)
            self.assertEqual(tape.gradient([(x, 1)], x).tolist(), [[27, 27, 82, 1], [1, 1, 1, 1]])

    def test_a_gradient_passes_through_frexp_and_modf(self):
        split = shader("""layout(std430, binding = 0) buffer Block { float x[]; };
            void main() {
                int exponent;
                float whole, v = x[gl_GlobalInvocationID.x], fraction = frexp(v, exponent);
                x[gl_GlobalInvocationID.x] = fraction + ldexp(v, exponent) + 16 * modf(v, whole) + whole;
            }""")
        x = kvmrt.array([5.5, -0.1875])
        with kvmrt.Tape() as tape:
            split(x, threads=2)
        self.assertEqual(tape.gradient([(x, 1)], x).tolist(), [1 / 8 + 8 + 16, 4 + 1 / 4 + 16])

    def test_gradients_at_zeros_and_whole_numbers(self):
        points = [0.0, -0.0, 4.0, -4.0, -1e-9]
        for formula, expected in {
            "mod(v, 2.0)": [1] * 5,
            "mod(v, -2.0)": [1] * 5,
            "mod(v, 2.0 + 0.0 * v)": [1] * 5,
            "fract(v)": [1] * 5,
            "modf(v, whole)": [1] * 5,
            "sign(v)": [0] * 5,
            "asinh(v)": [1, 1, 17**-0.5, 17**-0.5, 1],
            "atanh(v / 8.0)": [1 / 8, 1 / 8, 1 / 6, 1 / 6, 1 / 8],
            "sinh(v)": np.cosh(points),
            "cosh(v)": np.sinh(points),
        }.items():
            kernel = shader(f"""layout(std430, binding = 0) buffer Block {{ float x[]; }};
                void main() {{ float whole, v = x[gl_GlobalInvocationID.x]; x[gl_GlobalInvocationID.x] = {formula}; }}""")
            x = kvmrt.array(points)
            with kvmrt.Tape() as tape:
                kernel(x, threads=len(points))
            np.testing.assert_allclose(tape.gradient([(x, 1)], x), expected, 1e-5, 1e-6, err_msg=formula)

    def test_images_and_views(self):
        source = HEAD + """layout(binding = 0) uniform sampler2D picture;
            layout(binding = 1, r16f) uniform writeonly image3D volume;
            layout(binding = 2) buffer A { float reals[]; };
            layout(binding = 2) buffer B { uint bits[]; };
            void main() { imageStore(volume, ivec3(2, 1, 0), texture(picture, vec2(reals[0], 0)).gggg); bits[9] = 1; bits[0] ^= 1 << 31; }"""
        defines = {"picture.format": "rg8", "picture.address": "repeat", "robust_access": True}
        kernel = kvmrt.assemble(source, name="s.comp", device="cpu", defines=defines).s
        self.assertEqual([p.binding.resource for p in kernel.parameters], ["texture", "image", "buffer"])
        volume, reals = np.zeros((1, 2, 3), np.float16), np.array([1.375], np.float32)
        kernel(np.array([[[9, 0], [9, 255]]], np.uint8), volume, reals, threads=1)
        self.assertEqual((volume.tolist(), reals.tolist()), ([[[0, 0, 0], [0, 0, 0.25]]], [-1.375]))
        with self.assertRaisesRegex(TypeError, "scaled so that white is that type's greatest value"):
            kernel(np.ones((1, 2, 2), np.float32), volume, reals, threads=1)

    def test_block_of_floats(self):
        kernel = shader("struct Body { vec3 at; float mass; }; layout(binding = 0) buffer B { Body b[]; };\n"
                        "void main() { b[b.length() - 1].mass *= b[0].at.y; }")  # fmt: skip
        numbers = np.arange(1, 9, dtype=np.float32)
        for view in (lambda a: a), (lambda a: a.reshape(2, 4)), (lambda a: a.view(np.uint32)):
            held = numbers.copy()
            kernel(view(held), threads=1)
            self.assertEqual(held.tolist(), [1, 2, 3, 4, 5, 6, 7, 16])
        with self.assertRaisesRegex(TypeError, "f32 in the shader, and f64 in the array.*array of float32"):
            kernel(numbers.astype(np.float64), threads=1)
        with self.assertRaisesRegex(ValueError, r"4 numbers for each element, and the shape is \(4, 3\)"):
            kernel(np.zeros((4, 3), np.float32), threads=1)
        doubled, owned = numbers.repeat(2), kvmrt.array(numbers.reshape(2, 4))
        for held in doubled[::2], owned:
            kernel(held, threads=1)
        self.assertEqual((doubled[-3:].tolist(), owned[1].tolist()), ([7, 16, 8], [5, 6, 7, 16]))
        self.assertEqual(kernel.parameters[0].binding, kvmrt.Binding("buffer", 0, 0, 0))

    def test_structured_arrays_of_any_padding(self):
        kernel = shader("struct P { int8_t k; vec3 at; double e; bool on; };\n"
                        "layout(binding = 0) buffer B { P p[]; }; layout(binding = 1) buffer C { P q[]; };\n"
                        "void main() { p[1].e = p[1].k + p[0].at.z + q.length(); p[1].on = !p[0].on; }")  # fmt: skip
        fields = [("k", "i1"), ("at", "f4", 3), ("e", "f8"), ("on", "?")]
        declared = {"names": ["k", "at", "e", "on"], "formats": ["i1", "3f4", "f8", "u4"],
                    "offsets": [0, 16, 32, 40], "itemsize": 48}  # fmt: skip
        for dtype in np.dtype(fields), np.dtype([*fields[::-1], ("tag", "U3")], align=True), np.dtype(declared):
            held = np.zeros(2, dtype)
            held["k"], held["at"] = [1, -2], [[3, 4, 5], [6, 7, 8]]
            want = held.copy()
            want["e"][1], want["on"][1] = 6, True
            kernel(held, np.zeros(3, dtype), threads=1)
            np.testing.assert_array_equal(held, want)
        with self.assertRaisesRegex(ValueError, "the field e is missing"):
            kernel(np.zeros(2, fields[:2]), held, threads=1)
        packed = np.zeros(2, fields)
        with self.assertRaisesRegex(ValueError, "overlaps another argument"):
            kernel(packed, packed, threads=1)
        with self.assertRaises(TypeError) as caught:
            kernel(np.zeros((2, 6), np.float32), held, threads=1)
        self.assertIn("structured array", str(caught.exception))
        self.assertNotIn("astype", str(caught.exception))

    def test_dates_and_chosen_fields(self):
        kernel = shader("struct P { vec2 at; float mass; }; layout(binding = 0) buffer B { P p[]; };\n"
                        "void main() { p[1].mass += p[0].at.y; }")  # fmt: skip
        held = np.array([(1, 10, [2, 3]), (4, 20, [5, 6])], [("mass", "f4"), ("born", "M8[s]"), ("at", "f4", 2)])
        want = held.copy()
        for view in held, held[["at", "mass"]], held[::-1]:
            kernel(view, threads=1)
        want["mass"] = [1 + 6, 4 + 3 + 3]
        np.testing.assert_array_equal(held, want)

    def test_a_list_draws_no_advice_to_make_words(self):
        kernel = shader("layout(binding = 0) buffer B { float x[2]; }; void main() { x[0] += 1; }")
        with self.assertRaisesRegex(TypeError, r"'B' is the block f32\[2\], which takes an array of its members, not list"):
            kernel([1, 2], threads=1)

    def test_block_that_a_host_function_passes_on(self):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "s.comp").write_text(HEAD + "struct P { float mass; vec2 at; };\n"
                                              "layout(binding = 0) buffer B { P p[]; }; void main() { p[1].at.y++; }")  # fmt: skip
            host = 'include "s.comp"\nhost main(b: inout u32[]) -> inout u32[]\nlaunch s(b) threads 1\nreturn b\nend'
            module = kvmrt.assemble(host, include_dirs=[folder], device="cpu")
        held = np.ones(2, [("mass", "f4"), ("at", "f4", 2)])
        self.assertIs(module.main(held), held)
        self.assertEqual(held["at"].tolist(), [[1, 1], [1, 2]])

    def test_narrow_push_constant(self):
        kernel = shader("layout(push_constant) uniform P { uint8_t k; }; layout(binding = 1) buffer Y { int y[]; };\n"
                        "void main() { y[0] = k; }")  # fmt: skip
        y = np.zeros(1, np.int32)
        kernel(255, y, threads=1)
        with self.assertRaisesRegex(OverflowError, "256 does not fit the shader's u8"):
            kernel(256, y, threads=1)
        self.assertEqual(y[0], 255)

    def test_an_array_s_initializer(self):
        kernel = shader("uniform float w[2] = float[](3, 4);\nlayout(binding = 0) buffer Y { float y[]; };\n"
                        "void main() { y[0] += w[1]; }")  # fmt: skip
        y = np.zeros(1, np.float32)
        kernel(y=y, threads=1)
        kernel(np.float32([10, 20]), y, threads=1)
        self.assertEqual((y[0], kernel.parameters[0].default), (24, ()))

    def test_uniforms(self):
        kernel = shader("layout(binding = 0) uniform U { mat3 m; float w[4]; };\n"
                        "layout(binding = 1) buffer Y { float y[]; };\nvoid main() { y[0] = m[1].z; y[1] = w[2]; }")  # fmt: skip
        m, w = np.arange(9.0).reshape(3, 3), np.arange(4, dtype=np.float32)
        for arguments in (m, w), (np.pad(m, ((0, 0), (0, 1))).astype(np.float32).ravel(), w.repeat(4)):
            y = np.zeros(2, np.float32)
            kernel(*arguments, y, threads=1)
            self.assertEqual(y.tolist(), [5, 2])


if __name__ == "__main__":
    unittest.main()
