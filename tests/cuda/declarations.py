"""Holds the executor's declarations of the driver to the toolkit's headers, and to its stub library's symbols."""

import ctypes
import re
import shutil
import subprocess
import sys
from pathlib import Path

from conformance.machine import SKIPPED

DRIVER = Path(__file__).resolve().parents[2] / "exec_cuda/driver"
# A later header turns these names into newer symbols; cudaTypedefs.h still has the types of the first ones.
FIRST_VERSIONS = {"cuEventElapsedTime": "PFN_cuEventElapsedTime_v2000"}

CHECKS = """
#include <cuda.h>
#include <cudaTypedefs.h>
#define SAME(a, b) _Static_assert(__builtin_types_compatible_p(a, b), #a)
#define CUDA_CONSTANT(name, value) _Static_assert(name == (value), #name);
#include "constants.def"
"""


def checks(symbols: list[tuple[str, str, str]]) -> str:
    lines = [CHECKS]
    for kind, names in re.findall(r"^typedef (.*?[ *])(CU\w+(?:,\s+CU\w+)*);", read("api.h"), re.MULTILINE):
        lines += [f"SAME({name}, {kind});" for name in re.split(r",\s+", names)]
    for name, symbol, parameters in symbols:
        if name in FIRST_VERSIONS:
            lines.append(f"SAME({FIRST_VERSIONS[name]}, CUresult (*){parameters});")
        else:
            lines.append(f"SAME(__typeof__({symbol}), CUresult {parameters});")
            # The header's name stands for the symbol that we ask for.
            lines.append(f"enum {{ is_{symbol} }}; enum {{ checked_{name} = JOIN(is_, {name}) }};")
    return "#define PASTE(a, b) a##b\n#define JOIN(a, b) PASTE(a, b)\n" + "\n".join(lines) + "\n"


def read(name: str) -> str:
    return (DRIVER / name).read_text(encoding="utf-8")


def main() -> int:
    toolkit = Path(shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc").resolve().parents[1]
    if not (toolkit / "include/cuda.h").exists():
        print(f"there is no {toolkit}/include/cuda.h")
        return SKIPPED
    symbols = re.findall(r"^CUDA_FUNCTION\((\w+), +(\w+), +(\(.*\))\)$", read("functions.def"), re.MULTILINE)
    source = checks(symbols)
    assert len(symbols) == read("functions.def").count("\nCUDA_FUNCTION"), "a function was not read"
    assert "SAME(CUresult," in source and "SAME(CUfunction," in source, "a type was not read"
    command = ["cc", "-fsyntax-only", "-xc", "-", "-I", toolkit / "include", "-I", DRIVER]
    if subprocess.run(command, input=source, text=True, check=False).returncode:
        return 1
    for stub in toolkit.glob("lib*/stubs/libcuda.so"):
        if missing := [symbol for _, symbol, _ in symbols if not hasattr(ctypes.CDLL(str(stub)), symbol)]:
            print(f"{stub} lacks {missing}")
            return 1
    print(f"{len(symbols)} functions agree with {toolkit}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
