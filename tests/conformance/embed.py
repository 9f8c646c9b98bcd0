"""Writes the cases of `kvm selftest` as C: each quick one that runs a kernel, and a few of the model's."""

import argparse
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .case import Case, find_files, read_case
from .writers import operations

HERE = Path(__file__).resolve().parent
# What drivers most often get wrong.
EXACT = (
    "div_f32 div_f64 sqrt_f32 sqrt_f64 fma_f32 round_f32 to.f32_u64 to.f32_f64 to.i32_f32 pack.f16_f32 "
    "div_i32 mulhi_u64"
)
APPROXIMATE = "exp_f32 log_f32 sin_f32 sin_f64"
PLAIN_MAIN = re.compile(r"^host main\(\)\s*(;.*)?$", re.MULTILINE)
LAUNCH = re.compile(r"^\s*launch\b", re.MULTILINE)
INCLUDE = re.compile(r"^\s*include\b", re.MULTILINE)
COMMENT = re.compile(r"\s*;(?!@)")  # `;@` lines give a generated source's origins.


def is_suitable(case: Case) -> bool:
    text = case.path.read_text(encoding="utf-8")
    runs = case.status in (None, 0, 1) and not case.heavy and not case.args
    return runs and bool(PLAIN_MAIN.search(text) and LAUNCH.search(text)) and not INCLUDE.search(text)


def write_model_cases(folder: Path) -> Iterator[Path]:
    exact = (*operations.unary_operations(), *operations.binary_operations(), *operations.ternary_operations())
    for names, write, known in (
        (EXACT, operations.exact_case, exact),
        (APPROXIMATE, operations.approximate_case, operations.math_operations()),
    ):
        by_name = {f"{operation.op}_{operation.type}": operation for operation in known}
        for script in (write(by_name[name]) for name in names.split()):
            path = folder / f"{script.name}.kasm"
            path.parent.mkdir(exist_ok=True)
            path.write_text(script.text(), encoding="utf-8")
            yield path


def literal(text: str) -> str:
    plain = set(range(0x20, 0x7F)) - set(b'"\\?')
    return '"' + "".join(chr(byte) if byte in plain else f"\\{byte:03o}" for byte in text.encode()) + '"'


def initializer(case: Case) -> str:
    text = case.path.read_bytes().decode()
    source = "\n".join("" if COMMENT.match(line) else line for line in text.split("\n"))
    places = [f"{case.path.name}:{line}:" for line in case.error_lines]
    error_texts = [*map(literal, case.stderr + case.messages + places), "NULL"]
    fields = {
        "name": literal(f"{case.path.parent.name}/{case.path.name}"),
        "source": literal(source),
        "output": literal("".join(line + "\n" for line in case.stdout)),
        "fails": int(bool(case.status)),
        "has_subnormals": int(bool(case.subnormals)),
        "error_texts": f"(const char *const[]){{{', '.join(error_texts)}}}",
    }
    return "    {" + ",\n     ".join(f".{name} = {value}" for name, value in fields.items()) + "},\n"


def main() -> None:
    parser = argparse.ArgumentParser(prog="conformance.embed", description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("depfile", type=Path)
    paths = parser.parse_args()
    files = find_files(HERE)
    with tempfile.TemporaryDirectory() as folder:
        cases = [*filter(is_suitable, map(read_case, files)), *map(read_case, write_model_cases(Path(folder)))]
        paths.output.write_text(
            '/* Written by conformance.embed. */\n#include "tools/kvm/selftest.h"\n\n'
            f"const selftest_case selftest_cases[] = {{\n{''.join(map(initializer, cases))}}};\n"
            f"const size_t selftest_case_count = {len(cases)};\n"
        )
    modules = [module.__file__ for name, module in sys.modules.items() if name.startswith("conformance.")]
    # A folder's time shows that a case has been added.
    inputs = sorted({*map(str, [__file__, *modules, *files, *(file.parent for file in files)])})
    paths.depfile.write_text(f"{paths.output}: " + " ".join(name.replace(" ", "\\ ") for name in inputs) + "\n")


if __name__ == "__main__":
    main()
