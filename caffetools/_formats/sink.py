"""Writing: what a Sink does, and the one policy for bad records."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from caffetools._base.types import Buffer, Progress, StrPath
from caffetools._base.wording import log
from caffetools._formats.chunks import Chunk
from caffetools._formats.source import Source, Stores
from caffetools.errors import FormatError


class TooManyErrors(FormatError):
    """--max_errors is passed."""


class ErrorLimit:
    """Names each bad record, counts them, and knows when to stop."""

    def __init__(self, most: int | None) -> None:
        self.most = most
        self.count = 0

    def is_passed_by(self, count: int) -> bool:
        return self.most is not None and count > self.most

    def add(self, where: str, cause: object, outcome: str = "Skipped") -> None:
        self.count += 1
        if self.is_passed_by(self.count):
            raise TooManyErrors(
                f"{where}: {cause}. That is more bad records than --max_errors {self.most} allows."
            )
        log.warning("%s: %s. %s.", where, cause, outcome)


class Writing(NamedTuple):
    """What a format may need to know beside its path."""

    outside: Sequence[StrPath] = ()  # the datasets that the output must not lie in
    is_result: bool = False  # computed tensors, which replace their like without --overwrite
    class_names: Mapping[int, str] | None = None
    shard_size: int | None = None
    earlier: Source | None = None  # under --append, the records that come first
    resumes: bool = False  # what an interrupted run has built stays, for `ResumableSink.resume`


@dataclasses.dataclass
class RowKeys:
    """The keys of the records that a Sink is to write, and their places for messages."""

    keys: Sequence[Buffer]
    places: Sequence[int]
    where_is: Callable[[int], str]

    def __len__(self) -> int:
        return len(self.keys)

    def where(self, row: int) -> str:
        return self.where_is(self.places[row])


class Sink(ABC):
    """Its constructor claims its place from an `Outputs`, which the job publishes."""

    format: str
    stores: Stores = "values"
    needs_keys = True
    wants_stored_order = True  # colour as Caffe stores it, whatever order a transform gives
    files: Sequence[str] = ()  # what it wrote, if that is more than the path it was given
    kept = 0  # the records that it began with, under --append

    def loses(self, chunk: Chunk) -> set[str]:
        """What it cannot carry of these records. The loop tells the user."""
        return chunk.codec.extras(chunk.items)

    def begin(self, count: int | None) -> None:  # noqa: B027
        """Exactly `count` records will come, if that is known."""

    def copy_whole(self, source: Source, progress: Progress) -> bool:
        """Become a copy of the source without visiting its records, if the format has a way."""
        return False

    @abstractmethod
    def encode(self, chunk: Chunk) -> Any:
        """The costly part, on any thread. A list has a result or a FormatError for each row."""

    @abstractmethod
    def write(self, rows: RowKeys, encoded: Any) -> None:
        """Store sound rows, in order and on one thread."""

    @abstractmethod
    def finish(self) -> None: ...


class ResumableSink(Sink):
    """The Sink of a format that `resumes`."""

    @abstractmethod
    def checkpoint(self) -> str:
        """Make all so far durable, and tell how far that is."""

    @abstractmethod
    def resume(self, position: str, written: int) -> None:
        """In place of `begin`: return to a checkpoint, up to which `written` records had come."""
