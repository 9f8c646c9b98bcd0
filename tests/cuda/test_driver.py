"""kvm on the stand-in driver: which GPUs it takes, what it caches, and what it says when a driver call fails."""

import functools
import json
import os
import re
from pathlib import Path

from cli.harness import KVM, ROOT, SAXPY, Case

# Uploads, fills of each kind, a copy, a download, print, and shared memory past what a declaration may hold.
BUSY = """\
kernel total(x: in f32[], y: inout f32[]) block 64
    shared spare: f32[12288]
    v = load x[0]
    store spare[lid.x], v
    barrier
    v = load spare[63]
    sum = block.add v
    if eq gid.x, 0
        old = load y[1]
        sum = add sum, old
        store y[1], sum
        print "{}", sum
    end
end

kernel touch(bytes: inout u8[], triples: inout i32x3[])
    b = load bytes[2]
    t = load triples[499]
    print "{} {}", b, t
end

host main(x: in f32[])
    y = alloc f32[2]
    z = alloc f32[2]
    bytes = alloc u8[3]
    triples = alloc i32x3[500]
    launch total(x, y) threads 64
    copy z, y
    launch total(x, z) threads 64
    launch touch(bytes, triples) threads 1
    fill bytes, 9
    t = vec 1, 2, 3
    fill triples, t
    launch touch(bytes, triples) threads 1
    v = load z[1]
    print "{}", v
end
"""
BUSY_OUTPUT = "128.0\n256.0\n0 [0, 0, 0]\n9 [1, 2, 3]\n256.0\n"
# A failure of these may come when all the work is done; and the VM tries an allocation twice.
HARMLESS = re.compile(r"cu\w+(Destroy|Free|FreeHost|Unload|Release|Current|CaptureMode)|cuStreamSynchronize|cuMemAlloc")
# Sharing memory, and large transfers.
TESTED_ELSEWHERE = re.compile(
    r"cu(GetErrorName|CtxSynchronize|StreamWaitEvent|MemGetAddressRange|PointerGetAttribute|MemHost(Unr|R)egister)"
)
CHEAP_THEN_COSTLY = """\
kernel k(y: out f32[], n: u32, m: u32) block 1
    s: f32 = 1
    for i in 0, n
        s = fma s, 0.5, 1.0
    end
    for j in 0, m
{}    end
    store y[0], s
end
""".format("        s = fma s, 0.5, 1.0\n" * 1000)
TINY_THEN_HUGE = """\
kernel k(y: inout u32[], n: u32) block 1
    for i in 0, n
        store y[i], i
    end
end

host main()
    y = alloc u32[1]
    for i in 0, 2000
        launch k(y, 1) threads 1
    end
    launch k(y, 2) threads 100000000
end
"""
CHAIN = """\
kernel k(steps: u32, y: inout u32[]) block 1
    v = y[0]
    for i in 0, steps
        v = 3 * v + i
    end
    y[0] = v
end

host main(launches: u32, steps: u32)
    y = alloc u32[1]
    for i in 0, launches
        launch k(steps, y) threads 1
    end
    print "{}", y[0]
end
"""
# The stand-in runs the last block first.
LATE_STOP = """\
kernel k(trips: inout u32[]) block 1
    assert gid.x != gdim.x - 1
    loop
        trips[gid.x] += 1
    end
end
"""
QUIET = """\
kernel k(y: inout u32[])
    if y[0] == 1
        {}
    end
end

host main(launches: u32 = 1, threads: u32 = 1)
    y = alloc u32[2]
    for i in 0, launches
        launch k(y) threads threads
    end
end
"""
WIDE_AND_SHARED = """\
kernel k(y: inout u64[]) block 64
    shared all: u64[6144]
    atomic.add all[0], 1
    barrier
    atomic.add y[0], all[0] + u64(block.add(lid.x) - 2016)
end
"""
DIVIDES = """\
kernel k(step: u32, divisor: u32, y: inout u32[]) block 1
    y[0] += 1000 // divisor + step
end

host main(first: u32, last: u32)
    y = alloc u32[1]
    for step: u32 in 0, 20
        launch k(step, first, y) threads 1
    end
    launch k(0, last, y) threads 1
    print "{}", y[0]
end
"""
TOUCH = "kernel k(x: inout u32[])\n    x[0] = 0\nend\n"
SAXPY_WORDS = ["--threads", "3", "a=2", "x=1,2,3", "y=10,20,30"]


def chained(launches, steps):
    """What CHAIN prints. One launch multiplies by 3^steps, and adds what it makes of 0."""
    added = functools.reduce(lambda v, i: (3 * v + i) % 2**32, range(steps), 0)
    return functools.reduce(lambda v, _: (pow(3, steps, 2**32) * v + added) % 2**32, range(launches), 0)


class Driver(Case):
    def setUp(self):
        super().setUp()
        self.environment |= {"KVM_DEVICE": "cuda", "KVM_CACHE_DIR": os.path.abspath("cache")}

    def translations(self, *words):
        """The device and the cache hits of saxpy's one translation."""
        result = self.kvm(self.write("saxpy.kasm", SAXPY), *SAXPY_WORDS, "--time", "--json", *words, says="")
        self.assertEqual(result.out, "y = [12.0, 24.0, 36.0]\n")
        (kernel,) = json.loads(result.err)["kernels"]
        return kernel["device"], kernel["cache_hits"]

    def test_a_sum_s_hidden_kernels_are_timed_under_its_name(self):
        source = self.write("sum.kasm", "kernel total(y: out f32[])\n    y[0] += 1\nend\n")
        result = self.kvm(source, "--threads", "3", "y=0", "--time", "--json", says="")
        self.assertEqual([(k["name"], k["launches"]) for k in json.loads(result.err)["kernels"]], [("total", 1)])

    def test_each_gpu_is_listed(self):
        self.environment["CUDA_STANDIN_DEVICES"] = "61,120"
        listing = self.kvm("devices").out
        self.assertRegex(listing, r"cuda:0 .*sm_61, CUDA 13\.0")
        self.assertRegex(listing, r"cuda:1 .*sm_120, CUDA 13\.0")

    def test_auto_passes_over_a_gpu_that_is_too_old(self):
        self.environment["CUDA_STANDIN_DEVICES"] = "52,75"
        self.assertRegex(self.kvm("devices").out, r"cuda:0 .*sm_52.*unusable: sm_60 is needed")
        self.assertEqual(self.translations("--device", "auto")[0], "cuda:1")
        self.kvm("saxpy.kasm", *SAXPY_WORDS, status=3, says="compute capability 5.2, and 6.0 is needed")

    def test_auto_says_why_it_passes_over_a_gpu(self):
        self.assertEqual(self.kvm(self.write("saxpy.kasm", SAXPY), *SAXPY_WORDS, "--device", "auto").err, "")
        self.environment["CUDA_STANDIN_FAIL"] = "cuDevicePrimaryCtxRetain"
        said = self.kvm("saxpy.kasm", *SAXPY_WORDS, "--device", "auto", says="").err
        self.assertRegex(said, r"^kvm: note: not using cuda:0: cuDevicePrimaryCtxRetain.*\n$")

    def test_a_gpu_that_does_not_answer_leaves_the_others(self):
        self.environment |= {"CUDA_STANDIN_DEVICES": "90,90", "CUDA_STANDIN_FAIL": "cuDeviceGetName:1"}
        self.assertRegex(self.kvm("devices").out, r"(?s)cuda:0 .*unusable: cuDeviceGetName.*cuda:1 .*sm_90")
        self.assertEqual(self.translations("--device", "auto")[0], "cuda:1")
        self.kvm("saxpy.kasm", *SAXPY_WORDS, "--device", "cuda:0", status=3, says="cuDeviceGetName of GPU 0 failed")

    def test_auto_passes_over_the_stub_and_an_old_driver(self):
        stub = {"CUDA_STANDIN_FAIL": "cuInit", "CUDA_STANDIN_FAIL_WITH": "34"}
        usual = self.environment
        for settings, reason in (stub, "the toolkit's stub"), ({"CUDA_STANDIN_VERSION": "10020"}, "CUDA 10.2"):
            self.environment = usual | settings
            self.assertNotIn("cuda", self.translations("--device", "auto")[0])
            self.kvm("saxpy.kasm", *SAXPY_WORDS, status=3, says=reason)

    def test_a_translation_serves_only_its_own_kind_of_gpu(self):
        self.assertEqual([self.translations()[1] for _ in range(2)], [0, 1])
        self.environment["CUDA_STANDIN_DEVICES"] = "89"
        self.assertEqual([self.translations()[1] for _ in range(2)], [0, 1])

    def test_another_thread_may_be_capturing_a_graph(self):
        self.environment["CUDA_STANDIN_CAPTURING"] = "1"
        self.assertEqual(self.kvm(self.write("busy.kasm", BUSY), "x=2").out, BUSY_OUTPUT)

    def test_without_mapped_memory_long_kernels_pause(self):
        self.environment["CUDA_STANDIN_NO_MAPPING"] = "1"
        out, seen = self.counted(CHAIN, "launches=1", "steps=100000")
        self.assertEqual(out, f"{chained(1, 100000)}\n")
        self.assertGreater(seen["launches"], 1)

    def counted(self, source, *words, **options):
        """The output, and the stand-in's report."""
        Path("report").unlink(missing_ok=True)
        self.environment["CUDA_STANDIN_REPORT"] = "report"
        out = self.kvm(self.write("counted.kasm", source), *words, **options).out
        return out, json.loads(Path("report").read_text())

    def test_a_chain_under_a_watchdog_is_not_sent_again_at_each_pause(self):
        self.environment["CUDA_STANDIN_TIME_LIMIT"] = "1000000000"
        out, seen = self.counted(CHAIN, "launches=500", "steps=5000")
        self.assertEqual(out, f"{chained(500, 5000)}\n")
        self.assertLess(seen["launches"], 2000)

    def test_blocks_that_start_after_a_trap_do_next_to_nothing(self):
        _, seen = self.counted(LATE_STOP, "--threads", "1000", "trips=zeros:1000", status=1, says="assertion")
        self.assertLess(seen["instructions"], 1000 * 50)

    def test_a_print_that_never_fires_costs_no_launch_or_wait(self):
        calls = [self.counted(QUIET.format(line), "threads=65536")[1]["launches"] for line in ('print "x"', "y[1] = 0")]
        self.assertEqual(calls[0], calls[1])
        _, seen = self.counted(QUIET.format('print "x"'), "launches=300")
        self.assertLess(seen["calls"], 2 * 300)

    def divided(self, first, last):
        """How often the kernel is translated, or found in the cache."""
        result = self.kvm(self.write("k.kasm", DIVIDES), f"first={first}", f"last={last}", "--time", "--json", says="")
        self.assertEqual(result.out, f"{20 * (1000 // first) + sum(range(20)) + 1000 // last}\n")
        (kernel,) = json.loads(result.err)["kernels"]
        return kernel["translations"] + kernel["cache_hits"]

    def test_a_specialised_variant_serves_only_its_own_values(self):
        general = self.divided(7, 3)
        self.environment["KVM_SPECIALISE_AFTER"] = "5"
        self.assertEqual([self.divided(7, 3), self.divided(9, 7)], [general + 1] * 2)
        self.kvm("k.kasm", "first=7", "last=0", status=1, says="k.kasm:2:")
        self.environment["CUDA_STANDIN_FAIL"] = "cuModuleLoadDataEx:2"
        self.assertEqual(self.divided(7, 3), general)

    def test_a_transfer_of_several_pieces_keeps_every_byte(self):
        content = bytes(range(251)) * ((129 << 20) // 251 // 4 * 4)
        Path("x.bin").write_bytes(content)
        self.counted(TOUCH, "--threads", "1", "x=x.bin", "-o", "x=y.bin")
        self.assertTrue(Path("y.bin").read_bytes() == bytes(4) + content[4:])

    def test_large_transfers_try_pinning_in_place(self):
        words = 17 << 20
        Path("x.bin").write_bytes(bytes(range(251)) * (4 * words // 251) + bytes(4 * words % 251))
        for failing, registrations in ("", 2), ("cuMemHostRegister", 1):
            self.environment["CUDA_STANDIN_FAIL"] = failing or "0"
            _, seen = self.counted(TOUCH, "--threads", "1", "x=x.bin", "-o", "x=y.bin")
            self.assertEqual(seen["registrations"], registrations)
            self.assertTrue(Path("y.bin").read_bytes() == bytes(4) + Path("x.bin").read_bytes()[4:])

    def test_an_old_gpu_names_its_limit_on_shared_memory(self):
        self.environment["CUDA_STANDIN_DEVICES"] = "60"
        result = self.kvm(self.write("busy.kasm", BUSY), "x=2", status=3, says=["shared memory", "has 49152"])
        self.assertEqual(result.out, "")

    def test_auto_translates_a_kernel_with_shared_memory_and_64_bit_atomics_before_it_chooses(self):
        self.environment["CUDA_STANDIN_DEVICES"] = "60"
        program = self.write("wide.kasm", WIDE_AND_SHARED)
        result = self.kvm(program, "--blocks", "1", "y=0", "--device", "auto", says="not using cuda:0")
        self.assertEqual(result.out, "y = [4096]\n")

    def test_a_costly_loop_stays_within_the_time_limit(self):
        program = self.write("loops.kasm", CHEAP_THEN_COSTLY)
        # After fuel has grown in a cheap loop; with all the fuel that there can be; and in few trips.
        for limit, fuel, n, m in (7500000, "", 200000, 8000), (7500000, 2**20, 1, 8000), (400000, "", 0, 500):
            self.environment |= {"CUDA_STANDIN_TIME_LIMIT": str(limit), "KVM_FUEL": str(fuel)}
            self.assertEqual(self.kvm(program, "--threads", "1", "y=zeros:1", f"n={n}", f"m={m}").out, "y = [2.0]\n")

    def test_the_least_fuel_buys_a_costly_trip(self):
        self.environment["KVM_FUEL"] = "1"
        program = self.write("loops.kasm", CHEAP_THEN_COSTLY)
        self.assertEqual(self.kvm(program, "--threads", "1", "y=zeros:1", "n=3", "m=3").out, "y = [2.0]\n")

    def test_tiny_launches_do_not_lengthen_the_round_of_a_huge_one(self):
        # The first slice traps, so the launches after the tiny ones are one round: what a cancel would wait for.
        self.environment["CUDA_STANDIN_REPORT"] = "report"
        self.kvm(self.write("rounds.kasm", TINY_THEN_HUGE), status=1, says="y[1] is out of bounds")
        self.assertIn(json.loads(Path("report").read_text())["launches"] - 2000, range(1, 9))

    def run_failing(self, program, call):
        """Whether that call came."""
        report = Path("report")
        report.unlink(missing_ok=True)
        # No cache, so that every run makes the same calls.
        self.environment |= {"CUDA_STANDIN_FAIL": call, "CUDA_STANDIN_REPORT": "report", "KVM_CACHE_DIR": "/dev/null"}
        child = self.start(KVM, program, "x=2", "--trace", "trace.json")
        out, err = (text.decode() for text in child.communicate(timeout=60))
        seen = json.loads(report.read_text())
        name = call.partition(":")[0]
        self.assertEqual(seen["refusals"], 0, f"{call}: {err}")
        if name in ("cuCtxPushCurrent", "cuThreadExchangeStreamCaptureMode") and out == BUSY_OUTPUT:
            # At the very end, with no context to free in, all that is left goes with the context's release.
            self.assertNotIn("context", seen["leaks"], call)
            err = re.sub("CUDA stand-in: at exit: never released: .*\n", "", err)
        else:
            self.assertEqual(seen["leaks"], "", call)
        if child.returncode == 0:
            self.assertEqual((out, err), (BUSY_OUTPUT, ""), call)
            self.assertTrue(not seen["failed"] or HARMLESS.fullmatch(name), f"{call} failed unnoticed")
        else:
            self.assertEqual(child.returncode, 3, f"{call}: {err}")
            self.assertTrue(BUSY_OUTPUT.startswith(out), f"{call}: {out}")
            self.assertRegex(err, rf"error: .*{name}\b.* failed with CUDA_ERROR_UNKNOWN: \w+", call)
            self.assertEqual(err.count("error: "), 1, f"{call}: {err}")
        return bool(seen["failed"])

    def test_each_driver_call_may_fail(self):
        # `run_failing` judges the stand-in's report for itself.
        del self.environment["CUDA_STANDIN_STRICT"]
        program = self.write("busy.kasm", BUSY)
        functions = (ROOT / "exec_cuda/driver/functions.def").read_text()
        for name in re.findall(r"^CUDA_FUNCTION\((\w+)", functions, re.MULTILINE):
            if TESTED_ELSEWHERE.fullmatch(name):
                continue
            count = 0
            while self.run_failing(program, f"{name}:{count + 1}"):
                count += 1
            self.assertGreater(count, 0, f"the program never calls {name}")
