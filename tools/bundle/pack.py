"""Packs a folder that tests and measures kvmrt on a machine that has only a GPU driver."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterable
from pathlib import Path

import nvidia
from peers import BenchError, execute

ROOT = Path(__file__).resolve().parents[2]
MAX_BYTES = 40 << 20
PROGRAMS = [
    "tools/kvm",
    "tests/bundle/resident_kvm",
    "tools/bench/long_walks",
    "tests/bundle/cuda_twin",
    *(f"tools/bench/{peer}{driver}" for peer in ("", "cuda_") for driver in ("workloads", "overheads")),
]
SOURCES = [
    "examples", "tests/conformance", "tests/generator", "tests/gpu_model/cases", "tests/stopping",
    "tools/bench", "tools/bundle",
]  # fmt: skip
# The GPU's driver needs the machine's own C library.
C_LIBRARY = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|util|gcc_s))\.so.*")
UNUSED_MODULES = [
    "__pycache__", "asyncio", "config-*", "dist-packages", "distutils", "email", "ensurepip", "idlelib", "lib2to3",
    "lib-dynload", "pydoc_data", "site-packages", "sitecustomize.py", "test", "tkinter", "turtledemo", "venv", "xml",
]  # fmt: skip
EXTENSIONS = ["_contextvars", "_decimal", "_json", "_multiprocessing", "_queue", "_typing"]


def copy(source: Path, target: Path) -> Path:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, target)
    return target


def libraries_of(programs: Iterable[Path]) -> set[Path]:
    return {Path(path) for program in programs for path in re.findall(r"(/.*) \(0x", execute(["ldd", program]))}


def copy_python(bundle: Path) -> None:
    library = Path(sysconfig.get_path("stdlib"))
    target = bundle / "python/lib" / library.name
    shutil.copytree(library, target, ignore=shutil.ignore_patterns(*UNUSED_MODULES))
    extensions = [path for name in EXTENSIONS for path in library.glob(f"lib-dynload/{name}.*")]
    for path in extensions:
        copy(path, target / "lib-dynload" / path.name)
    for path in libraries_of([Path(sys.executable), *extensions]):
        copy(path, bundle / "python/system" / path.name)
    copy(Path(sys.executable), bundle / "python/system/python3")
    copy(ROOT / "tools/bundle/python3", bundle / "python/bin/python3")


def copy_vulkan_loader(bundle: Path) -> None:
    """A container often has a driver and no loader."""
    loader = Path(execute(["cc", "-print-file-name=libvulkan.so.1"]).strip())
    if loader.is_absolute():
        copy(loader, bundle / "lib/fallback" / loader.name)


def pack(build: Path, bundle: Path) -> None:
    execute(["ninja", "-C", build, *PROGRAMS, "tests/conformance/written"])
    shutil.rmtree(bundle, ignore_errors=True)
    for folder in SOURCES:
        shutil.copytree(ROOT / folder, bundle / folder, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.make_archive(str(bundle / "tests/written"), "gztar", build / "tests/conformance/written")
    for program in PROGRAMS:
        copy(build / program, bundle / program)
    for library in libraries_of(build / program for program in PROGRAMS):
        if not C_LIBRARY.fullmatch(library.name):
            copy(library, bundle / "lib" / library.name)
    copy_python(bundle)
    copy_vulkan_loader(bundle)
    nvidia.build_image(bundle / "tools/bench/kernels.fatbin")
    nvidia.build_image(bundle / "tools/bench/twins.fatbin", "compiled/twins.cu")
    (bundle / "tools/bundle/check").rename(bundle / "check")
    described = subprocess.run(
        ["git", "describe", "--always", "--dirty"], cwd=ROOT, capture_output=True, text=True, check=False
    )
    (bundle / "revision").write_text(described.stdout or "unknown\n", encoding="utf-8")


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bundle", description=__doc__)
    parser.add_argument("--build", type=Path, required=True, metavar="DIR", help="kvmrt's Meson build folder")
    build = parser.parse_args().build.resolve()
    bundle = build.parent / "bundle"
    try:
        pack(build, bundle)
    except (BenchError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    size = sum(path.stat().st_size for path in bundle.rglob("*") if path.is_file())
    print(f"{os.path.relpath(bundle)}: {size / (1 << 20):.1f} MiB; copy it to the machine, and run its ./check")
    if size > MAX_BYTES:
        print(f"error: that is over the limit of {MAX_BYTES >> 20} MiB", file=sys.stderr)
    return int(size > MAX_BYTES)


if __name__ == "__main__":
    sys.exit(main())
