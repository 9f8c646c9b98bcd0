"""The stand-in on PTX that nvcc makes from kernels.cu, against answers worked out in Python."""

import itertools
import math
import random
import shutil
import struct
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from harness import StandinTest


def signed(value, bits):
    return (value + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def quotient(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def integer_answers(a, b):
    c, d = signed(a, 32), signed(b, 32) | 1
    ua, ub, uc = a % 2**64, b % 2**64, c % 2**32
    answers = [quotient(a, b), a - quotient(a, b) * b, ua // ub, a * b >> 64, ua * ub >> 64]
    answers += [quotient(c, d), c - quotient(c, d) * d, c * d, a >> (b & 63), min(a, b), ua.bit_count()]
    answers += [64 - ua.bit_length(), (uc & -uc).bit_length(), int(f"{uc:032b}"[::-1], 2)]
    answers += [((uc << 32 | uc) << d % 32 >> 32) % 2**32, int.from_bytes(uc.to_bytes(4, "big"), "little")]
    return [signed(v, 64) for v in [*answers, signed(a, 8), a % 2**16, (a * b + a) >> 64]]


def mask_of(flags):
    return sum(1 << lane for lane, flag in enumerate(flags) if flag)


class ForTuring(StandinTest):
    options = ("-arch=compute_75", "-lineinfo")

    @classmethod
    def setUpClass(cls):
        with tempfile.TemporaryDirectory() as folder:
            ptx = Path(folder, "kernels.ptx")
            subprocess.run(
                ["nvcc", "-ptx", *cls.options, "-o", ptx, Path(__file__).with_name("kernels.cu")], check=True
            )
            cls.ptx = ptx.read_text()

    def setUp(self):
        self.random = random.Random(1)
        self.module = self.open(devices=120, version=13090).start().load(self.ptx)

    def run_kernel(self, name, arrays, scalars=(), **shape):
        """Each array is (struct code, values); gives them back as they end."""
        addresses = [self.driver.upload(code, values) for code, values in arrays]
        self.driver.launch(self.module, name, [*addresses, *scalars], **shape)
        return [self.driver.download(a, code, len(values)) for a, (code, values) in zip(addresses, arrays)]

    def test_integers(self):
        edges = [1, -2, 7, 2**31 - 1, -(2**31) + 1, 2**32 + 5, 2**63 - 1, -(2**63)]
        edges += [signed(self.random.getrandbits(64), 64) >> shift for shift in range(0, 48, 4)]
        x, y = zip(*itertools.product(edges, edges))
        *_, out = self.run_kernel("integers", [("q", x), ("q", y), ("q", [0] * 19 * len(x))], block=(len(x), 1, 1))
        self.assertEqual(out, [v for a, b in zip(x, y) for v in integer_answers(a, b)])

    def test_math_library(self):
        x = [struct.unpack("f", struct.pack("f", 1.07**n))[0] for n in range(-100, 400)]
        _, out = self.run_kernel("library", [("d", x), ("d", [0] * 13 * len(x))], block=(len(x), 1, 1))
        for i, a in enumerate(x):
            singles = [math.sin(a), math.cos(a), math.exp(-a), math.log(a), a**1.5, math.erf(a), math.atan(a)]
            doubles = [math.exp(-a), math.log(a), math.atan(a), a**-0.5, math.tanh(a)]
            for column, answer in enumerate([*singles, a ** (1 / 3), *doubles]):
                ulp = max(math.ulp(answer) * 2**29, 2**-149) if column < 8 else math.ulp(answer)
                self.assertAlmostEqual(out[13 * i + column], answer, delta=4 * ulp, msg=(a, column))

    def test_tiled_matrix_product(self):
        n = 24
        a, b = ([self.random.randrange(-50, 50) for _ in range(n * n)] for _ in range(2))
        arrays = [("f", a), ("f", b), ("f", [0] * n * n)]
        *_, c = self.run_kernel("multiply_matrices", arrays, [n], grid=(3, 3, 1), block=(8, 8, 1))
        self.assertEqual(c, [sum(a[y * n + k] * b[k * n + x] for k in range(n)) for y in range(n) for x in range(n)])

    def test_warps(self):
        x = self.random.sample(range(1000), 96)
        _, out = self.run_kernel("warps", [("I", x), ("I", [0] * 8 * 96)], block=(96, 1, 1))
        for i, v in enumerate(x):
            lane = i % 32
            warp = x[i - lane :][:32]
            answers = [sum(warp[: lane + 1]), warp[lane ^ 5], warp[lane + 3] if lane % 8 < 5 else v]
            answers += [mask_of(w % 5 == v % 5 for w in warp), mask_of(w & 1 for w in warp)]
            answers += [next(w for w in warp if w & 1) if v & 1 else 1, sum(w & 1 for w in x), 1]
            self.assertEqual(out[8 * i :][:8], answers, i)

    def test_atomics(self):
        data = list(self.random.randbytes(4 * 300))
        arrays = [("B", data), ("I", [0] * 16), ("Q", [1]), ("d", [0])]
        _, bins, product, total = self.run_kernel("histogram", arrays, grid=(3, 1, 1), block=(100, 1, 1), shared=64)
        keys = [(x ^ w) % 16 for x, w in zip(data[0::4], data[3::4])]
        self.assertEqual(bins, [keys.count(key) for key in range(16)])
        self.assertEqual(product, [math.prod(z | 1 for z in data[2::4]) % 2**64])
        self.assertEqual(total, [sum(data[1::4])])

    def test_state_spaces(self):
        n = 13
        rows = [self.random.randrange(-999, 999) for _ in range(32 * n)]
        (out,) = self.run_kernel("sort_rows", [("i", rows)], [n], block=(32, 1, 1))
        for start in range(0, len(rows), n):
            least, *rest = sorted(rows[start + i] * (3, -1, 4, -15)[i % 4] + (100, 200)[i % 2] for i in range(n))
            self.assertEqual(out[start:][:n], [least, *(v - least for v in rest)])


class ForBlackwell(ForTuring):
    """nvcc uses another back end from sm_100 on."""

    options = ("-arch=compute_120",)

    @classmethod
    def setUpClass(cls):
        if (
            "compute_120"
            not in subprocess.run(["nvcc", "--list-gpu-arch"], check=False, capture_output=True, text=True).stdout
        ):
            raise unittest.SkipTest("this nvcc is older than sm_120")
        super().setUpClass()


if __name__ == "__main__":
    if not shutil.which("nvcc"):
        print("skipped: nvcc is not on PATH")
        sys.exit(77)
    unittest.main()
