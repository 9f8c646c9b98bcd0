"""What a module was made from: enough to load it in another process, and to quote its source in a trap."""

import contextlib
import itertools
import os
import time
from typing import TYPE_CHECKING, Any

from . import _core
from ._errors import Error, Refused, Trap
from ._weak import WeakSet

if TYPE_CHECKING:
    from ._module import Function, Module
    from ._vm import VM

_SOURCE_EXTENSIONS = (".kasm", ".comp", ".glsl")
_MOST_CHARACTERS = 500


class Sources:
    """A module's source text, where it is still what the module was made from."""

    def __init__(self, handle: _core.Module, path: str | None, text: bytes | None) -> None:
        self.files, self.text = list(iter(map(handle.file, itertools.count()).__next__, None)), text
        self.folder, self.made_at = "", 0.0
        with contextlib.suppress(OSError):
            self.folder = os.getcwd()
            if text is not None or (path and path.endswith(_SOURCE_EXTENSIONS)):
                self.made_at = time.time()
            elif path:
                self.made_at = os.stat(path).st_mtime

    def line(self, file: str, number: int) -> str:
        lines = self._read(file).removeprefix(b"\xef\xbb\xbf").splitlines()
        text = lines[number - 1].decode(errors="replace") if 0 < number <= len(lines) else ""
        shown = "".join(c if c.isprintable() else " " if c.isspace() else "?" for c in text[: _MOST_CHARACTERS + 1])
        return shown if len(shown) <= _MOST_CHARACTERS else ""

    def _read(self, file: str) -> bytes:
        """A module names its own sources, so it is shown no file but a source."""
        if self.text is not None and file == self.files[0]:
            return self.text
        path = os.path.join(self.folder, file)
        with contextlib.suppress(OSError):
            if file.endswith(_SOURCE_EXTENSIONS) and os.path.isfile(path) and os.stat(path).st_mtime <= self.made_at:
                with open(path, "rb") as source:
                    return source.read()
        return b""


class Origin:
    """Shared by a module and its functions. It pickles as the module."""

    def __init__(self, vm: "VM", handle: _core.Module, name: bytes | None, device: str | None, sources: Sources) -> None:
        self.vm, self.name, self.device, self.sources = vm, name, device, sources
        self.function_names: set[str] = set()
        self._in_child: tuple[int, Module] | None = None
        # A forked child could not ask for it. A module past the limit on files says so when it is pickled.
        self._code: bytes | Exception
        try:
            self._code = b"".join(handle.write(False))
        except Error as error:
            self._code = error.with_traceback(None)
        _live.add(self)

    @property
    def code(self) -> bytes:
        if isinstance(self._code, Exception):
            raise self._code
        return self._code

    def __reduce__(self) -> tuple[Any, ...]:
        return _load, (self.vm, self.name, self.code, self.device, self.sources)

    def in_child(self) -> "Module":
        """The module, loaded again in this forked process."""
        if self._in_child is None or self._in_child[0] != os.getpid():
            self._in_child = os.getpid(), _load(*self.__reduce__()[1])
        return self._in_child[1]


def _load(vm: "VM", name: bytes | None, code: bytes, device: str | None, sources: Sources) -> "Module":
    return vm._load(name, code, (), (), device, lambda _: sources)


_live = WeakSet[Origin]()


def quote_source(error: Exception, called: "Function | None") -> None:
    """Adds a trap's source line. Queued work may be any module's, so those that fit must agree. errors.c calls this."""
    if not isinstance(error, Trap | Refused) or error.location is None or error.source_line:
        return
    at = error.location
    origins = [called._origin] if called else _live.items()
    fitting = [each for each in origins if error.function in each.function_names]
    lines = {each.sources.line(at.file, at.line) for each in fitting if at.file in each.sources.files}
    if len(lines) == 1 and (line := lines.pop()):
        first, newline, rest = error.args[0].partition("\n")
        caret = f"\n    {'^':>{at.column}}" if at.column else ""
        error.source_line = line
        error.args = (f"{first}\n    {line}{caret}{newline}{rest}",)
