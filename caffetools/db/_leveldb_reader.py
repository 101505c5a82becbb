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
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from caffetools._base.types import Buffer
from caffetools.db._leveldb_files import Entry, Index, TableFile, read_log, read_manifest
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
        self._file: TableFile | None = None
        self._index: Index | None = None
        if self._status.st_size < size:
            raise Damage(f"{name} has {self._status.st_size:,} of {size:,} bytes")

    def _open(self, *, again: bool) -> tuple[TableFile, Index]:
        """What will be needed `again` is kept."""
        file = self._file or self._folder.open_table(self._name, self._status)
        index = self._index or file.index()
        if again and not self._file:
            self._index = index
            if len(_kept_open) < _MOST_KEPT_OPEN:
                self._file = file
                _kept_open.add(file)
        return file, index

    def entries(self, start: bytes, views: bool, *, again: bool = False) -> Iterator[Entry]:
        """From the block that `start` is in."""
        file, index = self._open(again=again)
        return file.entries(index, index.blocks_from(start), views)

    def key_before(self, stop: bytes) -> bytes:
        file, index = self._open(again=True)
        block = index.blocks_from(stop).start
        entries = file.entries(index, range(max(0, block - 1), block + 1), views=True)
        return max(key for key, _, _ in entries if key < stop)


class _Logged:
    """The entries that are not yet in a table, which serve as one."""

    def __init__(self, entries: list[Entry]) -> None:
        self._entries = sorted(entries, key=operator.itemgetter(0, 1))
        self.first, self.last = self._entries[0][0], self._entries[-1][0]

    def entries(self, start: bytes, views: bool, *, again: bool = False) -> Iterator[Entry]:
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
                if key != previous and age & 1:
                    if not (count := count + 1) % _RECORDS_A_CHECK:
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
        with self._reporting():
            values = [_newest(runs, key) for key in keys]
        return values if views else [None if value is None else bytes(value) for value in values]

    def verify(self) -> None:
        with self._reporting():
            for table in itertools.chain(*self._open_runs()):
                keys = [key for key, _, _ in table.entries(b"", views=True)]
                if keys != sorted(keys) or keys[:1] + keys[-1:] != [table.first, table.last]:
                    raise Damage("a table does not hold the keys that the MANIFEST gives for it")

    def close(self) -> None:
        self._opened = None  # the files close once no thread is reading them

    def _open_runs(self) -> list[Run]:
        if not (opened := self._opened):
            raise closed(self.name)
        opened[0].refuse_change()
        return opened[1]

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except Damage as damage:
            raise DatabaseError(f"{self.name} is damaged: {damage}.") from None
        except OSError as error:
            cause = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
            raise DatabaseError(f"{self.name} is damaged or unreadable ({cause}).") from None


def _newest(runs: list[Run], key: bytes) -> Buffer | None:
    newest_age, newest = 0, None
    for run in runs:
        place = bisect.bisect_left(run, key, key=_LAST)
        if place < len(run) and run[place].first <= key:
            for found, age, value in run[place].entries(key, True, again=True):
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
    if not logs or (manifest.log and not logs.keys() & {manifest.log, 0}):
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
            with folder.open(name) as file:
                logged += read_log(file, name)
    return [*tables, _Logged(logged)] if logged else tables


def _as_runs(tables: Run) -> list[Run]:
    runs: list[Run] = []
    for table in sorted(tables, key=operator.attrgetter("first")):
        if (run := next((run for run in runs if run[-1].last < table.first), None)) is None:
            runs.append(run := [])
        run.append(table)
    return runs
