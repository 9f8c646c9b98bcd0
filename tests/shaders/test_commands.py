"""Shaders as kvm's and kasm's users meet them: parameters, defines, includes, traps and refusals."""

import json
import os
import shutil
import struct
import unittest
from pathlib import Path

import numpy as np
import plain_png
from harness import KVM, ROOT, Case

# The compiler starts three times as fast for a version before 450, which has far fewer built-in functions.
HEAD = "#version 430\nlayout(local_size_x = 4) in;\nlayout(binding = 0) buffer B { int x[]; };\n"
EXAMPLES = ROOT / "examples/shaders"


class Shaders(Case):
    def shader(self, body, name="s.comp"):
        """The body starts on line 4."""
        return self.write(name, HEAD + body + "\n")

    def spirv(self, source, *options):
        self.call(os.environ["GLSLC"], "--target-env=vulkan1.2", *options, source, "-o", "s.spv")
        return "s.spv"

    def batch(self, bodies, *options):
        """For each body, its ways to be run: from GLSL, and from glslc if there are options. Starting a compiler is slow."""
        names = [self.shader(body, f"s{k}.comp") for k, body in enumerate(bodies)]
        self.kasm(self.write("all.kasm", "".join(f'include "{name}"\n' for name in names)))
        if options:
            self.call(os.environ["GLSLC"], "-c", "--target-env=vulkan1.2", *options, *names)
        return [[("all.kbc", "--entry", f"s{k}")] + [(f"{name}.spv",)] * bool(options) for k, name in enumerate(names)]

    def result(self, program, *words):
        return self.kvm(program, "--blocks", "1", "x=0,0,0,0", *words).out

    def signature(self, program, *words):
        entry = json.loads(self.kvm("info", "--json", program, *words).out)["entries"][0]
        return [f"{p['name']}: {p.get('access', '')} {p['type']}".replace("  ", " ") for p in entry["params"]], entry

    def test_examples(self):
        saxpy = self.kvm(EXAMPLES / "saxpy.comp", "--threads", "3", "a=2", "x=1,2,3", "y=10,20,30")
        self.assertEqual(saxpy.out, "y = [12.0, 24.0, 36.0]\n")
        self.assertEqual(self.kvm(EXAMPLES / "norm.kasm", "x=3,4,12").out, "norm = 13.0\n")

    def test_float_sums(self):
        source = """#version 450
            #extension GL_EXT_shader_atomic_float : require
            layout(local_size_x = 3) in;
            layout(binding = 0) readonly buffer X { float x[]; };
            layout(binding = 1) buffer Y { vec2 y[]; };
            layout(binding = 2) buffer Z { float z[]; };
            layout(binding = 3) buffer W { uint count; float total; };
            void main() {
                float v = x[gl_LocalInvocationIndex];
                atomicAdd(y[0].x, v);
                atomicAdd(y[0][x.length() - 2], v);
                if (atomicAdd(z[0], 1) == 0) atomicAdd(total, 1);
            }"""
        self.kasm(self.write("s.comp", source))
        for program in "s.kbc", self.spirv("s.comp", "-O", "-g"):
            sums = self.signature(program)[1]["sums"]
            self.assertEqual([(s["array"], s["exact"], s["line"]) for s in sums], [("y", True, 10), ("z", False, 12), ("W", False, 12)])
            out = self.kvm(program, "--blocks", "1", "x=1e30,1,-1e30", "y=zeros:1", "z=0", "W=zeros:2").out
            self.assertIn("y = [[1.0, 1.0]]", out)

    def test_parameters(self):
        source = """#version 430
            layout(binding = 3) writeonly buffer C { vec3 lane[]; };
            layout(binding = 2) buffer Mixed { int n; float rest[]; };
            layout(binding = 1) readonly buffer A { uint data[]; } left;
            layout(set = 1, binding = 0) buffer B { double data[]; } right;
            layout(binding = 0) uniform U { mat2 m; float w[3]; };
            layout(push_constant) uniform P { float a; uvec2 size; };
            void main() { lane[0] = vec3(a, w[1], m[1].x); lane[1].z = 7; }"""
        self.assertEqual(self.signature(self.write("s.comp", source))[0], [
            "a: f32", "size: u32x2", "m: in f32[]", "w: in f32[]", "left: in u32[]", "Mixed: inout u32[]",
            "lane_: out f32x3[]", "right: inout f64[]"])  # fmt: skip
        words = "a=1", "size=1,1", "m=0,0,0,0,3,0,0,0", "w=0,2,0", "left=0", "Mixed=0", "right=0", "lane_=zeros:2"
        self.assertIn("lane_ = [[1.0, 2.0, 3.0], [0.0, 0.0, 7.0]]", self.kvm("s.comp", "--blocks", "1", *words).out)

    def test_unread_uniforms_are_optional(self):
        self.shader("layout(push_constant) uniform P { int pad, a; vec2 spare; };\n"
                    "layout(binding = 1) uniform U { int b, unread; };\nvoid main() { x[0] = a + b; }")  # fmt: skip
        self.kasm("s.comp")
        self.write("listing.kasm", self.kasm("-d", "s.kbc").out)
        for program in "s.comp", "listing.kasm":
            self.assertEqual(self.result(program, "a=1", "b=2"), "x = [3, 0, 0, 0]\n")
        self.refused("s.comp", "--blocks", "1", "x=0", "a=1", says="needs a value for b")

    def test_blocks_on_one_binding(self):
        others = "layout(binding = 0) buffer C { int y[]; };\nlayout(binding = 1) buffer D { int z[]; };\n"
        bodies = "x[1] = y[0] + 1;", "y[1] = x[0] + 1;", "atomicMax(y[1], x[0] + 1);"
        for [program] in self.batch(others + f"void main() {{ {body} }}" for body in bodies):
            self.assertEqual(self.result(*program, "z=0"), "x = [0, 1, 0, 0]\nz = [0]\n")
        self.shader(others + "void main() { z[0] = x[0] + y[0]; }")
        self.assertIn("z = [2]", self.result("s.comp", "y=2", "z=0"))
        self.shader(others + "void main() { z[0] = y[0]; }")
        self.assertEqual(self.signature("s.comp")[0], ["y: inout i32[]", "z: inout i32[]"])

    def test_blocks_without_bindings_are_no_views(self):
        self.write("s.comp", "#version 430\nbuffer A { int a[]; };\nbuffer B { int b[]; };\nvoid main() { a[0] = 1; }")
        self.assertEqual(self.kvm("s.comp", "--blocks", "1", "a=0", "b=7").out, "a = [1]\nb = [7]\n")

    def test_views_keep_the_first_one_s_values(self):
        self.write("s.comp", """#version 450
            #extension GL_EXT_shader_explicit_arithmetic_types : require
            // Second is used first.
            layout(binding = 0) buffer First { FIRST one[]; };
            layout(binding = 0) buffer Second { SECOND other[]; };
            void main() { other[1] = other[0]; one[0] = FIRST(9); }""")
        for first, second, kind, expected in [
            ("float", "uint", "u32", "9.0, 1.0, 3.0, 4.0"),
            ("float16_t", "f16vec2", "f16", "9.0, 2.0, 1.0, 2.0"),
            ("uint8_t", "uint16_t", "u32", "9, 2, 1, 2"),
            ("double", "dvec2", "f64", "9.0, 2.0, 1.0, 2.0"),
        ]:
            self.kasm("s.comp", f"-DFIRST={first}", f"-DSECOND={second}")
            self.assertEqual(self.signature("s.kbc")[0], [f"one: inout {kind}[]"])
            self.assertEqual(self.kvm("s.kbc", "--blocks", "1", "one=1,2,3,4").out, f"one = [{expected}]\n")

    def test_uniforms_outside_a_block_keep_the_source_s_order(self):
        self.shader("""uniform bool flip;
            uniform struct { ivec2 size; int steps[2]; } grid;
            uniform float unused;
            uniform mat3 m;
            void main() { x[0] = flip ? int(m[2].y) : grid.steps[1]; }""")
        self.assertEqual(self.signature("s.comp")[0][:5], ["flip: bool", "size: i32x2", "steps: in i32[]", "unused: f32", "m: in f32[]"])

    def test_arrays_with_initializers_or_without_uses_are_optional(self):
        self.shader("""struct Lamp { bool lit; double power; };
            uniform ivec2 steps[2] = ivec2[](ivec2(1, 2), ivec2(3, 4));
            uniform mat2x3 m = mat2x3(10, 20, 30, 40, 50, 60);
            uniform Lamp lamps[2] = Lamp[](Lamp(false, 100), Lamp(true, 200));
            uniform mat4 unused;
            uniform sampler2D unseen;
            void main() {
                uint i = gl_LocalInvocationID.x;
                x[i] = steps[i / 2][i % 2] + int(m[i % 2][i / 2 + 1] + lamps[i % 2].power) + 1000 * int(lamps[i / 2].lit);
            }""")
        self.kasm("s.comp")
        for more in [], ["--check"]:
            self.assertEqual(self.kvm("s.kbc", "--blocks", "1", "x=0,0,0,0", *more).out, "x = [121, 252, 1133, 1264]\n")
        self.assertEqual(self.result("s.kbc", "steps=5,6,7,8", "m=0,0,0,0,0,0"), "x = [105, 206, 1107, 1208]\n")
        self.assertIn("m: in f32[] = []", self.kvm("info", "s.kbc").out)
        self.write("t.comp", HEAD + "layout(binding = 1) uniform sampler2D unseen;\nvoid main() { x[0] = 5; }")
        self.write("p.kasm", 'include "t.comp"\nhost main(x: inout i32[])\nlaunch t(x) threads 1\nend\n')
        self.assertEqual(self.kvm("p.kasm", "x=0").out, "x = [5]\n")

    def test_arrays_of_blocks_without_a_length(self):
        self.write("s.comp", """#version 450
            #extension GL_EXT_nonuniform_qualifier : require
            layout(local_size_x = 2) in;
            layout(binding = 0) buffer A { int v[]; } rows[];
            layout(binding = 0) buffer B { ivec2 v[]; } pairs[];
            void main() { uint i = gl_LocalInvocationID.x; pairs[i].v[0].y = rows[1 - i].v[0]; }""")
        printed = self.kvm("s.comp", "-Drows.count=2", "--blocks", "1", "rows_0=1,0", "rows_1=2,0").out
        self.assertEqual(printed, "rows_0 = [1, 2]\nrows_1 = [2, 1]\n")
        self.refused("s.comp", "--blocks", "1", "rows_0=1,0", status=1, says=["s.comp:6", "-D rows.count=N"])
        self.refused("s.comp", "-Drows.count=0", says="must be from 1 to 64")

    def test_more_is_declared_than_a_kernel_takes(self):
        members = ", ".join(f"m{k}" for k in range(100))
        head = f"layout(binding = 1) uniform U {{ int {members}; }};\nlayout(binding = 2) uniform sampler2D all[1000], none;\n"
        self.shader(head + "void main() { x[0] = m1 - m99 + textureSize(all[0], 0).x; }")
        self.assertEqual(self.result("s.comp", "m1=7", "m99=2", "all_0=zeros:1x3"), "x = [8, 0, 0, 0]\n")
        self.shader(head + f"void main() {{ x[0] = {members.replace(',', '+')}; }}")
        self.refused("s.comp", says="limit of 64 parameters")

    def test_shader_that_is_for_neither_vulkan_nor_opengl(self):
        self.shader("uniform int a;\nlayout(push_constant) uniform P { int b; };\nvoid main() { x[0] = a + b; }")
        self.refused("s.comp", says=["s.comp:4:", "uniforms outside a block"])

    def test_robust_access(self):
        self.shader("layout(binding = 1) buffer W { int a[2], b; };\n"
                    "void main() { int i = int(gl_LocalInvocationID.x); x[i] = a[i] + 1; a[i] = 7; }")  # fmt: skip
        words = "s.comp", "--blocks", "1", "x=0,0,0", "W=4,5,6"
        self.assertEqual(self.kvm(*words, "-Drobust_access").out, "x = [5, 6, 1]\nW = {a: [7, 7], b: 6}\n")
        self.refused(*words, "-Drobust_access=0", status=1, says="s.comp:5")

    def test_pictures_are_images(self):
        self.write("s.comp", """#version 430
            layout(binding = 0, FORMAT) uniform readonly image2D stored;
            layout(binding = 1) uniform sampler2D sampled;
            layout(binding = 2, FORMAT) uniform writeonly image2D mean;
            void main() {
                ivec2 at = ivec2(gl_GlobalInvocationID);
                imageStore(mean, at, (imageLoad(stored, at) + texture(sampled, (at + 0.5) / imageSize(mean))) / 2);
            }""")
        pixels = np.array([[[0, 10, 200], [255, 1, 2], [3, 4, 5]], [[6, 7, 8], [9, 90, 11], [12, 13, 128]]], "u1")
        self.write("in.png", plain_png.encode(pixels))
        for form in "rgba8", "rgba16", "rgba16f", "rgba32f":
            self.kasm("s.comp", f"-DFORMAT={form}", "-o", f"{form}.kbc")
            self.kvm(f"{form}.kbc", "--blocks", "3,2", "stored=in.png", "sampled=in.png", "mean=zeros:2x3", "-o", "mean=png8:out.png")
            saved = plain_png.decode(Path("out.png").read_bytes())
            np.testing.assert_array_equal(saved, np.dstack([pixels, np.full((2, 3), 255)]), form)
        stored, sampled, _ = self.signature("s.comp", "-DFORMAT=r16f")[1]["params"]
        self.assertEqual([(p["type"], p["resource"], p["binding"], p["format"]) for p in (stored, sampled)],
                         [("f16[,]", "image", 0, "r16f"), ("f32x4[,]", "texture", 1, "rgba32f")])  # fmt: skip
        for define, says in {"sampled.filter=cubic": "linear or nearest", "sampled.format=r32i": "must be rgba32f,",
                             "stored.filter=linear": "a sampler NAME.filter", "stored.format=r8": "must be rgba8"}.items():  # fmt: skip
            self.refused("s.comp", "-DFORMAT=rgba8", "-D", define, says=says)
        np.save("bytes.npy", np.zeros((2, 3, 4), "u1"))
        for form, refused in ("rgba8", "sampled"), ("rgba16", "stored"):
            given = "stored=bytes.npy", f"sampled={'bytes.npy' if refused == 'sampled' else 'in.png'}", "mean=zeros:2x3"
            self.refused(f"{form}.kbc", "--blocks", "1", *given, says=[f"{refused}=bytes.npy", "divided by 255"])
        words = "stored=in.png", "sampled=zeros:0x3", "mean=zeros:2x3"
        self.refused("rgba8.kbc", "--blocks", "1", *words, status=1, says=["s.comp:7", "texels along each axis"])

    def test_defines_and_includes(self):
        self.write("lib/n.glsl", "layout(constant_id = 2) const int N = 1;\n")
        self.shader('#include "n.glsl"\nlayout(constant_id = 7) const float G = 1;\n'
                    "void main() { x[0] = N; x[1] = int(G * 2); x[2] = MACRO; }")  # fmt: skip
        self.assertEqual(self.result("s.comp", "-Ilib", "-DN=-5", "-D7=1.5", "-DMACRO=N*2"), "x = [-5, 3, -10, 0]\n")
        self.assertEqual(self.result(self.spirv("s.comp", "-Ilib", "-DMACRO=9"), "-DG=4"), "x = [1, 8, 9, 0]\n")
        self.refused("s.spv", "-DM=1", says="-D M=1: the shader has no specialization constant")
        self.refused("s.spv", "-DN=1.5", says="-D N=1.5: '1.5'")
        self.refused("s.comp", says=["s.comp:4:", 'cannot include "n.glsl"'])
        self.write("lib/n.glsl", '#include "n.glsl"\n#include "n.glsl"\n')
        self.refused("s.comp", "-Ilib", says="cycle")

    def test_an_included_file_that_is_no_shader_is_not_quoted(self):
        for name, is_quoted in {"notes.txt": False, "notes.glsl": True}.items():
            self.write(name, "\nsecret secret\n")
            self.shader(f'#include "{name}"\nvoid main() {{}}')
            self.assertEqual("secret" in self.refused("s.comp", says=name).err, is_quoted)

    def test_block_size(self):
        self.write("s.comp", "#version 430\nlayout(local_size_x_id = 0, local_size_y = 2) in;\n"
                   "layout(constant_id = 0) const uint WIDTH = 1;\nvoid main() {}")  # fmt: skip
        for define in "0=48", "WIDTH=48", "local_size_x=48":
            self.assertEqual(self.signature("s.comp", "-D", define)[1]["block"], [48, 2, 1])
        self.assertEqual(self.signature(self.spirv("s.comp", "--target-env=vulkan1.3"), "-D0=8")[1]["block"], [8, 2, 1])
        self.refused("s.comp", "-D0=1024", says="past the limit of 1024")
        self.refused("s.comp", "-Dlocal_size_y=4", says="-D local_size_y=4")
        self.shader("void main() {}")
        for program in "s.comp", self.spirv("s.comp"):
            self.refused(program, "-Dlocal_size_x=2", says="-D local_size_x=2")

    def test_constant_that_shares_the_block_size(self):
        source = """#version 430
            layout(constant_id = 0) const uint WIDTH = %d;
            layout(%s local_size_x_id = 0) in;
            layout(binding = 0) buffer B { uint x[]; };
            void main() { atomicAdd(x[0], 1); x[1] = WIDTH; x[2] = gl_WorkGroupSize.x; }"""
        for width, size in (4, ""), (1, "local_size_x = 4,"), (4, "local_size_x = 4,"):
            self.write("s.comp", source % (width, size))
            for program in "s.comp", self.spirv("s.comp", "--target-env=vulkan1.3"):
                self.assertEqual(self.result(program), "x = [4, 4, 4, 0]\n")
        self.write("s.comp", source % (4, "local_size_x = 8,"))
        self.refused("s.comp", says=["share the id 0", "-D 0=VALUE"])
        self.assertEqual(self.result("s.comp", "-DWIDTH=2"), "x = [2, 2, 2, 0]\n")

    def test_define_that_nothing_uses(self):
        self.shader("#define OF(n) SIZE_##n\n#ifndef RADIUS\n#define RADIUS 1\n#endif\n"
                    "void main() { x[0] = RADIUS; x[1] = OF(A); }")  # fmt: skip
        self.assertEqual(self.result("s.comp", "-DRADIUS=K", "-DK=3", "-DSIZE_A=2"), "x = [3, 2, 0, 0]\n")
        for define in "RADUIS=3", "FAST", "4=1":
            self.refused("s.comp", "-DSIZE_A=2", "-D", define, says=[f"-D {define}:", "nothing in it uses that name"])

    def compute(self, expression, kind, result, *operands):
        """The expression of a, b and c, for arrays of operands."""
        names = {np.float16: "float16_t", np.float32: "float", np.float64: "double"}
        self.write("s.comp", f"""#version {450 if np.float16 in (kind, result) else 430}
            #extension GL_EXT_shader_explicit_arithmetic_types : require
            layout(local_size_x = 64) in;
            layout(binding = 0) readonly buffer X {{ {names[kind]} x[]; }};
            layout(binding = 1) writeonly buffer Y {{ {names[result]} y[]; }};
            void main() {{
                uint i = gl_GlobalInvocationID.x;
                {names[kind]} a = x[i], b = x[(i + y.length()) % x.length()], c = x[x.length() - y.length() + i];
                y[i] = {expression};
            }}""")  # fmt: skip
        np.save("x.npy", np.concatenate(operands).astype(kind))
        count = len(operands[0])
        self.kvm("s.comp", "--threads", str(count), "x=x.npy", f"y=zeros:{count}", "-o", "y=y.npy")
        return np.load("y.npy")

    def test_halves_are_rounded_once(self):
        random = np.random.default_rng(3)
        below = np.arange(0x7BFF, dtype=np.uint16)
        ties = (below.view(np.float16).astype(np.float64) + (below + 1).view(np.float16)) / 2
        x = np.concatenate([ties * (1 - 1e-12), ties * (1 + 1e-12), [65519.999999, 65520, 1e300, 1e-300]])
        want = np.concatenate([below, below + 1, [0x7BFF, 0x7C00, 0x7C00, 0]])
        got = self.compute("float16_t(a)", np.float64, np.float16, np.concatenate([x, -x]))
        np.testing.assert_array_equal(got.view(np.uint16), np.concatenate([want, want | 0x8000]))
        # Half of these products are ties, which the tiny addend decides. All is exact in doubles.
        a, b = 1 + random.integers(0, 300, 4000) / 1024, random.choice([1.5, -1.5, 6], 4000)
        c = random.choice([2.0**-24, -(2.0**-24), 0, 3], 4000)
        got = self.compute("fma(a, b, c)", np.float16, np.float16, a, b, c)
        np.testing.assert_array_equal(got, (a * b + c).astype(np.float16))

    def test_fract_and_mod_stay_in_range(self):
        random = np.random.default_rng(4)
        for kind, bits in (np.float16, np.uint16), (np.float32, np.uint32), (np.float64, np.uint64):
            with self.subTest(kind.__name__), np.errstate(all="ignore"):
                edges = np.array([0, 1, 7, -7, 0.1, 123456792, -1e-7, -1e-30, np.inf, np.nan]).astype(kind)
                a, b = random.integers(0, np.iinfo(bits).max, (2, 2000), bits).view(kind)
                a, b = np.append(a, edges.repeat(len(edges))), np.append(b, np.tile(edges, len(edges)))
                want = np.mod(a.astype(np.float64), b).astype(kind)
                want = np.where(want == b, np.nextafter(b, kind(0)), want)
                np.testing.assert_array_equal(self.compute("mod(a, b)", kind, kind, a, b), want)
                want = np.minimum(a - np.floor(a), np.nextafter(kind(1), kind(0)))
                np.testing.assert_array_equal(self.compute("fract(a)", kind, kind, a), want)

    def test_source_that_would_swamp_the_compiler(self):
        doubling = "#define A0 1\n" + "".join(f"#define A{n + 1} (A{n} + A{n})\n" for n in range(40))
        self.write("doubling.glsl", doubling)
        for body in (
            doubling + "void main() { x[0] = A40; }",
            doubling + "#if A40\n#endif",
            '#include "doubling.glsl"\nvoid main() { x[0] = A40; }',
            "#define D(v) (v + v)\n#define CALL(f, v) f(v)\nint y = " + "CALL(D, " * 40 + "1" + ")" * 40 + ";",
        ):
            self.refused(self.shader(body), says=["s.comp:", "limit of 4194304 tokens"])
        self.shader(doubling + "#define x x\nvoid main() { x[0] = A10; }")
        self.assertEqual(self.result("s.comp"), "x = [1024, 0, 0, 0]\n")
        self.shader("void main() { int v = x[1] + 1;\nx[0] = v" + " + v" * 20000 + "; }")
        self.refused("s.comp", says=["s.comp:5:", "limit of 16384 operators"])
        self.shader("void main() { int v = x[1] + 1;\nx[0] = v" + " + v" * 16000 + "; }")
        small_stack = ["sh", "-c", 'ulimit -s 1024 && exec "$@"', "sh", KVM]
        self.assertEqual(self.call(*small_stack, "s.comp", "--threads", "1", "x=0,0").out, "x = [16001, 0]\n")

    def test_included_in_kasm(self):
        self.shader("void main() { x[gl_GlobalInvocationID.x] = K; }", "set-all.comp")
        self.spirv(self.shader("void main() { x[gl_GlobalInvocationID.x] *= 2; }"), "-O")
        self.write("p.kasm", 'host main() -> (x: i32[])\nx = alloc i32[2]\nlaunch set_all(x) threads 2\n'
                   'launch s(x) threads 1\nreturn x\nend\ninclude "set-all.comp"\ninclude "s.spv"\n')  # fmt: skip
        self.kasm("p.kasm", "-DK=3")
        self.assertEqual(self.kvm("p.kbc").out, "x = [6, 3]\n")
        self.refused("p.kasm", "-DK=3", "-DUNUSED=1", says="no scalar constant 'UNUSED'")

    def test_traps_name_the_line(self):
        for declaration, access, says in [
            ("", "x[i]", "4"),
            ("shared int t[2][3];", "t[0][i]", "t[0, 4] is out of bounds"),
            ("const int t[2] = int[](1, 2);", "t[i]", "4"),
            ("ivec3 v;", "v[i]", "the index 4 is outside its vector, which has length 3"),
            ("", "1 / (i - 4)", "zero"),
            ("layout(binding = 1) buffer W { int a[2], b[8]; };", "a[i]", "outside"),
            ("layout(binding = 1) buffer W { int a; ivec4 b[]; };", "b[i << 28].x", "the array has length 16"),
        ]:
            with self.subTest(access):
                self.shader(
                    f"{declaration}\nint get(int i) {{\n  return {access};\n}}\nvoid main() {{ x[1] = get(x[0]); }}"
                )
                more = ["W=zeros:16"] if "W" in declaration else []
                self.refused("s.comp", "--threads", "1", "x=4,0", *more, status=1, says=["s.comp:6", says, access])
        self.refused(self.spirv("s.comp", "-g"), "--threads", "1", "x=4,0", "W=0", status=1, says="s.comp:6")

    def test_undefined_results_get_our_meaning(self):
        self.shader("shared int s;\nvoid main() { int u; x[2] = u + s; x[1] = 1 << x[0]; x[0] = int(x[0] * 1e20); }")
        self.assertEqual(self.kvm("s.comp", "--threads", "1", "x=33,9,9").out, "x = [2147483647, 2, 0]\n")
        self.shader("void main() { uint i = gl_LocalInvocationID.x; int w[3];\n"
                    "if (x[i] == 0) w = int[](7, 8, 9); x[i] = w[i % 3]; }")  # fmt: skip
        self.assertEqual(self.kvm("s.comp", "--blocks", "1", "x=1,0,1,0").out, "x = [0, 8, 0, 7]\n")

    def test_fall_through(self):
        cases = [
            ("switch (r) { case 1: r += 10; default: r *= 3; }", [0, 33, 6, 9]),
            ("switch (r) { case 3: r++; default: r *= 3; case 1: r += 10; break; case 2: r = -r; }", [10, 11, -2, 22]),
            ("switch (2) { case 1: r = 0; case 2: if (r == 1) break; r += 5; default: r *= 2; }", [10, 1, 14, 16]),
            ("switch (r) { case 0: r = 10; case 1: r += subgroupAdd(1); }", [12, 3, 2, 3]),
        ]
        around = ("#extension GL_KHR_shader_subgroup_arithmetic : require\n"
                  "void main() { uint i = gl_GlobalInvocationID.x; int r = x[i]; %s x[i] = r; }")  # fmt: skip
        for (body, expected), programs in zip(cases, self.batch([around % body for body, _ in cases], "-O", "-g"), strict=True):
            for program in programs:
                self.assertEqual(self.kvm(*program, "--blocks", "1", "x=0,1,2,3").out, f"x = {expected}\n", body)

    def test_value_chosen_deep_within_branches(self):
        ifs = "".join(f"if (r != {n}) {{" for n in range(10, 30))
        self.shader(f"void main() {{ uint i = gl_GlobalInvocationID.x; int r = x[i]; {ifs}\n"
                    "if (r > 1) r = atomicAdd(x[i], 1) * 3; else r = atomicOr(x[i], 1) + 7;\n"
                    + "} else return;" * 20 + "x[i] = r; }")  # fmt: skip
        self.assertEqual(
            self.kvm(self.spirv("s.comp", "-O", "-g"), "--blocks", "1", "x=0,1,2,15").out, "x = [7, 8, 6, 15]\n"
        )

    def test_printf(self):
        self.shader("#extension GL_EXT_debug_printf : require\n"
                    'void main() { debugPrintfEXT("{%d} %u %04x %5.2f %v2f 100%%\\n", -1, -1, 255, 0.5, vec2(1, 2)); }')  # fmt: skip
        printed = self.kvm("s.comp", "--threads", "1", "x=0").out
        self.assertEqual(printed, "{-1} 4294967295 00ff  0.50 1.000000, 2.000000 100%\nx = [0]\n")
        source = '#extension GL_EXT_debug_printf : require\nvoid main() { debugPrintfEXT("%s", 5, 255u, 7); }'
        self.shader(source % "%.3d|%.8x|%.0u")
        self.assertEqual(self.kvm("s.comp", "--threads", "1", "x=0").out, "005|000000ff|7\nx = [0]\n")
        self.refused(self.shader(source % "%5.3d"), says="a width or a precision")

    def test_block_that_parts(self):
        bodies = (
            "if (me < 2)\nbarrier();\nbarrier();",
            "if (me < 2)\nbarrier();\nx[3] = 1;",
            "if (me < 2)\nbarrier();\nelse barrier();",
            "if (me == 0) { while (flag == 0)\nbarrier();\n} else { barrier(); flag = 1; }",
            "for (uint k = 0; k <= me; k++)\nbarrier();\nx[3] = 1;",
        )
        around = "shared int flag;\nvoid main() { uint me = gl_LocalInvocationID.x + x[0];\n%s\n}"
        for k, programs in enumerate(self.batch([around % body for body in bodies], "-O", "-g")):
            for program in programs:
                self.refused(*program, "--blocks", "1", "x=0,0,0,0", status=1, says=[f"s{k}.comp:7:", "the block parts"])

    def test_threads_that_are_done_do_not_count(self):
        bodies = (
            "if (me == 3) { x[3] = 9; return; } EXCHANGE",
            "if (me < 3) { EXCHANGE } else x[3] = 9;",
            "if (me < 3) { EXCHANGE return; } x[3] = 9;",
            "x[3] = 9; if (me < 3) { tile[me] = int(me); barrier(); } if (me < 3) x[me] = tile[2 - me];",
        )
        around = ("shared int tile[4];\n#define EXCHANGE tile[me] = int(me); barrier(); x[me] = tile[2 - me];\n"
                  "void main() { uint me = gl_LocalInvocationID.x; %s }")  # fmt: skip
        for body, [program] in zip(bodies, self.batch([around % body for body in bodies]), strict=True):
            self.assertEqual(self.result(*program), "x = [2, 1, 0, 9]\n", body)

    def test_barriers_on_what_the_block_nearly_agrees_on(self):
        conditions = ("k < 6", "k <= 8", "k > 8", "k + 1 < 8", "(k & ~1u) == 0", "k / 6 == 0", "(k >> 1) == 0",
                      "2 * k < 4", "8 - k < 8", "k < x[0]", "float(k) < 2")  # fmt: skip
        steps = "k += 4", "k += 2", "k += k", "k += gl_LocalInvocationID.x * 4"
        bodies = [f"for (uint k = gl_LocalInvocationID.x; k < 16; {step}) barrier();" for step in steps]
        bodies += [f"uint k = gl_GlobalInvocationID.x; if ({condition}) barrier();" for condition in conditions]
        self.batch(f"void main() {{ {body} }}" for body in bodies)
        kernels = self.kasm("-d", "all.kbc").out.split("kernel s")[1:]
        checked = [bodies[int(text.partition("(")[0])] for text in kernels if "the block parts" in text]
        self.assertCountEqual(checked, bodies[1:])
        self.shader("void main() {\nif ((int(gl_GlobalInvocationID.x) - 4) / 4 == 0)\nbarrier();\n}")
        self.kvm("s.comp", "--blocks", "1", "x=0", status=1, says=["s.comp:5:", "not negative"])

    def test_what_the_compiler_adds_hides_no_race_without_lines(self):
        self.write("s.comp", """#version 430
            layout(local_size_x = 4) in;
            shared uint s[4], never;
            void main() {
                uint me = gl_LocalInvocationID.x;
                s[me] = me;
                if (me > 3 + never) return;
                if (s[3 - me] > 3) barrier();
            }""")
        for program in "s.comp", ROOT / "tests/check/cases/a_uniform_condition_is_no_barrier.kasm":
            self.kasm(program, "--strip", "-o", "s.kbc")
            self.refused("s.kbc", "--check", "--blocks", "1", status=1, says="a race on shared")

    def test_syntax_errors(self):
        self.write("bad.glsl", "\nint f() { return missing; }\n")
        self.refused(self.shader('#include "bad.glsl"\nvoid main() {}'), says=["bad.glsl:2:", "undeclared identifier"])
        self.refused(self.shader("void main() {\n  x[0] = ;\n}"), says=["s.comp:5:3: error: syntax error", "x[0] = ;"])

    def test_godot_s_header(self):
        self.write("s.glsl", "#[compute]\r\n" + HEAD + "void main() { x[4] = 1; }")
        self.refused("s.glsl", "--blocks", "1", "x=0", status=1, says=["s.glsl:5:", "x[4] is out of bounds"])

    def test_opengl_s_dialects(self):
        self.write("blocks.glsl", "layout(binding = 1,\n  shared) buffer W { int w[2], last; };\n")
        self.write("s.comp", """\
            #version 330 compatibility
            #extension GL_ARB_compute_shader : require
            #extension GL_NV_shader_atomic_float : require
            #include "blocks.glsl"
            const int packed = 2; // layout(
            shared float total;
            layout(local_size_x = packed) in;
            layout(packed, binding = 0) buffer B { float sums[1]; };
            void main() { atomicAdd(total, 1.5); barrier(); sums[0] = total + w[last]; }""")
        self.kasm("s.comp")
        self.assertEqual(self.signature("s.kbc")[1]["params"][1]["layout"]["members"][1]["offset"], 32)
        self.assertIn("B = [10.0]", self.kvm("s.kbc", "--blocks", "1", "B=0", "W=6,7,1").out)
        self.refused("s.kbc", "--blocks", "1", "B=0", "W=6,7,2", status=1, says="s.comp:9")

    def test_choices_of_three_and_saturating_dot_products(self):
        """lavapipe has neither, and Debian 12's glslc has the second only as an instruction's number."""
        self.write("s.comp", """#version 450
            #extension GL_AMD_shader_trinary_minmax : require
            #extension GL_EXT_spirv_intrinsics : require
            #define DOT spirv_instruction(extensions = ["SPV_KHR_integer_dot_product"], capabilities = [6018, 6019],
            DOT id = 4453) int signed_dot(int a, int b, int sum, spirv_literal int packing);
            DOT id = 4454) uint unsigned_dot(uint a, uint b, uint sum, spirv_literal int packing);
            DOT id = 4455) int mixed_dot(int a, uint b, int sum, spirv_literal int packing);
            spirv_instruction(id = 5631) int expect(int value, int likely);
            layout(binding = 0) readonly buffer X { ivec3 x[]; };
            layout(binding = 1) writeonly buffer Y { ivec3 y[]; };
            #define ALL(v) ivec3(min3(v.x, v.y, v.z), mid3(v.x, v.y, v.z), max3(v.x, v.y, v.z))
            void main() {
                uint i = gl_GlobalInvocationID.x;
                ivec3 s = x[i];
                uvec3 u = uvec3(s);
                y[4 * i] = ALL(s); y[4 * i + 1] = ALL(u); y[4 * i + 2] = ALL(vec3(s >> 8));
                y[4 * i + 3] = ivec3(signed_dot(s.x, s.y, s.z, 0), unsigned_dot(u.x, u.y, u.z, 0), mixed_dot(s.x, u.y, expect(s.z, 1), 0));
            }""")  # fmt: skip
        x = np.random.default_rng(5).integers(-(2**31), 2**31, (200, 3), "i4")
        x[:160, 2] = np.tile([2**31 - 1000, 1000 - 2**31, -1000, 0], 40)
        np.save("x.npy", x)
        self.kvm("s.comp", "--threads", "200", "x=x.npy", "y=zeros:800", "-o", "y=y.npy")
        y = np.load("y.npy").reshape(200, 4, 3)
        for k, values in enumerate([x, x.view("u4"), x >> 8]):
            np.testing.assert_array_equal(y[:, k], np.sort(values).view("i4"))
        for k, (a, b, total) in enumerate([("i1", "i1", "i4"), ("u1", "u1", "u4"), ("i1", "u1", "i4")]):
            exact = (x.view(a)[:, :4].astype("i8") * x.view(b)[:, 4:8]).sum(1) + x.view(total)[:, 2]
            np.testing.assert_array_equal(y[:, 3, k].view(total), exact.clip(np.iinfo(total).min, np.iinfo(total).max))

    def test_unsupported(self):
        reference = "#extension GL_EXT_buffer_reference : require\nlayout(buffer_reference) buffer R { int v; };"
        for declaration, use, says in [
            ("\nlayout(binding = 1) uniform isampler2DMS t;", "texelFetch(t, ivec2(0), 0).x", "multisampled images"),
            ("layout(constant_id = 0) const int N = 2;\nint quads[N / 4];", "quads[x[1]]", "'quads' cannot be imported: arrays of length 0"),
            ("layout(binding = 1, r32i) uniform iimage2D a;\nlayout(binding = 1, r32i) uniform iimage3D b;",
             "imageAtomicAdd(a, ivec2(0), imageLoad(b, ivec3(0)).x)", "different formats or dimensions share binding 1"),
            (reference + "layout(push_constant) uniform P { R r; };", "r.v", "pointers"),
        ]:
            self.refused(self.shader(f"{declaration}\nvoid main() {{\nx[0] = {use};\n}}"), says=["s.comp:7:", says])
        self.write("s.frag", "#version 430\nvoid main() {}")
        for program in "s.frag", self.spirv("s.frag"):
            self.refused(program, says="fragment shaders are not supported")

    def test_limits(self):
        calls = "".join(f"void f{n + 1}() {{ f{n}(); f{n}(); }}\n" for n in range(40))
        self.shader("void f0() { x[0]++; }\n" + calls + "void main() { f40(); }")
        self.refused("s.comp", says="past the limit of 1,000,000 instructions")
        self.refused(self.shader("void main() {" + "if (x[0] > 0) {" * 49 + "x[0]++;" + "}" * 50), says="48 levels")
        self.refused(self.shader("shared int big[20000];\nvoid main() { big[0] = 1; }"), says="shared")

    def test_cut_and_corrupt(self):
        whole = Path(self.spirv(self.shader("void main() { x[0] = 5; }"))).read_bytes()
        for size in *range(2, len(whole), 90), *range(24, len(whole), 100), 20, len(whole) - 4:
            self.refused(self.write("cut.spv", whole[:size]), says="SPIR-V")
        self.refused(self.write("bad.spv", whole[:12] + struct.pack("<I", 3) + whole[16:]), says="outside the module's")
        self.refused(self.write("bad.spv", whole[:20] + bytes(4) + whole[24:]), says="corrupt at byte 20")
        count = len(whole) // 4
        self.write("swapped.spv", struct.pack(f">{count}I", *struct.unpack(f"<{count}I", whole)))
        self.assertEqual(self.result("swapped.spv"), "x = [5, 0, 0, 0]\n")

    def test_hlsl(self):
        self.write("s.hlsl", "RWStructuredBuffer<int> x : register(u0);\ngroupshared int t[4];\n[numthreads(4, 1, 1)]\n"
                   "void main(uint3 id : SV_DispatchThreadID) {\n"
                   "t[id.x] = id.x; GroupMemoryBarrierWithGroupSync(); x[id.x] = t[3 - id.x]; }")  # fmt: skip
        self.assertEqual(
            self.result(self.spirv("s.hlsl", "-fshader-stage=compute", "--target-env=vulkan1.0")), "x = [3, 2, 1, 0]\n"
        )

    def test_module_is_found_beside_a_moved_program(self):
        self.shader("void main() { x[0] = 5; }")
        os.makedirs("moved/kvmrt")
        program = shutil.copy(KVM, "moved")
        module = shutil.copy(os.environ["GLSL_MODULE"], "moved/kvmrt")
        self.assertEqual(self.call(program, "s.comp", "--threads", "1", "x=0").out, "x = [5]\n")
        Path(module).write_text("damaged")
        self.refused("s.comp", program=program, says=["GLSL needs the module kvmrt-glsl.so", "glslc"])
        self.assertEqual(self.call(program, self.spirv("s.comp"), "--threads", "1", "x=0").out, "x = [5]\n")


if __name__ == "__main__":
    unittest.main()
