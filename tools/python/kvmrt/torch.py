"""Kernels inside PyTorch's autograd."""

# PyTorch is absent where this is linted.
# mypy: disable-error-code="import-not-found, misc, untyped-decorator"

import functools
from collections.abc import Callable
from typing import Any

import torch

from . import _host
from ._array import Array, array_in
from ._gradcheck import list_outputs
from ._tape import Tape
from ._vm import VM, default_vm

__all__ = ["function"]


def _tensor(values: Array[Any], device: Any) -> Any:
    """A copy, since the function may keep the array and write it again."""
    return torch.from_dlpack(values.copy()).to(device)


def _arrays(vm: VM, given: tuple[Any, ...]) -> list[Any]:
    return [array_in(vm, each.detach(), None, None) if isinstance(each, torch.Tensor) else each for each in given]


def _tensors(result: Any, given: tuple[Any, ...]) -> Any:
    device = next((each.device for each in given if isinstance(each, torch.Tensor)), "cpu")
    tensors = tuple(_tensor(each, device) for each in list_outputs(result))
    return tensors[0] if isinstance(result, Array) else tensors


class _Final(torch.autograd.Function):
    """Ties gradients to what they depend on, so that differentiating them fails, and does not give zero."""

    @staticmethod
    def forward(context: Any, gradient: Any, *sources: Any) -> Any:
        return gradient.view_as(gradient)

    @staticmethod
    def backward(context: Any, *seeds: Any) -> Any:
        raise RuntimeError("a kvmrt.torch.function has only a first derivative")


class _Recorded(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, vm: VM, run: Callable[[list[Any]], Any], *given: Any) -> Any:
        arguments = _arrays(vm, given)
        with Tape(vm) as tape:
            result = run(arguments)
        context.recorded = tape, arguments, list_outputs(result)
        context.given = given
        context.set_materialize_grads(False)
        return _tensors(result, given)

    @staticmethod
    def backward(context: Any, *seeds: Any) -> tuple[Any, ...]:
        tape, arguments, outputs = context.recorded
        wanted = [i for i, is_needed in enumerate(context.needs_input_grad[2:]) if is_needed]
        pairs = [(output, seed.detach()) for output, seed in zip(outputs, seeds, strict=True) if seed is not None]
        tensors = [None] * len(arguments)
        for i, gradient in zip(wanted, tape.gradient(pairs, [arguments[i] for i in wanted]), strict=True):
            tensors[i] = _tensor(gradient, context.given[i].device)
            if torch.is_grad_enabled():
                tensors[i] = _Final.apply(tensors[i], *context.given, *seeds)
        return None, None, *tensors


def function(f: Callable[..., Any], /, *, vm: VM | None = None) -> Callable[..., Any]:
    """Turns a function from kvmrt.Arrays to kvmrt.Arrays into a differentiable function of tensors.

    `f` gets a copy of each tensor, which it may overwrite, and any other argument as it is. It returns an array or
    a tuple of them. Only the first derivative exists.
    """

    @functools.wraps(f)
    def on_tensors(*positional: Any, **keywords: Any) -> Any:
        wants_gradients = torch.is_grad_enabled()

        def run(arguments: list[Any]) -> Any:
            named = dict(zip(keywords, arguments[len(positional) :], strict=True))
            before = _host.in_autograd.set(wants_gradients)
            try:
                with torch.set_grad_enabled(wants_gradients):  # so that what `f` makes of a parameter shows as one
                    return f(*arguments[: len(positional)], **named)
            finally:
                _host.in_autograd.reset(before)

        given, machine = (*positional, *keywords.values()), vm or default_vm()
        if any(isinstance(part, torch.Tensor) for each in given if isinstance(each, list | tuple) for part in each):
            raise TypeError(f"{on_tensors.__name__}() takes each tensor as an argument of its own, not in a list")
        if wants_gradients and any(isinstance(each, torch.Tensor) and each.requires_grad for each in given):
            return _Recorded.apply(machine, run, *given)
        return _tensors(run(_arrays(machine, given)), given)

    return on_tensors
