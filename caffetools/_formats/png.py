"""Raw records as PNG files: of the size of OpenCV's, in about half its time."""

import functools
import struct
import zlib

import cramjam
import numpy as np

from caffetools._base.types import Array

_COLOUR_TYPES = {1: 0, 3: 2, 4: 6}  # by the number of channels
_RED_FIRST = {1: [0], 3: [2, 1, 0], 4: [2, 1, 0, 3]}
_UP_FILTER = 2  # each byte is stored less the one above it


def png_files(batch: Array) -> list[bytes]:
    """N×C×H×W bytes of gray, BGR or BGRA. Small images cost less when many come at once."""
    count, channels, height, width = batch.shape
    rows = np.empty((count, height, 1 + width * channels), np.uint8)
    rows[:, :, 0] = _UP_FILTER
    for place, channel in enumerate(_RED_FIRST[channels]):
        rows[:, :, 1 + place :: channels] = batch[:, channel]
    filtered = rows.copy()
    filtered[:, 1:, 1:] -= rows[:, :-1, 1:]
    start = _start(channels, height, width)
    return [start + _chunk(b"IDAT", _compressed(image)) + _END for image in filtered]


def _compressed(rows: Array) -> bytes:
    """Looking for runs pays in drawings and masks. For photos, cramjam's fastest is as small."""
    if np.count_nonzero(rows) >= 0.6 * rows.size:
        return bytes(cramjam.zlib.compress(rows.tobytes(), level=1))
    packer = zlib.compressobj(1, strategy=zlib.Z_RLE)
    return packer.compress(rows.data) + packer.flush()


@functools.lru_cache(16)
def _start(channels: int, height: int, width: int) -> bytes:
    header = struct.pack(">IIBB3x", width, height, 8, _COLOUR_TYPES[channels])
    return b"\x89PNG\r\n\x1a\n" + _chunk(b"IHDR", header)


def _chunk(name: bytes, content: bytes) -> bytes:
    checksum = zlib.crc32(content, zlib.crc32(name))
    return b"".join((len(content).to_bytes(4), name, content, checksum.to_bytes(4)))


_END = _chunk(b"IEND", b"")
