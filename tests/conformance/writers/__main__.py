"""Writes the model's cases into a folder, in place of any that it holds."""

import argparse
from pathlib import Path

from . import atomics, expressions, flow, groups, launches, memory, operations, printing, traps, vectors

WRITERS = (atomics, expressions, flow, groups, launches, memory, operations, printing, traps, vectors)
HEADING = "; Written by conformance.writers.\n"


def main() -> None:
    parser = argparse.ArgumentParser(prog="conformance.writers", description=__doc__)
    parser.add_argument("folder", type=Path)
    folder: Path = parser.parse_args().folder
    for stale in folder.glob("*/*.kasm"):
        if stale.read_bytes().startswith(HEADING.encode()):
            stale.unlink()
    for writer in WRITERS:
        for script in writer.cases():
            path = folder / f"{script.name}.kasm"
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("x", encoding="utf-8") as file:
                file.write(HEADING + script.text())
    folder.touch()  # its time tells the build system that the cases are fresh


if __name__ == "__main__":
    main()
