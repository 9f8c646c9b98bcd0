"""Images, samplers, arrays of blocks, OpenGL's uniforms and robust access, through kvm and directly on lavapipe.

    test_resources.py DEVICE

On another device than `cpu`, the results must also have the same bits as there.
"""

import json
import os
import struct
import sys
import unittest
from dataclasses import dataclass

import needs
import numpy as np
from harness import Case

GLSLC, REFERENCE = (os.path.abspath(os.environ[name]) for name in ("GLSLC", "REFERENCE"))
DEVICE = sys.argv[1]
THREADS, SLOTS = 64, 256

# Vulkan's numbers.
SAMPLER, COMBINED, TEXTURE, IMAGE, TEXEL_BUFFER, IMAGE_BUFFER, UNIFORM, BUFFER = range(8)
VIEWS = {"1D": 0, "2D": 1, "3D": 2, "Cube": 3, "1DArray": 4, "2DArray": 5, "CubeArray": 6, "Buffer": 0}
FILTERS = {"nearest": 0, "linear": 1}
ADDRESSES = {"repeat": 0, "mirror": 1, "clamp": 2, "border": 3}
COMPARISONS = {None: 0, "less": 1, "less_equal": 3, "greater": 4, "greater_equal": 6}
FORMATS = {
    "rgba32f": (109, "f4", 4), "rg32f": (103, "f4", 2), "r32f": (100, "f4", 1), "rgba16f": (97, "f2", 4), "r16f": (76, "f2", 1),
    "rgba8": (37, "u1", 4), "rg8": (16, "u1", 2), "r8": (9, "u1", 1), "rgba16": (91, "u2", 4), "r16": (70, "u2", 1),
    "rgba8_snorm": (38, "i1", 4), "rg16_snorm": (78, "i2", 2), "rgba32i": (108, "i4", 4), "r32i": (99, "i4", 1),
    "rgba16i": (96, "i2", 4), "r8i": (14, "i1", 1), "rgba32ui": (107, "u4", 4), "r32ui": (98, "u4", 1), "rg16ui": (81, "u2", 2),
    "rgba8ui": (41, "u1", 4),
}  # fmt: skip
DEPTH, PACKED_FLOATS, PACKED_UNORM, PACKED_UINT, SRGB = 126, 122, 64, 68, 43
SHAPES = {"1D": (7,), "Buffer": (7,), "2D": (5, 7), "1DArray": (3, 7), "3D": (3, 5, 7), "2DArray": (3, 5, 7),
          "Cube": (6, 3, 3), "CubeArray": (12, 3, 3)}  # fmt: skip

HEAD = f"""#version 430
#extension GL_EXT_samplerless_texture_functions : require
#extension GL_EXT_nonuniform_qualifier : require
layout(local_size_x = {THREADS}) in;
layout(binding = 0) readonly buffer Points {{ vec4 points[]; }};
layout(binding = 1) writeonly buffer Results {{ vec4 results[]; }};
#define L int(gl_LocalInvocationIndex)
#define P points[L]
int count = 0;
void put(vec4 v) {{ results[L * {SLOTS} + count++] = v; }}
"""


@dataclass
class Resource:
    """`data` is what kvm gets, and `held` what Vulkan does, if that differs."""

    name: str | None
    vulkan: str
    data: np.ndarray
    held: np.ndarray | None = None


def prefix_of(form):
    return "u" if form.endswith("ui") else "i" if form.endswith("i") else ""


class Resources(Case):
    def setUp(self):
        super().setUp()
        self.random = np.random.default_rng(22)
        self.source, self.defines, self.binding = HEAD, [], 1
        points = self.random.uniform(-1.5, 2.5, (THREADS, 4)).astype("f4")
        self.resources = [Resource("points", "", points), Resource("results", "", np.zeros((THREADS * SLOTS, 4), "f4"))]

    def declare(self, declaration, layout=""):
        self.binding += 1
        self.source += f"layout(binding = {self.binding}{layout and ', '}{layout}) {declaration};\n"

    def texels(self, form, shape):
        _, kind, channels = FORMATS[form]
        shape = (*shape, channels) if channels > 1 else shape
        if kind[0] == "f":
            return (self.random.integers(-64, 64, shape) / 16).astype(kind)
        limits = np.iinfo(kind)
        return self.random.integers(max(limits.min, -(2**20)), min(limits.max, 2**20), shape).astype(kind)

    def bind(self, name, kind, form, view, sampler=("nearest", "clamp", None), number=None, more=""):
        shape = SHAPES[view]
        depth, height, width = (shape[0], 1, shape[1]) if view == "1DArray" else (1, 1, *shape)[-3:]
        numbers = [kind, number or FORMATS[form][0], VIEWS[view], width, height, depth,
                   FILTERS[sampler[0]], ADDRESSES[sampler[1]], COMPARISONS[sampler[2]]]  # fmt: skip
        self.resources.append(Resource(name, more + ",".join(map(str, numbers)) + "=", self.texels(form, shape)))
        return self.resources[-1]

    def image(self, form, view="2D"):
        name = f"image{self.binding}"
        self.declare(f"uniform {prefix_of(form)}image{view} {name}", form)
        self.bind(name, IMAGE_BUFFER if view == "Buffer" else IMAGE, form, view)
        return name

    def texture(self, view, filtering="linear", address="clamp", form="rgba32f", compare=None):
        name = f"texture{self.binding}"
        self.declare(f"uniform {prefix_of(form)}sampler{view}{'Shadow' if compare else ''} {name}")
        kind = TEXEL_BUFFER if view == "Buffer" else COMBINED
        bound = self.bind(name, kind, form, view, (filtering, address, compare), DEPTH if compare else None)
        self.defines += [f"{name}.format={form}"]
        if view != "Buffer":
            self.defines += [f"{name}.filter={filtering}", f"{name}.address={address}"]
        if compare:
            bound.data[:] = abs(bound.data) / 4
            self.defines += [f"{name}.compare={compare}"]
        return name

    def on_lavapipe(self):
        self.call(GLSLC, "--target-env=vulkan1.2", "-DON_LAVAPIPE", "s.comp", "-o", "s.spv")
        held = [r.data if r.held is None else r.held for r in self.resources]
        for k, data in enumerate(held):
            data.tofile(f"{k}.bin")
        words = [f"{r.vulkan}{k}.bin" for k, r in enumerate(self.resources)]
        self.call(REFERENCE, "s.spv", "1", "1", self.write("push.bin", b""), *words, says=[])
        return {r.name: np.fromfile(f"{k}.bin", held[k].dtype).reshape(held[k].shape) for k, r in enumerate(self.resources)}

    def on_device(self, device):
        params = json.loads(self.kvm("info", "--json", "s.kbc").out)["entries"][0]["params"]
        written = [p["name"] for p in params if p.get("access", "in") != "in"]
        words = [word for name in written for word in ("-o", f"{name}={name}.out.npy")]
        for r in self.resources:
            if r.name and "=" in r.name:
                words += r.name.split()
            elif r.name:
                np.save(r.name, r.data)
                words.append(f"{r.name}={r.name}.npy")
        self.kvm("s.kbc", "--device", device, "--blocks", "1", *words)
        return {name: np.load(f"{name}.out.npy") for name in written}

    def agree(self, body, tolerance=1e-5, functions=""):
        self.write("s.comp", f"{self.source}{functions}\nvoid main() {{\n{body}\n}}\n")
        self.kasm("s.comp", *(f"-D{define}" for define in self.defines))
        expected, results = self.on_lavapipe(), self.on_device(DEVICE)
        self.assertTrue(results["results"].any())
        for r in self.resources:
            if r.name == "results":
                got, want = (array["results"].reshape(THREADS, SLOTS, 4) for array in (results, expected))
                for slot in range(SLOTS):
                    np.testing.assert_allclose(got[:, slot], want[:, slot], 1e-6, tolerance, err_msg=f"put {slot}")
            elif r.name in results and r.held is None:
                np.testing.assert_array_equal(results[r.name], expected[r.name], r.name)
        for name, values in self.on_device("cpu").items() if DEVICE != "cpu" else ():
            self.assertEqual(results[name].tobytes(), values.tobytes(), name)
        return results, expected

    def test_storage_formats(self):
        """Some threads are outside the image, on each side."""
        body = "ivec2 at = ivec2(L % 9 - 1, L / 9 - 1); vec4 v = floor(P * 64) / 64 - 0.5 + 1.0 / 256;\n"
        for form in FORMATS:
            name, prefix = self.image(form), prefix_of(form)
            value = f"{prefix}vec4(abs(v) * 60)" if prefix else "v"
            body += f"put(vec4(imageLoad({name}, at))); imageStore({name}, at, {value});\n"
        self.agree(body)

    def test_packed_formats(self):
        def fields(words, widths):
            shifts = np.cumsum([0, *widths[:-1]])
            return np.stack([words >> shift & (1 << width) - 1 for shift, width in zip(shifts, widths, strict=True)], -1)

        decoders = {
            "r11f_g11f_b10f": (PACKED_FLOATS, lambda w: (fields(w, [11, 11, 10]) << [4, 4, 5]).astype("u2").view("f2")),
            "rgb10_a2": (PACKED_UNORM, lambda w: (fields(w, [10, 10, 10, 2]) / [1023, 1023, 1023, 3]).astype("f4")),
            "rgb10_a2ui": (PACKED_UINT, lambda w: fields(w, [10, 10, 10, 2]).astype("u2")),
        }
        body = "if (L >= 35) return; ivec2 at = ivec2(L % 7, L / 7);\n"
        for form, (number, decode) in decoders.items():
            self.declare(f"uniform {prefix_of(form)}image2D the_{form}", form)
            bound = self.bind(f"the_{form}", IMAGE, "r32ui", "2D", number=number)
            bound.held = self.random.integers(0, 2**32, SHAPES["2D"], "u4") & 0xBFDFFBFF
            bound.data = decode(bound.held)
            value = "uvec4(abs(P) * vec4(400, 400, 400, 1))" if prefix_of(form) else "P * exp2(float(L % 4 * 8 - 16))"
            body += f"put(vec4(imageLoad(the_{form}, at))); imageStore(the_{form}, at, {value});\n"
        results, expected = self.agree(body)
        for form, (_, decode) in decoders.items():
            np.testing.assert_array_equal(results[f"the_{form}"], decode(expected[f"the_{form}"]), form)

    def test_storage_dimensions_and_atomics(self):
        body = "ivec3 at = ivec3(L % 4 * 2, L / 4 % 4, L / 16);\n"
        for view, shape in SHAPES.items():
            name, at = self.image("rg32f", view), ["L - 3", "ivec2(L % 8, L / 8)", "at"][len(shape) - 1]
            padding = ", 0" * (2 if view == "Cube" else 4 - len(shape))
            body += f"put(imageLoad({name}, {at})); imageStore({name}, {at}, P); put(vec4(imageSize({name}){padding}));\n"
        for operation in "Add", "Min", "Max", "And", "Or", "Xor":
            body += f"imageAtomic{operation}({self.image('r32i')}, ivec2(L % 8, L % 3), int(P.x * 1e6));\n"
        name = self.image("rg32f")
        self.source += f"layout(binding = {self.binding}) uniform writeonly image2D other_view;\n"
        body += f"if (L < 35) imageStore(other_view, ivec2(L % 7, L / 7), 2 * imageLoad({name}, ivec2(L % 7, L / 7)));\n"
        name = self.image("r32ui", "3D")
        body += f"""uint old = imageAtomicExchange({name}, at, uint(L));
                    put(vec4(old, imageAtomicCompSwap({name}, at, uint(L & ~1), 99u), 0, 0));"""
        self.agree(body)

    def test_filters_and_address_modes(self):
        body = ""
        for filtering in FILTERS:
            for address in ADDRESSES:
                name = self.texture("2D", filtering, address)
                body += f"put(texture({name}, P.xy)); put(textureLodOffset({name}, P.zw, 0, ivec2(-2, 1)));\n"
        self.agree(body, 1e-4)

    def test_sampled_dimensions(self):
        body = ""
        for view, at in {"1D": "x", "1DArray": "xy", "3D": "xyz", "2DArray": "xyz"}.items():
            name, rank = self.texture(view, address="repeat", form="rg32f"), len(at)
            inside = ["L % 7", "ivec2(L % 7, L % 3)", "ivec3(L % 7, L % 5, L % 3)"][rank - 1]
            body += f"put(textureLod({name}, P.{at}, 2)); put(texelFetch({name}, {inside}, 0));"
            body += f"put(vec4(textureSize({name}, 0){', 0' * (4 - rank)}));\n"
        name = self.texture("2D", form="rgba16f")
        body += f"""put(textureProj({name}, vec3(P.xy, 3))); put(textureGrad({name}, P.xy, P.zw, P.wz));
                    put(texelFetchOffset({name}, ivec2(L % 5, 2), 0, ivec2(2, -1))); put(vec4(textureQueryLevels({name})));
                    put(texelFetch({self.texture("Buffer")}, L % 7));
                    put(vec4(texture({self.texture("2D", "nearest", form="rgba8ui")}, P.xy)));"""
        self.agree(body, 1e-4)

    def test_bytes_are_filtered_as_floats(self):
        """lavapipe, like hardware, filters these with weights of 8 bits."""
        self.agree(f"put(texture({self.texture('2D', form='rgba8')}, P.xy / 2));", 3 / 255)

    def test_srgb(self):
        """lavapipe only approximates the curve, so the texels are also compared with its definition."""
        self.declare("uniform sampler2D picture")
        bound = self.bind("picture", COMBINED, "rgba8", "2D", ("linear", "clamp", None), SRGB)
        bound.data[0, 0, :3] = 0, 10, 11
        self.defines.append("picture.format=srgb8_alpha8")
        results, _ = self.agree("put(texelFetch(picture, ivec2(L % 7, L / 7 % 5), 0)); put(texture(picture, P.xy / 2));", 3 / 255)
        want = bound.data.reshape(-1, 4) / 255
        want[:, :3] = np.where(want <= 0.04045, want / 12.92, ((want + 0.055) / 1.055) ** 2.4)[:, :3]
        np.testing.assert_allclose(results["results"][: len(want) * SLOTS : SLOTS], want, 1e-6)

    def test_cubes(self):
        body = "vec3 way = L < 16 ? sign(P.xyz - 0.5) + P.yzw / 16 : P.xyz - 0.5;\n"
        for filtering in FILTERS:
            body += f"put(texture({self.texture('Cube', filtering)}, way));\n"
        name = self.texture("CubeArray", form="r32f")
        self.agree(body + f"put(texture({name}, vec4(way, P.w))); put(vec4(textureSize({name}, 0), 0));", 1e-4)

    def test_gathers_and_comparisons(self):
        name, layers = self.texture("2D", address="repeat"), self.texture("2DArray", "nearest", form="rgba32i")
        body = f"""put(textureGather({name}, P.xy)); put(textureGatherOffset({name}, P.zw, ivec2(L % 3, -1), 2));
                   put(textureGatherOffsets({name}, P.xy, ivec2[](ivec2(0), ivec2(2, 1), ivec2(-3, 0), ivec2(1, -2)), 1));
                   put(vec4(textureGather({layers}, P.xyz, 3)));"""
        for compare in "less_equal", "greater":
            name = self.texture("2D", form="r32f", compare=compare)
            body += f"put(vec4(texture({name}, vec3(P.xy / 2, fract(P.z))))); put(textureGather({name}, P.xy, fract(P.w)));"
        self.agree(body, 1e-4)

    def test_separate_samplers_and_arrays_of_images(self):
        self.declare("uniform texture2D picture")
        self.bind("picture", TEXTURE, "rgba32f", "2D")
        for name, filtering, address in ("sharp", "nearest", "repeat"), ("soft", "linear", "repeat"):
            self.declare(f"uniform sampler {name}")
            self.resources.append(Resource(None, f"{SAMPLER},0,0,0,0,0,{FILTERS[filtering]},{ADDRESSES[address]},0=", np.zeros(1)))
        self.declare("uniform sampler2D many[3]")
        for k in range(3):
            self.bind(f"many_{k}", COMBINED, "rgba32f", "2D", ("linear", "repeat", None), more="+" * (k > 0))
        self.declare("uniform writeonly image2D targets[2]")
        for k in range(2):
            self.bind(f"targets_{k}", IMAGE, "rgba32f", "2D", more="+" * (k > 0))
        self.defines += ["sampler.address=repeat", "sharp.filter=nearest"]
        functions = """vec4 look(texture2D t, sampler s) { return textureLod(sampler2D(t, s), P.xy, 0); }
                       vec4 look(sampler2D t) { return texture(t, P.zw); }"""
        body = """put(look(picture, sharp)); put(look(picture, soft)); put(texelFetch(picture, ivec2(L % 7, 1), 0));
                  for (int k = 0; k < 3; k++) put(look(many[k]));
                  for (int k = 0; k < 2; k++) imageStore(targets[k], ivec2(L % 8, L / 8), P + k);"""
        self.agree(body, 1e-4, functions)

    def test_arrays_of_blocks(self):
        self.declare("buffer Rows { int cells[]; } rows[3]")
        for k in range(3):
            self.resources.append(Resource(f"rows_{k}", "+" * (k > 0), np.arange(THREADS + k, dtype="i4") * (k + 1)))
        self.declare("uniform Lights { vec2 at; float power; } lights[2]")
        for k in range(2):
            given = f"lights_{k}_at={k},2 lights_{k}_power={k + 5}"
            self.resources.append(Resource(given, "+" * k + f"{UNIFORM},0,0,0,0,0,0,0,0=", np.array([k, 2, k + 5, 0], "f4")))
        self.agree("""for (int k = 0; k < 3; k++) {
                          put(vec4(lights[k % 2].at, lights[k / 2].power, rows[k].cells.length()));
                          put(vec4(atomicAdd(rows[k].cells[L], rows[(k + 1) % 3].cells[L])));
                      }
                      rows[1].cells[L] *= 2;""")

    def test_uniforms_outside_a_block_and_atomic_counters(self):
        """Vulkan has neither, so lavapipe gets a block of the same members, and buffers."""
        self.source += """
            struct Lamp { vec3 at; bool lit; mat2 turn; };
            struct Grid { ivec2 size; float steps[3]; };
            #define UNIFORMS(_, initial) _ float gain initial; _ bool flip; _ uvec3 cell; _ mat3x2 skew; _ vec3 colours[2]; \\
                                         _ Lamp lamps[2]; _ Grid grid; _ dvec2 fine;
            #ifdef ON_LAVAPIPE
            layout(binding = 2, std430) readonly buffer Uniforms { UNIFORMS(, ) };
            layout(binding = 3) buffer Alive { uint alive; };
            layout(binding = 4) buffer Bins { uint bins[3]; };
            #define atomicCounterIncrement(c) atomicAdd(c, 1u)
            #define atomicCounterDecrement(c) (atomicAdd(c, ~0u) - 1u)
            #define atomicCounter(c) c
            #define ATOMIC(operation) atomic##operation
            #else
            UNIFORMS(uniform, = 2.5)
            layout(binding = 0) uniform atomic_uint alive;
            layout(binding = 0, offset = 4) uniform atomic_uint bins[3];
            #define ATOMIC(operation) atomicCounter##operation
            #endif
        """
        self.source = self.source.replace("#version 430", "#version 460")
        given = (
            "flip=true cell=7,8,4000000000 skew=1,2,3,4,5,6 colours=0.5,1.5,2.5,-1,-2,-3 size=-3,9 steps=0.25,8,16 fine=0.1,-7 "
            "lamps=[{at:[1,2,3],lit:false,turn:[[4,5],[6,7]]},{at:[8,9,10],lit:true,turn:[[11,12],[13,14]]}]"
        )
        std430 = struct.pack(
            "<fI8x3I4x6f8x" + "3f4x" * 2 + "3fI4f" * 2 + "2i3f12x2d",
            *(2.5, 1, 7, 8, 4000000000, 1, 2, 3, 4, 5, 6, 0.5, 1.5, 2.5, -1, -2, -3),
            *(1, 2, 3, 0, 4, 5, 6, 7, 8, 9, 10, 1, 11, 12, 13, 14, -3, 9, 0.25, 8, 16, 0.1, -7),
        )
        self.resources += [Resource(given, "", np.frombuffer(std430, "u1")), Resource("alive", "", np.array([100], "u4")),
                           Resource("bins", "", np.array([5, 6, 7], "u4"))]  # fmt: skip
        results, _ = self.agree("""
            Lamp lamp = lamps[L % 2];
            put(vec4(flip ? -gain : gain, cell)); put(vec4(skew * P.xyz, skew[L % 3])); put(vec4(colours[L % 2], grid.steps[L % 3]));
            put(vec4(lamp.at, lamp.lit)); put(vec4(lamp.turn * P.xy, lamps[1].turn[L % 2])); put(vec4(grid.size, fine * L));
            if (L == 9) put(vec4(atomicCounterIncrement(alive), atomicCounterDecrement(alive), atomicCounter(alive),
                                 ATOMIC(CompSwap)(alive, 100u, 40u)));
            if (L == 9) put(vec4(ATOMIC(Exchange)(alive, 77u), ATOMIC(Min)(alive, 60u), ATOMIC(And)(alive, 29u), ATOMIC(Or)(alive, 3u)));
            ATOMIC(Add)(bins[L % 2], uint(L)); ATOMIC(Max)(bins[2], uint(L) * 70000000u);""")
        self.assertEqual(results["alive"], 31)

    def test_robust_access(self):
        self.environment["ROBUST"] = "1"
        self.defines.append("robust_access")
        self.declare("buffer Short { int few[]; }")
        self.declare("buffer Mixed { uint first; uint rest[]; }")
        self.resources += [Resource("few", "", np.arange(1, 21, dtype="i4")), Resource("Mixed", "", np.arange(12, dtype="u4"))]
        self.agree("""put(points[L + 40]); put(vec4(few[L - 3], rest[L], 1, 1));
                      few[L - 3] += 5; put(vec4(atomicAdd(rest[L], 7u)));""")


if __name__ == "__main__":
    needs.device(DEVICE)
    needs.lavapipe()
    unittest.main(argv=[sys.argv[0], *sys.argv[2:]])
