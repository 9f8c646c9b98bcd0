"""The tape. Expected gradients are worked out by hand, or by a model in NumPy with a complex step."""

import contextlib
import gc
import io
import itertools
import math
import signal
import sys
import threading
import unittest
from pathlib import Path

import kvmrt as k
import numpy as np

sys.path.append(str(Path(__file__).resolve().parents[2] / "examples"))

SOURCE = """\
kernel mix(a: in f64[], b: in f64[], y: inout f64[])
    y[gid.x] = 0.5 * y[gid.x] + a[gid.x] * b[len(b) - 1 - gid.x] / (1 + a[gid.x] ** 2)
end
kernel halve(a: in f64[], y: out f64[])
    if gid.x % 2 == 0
        y[gid.x] = 0.5 * a[gid.x]
    end
end
kernel scale(c: f64, y: inout f64[])
    y[gid.x] = c * y[gid.x]
end
kernel endless(y: inout f64[])
    for i in 0, u64(1) << 62
        y[gid.x] = sin(y[gid.x])
    end
end
kernel total(x: in f64[], sum: inout f64[])
    sum[0] += x[gid.x]
end
kernel chatter(y: inout f64[])
    print "step"
    y[gid.x] = y[gid.x] * y[gid.x]
end
kernel prefix(x: in f64[], running: inout f64[], y: out f64[])
    y[gid.x] = atomic.add(running[0], x[gid.x])
end
kernel draw(counter: inout u32[], tickets: out u32[])
    tickets[gid.x] = atomic.add(counter[0], 1)
end
kernel weigh(tickets: in u32[], y: inout f64[])
    y[gid.x] = y[gid.x] * f64(1 + tickets[gid.x] % 2)
end
kernel widen(x: in f16[], y: out f32[])
    y[gid.x] = x[gid.x] * x[gid.x]
end
host stir(a: in f64[], y: inout f64[])
    sum = alloc f64[1]
    launch total(a, sum) threads len(a)
    t = alloc f64[2, len(y)]
    fill t[1], sum[0] / 8
    copy t[0], y
    t[0, 1] = t[0, 1] * t[0, 0]
    launch scale(1 / (1 + sum[0] ** 2), t[0]) threads len(y)
    launch mix(t[0], t[1], y) threads len(y)
end
host norm(x: in f64[]) -> (count: u32, length: f64)
    sum = 0.0 * x[0]
    for i in 0, len(x)
        sum += x[i] * x[i]
    end
    return len(x), sqrt(sum)
end
kernel multiply(x: in f64x3x3[], y: inout f64x3x3[])
    y[gid.x] = x[gid.x] @ y[gid.x]
end
host cubes(x: in f64x3x3[]) -> f64x3x3[]
    y = alloc f64x3x3[len(x)]
    for round in 0, 8
        fill y, x[0] + y[1] / 4
        launch multiply(x, y) threads len(x)
    end
    return y
end
kernel times(a: in f64[], y: inout f64[])
    y[gid.x] *= a[gid.x]
end
host keep_odd(a: in f64[], factors: inout f64[], y: inout f64[])
    launch halve(a, factors) threads 2
    launch times(factors, y) threads 2
end
host twice(x: in f64[]) -> f64[]
    y = alloc f64[len(x)]
    copy y, x
    launch scale(2, y) threads len(y)
    return y
end
"""
m = k.assemble(SOURCE, name="tape.kasm")


def doubles(*values):
    return k.array(values, dtype=k.f64)


def total(x):
    loss = k.zeros(1, k.f64)
    m.total(x, loss, threads=len(x))
    return loss


class Work(unittest.TestCase):
    def test_in_place_steps_leave_every_array_as_it_was(self):
        for ample_bytes in None, 1:
            x = doubles(1.5, -1)
            with contextlib.redirect_stdout(io.StringIO()) as out:
                with k.Tape(ample_bytes=ample_bytes) as tape:
                    for _ in range(3):
                        m.chatter(x, threads=2)
                    loss = total(x)
                for _ in range(2):
                    self.assertEqual(tape.gradient(loss, x).tolist(), [8 * 1.5**7, -8])
                k.sync()
            self.assertEqual((x.tolist(), loss.item(), out.getvalue()), ([1.5**8, 1], 1.5**8 + 1, "step\n" * 6))

    def test_what_happens_after_the_tape_does_not_count(self):
        a, y = doubles(1, 1), doubles(0, 0)
        with k.Tape() as tape:
            m.mix(a, a, y, threads=2)
        a.fill(7)
        self.assertEqual([each.tolist() for each in tape.gradient([(y, [1, 0])], [a, y])], [[0, 0.5], [0.5, 0]])

    def test_an_array_that_is_made_on_the_tape_starts_with_its_first_contents(self):
        old = doubles(1, 2)
        with k.Tape() as tape:
            new, filled = doubles(3, 4), k.zeros(2, k.f64)
            filled.fill(1)
            old[...] = [0.0, 1.0]
            m.mix(filled, new, old, threads=2)
        gradients = tape.gradient([(old, 1)], [new, filled, old, doubles(9)])
        self.assertEqual([each.tolist() for each in gradients], [[0.5, 0.5], [0, 0], [0, 0], [0]])

    def test_the_loss_may_be_a_host_functions_result(self):
        x = doubles(3, 4)
        with k.Tape() as tape:
            _, length = m.norm(m.twice(x))
        np.testing.assert_allclose(tape.gradient(length, x), [1.2, 1.6], 1e-15)
        self.assertRaisesRegex(TypeError, "a float that the tape has not seen", tape.gradient, 2 * length, x)

    def test_a_fill_of_matrices_runs_again(self):
        start, results = np.random.default_rng(1).uniform(-1, 1, (5, 3, 3)), []
        for ample_bytes in None, 1:
            x = k.array(start)
            with k.Tape(ample_bytes=ample_bytes) as tape:
                y = m.cubes(x)
            results.append(tape.gradient([(y, 1)], x).tolist())
        self.assertEqual(*results)
        self.assertTrue(k.gradcheck(m.cubes, [start], samples=9))

    def test_an_array_may_be_broadcast(self):
        x, rows, filled = doubles(1, 2), k.zeros((5, 2), k.f64), k.zeros(3, k.f64)
        with k.Tape() as tape:
            rows[...] = k.array(x, dtype=k.f64)
            filled.fill(x[1:])
        self.assertEqual((rows.tolist(), filled.tolist()), ([[1, 2]] * 5, [2] * 3))
        self.assertEqual(tape.gradient([(rows, np.arange(10).reshape(5, 2)), (filled, 1)], x).tolist(), [20, 28])

    def test_half_floats_have_a_gradient_of_f32(self):
        x, y = k.array([1.5, 3], dtype=k.f16), k.zeros(2)
        with k.Tape() as tape:
            m.widen(x.copy(), y, threads=2)
        gradient = tape.gradient([(y, 1)], x)
        self.assertEqual((gradient.dtype, gradient.tolist()), (np.float32, [3, 6]))

    def test_the_callers_own_array_may_be_a_constant_that_changes(self):
        a, b, y = doubles(0), np.array([2.0]), doubles(0)
        with k.Tape() as tape:
            for value in 2, 5:
                b[0] = value
                m.mix(a, b, y, threads=1)
        b[0] = 100
        self.assertEqual(tape.gradient(y, a).item(), 0.5 * 2 + 5)

    def test_what_a_launch_leaves_of_the_callers_array_counts_later(self):
        results = []
        for ample_bytes in None, 1:
            x = doubles(1, 2)
            with k.Tape(ample_bytes=ample_bytes) as tape:
                for _ in range(4):
                    m.keep_odd(*k.stop_gradient([np.ones(2), np.array([9.0, 3.0])]), x)
            results.append(tape.gradient([(x, 1)], x).tolist())
        self.assertEqual(results, [[0.5**4, 3**4]] * 2)

    def test_work_whose_order_shows_is_kept_and_never_run_again(self):
        count = 300
        y, counter, tickets = k.array(np.ones(count)), k.zeros(1, k.u32), k.zeros(count, k.u32)
        with k.Tape(ample_bytes=1) as tape:
            for _ in range(6):
                m.draw(counter, tickets, threads=count)
                m.weigh(tickets, y, threads=count)
        self.assertEqual(tape.gradient([(y, 1)], y).tolist(), y.tolist())

    def test_tapes_nest_and_overlap_on_threads(self):
        both, results = threading.Barrier(2, timeout=60), {}

        def differentiate(factor):
            x = doubles(1, 2)
            with k.Tape() as outer:
                both.wait()
                m.scale(factor, x, threads=2)
                with k.Tape() as inner:
                    loss = total(m.twice(x))
                both.wait()
            results[factor] = outer.gradient(loss, x).tolist(), inner.gradient(loss, x).tolist()

        threads = [threading.Thread(target=differentiate, args=[factor]) for factor in (3, 5)]
        for action in threading.Thread.start, threading.Thread.join:
            list(map(action, threads))
        self.assertEqual(results, {3: ([6, 6], [2, 2]), 5: ([10, 10], [2, 2])})


class Refusals(unittest.TestCase):
    def test_only_the_work_that_a_gradient_passes_through_is_refused(self):
        x, running, y = doubles(1, 2), doubles(0), doubles(0, 0)
        with k.Tape() as tape:
            m.prefix(x, running, y, threads=2)
            unordered, plain = total(y), total(x)
            y.fill(1)
            overwritten = total(y)
        self.assertEqual(tape.gradient(plain, x).tolist(), [1, 1])
        self.assertEqual(tape.gradient(overwritten, x).tolist(), [0, 0])
        self.assertEqual(tape.gradient(unordered, doubles(1)).tolist(), [0])
        with self.assertRaises(k.Refused) as caught:
            tape.gradient(unordered, x)
        self.assertIn("atomic.add(running[0]", caught.exception.source_line)
        self.assertIn("test_tape.py", str(caught.exception))

    def test_nor_is_work_whose_results_a_kernel_overwrites(self):
        for ample_bytes in None, 1:
            x, running, scratch = doubles(1, 2, 3), doubles(0), doubles(0, 0, 0)
            with k.Tape(ample_bytes=ample_bytes) as tape:
                for _ in range(3):
                    m.prefix(x, running, scratch, threads=3)
                    m.halve(x, scratch, threads=3)
            self.assertEqual(tape.gradient([(scratch, [1, 0, 4])], x).tolist(), [0.5, 0, 2])
            self.assertRaisesRegex(k.Refused, "order in which atomics", tape.gradient, [(scratch, 1)], x)

    def test_a_gradient_has_no_gradient(self):
        x = doubles(1, 2)
        with k.Tape() as outer:
            with k.Tape() as inner:
                loss = total(x)
            second = total(inner.gradient(loss, x))
        self.assertEqual(outer.gradient(loss, x).tolist(), [1, 1])
        self.assertRaisesRegex(k.Refused, "another tape's gradient", outer.gradient, second, x)

    def test_the_callers_own_arrays_may_be_written_off_the_path(self):
        x, frames, weights = doubles(1, 2), np.zeros((3, 2)), np.ones(2)
        with k.Tape() as tape:
            m.scale(2, weights, threads=2)
            m.halve(x, frames[1], threads=2)
            m.mix(k.array(k.stop_gradient(frames[1])), weights, x, threads=2)
            loss = total(x)
            total(frames[1])
        self.assertEqual((tape.gradient(loss, x).tolist(), frames[1, 0]), ([0.5, 0.5], 0.5))
        self.assertRaisesRegex(TypeError, "an input must be a kvmrt.Array", tape.gradient, loss, weights)
        self.assertRaisesRegex(TypeError, "the loss must be a kvmrt.Array", tape.gradient, weights, [x])

    def test_floats_that_come_back_from_the_host_are_no_constants(self):
        def written(x):
            frames = np.zeros((2, 4))
            m.halve(x, frames[0, ::2], threads=2)
            return frames.T[0]

        def passed_on(x):
            return m.twice(written(x))[:1]

        def assigned(x):
            y = doubles(0, 0)
            y[1:] = written(x)[:1]
            return y

        def converted(x):
            return k.array(k.array(x, dtype=k.f32), dtype=k.f64)

        for detour in written, passed_on, assigned, converted, lambda x: k.array([x[1], 2.0], dtype=k.f64):
            x, other = doubles(1, 2), doubles(0)
            with k.Tape() as tape:
                m.total(detour(x), other, threads=1)
                loss = total(detour(x))
            self.assertEqual(tape.gradient(other, other).item(), 1)
            with self.assertRaisesRegex(k.Refused, "left the tape's arrays") as caught:
                tape.gradient(loss, x)
            self.assertEqual(caught.exception.location.file, __file__)

    def test_bad_questions(self):
        x = doubles(1, 2)
        with k.Tape() as tape:
            loss = total(x)
            self.assertRaisesRegex(RuntimeError, "after the tape's `with` block", tape.gradient, loss, x)
        self.assertRaisesRegex(RuntimeError, "one `with` block", tape.__enter__)
        self.assertRaisesRegex(ValueError, "one float, and it has 2", tape.gradient, x, x)
        self.assertRaisesRegex(ValueError, "no work on the tape touches the loss", tape.gradient, total(x), x)
        self.assertRaisesRegex(ValueError, "a seed has shape", tape.gradient, [(x, [1.0])], x)
        self.assertRaisesRegex(TypeError, "only floats", tape.gradient, loss, k.array([1]))
        self.assertRaisesRegex(ValueError, r"Tape\(vm\)", tape.gradient, loss, k.VM().zeros(1))

    def test_a_trap_on_the_way_to_the_loss_is_the_answer(self):
        x = doubles(1, 2)
        with k.Tape() as tape:
            m.scale(2, x, threads=3)
            loss = total(x)
        self.assertRaisesRegex(k.Trap, r"y\[2\] is out of bounds", tape.gradient, loss, x)
        k.sync()


class Signals(unittest.TestCase):
    """Each wait here would last for ever."""

    QUEUE_LENGTH = 1024

    @contextlib.contextmanager
    def interrupted(self):
        self.addCleanup(signal.signal, signal.SIGALRM, signal.signal(signal.SIGALRM, signal.default_int_handler))
        gc.collect()  # other libraries' finalizers would swallow the signal
        with self.assertRaises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            yield
        k.default_vm().cancel()  # on a busy machine the signal may come before the wait
        with contextlib.suppress(k.Cancelled):
            k.sync()

    def test_one_ends_a_gradient_and_the_work_before_it(self):
        for queued in 0, self.QUEUE_LENGTH - 1:
            x = doubles(1, 2)
            with k.Tape() as tape:
                loss = total(x)
            k.sync()
            m.endless(loss, threads=1)
            for _ in range(queued):
                m.scale(1, loss, threads=1)
            with self.subTest(queued=queued), self.interrupted():
                tape.gradient(loss, x)

    def test_one_ends_a_recording_that_fills_the_queue(self):
        # A step is a copy and a launch, and either may be the one that finds the queue full.
        for before in range(2):
            x = doubles(1, 2)
            m.endless(x, threads=1)
            for _ in range(before):
                m.scale(1, x, threads=1)
            with self.subTest(before=before), k.Tape(), self.interrupted():
                while True:
                    m.scale(2, x, threads=2)

    def test_one_ends_a_recording_that_uploads(self):
        x = doubles(1, 2)
        m.endless(x, threads=1)
        with k.Tape(ample_bytes=1), self.interrupted():
            for step in itertools.count():
                m.scale(2, x, threads=2)
                doubles(step, 0)


class Memory(unittest.TestCase):
    COUNT, STEPS = 512, 900

    def run_steps(self, states, makes_arrays):
        """The limit has room for so many states."""
        vm = k.VM(max_memory=8 * self.COUNT * states)
        kernels, x = vm.assemble(SOURCE), vm.array(np.full(self.COUNT, 0.5))
        y, old, ones = x, x.copy(), vm.array(np.ones(self.COUNT))
        with k.Tape(vm) as tape:
            for _ in range(self.STEPS):
                old, y = (y, vm.zeros(self.COUNT, k.f64)) if makes_arrays else (y, old)
                kernels.mix(old, ones, y, threads=self.COUNT)
        return tape, x, y

    def test_it_grows_as_the_root_of_the_steps(self):
        value, slope = 0.5, 1
        for _ in range(self.STEPS):
            value, slope = value / (1 + value**2), slope * (1 - value**2) / (1 + value**2) ** 2
        tape, x, y = self.run_steps(4 * math.isqrt(self.STEPS), makes_arrays=True)
        np.testing.assert_allclose(tape.gradient([(y, 1)], x), slope, 1e-11)

    def test_the_same_constants_are_kept_once(self):
        vm = k.VM(max_memory=8 * self.COUNT * 4 * math.isqrt(self.STEPS))
        kernels, a, y = vm.assemble(SOURCE), vm.zeros(self.COUNT, k.f64), vm.zeros(self.COUNT, k.f64)
        with k.Tape(vm) as tape:
            for step in range(self.STEPS):
                b = np.full(self.COUNT, 1.0 + step % 3)
                kernels.mix(a, b if step % 2 else vm.array(b), y, threads=self.COUNT)
        np.testing.assert_allclose(tape.gradient([(y, 1)], a), (3 + 2 / 2 + 1 / 4) * 8 / 7, 1e-14)

    def test_the_callers_array_that_only_takes_a_result_is_not_kept(self):
        vm = k.VM(max_memory=8 * self.COUNT * 16)
        kernels, y, frame = vm.assemble(SOURCE), vm.array(np.ones(self.COUNT)), np.zeros(self.COUNT)
        with k.Tape(vm) as tape:
            for step in range(50):
                kernels.halve(y, frame, threads=self.COUNT)
                frame += step
        self.assertEqual((frame[0], frame[1], tape.gradient(y[0], y).numpy().sum()), (49.5, 49 * 25, 1))

    def test_without_room_the_work_goes_on(self):
        tape, x, y = self.run_steps(8, makes_arrays=False)
        np.testing.assert_allclose(y, 1, 1e-12)
        self.assertRaisesRegex(MemoryError, "the tape had no room", tape.gradient, [(y, 1)], x)


class RandomWork(unittest.TestCase):
    """Rows, slices and whole arrays that overlap, under every kind of work."""

    LENGTH, SEEDS = 4, 60

    def perform(self, seed, arrays, is_model):
        random, n = np.random.default_rng(seed), self.LENGTH

        def choose():
            which = random.integers(len(arrays))
            start = int(random.integers(len(arrays[which]) - n + 1))
            return (which, start), arrays[which][start : start + n]

        for _ in range(random.integers(5, 40)):
            kind, (at_y, y), (at_a, a), (at_b, b) = random.integers(9), choose(), choose(), choose()
            if any(at[0] == at_y[0] and abs(at[1] - at_y[1]) < n for at in (at_a, at_b)):
                a = b = a.copy()
            if kind < 3 and is_model:
                y[:] = 0.5 * y + a * b[::-1] / (1 + a**2)
            elif kind < 3:
                m.mix(a, b, y, threads=n)
            elif kind == 3 and is_model:
                y[::2] = 0.5 * a[::2]
            elif kind == 3:
                m.halve(a, y, threads=n)
            elif kind == 4 and is_model:
                first = y * [1, y[0], 1, 1] / (1 + a.sum() ** 2)
                y[:] = 0.5 * y + first * a.sum() / 8 / (1 + first**2)
            elif kind == 4:
                m.stir(a, y)
            elif kind == 5:
                y[...] = a
            elif kind == 6:
                y[1:3].fill(random.integers(2))
            elif kind == 7:
                y[:2][...] = random.uniform(-1, 1, 2)
            else:
                arrays[at_y[0]] = arrays[at_y[0]].copy()
        return arrays

    def test_against_a_model_with_and_without_recomputing(self):
        for seed in range(self.SEEDS):
            random = np.random.default_rng(seed)
            starts, seeds = ([random.uniform(-1, 1, length) for length in (4, 4, 6, 12)] for _ in range(2))
            wanted, outputs = (sorted(random.choice(4, random.integers(1, 4), replace=False)) for _ in range(2))
            directions = [random.normal(size=len(each)) * (i in wanted) for i, each in enumerate(starts)]
            ends = self.perform(seed, [x + 1e-30j * d for x, d in zip(starts, directions, strict=True)], True)
            expected, results = sum(ends[i].imag @ seeds[i] for i in outputs) / 1e-30, []
            for ample_bytes in None, 1, 400:
                inputs = list(map(k.array, starts))
                with k.Tape(ample_bytes=ample_bytes) as tape:
                    arrays = self.perform(seed, inputs[:], False)
                gradients = tape.gradient([(arrays[i], seeds[i]) for i in outputs], [inputs[i] for i in wanted])
                results.append([each.tolist() for each in gradients])
                np.testing.assert_allclose(np.hstack(arrays), np.hstack(ends).real, 1e-12, 1e-14, err_msg=f"seed {seed}")
            slope = sum(gradient @ directions[i] for i, gradient in zip(wanted, results[0], strict=True))
            self.assertAlmostEqual(slope, expected, delta=1e-11, msg=f"seed {seed}")
            self.assertEqual(results[1:], results[:2], f"seed {seed}")


class Checks(unittest.TestCase):
    def test_gradcheck(self):
        def stirred(a, y):
            m.stir(a, y)
            return y, m.twice(a)

        def cut(a):
            return k.array(k.stop_gradient(a.numpy() ** 2))

        self.assertTrue(k.gradcheck(stirred, [np.array([0.3, -1, 2]), doubles(1, 0, -0.5)]))
        self.assertRaisesRegex(AssertionError, r"element \(0,\) of input 0", k.gradcheck, cut, [np.ones(2, "f4")])


class Examples(unittest.TestCase):
    def test_the_smoke_nears_its_target(self):
        from steer_smoke import steer

        target = np.zeros((10, 10))
        target[3:8, 4:9] = 1
        disc = np.sum(((np.indices(target.shape) + 0.5) / len(target) - 0.5) ** 2, axis=0) < 0.07
        losses, picture = steer(target, rounds=4, steps=2, rate=0.1)
        self.assertAlmostEqual(losses[0], np.sum((disc - target) ** 2), delta=0.02)
        self.assertLess(np.sum((picture - target) ** 2), losses[0] / 1.3)

    def test_the_fluid_nears_its_target(self):
        from mpm import DT
        from steer_mpm import block_and_heart, steer

        losses, _ = steer(block_and_heart(64)[0], block_and_heart(64)[0] + np.float32(0.001), 2, 5, 0.5 / (5 * DT) ** 2)
        self.assertLess(losses[1], losses[0] / 10)


if __name__ == "__main__":
    unittest.main()
