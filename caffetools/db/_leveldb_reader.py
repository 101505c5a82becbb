"""Reading a LevelDB from its files.

LevelDB's own library cannot only read. It locks and rewrites what it opens, and compacts on a
thread that a forked child lacks, and waits for.
"""

import bisect
import contextlib
import heapq
import itertools
import operator
import os
import re
import shlex
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from caffetools._base.types import Buffer
from caffetools.db._leveldb_files import (
    Entry,
    Index,
    TableFile,
    TornRecord,
    read_log,
    read_manifest,
)
from caffetools.db._store import Damage, Descriptor, KeyRange, StoreReader, Watched, changed, closed
from caffetools.errors import DatabaseError

_NUMBERED = re.compile(r"(\d+)\.(log|ldb|sst)")
_KEY, _LAST = operator.itemgetter(0), operator.attrgetter("last")
_RECORDS_A_CHECK = 256
_MOST_KEPT_OPEN = 64
_kept_open: "weakref.WeakSet[TableFile]" = weakref.WeakSet()


class _Folder:
    """Held open, so that a name never leads into a database that has taken this one's place."""

    def __init__(self, path: Path, name: str) -> None:
        self.name = name
        self.place = Descriptor(path)
        self._watched: Watched | None = None

    def open(self, name: str) -> BinaryIO:
        return open(os.open(name, os.O_RDONLY, dir_fd=self.place.number), "rb")

    def stat(self, name: str) -> os.stat_result:
        return os.stat(name, dir_fd=self.place.number)

    def watch(self, table: str) -> None:
        self._watched = Watched(table, self.place)

    def refuse_change(self) -> None:
        if self._watched and self._watched.has_changed():
            raise changed(self.name)

    def open_table(self, name: str, known: os.stat_result) -> TableFile:
        try:
            file = Descriptor(name, self.place)
        except FileNotFoundError:
            raise changed(self.name) from None
        if os.fstat(file.number).st_mtime_ns != known.st_mtime_ns:  # replaced, or only touched
            self.refuse_change()
            if self._watched and not os.fstat(self._watched.number).st_nlink:
                raise changed(self.name)
        return TableFile(file, name, known.st_size)


class _Table:
    def __init__(self, folder: _Folder, name: str, first: bytes, last: bytes, size: int) -> None:
        self.first, self.last = first, last
        self._folder, self._name, self._status = folder, name, folder.stat(name)
        self._kept: tuple[TableFile, Index] | None = None
        self._index: Index | None = None
        if self._status.st_size < size:
            raise Damage(f"{name} has {self._status.st_size:,} of {size:,} bytes")

    def _open(self, again: bool) -> tuple[TableFile, Index]:
        """What will be needed `again` is kept."""
        file = self._folder.open_table(self._name, self._status)
        index = self._index or file.index()
        if again:
            self._index = index
            if len(_kept_open) < _MOST_KEPT_OPEN:
                self._kept = file, index
                _kept_open.add(file)
        return file, index

    def entries(self, start: bytes, views: bool, again: bool = False) -> Iterator[Entry]:
        """From the block that `start` is in."""
        file, index = self._kept or self._open(again)
        return file.entries(index, bisect.bisect_left(index.keys, start), views)

    def key_before(self, stop: bytes) -> bytes:
        file, index = self._kept or self._open(again=True)
        block_before = max(0, bisect.bisect_left(index.keys, stop) - 1)
        keys = (key for key, _, _ in file.entries(index, block_before, views=True))
        return max(itertools.takewhile(lambda key: key < stop, keys))


class _Logged:
    """The entries that are not yet in a table, which serve as one."""

    def __init__(self, entries: list[Entry]) -> None:
        self._entries = sorted(entries, key=operator.itemgetter(0, 1))
        self.first, self.last = self._entries[0][0], self._entries[-1][0]

    def entries(self, start: bytes, views: bool, again: bool = False) -> Iterator[Entry]:
        for row in range(bisect.bisect_left(self._entries, start, key=_KEY), len(self._entries)):
            key, age, value = self._entries[row]
            yield key, age, value if views else bytes(value)

    def key_before(self, stop: bytes) -> bytes:
        return self._entries[bisect.bisect_left(self._entries, stop, key=_KEY) - 1][0]


Run = list[_Table | _Logged]
"""Tables in key order that do not overlap. A database written in key order is one run."""


class LevelDbReader(StoreReader):
    def __init__(self, path: Path, name: str) -> None:
        self.name = name
        folder = _Folder(path, name)
        self.inode = os.fstat(folder.place.number).st_ino
        with self._reporting():
            runs = _as_runs(_open_tables(folder))
        self._opened: tuple[_Folder, list[Run]] | None = folder, runs

    def records(self, views: bool, start: bytes = b"") -> Iterator[tuple[Buffer, Buffer]]:
        count, previous = 0, None
        with self._reporting():
            for key, age, value in self._entries(start, views):
                if key != previous and age & 1:  # the key's newest entry, unless it is a deletion
                    count += 1
                    if not count % _RECORDS_A_CHECK:
                        self._open_runs()
                    yield key, value
                previous = key
            self._open_runs()
        if not start:
            self.known_count = count

    def keys(self) -> Iterator[bytes]:
        return map(_KEY, self.records(views=True))

    def _entries(self, start: bytes, views: bool, *, again: bool = False) -> Iterator[Entry]:
        def along(run: Run) -> Iterator[Entry]:
            tables = run[bisect.bisect_left(run, start, key=_LAST) :]
            return itertools.chain.from_iterable(
                table.entries(start, views, again=again) for table in tables
            )

        runs = list(map(along, self._open_runs()))
        entries = runs[0] if len(runs) == 1 else heapq.merge(*runs)
        return itertools.dropwhile(lambda entry: entry[0] < start, entries)

    def edges(self, keys: KeyRange) -> tuple[bytes, bytes]:
        """A deleted key counts, which at worst leaves a piece empty."""
        start, stop = keys
        with self._reporting():
            first = next(map(_KEY, self._entries(start, views=True, again=True)), b"")
            lasts = [b""]
            for run in self._open_runs():
                if stop is None:
                    lasts.append(run[-1].last)
                elif count := bisect.bisect_left(run, stop, key=operator.attrgetter("first")):
                    table = run[count - 1]
                    lasts.append(table.last if table.last < stop else table.key_before(stop))
            return first, max(lasts)

    def get_many(self, keys: Sequence[bytes], views: bool) -> list[Buffer | None]:
        runs = self._open_runs()
        try:  # not `_reporting`, which would add a tenth to the time of one record
            return [_newest(runs, key, views) for key in keys]
        except (Damage, OSError) as error:
            raise self._explained(error) from None

    def verify(self) -> None:
        with self._reporting():
            for table in itertools.chain(*self._open_runs()):
                keys = [key for key, _, _ in table.entries(b"", views=True)]
                if keys != sorted(keys) or keys[:1] + keys[-1:] != [table.first, table.last]:
                    raise Damage("a table does not hold the keys that the MANIFEST gives for it")

    def close(self) -> None:
        self._opened = None  # the files close once no thread is reading them

    def _open_runs(self) -> list[Run]:
        """Raises if the reader is closed, or the database has changed."""
        opened = self._opened
        if not opened:
            raise closed(self.name)
        folder, runs = opened
        folder.refuse_change()
        return runs

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (Damage, OSError) as error:
            raise self._explained(error) from None

    def _explained(self, error: Damage | OSError) -> DatabaseError:
        if isinstance(error, Damage):
            return DatabaseError(f"{self.name} is damaged: {error}.")
        cause = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
        return DatabaseError(f"{self.name} is damaged or unreadable ({cause}).")


def _newest(runs: list[Run], key: bytes, views: bool) -> Buffer | None:
    """The key's value in the run that wrote it last, or None if that deleted it."""
    newest_age, newest = 0, None
    for run in runs:
        place = bisect.bisect_left(run, key, key=_LAST)
        if place == len(run) or key < run[place].first:
            continue
        for found, age, value in run[place].entries(key, views, again=True):
            if found >= key:
                if found == key and age <= newest_age:
                    newest_age, newest = age, value
                break
    return newest if newest_age & 1 else None


def _open_tables(folder: _Folder) -> Run:
    with folder.open("CURRENT") as file:
        manifest_name = os.fsdecode(file.read(100).strip())
    if not re.fullmatch(r"MANIFEST-\d+", manifest_name):
        raise Damage("its CURRENT file names no MANIFEST")
    with folder.open(manifest_name) as file:
        manifest = read_manifest(file, manifest_name)
    logs: dict[int, str] = {}
    table_names: dict[int, str] = {}
    for name in sorted(os.listdir(folder.place.number), reverse=True):  # .ldb wins over .sst
        if match := _NUMBERED.fullmatch(name):
            (logs if match[2] == "log" else table_names)[int(match[1])] = name
    # After a repair there is no log, and the MANIFEST asks for none.
    if manifest.log and not logs.keys() & {manifest.log, 0}:
        raise DatabaseError(
            f"{folder.name} has lost its .log file, which holds its last records. "
            "To read the rest, create an empty 000000.log in it."
        )
    tables: Run = []
    for first, last, number, size in manifest.tables:
        if number not in table_names:
            raise Damage(f"its table {number:06}.ldb is missing")
        tables.append(_Table(folder, table_names[number], first, last, size))
    if manifest.tables:
        folder.watch(table_names[min(table.number for table in manifest.tables)])
    logged: list[Entry] = []
    for number, name in logs.items():
        if number >= manifest.log or number == manifest.earlier_log:
            logged += _log_entries(folder, name)
    return [*tables, _Logged(logged)] if logged else tables


def _log_entries(folder: _Folder, name: str) -> list[Entry]:
    try:
        with folder.open(name) as file:
            return list(read_log(file, name))
    except TornRecord as torn:
        path = shlex.quote(os.path.join(folder.name, name))
        raise DatabaseError(
            f"{folder.name} is damaged: {torn}. If it was copied, copy it again. If its writer "
            f"crashed, `truncate -s {torn.sound_bytes} {path}` drops that last write, and the "
            "records before it can be read."
        ) from None


def _as_runs(tables: Run) -> list[Run]:
    runs: list[Run] = []
    for table in sorted(tables, key=operator.attrgetter("first")):
        for run in runs:
            if run[-1].last < table.first:
                run.append(table)
                break
        else:
            runs.append([table])
    return runs
