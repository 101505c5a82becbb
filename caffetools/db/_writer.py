"""Writing a new database, which appears whole or not at all."""

import contextlib
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from caffetools._staging import Stage, StrPath, publish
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
        self._overwrite = overwrite
        with contextlib.ExitStack() as cleanup:
            self._stage = claim_database(path, overwrite=overwrite)
            cleanup.callback(self._stage.close)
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
            # Something may have appeared there in the meantime.
            check_replaceable(self._stage.target, self._stage.name, overwrite=self._overwrite)
            publish(self._stage)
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


def claim_database(path: StrPath, *, overwrite: bool, keep_leftovers: bool = False) -> Stage:
    """The stage of a new database, if its place is free or may be taken."""
    stage = Stage(path, keep_leftovers=True)
    try:
        check_replaceable(stage.target, stage.name, overwrite=overwrite)
        if not keep_leftovers:
            stage.clear()
    except BaseException:
        stage.close(keep=stage.output.exists())
        raise
    return stage


def check_replaceable(place: Path, name: str, *, overwrite: bool) -> None:
    if not place.exists() or (place.is_dir() and not any(place.iterdir())):
        return
    if not is_database(place):
        raise DatabaseError(f"{name} exists and is not a database, so it is never replaced.")
    if not overwrite:
        raise DatabaseError(f"{name} exists. Pass --overwrite to replace it.")
    if place.name == "data.mdb":
        raise DatabaseError(f"{name} is one file of a database. Name its folder instead.")
    if place.is_dir() and (foreign := foreign_file(place)):
        raise DatabaseError(
            f"{name} also holds {foreign.relative_to(place)}, which replacing it would delete. "
            "Move that away first."
        )


def open_store_writer(stage: Stage, backend: str, resume_after: bytes | None = None) -> StoreWriter:
    """Start the database in `stage`, or return it to its checkpoint at the key `resume_after`."""
    stage.output.mkdir(exist_ok=True)
    if backend == "leveldb":
        from caffetools.db._leveldb import LevelDbWriter

        return LevelDbWriter(stage.output, stage.name, resume_after)

    from caffetools.db._lmdb import LmdbWriter

    return LmdbWriter(stage.output, stage.name, resume_after)
