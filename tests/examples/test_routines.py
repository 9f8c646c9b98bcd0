"""The CPU's own sort and scan: against NumPy, and against the library's kernels."""

import json
import re
import unittest
from pathlib import Path

import numpy as np
from harness import ROOT
from programs import FULL_SIZE, ProgramCase

TYPES = {"i32": "i4", "u32": "u4", "i64": "i8", "u64": "u8", "f32": "f4", "f64": "f8"}
ISAS = ["", "generic", *["avx2"] * (" avx2 " in Path("/proc/cpuinfo").read_text())]
SORT = """
    include "std/sort.kasm"
    host main(x: inout T[]) -> (order: u32[])
        order = sort_order_T(x)
        sort_T(x)
        return order
    end
"""
SCAN = """
    include "std/scan.kasm"
    host main(x: inout T[], y: inout T[])
        scan_inclusive_T(x)
        scan_exclusive_T(y)
    end
"""


class Routines(ProgramCase):
    def any_bits(self, kind, length):
        return np.frombuffer(self.random.bytes(length * np.dtype(kind).itemsize), kind)

    def launched(self, *words, answer):
        done = self.kvm(*words, "--time", "--json", says="kernels")
        self.assertEqual(done.out, answer)
        return {kernel["name"] for kernel in json.loads(done.err.splitlines()[-1])["kernels"]}

    def keys(self, kind):
        """Each takes the sort another way."""
        bits = f"u{np.dtype(kind).itemsize}"
        yield self.any_bits(kind, 19)
        yield self.any_bits(kind, 3000)
        yield self.any_bits(kind, 100_000)
        yield (np.resize(self.any_bits(bits, 30), 3000) ^ self.random.integers(0, 64, 3000, bits)).view(kind)
        yield np.full(40_000, 7, kind)
        # Keys of every size crowd into the first bucket of every split.
        yield (self.any_bits(bits, 150_000) >> self.random.integers(0, 8 * int(bits[1]), 150_000, bits)).view(kind)
        if kind[0] == "f":
            tiny = np.finfo(kind).smallest_subnormal
            yield self.random.choice(np.array([np.nan, -np.nan, np.inf, -np.inf, 0, -0.0, tiny, -tiny], kind), 70_000)

    def test_a_sort_is_stable_and_keeps_each_keys_bits(self):
        for name, kind in TYPES.items():
            self.write("sort.kasm", SORT.replace("T", name))
            for k, x in enumerate(self.keys(kind)):
                keys, order = self.compute("sort.kasm", f"--cpu-threads={1 + k % 3}", saves="x order", x=x)
                expected = np.argsort(x, kind="stable")
                np.testing.assert_array_equal(order, expected, f"{name}, keys {k}")
                self.assert_same_bits(keys, x[expected])

    def test_a_scan_has_the_bits_of_the_kernels(self):
        for name, kind in TYPES.items():
            self.write("scan.kasm", SCAN.replace("T", name))
            for turn, length in enumerate([300_007, 2048 * 32 + 1, 70_031, 31]):
                x = self.any_bits(kind, length)
                if kind[0] == "f":
                    x = (self.random.normal(size=length) * 10 ** self.random.uniform(-5, 5, length)).astype(kind)
                    x[:5] = -0.0
                results = []
                for skipped, isa in ("routines", ""), ("", ISAS[turn % len(ISAS)]):
                    self.environment.update(KVM_SKIP_PASSES=skipped, KVM_CPU_ISA=isa)
                    results.append(self.compute("scan.kasm", "--cpu-threads=3", saves="x y", x=x, y=x))
                self.assert_same_bits(*map(np.array, results))

    @unittest.skipUnless(FULL_SIZE, "it would take long")
    def test_so_has_one_whose_stretches_are_longer(self):
        self.write("long.kasm", """
            include "std/scan.kasm"
            kernel spread(x: out f32[])
                x[gid.x] = f32(bits.i32(gid.x * 2654435761))
            end
            kernel digest(x: in f32[], total: inout u32[])
                total[0] += bits.u32(x[gid.x])
            end
            host main(n: u32)
                x = alloc f32[n]
                total = alloc u32[1]
                launch spread(x) threads n
                scan_inclusive_f32(x)
                launch digest(x, total) threads n
                print "{}", total[0]
            end
        """)  # fmt: skip
        digest = self.kvm("long.kasm", "n=35000001").out
        self.environment["KVM_SKIP_PASSES"] = "routines"
        self.assertIn("std_scan_totals_f32", self.launched("long.kasm", "n=35000001", answer=digest))

    def test_they_run_in_place_of_the_kernels_from_source_and_from_a_module(self):
        self.kasm(self.write("sort.kasm", SORT.replace("T", "i32")))
        self.kasm(self.write("scan.kasm", SCAN.replace("T", "f64")))
        for kind in "kasm", "kbc":
            sorting = self.launched(f"sort.{kind}", "x=3,-1,2", answer="x = [-1, 2, 3]\norder = [1, 2, 0]\n")
            self.assertEqual(sorting, {"std_sort_i32", "std_sort_count_up"})
            scanning = self.launched(f"scan.{kind}", "x=1,2", "y=1,2", answer="x = [1.0, 3.0]\ny = [0.0, 1.0]\n")
            self.assertEqual(scanning, {"std_scan_f64"})

    def test_a_changed_copy_of_the_library_runs_as_it_is_written(self):
        source = "".join((ROOT / f"assembler/std/{name}.kasm").read_text() for name in ("common", "scan", "sort"))
        source = re.sub(r"(?m)^(include|\$for) .*", "", source).replace("$T", "u32")
        for rank, answer in ("key", "[1, 2, 3]"), ("key ^ 0xffffffff", "[3, 2, 1]"), ("key ^ 1", "[1, 3, 2]"):
            self.write("own.kasm", source.replace("u32\n    return key\n", f"u32\n    return {rank}\n"))
            launched = self.launched("own.kasm", "--entry=sort_u32", "keys=2,3,1", answer=f"keys = {answer}\n")
            self.assertEqual("std_sort_u32" in launched, rank == "key")

    def test_a_func_that_has_only_the_name_runs_as_it_is_written(self):
        for params, arguments in ("x: inout u32[], y: inout u32[]", "x, x"), ("x: inout u32[]", "x"):
            func = f"func std_sort_u32({params})\nx[0] = 9\nend\n"
            self.write("own.kasm", f"{func}host main(x: inout u32[])\nstd_sort_u32({arguments})\nend\n")
            self.assertEqual(self.kvm("own.kasm", "x=2,1").out, "x = [9, 1]\n")

    def test_a_sort_says_what_it_lacks_memory_for(self):
        self.write("sort.kasm", 'include "std/sort.kasm"')
        words = "sort.kasm", "--entry=sort_u32", "keys=zeros:1000000", "--max-memory=6000000"
        self.refused(*words, status=1, says="a second copy")


if __name__ == "__main__":
    unittest.main()
