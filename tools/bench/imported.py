"""Times each GLSL kernel on `cpu`, against its kasm twin there and against the same shader on lavapipe.

    imported.py BUILD_FOLDER [KERNEL...]
"""

import json
import struct
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

HERE = Path(__file__).resolve().parent
ITEMS = 1 << 24
REPEATS = 3


@dataclass
class Workload:
    blocks: str
    arrays: dict[str, tuple[int, ...]]  # in the order of their bindings
    scalars: dict[str, float | int] = field(default_factory=dict)


WORKLOADS = {
    "saxpy": Workload(f"{ITEMS // 256}", {"x": (ITEMS,), "y": (ITEMS,)}, {"a": 2.5}),
    "reduce": Workload("256", {"x": (ITEMS,), "total": (1,)}),
    "histogram": Workload(f"{ITEMS // 256}", {"x": (ITEMS,), "bins": (256,)}),
    "hist_private": Workload("256", {"x": (ITEMS,), "bins": (256,)}),
    "stencil": Workload("8,2048", {"from": (2048, 2048), "next": (2048, 2048)}, {"side": 2048}),
    "matmul": Workload("16,16", {name: (1024, 1024) for name in "abc"}, {"side": 1024}),
    "mandelbrot": Workload("128,128", {"counts": (2048, 2048)}, {"pixel": 3 / 2048, "limit": 256, "side": 2048}),
    "nbody": Workload("32", {"bodies": (4, 8192), "pull": (3, 8192)}),
}


def run(*words: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(words, capture_output=True, text=True, check=True)


def write_arrays(work: Workload, folder: Path) -> None:
    """Floats from 1 to 2, whose low bytes are spread evenly."""
    pattern = struct.pack("<4096I", *(0x3F800000 | i * 2654435761 >> 9 & 0x7FFFFF for i in range(4096)))
    for name, shape in work.arrays.items():
        size = 4 * shape[0] * (shape[1] if len(shape) > 1 else 1)
        (folder / f"{name}.bin").write_bytes((pattern * (size // len(pattern) + 1))[:size])


def on_cpu(kvm: Path, program: Path, work: Workload, folder: Path) -> float:
    """The quickest of several runs, each the mean of several launches."""
    entry = json.loads(run(kvm, "info", "--json", program).stdout)["entries"][0]
    lines, words = [], []
    for param in entry["params"]:
        name = param["name"]
        if not param["rank"]:
            lines.append(f"{name} = {work.scalars[name]}:{param['type']}")
            continue
        shape = work.arrays[name]
        size = (folder / f"{name}.bin").stat().st_size // 4
        if param["rank"] == 1:
            words.append(f"{name}: inout {param['type']}")
            continue
        lines += [f"{name} = alloc {param['scalar']}[{shape[0]}, {size // shape[0]}]", f"fill {name}, 1"]
    launch = f"launch {entry['name']}({', '.join(p['name'] for p in entry['params'])}) blocks {work.blocks}"
    lines += [launch, "sync"] * REPEATS
    host = folder / "host.kasm"
    host.write_text(f'include "{program}"\nhost main({", ".join(words)})\n' + "\n".join(lines) + "\nend\n")
    files = [f"{name}={folder / name}.bin" for name in (word.split(":")[0] for word in words)]
    reports = [run(kvm, host, "--device", "cpu", "--time", "--json", *files) for _ in range(2)]
    return min(float(json.loads(report.stderr)["kernels"][0]["run_ns"]) for report in reports) / REPEATS / 1e9


def on_lavapipe(reference: Path, shader: Path, work: Workload, folder: Path) -> float:
    run("glslc", "--target-env=vulkan1.2", "-O", shader, "-o", folder / "shader.spv")
    push = b"".join(struct.pack("<f" if isinstance(v, float) else "<I", v) for v in work.scalars.values())
    (folder / "push").write_bytes(push)
    files = [folder / f"{name}.bin" for name in work.arrays]
    return float(run(reference, folder / "shader.spv", work.blocks, "3", folder / "push", *files).stdout)


def main() -> None:
    build = Path(sys.argv[1])
    print(f"{'kernel':14}{'GLSL, ms':>10}{'/ kasm':>10}{'/ lavapipe':>12}")
    for name in sys.argv[2:] or WORKLOADS:
        work, shader = WORKLOADS[name], HERE / f"{name}.comp"
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            write_arrays(work, folder)
            ours = on_cpu(build / "tools/kvm", shader, work, folder)
            twin = on_cpu(build / "tools/kvm", HERE.parent / f"kvmrt/{name}.kasm", work, folder)
            peer = on_lavapipe(build / "tests/shaders/reference", shader, work, folder)
        print(f"{name:14}{ours * 1000:10.1f}{ours / twin:10.2f}{ours / peer:12.2f}", flush=True)


if __name__ == "__main__":
    main()
