"""A hash of a database's keys and values, as docs/datasets.md defines it. It must never change.

The records are hashed in blocks, so that every core takes part and small records cost one call.
"""

import bisect
import hashlib
import itertools
import operator
import struct
from collections.abc import Iterable, Iterator

from caffetools._jobs.scan import Chunk
from caffetools.io._wire import Buffer

_BLOCK_BYTES = 4 << 20
_BLOCK_RECORDS = 4096

Block = tuple[list[Buffer], list[Buffer]]
"""Keys and their values."""


def as_block(chunk: Chunk) -> Block:
    return list(map(operator.itemgetter(0), chunk)), list(map(operator.itemgetter(1), chunk))


def blocks(chunks: Iterable[Chunk]) -> Iterator[Block]:
    """The same records, cut where the definition says, whatever the backend or the shards."""
    pending: Chunk = []
    ends = [0]  # where each pending value ends, after where the first starts
    for chunk in chunks:
        pending += chunk
        sizes = map(len, map(operator.itemgetter(1), chunk))
        ends += itertools.accumulate(sizes, initial=ends.pop())
        while True:
            count = min(bisect.bisect_left(ends, ends[0] + _BLOCK_BYTES), _BLOCK_RECORDS)
            if count > len(pending):
                break
            yield as_block(pending[:count])
            del pending[:count], ends[:count]
    if pending:
        yield as_block(pending)


def block_digest(block: Block) -> bytes:
    keys, values = block
    sizes = struct.pack(f"<{1 + 2 * len(keys)}I", len(keys), *map(len, keys), *map(len, values))
    digest = hashlib.sha256(sizes + b"".join(keys))
    for part in [b"".join(values)] if len(values) > 100 else values:
        digest.update(part)
    return digest.digest()


def fingerprint_of(block_digests: bytes) -> str:
    return hashlib.sha256(block_digests).hexdigest()
