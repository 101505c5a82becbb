"""Reading: a Source hands out Chunks of items, and its Codec says what an item means."""

import copy
import dataclasses
import functools
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Self, TypeVar

from caffetools._base.options import flag
from caffetools._base.types import Array, Batch, Buffer, Progress, StrPath, no_progress
from caffetools._formats.lists.class_names import ClassNames, read_class_names
from caffetools._formats.lists.layout import ListLayout
from caffetools._formats.splits import choose_split
from caffetools.errors import FormatError
from caffetools.io._records.record import Record
from caffetools.io._records.serializing import serialize_record

if TYPE_CHECKING:
    from caffetools._formats.lists.image_list import ImageList
    from caffetools.io._images.codecs import Colour

Result = TypeVar("Result")
Names = Mapping[int, str]  # of classes, by label
Splits = Mapping[str, Sequence[int]]
Stores = Literal["values", "files", "pixels"]
"""How a format keeps an image: in a database's value of any form, as an image file, or decoded."""

_MOST_PIECES = 1024


@dataclasses.dataclass(kw_only=True)
class Reading(ListLayout):
    """How to take a path as a dataset."""

    root: StrPath | None = flag(
        None, "The folder or archive that the paths in a list start from.", "DIR"
    )
    labels_file: StrPath | None = None
    list_encoding: str | None = None
    channels_last: bool = flag(False, "An HDF5 or .npz file's images are N×H×W×C.")

    keeps_labels: ClassVar[bool] = True  # whether the job stores or uses the labels
    passes_values_on = False  # unparsed, so their pages need a closer check
    _reads_all_splits = False

    @property
    def takes_targets(self) -> bool:
        """Whether a list may have masks or floats as its labels."""
        return not self.keeps_labels

    @property
    def partner(self) -> Literal["mask"] | None:
        """What a file at the end of a line is, where it could be an image of a stack."""
        return None

    @property
    def meets_by_name(self) -> bool:
        """Whether --labels_file renames or renumbers the classes of a source that has its own."""
        return self.keeps_labels

    @functools.cached_property
    def class_names(self) -> ClassNames | None:
        return read_class_names(self.labels_file, self.list_encoding) if self.labels_file else None

    @property
    def names_by_label(self) -> Names | None:
        return self.class_names.names if self.class_names else None

    def choose_split(self, dataset: str, splits: Collection[str]) -> str | None:
        """Which of a dataset's splits to read, or None for all of it."""
        must_choose = self.keeps_labels and not self._reads_all_splits
        return choose_split(dataset, splits, self.split, uses_labels=must_choose)

    def of_all_splits(self) -> Self:
        """The same, for a dataset that is only compared with, or is read split by split."""
        whole = copy.copy(self)
        whole.split, whole._reads_all_splits = None, True
        return whole


class Sample(NamedTuple):
    planes: Array  # C×H×W. It may be a view of a database's pages, so users get only copies.
    label: int
    damage: str | None
    decoded: bool


class Codec(ABC):
    """An item is a stored value, or whatever leads to one. A FormatError holds the cause alone."""

    holds_values = False  # its items are a database's values, to be passed on unparsed

    @abstractmethod
    def parse(self, item: Any) -> Record: ...

    @abstractmethod
    def place(self, key: bytes, item: Any) -> str:
        """Where a record is, to begin a message with."""

    def label(self, item: Any) -> int:
        return self.parse(item).label

    def listed(self, item: Any) -> "tuple[ImageList, int] | None":
        """The list and the entry in it, if the item stands for image files and no stored record."""
        return None

    def value(self, item: Any) -> Buffer:
        """What a database would store."""
        return serialize_record(self.parse(item))

    def sample(self, item: Any, colour: "Colour") -> Sample:
        from caffetools.io._images.codecs import decoded_view

        record = self.parse(item)
        planes, damage = decoded_view(record, colour)
        return Sample(planes, record.label, damage, record.pixels is None)

    def stack(self, items: Sequence[Any]) -> tuple[Batch, Sequence[int]] | None:
        """The values and labels at once, if these are raw records of one shape."""
        return None

    def extras(self, items: Sequence[Any]) -> set[str]:
        """The names of all that these hold beside an image and a label: see `Record.extras`."""
        return set()

    def lost_in_values(self, items: Sequence[Any]) -> set[str]:
        """Those that `value` leaves out."""
        return set() if self.holds_values else self.extras(items) - {"boxes"}


def parsed_extras(parse: Callable[[Any], Record], items: Sequence[Any]) -> set[str]:
    """`Codec.extras`, for records that are cheap to parse."""
    found: set[str] = set()
    for item in items:
        try:
            record = parse(item)
        except FormatError:  # whoever needs the record says so
            continue
        if record.boxes or record.labels or record.more:
            found.update(record.extras())
    return found


@dataclasses.dataclass
class Chunk:
    """A run of records. Keys and items may be views, which die with the source."""

    codec: Codec
    keys: Sequence[Buffer]
    items: Sequence[Any]
    targets: "Chunk | None" = None  # a mask, an image or numbers for each row

    def __len__(self) -> int:
        return len(self.items)

    def where(self, row: int) -> str:
        return self.codec.place(bytes(self.keys[row]), self.items[row])

    def select(self, rows: Sequence[int]) -> "Chunk":
        keys, items = [self.keys[row] for row in rows], [self.items[row] for row in rows]
        return Chunk(self.codec, keys, items, self.targets and self.targets.select(rows))

    def with_targets(self) -> Iterator["Chunk"]:
        """Itself, its targets, and any that those have in turn: a chunk for each output."""
        chunk: Chunk | None = self
        while chunk is not None:
            yield chunk
            chunk = chunk.targets

    def each(self, work: Callable[[Any], Result]) -> list[Result | FormatError]:
        """The result for each item. A failure is a value, for the job's ErrorLimit."""
        results: list[Result | FormatError] = []
        for item in self.items:
            try:
                results.append(work(item))
            except FormatError as error:
                results.append(error.with_traceback(None))
        return results


class Source(Codec):
    """A dataset, in the order of its keys. Threads may share it; it may be forked or pickled.

    A format implements `size`, `keys` and `parse`. Its items are then the records' indices.
    """

    name: str
    format: str  # lmdb, leveldb, list, folder, ...
    class_names: Names | None = None
    splits: Splits = MappingProxyType({})  # the indices of each, if it holds a dataset's splits
    split: str | None = None  # the name of the one that was chosen, if it is only that
    image_files: "ImageList | None" = None  # the records, if they are files that a list could name
    limit: int | None = None  # of a source that is only the first records of another
    rows_at_once = 64  # so that a chunk is worth a task, and fits in memory

    @abstractmethod
    def size(self) -> int:
        """The number of records, whatever it costs."""

    @abstractmethod
    def keys(self, indices: Sequence[int]) -> list[bytes]: ...

    def items(self, indices: Sequence[int]) -> Sequence[Any]:
        return indices

    def place(self, key: bytes, item: Any) -> str:
        return f"{self.name}: record '{os.fsdecode(key)}'"

    @property
    def free_size(self) -> int | None:
        """`size`, where that takes no reading."""
        return self.size()

    @property
    def size_on_disk(self) -> int:
        return os.path.getsize(self.name)

    def title(self, index: int) -> bytes:
        """What a user calls a record: its key, or an image's path as listed."""
        return self.keys([index])[0]

    def pieces(self, wanted: int) -> Sequence[Any]:
        """Runs of the records for workers to read on their own. They depend on the data alone."""
        size = len(self)
        count = min(max(wanted, size // 256, 1), _MOST_PIECES, size)
        return [range(size * index // count, size * (index + 1) // count) for index in range(count)]

    def chunks(self, piece: Any = None) -> Iterator[Chunk]:
        """One of `pieces`, or all."""
        return self.gather(range(len(self)) if piece is None else piece)

    def portable(self, piece: Any) -> tuple["Source", Any]:
        """A source and a piece of it with the same records, to send to another machine."""
        return self, piece

    def in_order(self, start: int) -> "Source":
        """The same source, for one pass in runs of neighbouring indices from `start` on."""
        return self

    def prepare_random_access(self) -> None:
        """Do once what each thread or worker process would otherwise do for itself."""

    def last_key(self) -> bytes:
        return self.keys([len(self) - 1])[0] if len(self) else b""

    def verify(self) -> None:
        """Raise if the container is damaged, as far as that shows without parsing a record."""

    def caveats(self, output: Stores) -> list[str]:
        """What to warn of when the records go into a format of that kind."""
        return []

    def files_like(self, path: str) -> Iterable[str]:
        """The files that it reads and that may be `path`."""
        return ()

    def find(self, key: bytes) -> Chunk | None:
        """A record by its key, or by the number or the path in that."""
        for chunk in self.chunks():
            for row, found in enumerate(map(bytes, chunk.keys)):
                number, _, path = found.partition(b"_")
                if key in (found, path) or key.zfill(len(number)) == number:
                    return chunk.select([row])
        return None

    def close(self) -> None:
        """Only for a job, once no chunk is in use. Otherwise the last reference closes it."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __len__(self) -> int:
        return self.size()

    def take(self, indices: Sequence[int]) -> Chunk:
        return Chunk(self, self.keys(indices), self.items(indices))

    def sample_at(self, index: int, colour: "Colour") -> Sample:
        return self.sample(self.items([index])[0], colour)

    def gather(self, indices: Sequence[int]) -> Iterator[Chunk]:
        for start in range(0, len(indices), self.rows_at_once):
            yield self.take(indices[start : start + self.rows_at_once])

    def scan(self, progress: Progress = no_progress) -> Iterator[Chunk]:
        """One pass, with progress."""
        done, total = 0, self.free_size
        for chunk in self.chunks():
            progress(done, total)
            done += len(chunk)
            yield chunk
        progress(done, total)

    def where(self, index: int) -> str:
        return self.place(self.keys([index])[0], index)

    def located(self, error: FormatError, index: int) -> FormatError:
        return type(error)(f"{self.where(index)}: {str(error).rstrip('.')}.")


def first_size(source: Source) -> tuple[int, ...]:
    """The height and width of the first record."""
    return first_shape(source)[1:]


def first_shape(source: Source) -> tuple[int, ...]:
    for chunk in source.chunks():
        try:
            return tuple(chunk.codec.sample(chunk.items[0], "native").planes.shape)
        except FormatError as error:
            raise source.located(error, 0) from None
    raise FormatError(f"{source.name} is empty: it has no records.")
