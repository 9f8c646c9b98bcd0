"""What exact sums do about memory and failure, on $KVM_DEVICE."""

import os
import threading
import unittest

import kvmrt
import numpy as np

ON_CPU = os.environ["KVM_DEVICE"].startswith("cpu")
SOURCE = """
kernel scatter(x: in f32[], at: in u32[], y: out f32[])
    v = load x[gid.x]
    k = load at[gid.x]
    atomic.add y[k], v
end

kernel scatter_two(x: in f32[], at: in u32[], y: out f32[], few: out f64[], copy: out f32[])
    v = load x[gid.x]
    k = load at[gid.x]
    atomic.add y[k], v
    w = to.f64 v
    atomic.add few[0], w
    store copy[gid.x], v
end

; It cannot be run twice, and its arguments do not bound its terms.
kernel counted(last: in u32[], y: out f32[], count: out u32[]) block 1
    n = load last[0]
    for k in 0, n
        atomic.add y[k], 1
    end
    atomic.add count[0], 1
end

kernel endless(y: out f32[]) block 1
    loop
        atomic.add y[0], 1
    end
end

kernel delay(y: inout f32[]) block 1
    for k in 0, 20000
        y[k % 2] *= y[2]
    end
end

host then_alloc(x: in f32[], at: in u32[], y: inout f32[], floats: u32)
    n = len x
    launch delay(y) threads 1
    launch scatter(x, at, y) threads n
    big = alloc f32[floats]
    sync
end

; Which cell a thread adds to depends on the order of atomics, so two runs need not agree.
func take_ticket() -> u32
    shared next: u32[1]
    return atomic.add(next[0], 1)
end

kernel by_ticket(y: out f32[]) block 64
    y[take_ticket() * 50 + bid.x] += f32(lid.x)
end
"""


def scatter_of(cells, terms):
    """Small integers beside huge terms that cancel, and their exact sums."""
    random = np.random.default_rng(1)
    at = random.integers(0, cells, terms).astype(np.uint32)
    small = random.integers(1, 100, terms).astype(np.float32)
    huge = np.full(terms, 1e30, np.float32)
    return np.concatenate([huge, small, -huge]), np.tile(at, 3), np.bincount(at, small, cells).astype(np.float32)


class Scratch(unittest.TestCase):
    def load(self, **options):
        self.vm = kvmrt.VM(**options)
        return self.vm.assemble(SOURCE)

    def check_scatter(self, module, cells, terms):
        x, at, expected = scatter_of(cells, terms)
        y = np.zeros(cells, np.float32)
        module.scatter(x, at, y, threads=len(x))
        np.testing.assert_array_equal(y, expected)

    def test_few_terms_on_a_large_array_take_little(self):
        self.check_scatter(self.load(max_memory=2 << 20, cpu_threads=2), 1 << 22, 20)

    def test_launches_reuse_it(self):
        module = self.load(max_memory=1 << 20, cpu_threads=2)
        for turn in range(40):
            self.check_scatter(module, 100 + 37 * (turn % 7), 10 + 40 * (turn % 5))

    def test_a_later_alloc_waits_for_the_scratch_and_then_takes_its_room(self):
        x, at, expected = scatter_of(1000, 1000)
        y = np.zeros(1000, np.float32)
        self.load(max_memory=4 << 20, cpu_threads=2).then_alloc(x, at, y, 1 << 20)
        np.testing.assert_array_equal(y, expected)

    def test_so_does_a_later_array(self):
        module = self.load(max_memory=4 << 20, cpu_threads=2)
        x, at, expected = scatter_of(1000, 1000)
        arrays = [self.vm.array(x), self.vm.array(at), self.vm.zeros(1000)]
        for _ in range(4):
            module.scatter(*arrays, threads=len(x))
        rest = self.vm.zeros((1 << 20) - sum(a.size for a in arrays))
        self.vm.sync()
        del rest
        np.testing.assert_array_equal(arrays[2].numpy(), 4 * expected)

    def test_running_out_is_an_error_and_the_next_launch_is_right(self):
        module = self.load(max_memory=256 << 10, cpu_threads=1)
        y, count = np.zeros(1 << 20, np.float32), np.zeros(1, np.uint32)
        with self.assertRaisesRegex(MemoryError, "exact sum"):
            module.counted(np.array([len(y)], np.uint32), y, count, threads=1)
        self.check_scatter(module, 50, 10)

    def test_terms_that_nothing_bounds_need_only_their_own_room(self):
        y, count = np.zeros(1 << 20, np.float32), np.zeros(1, np.uint32)
        self.load(max_memory=512 << 10, cpu_threads=1).counted(np.array([500], np.uint32), y, count, threads=1)
        self.assertEqual((y[:500].min(), y.sum(), count[0]), (1, 500, 1))

    def test_a_trap_leaves_nothing_behind(self):
        module = self.load()
        x, at, _ = scatter_of(50, 100)
        at[200] = 50
        with self.assertRaisesRegex(kvmrt.Trap, r"y\[50\]"):
            module.scatter(x, at, np.zeros(50, np.float32), threads=len(x))
        self.check_scatter(module, 50, 100)

    def test_a_cancel_leaves_nothing_behind(self):
        module, has_ended = self.load(), threading.Event()

        def cancel():
            while not has_ended.wait(0.3):
                self.vm.cancel()

        canceller = threading.Thread(target=cancel)
        canceller.start()
        try:
            self.assertRaises(kvmrt.Cancelled, module.endless, np.zeros(50, np.float32), threads=2)
        finally:
            has_ended.set()
            canceller.join()
        self.check_scatter(module, 50, 100)

    @unittest.skipIf(ON_CPU, "the CPU has an accumulator of its own")
    def test_a_kernel_that_can_be_repeated_runs_once_for_each_window(self):
        x, at, expected = scatter_of(3001, 600)
        y, few, copy = np.zeros(3001, np.float32), np.zeros(1), np.zeros_like(x)
        self.load(max_memory=64 << 10).scatter_two(x, at, y, few, copy, threads=len(x))
        np.testing.assert_array_equal(y, expected)
        np.testing.assert_array_equal(copy, x)
        self.assertEqual(few[0], expected.sum(dtype=np.float64))

    @unittest.skipIf(ON_CPU, "the CPU has an accumulator of its own")
    def test_a_kernel_whose_terms_may_move_is_never_repeated(self):
        y = np.zeros(64 * 50, np.float32)
        with self.assertRaisesRegex(MemoryError, "scratch memory is full"):
            self.load(max_memory=64 << 10).by_ticket(y, blocks=50)

    @unittest.skipUnless(ON_CPU, "it is about the CPU's workers")
    def test_workers_leave_the_memory_that_the_sum_needs(self):
        at = np.tile(np.arange(1 << 18, dtype=np.uint32), 8)
        for threads, megabytes in (2, 4), (2, 5), (16, 6), (16, 8):
            y = np.zeros(1 << 18, np.float32)
            module = self.load(max_memory=megabytes << 20, cpu_threads=threads)
            module.scatter(np.ones(len(at), np.float32), at, y, threads=len(at))
            self.assertTrue((y == 8).all())

    @unittest.skipUnless(ON_CPU, "it is about the CPU's workers")
    def test_many_workers_share_what_is_too_large_for_each(self):
        cells = 1 << 24
        at = np.arange(0, cells, 4, dtype=np.uint32)
        y = np.ones(cells, np.float32)
        self.load(max_memory=16 * cells, cpu_threads=64).scatter(np.ones(len(at), np.float32), at, y, threads=len(at))
        self.assertTrue((y.reshape(-1, 4) == [2, 1, 1, 1]).all())

    @unittest.skipUnless(ON_CPU, "it is about the CPU's workers")
    def test_every_way_through_the_accumulator_with_many_workers(self):
        module = self.load(cpu_threads=8)
        for cells, terms in (1, 100_000), (5000, 100_000), (1 << 20, 60_000), (1 << 22, 20_000):
            self.check_scatter(module, cells, terms)


if __name__ == "__main__":
    unittest.main()
