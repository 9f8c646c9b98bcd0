"""Programs that ask for too much finish, or are refused, within 1 GiB."""

import json
import os
import resource
import subprocess
import unittest
from pathlib import Path

from harness import Case

GIB = 1 << 30
LAUNCH = ["--threads=1", "x=1", "--cpu-threads=2"]
# A sanitizer reserves terabytes of addresses.
CAN_CAP = os.environ["KVM_SANITIZERS"] == "none"


def doubling(depth, leaf):
    """A kernel that applies `leaf` 2^depth times."""
    funcs = [f"func f{i + 1}(a: f32) -> f32\nb = call f{i}(a)\nc = call f{i}(b)\nreturn c\nend\n" for i in range(depth)]
    kernel = f"kernel k(x: inout f32[])\nv = load x[0]\nw = call f{depth}(v)\nstore x[0], w\nend\n"
    return f"func f0(a: f32) -> f32\nr = {leaf}\nreturn r\nend\n" + "".join(funcs) + kernel


class Greedy(Case):
    def capped(self, source, *words, cap=GIB, **options):
        if CAN_CAP:
            options["preexec_fn"] = lambda: resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
        return self.kvm(self.write("p.kasm", source), *words, **options)

    def test_100000_live_registers(self):
        count = 100000
        body = [f"r{i} = atomic.add x[0], 1\n" for i in range(count)] + [f"s = add s, r{i}\n" for i in range(count)]
        source = "kernel k(x: inout u64[])\ns = load x[0]\n" + "".join(body) + "store x[0], s\nend\n"
        self.assertEqual(self.capped(source, *LAUNCH).out, f"x = [{1 + count * (count + 1) // 2}]\n")

    def test_a_module_of_20000_kernels(self):
        kernel = "kernel k{0}(x: inout u32[])\nv = load x[0]\n" + "v = add v, {0}\n" * 20 + "store x[0], v\nend\n"
        source = "".join(kernel.format(number) for number in range(20000))
        self.assertEqual(self.capped(source, *LAUNCH, "--entry=k19999").out, f"x = [{1 + 20 * 19999}]\n")

    def test_exponential_inlining(self):
        self.assertEqual(self.capped(doubling(10, "add a, 1.0"), *LAUNCH).out, "x = [1025.0]\n")
        self.capped(doubling(40, "add a, 1.0"), *LAUNCH, status=2, says="past the limit of 1,000,000")

    @unittest.skipUnless(CAN_CAP, "a sanitizer's address space cannot be capped")
    def test_a_translation_that_outgrows_memory(self):
        self.capped(doubling(15, "pow a, a"), *LAUNCH, cap=GIB // 4, status=1, says="out of memory while translating")

    def test_scratch_arrays_do_not_pile_up_in_the_queue(self):
        source = """
            kernel work(s: in u32[], y: inout u32[]) block 32
                v = load s[0]
                for i in 0, 20000
                    v = mul v, v
                    v = add v, 1
                end
                store y[gid.x], v
            end
            host main()
                y = alloc u32[32]
                for step: u32 in 0, 300
                    s = alloc u32[262144]
                    fill s, step
                    launch work(s, y) threads 32
                end
            end"""
        self.kvm(self.write("p.kasm", source), "--device=cpu:interp", "--cpu-threads=2", "--trace=t.json")
        spans = json.loads(Path("t.json").read_text())["traceEvents"]
        fills = sorted(span["ts"] for span in spans if span.get("cat") == "fill")
        ends = sorted(span["ts"] + span["dur"] for span in spans if span.get("cat") == "launch")
        self.assertEqual((len(fills), len(ends)), (300, 300))
        self.assertTrue(all(fill >= end for fill, end in zip(fills[8:], ends, strict=False)))

    def test_arrays_that_together_outgrow_the_machine(self):
        sizes = dict(line.split()[:2] for line in Path("/proc/meminfo").read_text().splitlines())
        kibibytes = int(sizes["MemTotal:"]) + int(sizes["SwapTotal:"])
        allocs = "".join(f"a{i} = alloc u8[{kibibytes // 100}, 1024]\n" for i in range(101))
        self.refused(self.write("p.kasm", f"host main()\n{allocs}end\n"), status=1, says="and other arrays take")

    def test_printing_without_end(self):
        source = 'kernel k(x: in u32[])\nloop\nprint "{:1000}", gid.x\nend\nend\n'
        self.capped(source, *LAUNCH, "--timeout=1", stdout=subprocess.DEVNULL, status=1, says="timed out")

    def test_a_source_under_the_name_of_a_module_includes_nothing(self):
        self.write("private.kasm", "the first line\n")
        source = 'include "private.kasm"\n'
        self.refused(self.write("p.kasm", source), says="the first line")
        self.assertNotIn("first line", self.refused(self.write("p.kbc", source), says="not a bytecode module").err)


if __name__ == "__main__":
    unittest.main()
