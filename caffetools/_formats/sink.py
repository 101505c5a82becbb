"""Writing: a Sink, the one loop that fills it, and the one policy for bad records."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from caffetools._base.parallel import map_ordered
from caffetools._base.types import Buffer, Progress, StrPath
from caffetools._base.wording import log
from caffetools._formats.source import Chunk, Source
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


class Losses:
    """Warns once of each kind of thing that records hold and an output does not."""

    def __init__(self) -> None:
        self.warnings: dict[str, str] = {}

    def note(self, chunk: Chunk, lost: Callable[[Chunk], set[str]], found: set[str]) -> None:
        """`found` is `lost(chunk)`, which a worker can compute."""
        for name in sorted(found - self.warnings.keys()):
            row = next(row for row in range(len(chunk)) if name in lost(chunk.select([row])))
            kept = chunk.select([row]).each(chunk.codec.label)[0]
            which = f", here {kept}" if "labels" in name and isinstance(kept, int) else ""
            self.warnings[name] = (
                f"{chunk.where(row)} has {name}, which the output leaves out, as in any "
                f"other record. It keeps the image and one whole label{which}."
            )
            log.warning("%s", self.warnings[name])


class Writing(NamedTuple):
    """What a format may need to know beside its path."""

    outside: Sequence[StrPath] = ()  # the datasets that the output must not lie in
    is_result: bool = False  # computed tensors, which replace their like without --overwrite
    class_names: Mapping[int, str] | None = None
    shard_size: int | None = None
    resumes: bool = False  # what an interrupted run has built stays, for `Sink.resume`


class Sink(ABC):
    """Its constructor claims its place from an `Outputs`, which the job publishes."""

    format: str
    needs_keys = True
    files: Sequence[str] = ()  # what it wrote, if that is more than the path it was given

    @functools.cached_property
    def losses(self) -> Losses:
        return Losses()

    def loses(self, chunk: Chunk) -> set[str]:
        """What it cannot carry of these records. `drain` tells the user."""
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
    def write(self, chunk: Chunk, encoded: Any) -> None:
        """Store sound rows, in order and on one thread. Of `chunk`, use `keys` and `where`."""

    @abstractmethod
    def finish(self) -> None: ...


def counting(progress: Progress, total: int | None) -> Callable[[int], None]:
    """An `advance` for `drain`."""
    done = 0

    def advance(rows: int) -> None:
        nonlocal done
        done += rows
        progress(done, total)

    return advance


def drain(
    chunks: Iterable[Chunk],
    sink: Sink,
    *,
    errors: ErrorLimit | None = None,
    rekey: Callable[[Sequence[Buffer]], list[bytes]] | None = None,
    jobs: int | None = 1,
    advance: Callable[[int], object] = lambda rows: None,
) -> None:
    """Encode on threads and write in order. Without `errors`, a bad record ends it."""

    def work(chunk: Chunk) -> tuple[Chunk, Any, set[str]]:
        return chunk, sink.encode(chunk), sink.loses(chunk)

    with map_ordered(work, chunks, jobs=jobs) as results:
        for chunk, encoded, lost in results:
            sink.losses.note(chunk, sink.loses, lost)
            if isinstance(encoded, list):
                sound = []
                for row, result in enumerate(encoded):
                    if not isinstance(result, FormatError):
                        sound.append(row)
                    elif errors:
                        errors.add(chunk.where(row), result)
                    else:
                        raise type(result)(f"{chunk.where(row)}: {result}.")
                chunk, encoded = chunk.select(sound), [encoded[row] for row in sound]
            if rekey:
                chunk = Chunk(chunk.codec, rekey(chunk.keys), chunk.items)
            if len(chunk):
                sink.write(chunk, encoded)
                advance(len(chunk))
