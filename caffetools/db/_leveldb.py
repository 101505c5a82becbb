"""Writing a LevelDB."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from caffetools._base.extras import require
from caffetools._base.staging import sync
from caffetools._base.types import Buffer
from caffetools.db._store import StoreWriter
from caffetools.errors import DatabaseError

try:
    import plyvel_next as plyvel
except ModuleNotFoundError:
    require("plyvel", "leveldb")  # a plain install has it only where there is a wheel
    import plyvel

# LevelDB starts one thread in a process, for good. A forked child lacks it, and would wait for it.
_writing_process: int | None = None


def _cause(error: Exception) -> str:
    cause = error.args[0] if error.args else error
    return os.fsdecode(cause) if isinstance(cause, bytes) else str(cause)


class LevelDbWriter(StoreWriter):
    def __init__(self, folder: Path, name: str, resume_after: bytes | None) -> None:
        global _writing_process
        super().__init__(folder, name)
        if (_writing_process := _writing_process or os.getpid()) != os.getpid():
            raise DatabaseError(
                f"Cannot write {name}: LevelDB would hang in a fork of a process that has written "
                "one. Start this process with multiprocessing's 'spawn', or use LMDB."
            )
        if resume_after is not None and not (folder / "CURRENT").exists():
            raise self._lost_work()
        with self._reporting():
            # Some builds of Caffe lack snappy, and abort on a compressed table.
            self._db = plyvel.DB(
                os.fsencode(folder),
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
