"""A case under construction: its source and what it must print."""

import contextlib
import random
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from ..model.types import BOOL, U32, Type, Value

COMPONENTS = "xyzw"


def type_name(type_: Type, size: int) -> str:
    return type_.name if size == 1 else f"{type_}x{size}"


def fields(count: int) -> str:
    return " ".join(["{}"] * count)


class Script:
    def __init__(self, name: str, purpose: str) -> None:
        self.name = name
        self.random = random.Random(name)
        self._comments = [f"; {line}" for line in textwrap.wrap(purpose, 110)]
        self._lines: list[str] = []
        self._depth = 0
        self._expected = 0
        self._subnormals: dict[Type, list[int]] = {}

    def add(self, *lines: str) -> None:
        self._lines += ["    " * self._depth + line for line in lines]

    @contextlib.contextmanager
    def block(self, opening: str) -> Iterator[None]:
        self.add(opening)
        self._depth += 1
        yield
        self._depth -= 1
        self.add("end")

    def print(self, *operands: str) -> None:
        self.add(f'print "{fields(len(operands))}", {", ".join(operands)}')

    def table(self, name: str, type_: Type, values: Sequence[Value], size: int = 1) -> None:
        """A table of bools is held as u32; `load` undoes that."""
        element = U32 if type_ is BOOL else type_
        literals = ", ".join(element.literal(int(value) if type_ is BOOL else value) for value in values)
        self.add(f"const {name}: {type_name(element, size)}[{len(values) // size}] = {literals}")

    def load(self, register: str, type_: Type, element: str) -> None:
        if type_ is BOOL:
            self.add(f"{register}_word = load {element}", f"{register} = ne {register}_word, 0")
        else:
            self.add(f"{register} = load {element}")

    def expect(self, *words: object) -> None:
        self._comments.append(f"; stdout: {' '.join(map(str, words))}")
        self._expected += 1

    def use_subnormals(self, type_: Type) -> None:
        """Any of the output may depend on them, if the type has any."""
        if type_.is_float:
            self._subnormals[type_] = []

    def note_subnormals(self, operands: Iterable[tuple[Type, Value]], type_: Type, result: Value) -> None:
        """Marks the last expected line if it has one. The least normal result may have been rounded up from one."""
        found = [each for each, value in operands if each.is_subnormal(value)]
        if type_.is_float and 0 < abs(result) <= type_.smallest_normal:
            found.append(type_)
        for each in dict.fromkeys(found):
            self._subnormals.setdefault(each, []).append(self._expected)

    def expect_trap(self, causes: Sequence[object], place: Sequence[str]) -> None:
        self._comments += ["; exit: 1", *(f"; error: {cause}" for cause in causes)]
        self._comments += [f"; stderr: {text}" for text in place]

    def text(self) -> str:
        marks = [" ".join(map(str, ["; subnormals:", type_, *lines])) for type_, lines in self._subnormals.items()]
        return "\n".join([*self._comments, *marks, "", *self._lines, ""])
