"""Writing a new database, which appears whole or not at all."""

import contextlib
from collections.abc import Iterable
from typing import Self

from caffetools._outputs import Kind, Outputs, also_holds
from caffetools._staging import Stage
from caffetools._types import StrPath
from caffetools.db._detect import check_backend_name, foreign_file, is_database
from caffetools.db._store import StoreWriter
from caffetools.errors import DatabaseError


class Writer:
    """Builds a database that Caffe reads. Keys come in any order (ascending is fastest), each once.

    The database appears at `path` on `commit()`, or when a `with` block ends without an error.
    `overwrite` lets it replace an existing database at that moment.
    """

    def __init__(self, path: StrPath, *, backend: str = "lmdb", overwrite: bool = False) -> None:
        check_backend_name(backend)
        with contextlib.ExitStack() as cleanup:
            self._outputs = cleanup.enter_context(Outputs(overwrite=overwrite))
            self._stage = self._outputs.claim(path, DATABASE)
            self._store = open_store_writer(self._stage, backend)
            cleanup.callback(self._store.close)
            self._cleanup: contextlib.ExitStack | None = cleanup.pop_all()

    def put(self, key: bytes, value: bytes) -> None:
        self.put_many([(key, value)])

    def put_many(self, records: Iterable[tuple[bytes, bytes | memoryview]]) -> None:
        self._require_open()
        try:
            # The store holds records back for a while, and the caller may reuse its buffers.
            self._store.put_many((_as_bytes(key), _as_bytes(value)) for key, value in records)
        except DatabaseError:
            self.abort()  # a batch is lost, so what is left must not pass for complete
            raise

    def commit(self) -> None:
        """Sync the database and move it into place."""
        self._require_open()
        try:
            self._store.finish()
            self._outputs.publish()
        finally:
            self.abort()

    def abort(self) -> None:
        """Discard what was written. It does nothing after `commit()`."""
        if self._cleanup:
            self._cleanup.close()
            self._cleanup = None

    def _require_open(self) -> None:
        if not self._cleanup:
            raise DatabaseError(f"The writer of {self._stage.name} is closed.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        if kind is None and self._cleanup:
            self.commit()
        else:
            self.abort()


def _as_bytes(buffer: bytes | memoryview) -> bytes:
    return buffer if isinstance(buffer, bytes) else memoryview(buffer).tobytes()


def _obstacle(stage: Stage) -> str | None:
    if stage.target.name == "data.mdb":
        return f"{stage.name} is one file of a database. Name its folder instead."
    foreign = foreign_file(stage.target) if stage.target.is_dir() else None
    return also_holds(stage, foreign and foreign.relative_to(stage.target))


DATABASE = Kind(
    "not a database",
    lambda stage: is_database(stage.target),
    is_dataset=True,
    is_folder=True,
    obstacle=_obstacle,
    error=DatabaseError,
)


def open_store_writer(stage: Stage, backend: str, resume_after: bytes | None = None) -> StoreWriter:
    """Start the database in `stage`, or return it to its checkpoint at the key `resume_after`."""
    stage.output.mkdir(exist_ok=True)
    if backend == "leveldb":
        from caffetools.db._leveldb import LevelDbWriter

        return LevelDbWriter(stage.output, stage.name, resume_after)

    from caffetools.db._lmdb import LmdbWriter

    return LmdbWriter(stage.output, stage.name, resume_after)
