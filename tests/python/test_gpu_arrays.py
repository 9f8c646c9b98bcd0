"""Another library's arrays on CUDA, and ours in its hands.

The stand-in driver runs a stream's work only when something waits for it, so a missing wait gives old values every time.
"""

import contextlib
import ctypes
import gc
import sys
import types
import unittest
import weakref
from ctypes import byref, c_size_t, c_uint64, c_void_p

import kvmrt as k
import numpy as np
from test_calls import Crafted, floats, module
from test_host_arrays import TorchTensor, own, torch_stand_in

DRIVER, DEFAULT_STREAM = ctypes.CDLL("libcuda.so.1"), 1
ROW = k.assemble("host f(a: inout f32[,]) -> f32[]\nreturn a[1]\nend\n").f


def cu(name, *arguments):
    assert getattr(DRIVER, name)(*arguments) == 0, name


def create(name, *arguments, kind=c_void_p):
    made = kind()
    cu(name, byref(made), *arguments)
    return made.value


def upload(address, values, stream):
    cu("cuMemcpyHtoDAsync_v2", c_uint64(address), c_void_p(values.ctypes.data), c_size_t(values.nbytes), c_void_p(stream))


def download(address, like, stream):
    values = np.empty_like(like)
    cu("cuMemcpyDtoHAsync_v2", c_void_p(values.ctypes.data), c_uint64(address), c_size_t(like.nbytes), c_void_p(stream))
    return values.tolist()


class Foreign:
    """A view of `whole` on the GPU, where `whole` is still on its way."""

    def __init__(self, address, whole, stream, view):
        self.base, self.whole, self.stream, self.view = address, whole, stream, view
        self.address = address + view.ctypes.data - whole.ctypes.data

    def __getitem__(self, index):
        return type(self)(self.base, self.whole, self.stream, self.view[index])

    def __setitem__(self, index, value):
        assert index == slice(0)

    def tolist(self):
        return download(self.base, self.whole, self.stream)


class WithInterface(Foreign):
    @property
    def __cuda_array_interface__(self):
        data = self.address, not self.view.flags.writeable
        return {**self.view.__array_interface__, "data": data, "stream": self.stream}


class WithDlpack(Foreign):
    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, stream=None, **options):
        if stream is not None:
            event = c_void_p(create("cuEventCreate", 2))
            cu("cuEventRecord", event, c_void_p(self.stream))
            cu("cuStreamWaitEvent", c_void_p(stream), event, 0)
            cu("cuEventDestroy_v2", event)
        view = self.view
        self.axes = np.array([view.shape, np.array(view.strides) // view.itemsize], np.int64)
        dtype = {"i": 0, "u": 1, "f": 2, "b": 6}[view.dtype.kind], 8 * view.itemsize, 1, 0
        self.made = Crafted(view, 0, device=(2, 0), ndim=view.ndim, dtype=dtype, flags=not view.flags.writeable)
        self.made.data, self.made.strides = self.address, self.axes[1].ctypes.data
        self.made.shape = self.axes.ctypes.data_as(ctypes.POINTER(ctypes.c_int64))
        return self.made.__dlpack__()


class OnTheGpu(unittest.TestCase):
    def setUp(self):
        cu("cuInit", 0)
        cu("cuCtxPushCurrent_v2", c_void_p(create("cuDevicePrimaryCtxRetain", 0)))
        self.addCleanup(cu, "cuDevicePrimaryCtxRelease_v2", 0)
        self.addCleanup(cu, "cuCtxPopCurrent_v2", None)
        self.stream = create("cuStreamCreate", 1)
        self.addCleanup(cu, "cuStreamDestroy_v2", c_void_p(self.stream))
        self.addCleanup(k.sync)


class Importing(OnTheGpu):
    kind = WithDlpack

    def foreign(self, values):
        address = create("cuMemAlloc_v2", c_size_t(values.nbytes), kind=c_uint64)
        self.addCleanup(cu, "cuMemFree_v2", c_uint64(address))
        upload(address, values, self.stream)
        return self.kind(address, values, self.stream, values)

    def test_a_call_works_in_place_after_the_producers_stream(self):
        x, y = self.foreign(floats(1, 2)), self.foreign(floats(0, 10, 20))
        with k.Timeline() as timeline:
            module.saxpy(2, x, y[1:], threads=2)
        self.assertEqual(y.tolist(), [0, 12, 24])
        self.assertEqual([span for span in timeline.spans if span.kind == "copy"], [])
        self.assertIs(module.same(y)[0], y)
        self.assertEqual(module.doubled(x[:0])[0].tolist(), [])

    def test_results_stay_on_the_gpu(self):
        doubled, _ = module.doubled(self.foreign(floats(1, 2)))
        self.assertEqual((doubled.device.name, doubled.tolist()), ("cuda:0", [2, 4]))

    def test_a_kernel_on_the_cpu_and_arrays_of_every_kind(self):
        on_cpu, y = k.assemble(k.disassemble(module), device="cpu"), self.foreign(floats(10, 20))
        for x in floats(1, 2), k.array([1.0, 2]), self.foreign(floats(1, 2)):
            on_cpu.saxpy(1, x, y, threads=2)
        self.assertEqual(y.tolist(), [13, 26])

    def test_strided_views_are_gathered_and_written_back(self):
        whole = self.foreign(np.full((2, 3), 7, np.float32))
        own.pair(whole[:, 0], whole[::-1, 2], threads=2)
        own.number(whole[::-1, ::-1], threads=(3, 2))
        self.assertEqual(whole.tolist(), [[3, 8, 2], [3, 8, 2]])
        whole.view = np.broadcast_to(whole.view[0, :1], 3)
        self.assertEqual(module.doubled(whole)[0].tolist(), [6, 6, 6])

    def test_bools_stay_bools(self):
        mask = self.foreign(np.zeros(4, bool))
        own.count_up(mask, threads=3)
        self.assertEqual(download(mask.base, np.zeros(4, np.uint8), self.stream), [0, 1, 1, 0])

    def test_copies_into_our_arrays(self):
        given = self.foreign(np.arange(4, dtype=np.int16))
        a, b = k.array(given[::-2]), k.zeros(4, np.int16)
        b[...] = given
        upload(given.base, np.zeros(4, np.int16), self.stream)
        self.assertEqual((given.tolist(), a.tolist(), b.tolist()), ([0] * 4, [3, 1], [0, 1, 2, 3]))

    def test_a_row_that_is_returned_keeps_its_tensor(self):
        given = self.foreign(np.zeros((2, 2), np.float32))
        row, alive, whole = ROW(given), weakref.ref(given), given[...]
        del given
        row.fill(5)
        self.assertEqual((whole.tolist(), alive() is None), ([[0, 0], [5, 5]], False))
        del row
        self.assertIsNone(alive())

    def test_what_would_lose_writes_is_refused(self):
        whole = self.foreign(np.zeros(6, np.float32))
        for a, b in (whole[:3], whole[2:5]), (whole[::2], whole[2:5]):
            self.assertRaisesRegex(k.Refused, "overlaps its argument", own.pair, a, b, threads=3)
        self.assertRaisesRegex(k.Trap, "out of bounds", module.saxpy, 1, whole[:1], whole[1:], threads=2)
        whole.view = np.lib.stride_tricks.as_strided(whole.whole, (3,), (0,))
        self.assertRaisesRegex(ValueError, "'y' .* repeats its elements", own.put, 1, whole, threads=3)
        whole.view = np.lib.stride_tricks.as_strided(whole.whole, (7,), (4,))
        self.assertRaisesRegex(ValueError, "ends after 24 bytes, not 28", own.put, 1, whole, threads=3)
        whole.view = np.broadcast_to(whole.whole, 6)
        self.assertRaisesRegex(ValueError, "'y' .* read-only", own.put, 1, whole, threads=3)
        self.assertEqual(whole.tolist(), [0] * 6)

    def test_a_torch_tensor(self):
        class CudaTensor(TorchTensor):
            device = "cuda:0"

            def detach(self):
                return types.SimpleNamespace(resolve_neg=lambda: self.inner)

            def __dlpack_device__(self):
                return 2, 0

        given = self.foreign(floats(1))
        y = CudaTensor(WithDlpack(given.base, given.whole, given.stream, given.view), requires_grad=True)
        with torch_stand_in():
            self.assertRaisesRegex(ValueError, "torch.no_grad", own.put, 5, y, threads=1)
        with torch_stand_in(grad_enabled=False):
            sys.modules["torch"].cuda = types.SimpleNamespace(device=contextlib.nullcontext)
            module.saxpy(1, floats(1), y, threads=1)
        self.assertEqual((given.tolist(), y._version), ([2], 1))


class ImportingByTheInterface(Importing):
    kind = WithInterface


class Exporting(OnTheGpu):
    def take(self, array, stream):
        """A capsule, and the address in it."""
        capsule = array.__dlpack__(stream=stream, max_version=(1, 0))
        pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))
        tensor = Crafted.from_address(pointer(capsule, Crafted.NAME))
        self.assertEqual((tensor.device[:], tensor.dtype[:], tensor.shape[0], tensor.flags), ([2, 0], [2, 32, 1, 0], 2, 0))
        return capsule, tensor.data

    def check_sharing(self, a, address, stream):
        self.assertEqual(download(address, floats(0, 0), stream), [1, 2])
        for device in "cuda", "cpu":
            upload(address, floats(10, 20), stream)
            k.assemble(k.disassemble(module), device=device).saxpy(1, a[0], a[1], threads=2)
            self.assertEqual(download(address, floats(0, 0), stream), [11, 22])
        a[1] = 4
        self.assertEqual(download(address, floats(0, 0), stream), [4, 4])
        upload(address, floats(5, 6), stream)

    def made(self):
        a = k.array([[1.0, 2], [0, 0]])
        module.saxpy(1, a[0], a[1], threads=2)
        return a

    def test_dlpack_on_each_kind_of_stream(self):
        for named, used in (None, DEFAULT_STREAM), (self.stream, self.stream), (-1, self.stream):
            a = self.made()
            capsule, address = self.take(a[1], named)
            self.check_sharing(a, address, used)
            del capsule
            self.assertEqual((a.__dlpack_device__(), a[1].tolist()), ((2, 0), [5, 6]))

    def test_the_interface(self):
        a = self.made()
        row = a[1]
        fields = row.__cuda_array_interface__
        self.assertEqual((fields["shape"], fields["typestr"], fields["data"][1]), ((2,), "<f4", False))
        self.check_sharing(a, fields["data"][0], self.stream)
        self.assertEqual(a[1].tolist(), [5, 6])

    def test_assigning_the_other_librarys_view_of_the_same_memory(self):
        values = np.arange(1 << 18, dtype=np.int32)
        a = k.array(values)
        head = a[:-1]
        a[1:] = types.SimpleNamespace(__cuda_array_interface__=head.__cuda_array_interface__)
        np.testing.assert_array_equal(a.numpy()[1:], values[:-1])

    def test_the_capsule_alone_keeps_the_memory(self):
        capsule, address = self.take(k.array([1.0, 2]), None)
        gc.collect()
        self.assertEqual((k.array([8.0, 9]).tolist(), download(address, floats(0, 0), DEFAULT_STREAM)), ([8, 9], [1, 2]))
        del capsule

    def test_the_host_gets_a_copy_if_it_asks(self):
        a = self.made()
        asking = type("Asking", (), {"__dlpack__": lambda *_, **options: a.__dlpack__(dl_device=(1, 0))})
        asking.__dlpack_device__ = lambda _: (1, 0)
        self.assertEqual(np.from_dlpack(asking()).tolist(), [[1, 2], [1, 2]])
        self.assertRaises(BufferError, a.__dlpack__, dl_device=(1, 0), copy=False)
        self.assertRaises(ValueError, a.__dlpack__, stream=-2)


if __name__ == "__main__":
    unittest.main()
