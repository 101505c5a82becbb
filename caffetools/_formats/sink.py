"""Writing: a Sink, the one loop that fills it, and the one policy for bad records."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from caffetools._formats.source import Chunk
from caffetools._parallel import map_ordered
from caffetools._types import Buffer
from caffetools._wording import log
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


class Sink(ABC):
    """Its constructor claims its place from an `Outputs`, which the job publishes."""

    format: str
    needs_keys = True

    def begin(self, count: int | None) -> None:  # noqa: B027
        """`count` records will come, if that is known."""

    @abstractmethod
    def encode(self, chunk: Chunk) -> Any:
        """The costly part, on any thread. A list has a result or a FormatError for each row."""

    @abstractmethod
    def write(self, chunk: Chunk, encoded: Any) -> None:
        """Store sound rows. Chunks come in order, on one thread."""

    @abstractmethod
    def finish(self) -> None: ...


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
    with map_ordered(lambda chunk: (chunk, sink.encode(chunk)), chunks, jobs=jobs) as results:
        for chunk, encoded in results:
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
