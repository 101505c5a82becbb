"""The LMDB backend."""

import contextlib
import errno
import fcntl
import itertools
import os
import sys
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import lmdb

from caffetools._staging import sync, write_durably
from caffetools._types import Buffer, Progress
from caffetools.db._store import KeyRange, StoreReader, StoreWriter
from caffetools.errors import DatabaseError

# lmdb refuses to open one file twice in a process, so readers share by inode.
_environments: dict[tuple[int, int], Any] = {}
_users: Counter[tuple[int, int]] = Counter()
_sharing = threading.RLock()

_WRITEBACK_WINDOW = 64 << 20
_READ_EVERYTHING = """
import resource, sys, lmdb
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
env = lmdb.open(sys.argv[1], subdir=False, readonly=True, lock=False, map_size=1)
sys.exit(sum(1 for _ in env.begin().cursor()) != env.stat()["entries"])
"""


class LmdbReader(StoreReader):
    def __init__(self, data_file: Path, name: str) -> None:
        self._name = name
        status = data_file.stat()
        self._inode = (status.st_dev, status.st_ino)
        with _sharing, self._reporting():
            if self._inode not in _environments:
                _environments[self._inode] = self._open(data_file, status.st_size)
            _users[self._inode] += 1
            self._env = _environments[self._inode]
            self.known_count = self._env.stat()["entries"]

    def _open(self, data_file: Path, size: int) -> Any:
        # No lock, which would write to the folder. The least map size: the stored one may be 1 TB.
        env = lmdb.open(str(data_file), subdir=False, readonly=True, lock=False, map_size=1)
        page_size = env.stat()["psize"]
        expected = (env.info()["last_pgno"] + 1) * page_size
        # A sound file can end early too, when its last pages are free.
        if size < expected and (size % page_size or not _survives_reading(data_file)):
            env.close()
            raise DatabaseError(
                f"{self._name} is truncated: it has {size:,} of {expected:,} bytes. "
                "Copy or download it again."
            )
        return env

    def records(self, views: bool, start: bytes = b"") -> Iterator[tuple[Buffer, Buffer]]:
        return self._scan(views, values=True, start=start)

    def values(self, start: bytes) -> Iterator[Buffer]:
        with self._reporting():
            cursor = self._env.begin(buffers=True).cursor()
            if cursor.set_range(start):
                yield from cursor.iternext(keys=False)

    def keys(self) -> Iterator[bytes]:
        return self._scan(views=False, values=False)

    def _scan(self, views: bool, values: bool, start: bytes = b"") -> Iterator[Any]:
        counter = itertools.count(1)
        with self._reporting():
            cursor = self._env.begin(buffers=views).cursor()
            if start and not cursor.set_range(start):
                return
            yield from itertools.compress(cursor.iternext(values=values), counter)  # counts in C
        if not start and (count := next(counter) - 1) != self.known_count:
            raise DatabaseError(
                f"{self._name} is damaged: {count:,} of its {self.known_count:,} records read."
            )

    def edges(self, keys: KeyRange) -> tuple[bytes, bytes]:
        with self._reporting(), self._env.begin(buffers=True) as transaction:
            first, last = transaction.cursor(), transaction.cursor()
            first.set_range(keys[0])
            last.prev() if keys[1] and last.set_range(keys[1]) else last.last()
            return bytes(first.key()), bytes(last.key())

    def get_many(self, keys: Sequence[bytes], views: bool) -> list[Buffer | None]:
        with self._reporting(), self._env.begin(buffers=views) as transaction:
            return list(map(transaction.get, keys))

    def copy_pages(self, data_file: Path, progress: Progress) -> bool:
        if self._env.lib_version() >= (1,):  # a format that Caffe cannot read
            return False
        count = self._env.stat()["entries"]
        size = (self._env.info()["last_pgno"] + 1) * self._env.stat()["psize"]
        with self._reporting(), data_file.open("wb") as file, ThreadPoolExecutor(1) as thread:
            if sys.platform == "linux":
                with contextlib.suppress(OSError):  # the page cache would triple the time
                    fcntl.fcntl(file, fcntl.F_SETFL, os.O_DIRECT)
            try:
                copying = thread.submit(self._env.copyfd, file.fileno(), compact=True)
                while wait([copying], 0.1).not_done:
                    progress(count * data_file.stat().st_size // size, count)
                copying.result()
            except (lmdb.CorruptedError, lmdb.PageNotFoundError):
                raise
            except lmdb.Error:  # leaked pages, or a failed write, which a Writer explains better
                return False
            finally:
                # After Ctrl-C, only a failing write ends LMDB's copy.
                with open(os.devnull) as unwritable:
                    os.dup2(unwritable.fileno(), file.fileno())
        sync(data_file)
        return True

    def close(self) -> None:
        with _sharing:
            _users[self._inode] -= 1
            if not _users[self._inode]:
                del _users[self._inode]
                _environments.pop(self._inode).close()

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except lmdb.InvalidError:
            raise DatabaseError(f"{self._name} is not an LMDB, or is cut off early.") from None
        except lmdb.Error as error:
            raise DatabaseError(f"{self._name} cannot be read as an LMDB ({error}).") from None


def _survives_reading(data_file: Path) -> bool:
    """Read it all in another process, since a lost page kills the reader with SIGBUS."""
    import subprocess

    command = [sys.executable, "-P", "-c", _READ_EVERYTHING, str(data_file)]
    return subprocess.run(command, capture_output=True, check=False).returncode == 0


class LmdbWriter(StoreWriter):
    """Commits do not wait for the disk, so a power cut may leave meta pages that point at nothing.

    A checkpoint therefore saves the two meta pages of a synced state, and holds a reader on that
    state so that none of its pages is reused. Resuming puts the saved pages back.
    """

    def __init__(self, folder: Path, name: str, resume_after: bytes | None) -> None:
        super().__init__(folder, name)
        self._saved_meta = folder / "checkpoint-meta"
        self._checkpoint_reader: Any = None
        if resume_after is not None and not (folder / "data.mdb").exists():
            raise self._lost_work()
        if resume_after is not None and self._saved_meta.exists():  # gone once all is synced
            with (folder / "data.mdb").open("r+b") as file:
                file.write(self._saved_meta.read_bytes())
        with self._reporting():
            # Caffe reads only the 0.9 format, and maps the stored size: so start small and grow.
            self._env: Any = lmdb.open(
                str(folder), map_size=16 << 20, sync=False, mode=0o666, lib_version=0
            )
        self._file = (folder / "data.mdb").open("rb", buffering=0)
        self._flushed_bytes = 0
        self._background = ThreadPoolExecutor(1)
        if resume_after is not None:
            self.checkpoint()
            self._transact(lambda cursor: _delete_after(cursor, resume_after))
            self.last_key = resume_after

    def _commit(self, records: list[tuple[bytes, Buffer]], ascending: bool) -> None:
        def put(cursor: Any) -> None:
            # lmdb drops a repeated or out-of-order key without raising.
            if ascending:
                _, added = cursor.putmulti(records, append=True)
                if added != len(records):
                    raise DatabaseError(f"{self.name}: LMDB refused a key in order.")
            else:
                for key, value in records:
                    if not cursor.put(key, value, overwrite=False):
                        raise self._repeated_key(key)

        self._transact(put)
        self._background.submit(self._start_writeback)

    def _transact(self, change: Any) -> None:
        with self._reporting():
            while True:
                try:
                    with self._env.begin(write=True) as transaction:
                        change(transaction.cursor())
                    return
                except lmdb.MapFullError:
                    self._env.set_mapsize(2 * self._env.info()["map_size"])
                    if self._checkpoint_reader:  # resizing has ended it
                        self._save_state()

    def _start_writeback(self) -> None:
        """Have the disk work while we do, and reuse the cache pages that it has finished with.

        Fresh pages cost several times more than the copy into them, above all in a VM.
        """
        if sys.platform == "linux":
            start = max(0, self._flushed_bytes - _WRITEBACK_WINDOW)
            os.posix_fadvise(self._file.fileno(), start, 0, os.POSIX_FADV_DONTNEED)
            self._flushed_bytes = os.fstat(self._file.fileno()).st_size

    def checkpoint(self) -> None:
        self.flush()
        with self._reporting():
            self._save_state()

    def _save_state(self) -> None:
        self._env.sync(True)
        meta_pages = os.pread(self._file.fileno(), 2 * self._env.stat()["psize"], 0)
        write_durably(self._saved_meta, meta_pages)
        self._checkpoint_reader = self._env.begin()

    def finish(self) -> None:
        self.flush()
        with self._reporting():
            self._env.sync(True)
        self.close()
        self._saved_meta.unlink(missing_ok=True)

    def close(self) -> None:
        self._background.shutdown(cancel_futures=True)
        self._env.close()
        self._file.close()

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except lmdb.Error as error:
            # LMDB reports a short write as an I/O error.
            hint = " Is the disk full?" if getattr(error, "code", 0) == errno.EIO else ""
            raise DatabaseError(f"Cannot write {self.name}: {error}.{hint}") from None


def _delete_after(cursor: Any, key: bytes) -> None:
    while cursor.last() and cursor.key() > key:
        cursor.delete()
