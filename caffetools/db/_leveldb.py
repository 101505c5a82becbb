"""The LevelDB backend."""

import contextlib
import os
import shutil
import struct
import tempfile
from collections.abc import Iterator, Sequence
from multiprocessing.util import Finalize
from pathlib import Path
from typing import Any

from caffetools._staging import sync
from caffetools._types import Buffer
from caffetools.db._store import KeyRange, StoreReader, StoreWriter
from caffetools.errors import DatabaseError

try:
    import plyvel
except ImportError:
    import plyvel_next as plyvel

_LOG_BLOCK = 32768
_LOG_HEADER = struct.Struct("<IHB")  # checksum, length, kind
_PADDING, _WHOLE, _LAST_PART = 0, 1, 4


class LevelDbReader(StoreReader):
    """Every open locks and rewrites a LevelDB, so this opens a temporary folder of links."""

    def __init__(self, folder: Path, name: str) -> None:
        self._name = name
        self._check_journals(folder)
        self._links = Path(tempfile.mkdtemp(prefix="caffetools-"))
        # plyvel finds the cursors to close by weak references, which the cycle collector clears
        # first. A cursor that outlives its database crashes, so the finaliser holds them too.
        self._handles: list[Any] = []  # the database, then its open cursors
        # Unlike atexit, this also runs when a multiprocessing worker ends, and only in its owner.
        self._release = Finalize(self, _release, (self._handles, self._links), exitpriority=0)
        for file in folder.resolve().iterdir():
            if file.suffix in (".ldb", ".sst"):
                # LevelDB reads either extension but writes .ldb: so never through a link.
                if not (file.suffix == ".sst" and file.with_suffix(".ldb").exists()):
                    (self._links / file.name).with_suffix(".sst").symlink_to(file)
            elif file.suffix == ".log":
                (self._links / file.name).symlink_to(file)
            elif file.name == "CURRENT" or file.name.startswith("MANIFEST-"):
                shutil.copyfile(file, self._links / file.name)
        with self._reporting():
            # Without paranoid_checks, the records of a damaged log are dropped in silence.
            self._db = plyvel.DB(str(self._links), paranoid_checks=True, max_open_files=100)
        self._handles.append(self._db)

    def _check_journals(self, folder: Path) -> None:
        """LevelDB takes a lost or cut-off journal for a crash, and carries on without it."""
        logs = list(folder.glob("[0-9]*.log"))
        if not logs:
            raise DatabaseError(
                f"{self._name} has lost its .log file, which holds its last records. "
                "To read the rest, create an empty 000000.log in it."
            )
        for journal in [*logs, *folder.glob("MANIFEST-*")]:
            if not _ends_with_whole_record(journal):
                raise DatabaseError(
                    f"{self._name} is damaged: {journal.name} ends in the middle of a record."
                )

    def records(self, views: bool, start: bytes = b"") -> Iterator[tuple[Buffer, Buffer]]:
        return ((at.key(), at.value()) for at in self._walk(start))

    def keys(self) -> Iterator[bytes]:
        return (at.key() for at in self._walk(b""))

    def _walk(self, start: bytes) -> Iterator[Any]:
        count = 0
        with self._cursor() as cursor:
            cursor.seek(start)
            while cursor.valid():
                yield cursor
                count += 1
                cursor.next()
        if not start:
            self.known_count = count

    def edges(self, keys: KeyRange) -> tuple[bytes, bytes]:
        with self._cursor() as cursor:
            cursor.seek(keys[0])
            first = cursor.key() if cursor.valid() else b""
            if keys[1]:
                cursor.seek(keys[1])
            cursor.prev() if keys[1] and cursor.valid() else cursor.seek_to_last()
            return first, cursor.key() if cursor.valid() else b""

    def get_many(self, keys: Sequence[bytes], views: bool) -> list[Buffer | None]:
        with self._reporting():
            return [self._db.get(key, verify_checksums=True) for key in keys]

    def close(self) -> None:
        self._release()

    @contextlib.contextmanager
    def _cursor(self) -> Iterator[Any]:
        with self._reporting():
            # The plain iterator ends silently at a damaged table; the raw one raises.
            cursor = self._db.raw_iterator(verify_checksums=True, fill_cache=False)
            self._handles.append(cursor)
            try:
                yield cursor
            finally:
                cursor.close()
                self._handles.remove(cursor)

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except plyvel.Error as error:
            cause = _cause(error).replace(f"{self._links}/", "")
            raise DatabaseError(f"{self._name} is damaged or unreadable ({cause}).") from None


def _release(handles: list[Any], links: Path) -> None:
    for handle in handles[::-1]:
        handle.close()
    shutil.rmtree(links, ignore_errors=True)


def _ends_with_whole_record(journal: Path) -> bool:
    with journal.open("rb") as file:
        file.seek(max(0, journal.stat().st_size - 1) // _LOG_BLOCK * _LOG_BLOCK)
        block = file.read()
    offset, last_kind = 0, _WHOLE
    while offset + _LOG_HEADER.size <= len(block):
        _, length, kind = _LOG_HEADER.unpack_from(block, offset)
        if kind == _PADDING:
            break
        offset, last_kind = offset + _LOG_HEADER.size + length, kind
    return offset <= len(block) and not any(block[offset:]) and last_kind in (_WHOLE, _LAST_PART)


def _cause(error: Exception) -> str:
    cause = error.args[0] if error.args else error
    return os.fsdecode(cause) if isinstance(cause, bytes) else str(cause)


class LevelDbWriter(StoreWriter):
    def __init__(self, folder: Path, name: str, resume_after: bytes | None) -> None:
        super().__init__(folder, name)
        if resume_after is not None and not (folder / "CURRENT").exists():
            raise self._lost_work()
        with self._reporting():
            # Some builds of Caffe lack snappy, and abort on a compressed table.
            self._db = plyvel.DB(
                str(folder),
                create_if_missing=True,
                compression=None,
                write_buffer_size=16 << 20,
                max_file_size=32 << 20,
                max_open_files=100,
            )
            if resume_after is not None:
                for key in self._db.iterator(start=resume_after + b"\0", include_value=False):
                    self._db.delete(key)
                self.last_key = resume_after

    def _commit(self, records: list[tuple[bytes, Buffer]], ascending: bool) -> None:
        with self._reporting():
            if not ascending:
                seen: set[bytes] = set()
                for key, _ in records:
                    if key in seen or self._db.get(key) is not None:
                        raise self._repeated_key(key)
                    seen.add(key)
            with self._db.write_batch(transaction=True) as batch:
                for key, value in records:
                    batch.put(key, bytes(value))

    def checkpoint(self) -> None:
        self.flush()
        with self._reporting():
            # Compacting an empty range moves the log to a synced table, and touches no other.
            self._db.compact_range(start=b"\0", stop=b"\0")
            # Compaction reports no error, but the next write does.
            self._db.write_batch(sync=True).write()

    def finish(self) -> None:
        self.checkpoint()
        self.close()
        for file in self.folder.iterdir():
            sync(file)

    def close(self) -> None:
        self._db.close()

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except plyvel.Error as error:
            cause = _cause(error).rpartition(": ")[2]
            raise DatabaseError(f"Cannot write {self.name}: {cause}.") from None
