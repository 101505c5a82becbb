"""Reading: a Source hands out a dataset's records, in order or by index."""

import functools
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, Self

from caffetools._formats.chunks import Chunk, Codec

if TYPE_CHECKING:
    from caffetools._formats.lists.image_list import ImageList

Names = Mapping[int, str]  # of classes, by label
Splits = Mapping[str, Sequence[int]]
Stores = Literal["values", "files", "pixels"]
"""How a format keeps an image: in a database's value of any form, as an image file, or decoded."""

_MOST_PIECES = 1024


class Storage(ABC):
    """The files that hold a dataset. Wrappers of a source share its storage."""

    format: str  # lmdb, leveldb, list, folder, ...
    file_names: Sequence[str] = ()  # of the plain files that hold its records, such as shards
    rows_at_once = 64  # so that a chunk is worth a task, and fits in memory
    gives_views = False  # of mapped pages, so holding many items takes no memory
    has_only_pixels = False  # known without reading: none of its records is an image file
    has_labels = True  # False for one image alone. A list's `image_files` tell for themselves
    numbers_its_classes = False  # by their sorted names, since nothing states a label
    lists_target_files = False  # a list whose lines name a mask or an annotation too

    @property
    @abstractmethod
    def size_on_disk(self) -> int: ...

    @abstractmethod
    def find(self, key: bytes) -> Chunk | None:
        """A record by its key, or by the number or the path in that."""

    def files_like(self, path: str) -> Iterable[str]:
        """The files that it reads and that may be `path`."""
        if not self.file_names:
            return []
        name = self._names_by_real_path.get(os.path.realpath(path))
        return [name] if name else []

    @functools.cached_property
    def _names_by_real_path(self) -> dict[str, str]:
        return {os.path.realpath(name): name for name in self.file_names}

    def caveats(self, output: Stores) -> list[str]:
        """What to warn of when the records go into a format of that kind."""
        return []

    def verify(self) -> None:  # noqa: B027
        """Raise if it is damaged, as far as that shows without parsing a record."""

    def close(self) -> None:  # noqa: B027
        """Only for a job, once no chunk is in use. Otherwise the last reference closes it."""


class Source(ABC):
    """A dataset, in the order of its keys. Threads may share it; it may be forked or pickled."""

    name: str
    class_names: Names | None = None
    splits: Splits = MappingProxyType({})  # the indices of each, if it holds a dataset's splits
    split: str | None = None  # the name of the one that was chosen, if it is only that
    image_files: "ImageList | None" = None  # the records, if they are files that a list could name

    @property
    @abstractmethod
    def codec(self) -> Codec:
        """For its `items`. A chunk brings its own."""

    @property
    @abstractmethod
    def storage(self) -> Storage: ...

    @abstractmethod
    def __len__(self) -> int:
        """The number of records, whatever it costs."""

    @property
    def free_size(self) -> int | None:
        """The number of records, where that takes no reading."""
        return len(self)

    @abstractmethod
    def keys(self, indices: Sequence[int]) -> list[bytes]: ...

    def items(self, indices: Sequence[int]) -> Sequence[Any]:
        return indices

    def title(self, index: int) -> bytes:
        """What a user calls a record: its key, or an image's path as listed."""
        return self.keys([index])[0]

    def where(self, index: int) -> str:
        """Where a record is, to begin a message with."""
        return self.codec.place(self.keys([index])[0], index)

    def take(self, indices: Sequence[int]) -> Chunk:
        return Chunk(self.codec, self.keys(indices), self.items(indices))

    def gather(self, indices: Sequence[int]) -> Iterator[Chunk]:
        """The records at these indices, in as many chunks as it takes."""
        rows = self.storage.rows_at_once
        for start in range(0, len(indices), rows):
            yield self.take(indices[start : start + rows])

    def chunks(self, piece: Any = None) -> Iterator[Chunk]:
        """All records in one pass, or one of `pieces`."""
        return self.gather(range(len(self)) if piece is None else piece)

    # The rest only makes reading in parallel cheaper. The defaults are right for any source.

    def pieces(self, wanted: int) -> Sequence[Any]:
        """Runs of the records for workers to read on their own. They depend on the data alone."""
        size = len(self)
        count = min(max(wanted, size // 256, 1), _MOST_PIECES, size)
        return [range(size * index // count, size * (index + 1) // count) for index in range(count)]

    def portable(self, piece: Any) -> tuple["Source", Any]:
        """A source and a piece of it with the same records, to send to another machine."""
        return self, piece

    def in_order(self, start: int) -> "Source":
        """The same source, for one pass in runs of neighbouring indices from `start` on."""
        return self

    def prepare_random_access(self) -> None:  # noqa: B027
        """Do once what each thread or worker process would otherwise do for itself."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.storage.close()


class FormatSource(Source, Codec, Storage):
    """What a format implements. With `__len__`, `keys` and `parse`, its items are indices."""

    @property
    def codec(self) -> Codec:
        return self

    @property
    def storage(self) -> Storage:
        return self

    def place(self, key: bytes, item: Any) -> str:
        return f"{self.name}: record '{os.fsdecode(key)}'"

    @property
    def size_on_disk(self) -> int:
        return os.path.getsize(self.name)

    def find(self, key: bytes) -> Chunk | None:
        for chunk in self.chunks():
            for row, found in enumerate(map(bytes, chunk.keys)):
                number, _, path = found.partition(b"_")
                if key in (found, path) or key.zfill(len(number)) == number:
                    return chunk.select([row])
        return None
