"""The cache between processes, and kvm cache. The API's tests cover single entries."""

import json
import os
import shutil
import stat
import unittest
from pathlib import Path

from harness import KVM, SAXPY, Case, files_up_to

KERNELS = 6
PROGRAM = (
    "".join(SAXPY.replace("saxpy", f"k{i}") for i in range(KERNELS))
    + "host main(x: in f32[], y: inout f32[])\n"
    + "".join(f"launch k{i}({i}.0, x, y) threads 2\n" for i in range(KERNELS))
    + "end\n"
)


class Cache(Case):
    device = os.environ.get("KVM_TEST_DEVICE", "flawed")

    def setUp(self):
        super().setUp()
        if self.device == "flawed":
            self.add_flawed_device()
        self.write("p.kasm", PROGRAM)
        self.environment["KVM_CACHE_DIR"] = os.path.abspath("a/b")

    def begin(self, **options):
        return self.start(KVM, "p.kasm", "x=1,2", "y=0,1", "--device", self.device, "--time", "--json", **options)

    def misses(self, child=None, **options):
        """How many kernels a run has to translate. Its answer must be right."""
        done = self.finish(child or self.begin(**options), says="kernels")
        self.assertEqual(done.out, "y = [15.0, 31.0]\n")
        kernels = json.loads(done.err.splitlines()[-1])["kernels"]
        self.assertTrue(all(kernel["translations"] or kernel["cache_hits"] for kernel in kernels))
        return sum(kernel["translations"] > 0 for kernel in kernels)

    def entries(self):
        return sorted(Path("a/b").glob("*.entry"))

    def info(self):
        return json.loads(self.kvm("cache", "info", "--json").out)


class OnEachDevice(Cache):
    """Each GPU executor's tests run these too, with $KVM_TEST_DEVICE."""

    def test_a_second_run_translates_nothing(self):
        self.assertEqual([self.misses(), self.misses()], [KERNELS, 0])

    def test_eight_processes_fill_one_empty_cache(self):
        misses = [self.misses(child) for child in [self.begin() for _ in range(8)]]
        self.assertGreaterEqual(sum(misses), KERNELS)
        self.assertEqual(self.misses(), 0)
        self.assertEqual(list(Path("a/b").glob("*.partial")), [])

    def test_only_a_changed_kernel_is_translated_again(self):
        self.misses()
        self.write("p.kasm", PROGRAM.replace("fma a, xi, yi", "add a, yi", 1))  # where a is 0
        self.assertEqual(self.misses(), 1)

    def test_damaged_entries_are_rebuilt(self):
        self.misses()
        for damage in lambda data: data[:-1], lambda data: data[:-1] + bytes([data[-1] ^ 1]):
            for path in self.entries():
                path.write_bytes(damage(path.read_bytes()))
            self.assertEqual([self.misses(), self.misses()], [KERNELS, 0])


class Folder(Cache):
    def test_a_run_that_needs_no_cache_makes_no_folder(self):
        self.device = "cpu"
        self.misses()
        self.assertEqual(self.info(), {"folder": os.path.abspath("a/b"), "entries": 0, "bytes": 0, "max_bytes": 512 << 20})
        self.kvm("cache", "clear")
        self.assertEqual(os.listdir(), ["p.kasm"])

    def test_everything_is_private_whatever_the_umask(self):
        self.misses(preexec_fn=lambda: os.umask(0))
        self.assertEqual({stat.S_IMODE(path.stat().st_mode) for path in [Path("a"), *Path("a").rglob("*")]}, {0o700, 0o600})

    def test_another_build_of_the_executor_shares_nothing(self):
        self.misses()
        library = Path(os.environ["KVM_FLAWED_EXECUTOR"]).read_bytes()
        self.environment["KVM_EXECUTOR_PATH"] = "other"
        self.write("other/flawed.so", library)
        self.assertEqual(self.misses(), 0)
        # A note of type 3 from GNU is the build ID. As type 0 it is none, and the code itself is hashed.
        note = library.index(b"\3\0\0\0GNU\0")
        other_id = library[: note + 8] + bytes([library[note + 8] ^ 1]) + library[note + 9 :]
        no_id = library[:note] + b"\0" + library[note + 1 :]
        for build in other_id, no_id, no_id.replace(b"no variant", b"no VARIANT"):
            self.write("other/flawed.so", build)
            self.assertEqual([self.misses(), self.misses()], [KERNELS, 0])

    def test_the_folder_comes_from_the_environment(self):
        for variables, folder in (
            ({"KVM_CACHE_DIR": "", "XDG_CACHE_HOME": "/x", "HOME": "/h"}, "/x/kvmrt"),
            ({"XDG_CACHE_HOME": "relative"}, "/h/.cache/kvmrt"),
            ({"HOME": ""}, ""),
        ):
            self.environment.update(variables)
            self.assertEqual(self.info()["folder"], folder)
        self.assertEqual(self.info()["problem"], "no folder is set")
        self.assertEqual(self.misses(), KERNELS)

    def test_info_counts_and_clear_removes_only_its_own_files(self):
        self.misses()
        size = sum(path.stat().st_size for path in self.entries())
        self.assertEqual((self.info()["entries"], self.info()["bytes"]), (KERNELS, size))
        self.assertIn(f"entries: {KERNELS}\n", self.kvm("cache", "info").out)
        for name in "notes.entry", "0" * 32, "0" * 32 + ".partial":
            self.write(f"a/b/{name}", "text")
        self.assertEqual(self.kvm("cache", "clear").out, "")
        self.assertEqual(sorted(os.listdir("a/b")), ["0" * 32, "notes.entry"])
        self.assertEqual(self.misses(), KERNELS)

    def test_a_folder_that_others_can_write_is_not_used(self):
        self.misses()
        for mode in 0o720, 0o702:
            os.chmod("a/b", mode)
            self.assertEqual([self.misses(), self.misses()], [KERNELS, KERNELS])
            self.assertIn("nothing is kept: other users can write to it", self.kvm("cache", "info").out)
            self.refused("cache", "clear", status=1, says="other users can write to it")
        self.assertEqual(len(self.entries()), KERNELS)

    def test_a_full_or_impossible_folder_costs_only_time(self):
        self.assertEqual(self.misses(preexec_fn=files_up_to(1000)), KERNELS)
        self.assertEqual(list(Path().rglob("*.partial")) + self.entries(), [])
        shutil.rmtree("a", ignore_errors=True)
        self.write("a", "a file")
        self.assertEqual(self.misses(), KERNELS)
        self.assertEqual(self.info()["problem"], "not a directory")

    def test_usage(self):
        for line, says in {"": "needs info or clear", "wipe": "not 'wipe'", "info clear": "does not take 'clear'"}.items():
            self.refused("cache", *line.split(), says=says)


if __name__ == "__main__":
    unittest.main()
