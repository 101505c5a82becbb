"""Records travel in Chunks of unparsed items, and a Codec says what an item means."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from caffetools._base.types import Array, Batch, Buffer
from caffetools.errors import FormatError
from caffetools.io._record_values import serialize_record
from caffetools.io._records.record import Record

if TYPE_CHECKING:
    from caffetools._formats.lists.image_list import ImageList
    from caffetools.io._images.codecs import Colour

Result = TypeVar("Result")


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
        """The `extras` that `value` leaves out."""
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

    def located(self, error: FormatError, row: int) -> FormatError:
        """A codec's error, which holds the cause alone, as a message that names the record."""
        return type(error)(f"{self.where(row)}: {str(error).rstrip('.')}.")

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
