"""Several sources, one after the other."""

import bisect
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from caffetools._base.types import Buffer
from caffetools._formats.chunks import Chunk, Codec, Sample
from caffetools._formats.meaning import shared_names
from caffetools._formats.source import FormatSource, Source, Stores
from caffetools.io._records.record import Record

if TYPE_CHECKING:
    from caffetools._formats.lists.image_list import ImageList
    from caffetools.io._images.codecs import Colour

_ROWS = 128  # a sink may decode all of a chunk at once


class Joined(FormatSource):
    """Taken by index, an item is a part's codec and its own item. Keys need not ascend."""

    def __init__(self, parts: Sequence[Source]) -> None:
        self.parts = parts
        self.name, self.format = parts[0].name, parts[0].storage.format
        self.class_names = shared_names(parts)
        self.file_names = [name for part in parts for name in part.storage.file_names]
        self._without_file_names = [part for part in parts if not part.storage.file_names]
        self.gives_views = all(part.storage.gives_views for part in parts)
        self.rows_at_once = min(_ROWS, *(part.storage.rows_at_once for part in parts))

    @property
    def free_size(self) -> int | None:
        return None if any(part.free_size is None for part in self.parts) else len(self)

    def __len__(self) -> int:
        return sum(map(len, self.parts))

    def chunks(self, piece: Any = None) -> Iterator[Chunk]:
        return itertools.chain.from_iterable(part.chunks() for part in self.parts)

    def take(self, indices: Sequence[int]) -> Chunk:
        starts = [0, *itertools.accumulate(map(len, self.parts))]
        owners = [bisect.bisect(starts, index) - 1 for index in indices]
        wanted: dict[int, list[int]] = {}
        for owner, index in zip(owners, indices, strict=True):
            wanted.setdefault(owner, []).append(index - starts[owner])
        chunks = {owner: self.parts[owner].take(own) for owner, own in wanted.items()}
        keys = {owner: iter(chunk.keys) for owner, chunk in chunks.items()}
        items = {owner: iter(chunk.items) for owner, chunk in chunks.items()}
        rows = [(chunks[owner].codec, next(items[owner])) for owner in owners]
        return Chunk(self, [next(keys[owner]) for owner in owners], rows)

    def keys(self, indices: Sequence[int]) -> list[bytes]:
        return list(map(bytes, self.take(indices).keys))

    def where(self, index: int) -> str:
        return self.take([index]).where(0)

    def files_like(self, path: str) -> Iterable[str]:
        """One look-up serves all the shards that a shell's `*` has named."""
        yield from super().files_like(path)
        for part in self._without_file_names:
            yield from part.storage.files_like(path)

    def caveats(self, output: Stores) -> list[str]:
        return [caveat for part in self.parts for caveat in part.storage.caveats(output)]

    def close(self) -> None:
        for part in self.parts:
            part.storage.close()

    def place(self, key: bytes, item: tuple[Codec, Any]) -> str:
        return item[0].place(key, item[1])

    def parse(self, item: tuple[Codec, Any]) -> Record:
        return item[0].parse(item[1])

    def listed(self, item: tuple[Codec, Any]) -> "tuple[ImageList, int] | None":
        return item[0].listed(item[1])

    def value(self, item: tuple[Codec, Any]) -> Buffer:
        return item[0].value(item[1])

    def sample(self, item: tuple[Codec, Any], colour: "Colour") -> Sample:
        return item[0].sample(item[1], colour)

    def extras(self, items: Sequence[tuple[Codec, Any]]) -> set[str]:
        return {name for part, own in self._by_part(items) for name in part.extras(own)}

    def lost_in_values(self, items: Sequence[tuple[Codec, Any]]) -> set[str]:
        return {name for part, own in self._by_part(items) for name in part.lost_in_values(own)}

    def _by_part(self, items: Sequence[tuple[Codec, Any]]) -> Iterable[tuple[Codec, list[Any]]]:
        groups: dict[int, tuple[Codec, list[Any]]] = {}
        for part, item in items:
            groups.setdefault(id(part), (part, []))[1].append(item)
        return groups.values()
