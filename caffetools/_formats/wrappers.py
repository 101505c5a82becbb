"""Sources that show another source differently: its first records, or chosen ones."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from caffetools._base.types import Array
from caffetools._formats.chunks import Chunk, Codec
from caffetools._formats.source import Names, Source, Storage


class Wrapper(Source):
    """The inner source as it is. A subclass overrides what it changes."""

    def __init__(self, inner: Source) -> None:
        self.inner = inner
        self.name, self.image_files = inner.name, inner.image_files
        self.splits, self.split = dict(inner.splits), inner.split

    @property
    def codec(self) -> Codec:
        return self.inner.codec

    @property
    def storage(self) -> Storage:
        return self.inner.storage

    def _own(self, chunk: Chunk) -> Chunk:
        """One of the inner source's chunks, as this one shows it."""
        return chunk

    def _around(self, inner: Source) -> Source:
        """The same wrapper around a variant of the inner source."""
        wrapper = copy.copy(self)
        wrapper.inner = inner
        return wrapper

    @property
    def class_names(self) -> Names | None:  # type: ignore[override]
        return self.inner.class_names

    @property
    def free_size(self) -> int | None:
        return self.inner.free_size

    def __len__(self) -> int:
        return len(self.inner)

    def keys(self, indices: Sequence[int]) -> list[bytes]:
        return self.inner.keys(indices)

    def items(self, indices: Sequence[int]) -> Sequence[Any]:
        return self.inner.items(indices)

    def title(self, index: int) -> bytes:
        return self.inner.title(index)

    def where(self, index: int) -> str:
        return self.inner.where(index)

    def take(self, indices: Sequence[int]) -> Chunk:
        return self._own(self.inner.take(indices))

    def gather(self, indices: Sequence[int]) -> Iterator[Chunk]:
        return map(self._own, self.inner.gather(indices))

    def chunks(self, piece: Any = None) -> Iterator[Chunk]:
        return map(self._own, self.inner.chunks(piece))

    def pieces(self, wanted: int) -> Sequence[Any]:
        return self.inner.pieces(wanted)

    def portable(self, piece: Any) -> tuple[Source, Any]:
        inner, piece = self.inner.portable(piece)
        return self._around(inner), piece

    def in_order(self, start: int) -> Source:
        return self._around(self.inner.in_order(start))

    def prepare_random_access(self) -> None:
        self.inner.prepare_random_access()


class Limited(Wrapper):
    """The first records. Those behind them are never read, counted or checked."""

    def __init__(self, inner: Source, limit: int) -> None:
        super().__init__(inner)
        self._limit = limit
        self.splits = {name: _below(self._limit, rows) for name, rows in inner.splits.items()}
        self._count = None if inner.free_size is None else min(inner.free_size, self._limit)

    @property
    def free_size(self) -> int | None:
        return self._count

    def __len__(self) -> int:
        if self._count is None:
            self._count = sum(map(len, self.chunks()))
        return self._count

    def pieces(self, wanted: int) -> Sequence[range]:
        return Source.pieces(self, wanted)

    def portable(self, piece: range) -> tuple[Source, range]:
        return self, piece

    def chunks(self, piece: range | None = None) -> Iterator[Chunk]:
        return self._first_chunks() if piece is None else self.gather(piece)

    def _first_chunks(self) -> Iterator[Chunk]:
        wanted = self._limit
        for chunk in self.inner.chunks():
            yield chunk if len(chunk) <= wanted else chunk.select(range(wanted))
            wanted -= len(chunk)
            if wanted <= 0:
                return

    def prepare_random_access(self) -> None:
        if len(self):
            self.title(len(self) - 1)


def _below(limit: int, indices: Sequence[int]) -> list[int]:
    return [index for index in indices if index < limit]


class Selected(Wrapper):
    """Its record i is the inner source's record `indices[i]`, under the key that it has there."""

    def __init__(self, inner: Source, indices: Array | range) -> None:
        super().__init__(inner)
        self._indices = indices
        self.splits = {}

    def _inner_indices(self, indices: Sequence[int]) -> list[int]:
        return [int(self._indices[index]) for index in indices]

    @property
    def free_size(self) -> int:
        return len(self._indices)

    def __len__(self) -> int:
        return len(self._indices)

    def keys(self, indices: Sequence[int]) -> list[bytes]:
        return self.inner.keys(self._inner_indices(indices))

    def items(self, indices: Sequence[int]) -> Sequence[Any]:
        return self.inner.items(self._inner_indices(indices))

    def title(self, index: int) -> bytes:
        return self.inner.title(int(self._indices[index]))

    def where(self, index: int) -> str:
        return self.inner.where(int(self._indices[index]))

    def take(self, indices: Sequence[int]) -> Chunk:
        return self.inner.take(self._inner_indices(indices))

    def gather(self, indices: Sequence[int]) -> Iterator[Chunk]:
        return self._chunks_at(np.asarray(self._indices)[indices])

    def chunks(self, piece: range | None = None) -> Iterator[Chunk]:
        return self._chunks_at(np.asarray(self._indices)) if piece is None else self.gather(piece)

    def _chunks_at(self, indices: Array) -> Iterator[Chunk]:
        if (np.diff(indices) > 0).all():
            return _in_one_pass(self.inner, indices)
        return self.inner.gather(indices.data)

    def pieces(self, wanted: int) -> Sequence[range]:
        return Source.pieces(self, wanted)

    def portable(self, piece: range) -> tuple[Source, range]:
        return self, piece

    def in_order(self, start: int) -> Source:
        return self


def _in_one_pass(source: Source, ascending: Array) -> Iterator[Chunk]:
    """A scan needs no index of the keys, and suits the formats that can only be read forward."""
    start = 0
    for chunk in source.chunks():
        first, last = ascending.searchsorted([start, start + len(chunk)])
        if first == len(ascending):
            return
        if first < last:
            yield chunk.select((ascending[first:last] - start).tolist())
        start += len(chunk)
