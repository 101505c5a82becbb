"""Common ways to read any Source."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from caffetools._base.types import Progress, no_progress
from caffetools._formats.chunks import Chunk, Sample
from caffetools._formats.source import Source
from caffetools.errors import DatabaseError, FormatError

if TYPE_CHECKING:
    from caffetools.io._images.codecs import Colour


def scan(source: Source, progress: Progress = no_progress) -> Iterator[Chunk]:
    """One pass, with progress."""
    done, total = 0, source.free_size
    for chunk in source.chunks():
        progress(done, total)
        done += len(chunk)
        yield chunk
    progress(done, total)


def require_all_read(name: str, stated: int | None, read: int) -> None:
    """After a pass over a dataset, whose count may be known beforehand."""
    if stated not in (None, read):
        raise DatabaseError(f"{name} is damaged: {read:,} of its {stated:,} records read.")


def sample_at(source: Source, index: int, colour: "Colour") -> Sample:
    return source.codec.sample(source.items([index])[0], colour)


def located(source: Source, error: FormatError, index: int) -> FormatError:
    """A codec's error, which holds the cause alone, as a message that names the record."""
    return type(error)(f"{source.where(index)}: {str(error).rstrip('.')}.")


def last_key(source: Source) -> bytes:
    return source.keys([len(source) - 1])[0] if len(source) else b""


def first_size(source: Source) -> tuple[int, ...]:
    """The height and width of the first record."""
    return first_shape(source)[1:]


def first_shape(source: Source) -> tuple[int, ...]:
    for chunk in source.chunks():
        try:
            return tuple(chunk.codec.sample(chunk.items[0], "native").planes.shape)
        except FormatError as error:
            raise located(source, error, 0) from None
    raise FormatError(f"{source.name} is empty: it has no records.")
