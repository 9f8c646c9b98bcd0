"""Compiles PTX with ptxas, and reads the result back with nvdisasm."""

import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

# Where each generation finds a kernel's arguments in its constant bank.
ARGUMENTS_AT = {"sm_75": 0x160, "sm_90": 0x210, "sm_120": 0x380}
LINE = re.compile(r"\s+/\*[0-9a-f]+\*/\s+((?:@(\S+) +)?([\w.]+) *(.*?)) *;\s+/\* 0x([0-9a-f]{8})")
ZERO_OFFSET = re.compile(r"\]\[U?RZ\]")
BANK = re.compile(r"\.nv\.constant([23])\b")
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
    banks: dict[int, bytes] = field(default_factory=dict)  # the compiler's constants, and the module's own


def missing_tool() -> str | None:
    return next((tool for tool in ("ptxas", "nvdisasm") if not shutil.which(tool)), None)


def compile_ptx(ptx: str, architecture: str) -> Listing:
    with tempfile.TemporaryDirectory() as scratch:
        cubin = Path(scratch, "kernel.cubin")
        subprocess.run(["ptxas", f"-arch={architecture}", "-o", cubin, "-"], input=ptx, text=True, check=True)
        return parse(subprocess.check_output(["nvdisasm", "-hex", "-ndf", cubin], text=True), architecture)


def read_constants(lines: list[str]) -> bytes:
    data = bytearray()
    for line in lines:
        if found := DATA.match(line):
            for number in found[2].split(","):
                data += int(number, 16).to_bytes(DATA_SIZES[found[1]], "little")
        elif found := ZEROS.match(line):
            data += bytes(int(found[1]))
    return bytes(data)


def read_code(lines: list[str], listing: Listing) -> None:
    for line in lines:
        if line.endswith(":"):
            listing.labels[line[:-1]] = len(listing.instructions)
        elif found := LINE.match(ZERO_OFFSET.sub("][0x0]", line)):
            whole, guard, name, operands, immediate = found.groups()
            op, *modifiers = name.split(".")
            words = [word.strip() for word in operands.split(",")]
            listing.instructions.append(Instruction(whole, guard, op, modifiers, words, int(immediate, 16)))


def parse(text: str, architecture: str) -> Listing:
    listing = Listing(architecture)
    for section in text.replace(".reuse", "").split("\t.section\t"):
        if bank := BANK.match(section):
            listing.banks[int(bank[1])] = read_constants(section.splitlines())
        elif section.startswith(".text"):
            read_code(section.splitlines(), listing)
    return listing
