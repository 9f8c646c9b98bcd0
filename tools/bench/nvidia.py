"""The comparisons with CUDA C: its peer, and what ptxas makes of each side's kernels, which needs no GPU."""

import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from struct import iter_unpack, unpack_from

from peers import Bench, BenchError, Peer, Word, execute
from sections import WORKLOADS, Row, measure, workload_ms

ROWS = {
    "registers": "a thread's, by ptxas for sm_90; `polled` is the variant whose loops look for a stop",
    "spills": "likewise, the bytes stored to and loaded from local memory for want of registers",
    "code_size": "likewise, the bytes of machine code",
    "bandwidth": "on a GPU, saxpy beside a device copy that moves as many bytes",
}
ARCHITECTURE = "sm_90"
VARIANTS = {"cuda": "unchecked,short", "cuda polled": "unchecked"}
# Machine code for each family, and PTX for those to come.
IMAGE_TARGETS = [f"-gencode=arch=compute_{n},code=sm_{n}" for n in (75, 80, 86, 89, 90, 100, 120)]
IMAGE_TARGETS.append("-gencode=arch=compute_75,code=compute_75")


@dataclass(frozen=True)
class Resources:
    registers: int
    spills: int
    code_size: int


def section_size(cubin: Path, wanted: str) -> int:
    """A cubin is a 64-bit ELF file."""
    data = cubin.read_bytes()
    table, count, names_index = unpack_from("<Q12xHH", data, 40)
    sections = list(iter_unpack("<I20xQQ24x", data[table : table + 64 * count]))
    names = data[sections[names_index][1] :]
    return next(int(size) for name, _, size in sections if names.startswith(wanted.encode() + b"\0", name))


def assemble(ptx: Path, entry: str, *options: str) -> Resources:
    cubin = ptx.with_suffix(".cubin")
    command: list[Word] = ["ptxas", "-v", f"-arch={ARCHITECTURE}", *options, ptx, "-o", cubin]
    log = execute(["sh", "-c", '"$@" 2>&1', "-", *command])
    registers = re.search(r"Used (\d+) registers", log)
    spills = re.findall(r"(\d+) bytes spill", log)
    if not registers or not spills:
        raise BenchError(f"ptxas did not report on {entry}:\n{log}")
    return Resources(int(registers[1]), sum(map(int, spills)), section_size(cubin, f".text.{entry}"))


def our_resources(kvm: Path, scratch: Path, name: str, variant: str) -> Resources:
    ptx = scratch / "ours.ptx"
    execute(
        [kvm, "emit", f"kvmrt/{name}.kasm", "--entry", name, "--target", f"ptx:{ARCHITECTURE},{variant}", "-o", ptx]
    )
    return assemble(ptx, f"kvm_{name}")


def resource_rows(bench: Bench, kinds: Sequence[str]) -> list[Row]:
    ptx, kvm = bench.scratch / "theirs.ptx", bench.build / "tools/kvm"
    execute(["nvcc", "-O3", f"-arch={ARCHITECTURE}", "-ptx", "cuda/kernels.cu", "-o", ptx])
    found = {
        name: {"nvcc": assemble(ptx, name, "-e", name)}
        | {peer: our_resources(kvm, bench.scratch, name, words) for peer, words in VARIANTS.items()}
        for name in WORKLOADS
    }
    rows = []
    for kind in kinds:
        for name, peers in found.items():
            values = {peer: float(getattr(resources, kind)) for peer, resources in peers.items()}
            ratios = {peer: values[peer] / values["nvcc"] for peer in VARIANTS if values["nvcc"]}
            rounds = {peer: [value] for peer, value in values.items()}
            rows.append(Row(f"{name} {kind}", "" if kind == "registers" else "B", rounds, values, "nvcc", ratios))
    return rows


def has_toolkit(bench: Bench) -> bool:
    if shutil.which("nvcc") and shutil.which("ptxas"):
        return True
    bench.skipped["nvcc"] = "nvcc and ptxas are not on the PATH"
    return False


def build_image(image: Path, source: str = "cuda/kernels.cu") -> None:
    """Uncompressed, so that the stand-in driver can find the PTX in it."""
    execute(["nvcc", "-O3", *IMAGE_TARGETS, "--no-compress", "-fatbin", source, "-o", image])


def peer_of(programs: Path, image: Path) -> Peer:
    return Peer("nvcc", programs / "cuda_workloads", programs / "cuda_overheads", str(image))


def add_peer(bench: Bench) -> None:
    if has_toolkit(bench):
        execute(["ninja", "-C", bench.build, "tools/bench/cuda_workloads", "tools/bench/cuda_overheads"])
        build_image(bench.scratch / "kernels.fatbin")
        bench.peers.append(peer_of(bench.build / "tools/bench", bench.scratch / "kernels.fatbin"))


def bandwidth_rows(bench: Bench) -> list[Row]:
    nvcc = next((peer for peer in bench.peers if peer.name == "nvcc"), None)
    if not nvcc:
        return []
    reference, answer = bench.reference(), bench.scratch / "answer"
    bench.run(reference, bench.command(reference, reference.workloads, "save", "saxpy", answer))
    peers = [replace(nvcc, name="copy", device=f"copy:{nvcc.device}")]
    peers += [peer for peer in bench.peers if peer.ours and peer.device.startswith("cuda")]
    return [measure(bench, "bandwidth", "ms", peers, partial(workload_ms, bench, "saxpy", answer))]


def measure_cuda(bench: Bench, names: Sequence[str]) -> list[Row]:
    kinds = [name for name in names if name != "bandwidth"]
    rows = resource_rows(bench, kinds) if kinds and has_toolkit(bench) else []
    return rows + (bandwidth_rows(bench) if "bandwidth" in names else [])
