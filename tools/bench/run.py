"""Compares kvmrt with C, ISPC, PoCL and Taichi in one run. A wrong answer from any of them ends it."""

import argparse
import json
import math
import os
import platform
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import nvidia
from differentiation import GRADIENT_ROWS, measure_gradients
from embedding import CALLS, SIZES, measure_calls, measure_size
from exact_sums import SUM_ROWS, measure_sums
from first_step import FIRST_STEP_ROWS, measure_first_step
from gpu_code import RADV_ROWS, SASS_ROWS, measure_radv, measure_sass
from imported import IMPORTED_ROWS, measure_imported
from long_kernels import LONG_ROWS, measure_long_kernels
from means import geometric_means, headline_rows
from ordinary_kernels import FURTHER_ROWS, ORDINARY_ROWS, measure_ordinary
from peers import FAMILIES, Bench, BenchError, cpu_fact, note
from race_checks import RACE_MEMORY_ROWS, RACE_ROWS, measure_race_memory, measure_races
from scaling import CHECK_ROWS, THREAD_ROWS, measure_checks, measure_threads
from sections import OVERHEADS, WORKLOADS, Row, measure_overheads, measure_workloads
from smoke import SMOKE_ROWS, measure_smoke
from vulkan import RUN_ROWS, TRANSLATION_ROWS, measure_runs, measure_translation

SECTIONS = {
    "workloads": (WORKLOADS, measure_workloads),
    "ordinary": (ORDINARY_ROWS, measure_ordinary),
    "further": (FURTHER_ROWS, measure_ordinary),
    "checks": (CHECK_ROWS, measure_checks),
    "threads": (THREAD_ROWS, measure_threads),
    "glsl": (IMPORTED_ROWS, measure_imported),
    "overheads": (tuple(OVERHEADS), measure_overheads),
    "python": (tuple(CALLS), measure_calls),
    "first_step": (FIRST_STEP_ROWS, measure_first_step),
    "smoke": (tuple(SMOKE_ROWS), measure_smoke),
    "gradients": (tuple(GRADIENT_ROWS), measure_gradients),
    "sums": (tuple(SUM_ROWS), measure_sums),
    "size": (SIZES, measure_size),
    "cuda": (tuple(nvidia.ROWS), nvidia.measure_cuda),
    "sass": (SASS_ROWS, measure_sass),
    "radv": (RADV_ROWS, measure_radv),
    "vulkan": (RUN_ROWS, measure_runs),
    "spirv": (TRANSLATION_ROWS, measure_translation),
    "races": (RACE_ROWS, measure_races),
    "races_memory": (RACE_MEMORY_ROWS, measure_race_memory),
    "long": (tuple(LONG_ROWS), measure_long_kernels),
}
# A software device takes many minutes over these, so they run only when named.
SLOW_SECTIONS = {"vulkan"}
AVERAGED = {"sass", "radv", "workloads", "ordinary", "further", "checks", "threads", "glsl", "vulkan", "spirv"}


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive integer")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    meanings = "".join(f"\n  {name:15}{overhead.meaning}" for name, overhead in OVERHEADS.items())
    meanings += "\n\npython:" + "".join(f"\n  {name:15}{meaning}" for name, meaning in CALLS.items())
    meanings += "\n\nsize:\n  library_size   libkvmrt.so, stripped"
    meanings += "\n\ncuda:" + "".join(f"\n  {name:15}{meaning}" for name, meaning in nvidia.ROWS.items())
    meanings += "\n\nlong:" + "".join(f"\n  {name:15}{meaning}" for name, meaning in LONG_ROWS.items())
    meanings += "\n\ngradients:" + "".join(f"\n  {name:15}{meaning}" for name, meaning in GRADIENT_ROWS.items())
    meanings += "\n\nsums:" + "".join(f"\n  {name:15}{meaning}" for name, meaning in SUM_ROWS.items())
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description=__doc__,
        epilog=f"workloads:\n  {' '.join(WORKLOADS)}\n\noverheads:{meanings}\n\n"
        f"ordinary: kernels written as for a GPU, beside C, ISPC, OpenBLAS and NumPy; {' '.join(ORDINARY_ROWS)}\n"
        f"further: more of those, of other shapes; {' '.join(FURTHER_ROWS)}\n"
        "checks: each checks_WORKLOAD beside a build without bounds checks\n"
        f"threads: beside one thread alone; {' '.join(THREAD_ROWS)}\n"
        "glsl: each glsl_WORKLOAD but the walk, imported, beside its kasm twin and lavapipe\n"
        "first_step: from importing the package to the first step of examples/mpm.py, beside Taichi and Warp\n"
        f"smoke: with hand-written adjoints, beside Taichi; {' '.join(SMOKE_ROWS)}\n"
        "sass, radv: the instructions of a trip of each hot loop, from ptxas beside CUDA C and from RADV beside GLSL\n"
        "vulkan (only when named): each vulkan_WORKLOAD, fast and exact, beside hand-written GLSL\n"
        f"races: kvm --check beside oclgrind --data-races; {' '.join(RACE_ROWS)}\n"
        "races_memory: the peak memory of a check, beside that with a hundredth of the accesses\n"
        "spirv: the time to translate each spirv_WORKLOAD, beside shaderc\n\n"
        "ISPC is found through $ISPC or the PATH, Taichi through $TAICHI_PYTHON, and Warp through $WARP_PYTHON.\n"
        "$NUMPY_PYTHON has NumPy 2 from a wheel. An absent peer is named and skipped. The histogram is in no mean.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="a section below, or one of its rows (default: all)")
    add("--build", type=Path, required=True, metavar="DIR", help="kvmrt's Meson build folder")
    add("--device", action="append", help="a device of ours; may be repeated (default: cpu)")
    add("--peer", action="append", choices=[*FAMILIES, "nvcc", "none"], help="may be repeated (default: all)")
    add("--rounds", type=positive, default=5, metavar="N", help="how many to take the median of (default: 5)")
    add("--threads", type=positive, metavar="N", help="for every peer (default: one for each core)")
    add("--json", action="store_true", help="print JSON, with every round's figure")
    arguments = parser.parse_intermixed_args()
    known = [*SECTIONS, *(name for names, _ in SECTIONS.values() for name in names)]
    for name in arguments.names:
        if name not in known:
            parser.error(f"{name!r} is none of: {' '.join(known)}")
    return arguments


def figure(value: float | None) -> str:
    """Three significant digits, without an exponent."""
    if value is None:
        return "-"
    return f"{value:.{max(0, 2 - math.floor(math.log10(value or 1)))}f}"


def print_table(title: str, rows: Sequence[Row], means: dict[str, float]) -> None:
    peers = list(dict.fromkeys(peer for row in rows for peer in row.medians))
    devices = list(dict.fromkeys(device for row in rows for device in row.ratios))
    lines = [[title, "", *peers, *(device if " / " in device else f"{device} / best" for device in devices)]]
    for row in rows:
        values = [*map(row.medians.get, peers), *map(row.ratios.get, devices)]
        lines.append([row.name, row.unit, *map(figure, values)])
    if means:
        lines.append(["geometric mean", "", *[""] * len(peers), *map(figure, means.values())])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    print()
    for name, *cells in lines:
        print(name.ljust(widths[0]), *map(str.rjust, cells, widths[1:]), sep="  ")


def report(bench: Bench, sections: dict[str, list[Row]], as_json: bool) -> None:
    cpu = cpu_fact("model name") or platform.machine()
    headline = headline_rows(sections)
    means = geometric_means(headline)
    if as_json:
        settings = {"cpu": cpu, "threads": bench.threads, "rounds": bench.rounds, "skipped": bench.skipped}
        tables = {title: [asdict(row) for row in rows] for title, rows in sections.items()}
        print(json.dumps({**settings, **tables, "geometric_mean": means}, indent=2))
        return
    print(f"{cpu}; threads: {bench.threads}; medians of rounds: {bench.rounds}")
    for family, reason in bench.skipped.items():
        print(f"skipped {family}: {reason}")
    for title, rows in sections.items():
        if rows:
            print_table(title, rows, geometric_means(rows) if title in AVERAGED else {})
    if means:
        figures = ", ".join(f"{device} {figure(mean)}" for device, mean in means.items())
        print(f"\ngeometric mean of {len(headline)} kernels, over the best peer: {figures}")


def run(arguments: argparse.Namespace, scratch: Path) -> None:
    wanted = set(arguments.names or SECTIONS.keys() - SLOW_SECTIONS)
    chosen = {title: [name for name in names if wanted & {title, name}] for title, (names, _) in SECTIONS.items()}
    threads = arguments.threads or len(os.sched_getaffinity(0))
    bench = Bench(arguments.build.resolve(), scratch, threads, arguments.rounds)

    note("building")
    needs_taichi = chosen["python"] or chosen["first_step"] or chosen["smoke"] or chosen["gradients"]
    needed = FAMILIES if chosen["workloads"] else ("pocl", "taichi") if needs_taichi else ("pocl",)
    for family in needed:
        if family in (arguments.peer or FAMILIES):
            bench.add_family(family)
    devices = list(dict.fromkeys(arguments.device or ["cpu"]))
    if "nvcc" in (arguments.peer or ["nvcc"]) and any(device.startswith("cuda") for device in devices):
        nvidia.add_peer(bench)
    bench.add_devices(devices)
    sections = {title: take(bench, chosen[title]) for title, (_, take) in SECTIONS.items() if chosen[title]}
    report(bench, sections, arguments.json)


def main() -> int:
    arguments = parse_arguments()
    try:
        with tempfile.TemporaryDirectory(prefix="kvmrt-bench-") as scratch:
            run(arguments, Path(scratch))
    except BenchError as error:
        note(f"error: {error}")
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
