"""One pass over a database's records, under --limit and with progress."""

from collections.abc import Iterator

from caffetools._parallel import Progress
from caffetools.db._reader import Reader, ReaderViews
from caffetools.db._store import Value

Chunk = list[tuple[Value, Value]]


def scan(reader: Reader, limit: int | None, progress: Progress) -> Iterator[Chunk]:
    """Lists of about a megabyte. Keys and values may be views, which die with the reader."""
    views = ReaderViews(reader)
    total = views.known_count and min(views.known_count, limit or views.known_count)
    done = 0
    for chunk in views.chunks(1 << 20):
        progress(done, total)
        if limit is not None and done + len(chunk) >= limit:
            yield chunk[: limit - done]
            return
        done += len(chunk)
        yield chunk
