"""A database's records by number: through an index of its keys, or straight from a cursor."""

import functools
import itertools
import threading
from array import array
from collections.abc import Sequence

from caffetools._base.spans import joined
from caffetools._base.types import Buffer
from caffetools.db._reader import Reader, ReaderViews

_CHUNK_BYTES = 1 << 20


class Keys:
    """Read only as far as they are needed, since LMDB touches every record to list them.

    They are packed in two buffers: small, and not copied by a fork's reads.
    """

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._packed = b"", array("q", [0])

    @functools.cached_property
    def count(self) -> int:
        if (known := ReaderViews(self._reader).known_count) is not None:
            return known
        self._packed = self._read(None)
        return len(self._packed[1]) - 1

    def _read(self, count: int | None) -> tuple[bytes, "array[int]"]:
        """The first keys joined, and the offsets around them."""
        keys = itertools.islice(self._reader.keys(), count)
        pieces, offsets = [], array("q", [0])
        while some := list(itertools.islice(keys, 10_000)):
            pieces.append(b"".join(some))
            offsets.extend(itertools.accumulate(map(len, some), initial=offsets.pop()))
        return b"".join(pieces), offsets

    def take(self, indices: Sequence[int]) -> list[bytes]:
        content, offsets = self._packed
        needed = max(indices) + 1
        if needed >= len(offsets):
            content, offsets = self._packed = self._read(4 * needed)
        return [content[offsets[index] : offsets[index + 1]] for index in indices]


class Scan:
    """One cursor for threads that ask for neighbouring runs of records, roughly in order."""

    def __init__(self, reader: Reader, position: int, key: bytes) -> None:
        self._chunks = ReaderViews(reader).chunks(_CHUNK_BYTES, keys=(key, None))
        self._rest: Sequence[Buffer] = ()
        self._position = position
        self._overtaken: dict[int, Buffer] = {}
        self._turn = threading.Lock()

    def take(self, run: Sequence[int]) -> Sequence[Buffer] | None:
        """The values, or None if the cursor has handed them out before."""
        with self._turn:
            if run[0] < self._position:
                values = [self._overtaken.pop(index) for index in run if index in self._overtaken]
                return values if len(values) == len(run) else None
            skipped, self._position = range(self._position, run[0]), run[-1] + 1
            self._overtaken.update(zip(skipped, self._next(len(skipped)), strict=False))
            taken = self._next(len(run))
            return taken if len(taken) == len(run) else None

    def _next(self, count: int) -> Sequence[Buffer]:
        parts = []
        while count:
            if not self._rest:
                chunk = next(self._chunks, None)
                if chunk is None:
                    break
                self._rest = chunk.values
            parts.append(self._rest[:count])
            self._rest = self._rest[count:]
            count -= len(parts[-1])
        return joined(parts)
