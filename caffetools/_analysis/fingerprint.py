"""A hash of a database's keys and values, as docs/inspecting.md defines it. It must never change.

The records are hashed in blocks, so that every core takes part and small records cost one call.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from caffetools._base.spans import concatenated, joined, lengths
from caffetools._base.types import Buffer
from caffetools._formats.chunks import Chunk

_BLOCK_BYTES = 4 << 20
_BLOCK_RECORDS = 4096


def blocks(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """The same records, cut where the definition says, whatever the backend or the shards."""
    keys: Sequence[Buffer] = ()
    values: Sequence[Buffer] = ()
    for chunk in chunks:
        keys, values = joined([keys, chunk.keys]), joined([values, chunk.items])
        while (count := _block_length(values)) <= len(keys):
            yield Chunk(chunk.codec, keys[:count], values[:count])
            keys, values = keys[count:], values[count:]
    if keys:
        yield Chunk(chunk.codec, keys, values)


def _block_length(values: Sequence[Buffer]) -> int:
    """More than there are, if they do not fill a block."""
    return min(int(lengths(values).cumsum().searchsorted(_BLOCK_BYTES)) + 1, _BLOCK_RECORDS)


def block_digest(block: Chunk) -> bytes:
    keys, values = block.keys, block.items
    sizes = np.concatenate([[len(keys)], lengths(keys), lengths(values)]).astype("<u4")
    digest = hashlib.sha256(sizes.tobytes() + concatenated(keys))
    for part in [concatenated(values)] if len(values) > 100 else values:
        digest.update(part)
    return digest.digest()


def fingerprint_of(block_digests: bytes) -> str:
    return hashlib.sha256(block_digests).hexdigest()
