"""Reads the expectations in a case's comments, and judges a run against them."""

import difflib
import itertools
import re
import shlex
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

DIRECTIVE = re.compile(r"\s*; (stdout|stderr|error|exit|args|module|subnormals):(?: (.*))?")
HEAVY = re.compile(r"\s*; heavy\s*")
ERROR_MARK = re.compile(r".*; <- error\s*")
# What was probably meant as a directive: a lower-case word and a colon, a lone word, or an arrow.
LABEL = re.compile(r"\s*;\s*([a-z_-]+):(?:\s.*)?")
FIRST_WORD = re.compile(r"\s*;+\s*(\w+)\s*(:.*|[-\d].*)?")
ARROW = re.compile(r'[^"]*(?:"[^"]*"[^"]*)*;\s*<-.*')
WORDS = ("stdout", "stderr", "error", "exit", "args", "module", "subnormals", "heavy")

# A sanitizer's exit status is the same as a trap's.
SANITIZER_REPORT = re.compile(r"(?:ERROR|WARNING): \w+Sanitizer|: runtime error: ")
MESSAGE = re.compile(r"^\S.*?error: (.*)", re.MULTILINE)
SHOWN_DIFFERENCES = 5


class BadCase(Exception):
    """The file's comments are not a valid set of expectations."""


@dataclass(frozen=True)
class Outcome:
    status: int
    stdout: str
    stderr: str


@dataclass
class Case:
    path: Path
    stdout: list[str] = field(default_factory=list)
    stderr: list[str] = field(default_factory=list)
    messages: list[str] = field(default_factory=list)
    error_lines: list[int] = field(default_factory=list)
    status: int | None = None
    args: list[str] = field(default_factory=list)
    module: Path | None = None  # runs in place of the source
    heavy: bool = False
    # By float type: the lines of output, from 1, that depend on subnormals. None at all means the whole case.
    subnormals: dict[str, list[int]] = field(default_factory=dict)

    @property
    def expects_something(self) -> bool:
        return bool(self.stdout or self.stderr or self.messages or self.error_lines) or self.status is not None

    def faults(self, outcome: Outcome, excused: Collection[int] = ()) -> list[str]:
        """Every way in which the outcome falls short; none if it passes. Excused lines may hold anything."""
        found = []
        if outcome.status != (self.status or 0):
            found.append(f"exit status {outcome.status}, expected {self.status or 0}")
        found += differences("".join(line + "\n" for line in self.stdout), outcome.stdout, excused)
        places = [f"{self.path.name}:{line}:" for line in self.error_lines]
        found += [f"standard error lacks {text!r}" for text in self.stderr + places if text not in outcome.stderr]
        said = "\n".join(MESSAGE.findall(outcome.stderr))
        found += [f"no error message holds {text!r}" for text in self.messages if text not in said]
        if SANITIZER_REPORT.search(outcome.stderr):
            found.append("a sanitizer reported a fault")
        return found


def decode(data: bytes) -> str:
    return data.decode("utf-8", "backslashreplace")


def differences(expected: str, actual: str, excused: Collection[int] = ()) -> list[str]:
    if expected == actual:
        return []
    pairs = itertools.zip_longest(re.findall(r".*\n|.+", expected), re.findall(r".*\n|.+", actual))
    found = [
        f"output line {number}: expected {want!r}, got {got!r}"
        for number, (want, got) in enumerate(pairs, 1)
        if want != got and not (number in excused and want and got)
    ]
    if len(found) > SHOWN_DIFFERENCES:
        found[SHOWN_DIFFERENCES:] = [f"and {len(found) - SHOWN_DIFFERENCES} more lines differ"]
    return found


def resembles_directive(line: str) -> bool:
    if ";" not in line:
        return False
    if LABEL.fullmatch(line) or ("<-" in line and ARROW.fullmatch(line)):
        return True
    word = FIRST_WORD.fullmatch(line)
    return bool(word and difflib.get_close_matches(word[1].lower(), WORDS, cutoff=0.75))


def apply_directive(case: Case, name: str, text: str) -> None:
    if name == "stdout":
        case.stdout.append(text)
    elif not text.strip():
        raise ValueError(f"'{name}' needs a value")
    elif name == "stderr":
        case.stderr.append(text)
    elif name == "error":
        case.messages.append(text)
    elif name == "args":
        case.args += shlex.split(text)
    elif name == "module":
        case.module = case.path.parent / text
    elif name == "subnormals":
        type_, *lines = text.split()
        if type_ not in ("f32", "f64"):
            raise ValueError("'subnormals' takes f32 or f64")
        case.subnormals.setdefault(type_, []).extend(map(int, lines))
    elif case.status is None:
        case.status = int(text)
    else:
        raise ValueError("a second 'exit'")


def read_case(path: Path) -> Case:
    case = Case(path)
    for number, raw in enumerate(decode(path.read_bytes()).removeprefix("\ufeff").split("\n"), 1):
        line = raw.removesuffix("\r")
        if ";" not in line:
            continue
        if directive := DIRECTIVE.fullmatch(line):
            try:
                apply_directive(case, directive[1], directive[2] or "")
            except ValueError as error:
                raise BadCase(f"line {number}: {error}") from error
        elif HEAVY.fullmatch(line):
            case.heavy = True
        elif ERROR_MARK.fullmatch(line):
            case.error_lines.append(number)
        elif resembles_directive(line):
            raise BadCase(f"line {number}: unknown directive {line.strip()!r}")
    return case


def find_files(place: Path) -> list[Path]:
    """The cases at or below a path. A folder named `include` holds their parts, not cases."""
    if not place.is_dir():
        return [place]
    return sorted(path for path in place.rglob("*.kasm") if "include" not in path.relative_to(place).parts)
