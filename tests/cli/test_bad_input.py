"""Files that are not what they should be, and arrays too big to hold."""

import os
import random
import struct
import unittest

from harness import HELLO, KASM, KVM, SAXPY, Case


class BadInput(Case):
    def rejected_by_all(self, name, says):
        for program, *words in (KVM,), (KVM, "info"), (KASM, "-o", "new.kbc"), (KASM, "-d"):
            with self.subTest(name, words=words):
                self.refused(*words, name, program=program, says=says)

    def test_missing_files_and_folders(self):
        os.mkdir("folder.kasm")
        os.mkdir("folder.npy")
        self.rejected_by_all("missing.kbc", ["missing.kbc", "o such file"])
        self.rejected_by_all("folder.kasm", "folder.kasm")
        self.echo("f32[]")
        self.refused("echo.kasm", "x=missing.npy", says="'missing.npy': No such file")
        self.refused("echo.kasm", "x=folder.npy", says="'folder.npy': Is a directory")

    def test_an_empty_file(self):
        for name in "empty.kbc", "empty.kasm":
            self.rejected_by_all(self.write(name, b""), [name, "empty"])
        self.refused(self.write("p.kasm", "const K = 1\n"), says="nothing to run")

    def test_files_of_another_kind(self):
        self.rejected_by_all(self.write("noise.kbc", random.Random(1).randbytes(5000)), "noise.kbc")
        self.rejected_by_all(self.write("picture.png", b"\x89PNG\r\n\x1a\n" + bytes(50)), "picture.png")

    def test_an_endless_file(self):
        self.refused("/dev/zero", says="64 MiB")
        with open("/dev/zero", "rb") as zeros:
            self.refused("-", stdin=zeros, says="64 MiB")

    def test_an_include_cycle(self):
        self.write("a.kasm", 'include "b.kasm"\n' + HELLO)
        self.write("b.kasm", 'include "./a.kasm"\n')
        self.rejected_by_all("a.kasm", ["b.kasm:1:", "cycle"])

    def test_a_cut_or_corrupt_module(self):
        good = self.kasm("-", feed=(SAXPY + HELLO).encode()).raw
        for at in *range(1, 18), *range(18, len(good), 13), len(good) - 1:
            with self.subTest(at=at):
                self.refused(self.write("p.kbc", good[:at]), says="p.kbc")
                self.refused(self.write("p.kbc", good[:at] + bytes([good[at] ^ 0x40]) + good[at + 1 :]), says="p.kbc")
        self.rejected_by_all(self.write("p.kbc", good + b"\0"), "p.kbc")

    def test_a_module_from_a_later_release(self):
        good = self.kasm("-", feed=HELLO.encode()).raw
        self.rejected_by_all(self.write("p.kbc", good[:4] + struct.pack("<I", 77) + good[8:]), ["version", "77"])

    def test_an_allocation_too_big(self):
        self.echo("f64[,]")
        self.refused("echo.kasm", "x=zeros:1000000000x1000000", status=1, says=["x=zeros", "8000000000000000"])
        self.refused("echo.kasm", "x=zeros:4294967295x4294967295", status=1, says="cannot allocate")
        self.write("p.kasm", "host main(n: u32) -> (a: f64[,])\n    a = alloc f64[n, n]\n    return a\nend\n")
        for words in ["n=100000000"], ["n=4294967295"], ["n=1000", "--max-memory=1M"]:
            with self.subTest(words):
                self.refused("p.kasm", *words, "-oa=a.npy", status=1, says=["p.kasm:2:", "a = alloc f64[n, n]"])


if __name__ == "__main__":
    unittest.main()
