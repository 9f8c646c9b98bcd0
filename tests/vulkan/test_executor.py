"""What is particular to the Vulkan executor, as a user meets it. The language itself is the conformance suite's."""

import json
import os
import unittest
from collections import Counter
from pathlib import Path

from harness import KVM, ROOT, SAXPY, Case

OUT_OF_DEVICE_MEMORY, DEVICE_LOST = -2, -4

STEPS = """\
kernel step(x: inout u32[])
    v = load x[gid.x]
    v = add v, 1
    store x[gid.x], v
end

kernel stray(k: u32, x: inout u32[])
    i = mul gid.x, k
    atomic.add x[i], 1
end

kernel count(n: u32, x: inout u32[])
    for i in 0, n
        atomic.add x[0], 1
    end
end

kernel spin(x: inout u32[])
    loop
        v = atomic.load x[0]
        break if eq v, 1
    end
end

host chain(a: inout u32[], b: inout u32[], n: u32)
    for i in 0, n
        launch step(a) threads 1
    end
end

host pairs(a: inout u32[], b: inout u32[], n: u32)
    for i in 0, n
        launch step(a) threads 1
        launch step(b) threads 1
    end
end

host pause_between(a: inout u32[], b: inout u32[], n: u32)
    for i in 0, 3
        launch step(b) threads 1
        launch count(n, a) threads 3
        launch step(a) threads 1
        launch step(b) threads 1
    end
end

host endless(a: inout u32[], b: inout u32[], n: u32)
    launch spin(a) threads 100000
end
"""

EVERY_PART = """\
const TABLE: u32[2] = 5, 7

kernel k(x: inout u32[])
    t = load TABLE[gid.x]
    v = load x[gid.x]
    v = add v, t
    store x[gid.x], v
    print "{}", v
end
"""


class Vulkan(Case):
    def setUp(self):
        super().setUp()
        self.environment["KVM_DEVICE"] = "vulkan"

    def meddle(self):
        self.environment.update(LD_LIBRARY_PATH=os.environ["MEDDLER_FOLDER"], MEDDLER_LOG="calls")

    def calls(self):
        counted = Counter(Path("calls").read_text(encoding="utf-8").split())
        os.remove("calls")
        return counted

    def steps(self, entry, n, *words, **options):
        program = self.write("p.kasm", STEPS)
        return self.kvm(program, "--entry", entry, "a=0", "b=0", f"n={n}", *words, **options).out


class Devices(Vulkan):
    def listed(self):
        devices = json.loads(self.kvm("devices", "--json").out)["devices"]
        return [device for device in devices if device["name"].startswith("vulkan")]

    def saxpy(self, *words, **options):
        return self.kvm(self.write("p.kasm", SAXPY), "--threads", "2", "a=2", "x=1,2", "y=10,20", *words, **options)

    def test_lavapipe_is_listed_as_software(self):
        (device,) = self.listed()
        self.assertEqual((device["name"], device["kind"]), ("vulkan:0", "software"))
        self.assertEqual((device["max_block_threads"], device["max_shared_bytes"]), (1024, 32768))
        self.assertIn("f64", device["features"])

    def test_the_validation_layer_is_watching(self):
        self.environment["VK_LOADER_DEBUG"] = "layer"
        self.assertRegex(self.saxpy(says="layer").err, 'Insert instance layer "?VK_LAYER_KHRONOS_validation')

    def test_auto_passes_it_by(self):
        self.meddle()
        report = self.saxpy("--device", "auto", "--time", "--json", says="kernels").err
        self.assertNotIn("vulkan", json.loads(report)["kernels"][0]["device"])
        has_gpu = any(Path("/dev", name).exists() for name in ("dri", "nvidiactl", "dxg", "kgsl-3d0", "mali0"))
        self.assertEqual(Path("calls").exists(), has_gpu)

    def test_no_driver(self):
        self.environment["VK_ICD_FILENAMES"] = self.write("none.json", "")
        self.assertIn("no Vulkan driver is installed", self.listed()[0]["reason"])
        self.saxpy(status=3, says="device 'vulkan' is absent")

    def test_no_loader(self):
        self.write("libvulkan.so.1", "not a library")
        self.environment["LD_LIBRARY_PATH"] = os.getcwd()
        self.saxpy(status=3, says="the Vulkan loader cannot be opened")

    def test_a_missing_feature_is_named(self):
        self.environment["KVM_VULKAN_WITHOUT"] = "f64"
        self.assertNotIn("f64", self.listed()[0]["features"])
        program = self.write("p.kasm", SAXPY.replace("f32", "f64"))
        self.kvm(program, "--threads", "1", "a=2", "x=1", "y=1", status=3, says="needs f64")

    def test_wrong_settings_are_named(self):
        for name, value in ("KVM_VULKAN_WITHOUT", "f64,wheels"), ("KVM_FUEL", "0"), ("KVM_FUEL", "1x"):
            self.environment[name] = value
            self.saxpy(status=3, says=f"{name} is '{value}'")
            del self.environment[name]

    def test_subgroups_that_only_claim_32_lanes_are_not_used(self):
        self.environment["LP_NATIVE_VECTOR_WIDTH"] = "1024"
        self.assertIn("subgroups of 32, emulated warps", self.listed()[0]["description"])

    def test_a_device_whose_probes_fail_is_listed_as_unusable(self):
        self.meddle()
        self.environment |= {"KVM_CACHE_DIR": "/dev/null", "MEDDLER_FAIL": f"vkQueueSubmit:1:{DEVICE_LOST}"}
        self.assertIn("unusable: vkQueueSubmit failed", self.listed()[0]["description"])

    def test_a_second_run_neither_probes_nor_translates(self):
        self.meddle()
        self.environment["KVM_CACHE_DIR"] = os.path.abspath("cache")
        hits, pipelines = [], []
        for _ in range(2):
            done = self.saxpy("--time", "--json", says="kernels")
            self.assertEqual(done.out, "y = [12.0, 24.0]\n")
            hits.append(json.loads(done.err)["kernels"][0]["cache_hits"])
            pipelines.append(self.calls()["vkCreateComputePipelines"])
        self.assertEqual(hits, [0, 1])
        self.assertGreater(pipelines[0], 1)
        self.assertEqual(pipelines[1], 1)

    def test_a_cached_kernel_finds_the_tables_of_another_module(self):
        for prefix in "", "const FIRST: u32[2] = 100, 200 ;":
            program = self.write("p.kasm", prefix + "\n" + EVERY_PART)
            self.assertEqual(self.kvm(program, "--threads", "2", "x=1,2").out, "6\n9\nx = [6, 9]\n")


class Launches(Vulkan):
    def test_launches_share_submissions_and_needless_barriers_are_left_out(self):
        self.meddle()
        self.steps("pairs", 1)
        self.calls()
        self.assertEqual(self.steps("pairs", 200), "a = [200]\nb = [200]\n")
        calls = self.calls()
        self.assertEqual(calls["vkCmdDispatch"], 400)
        # Each submission has a barrier at either end. The host may queue too slowly for a full batch.
        between = calls["vkCmdPipelineBarrier"] - 2 * calls["vkQueueSubmit"]
        self.assertLessEqual(between, 200 + 2)
        self.assertLess(calls["vkQueueSubmit"], 200)

    def test_dependent_launches_get_barriers(self):
        self.meddle()
        self.assertEqual(self.steps("chain", 200), "a = [200]\nb = [0]\n")
        calls = self.calls()
        self.assertGreaterEqual(calls["vkCmdPipelineBarrier"] - calls["vkQueueSubmit"], 200)

    def test_launches_behind_a_pause_run_once(self):
        self.assertEqual(self.steps("pause_between", 70000), f"a = [{3 * (3 * 70000 + 1)}]\nb = [6]\n")

    def test_a_long_transfer_keeps_its_pieces_in_order(self):
        data = bytes(range(251)) * 84000
        Path("x.bin").write_bytes(data)
        self.kvm(self.write("p.kasm", STEPS), "--entry", "step", "--threads", "1", "x=x.bin", "-o", "x=y.bin")
        self.assertTrue(Path("y.bin").read_bytes() == b"\1" + data[1:])

    def test_an_endless_kernel_is_stopped(self):
        self.steps("endless", 0, "--timeout", "1", status=1, says="timed out")

    def test_arguments_past_the_push_constants(self):
        names = [f"p{i}" for i in range(63)]
        params = ", ".join(f"{name}: {'u64' if i % 2 else 'u32'}" for i, name in enumerate(names))
        body = "".join(f"w = to.u64 {name}\nsum = mul sum, 3\nsum = add sum, w\n" for name in names)
        program = self.write("p.kasm", f"kernel k({params}, y: out u64[])\nsum: u64 = 0\n{body}store y[0], sum\nend\n")
        values = [i << 33 | i if i % 2 else i for i in range(63)]
        expected = sum(value * 3 ** (62 - i) for i, value in enumerate(values)) % 2**64
        words = [f"{name}={value}" for name, value in zip(names, values, strict=True)]
        self.assertEqual(self.kvm(program, "--threads", "1", *words, "y=0").out, f"y = [{expected}]\n")

    def test_an_array_past_the_storage_buffer_range(self):
        program = """\
            kernel mark(x: inout u32[])
                i = mul gid.x, 10000000
                store x[i], i
            end
            host main()
                x = alloc u32[40000001]
                launch mark(x) threads 5
                last = load x[40000000]
                before = load x[39999999]
                print "{} {}", last, before
            end
            """
        self.assertEqual(self.kvm(self.write("p.kasm", program)).out, "40000000 0\n")

    def leave_early(self, count, opening, jump, closing, **options):
        exits = "".join(f"{jump} if eq gid.x, {i}\natomic.add x[0], 1\n" for i in range(count))
        program = self.write("p.kasm", f"kernel k(n: u32, x: inout u32[])\n{opening}\n{exits}{closing}\nend\n")
        return self.kvm(program, "--threads", str(count), "n=1", "x=0", **options).out

    def test_more_early_exits_than_the_driver_can_nest(self):
        self.assertEqual(self.leave_early(90, "", "return", ""), "x = [4005]\n")
        self.assertEqual(self.leave_early(90, "loop", "break", "break\nend"), "x = [4005]\n")

    def test_more_checks_than_the_driver_can_nest(self):
        loads = "".join(f"v = load x[i + {k}]\nsum = add sum, v\n" for k in range(90))
        program = self.write("p.kasm", f"kernel k(i: u32, x: inout u32[])\nsum: u32 = 1\n{loads}store x[0], sum\nend\n")
        self.assertIn("[1, 0, ", self.kvm(program, "--threads", "1", "i=0", "x=zeros:90").out)
        self.kvm(program, "--threads", "1", "i=1", "x=zeros:90", status=1, says="p.kasm:181:")

    def test_continues_are_right_or_refused(self):
        self.assertEqual(self.leave_early(68, "for i in 0, n", "continue", "end"), "x = [2278]\n")
        self.leave_early(90, "for i in 0, n", "continue", "end", status=3, says="levels of nesting")


class Failures(Vulkan):
    def fail_call(self, name, number, result):
        self.environment["MEDDLER_FAIL"] = f"{name}:{number}:{result}"
        child = self.start(KVM, "p.kasm", "--threads", "2", "x=1,2")
        out, err = (text.decode() for text in child.communicate(timeout=200))
        with self.subTest(name=name, number=number):
            if child.returncode == 0:
                # A smaller allocation may do, or the call was one of a probe's, which is then tried again.
                self.assertEqual((out, err), ("6\n9\nx = [6, 9]\n", ""))
            else:
                self.assertIn(child.returncode, (1, 3), err)
                self.assertEqual(err.count("error: "), 1, err)
                self.assertIn(f"{name} failed with VK_ERROR_", err)
                self.assertIn(out, ("", "6\n9\n"))
        return child.returncode, err

    def setUp(self):
        super().setUp()
        self.meddle()
        self.kvm(self.write("p.kasm", EVERY_PART), "--threads", "2", "x=1,2")
        self.calls()

    def test_each_call_fails_in_turn(self):
        self.kvm("p.kasm", "--threads", "2", "x=1,2")
        calls = {name: count for name, count in self.calls().items() if not name.startswith("vkCmd")}
        self.assertGreater(len(calls), 15)
        for name, count in calls.items():
            for number in range(1, count + 1) if name in ("vkQueueSubmit", "vkAllocateMemory") else {1, count}:
                status, _ = self.fail_call(name, number, OUT_OF_DEVICE_MEMORY)
                self.assertTrue(status or name in ("vkAllocateMemory", "vkCreateBuffer", "vkBindBufferMemory"), name)

    def test_a_lost_device(self):
        for name in "vkQueueSubmit", "vkWaitSemaphores", "vkGetSemaphoreCounterValue":
            status, err = self.fail_call(name, 2, DEVICE_LOST)
            self.assertEqual(status, 3)
            self.assertIn(f"device 'vulkan:0' is lost: {name} failed with VK_ERROR_DEVICE_LOST", err)

    def test_a_loss_that_the_wait_hides_gives_no_results(self):
        self.environment["MEDDLER_RESET"] = "1"
        done = self.kvm("p.kasm", "--threads", "2", "x=1,2", status=3, says="device 'vulkan:0' is lost: ")
        self.assertEqual(done.out, "")


class Emit(Vulkan):
    def test_every_target_is_valid_without_a_driver(self):
        self.environment["VK_ICD_FILENAMES"] = self.write("none.json", "")
        programs = [ROOT / "examples" / f"{name}.kasm" for name in ("walk", "matmul")]
        programs += [ROOT / "tools/bench/kvmrt" / f"{name}.kasm" for name in ("reduce", "nbody")]
        for program in programs:
            for target in "spirv", "spirv:minimal", "spirv:resumable", "spirv:minimal,resumable,wide":
                with self.subTest(program=program.name, target=target):
                    self.kvm("emit", program, "--target", target, "-o", "k.spv")
                    self.call("spirv-val", "--target-env", "vulkan1.2", "k.spv")

    def test_native_warps_ask_to_reconverge(self):
        body = "v = gid.x\nif eq warp, 1\nv = warp.add v\nend\nstore x[gid.x], v\n"
        warps = self.write("warps.kasm", f"kernel k(x: out u32[])\n{body}end\n")
        plain = self.write("plain.kasm", SAXPY)
        for program, target, asks in (warps, "spirv", True), (warps, "spirv:minimal", False), (plain, "spirv", False):
            self.kvm("emit", program, "--target", target, "-o", "k.spv")
            self.call("spirv-val", "--target-env", "vulkan1.2", "k.spv")
            self.assertEqual("SubgroupUniformControlFlowKHR" in self.call("spirv-dis", "k.spv").out, asks)

    def test_an_unknown_target(self):
        self.refused("emit", self.write("p.kasm", SAXPY), "--target", "spirv:tiny", says="no variant 'tiny'")

    def test_the_variant_that_most_launches_take_has_no_trap(self):
        program = self.write("p.kasm", "kernel k(x: out u32[])\nx[gid.x] = 1\nend\n")
        for target, traps in ("spirv", True), ("spirv:unchecked", False):
            self.kvm("emit", program, "--target", target, "-o", "k.spv")
            self.assertEqual("OpAtomic" in self.call("spirv-dis", "k.spv").out, traps)


if __name__ == "__main__":
    unittest.main()
