"""What a backend provides: reading one database, and writing one in place."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from caffetools._base.parallel import CHUNK_BYTES
from caffetools._base.types import Buffer, Progress, StrPath
from caffetools.errors import DatabaseError

MAX_KEY_BYTES = 511  # LMDB's limit, held on LevelDB too so that any database can change backend
LMDB_MAGIC = bytes.fromhex("dec0efbe")
RECORD_OVERHEAD = 512  # the bytes that a record counts for in a chunk, beside its value

_END_BYTES = 64 << 10

KeyRange = tuple[bytes, bytes | None]  # from the first, up to but without the second


class Records(NamedTuple):
    keys: Sequence[Buffer]
    values: Sequence[Buffer]


class Damage(Exception):
    """What is wrong in a database's files. Its reader adds the database's name."""


class Miscount(Damage):
    def __init__(self, found: int, stored: int) -> None:
        super().__init__(f"{found:,} of its {stored:,} records read")


def changed(name: str) -> DatabaseError:
    return DatabaseError(f"{name} was replaced or changed after it was opened. Open it again.")


def closed(name: str) -> DatabaseError:
    return DatabaseError(f"The reader of {name} is closed.")


class Descriptor:
    """A file or folder open for reading. It closes with its last reference, so under no thread."""

    number = -1
    _close = staticmethod(os.close)  # `os` may be gone at exit

    def __init__(self, path: StrPath, within: "Descriptor | None" = None) -> None:
        self.number = os.open(path, os.O_RDONLY, dir_fd=within.number if within else None)

    def __del__(self) -> None:
        if self.number >= 0:
            self._close(self.number)


class Watched(Descriptor):
    """A file that may be written over, as by `cp`. Its ends tell that from a mere `touch`."""

    def __init__(self, path: StrPath, within: Descriptor | None = None) -> None:
        super().__init__(path, within)
        self.status = os.fstat(self.number)
        self._date, self._ends = self.status.st_mtime_ns, self._hash_of_ends()

    def has_changed(self) -> bool:
        now = os.fstat(self.number)
        if now.st_mtime_ns != self._date:
            if self._hash_of_ends() != self._ends:
                return True
            self._date = now.st_mtime_ns  # it was only touched
        return now.st_size < self.status.st_size

    def _hash_of_ends(self) -> int:
        starts = (0, max(0, self.status.st_size - _END_BYTES))
        return hash(tuple(os.pread(self.number, _END_BYTES, start) for start in starts))


class StoreReader(ABC):
    """Never changes the database. Threads and forked children may use it, and close it."""

    name: str
    inode: int  # another one at the same path is another database
    known_count: int | None = None
    spares_memory = False  # whether `chunks` releases the pages that it has mapped

    @abstractmethod
    def records(self, views: bool, start: bytes = b"") -> Iterator[tuple[Buffer, Buffer]]:
        """Every record from the key `start` on, or an error. `views` allows mapped pages."""

    def chunks(self, max_bytes: int, keys: KeyRange) -> Iterator[Records]:
        """A range's records, maybe as views. A chunk ends once it has `max_bytes`."""
        chunk, size = [], 0
        for record in self.records(views=True, start=keys[0]):
            if keys[1] is not None and bytes(record[0]) >= keys[1]:
                break
            chunk.append(record)
            size += len(record[1]) + RECORD_OVERHEAD
            if size >= max_bytes:
                yield Records(*zip(*chunk, strict=True))
                chunk, size = [], 0
        if chunk:
            yield Records(*zip(*chunk, strict=True))

    @abstractmethod
    def keys(self) -> Iterator[bytes]: ...

    def cuts(self, count: int) -> list[bytes] | None:
        """Keys that part the records into `count` like runs, if its index shows them."""
        return None

    @abstractmethod
    def edges(self, keys: KeyRange) -> tuple[bytes, bytes]:
        """The first and the last key of a range that is not empty."""

    @abstractmethod
    def get_many(self, keys: Sequence[bytes], views: bool) -> list[Buffer | None]: ...

    @abstractmethod
    def verify(self) -> None: ...

    def read_thoroughly(self) -> None:  # noqa: B027
        """From now on, check what is read as `verify` would."""

    def copy_pages(self, data_file: Path, progress: Progress) -> bool:
        """Write all records to a new LMDB file as `mdb_copy -c` does, if that can be done."""
        return False

    @abstractmethod
    def close(self) -> None: ...


class StoreWriter(ABC):
    """Gathers records into transactions, and refuses keys that the backend would lose."""

    def __init__(self, folder: Path, name: str) -> None:
        self.folder = folder
        self.name = name
        self.last_key = b""  # the greatest so far
        self._pending: list[tuple[bytes, Buffer]] = []
        self._pending_bytes = 0
        self._ascending = True

    def put_many(self, records: Iterable[tuple[bytes, Buffer]]) -> None:
        for record in records:
            key, value = record
            if not 0 < len(key) <= MAX_KEY_BYTES:
                raise DatabaseError(
                    f"{self.name}: the key '{os.fsdecode(key[:40])}' has {len(key)} bytes; "
                    f"a key holds 1 to {MAX_KEY_BYTES}."
                )
            if key > self.last_key:
                self.last_key = key
            else:
                self._ascending = False
            self._pending.append(record)
            self._pending_bytes += len(value) + 256
            if self._pending_bytes >= CHUNK_BYTES:
                self.flush()

    def flush(self) -> None:
        if self._pending:
            self._commit(self._pending, self._ascending)
            self._pending, self._pending_bytes, self._ascending = [], 0, True

    def _lost_work(self) -> DatabaseError:
        return DatabaseError(
            f"Cannot resume {self.name}: files in {self.folder} are gone. Delete that folder."
        )

    def _repeated_key(self, key: bytes) -> DatabaseError:
        return DatabaseError(f"{self.name}: the key '{os.fsdecode(key)}' is written twice.")

    @abstractmethod
    def _commit(self, records: list[tuple[bytes, Buffer]], ascending: bool) -> None: ...

    @abstractmethod
    def checkpoint(self) -> None:
        """Make all records so far survive a kill or a power cut, for `resume_after`."""

    @abstractmethod
    def finish(self) -> None:
        """Leave a complete database on disk, and close it."""

    @abstractmethod
    def close(self) -> None:
        """Let go of the files, complete or not."""
