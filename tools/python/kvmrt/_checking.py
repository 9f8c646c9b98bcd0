"""Checking the calls in a `with` block for races and NaNs, or against other devices."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

from . import _core
from ._module import Device
from ._vm import _device_name

_CHECKS = {"races": 1, "nan": 2}  # kvm_check


class Mode(NamedTuple):
    """mode.c reads this at each call."""

    checks: int = 0
    device: str | None = None  # in place of the call's own
    comparer: Callable[..., Any] | None = None  # makes the call, given the Function and its arguments


def current_mode() -> Mode:
    return Mode(*_core.call_mode.get(()))


@contextlib.contextmanager
def in_mode(mode: Mode) -> Iterator[None]:
    token = _core.call_mode.set(mode)
    try:
        yield
    finally:
        _core.call_mode.reset(token)


@contextlib.contextmanager
def check(*checks: Literal["races", "nan"]) -> Iterator[None]:
    """Runs this thread's calls on the CPU, and raises a Trap at a race, or at a NaN that is stored or made an integer.

    `check("races")` and `check("nan")` take one alone. No call is queued, so each raises its own finding.
    """
    for name in checks:
        if not isinstance(name, str) or name not in _CHECKS:
            raise ValueError(f"check() takes 'races' or 'nan', or nothing for both, not {name!r:.60}")
    with in_mode(current_mode()._replace(checks=sum(_CHECKS[name] for name in set(checks or _CHECKS)))):
        yield


@contextlib.contextmanager
def compare(*devices: str | Device) -> Iterator[list[str]]:
    """Repeats each of this thread's calls on other devices, and raises Mismatch at the first difference.

    They are both tiers of the CPU, and those that are named; or else every present one. It gives a list that
    gains the name of each device that has agreed.
    """
    from ._comparison import Comparison

    comparison = Comparison([name for name in map(_device_name, devices) if name])
    with in_mode(current_mode()._replace(comparer=comparison.call)):
        yield comparison.agreed
