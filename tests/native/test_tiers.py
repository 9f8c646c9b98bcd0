"""When the CPU compiles, and what it does when the compiler fails, hangs or is missing."""

import json
import os
import shutil
import time
import unittest
from pathlib import Path

from harness import KVM, PATIENCE, SAXPY, Case

COMPILER = os.environ["KVM_BUILT_COMPILER"]
SMALL = ["saxpy.kasm", "--threads", "3", "a=2", "x=1,2,3", "y=10,20,30"]
SMALL_ANSWER = "y = [12.0, 24.0, 36.0]\n"

# Every thread adds to the total, so a batch that runs twice or never shows.
BUSY = """\
const TRIPS = 20000
kernel busy(total: inout u64[])
    gid64 = to.u64 gid.x
    sum: u64 = 0
    for k: u64 in 0, TRIPS
        shifted = add k, gid64
        sum = add sum, shifted
    end
    atomic.add total[0], sum
end
host main(n: u32)
    total = alloc u64[1]
    launch busy(total) threads n
    sum = load total[0]
    print "{}", sum
end
"""
THREADS = 60001

# Each block waits for the one before it, and counts on from there.
CHAIN = """\
kernel chain(counts: inout u32[]) block 64
    shared before: u32[1]
    if eq lid.x, 0
        count = atomic.load counts[bid.x]
        for tries in 0, 1000
            break if ne count, 0
            count = atomic.load counts[bid.x]
        end
        assert ne count, 0, "the block before this one is held up"
        store before[0], count
    end
    barrier
    if eq lid.x, 63
        next = load before[0]
        next = add next, 1
        atomic.store counts[bid.x + 1], next
    end
end
host main()
    counts = alloc u32[101]
    store counts[0], 1
    launch chain(counts) blocks 100
    last = load counts[100]
    print "{}", last
end
"""

# Short enough for native code to take its batches in series.
VISIT = """\
kernel visit(visits: inout u32[,,], bad: u32x3) block {}
    assert any(gid != bad), "found"
    visits[gid.zyx] += 1
end
kernel total(visits: in u32[,,], counts: inout u32[])
    counts[min(visits[gid.zyx], 2)] += 1
end
host main(size: u32x3, bad: u32x3)
    visits = alloc u32[size.z, size.y + 1, size.x + 1]
    counts = alloc u32[3]
    launch visit(visits, bad) threads size.x, size.y, size.z
    launch total(visits, counts) threads size.x + 1, size.y + 1, size.z
    print "{{}} {{}}", counts[1], counts[2]
end
"""


def busy_answer(threads):
    return f"{threads * sum(range(20000)) + 20000 * sum(range(threads))}\n"


@unittest.skipUnless(" avx2 " in Path("/proc/cpuinfo").read_text(), "native code needs AVX2")
class Tiers(Case):
    def setUp(self):
        super().setUp()
        self.write("saxpy.kasm", SAXPY)
        self.write("busy.kasm", BUSY)
        self.environment["KVM_CACHE_DIR"] = os.path.abspath("cache")

    def replace_compiler(self, script):
        """It leaves its process number in the file `started`."""
        self.write("compiler", f"#!/bin/sh\necho $$ >starting; mv starting started\n{script}\n")
        os.chmod("compiler", 0o700)
        self.environment["KVM_NATIVE_COMPILER"] = os.path.abspath("compiler")

    def timed(self, *words, answer):
        """How often the kernel was translated, for either tier, and how often the cache had it."""
        done = self.kvm(*words, "--time", "--json", says="kernels")
        self.assertEqual(done.out, answer)
        [kernel] = json.loads(done.err.splitlines()[-1])["kernels"]
        return kernel["translations"], kernel["cache_hits"]

    def test_a_short_run_starts_no_compiler_and_makes_no_cache(self):
        self.replace_compiler("")
        self.assertEqual(self.kvm(*SMALL).out, SMALL_ANSWER)
        self.assertFalse(Path("started").exists() or Path("cache").exists())

    def test_the_interpreter_by_name_never_compiles(self):
        self.replace_compiler("")
        self.environment["KVM_NATIVE_AFTER"] = "1"
        self.assertEqual(self.kvm(*SMALL, "--device", "cpu:interp").out, SMALL_ANSWER)
        self.assertFalse(Path("started").exists())

    def test_a_switch_in_mid_launch_runs_each_batch_once(self):
        for batches, threads in (1, "1"), (3, "2"), (7, "4"):
            self.environment["KVM_NATIVE_AFTER"] = str(batches)
            counts = self.timed("busy.kasm", "n=5001", "--cpu-threads", threads, answer=busy_answer(5001))
            self.assertEqual(sum(counts), 2)

    def test_a_series_runs_each_thread_once_and_names_one_that_traps(self):
        for block, (x, y, z) in ("256", (9001, 2, 2)), ("128, 4", (100, 161, 3)), ("8, 8", (1100, 37, 2)), ("8, 8", (61, 61, 2)):
            self.write("visit.kasm", VISIT.format(block))
            words = "visit.kasm", f"size={x},{y},{z}", "--device=cpu:native", "--cpu-threads=3"
            self.assertEqual(self.kvm(*words, f"bad={x},0,0").out, f"{x * y * z} 0\n")
            self.kvm(*words, f"bad={x * 2 // 3},{y * 2 // 3},1", status=1, says=f"thread ({x * 2 // 3}, {y * 2 // 3}, 1)")

    def test_a_small_block_with_a_barrier_can_wait_for_the_one_before(self):
        self.write("chain.kasm", CHAIN)
        for device in "cpu:interp", "cpu:native":
            self.assertEqual(self.kvm("chain.kasm", "--device", device, "--cpu-threads", "1").out, "101\n")

    def test_cached_code_needs_no_compiler(self):
        self.replace_compiler(f"exec '{COMPILER}'")
        self.assertEqual(self.timed(*SMALL, "--device", "cpu:native", answer=SMALL_ANSWER), (2, 0))
        os.remove("started")
        self.assertEqual(self.timed(*SMALL, "--device", "cpu:native", answer=SMALL_ANSWER), (1, 1))
        self.assertFalse(Path("started").exists())

    def test_another_compiler_shares_nothing(self):
        for comment in "", "# newer":
            self.replace_compiler(f"exec '{COMPILER}' {comment}")
            self.assertEqual(self.timed(*SMALL, "--device", "cpu:native", answer=SMALL_ANSWER), (2, 0))

    def test_cached_code_traps_at_the_lines_of_its_present_source(self):
        for line in 2, 5:
            self.write("saxpy.kasm", "\n" * (line - 2) + SAXPY)
            words = [*SMALL[:2], "4", *SMALL[3:], "--device", "cpu:native"]
            self.kvm(*words, status=1, says=f"saxpy.kasm:{line}:5: error: x[3] is out of bounds")

    def test_a_compiler_that_fails_leaves_the_interpreter_running(self):
        self.replace_compiler("kill -KILL $$")
        self.assertEqual(self.timed("busy.kasm", f"n={THREADS}", answer=busy_answer(THREADS)), (1, 0))
        self.assertTrue(Path("started").exists())
        self.kvm(*SMALL, "--device", "cpu:native", status=3, says=["cannot compile 'saxpy'", "cpu:interp"])

    def test_a_missing_compiler_or_llvm_is_named_once_a_kernel_is_busy(self):
        self.assertIn("interpreter and native code", self.kvm("devices").out)
        self.replace_compiler('echo "$0: error while loading shared libraries: libLLVM.so: no such file" >&2; exit 127')
        for compiler, cause in {"compiler": "libLLVM.so: no such file", "absent": "names no file"}.items():
            self.environment["KVM_NATIVE_COMPILER"] = os.path.abspath(compiler)
            self.assertEqual(self.kvm(*SMALL).out, SMALL_ANSWER)
            done = self.kvm("busy.kasm", f"n={THREADS}", says=["note: kernel", "without native code", cause])
            self.assertEqual((done.out, done.err.count("\n")), (busy_answer(THREADS), 1))
            self.assertRegex(self.kvm("devices").out.splitlines()[0], f"interpreter only: .*{cause}")
            self.kvm(*SMALL, "--device", "cpu:native", status=3, says=cause)

    def test_nothing_waits_for_a_compiler_that_hangs(self):
        self.replace_compiler(f"exec sleep {2 * PATIENCE}")
        self.assertEqual(self.kvm("busy.kasm", f"n={THREADS}").out, busy_answer(THREADS))
        self.assertFalse(Path("/proc", Path("started").read_text().strip()).exists())
        self.kvm(*SMALL, "--device", "cpu:native", "--timeout", "0.2", status=1, says="time")

    def test_the_compiler_ends_with_a_host_that_is_killed(self):
        self.replace_compiler(f"while [ ! -e killed ]; do sleep 0.05; done; '{COMPILER}'; touch ended")
        child = self.start(KVM, *SMALL, "--device", "cpu:native")
        self.await_file("started")
        child.kill()
        self.finish(child, status=-9)
        Path("killed").touch()
        self.await_file("ended")

    def await_file(self, name):
        deadline = time.monotonic() + PATIENCE
        while not Path(name).exists():
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.01)

    def test_without_the_compiler_only_native_code_is_absent(self):
        alone = shutil.copy(KVM, "kvm-alone")
        self.assertEqual(self.call("./" + alone, *SMALL).out, SMALL_ANSWER)
        self.call("./" + alone, *SMALL, "--device", "cpu:native", status=3, says="kvmrt-native is not installed")


class Emitting(Case):
    def test_llvm_ir_and_assembly(self):
        self.write("saxpy.kasm", SAXPY)
        self.assertIn("@llvm.fma.v", self.kvm("emit", "saxpy.kasm", "--target=cpu:llvm").out)
        self.assertIn("\tvfmadd", self.kvm("emit", "saxpy.kasm", "--target=cpu:asm,unchecked").out)
        self.refused("emit", "saxpy.kasm", "--target=cpu:ir", says=["no variant 'ir'", "plan, llvm, asm"])
        self.environment["KVM_NATIVE_COMPILER"] = "absent"
        self.refused("emit", "saxpy.kasm", "--target=cpu:asm", status=3, says="KVM_NATIVE_COMPILER names no file")


if __name__ == "__main__":
     unittest.main()
