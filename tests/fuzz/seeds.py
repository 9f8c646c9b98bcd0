"""The inputs from which each target starts, and the words that its mutations may use."""

import re
import struct
import subprocess
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
MAX_BYTES = 4096
NPY, PNG, RAW, LIST, SHAPE = range(5)
I32, U64, F32, F64, U8, U16, F16, BF16 = 2, 5, 6, 7, 9, 11, 12, 13
ARRAY_WORDS = "<f2 <f4 >f8 <i8 <u8 |u1 |b1 <c8 True False 4294967295 18446744073709551616 PLTE tRNS acTL"
LANGUAGE_WORDS = (
    "kernel func host const block fast while include threads blocks cover in out inout gid lid bid bdim gdim lane "
    "warp bool i32 u32 i64 u64 f32 f64 i8 u8 i16 u16 f16 bf16 x2 x3 x4 [] [,] .x .w -> true nan inf -2147483648 "
    "4294967295 18446744073709551615 0x1p-149 1e308 {} {:08.3f} {:x} "
    "+= -= *= //= @= ** // % @ << >> <= == != ~ and or not else .xy .zyx .T [0] [i,1] x2x2 x3x3 x4x3 auto dialect python "
    "vec( mat( eye( f32( clamp( lerp( sign( cross( length( normalize( outer( transpose( trace( det( inverse( svd("
)


def sources() -> Iterator[bytes]:
    for path in sorted([*ROOT.glob("tests/conformance/**/*.kasm"), *ROOT.glob("examples/*.kasm")]):
        text = re.sub(rb"(?m)^ +|;[^\"\n]*$", b"", path.read_bytes())
        yield re.sub(rb"\n+", b"\n", text)


def modules(kasm: Path) -> Iterator[bytes]:
    yield (ROOT / "tests/conformance/golden/bindings.kbc").read_bytes()
    for number, source in enumerate(sources()):
        strip = ["--strip"] if number % 4 else []
        yield subprocess.run([kasm, "-", *strip], input=source, capture_output=True, check=False).stdout


def shaders() -> Iterator[bytes]:
    """Optimised ones have phis, and the others calls and variables."""
    cases = sorted(ROOT.glob("tests/shaders/cases/*.comp"))
    others = sorted([*ROOT.glob("examples/shaders/*.comp"), *ROOT.glob("tools/bench/glsl/*.comp")])
    for paths, option in (cases, "-O"), (others, "-g"):
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run(["glslc", "-c", "--target-env=vulkan1.2", option, *paths], cwd=folder, check=True)
            yield from (path.read_bytes() for path in sorted(Path(folder).iterdir()))


def npy(descr: str, shape: tuple[int, ...], data: bytes, fortran: bool = False, version: int = 1) -> bytes:
    dtype = descr if descr.startswith("[") else repr(descr)
    header = f"{{'descr': {dtype}, 'fortran_order': {fortran}, 'shape': {shape}, }}\n".encode()
    return b"\x93NUMPY" + bytes([version, 0]) + len(header).to_bytes(2 if version == 1 else 4, "little") + header + data


def png(colour: int, depth: int, interlaced: bool, *more: tuple[bytes, bytes]) -> bytes:
    """Black, and with more data than 3 by 2 pixels need, so that a mutated size may fit."""
    header = struct.pack(">IIBBBBB", 3, 2, depth, colour, 0, 0, interlaced)
    chunks = [(b"IHDR", header), *more, (b"IDAT", zlib.compress(bytes(400))), (b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body)) for name, body in chunks
    )


def arrays() -> Iterator[bytes]:
    def seed(reader: int, scalar: int, rank: int, components: int, file: bytes) -> bytes:
        return bytes([reader, scalar - 1, rank + 5 * (components - 1)]) + file

    for scalar in I32, U64, F32, F64, U8, F16, BF16:
        yield seed(NPY, scalar, 1, 3, npy("<f8", (2, 3), struct.pack("<6d", *range(6))))
        yield seed(NPY, scalar, 2, 1, npy(">i2", (2, 3), struct.pack(">6h", *range(6)), fortran=True, version=2))
        yield seed(NPY, scalar, 1, 1, npy("|V2", (2,), bytes(4), version=3))
        yield seed(RAW, scalar, 2, 1, b"2x4\n" + bytes(16))
        yield seed(LIST, scalar, 2, 1, b"[[1, 0x2], [3, 4]]")
        yield seed(LIST, scalar, 1, 2, b"1,-2.5e3,inf,nan")
    for scalar, rank, components in (U8, 2, 1), (U16, 2, 4), (F32, 3, 1), (F16, 2, 3):
        for colour, depth in (0, 1), (0, 16), (2, 8), (4, 8), (6, 16):
            yield seed(PNG, scalar, rank, components, png(colour, depth, depth == 8))
        yield seed(PNG, scalar, rank, components, png(3, 2, False, (b"PLTE", bytes(range(6))), (b"tRNS", b"\x80")))
    yield seed(NPY, F32, 0, 1, npy("|b1", (), b"\1"))
    fields = "[('n', '>i8'), ('', '|V4'), ('items', [('at', '<f4', (3,)), ('k', '|i1')], (2,))]"
    yield seed(NPY, F32, 1, 1, npy(fields, (), bytes(38)))
    yield seed(LIST, F32, 1, 1, b"{n: true, items: [{at: [1, 2, 3], k: -4}, [[5, 6, 7], 8]]}")
    yield seed(RAW, F32, 1, 3, bytes(24))
    yield seed(SHAPE, F32, 3, 2, b"4x5x6")


def seeds(target: str, kasm: Path) -> list[bytes]:
    made = {"loader": modules(kasm), "assembler": sources(), "spirv": shaders(), "arrays": arrays()}[target]
    kept = [path.read_bytes() for path in sorted(ROOT.glob(f"tests/fuzz/findings/{target}/*"))]
    return [seed for seed in made if 0 < len(seed) <= MAX_BYTES] + kept


def words(target: str) -> list[str]:
    if target == "loader":
        return ["TABL", "FUNC", "bind", "line", "DONE", *(r"\xff" * count + r"\x0f" for count in (4, 8))]
    if target == "spirv":
        return ["GLSL.std.450", "NonSemantic.DebugPrintf", "NonSemantic.Shader.DebugInfo.100", "%v4f", "%08lx"]
    if target == "arrays":
        return ARRAY_WORDS.split()
    opcodes = (ROOT / "bytecode/include/kvmrt/ops.def").read_text()
    return [*re.findall(r'(?m)^KVM_OP\([^"]*"([^"]+)"', opcodes), *LANGUAGE_WORDS.split()]
