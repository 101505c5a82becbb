"""Writing an LMDB."""

import contextlib
import errno
import fcntl
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import lmdb

from caffetools._base.staging import sync, write_durably
from caffetools._base.types import Buffer
from caffetools.db._store import StoreWriter
from caffetools.errors import DatabaseError

_WRITEBACK_WINDOW = 64 << 20
# Growing the map also releases the pages that LMDB has read through it, about a tenth of all that
# it wrote. They would count against a Dask worker's memory limit.
_LARGEST_MAP_STEP = 512 << 20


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
                os.fsencode(folder), map_size=16 << 20, sync=False, mode=0o666, lib_version=0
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
                    size = self._env.info()["map_size"]
                    self._env.set_mapsize(size + min(size, _LARGEST_MAP_STEP))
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


def copy_compacted(
    env: Any, data_file: Path, report: Callable[[int], None], *, meanwhile: Iterable[object]
) -> bool:
    """LMDB's own copy of a database, or False if it fails. `report` gets the bytes written.

    This thread goes through `meanwhile`, and an error from that ends the copy.
    """
    with data_file.open("wb") as file, ThreadPoolExecutor(1) as thread:
        if sys.platform == "linux":
            with contextlib.suppress(OSError):  # the page cache would triple the time
                fcntl.fcntl(file, fcntl.F_SETFL, os.O_DIRECT)
        try:
            copying = thread.submit(env.copyfd, file.fileno(), compact=True)
            for _ in meanwhile:
                report(os.fstat(file.fileno()).st_size)
            while wait([copying], 0.1).not_done:
                report(os.fstat(file.fileno()).st_size)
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


def _delete_after(cursor: Any, key: bytes) -> None:
    while cursor.last() and cursor.key() > key:
        cursor.delete()
