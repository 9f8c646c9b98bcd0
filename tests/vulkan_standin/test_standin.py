"""The stand-in must refuse what it claims to, and must take kvm down the paths that lavapipe cannot."""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

MODULE = """
OpCapability Shader
OpExecutionMode %main LocalSize 32 1 1
OpDecorate %lane_variable BuiltIn SubgroupLocalInvocationId
%bool = OpTypeBool
%u32 = OpTypeInt 32 0
%u64 = OpTypeInt 64 0
%zero = OpConstant %u32 0
%workgroup = OpConstant %u32 2
%subgroup = OpConstant %u32 3
%width = OpConstant %u32 32
%odd_address = OpConstant %u64 4097
%word_address = OpConstant %u64 4100
%unmapped_address = OpConstant %u64 4096
%array = OpTypeArray %u32 %width
%input = OpTypePointer Input %u32
%shared = OpTypePointer Workgroup %u32
%shared_array = OpTypePointer Workgroup %array
%buffer = OpTypePointer PhysicalStorageBuffer %u32
%lane_variable = OpVariable %input Input
%cells = OpVariable %shared_array Workgroup
%entry = OpLabel
%lane = OpLoad %u32 %lane_variable
%is_first = OpIEqual %bool %lane %zero
{}
OpReturn
"""
ONLY_FIRST = "OpBranchConditional %is_first %then %merge\n%then = OpLabel\n{}\nOpBranch %merge\n%merge = OpLabel"
BARRIER = "OpControlBarrier %workgroup %workgroup %zero"
WRITE = "%own = OpAccessChain %shared %cells %lane\nOpStore %own %lane\n"
READ = "\n%other = OpAccessChain %shared %cells %zero\n%v = OpLoad %u32 %other"
REFUSALS = {
    "races on shared byte 0": WRITE + READ,
    "past a shared or local array": "%p = OpAccessChain %shared %cells %width",
    "a stray access": "%p = OpConvertUToPtr %buffer %unmapped_address\n%v = OpLoad %u32 %p",
    "a misaligned access": "%p = OpConvertUToPtr %buffer %odd_address\n%v = OpLoad %u32 %p",
    "not aligned to 16 bytes": "%p = OpConvertUToPtr %buffer %word_address\n%v = OpLoad %u32 %p Aligned 16",
    "a division by zero": "%v = OpUDiv %u32 %width %lane",
    "a shift by the width": "%v = OpShiftLeftLogical %u32 %lane %width",
    "do not come to the same barrier": ONLY_FIRST.format(BARRIER),
    "only lanes 0x00000001": ONLY_FIRST.format("%v = OpGroupNonUniformShuffle %u32 %subgroup %lane %zero"),
    "a shuffle from an absent lane": "%v = OpGroupNonUniformShuffle %u32 %subgroup %lane %width",
}
DISPATCH = """
import ctypes, sys
standin, words = ctypes.CDLL("libvulkan.so.1"), sys.stdin.buffer.read()
standin.module_decode.restype = ctypes.c_void_p
module = ctypes.c_void_p(standin.module_decode(words, ctypes.c_size_t(len(words) // 4)))
standin.run_dispatch(module, None, (ctypes.c_uint32 * 3)(1, 1, 1))
"""
MODEST = {"VULKAN_STANDIN_MODEST": "1"}
COUNTS = """\
kernel k(y: inout {type}[]) block 64 fast
    shared counts: {type}[1]
    atomic.add {array}[0], 1
    barrier
    y[1] = counts[0] + {type}(warp.add(1))
end
"""


def run_modestly(**words):
    with tempfile.NamedTemporaryFile("w", suffix=".kasm") as program:
        program.write(COUNTS.format(**words))
        program.flush()
        command = [os.environ["KVM"], program.name, "--blocks", "1", "y=0,0", "--device", "vulkan"]
        return subprocess.run(command, env=os.environ | MODEST, capture_output=True, text=True, check=False)


def dispatch(body):
    words = subprocess.check_output(["spirv-as", "-o", "-", "-"], input=MODULE.format(body).encode())
    done = subprocess.run([sys.executable, "-c", DISPATCH], input=words, capture_output=True, check=False)
    return done.returncode, done.stderr.decode()


class StandinTest(unittest.TestCase):
    def test_a_sound_module_runs(self):
        self.assertEqual(dispatch(WRITE + BARRIER + READ), (0, ""))

    def test_each_refusal(self):
        for message, body in REFUSALS.items():
            with self.subTest(message):
                status, said = dispatch(body)
                self.assertNotEqual(status, 0)
                self.assertIn(message, said)

    def test_an_exact_fma_is_one_instruction_where_the_extension_is_offered(self):
        with tempfile.TemporaryDirectory() as folder:
            program = Path(folder, "k.kasm")
            program.write_text("kernel k(x: inout f32[])\nx[0] = fma(x[0], x[1], x[2])\nend\n")
            command = [os.environ["KVM"], program, "--device", "vulkan", "--threads", "1", "x=1.00000012,0.99999988,-1"]
            shown = subprocess.check_output(command, env=os.environ | {"KVM_CACHE_DIR": f"{folder}/cache"}, text=True)
            self.assertIn("[-1.4210855e-14, ", shown)
            cached = [path.read_bytes() for path in Path(folder, "cache").rglob("*") if path.is_file()]
            self.assertTrue(any(b"SPV_KHR_fma" in entry for entry in cached))

    def test_kvm_finds_a_gpu_with_native_warps(self):
        for settings, flushes in (({}, False), ({"VULKAN_STANDIN_FLUSHES": "1"}, True), (MODEST, False)):
            listing = subprocess.check_output([os.environ["KVM"], "devices", "--json"], env=os.environ | settings)
            (device,) = (device for device in json.loads(listing)["devices"] if device["name"] == "vulkan:0")
            self.assertIn("stand-in, no GPU, subgroups of 32, native warps", device["description"])
            self.assertEqual(device["flushes_f32_subnormals"], flushes)

    def test_atomics_count_for_arrays_and_shared_memory_apart(self):
        for type_, array, expected in ("f32", "counts", "0.0, 96.0"), ("f64", "y", "64.0, 32.0"), ("u64", "y", "64, 32"):
            done = run_modestly(type=type_, array=array)
            self.assertEqual((done.stdout, done.stderr), (f"y = [{expected}]\n", ""))
        for type_ in "u64", "f64":
            done = run_modestly(type=type_, array="counts")
            self.assertEqual(done.returncode, 3)
            self.assertIn("needs 64-bit atomics in shared memory", done.stderr)
