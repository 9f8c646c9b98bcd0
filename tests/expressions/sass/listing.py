"""Compiles PTX with ptxas, and reads the result back with nvdisasm."""

import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

# Where each generation finds a kernel's arguments in its constant bank.
ARGUMENTS_AT = {"sm_75": 0x160, "sm_90": 0x210, "sm_120": 0x380}
DATA_BANK = 2
LINE = re.compile(r"\s+/\*[0-9a-f]+\*/\s+((?:@(\S+) +)?([\w.]+) *(.*?)) *;\s+/\* 0x([0-9a-f]{8})")
SYMBOL = re.compile(r"c\[`\(+([\w.$]+)(?: \+ (\w+))?\)+\]")
ZEROS = re.compile(r"\s+\.zero\s+(\d+)")
DATA = re.compile(r"\s+/\*[0-9a-f]+\*/\s+\.(byte|short|word|dword)\s+(.*)")
DATA_SIZES = {"byte": 1, "short": 2, "word": 4, "dword": 8}


@dataclass(frozen=True)
class Instruction:
    text: str
    guard: str | None
    op: str
    modifiers: list[str]
    operands: list[str]
    immediate: int  # from the encoding, since the text of a float drops a NaN's bits


@dataclass
class Listing:
    architecture: str
    instructions: list[Instruction] = field(default_factory=list)
    labels: dict[str, int] = field(default_factory=dict)
    constants: bytearray = field(default_factory=bytearray)  # the module's own, which operands find in DATA_BANK


def missing_tool() -> str | None:
    return next((tool for tool in ("ptxas", "nvdisasm") if not shutil.which(tool)), None)


def compile_ptx(ptx: str, architecture: str) -> Listing:
    with tempfile.TemporaryDirectory() as scratch:
        cubin = Path(scratch, "kernel.cubin")
        subprocess.run(["ptxas", "-c", f"-arch={architecture}", "-o", cubin, "-"], input=ptx, text=True, check=True)
        return parse(subprocess.check_output(["nvdisasm", "-hex", "-ndf", cubin], text=True), architecture)


def read_constants(lines: list[str], data: bytearray, symbols: dict[str, int]) -> None:
    for line in lines:
        if line.endswith(":"):
            symbols[line[:-1]] = len(data)
        elif found := DATA.match(line):
            for number in found[2].split(","):
                data += int(number, 16).to_bytes(DATA_SIZES[found[1]], "little")
        elif found := ZEROS.match(line):
            data += bytes(int(found[1]))


def read_code(lines: list[str], listing: Listing, symbols: dict[str, int]) -> None:
    def place(found: re.Match[str]) -> str:
        return f"c[{DATA_BANK}][{symbols[found[1]] + int(found[2] or '0', 0)}]"

    for line in lines:
        if line.endswith(":"):
            listing.labels[line[:-1]] = len(listing.instructions)
        elif found := LINE.match(SYMBOL.sub(place, line)):
            whole, guard, name, operands, immediate = found.groups()
            op, *modifiers = name.split(".")
            words = [word.strip() for word in operands.split(",")]
            listing.instructions.append(Instruction(whole, guard, op, modifiers, words, int(immediate, 16)))


def parse(text: str, architecture: str) -> Listing:
    listing = Listing(architecture)
    symbols: dict[str, int] = {}
    sections = text.replace(".reuse", "").split("\t.section\t")
    for section in sections:
        if section.startswith((".nv.constant2", ".nv.constant3")):
            read_constants(section.splitlines(), listing.constants, symbols)
    for section in sections:
        if section.startswith(".text"):
            read_code(section.splitlines(), listing, symbols)
    return listing
