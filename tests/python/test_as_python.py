"""Kernels whose results must be those of the same function, run by Python on NumPy's scalars."""

import itertools
import math
import unittest

import kvmrt as k
import numpy as np

Floats, Doubles, Ints = k.Array[k.f32], k.Array[k.f64], k.Array[k.i32]


@k.func
def either(n):
    if n < 0:
        return 0.1
    return 0.7


@k.func
def passed_on(n):
    return either(n)


@k.func
def third(a):
    return a / 3


@k.func
def product(a, b):
    return a * b


def run_in_python(kernel, *arguments):
    function = kernel.__wrapped__
    plain = {name: item.__wrapped__ for name, item in globals().items() if isinstance(item, type(either))}
    names = dict(function.__globals__)
    for name, item in [*plain.items(), ("kernel", function)]:
        names[name] = type(item)(item.__code__, names, closure=item.__closure__)
    names["kernel"](*arguments)


class AsPython(unittest.TestCase):
    def check(self, kernel, *arguments):
        copies = [np.copy(each) if isinstance(each, np.ndarray) else each for each in arguments]
        run_in_python(kernel, *copies)
        kernel(*arguments, over=1)
        for ours, pythons in zip(arguments, copies):
            np.testing.assert_array_equal(ours, pythons)

    def test_floats_keep_their_digits_beside_f64(self):
        @k.kernel
        def kernel(x: Doubles, out: Doubles, n: int):
            total, best = 0.0, math.inf
            for i in range(len(x)):
                out[0] += total
                total += x[i]
                best = min(best, x[i])
            out[1], out[2] = total, best
            dt = 1.0 / n
            half = dt / 2
            out[3] = half * x[1]
            later = half + 0.1 * n
            out[4] = later
            w = 0.1
            if n < 0:
                w = 0.3
            w *= 1.1
            out[5] = w
            a, b = 0.1, 0.2
            a, b = b, a + b
            out[6], out[7] = a, b
            edge = 0.1 if n < 0 else 0.2
            out[8] = 1 if x[0] == edge else 0

        self.check(kernel, np.array([0.1, 0.7, 1 / 3]), np.zeros(9), -7)

    def test_floats_keep_their_digits_through_funcs(self):
        @k.kernel
        def kernel(x: Doubles, out: Doubles, n: int):
            out[0] = either(n) * x[0]
            w = passed_on(-n)
            out[1] = x[0] * w
            dt = 1.0 / n
            out[2] = third(third(dt)) * x[0]
            step = 0.1 * n
            scaled = product(step, x[0])
            out[3] = scaled

        self.check(kernel, np.array([0.3]), np.zeros(4), -7)

    def test_vectors_keep_their_digits(self):
        @k.kernel
        def kernel(x: Doubles, out: k.Array[k.f64x2]):
            c = k.vec(0.1, 0.2)
            a, b = c
            out[0] = k.vec(a, b) * x[0]
            d = k.vec(0.1, 0.2)
            out[1, 0] = d[1] * x[0]
            total = k.vec(0.0, 0.1)
            total[0] += x[0]
            out[2] = total
            m = k.eye(2) * 0.1
            out[3] = m @ out[2]

        self.check(kernel, np.array([0.3]), np.zeros((4, 2)))

    def test_one_float_beside_both_widths(self):
        @k.kernel
        def kernel(x: Floats, y: Doubles, n: int):
            dt = 1.0 / n
            y[0] = dt
            x[0] = dt * x[0]
            x[1] = product(dt, x[1])
            total = 0.0
            for i in range(2, 4):
                y[i] = total
                total += x[i]
            y[1], x[2] = total, total

        x, y = np.array([0.3, 0.7, 0.1, 0.2], np.float32), np.zeros(4)
        dt, total = np.float32(1 / 7), x[2] + x[3]
        expected = [dt * x[0], dt * x[1], total, x[3]], [1 / 7, total, 0, x[2]]
        kernel(x, y, 7, over=1)
        self.assertEqual((list(x), list(y)), expected)

    def test_no_f64_unless_one_is_met(self):
        @k.kernel
        def kernel(x: Floats, n: int):
            dt = third(1.0 / n)
            total = 0.0
            total += dt * x[0]
            x[0] = total * either(n)

        self.assertNotIn("f64", k.disassemble(k.module(kernel)))

    def test_steps_of_either_sign(self):
        @k.kernel
        def kernel(out: Ints, start: int, stop: int, step: int):
            for i in range(start, stop, step):
                out[0] += 1
                out[out[0]] = i

        cases = [*itertools.product([-3, 0, 7], [-4, 0, 7], [-3, -1, 1, 2])]
        cases += [(2**31 - 1, -(2**31), -(2**30)), (-(2**31) + 2, -(2**31), -5)]
        for bounds in cases:
            self.check(kernel, np.zeros(13, np.int32), *bounds)
        self.assertRaisesRegex(k.Trap, "step", kernel, np.zeros(13, np.int32), 3, 0, 0, over=1)

    def test_powers_of_integers(self):
        @k.kernel
        def kernel(out: k.Array[k.i64], base: int):
            for n in range(19):
                out[n] = base**n + 2**n
            out[19] = 2 ** np.int64(base + 50)

        for base in -3, -1, 0, 3:
            self.check(kernel, np.zeros(20, np.int64), base)

    def test_short_integers_wrap(self):
        @k.kernel
        def kernel(x: Ints, out: Ints, pixel: k.Array[k.u8x2]):
            out[0], out[1] = np.int8(x[0]), np.int16(x[1])
            out[2], out[3] = int(np.uint8(x[0])), int(np.uint16(x[1])) + 1
            pixel[0] = k.u8x2(x[2] * 0.5, 255)

        self.check(kernel, np.array([456, -40000, 301], np.int32), np.zeros(4, np.int32), np.zeros((1, 2), np.uint8))

    def test_records_and_picked_items_are_never_stale(self):
        settings = np.rec.array([(1.0,)], dtype=[("gain", "f8")])[0]
        table, picked = np.array([1.0, 2, 3]), np.array([2, 0])

        @k.kernel
        def kernel(out: k.Array[k.f64x2]):
            out[0] = settings.gain * table[picked]

        for changed in settings, table, picked, table:
            self.check(kernel, np.zeros((1, 2)))
            changed[0] -= 3

    def test_globals_that_are_made_as_in_a_kernel(self):
        gravity, turn, size = k.vec(0, -9.5), k.mat(k.vec(0, 1), k.vec(-1, 0)) + k.eye(2), np.int32(2)

        @k.kernel
        def kernel(v: k.Array[k.f32x2]):
            t = k.local(float, size)
            t[1] = 2
            v[0] += turn @ gravity * t[1]

        v = np.ones((1, 2), np.float32)
        kernel(v, over=1)
        self.assertEqual(v.tolist(), [[-18, -18]])


if __name__ == "__main__":
    unittest.main()
