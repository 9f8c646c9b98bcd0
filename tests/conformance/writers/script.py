"""A case under construction: its source and what it must print."""

import contextlib
import random
import textwrap
from collections.abc import Iterator, Sequence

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

    def expect_trap(self, causes: Sequence[object], place: Sequence[str]) -> None:
        self._comments += ["; exit: 1", *(f"; error: {cause}" for cause in causes)]
        self._comments += [f"; stderr: {text}" for text in place]

    def text(self) -> str:
        return "\n".join([*self._comments, "", *self._lines, ""])
