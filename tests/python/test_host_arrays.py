"""Host arrays as people hold them. Stand-ins play PyTorch and JAX, and test_frameworks.py has the real ones."""

import contextlib
import ctypes
import ctypes.util
import platform
import sys
import types
import unittest
import unittest.mock
import weakref

import kvmrt
import numpy as np
from test_calls import OldTensor, Tensor, crafted, floats, module

SOURCE = """\
kernel put(v: f32, y: out f32[])
    store y[gid.x], v
end
kernel pair(a: out f32[], b: out f32[])
    store a[gid.x], 1
    store b[gid.x], 2
end
kernel number(y: inout f32[,])
    v = load y[gid.y, gid.x]
    column = to.f32 gid.x
    v = add v, column
    store y[gid.y, gid.x], v
end
kernel count_up(mask: inout u8[])
    v = load mask[gid.x]
    v = add v, gid.x
    store mask[gid.x], v
end
host brain(x: in bf16[]) -> f32
    v = load x[1]
    return v
end
host same(v: f32 = 1e-40) -> (f32, u32)
    raw = bits.u32 v
    return v, raw
end
host last_rows(a: in f32[,], b: in f32[,]) -> (in f32[], in f32[])
    return a[len(a) - 1], b[len(b) - 1]
end
host new_rows() -> (f32[], f32[])
    a = alloc f32[2, 2]
    a[1, 0] = 3
    return a[1], a[0]
end
"""
own = kvmrt.assemble(SOURCE)


class Immutable(OldTensor):
    """As JAX's arrays are, whose DLPack cannot say so."""

    def __getitem__(self, index):
        return self.inner[index]

    def __setitem__(self, index, value):
        raise TypeError("immutable")


class TorchTensor(Tensor):
    """What a call uses of a torch.Tensor."""

    def __init__(self, inner, requires_grad=False, negated=False):
        self.inner, self.requires_grad, self.negated, self._version = inner, requires_grad, negated, 0

    def __dlpack__(self, **options):
        if self.requires_grad:
            raise BufferError("it requires a gradient")
        return super().__dlpack__(**options)

    def detach(self):
        return TorchTensor(self.inner, negated=self.negated)

    def is_neg(self):
        return self.negated


def torch_stand_in(grad_enabled=True):
    def increment_version(tensor):
        tensor._version += 1

    graph = types.SimpleNamespace(graph=types.SimpleNamespace(increment_version=increment_version))
    torch = types.SimpleNamespace(Tensor=TorchTensor, is_grad_enabled=lambda: grad_enabled, autograd=graph)
    return unittest.mock.patch.dict(sys.modules, torch=torch)


@contextlib.contextmanager
def flushing_subnormals():
    """As torch.set_flush_denormal does, and a library that was built with -ffast-math."""
    libm, saved = ctypes.CDLL(ctypes.util.find_library("m")), (ctypes.c_uint32 * 8)()
    libm.fegetenv(saved)
    changed = (ctypes.c_uint32 * 8)(*saved)
    word, bits = (7, 0x8040) if platform.machine() == "x86_64" else (0, 1 << 24)
    changed[word] |= bits
    libm.fesetenv(changed)
    try:
        yield
    finally:
        libm.fesetenv(saved)


class Views(unittest.TestCase):
    def test_strided_and_broadcast_views_are_read(self):
        whole = np.arange(12, dtype=np.float32).reshape(3, 4)
        for view in whole[:, 1], whole[1, ::-2], np.broadcast_to(floats(3), 4):
            self.assertEqual(module.doubled(view)[0].tolist(), (2 * view).tolist())
        self.assertEqual(module.doubled(Tensor(whole[:, 1]))[0].tolist(), [2, 10, 18])

    def test_a_view_is_written_back_and_nothing_beside_it(self):
        for wrap in np.asarray, Tensor, OldTensor, memoryview:
            whole = np.full((2, 3), 7, np.float32)
            own.pair(wrap(whole[:, 0]), wrap(whole[::-1, 2]), threads=2)
            own.number(wrap(whole.T), threads=(2, 3))
            self.assertEqual(whole.tolist(), [[1, 7, 2], [2, 8, 3]])
        view = floats(1, 2, 3)[::2]
        self.assertIs(module.same(view)[0], view)

    def test_views_that_would_lose_writes_are_refused(self):
        whole = np.zeros(6, np.float32)
        for a, b in (whole[::2], whole[::2]), (whole[::2], whole[2:5]), (whole[:3], Tensor(whole[::-2])):
            self.assertRaisesRegex(kvmrt.Refused, "overlaps its argument", own.pair, a, b, threads=3)
        repeated = np.lib.stride_tricks.as_strided(whole, (3,), (0,))
        self.assertRaisesRegex(ValueError, "'y' .* repeats its elements", own.put, 1, repeated, threads=3)
        self.assertRaisesRegex(ValueError, "read-only", own.put, 1, np.broadcast_to(floats(3), 4), threads=3)
        self.assertRaisesRegex(ValueError, "read-only", own.put, 1, Immutable(whole), threads=3)
        self.assertEqual(module.doubled(Immutable(whole))[0].tolist(), [0] * 6)

    def test_no_advice_loses_writes(self):
        with self.assertRaises(TypeError) as caught:
            own.put(1, np.zeros(2), threads=2)
        self.assertNotIn("astype", str(caught.exception))

    def test_a_mask_is_never_ignored(self):
        masked = np.ma.array(floats(3, -9999, 4), mask=[0, 1, 0])
        for use in module.doubled, kvmrt.array:
            self.assertRaisesRegex(ValueError, "has masked elements", use, masked)
        self.assertEqual(module.doubled(np.ma.array(floats(3), mask=[0]))[0].tolist(), [6])

    def test_bools_are_bytes_and_stay_bools(self):
        for step in 1, 2:
            whole = np.zeros(4 * step, bool)
            own.count_up(whole[::step], threads=3)
            self.assertEqual(whole[::step].view(np.uint8).tolist(), [0, 1, 1, 0])

    def test_bfloat16_is_not_taken_for_integers(self):
        bits = np.array([0, 0x3FC0], np.uint16)
        self.assertEqual(own.brain(crafted(bits, 2, dtype=(4, 16, 1, 0))), 1.5)
        length = kvmrt.assemble("host f(x: in u16[])\nend\n").f
        self.assertRaisesRegex(TypeError, "holds bfloat16", length, crafted(bits, 2, dtype=(4, 16, 1, 0)))

    def test_subnormals_survive_a_program_that_flushes_them(self):
        tiny, y = np.float32(1e-40), np.zeros(1, np.float32)
        with flushing_subnormals():
            self.assertEqual(float(tiny), 0)
            results = own.same(1e-40), own.same(tiny), own.same()
            own.put(1e-40, y, threads=1)
            made = kvmrt.array([1e-40])
        self.assertEqual(results, ((71362 * 2.0**-149, 71362),) * 3)
        self.assertEqual((y.view(np.uint32)[0], made.numpy().view(np.uint32)[0]), (71362, 71362))


class RowsAsResults(unittest.TestCase):
    def test_a_row_keeps_its_argument_alive(self):
        whole = np.ones((2, 3), np.float32)
        alive, (row, _) = weakref.ref(whole), own.last_rows(Tensor(whole), np.zeros((1, 0), np.float32))
        whole[1] = 5
        del whole
        self.assertEqual((alive() is None, row.tolist()), (False, [5, 5, 5]))
        del row
        self.assertIsNone(alive())

    def test_rows_of_overlapping_read_only_and_strided_arguments(self):
        whole = np.arange(6, dtype=np.float32).reshape(3, 2)
        whole.flags.writeable = False
        rows = *own.last_rows(whole[:2], whole[1:]), *own.last_rows(whole.T, whole[::-1])
        self.assertEqual([row.tolist() for row in rows], [[2, 3], [4, 5], [1, 3, 5], [0, 1]])
        self.assertFalse(rows[0].flags.writeable or rows[1].flags.writeable)

    def test_two_rows_of_a_new_array(self):
        self.assertEqual([row.tolist() for row in own.new_rows()], [[3, 0], [0, 0]])
        self.assertEqual(own.new_rows()[1].tolist(), [0, 0])


class Torch(unittest.TestCase):
    def test_a_negated_view(self):
        memory = floats(2, 3)
        with torch_stand_in():
            self.assertEqual(module.doubled(TorchTensor(memory, negated=True))[0].tolist(), [-4, -6])
            own.put(5, TorchTensor(memory, negated=True), threads=1)
        self.assertEqual(memory.tolist(), [-5, 3])

    def test_a_write_raises_the_version_even_if_it_traps(self):
        x, y = TorchTensor(floats(1), requires_grad=True), TorchTensor(floats(1))
        with torch_stand_in():
            module.saxpy(1, x, y, threads=1)
            self.assertRaises(kvmrt.Trap, module.saxpy, 1, x, y, threads=2)
        self.assertEqual((x._version, y._version), (0, 2))

    def test_a_tensor_that_requires_a_gradient_is_written_only_without_one(self):
        y = TorchTensor(floats(1), requires_grad=True)
        with torch_stand_in():
            self.assertRaisesRegex(ValueError, "torch.no_grad", own.put, 5, y, threads=1)
        with torch_stand_in(grad_enabled=False):
            own.put(5, y, threads=1)
        self.assertEqual(y.inner.tolist(), [5])


if __name__ == "__main__":
    unittest.main()
