"""A small PNG writer and reader that owe nothing to libpng."""

import struct
import zlib

import numpy as np

SIGNATURE = b"\x89PNG\r\n\x1a\n"
COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}
PALETTE = 3
# Each pass's first row, first column, row step and column step.
ADAM7 = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def header(width, height, depth, colour_type, interlaced=False):
    return SIGNATURE + chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, interlaced))


def pack_row(row, depth):
    bits = row.reshape(-1, 1).astype(int) >> np.arange(depth - 1, -1, -1) & 1
    return b"\0" + np.packbits(bits.astype("u1")).tobytes()


def encode(samples, depth=8, interlaced=False, colour_type=None, chunks=b""):
    samples = np.atleast_3d(samples)
    height, width, channels = samples.shape
    passes = [samples[y::down, x::across] for y, x, down, across in ADAM7] if interlaced else [samples]
    data = b"".join(pack_row(row, depth) for part in passes if part.size for row in part)
    start = header(width, height, depth, colour_type or COLOUR_TYPES[channels], interlaced)
    return start + chunks + chunk(b"IDAT", zlib.compress(data)) + chunk(b"IEND", b"")


def predict(method, left, up, corner):
    paeth = min((left, up, corner), key=lambda near: abs(left + up - corner - near))
    return (0, left, up, (left + up) // 2, paeth)[method]


def decode(content):
    """Rows by columns by channels, of uint8 or uint16."""
    assert content.startswith(SIGNATURE)
    chunks, at = {}, len(SIGNATURE)
    while at < len(content):
        length, kind = struct.unpack_from(">I4s", content, at)
        data = content[at + 8 : at + 8 + length]
        assert content[at : at + 12 + length] == chunk(kind, data)
        chunks[kind] = chunks.get(kind, b"") + data
        at += 12 + length
    width, height, depth, colour_type, _, _, interlaced = struct.unpack(">IIBBBBB", chunks[b"IHDR"])
    assert b"IEND" in chunks and not interlaced
    channels = {value: key for key, value in COLOUR_TYPES.items()}[colour_type]
    step = channels * depth // 8
    rows = [[0] * (step + width * step)]
    for method, *stored in np.frombuffer(zlib.decompress(chunks[b"IDAT"]), "u1").reshape(height, -1).tolist():
        row = [0] * step
        for i, byte in enumerate(stored):
            row.append((byte + predict(method, row[i], rows[-1][i + step], rows[-1][i])) % 256)
        rows.append(row)
    data = b"".join(bytes(row[step:]) for row in rows[1:])
    return np.frombuffer(data, f">u{depth // 8}").astype(f"u{depth // 8}").reshape(height, width, channels)
