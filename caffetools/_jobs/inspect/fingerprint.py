"""A hash of a database's keys and values, as docs/inspecting.md defines it. It must never change.

The records are hashed in blocks, so that every core takes part and small records cost one call.
"""

import bisect
import hashlib
import itertools
import struct
from collections.abc import Iterable, Iterator

from caffetools._formats.source import Chunk
from caffetools._types import Buffer

_BLOCK_BYTES = 4 << 20
_BLOCK_RECORDS = 4096


def blocks(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """The same records, cut where the definition says, whatever the backend or the shards."""
    keys: list[Buffer] = []
    values: list[Buffer] = []
    ends = [0]  # where each pending value ends, after where the first starts
    for chunk in chunks:
        keys += chunk.keys
        values += chunk.items
        ends += itertools.accumulate(map(len, chunk.items), initial=ends.pop())
        while True:
            count = min(bisect.bisect_left(ends, ends[0] + _BLOCK_BYTES), _BLOCK_RECORDS)
            if count > len(keys):
                break
            yield Chunk(chunk.codec, keys[:count], values[:count])
            del keys[:count], values[:count], ends[:count]
    if keys:
        yield Chunk(chunk.codec, keys, values)


def block_digest(block: Chunk) -> bytes:
    keys, values = block.keys, block.items
    sizes = struct.pack(f"<{1 + 2 * len(keys)}I", len(keys), *map(len, keys), *map(len, values))
    digest = hashlib.sha256(sizes + b"".join(keys))
    for part in [b"".join(values)] if len(values) > 100 else values:
        digest.update(part)
    return digest.digest()


def fingerprint_of(block_digests: bytes) -> str:
    return hashlib.sha256(block_digests).hexdigest()
