"""Kernels inside the real PyTorch's autograd."""

import unittest
import warnings

import kvmrt as k
import kvmrt.torch
import torch


@k.kernel
def dense(x: k.Array2[k.f64], weights: k.Array2[k.f64], gain: k.f64, y: k.Array2[k.f64]):
    i, j = k.index()
    total = k.f64(0)
    for n in range(len(weights)):
        total += x[i, n] * weights[n, j]
    y[i, j] = gain * k.tanh(total)


@k.kernel
def cube_and_sign(x: k.Array[k.f32], signs: k.Array[k.i32]):
    i = k.index()
    signs[i] = 1 if x[i] > 0 else -1
    x[i] = x[i] ** 3


@kvmrt.torch.function
def layer(x, weights, gain=1.0):
    y = k.zeros((len(x), weights.shape[1]), k.f64)
    dense(x, weights, gain, y, over=y.shape)
    return y


@kvmrt.torch.function
def cubed(x):
    signs = k.zeros(len(x), k.i32)
    cube_and_sign(x, signs, over=len(x))
    return x, signs


def normal(*shape):
    return torch.randn(*shape, dtype=torch.float64, requires_grad=True)


class Autograd(unittest.TestCase):
    def setUp(self):
        torch.manual_seed(0)

    def test_gradcheck(self):
        self.assertTrue(torch.autograd.gradcheck(lambda x, w: layer(x, weights=w.T, gain=2), (normal(3, 4), normal(2, 4))))

    def test_an_argument_is_a_copy_and_integers_have_no_gradient(self):
        x = torch.tensor([2.0, -1], requires_grad=True)
        y, signs = cubed(x)
        (y * signs).sum().backward()
        self.assertEqual((x.tolist(), y.tolist(), x.grad.tolist()), ([2, -1], [8, -1], [12, -3]))
        with torch.no_grad():
            self.assertFalse(cubed(x)[0].requires_grad)

    def test_a_parameter_that_is_no_argument_is_refused(self):
        def times(weights, gain):
            def run(x):
                y = k.zeros((1, 1), k.f64)
                dense(x, weights(), gain, y, over=y.shape)
                return y

            return kvmrt.torch.function(run)

        w, fixed = normal(1, 1), torch.ones(1, 1, dtype=torch.float64)
        for x in normal(1, 1), fixed:
            self.assertRaisesRegex(ValueError, "'weights'.* would get none", times(lambda: 2 * w, 1), x)
            self.assertEqual(times(w.detach, 1)(x).requires_grad, x.requires_grad)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # PyTorch has a warning of its own
            self.assertRaisesRegex(ValueError, "'gain'.* would get none", times(lambda: fixed, normal(())), w)
        with torch.no_grad():
            torch.testing.assert_close(times(lambda: w, 1)(fixed), w.tanh())

    def test_a_second_derivative_is_refused(self):
        x = torch.ones(1, requires_grad=True)
        (first,) = torch.autograd.grad(cubed(x)[0].sum() + (x * x).sum(), x, create_graph=True)
        self.assertEqual(first.item(), 5)
        self.assertRaisesRegex(RuntimeError, "first derivative", first.backward)

    def test_a_small_model_learns_exclusive_or(self):
        x = torch.tensor([[0.0, 0, 1], [0, 1, 1], [1, 0, 1], [1, 1, 1]], dtype=torch.float64)
        wanted, weights = torch.tensor([[0.0], [1], [1], [0]], dtype=torch.float64), normal(3, 6)
        last = torch.nn.Linear(6, 1, dtype=torch.float64).requires_grad_(False)
        for _ in range(300):
            loss = ((last(layer(x, weights, 4)) - wanted) ** 2).mean()
            weights = (weights - 0.5 * torch.autograd.grad(loss, weights)[0]).detach().requires_grad_()
        torch.testing.assert_close(last(layer(x, weights, 4)), wanted, rtol=0, atol=0.15)


if __name__ == "__main__":
    unittest.main()
