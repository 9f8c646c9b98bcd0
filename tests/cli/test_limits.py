"""Each limit of the language at its edge, where the program runs, and one past it, where it is named."""

import os
import unittest

from harness import HELLO, KASM, Case

MIB = 1 << 20
LAUNCH = ["--threads=1", "x=0"]


def kernel(body, rest=""):
    return f"kernel k(x: inout u32[]) block 1\n{body}end\n{rest}"


def padded(source, size):
    return (source + ";").encode().ljust(size, b"-")


class Limits(Case):
    def edge(self, make, limit, says, words, expected):
        self.assertEqual(self.kvm(self.write("p.kasm", make(limit)), *words).out, expected)
        self.refused(self.write("p.kasm", make(limit + 1)), program=KASM, says=["p.kasm", *says])

    def test_source_size(self):
        self.edge(lambda size: padded(HELLO, size), 64 * MIB, ["64 MiB"], [], "hello\n")

    def test_source_size_counts_includes(self):
        self.write("half.kasm", padded(HELLO, 32 * MIB))
        self.edge(lambda size: padded('include "half.kasm"\n', size), 32 * MIB, ["64 MiB"], [], "hello\n")

    def test_module_size(self):
        def source(spare_bytes):
            tables = {"u64": 8 * MIB - 128, "u8": spare_bytes}
            lines = (f"const {name.upper()}: {name}[{n}] = {'1,' * (n - 1)}1\n" for name, n in tables.items())
            return self.write("p.kasm", ("".join(lines) + HELLO).encode())

        self.kasm(source(200))
        spare_bytes = 200 + 64 * MIB - os.path.getsize("p.kbc")
        self.kasm(source(spare_bytes))
        self.refused(source(spare_bytes + 1), program=KASM, says="64 MiB")
        self.assertEqual(os.path.getsize("p.kbc"), 64 * MIB)
        self.assertEqual(self.kvm("p.kbc").out, "hello\n")
        os.truncate("p.kbc", 64 * MIB + 1)
        self.refused("p.kbc", says="64 MiB")

    def test_instructions(self):
        def make(count):
            return kernel("v = load x[gid.x]\n" + "v = add v, v\n" * (count - 2) + "store x[gid.x], v\n")

        self.edge(make, 1000000, ["1,000,000"], LAUNCH, "x = [0]\n")

    def test_instructions_count_after_inlining(self):
        levels = [f"func f{i}(x: inout u32[])\ncall f{i + 1}(x)\ncall f{i + 1}(x)\nend\n" for i in range(40)]
        source = kernel("call f0(x)\n", "".join(levels) + "func f40(x: inout u32[])\natomic.add x[0], 1\nend\n")
        self.refused(self.write("p.kasm", source), program=KASM, says="1,000,000")

    def test_instructions_from_expressions(self):
        # Each `%` of two such matrices is several hundred instructions. The limit is on the sum over all functions.
        funcs = "".join(f"func f{i}(m: f32x4x4)\nm = m{' % m' * 1000}\nend\n" for i in range(4))
        self.refused(self.write("p.kasm", funcs + HELLO), program=KASM, says=["p.kasm:8:", "2,000,000"])

    def test_math_functions(self):
        def make(count):
            uses = "call f(v)\n" * (count // 1000) + "v = exp v\n" * (count % 1000)
            return kernel("v = 0.0\n" + uses, "func f(v: f32)\n" + "v = rsqrt v\n" * 1000 + "end\n")

        self.edge(make, 50000, ["50,000"], LAUNCH, self.kvm(self.write("q.kasm", kernel("")), *LAUNCH).out)

    def test_nesting(self):
        def make(depth):
            opening = "".join(("if c\n", f"for i{i} in 0, 1\n")[i % 2] for i in range(depth))
            return kernel("c = eq gid.x, 0\n" + opening + "store x[0], 7\n" + "end\n" * depth)

        self.edge(make, 48, ["48"], LAUNCH, "x = [7]\n")
        self.refused(self.write("p.kasm", make(100000)), program=KASM, says="48")

    def test_nesting_counts_after_inlining(self):
        def make(depth):
            inner = "if c\n" * (depth - 24) + "store x[0], 7\n" + "end\n" * (depth - 24)
            outer = "c = eq gid.x, 0\n" + "if c\n" * 24 + "call f(c, x)\n" + "end\n" * 24
            return kernel(outer, f"func f(c: bool, x: inout u32[])\n{inner}end\n")

        self.edge(make, 48, ["48"], LAUNCH, "x = [7]\n")

    def test_parameters(self):
        def make(count):
            params = "".join(f", p{i}: u32" for i in range(1, count))
            sums = "".join(f"v = add v, p{i}\n" for i in range(1, count))
            return f"kernel k(x: inout u32[]{params})\nv: u32 = 0\n{sums}store x[0], v\nend\n"

        self.edge(make, 64, ["64"], LAUNCH + [f"p{i}={i}" for i in range(1, 64)], f"x = [{sum(range(64))}]\n")

    def test_shared_and_local_memory(self):
        for space, limit in {"shared": 48 << 10, "local": 256 << 10}.items():

            def make(size, space=space):
                last = f"s[{size - 1}]"
                return kernel(f"{space} s: u8[{size}]\nstore {last}, 7\nv = load {last}\nstore x[0], v\n")

            with self.subTest(space):
                self.edge(make, limit, [space, f"{limit >> 10} KiB"], LAUNCH, "x = [7]\n")

    def test_block_threads(self):
        def make(threads):
            return f"kernel k(x: inout u32[]) block {threads}\natomic.add x[0], 1\nend\n"

        self.edge(make, 1024, ["1024"], ["--blocks=1", "x=0"], "x = [1024]\n")

    def test_threads_an_axis(self):
        # The trap shows that the launch began at its full size, and spares running four billion threads.
        self.write("p.kasm", "kernel k(x: in u32[]) block 256\nn = max gdim.x, gdim.z\nv = load x[n]\nend\n")
        for size in "4294967295", "1,1,4294967295":
            self.refused("p.kasm", "x=0", "--threads", size, status=1, says="x[4294967295]")
        self.refused("p.kasm", "x=0", "--threads=1,4294967296", says="the limit is 4294967295 threads an axis")
        self.refused("p.kasm", "x=0", f"--blocks={2**24 - 1}", status=1, says=f"x[{2**32 - 256}]")
        self.refused("p.kasm", "x=0", f"--blocks={2**24}", status=1, says="4294967295")

    def test_elements_an_axis(self):
        self.write("p.kasm", 'host main(x: in u8[,])\nn = len x\nprint "{}", n\nend\n')
        self.assertEqual(self.kvm("p.kasm", "x=zeros:4294967295x0").out, "4294967295\n")
        self.refused("p.kasm", "x=zeros:4294967296x0", says="limit of 4294967295")

    def test_printed_bytes(self):
        self.write("p.kasm", 'kernel k()\nprint "{:01023}", gid.x\nend\n')
        count = 16 * MIB // 1024
        expected = [f"{i:01023}" for i in range(count)]
        self.assertTrue(self.kvm("p.kasm", f"--threads={count}").out.splitlines() == expected)
        *lines, last = self.kvm("p.kasm", f"--threads={count + 1}", says="1 line was dropped").out.splitlines()
        self.assertTrue(lines == expected)
        self.assertRegex(last, r"\b1\b.*dropped|dropped.*\b1\b")


if __name__ == "__main__":
    unittest.main()
