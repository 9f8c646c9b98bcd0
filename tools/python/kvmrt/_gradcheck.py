"""A check of the tape's gradients by finite differences."""

from collections.abc import Callable, Sequence
from typing import Any

from ._array import Array, array_in
from ._detours import holds_floats
from ._numpy import np
from ._tape import Tape
from ._vm import default_vm

_ROUNDING = {"float64": 2.0**-52, "float32": 2.0**-23, "float16": 2.0**-10, "bfloat16": 2.0**-7}


def list_outputs(result: Any) -> list[Array[Any]]:
    outputs = list(result) if isinstance(result, tuple | list) else [result]
    if not all(isinstance(each, Array) for each in outputs):
        raise TypeError(f"the function must return a kvmrt.Array, or a tuple of them, not {result!r:.60}")
    return outputs


def gradcheck(
    function: Callable[..., Any], inputs: Sequence[Any], *, samples: int = 64, tolerance: float | None = None
) -> bool:
    """Compares the tape's gradient of `function(*inputs)` with central differences, or raises AssertionError.

    The function returns an array or a tuple of them, and gets copies, so it may overwrite them. Of each input that
    is an array of floats, up to `samples` elements are tried. Arrays of f64 make the check far sharper.
    """
    if isinstance(inputs, Array) or hasattr(inputs, "shape"):
        inputs = [inputs]
    vm = next((each._vm for each in inputs if isinstance(each, Array)), default_vm())
    given = [array_in(vm, each, None, None) if hasattr(each, "shape") and each.shape else each for each in inputs]
    wanted = [i for i, each in enumerate(given) if isinstance(each, Array) and holds_floats(each)]
    if not wanted:
        raise ValueError("gradcheck() needs an input that is an array of floats")

    def copies() -> list[Any]:
        return [each.copy() if isinstance(each, Array) else each for each in given]

    def run(arguments: list[Any]) -> list[Array[Any]]:
        return [each for each in list_outputs(function(*arguments)) if holds_floats(each)]

    def nudged(number: int, index: tuple[int, ...], step: float) -> tuple[float, Any]:
        arguments = copies()
        arguments[number][index] = float(given[number][index]) + step
        place = float(arguments[number][index])
        return place, np.concatenate([each.numpy().astype(float).ravel() for each in run(arguments)])

    arguments = copies()
    with Tape(vm) as tape:
        outputs = run(arguments)
    if not outputs:
        raise ValueError("the function returns no array of floats")
    random = np.random.default_rng(0)
    seeds = [random.uniform(0.5, 1.5, each.shape) * random.choice([-1, 1], each.shape) for each in outputs]
    gradients = tape.gradient(zip(outputs, seeds, strict=True), [arguments[i] for i in wanted])
    weights = np.concatenate([np.ravel(seed) for seed in seeds])
    rounding = max(_ROUNDING[each.dtype.name] for each in outputs + [given[i] for i in wanted])
    tolerance = 4 * rounding ** (1 / 3) if tolerance is None else tolerance

    for number, gradient in zip(wanted, (each.numpy() for each in gradients), strict=True):
        for flat in sorted(random.choice(gradient.size, min(samples, gradient.size), replace=False)):
            index = tuple(map(int, np.unravel_index(flat, gradient.shape)))
            step = rounding ** (1 / 3) * max(abs(float(given[number][index])), 0.1)
            (low, below), (high, above) = nudged(number, index, -step), nudged(number, index, step)
            has_moved = above != below
            estimate = weights[has_moved] @ (above - below)[has_moved] / (high - low)
            noise = 8 * rounding * np.abs(above[has_moved] if has_moved.any() else above).sum() / (high - low)
            if not abs(gradient[index] - estimate) <= tolerance * abs(estimate) + noise:
                raise AssertionError(
                    f"by element {index} of input {number}, the tape gives {gradient[index]:.9g} and differences give "
                    f"{estimate:.9g}; unless the function has a kink or a jump there, an adjoint or a cut path is wrong"
                )
    return True
