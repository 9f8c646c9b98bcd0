"""What a kernel reads from Python as it is translated, and a quick test that none of it has changed since."""

import builtins
import types
from collections.abc import Callable
from typing import Any

from .._detours import is_from_tape
from .._doubts import leaves
from ._values import is_numpy_array, is_numpy_scalar

# Their attributes are taken not to change, so that `k.sqrt` and `np.pi` cost a call nothing.
_STABLE_PACKAGES = {"kvmrt", "math", "numpy"}


def _is_same(a: Any, b: Any) -> bool:
    """Whether two objects are the same constant. `==` would confuse 1 with 1.0, and 0.0 with -0.0."""
    if a is b:
        return True
    if type(a) is not type(b) or is_from_tape(a):
        return False
    if isinstance(a, tuple):
        return len(a) == len(b) and all(map(_is_same, a, b))
    if is_numpy_scalar(a):
        return bool(a.tobytes() == b.tobytes())
    return a.hex() == b.hex() if isinstance(a, float) else isinstance(a, int | str) and a == b


class Captures:
    """The test is one Python expression. Objects and keys reach it as variables, never as text."""

    def __init__(self) -> None:
        self._variables: dict[str, Any] = {"same": _is_same}
        self._conditions: dict[str, None] = {}

    def global_name(self, function: types.FunctionType, name: str) -> Any:
        """Raises KeyError if the function can see no such name."""
        code = function.__code__
        if function.__closure__ and name in code.co_freevars:
            try:
                return self.attribute(function.__closure__[code.co_freevars.index(name)], "cell_contents")
            except ValueError:
                raise KeyError(name) from None
        if name in function.__globals__:
            return self.item(function.__globals__, name)
        self._conditions[f"{self._variable(name)} not in {self._variable(function.__globals__)}"] = None
        return vars(builtins)[name]

    def attribute(self, owner: Any, name: str) -> Any:
        """`name` is an identifier. A view of a NumPy array is watched where its contents are read."""
        value = getattr(owner, name)
        if isinstance(owner, types.ModuleType):
            is_stable = owner.__name__.partition(".")[0] in _STABLE_PACKAGES
        elif is_numpy_array(owner):
            is_stable = is_numpy_array(value)
        else:
            is_stable = type(owner).__module__.partition(".")[0] == "kvmrt"
        if not is_stable:
            self._expect(f"{self._variable(owner)}.{name}", value)
        return value

    def item(self, owner: Any, key: Any) -> Any:
        value = owner[key]
        is_view = is_numpy_array(owner) and is_numpy_array(value)
        if is_view and is_numpy_array(key):  # which gives a copy
            self.contents(owner)
            self.contents(key)
        if not is_view and not isinstance(owner, tuple):
            self._expect(f"{self._variable(owner)}[{self._variable(key)}]", value)
        return value

    def contents(self, sequence: Any) -> Any:
        """A list or a NumPy array can change in place."""
        name = self._variable(sequence)
        if is_numpy_array(sequence):
            state = sequence.shape, sequence.dtype, sequence.tobytes()
            self._conditions[f"({name}.shape, {name}.dtype, {name}.tobytes()) == {self._variable(state)}"] = None
        elif isinstance(sequence, list):
            self._expect(f"tuple({name})", tuple(sequence))
        return sequence

    def test(self) -> Callable[[], bool]:
        """It may raise, as when a name has been deleted."""
        test: Callable[[], bool] = eval(f"lambda: {' and '.join(self._conditions) or True}", self._variables)
        return test

    def list_from_tapes(self) -> list[Any]:
        return [each for each in leaves(list(self._variables.values())) if is_from_tape(each)]

    def _variable(self, value: object) -> str:
        name = f"v{id(value):x}"
        self._variables[name] = value
        return name

    def _expect(self, read: str, value: object) -> None:
        old = self._variable(value)
        self._conditions[f"({read} is {old} or same({read}, {old}))"] = None
