"""The Vulkan executor beside hand-written GLSL on the same device, and its translator beside shaderc."""

import json
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from peers import SOURCES, Bench, BenchError, Peer, execute
from sections import WORKLOADS, Row, measure, workload_ms

RUN_ROWS = tuple(f"vulkan_{name}" for name in WORKLOADS)
TRANSLATION_ROWS = tuple(f"spirv_{name}" for name in WORKLOADS)

GLSLC = ["glslc", "-fshader-stage=compute", "--target-env=vulkan1.2", "glsl/kernels.glsl"]
# Debian 12's shared shaderc does not work.
SHADERC = ["shaderc_combined", "glslang", "spirv", "SPIRV-Tools"]


def write_fast_kernel(folder: Path, name: str) -> Path:
    """A copy of a workload, with its include written out, whose kernel is `fast`."""
    source = SOURCES / "kvmrt" / f"{name}.kasm"
    text = re.sub(
        r'(?m)^include "(.*)"$',
        lambda match: (source.parent / match[1]).read_text(encoding="utf-8"),
        source.read_text(encoding="utf-8"),
    )
    copy = folder / source.name
    copy.write_text(re.sub(r"(?m)^kernel .*", r"\g<0> fast", text), encoding="utf-8")
    return copy


def describe_device(bench: Bench) -> str:
    devices = json.loads(execute([bench.build / "tools/kvm", "devices", "--json"]))["devices"]
    first: dict[str, object] = next((device for device in devices if device["name"].startswith("vulkan")), {})
    if not first.get("available"):
        raise BenchError(f"vulkan is absent: {first.get('reason', 'this build has no Vulkan executor')}")
    return str(first["description"])


def glsl_peer(bench: Bench, name: str) -> Peer:
    program = bench.compile("cc", "glsl", "workloads.c", "glsl/peer.c", "-lvulkan")
    return Peer(name, program, device=describe_device(bench), environment={"BENCH_KERNELS": str(bench.scratch)})


def measure_run(bench: Bench, row: str, name: str, peers: Sequence[Peer]) -> Row:
    reference, answer = bench.reference(), bench.scratch / "answer"
    write_fast_kernel(bench.scratch, name)
    execute([*GLSLC, "-O", f"-D{name}", "-o", bench.scratch / f"{name}.spv"])
    bench.run(reference, bench.command(reference, reference.workloads, "save", name, answer))
    return measure(bench, row, "ms", peers, partial(workload_ms, bench, name, answer))


def measure_runs(bench: Bench, rows: Sequence[str]) -> list[Row]:
    ours, glsl = bench.build / "tools/bench/workloads", glsl_peer(bench, "glsl")
    peers = [
        glsl,
        Peer("fast", ours, device="vulkan", ours=True, environment=glsl.environment),
        Peer("exact", ours, device="vulkan", ours=True),
    ]
    return [measure_run(bench, row, row.removeprefix("vulkan_"), peers) for row in rows]


def translation_us(bench: Bench, name: str, peer: Peer) -> float:
    source = bench.scratch / f"{name}.{'kasm' if peer.ours else 'comp'}"
    return 1000 * float(bench.run(peer, [peer.workloads, peer.name, name, source]))


def measure_translation(bench: Bench, rows: Sequence[str]) -> list[Row]:
    includes = [f"-I{SOURCES.parents[1] / part / 'include'}" for part in ("vm", "bytecode")]
    kvmrt = [f"-L{bench.build / 'vm'}", f"-Wl,-rpath,{bench.build / 'vm'}", "-lkvmrt"]
    shaderc = execute(["pkg-config", "--libs", *SHADERC]).split()
    program = bench.compile("cc", "translate", *includes, "glsl/translate.c", *kvmrt, *shaderc, "-lstdc++")
    peers = [Peer("shaderc", program), Peer("kvmrt", program, ours=True)]
    measured = []
    for row in rows:
        name = row.removeprefix("spirv_")
        write_fast_kernel(bench.scratch, name)
        execute([*GLSLC, "-E", f"-D{name}", "-o", bench.scratch / f"{name}.comp"])
        measured.append(measure(bench, row, "us", peers, partial(translation_us, bench, name)))
    return measured
