"""The real PyTorch, JAX and ml_dtypes, in their builds for the CPU."""

import unittest

import kvmrt as k
import ml_dtypes
import numpy as np
import torch
from test_calls import module
from test_host_arrays import own


class Doubled(torch.utils.data.Dataset):
    def __init__(self, function):
        self.function = function

    def __len__(self):
        return 2

    def __getitem__(self, index):
        return self.function(torch.full((2,), float(index)))[0]


class Torch(unittest.TestCase):
    def test_a_tensor_is_written_in_place(self):
        y = torch.tensor([10.0, 20])
        address = y.data_ptr()
        module.saxpy(2, torch.tensor([1.0, 2]), y, threads=2)
        self.assertEqual((y.tolist(), y.data_ptr()), ([12, 24], address))

    def test_views_and_types(self):
        self.assertEqual(module.doubled(torch.tensor([1 + 2j]).conj().imag)[0].tolist(), [-4])
        self.assertEqual(module.doubled(torch.ones(1, requires_grad=True).expand(2))[0].tolist(), [2, 2])
        self.assertEqual(own.brain(torch.tensor([0, 9, 1.5], dtype=torch.bfloat16)[::2]), 1.5)
        mask = torch.zeros(3, dtype=torch.bool)
        own.count_up(mask, threads=3)
        self.assertEqual((mask.tolist(), int(mask.sum())), ([False, True, True], 2))

    def test_autograd_learns_of_a_write(self):
        weights, saved = torch.ones(2, requires_grad=True), torch.tensor([[3.0, 0], [4, 0]])
        loss = (weights * saved[:, 0]).sum()
        own.put(9, saved[:, 0], threads=2)
        self.assertEqual(saved.tolist(), [[9, 0], [9, 0]])
        self.assertRaisesRegex(RuntimeError, "modified by an inplace operation", loss.backward)
        self.assertRaisesRegex(ValueError, "torch.no_grad", own.put, 5, weights, threads=2)
        with torch.no_grad():
            own.put(5, weights, threads=2)
        with torch.inference_mode():
            own.put(9, torch.zeros(2), threads=2)
        self.assertEqual(weights.tolist(), [5, 5])

    def test_arrays_in_both_directions(self):
        given = torch.arange(4.0).reshape(2, 2)
        a = k.array(given.T)
        shared, copied = torch.from_dlpack(a), torch.from_dlpack(a, copy=True)
        shared += 1
        module.saxpy(10, a[0], a[1], threads=2)
        self.assertEqual((shared.tolist(), copied.tolist()), ([[1, 3], [12, 34]], [[0, 2], [1, 3]]))
        for dtype in torch.bfloat16, torch.bool, torch.float16, torch.int64:
            self.assertTrue(torch.from_dlpack(k.array(given.to(dtype))).equal(given.to(dtype)))

    def test_workers_of_a_data_loader(self):
        for method in "fork", "spawn":
            loader = torch.utils.data.DataLoader(Doubled(module.doubled), num_workers=1, multiprocessing_context=method)
            self.assertEqual([batch.tolist() for batch in loader], [[[0, 0]], [[2, 2]]])


# After the test that forks, which JAX's threads would not survive.
class WithJax(unittest.TestCase):
    def setUp(self):
        import jax.numpy

        self.jnp = jax.numpy

    def test_an_array_is_read_and_never_written(self):
        x = self.jnp.array([1.0, 2.0])
        self.assertEqual(module.doubled(x)[0].tolist(), [2, 4])
        self.assertRaisesRegex(ValueError, "read-only", own.put, 5, x, threads=2)
        self.assertEqual(x.tolist(), [1, 2])

    def test_bfloat16(self):
        values = np.array([0, 9, 1.5], ml_dtypes.bfloat16)
        for given in values[::2], k.array(values)[1:], self.jnp.array(values[1:]):
            self.assertEqual(own.brain(given), 1.5)
        fill = k.assemble("host f(x: out bf16[])\nfill x, 1\nend\n").f
        self.assertRaisesRegex(ValueError, "read-only", fill, self.jnp.array(values))

    def test_arrays_in_both_directions(self):
        a = k.array(self.jnp.array([[1, 2], [3, 4]]))
        taken = self.jnp.from_dlpack(a[1].copy())
        a.fill(0)
        self.assertEqual((a.tolist(), taken.tolist()), ([[0, 0], [0, 0]], [3, 4]))


if __name__ == "__main__":
    unittest.main()
