"""Arrays that stay on the device: views, queued calls and their errors."""

import contextlib
import copy
import io
import pickle
import sys
import unittest

import kvmrt as k
import numpy as np
from test_calls import SOURCE, Tensor, floats, module


def next_line():
    return k.Location(__file__, sys._getframe(1).f_lineno + 1, 0)


class Making(unittest.TestCase):
    def test_an_array_is_a_copy_and_so_is_what_it_gives(self):
        data = np.arange(6, dtype=">i2").reshape(2, 3)
        a = k.array(data.T)
        data[...] = a.numpy()[...] = np.asarray(a)[...] = 0
        self.assertEqual((a.shape, a.dtype, len(a), a.tolist()), ((3, 2), np.int16, 3, [[0, 3], [1, 4], [2, 5]]))

    def test_types(self):
        for made, dtype, values in (
            (k.zeros(2), np.float32, [0, 0]),
            (k.zeros((1, 0), np.uint8), np.uint8, [[]]),
            (k.zeros(1, np.dtype(("f8", 2))), np.float64, [[0, 0]]),
            (k.array([0.5, 1]), np.float32, [0.5, 1]),
            (k.array([1, -2]), np.int32, [1, -2]),
            (k.array([1, 2], dtype=np.uint64), np.uint64, [1, 2]),
            (k.array([2**63 + 1, 1], dtype=np.uint64), np.uint64, [2**63 + 1, 1]),
            (k.array([np.uint64(2**53 + 1), 1], dtype=np.int64), np.int64, [2**53 + 1, 1]),
            (k.array([2.0**63, 1]), np.float32, [2**63, 1]),
            (k.array([True, False]), bool, [True, False]),
            (k.array(np.ones(1)), np.float64, [1]),
            (k.array(np.ones(1), dtype=float), np.float32, [1]),
            (k.zeros(1, int), np.int32, [0]),
            (k.array([[np.sqrt(4.0)], [1]]), np.float32, [[2], [1]]),
            (k.array([np.array([0.1]), [0.2]]), np.float64, [[0.1], [0.2]]),
            (k.array([[k.array([2**40], dtype=np.int64)]]), np.int64, [[[2**40]]]),
            (k.array(Tensor(floats(1, 2, 3)[::2])), np.float32, [1, 3]),
        ):
            self.assertEqual((made.dtype, made.tolist()), (dtype, values))
        self.assertIs(k.Array[int].__origin__, k.Array)

    def test_no_value_is_changed_in_silence(self):
        a = k.zeros(2, np.uint32)
        for value in -1, 0.5, 2**32, np.nan:
            self.assertRaisesRegex(ValueError, "cannot hold", a.fill, value)
        self.assertRaisesRegex(ValueError, "cannot hold 1e\\+39", k.array, [1e39])
        self.assertRaisesRegex(ValueError, "cannot hold 4294967296", k.array, [2**32])
        self.assertRaises(TypeError, a.fill, 1j)
        self.assertRaises(TypeError, k.zeros, 1, np.complex64)
        self.assertRaises(ValueError, k.zeros, -1)
        self.assertRaises(MemoryError, k.zeros, (2**31, 2**20))
        self.assertRaisesRegex(ValueError, r"shape \(3,\) cannot be assigned", a.__setitem__, ..., [1, 2, 3])
        self.assertRaisesRegex(TypeError, "dtype=", k.array, [1], np.float32)
        self.assertRaises(TypeError, k.Array)

    def test_views_share_their_array(self):
        a, model = k.zeros((4, 3, 2)), np.zeros((4, 3, 2), np.float32)
        changes = (1, 5), (slice(2, None), [1, 2]), ((-1, 1), [8, 9]), ((0, slice(1, 9)), [[3], [4]]), ((0, 0, 1), 7)
        for index, value in changes:
            a[index] = model[index] = value
            self.assertEqual((a.tolist(), a[index].tolist()), (model.tolist(), model[index].tolist()))
        a[1:] = a[:3]
        self.assertEqual(a[1:].tolist(), model[:3].tolist())
        self.assertEqual((a[0, 0, 1] == 7, float(a[0][0][1]), a[3:1].shape, len(list(a))), (True, 7, (0, 3, 2), 4))
        for index in 4, -5, slice(0, 4, 2), (slice(2), 0), [0, 1], (0, 0, 0, 0), True, None:
            self.assertRaises(IndexError, a.__getitem__, index)

    def test_a_reshaped_array_is_a_view(self):
        a = k.zeros((2, 2, 3))
        a[1].reshape(-1)[2:4] = [[1, 2]]
        self.assertEqual(a.reshape((2, 6)).tolist(), [[0] * 6, [0, 0, 1, 2, 0, 0]])
        self.assertRaisesRegex(ValueError, "size 12", a.reshape, 5, -1)
        self.assertRaisesRegex(ValueError, "an axis has a length", a[:0].reshape, 0, 2**32)

    def test_printing_and_comparing_read_the_values(self):
        a = k.array([0.5, 2])
        self.assertEqual((str(a), f"{a}", f"{a[1]:.2f}"), ("[0.5 2. ]", "[0.5 2. ]", "2.00"))
        self.assertEqual((a[0] < 1, a[0] > 1, a[0] <= a[1], a[1] >= 3, float(max(a))), (True, False, True, False, 2))

    def test_copies(self):
        a = k.array([1, 2, 3])[1:]
        made = a.copy(), k.array(a), copy.deepcopy(a), pickle.loads(pickle.dumps(a))
        a.fill(0)
        self.assertEqual([each.tolist() for each in made], [[2, 3]] * 4)


class Calls(unittest.TestCase):
    def setUp(self):
        self.addCleanup(k.sync)

    def test_views_and_host_arrays_in_one_call(self):
        a, y = k.array([[1.0, 2], [10, 20]]), floats(0, 0)
        module.saxpy(2, a[0], a[1], threads=2)
        module.saxpy(1, a[1], y, threads=2)
        self.assertEqual(y.tolist(), [12, 24])
        self.assertRaisesRegex(k.Refused, "overlaps", module.saxpy, 1, a[0], a[0], threads=2)
        self.assertRaisesRegex(TypeError, "holds int32", module.saxpy, 1, k.array([1]), a[0], threads=1)
        self.assertRaisesRegex(ValueError, "another VM", module.saxpy, 1, k.VM().zeros(1), a[0], threads=1)
        self.assertEqual(module.shape(k.zeros((2, 5, 3))), (2, 50))

    def test_a_host_function_keeps_its_results_on_the_device(self):
        x = k.array([1.0, 2])
        y, _ = module.doubled(x)
        self.assertIsInstance(y, k.Array)
        self.assertEqual(module.doubled(y)[0].tolist(), [4, 8])
        self.assertIs(module.same(x)[0], x)

    def test_a_row_that_a_host_function_returns_is_a_view(self):
        row = k.assemble("host f(a: inout f32[,], unused: in f32[]) -> f32[]\nreturn a[1]\nend\n").f
        a = k.zeros((2, 2))
        for other in k.zeros(1), floats(0):
            row(a, other)[...] = a[1].numpy() + 1
        self.assertEqual(a.tolist(), [[0, 0], [2, 2]])

    def test_a_call_returns_before_its_kernel_ends(self):
        vm = k.VM()
        endless = vm.assemble("kernel f(y: out u32[])\nloop\nend\nend\n").f
        y = vm.zeros(1, np.uint32)
        endless(y, threads=1)
        vm.cancel()
        self.assertRaises(k.Cancelled, y.numpy)
        vm.sync()

    def test_a_trap_comes_from_the_next_read_and_names_the_call(self):
        x, y, z = k.zeros(2), k.zeros(3), k.zeros(3)
        place = next_line()
        module.saxpy(1, x, y, threads=3)
        module.saxpy(1, y, z, threads=3)
        self.assertEqual(x.tolist(), [0, 0])
        for read in z.numpy, y[1:].numpy, lambda: module.doubled(y):
            with self.assertRaises(k.Trap) as caught:
                read()
            self.assertEqual((caught.exception.launched_at, caught.exception.location.line), (place, 2))
            self.assertIn("\n        xi = load x[gid.x]\n        ^\n", str(caught.exception))
            self.assertIn(f"launched at {place}", str(caught.exception))
        y.fill(1)
        z[...] = [1, 2, 3]
        self.assertEqual((y.tolist(), z.tolist()), ([1, 1, 1], [1, 2, 3]))

    def test_sync_raises_each_error_once_and_in_order(self):
        for length in 1, 2:
            module.saxpy(1, k.zeros(length), k.zeros(9), threads=length + 1)
        self.assertRaisesRegex(k.Trap, "length 1", k.sync)
        self.assertRaisesRegex(k.Trap, "length 2", k.sync)

    def test_queued_kernels_print_in_order(self):
        x = k.array([1.0, 2])
        with contextlib.redirect_stdout(io.StringIO()) as output:
            for i in 1, 0:
                module.peek(x, i, threads=1)
            k.sync()
        self.assertEqual(output.getvalue(), "0 2.0\n0 1.0\n")

    def test_the_arrays_choose_the_device_unless_the_module_has(self):
        doubled = k.VM(device="cpu").assemble(SOURCE).doubled
        x = doubled._origin.vm.zeros(1, device="cpu:interp")
        self.assertEqual((x.device.name, doubled(x)[0].device.name, k.zeros(1).device), ("cpu:interp",) * 2 + (None,))
        named = k.assemble(SOURCE, device="cpu").doubled
        self.assertEqual(named(k.zeros(1, device="cpu:interp"))[0].device.name, "cpu")

    def test_arrays_that_only_the_queue_holds_make_room_for_new_ones(self):
        vm = k.VM(max_memory=3 << 20)
        saxpy, total = vm.assemble(SOURCE).saxpy, vm.zeros(1 << 18)
        for step in range(20):
            x = vm.zeros(1 << 18)
            x.fill(step)
            saxpy(1, x, total, threads=1 << 12)
        self.assertEqual(float(total[0]), 190)


class SharedWithTheHost(unittest.TestCase):
    def test_both_sides_see_each_others_writes(self):
        a = k.array([[1.0, 2], [10, 20]], "cpu")
        module.saxpy(1, a[0], a[1], threads=2)
        theirs = np.from_dlpack(a[1])
        module.saxpy(1, a[0], a[1], threads=2)
        self.assertEqual(theirs.tolist(), [12, 24])
        module.saxpy(1, floats(1), Tensor(a[1]), threads=1)
        module.saxpy(1, a[1], a[0], threads=2)
        self.assertEqual(a.tolist(), [[14, 26], [13, 24]])
        a.fill(3)
        self.assertEqual(theirs.tolist(), [3, 3])
        self.assertRaisesRegex(k.Refused, "overlaps", module.saxpy, 1, theirs, a[1], threads=2)
        del a
        self.assertEqual(theirs.tolist(), [3, 3])

    def test_a_view_that_lasts_until_the_exit_does_not_keep_the_vm(self):
        """The CUDA stand-in fails a process that has not released its memory."""
        type(self).lasting = np.from_dlpack(k.array([1, 2], "cpu"))
        self.assertEqual(self.lasting.tolist(), [1, 2])

    def test_assigning_the_other_librarys_view_of_the_same_memory(self):
        values = np.arange(1 << 18, dtype=np.int32)
        a = k.array(values, "cpu")
        a[1:] = np.from_dlpack(a)[:-1]
        np.testing.assert_array_equal(a.numpy()[1:], values[:-1])

    def test_calls_wait_only_while_the_memory_is_held(self):
        x, y = k.zeros(1), k.zeros(2, device="cpu")
        theirs = np.from_dlpack(y)
        self.assertRaises(k.Trap, module.saxpy, 1, x, y, threads=2)
        self.assertRaises(k.Trap, y.__dlpack__)
        y.fill(0)
        del theirs
        module.saxpy(1, x, y, threads=2)
        self.assertRaises(k.Trap, k.sync)

    def test_an_assignment_between_held_arrays_passes_a_trap_on(self):
        x, y = k.zeros(2, device="cpu"), k.zeros(2, device="cpu")
        theirs = np.from_dlpack(x), np.from_dlpack(y)
        self.assertRaises(k.Trap, module.saxpy, 1, k.zeros(1), x, threads=2)
        self.assertRaises(k.Trap, y.__setitem__, slice(1), x[1:])
        self.assertRaises(k.Trap, y.numpy)
        del theirs

    def test_a_copy_is_made_only_on_request(self):
        a = k.array([1, 2], "cpu")
        asking = type("Asking", (Tensor,), {"__dlpack__": lambda _, **options: a.__dlpack__(copy=True)})
        theirs = np.from_dlpack(asking(a))
        a.fill(0)
        self.assertEqual(theirs.tolist(), [1, 2])
        self.assertRaises(BufferError, a.__dlpack__, dl_device=(2, 0))
        self.assertFalse(hasattr(a, "__cuda_array_interface__"))


if __name__ == "__main__":
    unittest.main()
