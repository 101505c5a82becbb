"""Reading an LMDB, whose pages a Tree checks just before LMDB comes to them."""

import contextlib
import itertools
import mmap
import os
import threading
import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import lmdb

from caffetools._base.types import Buffer, Progress
from caffetools.db._lmdb import copy_compacted
from caffetools.db._lmdb_pages import SubDatabases, read_meta
from caffetools.db._lmdb_scan import chunks_in_pages, releasing_pages
from caffetools.db._lmdb_tree import Tree
from caffetools.db._store import (
    MAX_KEY_BYTES,
    Damage,
    KeyRange,
    Miscount,
    Records,
    StoreReader,
    Watched,
    changed,
    closed,
)
from caffetools.errors import DatabaseError

Result = TypeVar("Result")

_BATCH_BYTES = 256 << 10
_BATCH_RECORDS = 256

# lmdb refuses to open one file twice in a process, so readers share by device and inode.
FileId = tuple[int, int]
_environments: dict[FileId, Any] = {}
_users: Counter[FileId] = Counter()
# They also share our own map of the file at one size, so that each page is mapped once.
_maps: weakref.WeakValueDictionary[tuple[FileId, int], memoryview] = weakref.WeakValueDictionary()
_sharing = threading.RLock()
os.register_at_fork(
    before=_sharing.acquire, after_in_parent=_sharing.release, after_in_child=_sharing.release
)


def _leave_environment(file_id: FileId) -> None:
    with _sharing:
        _users[file_id] -= 1
        if not _users[file_id]:
            del _users[file_id]
            _environments.pop(file_id).close()


class LmdbReader(StoreReader):
    def __init__(self, data_file: Path, name: str) -> None:
        self.name = name
        self._calls: list[None] = []  # one for each thread that is inside LMDB
        self._is_closed = False
        self._kept_map: memoryview | None = None
        self._file = Watched(data_file)
        status = self._file.status
        self.inode, self._size = status.st_ino, status.st_size
        meta = read_meta(self._file)
        if not meta:
            raise DatabaseError(f"{name} is not an LMDB, or is cut off early.")
        self._meta, self.known_count = meta, meta.main.entries
        self._tree = self._new_tree(thorough=False)
        self._refuse_truncation()
        self._file_id = file_id = status.st_dev, status.st_ino
        with _sharing:
            if file_id not in _environments:
                _environments[file_id] = self._open(data_file)
            _users[file_id] += 1
            self._env = _environments[file_id]
        # Unlike __del__, this never runs in a dying interpreter, whose modules are half gone.
        self._leave = weakref.finalize(self, _leave_environment, file_id)
        self._leave.atexit = False  # a daemon thread may still be reading

    def _open(self, data_file: Path) -> Any:
        try:
            # No lock, which would write to the folder. The least map: the stored one may be 1 TB.
            env = lmdb.open(bytes(data_file), subdir=False, readonly=True, lock=False, map_size=1)
        except lmdb.Error as error:
            raise self._explained(error) from None
        if data_file.stat().st_ino != self.inode:
            env.close()
            raise changed(self.name)
        return env

    def _new_tree(self, *, thorough: bool) -> Tree | None:
        """None if it has repeated keys or an order of its own, as no dataset does."""
        main = self._meta.main
        return None if main.flags else Tree(self._file, self._meta, main, thorough=thorough)

    def _refuse_truncation(self) -> None:
        """A sound file can end early too, when its last pages are free."""
        page_size = self._meta.free.page_size
        expected = (self._meta.last_page + 1) * page_size
        if self._size >= expected:
            return
        with contextlib.suppress(Damage, SubDatabases):
            if self._tree and not self._size % page_size:
                self._tree.check()
                self._free_tree().check()
                return
        raise DatabaseError(
            f"{self.name} is truncated: it has {self._size:,} of {expected:,} bytes. "
            "Copy or download it again."
        )

    def _free_tree(self) -> Tree:
        return Tree(self._file, self._meta, self._meta.free, thorough=True)

    def records(self, views: bool, start: bytes = b"") -> Iterator[tuple[Buffer, Buffer]]:
        return itertools.chain.from_iterable(self._batches(views, start))

    def chunks(self, max_bytes: int, keys: KeyRange) -> Iterator[Records]:
        """Straight from the pages: a cursor gives up the GIL for each record, and reads it all."""
        tree, content = self._call(lambda: (self._tree, self._map()))
        if not (tree and content):
            yield from super().chunks(max_bytes, keys)
            return

        def take() -> Records | None:
            if self._file.has_changed():
                raise changed(self.name)
            return next(found, None)

        found = chunks_in_pages(tree, content, max_bytes, keys)
        if self.spares_memory:
            found = releasing_pages(found, content, max_bytes)
        while records := self._call(take):
            yield records

    def _map(self) -> memoryview | None:
        """The whole file, or None if there is no room for it. Views of it keep it mapped."""
        if (content := _maps.get((self._file_id, self._size))) is None:
            try:
                content = memoryview(mmap.mmap(self._file.number, self._size, prot=mmap.PROT_READ))
            except (OSError, ValueError):
                return None
            _maps[self._file_id, self._size] = content
        self._kept_map = content  # or each epoch would map its pages again
        return content

    def keys(self) -> Iterator[bytes]:
        return itertools.chain.from_iterable(self._batches(False, b"", values=False))

    def _batches(self, views: bool, start: bytes, *, values: bool = True) -> Iterator[list[Any]]:
        def begin() -> Iterator[Any]:
            cursor = self._begin(views).cursor()
            if self._tree and self._tree.twig(start).low != start:  # it may step into the next
                self._tree.check_around(start)
            has_records = not start or cursor.set_range(start)
            return cursor.iternext(values=values) if has_records else iter(())

        def take() -> list[Any]:
            if self._file.has_changed():
                raise changed(self.name)
            return list(itertools.islice(cursor, next(steps)))

        cursor, count = self._call(begin), 0
        steps = self._safe_steps(start, copies=not views and values)
        while batch := self._call(take):
            count += len(batch)
            yield batch
        if not start and count != self.known_count:
            raise self._explained(Miscount(count, self._meta.main.entries))

    def _safe_steps(self, start: bytes, *, copies: bool) -> Iterator[int]:
        """How many records a cursor may read next. They never add up to more than are checked."""
        step = _BATCH_RECORDS if self._tree else 1
        for twig in self._tree.twigs(start) if self._tree else ():
            # LMDB touches every page of a value, so even views are taken only a little ahead.
            step = min(step, (1 if copies else 4) * _BATCH_BYTES // (twig.largest + 1) + 1)
            if twig.low >= start:  # else some of its records lie behind the cursor
                yield from (min(step, left) for left in range(twig.records, 0, -step))
        yield from itertools.repeat(step)

    def cuts(self, count: int) -> list[bytes] | None:
        return self._call(lambda: self._tree.cuts(count) if self._tree else None)

    def edges(self, keys: KeyRange) -> tuple[bytes, bytes]:
        def find() -> tuple[bytes, bytes]:
            if self._tree:
                self._tree.check_around(keys[0])
                self._tree.check_around(keys[1])
            with self._begin(views=True) as transaction:
                first, last = transaction.cursor(), transaction.cursor()
                first.set_range(keys[0])
                if keys[1] and last.set_range(keys[1]):
                    last.prev()
                else:
                    last.last()
                return bytes(first.key()), bytes(last.key())

        return self._call(find)

    def get_many(self, keys: Sequence[bytes], views: bool) -> list[Buffer | None]:
        def get() -> list[Buffer | None]:
            with self._begin(views) as transaction:
                if self._tree and not self._tree.is_checked:
                    for key in keys:
                        self._tree.twig(key)
                # lmdb raises for a key that it could not hold.
                return [transaction.get(k) if 0 < len(k) <= MAX_KEY_BYTES else None for k in keys]

        return self._call(get)

    def read_thoroughly(self) -> None:
        self._tree = self._new_tree(thorough=True)

    def verify(self) -> None:
        self._call(self.read_thoroughly)
        self._check_records(self._tree)
        self._call(lambda: self._free_tree().check())

    def _check_records(self, tree: Tree | None) -> None:
        if tree:
            self._call(tree.check)
        else:
            sum(1 for _ in self.keys())

    def copy_pages(self, data_file: Path, progress: Progress) -> bool:
        if self._env.lib_version() >= (1,):  # a format that Caffe cannot read
            return False
        self._check_records(self._call(lambda: self._new_tree(thorough=False)))
        self.read_thoroughly()
        try:
            self._free_tree().check()
        except Damage:  # LMDB's copy would read it, but the records do not need it
            return False
        count = self._meta.main.entries
        size = (self._meta.last_page + 1) * self._meta.free.page_size
        # Damage to a value's own pages cannot crash the copy, so they are checked while it runs.
        checks = self._tree.twigs() if self._tree else ()

        def report(written: int) -> None:
            progress(count * written // size, count)

        return self._call(lambda: copy_compacted(self._env, data_file, report, meanwhile=checks))

    def _begin(self, views: bool) -> Any:
        """A transaction on the very state that the tree describes."""
        if not self._file.has_changed():
            transaction = self._env.begin(buffers=views)
            if transaction.id() == self._meta.transaction:
                return transaction
        raise changed(self.name)

    def _call(self, work: Callable[[], Result]) -> Result:
        """Every use of LMDB goes through here. It takes no lock, which a fork could inherit."""
        self._calls.append(None)
        try:
            if self._is_closed:
                raise closed(self.name)
            return work()
        except (lmdb.Error, Damage, SubDatabases) as error:
            raise self._explained(error) from None
        finally:
            self._calls.pop()
            if self._is_closed:
                self.close()

    def close(self) -> None:
        """While a thread is inside LMDB, unmapping is left to the last one that comes out."""
        self._is_closed = True
        if not self._calls:
            self._leave()
            vars(self).pop("_file", None)
            self._tree = self._kept_map = None

    def _explained(self, error: Exception) -> DatabaseError:
        if isinstance(error, lmdb.MapResizedError):
            return changed(self.name)
        if isinstance(error, lmdb.InvalidError):
            return DatabaseError(f"{self.name} is not an LMDB, or is cut off early.")
        if isinstance(error, SubDatabases):
            return DatabaseError(
                f"{self.name} is an LMDB of named sub-databases, which Caffe does not read. Write "
                "the records of one into an LMDB of their own, as `lmdb`'s open_db gives them."
            )
        if isinstance(error, Miscount):
            return DatabaseError(f"{self.name} is damaged: {error}.")
        if isinstance(error, Damage):
            return DatabaseError(f"{self.name} cannot be read as an LMDB. It is damaged: {error}.")
        return DatabaseError(f"{self.name} cannot be read as an LMDB ({error}).")
