"""Loading modules from Python, and what they tell of themselves."""

import os
import pickle
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import kvmrt
import numpy as np

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
ANSWER = "const K = 1\nconst F = 0.5\nhost f() -> (i32, f64)\nreturn K, F\nend\n"


class Modules(unittest.TestCase):
    def assert_saxpy(self, module):
        y = np.array([10, 20], np.float32)
        module.saxpy(a=2, x=np.array([1, 2], np.float32), y=y, threads=2)
        self.assertEqual(y.tolist(), [12, 24])

    def test_version(self):
        self.assertEqual(kvmrt.__version__, os.environ["KVM_VERSION"])

    def test_source_bytecode_and_listing(self):
        module = kvmrt.load(EXAMPLES / "saxpy.kasm")
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "é.kbc").write_bytes(bytes(module))
            saved = kvmrt.load(f"{folder}/é.kbc")
        for each in module, saved, kvmrt.load(bytes(module)), kvmrt.assemble(kvmrt.disassemble(module)):
            self.assert_saxpy(each)

    @unittest.skipIf(os.environ["KVM_HAS_GLSL"] == "0", "the build has no GLSL module")
    def test_a_shader_as_a_file_and_as_text(self):
        path = EXAMPLES / "shaders/saxpy.comp"
        self.assert_saxpy(kvmrt.load(path))
        self.assert_saxpy(kvmrt.assemble(path.read_text(), name="saxpy.comp"))

    def test_sums(self):
        source = "kernel k(a: out f32[], b: inout f32[])\natomic.add a[0], 1\natomic.add b[0], 1\nstore b[1], 2\nend\n"
        sums = kvmrt.assemble(source, name="s.kasm").k.sums
        self.assertEqual(sums, (kvmrt.Sum("a", True, "", "s.kasm", 2), kvmrt.Sum("b", False, "it is also stored to", "s.kasm", 4)))

    def test_defines_and_includes(self):
        self.assertEqual(kvmrt.assemble(ANSWER, defines={"K": -7, "F": 1e-9}).f(), (-7, 1e-9))
        text = 'include "saxpy.kasm"\n'
        self.assert_saxpy(kvmrt.assemble(text, include_dirs=[EXAMPLES]))
        self.assert_saxpy(kvmrt.assemble(text, name=EXAMPLES / "mine.kasm"))
        self.assertRaises(kvmrt.ModuleError, kvmrt.assemble, text)
        self.assertRaisesRegex(TypeError, "list of folders", kvmrt.assemble, text, include_dirs=str(EXAMPLES))

    def test_numpy_scalars_as_defines(self):
        text = "const ON = false\n" + ANSWER + "host g() -> bool\nreturn ON\nend\n"
        module = kvmrt.assemble(text, defines={"ON": np.True_, "K": np.int8(3), "F": np.float32(0.1)})
        self.assertEqual((module.f(), module.g()), ((3, 13421773 / 2**27), True))

    def test_every_fault_is_reported(self):
        with self.assertRaises(kvmrt.ModuleError) as caught:
            kvmrt.assemble("host f()\n\ta = frob 1\nend\nhost g()\n    b = add c, 1\nend\n", name="bad.kasm")
        error = pickle.loads(pickle.dumps(caught.exception))
        self.assertEqual([str(d.location) for d in error.diagnostics], ["bad.kasm:2:6", "bad.kasm:5:13"])
        self.assertEqual(error.location, error.diagnostics[0].location)
        self.assertIn("\n     a = frob 1\n         ^~~~\n", str(error))

    def test_bad_input(self):
        self.assertRaises(FileNotFoundError, kvmrt.load, EXAMPLES / "missing.kasm")
        self.assertRaises(OSError, kvmrt.load, EXAMPLES)
        self.assertRaises(kvmrt.ModuleError, kvmrt.load, b"")
        self.assertRaises(kvmrt.ModuleError, kvmrt.load, bytes(kvmrt.assemble(ANSWER))[:-1])
        self.assertRaisesRegex(TypeError, "must be a str", kvmrt.assemble, EXAMPLES / "saxpy.kasm")
        self.assertRaisesRegex(ValueError, "nonesuch", kvmrt.assemble, ANSWER, device="nonesuch")
        self.assertRaises(kvmrt.DeviceError, kvmrt.assemble, ANSWER, device="cuda:99")
        self.assertRaisesRegex(ValueError, "cpu_threads", kvmrt.VM, cpu_threads=-1)
        self.assertRaisesRegex(ValueError, "NUL", kvmrt.VM, cache_dir="a\0b")

    def test_reflection(self):
        module = kvmrt.load(EXAMPLES / "walk.kasm", device="cpu:interp")
        self.assertEqual((list(module), len(module), "walk" in module), (["walk", "main"], 2, True))
        self.assertIs(module["walk"], module.walk)
        self.assertEqual((module.walk.kind, module.walk.block, module.main.block), ("kernel", (256, 1, 1), None))
        self.assertEqual(module.walk.parameters[2], kvmrt.Parameter("returned", "u32[]", "uint32", 1, 1, "inout", None))
        self.assertEqual(repr(module.main), "<host main(walkers: u32 = 1000000, steps: u32 = 1000, seed: u32 = 1)>")
        self.assertEqual((module.main.device.name, module.main.device.kind), ("cpu:interp", "cpu"))
        self.assertRaisesRegex(
            AttributeError, "no kernel or host function 'run'; it has: walk, main", getattr, module, "run"
        )
        self.assertRaises(KeyError, module.__getitem__, "run")

    def test_no_name_hides_a_function(self):
        names = ["load", "keys", "device", "_handle", "_functions", "_mine", "__class__"]
        module = kvmrt.assemble("".join(f"host {name}() -> i32\nreturn {k}\nend\n" for k, name in enumerate(names)))
        self.assertEqual([module[name]() for name in names], list(range(len(names))))
        self.assertEqual((module.load(), module.keys(), module.device(), module._mine()), (0, 1, 2, 5))

    def test_devices(self):
        cpu, *others = kvmrt.devices()
        self.assertEqual((cpu.name, cpu.kind, cpu.absent), ("cpu", "cpu", ""))
        self.assertTrue(all(device.absent or device.description for device in others))

    def test_a_listed_device_can_be_chosen(self):
        cpu = kvmrt.devices()[0]
        interpreting = kvmrt.VM(device=kvmrt.assemble(ANSWER, device="cpu:interp").f.device)
        self.assertEqual(interpreting.assemble(ANSWER).f.device.name, "cpu:interp")
        self.assertEqual(interpreting.assemble(ANSWER, device=cpu).f.device, cpu)
        self.assertRaisesRegex(TypeError, "a name or a Device, not int", kvmrt.VM, device=0)


@unittest.skipUnless("CUDA_STANDIN_STRICT" in os.environ, "the build has no CUDA executor")
class FailingDriver(unittest.TestCase):
    def python(self, failing_call, script):
        command = sys.executable, "-B", "-c", f"import kvmrt, array; {script}"
        environment = {**os.environ, "CUDA_STANDIN_FAIL": failing_call}
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)

    def test_passing_over_a_gpu_warns(self):
        for loader in "kvmrt", "kvmrt.VM()":
            script = f"print({loader}.assemble({ANSWER!r}, device='auto').f.device.name)"
            done = self.python("cuDevicePrimaryCtxRetain", script)
            self.assertEqual(done.stdout, "cpu\n")
            self.assertIn("<string>:1: RuntimeWarning: not using cuda:0", done.stderr)

    def test_a_download_that_fails_raises(self):
        source = "kernel one(y: out f32[])\nstore y[gid.x], 1\nend\n"
        script = f"kvmrt.assemble({source!r}, device='cuda').one(array.array('f', [0, 0, 0]), threads=3)"
        done = self.python("cuMemcpyDtoHAsync", script)
        self.assertRegex(done.stderr, "kvmrt.DeviceError: .*cuMemcpyDtoHAsync of 12 bytes")


if __name__ == "__main__":
    unittest.main()
