"""A hash of a database's keys and values, as docs/datasets.md defines it. It must never change.

The records are hashed in blocks, so that every core takes part and small records cost one call.
"""

import hashlib
import struct
from collections.abc import Iterable, Iterator

from caffetools.io._wire import Buffer

_BLOCK_BYTES = 4 << 20
_BLOCK_RECORDS = 4096

Block = tuple[list[bytes], list[Buffer]]
"""Keys and their values."""


def blocks(records: Iterable[tuple[Buffer, Buffer]]) -> Iterator[Block]:
    keys: list[bytes] = []
    values: list[Buffer] = []
    size = 0
    for key, value in records:
        keys.append(bytes(key))
        values.append(value)
        size += len(value)
        if size >= _BLOCK_BYTES or len(keys) == _BLOCK_RECORDS:
            yield keys, values
            keys, values, size = [], [], 0
    if keys:
        yield keys, values


def block_digest(block: Block) -> bytes:
    keys, values = block
    sizes = struct.pack(f"<{1 + 2 * len(keys)}I", len(keys), *map(len, keys), *map(len, values))
    digest = hashlib.sha256(sizes + b"".join(keys))
    for part in [b"".join(values)] if len(values) > 100 else values:
        digest.update(part)
    return digest.digest()


def fingerprint_of(block_digests: bytes) -> str:
    return hashlib.sha256(block_digests).hexdigest()
