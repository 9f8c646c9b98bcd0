"""usage: embed.py OUTPUT.c FILE.kasm...: writes the library's sources as the C array asm_library_files."""

import sys
from pathlib import Path


def entry(path: Path) -> str:
    text = ", ".join(str(byte) for byte in path.read_text(encoding="ascii").encode())
    return f'    {{"std/{path.name}", (const char[]){{{text}, 0}}}},\n'


def main() -> None:
    entries = "".join(entry(Path(name)) for name in sys.argv[2:])
    Path(sys.argv[1]).write_text(
        f'#include "assembler/library.h"\n\nconst asm_library_file asm_library_files[] = {{\n{entries}    {{0}},\n}};\n'
    )


if __name__ == "__main__":
    main()
