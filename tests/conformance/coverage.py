"""Names each opcode that no case uses. A refused case uses none: nothing in it runs."""

import argparse
import re
import sys
from pathlib import Path

from .case import decode, find_files

REFUSED = re.compile(r"^; exit: 2\b", re.MULTILINE)
OPCODE = re.compile(r'^KVM_OP\((\w+),\s*\w+,\s*"([^"]*)"', re.MULTILINE)
COMMENT_OR_TEXT = re.compile(r'"(?:\\.|[^"\\\n])*"|;.*')


def mnemonics(line: str) -> set[str]:
    """What one line of source uses, as the table spells it. A lone word after `=` is a copied register."""
    _, assigns, instruction = line.rpartition("=")
    words = instruction.split()
    if not words:
        return set()
    if words[0] == "fill" and "[" in instruction.partition(",")[0]:
        return {"fill", "row"}
    if words[0] == "launch":
        return set(instruction.rpartition(")")[2].split()[:1])
    if words[:2] == ["else", "if"]:
        return {"else if", "then"}
    if assigns and len(words) == 1 and not words[0].startswith("warp."):
        return {""}
    return {words[0].partition(".")[0] if words[0].startswith(("to.", "bits.")) else words[0]}


def unused_opcodes(table: str, sources: list[Path]) -> list[str]:
    opcodes = OPCODE.findall(table)
    if not opcodes:
        raise ValueError("the table has no opcodes")
    lines = set()
    for path in sources:
        text = decode(path.read_bytes())
        if not REFUSED.search(text):
            lines |= set(COMMENT_OR_TEXT.sub("", text).splitlines())
    used = {mnemonic for line in lines for mnemonic in mnemonics(line)}
    return [name for name, mnemonic in opcodes if mnemonic not in used]


def main() -> int:
    parser = argparse.ArgumentParser(prog="conformance.coverage", description=__doc__)
    parser.add_argument("table", type=Path, help="ops.def")
    parser.add_argument("paths", nargs="+", type=Path, help="cases, or folders of them")
    options = parser.parse_args()
    sources = [path for place in options.paths for path in find_files(place)]
    unused = unused_opcodes(options.table.read_text(encoding="utf-8"), sources)
    print(f"no case uses {', '.join(unused)}" if unused else "every opcode has a case")
    return 1 if unused else 0


if __name__ == "__main__":
    sys.exit(main())
