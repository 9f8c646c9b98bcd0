"""usage: embed_text.py INPUT OUTPUT.c NAME: writes a text file as a C string."""

import sys
from pathlib import Path

source, output, name = sys.argv[1:]
Path(output).write_text(f"const char {name}[] = {{{', '.join(map(str, Path(source).read_bytes()))}, 0}};\n")
