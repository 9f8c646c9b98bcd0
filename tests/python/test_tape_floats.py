"""Floats that Python takes from a tape and passes back in: followed, refused, or taken as constants with a warning."""

import copy
import json
import math
import pickle
import unittest
import warnings

import kvmrt as k
import numpy as np

m = k.assemble("""\
kernel scale(c: f64, y: inout f64[])
    y[gid.x] = c * y[gid.x]
end
kernel turn(m: f64x2x2, shift: f64x2, y: inout f64x2[])
    y[gid.x] = m @ y[gid.x] + shift
end
kernel add(x: in f64[], y: inout f64[])
    y[gid.x] += x[gid.x]
end
kernel shrink(c: f32, y: inout f32[])
    y[gid.x] = y[gid.x] / c
end
host dot(x: in f64[], y: in f64[]) -> f64
    sum = f64(0)
    for i in 0, len(x)
        sum += x[i] * y[i]
    end
    return sum
end
host step(y: inout f64[], count: u32, c: f64)
    launch scale(c * c, y) threads count
end
host moments(x: in f64[]) -> (n: u32, m: f64x2x2, v: f64x2)
    v = vec(x[0], x[1] * x[2])
    return len(x), outer(v, v + 1), v
end
""")
START = [0.5, 1.25, 2.0, 0.75]


def scale(c, x):
    m.scale(c, x, threads=len(x))
    return x


def add(y, x):
    m.add(y, x, threads=len(x))
    return x


def assign(x, index, data):
    x[index] = data
    return x


def differentiate(function, **options):
    x = k.array(START, dtype=k.f64)
    with k.Tape(**options) as tape:
        y = function(x)
    return tape.gradient([(y, 1)], x).tolist()


class Strict(unittest.TestCase):
    def setUp(self):
        caught = warnings.catch_warnings()
        caught.__enter__()
        self.addCleanup(caught.__exit__, None, None, None)
        warnings.simplefilter("error")


class Followed(Strict):
    def check(self, function):
        self.assertTrue(k.gradcheck(function, [np.array(START)]))
        self.assertEqual(differentiate(function, ample_bytes=1), differentiate(function))

    def test_a_host_functions_result(self):
        for number, compute in enumerate([
            lambda s: 1 / s,
            lambda s: (s - 1) * (2 - s) / (s + 3) + -s % 4 + s // 2 + round(s),
            lambda s: s**-0.5 + 2**s + s**s / 1e5 + abs(1 - s),
            lambda s: np.sqrt(2) * s + np.int64(2) * s + s * np.float64(2),
            lambda s: np.sqrt(s) + np.exp(-s) + np.log(s) + np.sin(s) * np.cos(s) + np.tan(s) + np.tanh(s / 9),
            lambda s: np.hypot(s, 2 * s) + np.arctan2(s, 3) + np.square(s) + np.minimum(s, 9) + np.maximum(1, s) * np.floor(s),
            lambda s: sum([s, s, 1.0]) + min(s, 100) + max(s, 100) + copy.deepcopy(s) + np.positive(s).item(),
            float,
        ]):  # fmt: skip
            with self.subTest(number):
                self.check(lambda x, compute=compute: scale(compute(m.dot(x, x)), x))

    def test_elements(self):
        for number, read in enumerate([
            lambda x: x[1].item() ** 2,
            lambda x: float(x[1]),
            lambda x: x.tolist()[2] * x.reshape(2, 2).tolist()[1][1],
            lambda x: x[3],
        ]):  # fmt: skip
            with self.subTest(number):
                self.check(lambda x, read=read: scale(read(x), scale(read(x), x)))

    def test_vectors_matrices_and_host_functions_take_them(self):
        def run(x):
            _, matrix, vector = m.moments(x)
            m.turn(matrix, [1, vector[1] / 2], x.reshape(2, 2), threads=2)
            m.step(x, 3, c=vector[0] + 1)
            m.turn(x.copy().reshape(2, 2), x.copy()[1:3], x.reshape(2, 2), threads=2)
            return x

        self.check(run)

    def test_arrays_take_them(self):
        def run(x):
            s, y = m.dot(x, x), k.zeros((2, 2), k.f64)
            y[...] = [s, 2.0]
            x[1] = 1 / s
            x[2:].fill(s * x[0].item())
            return add(k.array([[s, 1], [2, -s * s]], dtype=k.f64).reshape(4), add(y.reshape(4), x))

        self.check(run)

    def test_f32(self):
        lib, x = k.assemble('include "std/reduce.kasm"'), k.array([1.0, 3.0])
        with k.Tape() as tape:
            total = lib.reduce_add_f32(x)
            m.shrink(np.float32(1) * total, x, threads=2)
            self.assertEqual(k.array([total]).dtype, np.float32)
        self.assertEqual(tape.gradient(x[0], x).tolist(), [3 / 16, -1 / 16])

    def test_conjugate_gradients(self):
        def solve(b):
            x, r, p = k.zeros(4, k.f64), b.copy(), b.copy()
            size = m.dot(r, r)
            while math.sqrt(size) > 1e-13:
                product = p.copy()
                scale(3, product[2:])
                rate = size / m.dot(p, product)
                add(scale(rate, p.copy()), x)
                add(scale(-rate, product), r)
                size, before = m.dot(r, r), size
                add(r, scale(size / before, p))
            return x

        np.testing.assert_allclose(differentiate(solve), [1, 1, 1 / 3, 1 / 3], 1e-12)

    def test_a_tape_follows_only_what_it_has_seen(self):
        x = k.array(START, dtype=k.f64)
        with k.Tape() as outer:
            early = x[0].item()
            with k.Tape() as inner:
                loss = early * x[1].item()
        self.assertEqual(outer.gradient(loss, x).tolist(), [1.25, 0.5, 0, 0])
        self.assertEqual(inner.gradient(loss, x).tolist(), [0, 0.5, 0, 0])
        self.assertRaisesRegex(ValueError, "has not seen", inner.gradient, early, x)
        self.assertIs(type(2 * loss), float)
        self.assertEqual(differentiate(lambda x: scale(loss, x)), [0.625] * 4)

    def test_they_pass_for_what_they_stand_for(self):
        x, singles = k.array(START, dtype=k.f64), k.array(START)
        with k.Tape():
            s, values = m.dot(x, x), singles.numpy()
            self.assertEqual(f"{s} {s!r} {s:.1f} {[s]} {json.dumps(s)}", "6.375 6.375 6.4 [6.375] 6.375")
            self.assertEqual((s < 7, s == 6.375, {6.375: 1}[s], int(s), round(s, 1)), (True, True, 1, 6, 6.4))
            self.assertRaises(ZeroDivisionError, lambda: s / 0)
            self.assertEqual((repr(values), repr(values[1])), (repr(np.float32(START)), repr(np.float32(1.25))))
            self.assertEqual([(values * s).dtype, values.mean().dtype, (values.max() * values[0]).dtype], ["f4"] * 3)
            self.assertEqual([type(each) for each in pickle.loads(pickle.dumps([s, values]))], [float, np.ndarray])
            np.testing.assert_allclose(values, START)
        self.assertIs(type(values + 1), np.ndarray)


def accumulated(x):
    total = np.zeros(4)
    view = total[:]
    view += x.numpy()
    return add(total, x)


def copied_to(x):
    total = np.zeros(4)
    np.copyto(total, x.numpy())
    return add(total, x)


def captured(x):
    s = m.dot(x, x)

    @k.kernel
    def times(y: k.Array[k.f64]):
        y[k.index()] *= s

    times(x, over=4)
    return x


def written_by_a_view(x):
    y = k.zeros(4, k.f64)
    view = np.asarray(k._host.Tensor(y))  # old NumPy's from_dlpack is read-only
    m.add(x, view, threads=4)
    return y


class Refused(Strict):
    DETOURS = (
        lambda x: add(x.numpy(), x),
        lambda x: add(np.asarray(x)[::-1], x),
        lambda x: add(k.array(x.numpy() ** 2), x),
        lambda x: add(np.roll(x.numpy(), 1).astype("f4").astype("f8").copy(), x),
        lambda x: add(np.fft.ifft(np.fft.fft(x.numpy())).real, x),
        lambda x: add(np.linalg.eigh(x.numpy().reshape(2, 2))[1].ravel(), x),
        lambda x: add(np.ones(4) * m.dot(x, x), x),
        lambda x: add(x.numpy()[[0, 0, 1, 1]], x),
        lambda x: scale(0.5 / abs(x.numpy()).max(), x),
        lambda x: scale(x.numpy()[0] + 1, x),
        lambda x: scale(x.numpy().astype("f4").mean(), x),
        lambda x: scale(float(np.linalg.norm(x.numpy())), x),
        lambda x: scale(sum(x.numpy()), x),
        lambda x: scale(x.numpy().tolist()[0], x),
        lambda x: scale(np.arcsinh(x[0].item()), x),
        lambda x: scale(assign(k.zeros(300, k.f64), ..., x[0]).tolist()[7], x),
        lambda x: assign(x, 0, x.numpy().sum()),
        lambda x: m.turn(np.eye(2), x.numpy()[:2], x.reshape(2, 2), threads=2) or x,
        lambda x: add(np.from_dlpack(x.copy()), x),
        lambda x: k.array(np.from_dlpack(x.copy())[1:]),
        accumulated,
        copied_to,
        captured,
    )

    def test_what_numpy_has_computed(self):
        for number, detour in enumerate(self.DETOURS):
            with self.subTest(number):
                with self.assertRaisesRegex(k.Refused, "(?s)come back here.*stop_gradient") as caught:
                    differentiate(detour)
                self.assertEqual(caught.exception.location.file, __file__)

    def test_but_not_off_the_path(self):
        for number, detour in enumerate(self.DETOURS):
            with self.subTest(number), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                self.assertEqual(differentiate(lambda x, detour=detour: (detour(x.copy()), scale(2, x))[1]), [2] * 4)
                self.assertEqual(differentiate(lambda x, detour=detour: add(detour(k.array(np.ones(4)))[:1], x[:1])), [1, 0, 0, 0])

    def test_a_view_that_a_call_writes(self):
        self.assertRaises(k.Refused, differentiate, written_by_a_view)

    def test_a_view_that_is_older_than_the_tape(self):
        x = k.array(START, dtype=k.f64)
        view = np.from_dlpack(x)
        with k.Tape() as tape:
            y = add(view, k.zeros(4, k.f64))
        self.assertRaisesRegex(k.Refused, "come back here", tape.gradient, [(y, 1)], x)

    def test_a_loss_that_numpy_has_computed(self):
        x = k.array(START)
        with k.Tape() as tape:
            loss = np.sum(x.numpy() ** 2)
        self.assertRaisesRegex(TypeError, "a float that the tape has not seen", tape.gradient, loss, x)


class Constants(Strict):
    def test_stop_gradient(self):
        for read in lambda x: x[2], lambda x: x[2].item(), lambda x: float(x[2]), lambda x: math.sqrt(x[2]) ** 0 + 1:
            self.assertEqual(differentiate(lambda x, read=read: scale(k.stop_gradient(read(x)), x)), [2] * 4)
        for read in k.Array.copy, k.Array.numpy, np.array, lambda x: np.from_dlpack(x.copy()):
            self.assertEqual(differentiate(lambda x, read=read: add(k.stop_gradient(read(x)), x)), [1] * 4)
        self.assertEqual(differentiate(lambda x: assign(x, slice(2), k.stop_gradient(x.tolist()[2:]))), [0, 0, 1, 1])
        self.assertRaisesRegex(TypeError, "takes numbers, arrays and lists", k.stop_gradient, "x")

    def test_watching_a_run_changes_nothing(self):
        def run(x, rate=0.25, weights=np.ones(4)):  # noqa: B008
            log = []
            for _ in range(2):
                log.append((f"{m.dot(x, x):.3f} {x}", float(x[0]), x.numpy().max(), np.asarray(x)))
                if math.sqrt(m.dot(x, x)) < 1e-9:
                    break
                add(weights, scale(-8.0, scale(rate, x)))
            return x

        self.assertEqual(differentiate(run), [4] * 4)

    def test_what_does_not_depend_on_the_values(self):
        for make in np.zeros_like, np.floor, lambda a: np.full_like(a, 3), lambda a: np.where(a > 1, 1.0, 0.0):
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                self.assertEqual(differentiate(lambda x, make=make: add(make(x.numpy()), x)), [1] * 4)

    def test_what_python_hides_gives_a_warning_at_its_line(self):
        def by_math(x):
            m.scale(1 / math.sqrt(m.dot(x, x)), x, threads=4)

        def by_float(x):
            m.scale(2 * float(x[1]), x, threads=4)

        def by_numpy(x):
            m.add(np.asarray(x) * 2, x, threads=4)

        def by_view(x):
            m.add(np.from_dlpack(x.copy()) * 2, x, threads=4)

        for hide in by_math, by_float, by_numpy, by_view:
            with self.assertWarnsRegex(RuntimeWarning, "as constants.*stop_gradient") as caught:
                differentiate(lambda x, hide=hide: hide(x) or x)
            self.assertEqual((caught.filename, caught.lineno), (__file__, hide.__code__.co_firstlineno + 1))


if __name__ == "__main__":
    unittest.main()
