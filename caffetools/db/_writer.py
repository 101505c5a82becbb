"""Writing a new database, which appears whole or not at all."""

import contextlib
import os
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NoReturn, Self

from caffetools._base.arguments import WrongType, as_bytes, check_path, wrong_type
from caffetools._base.outputs import Kind, Outputs, also_holds
from caffetools._base.staging import Stage
from caffetools._base.types import StrPath
from caffetools._base.wording import log
from caffetools.db._detect import check_backend_name, foreign_file, is_database
from caffetools.db._store import StoreWriter
from caffetools.errors import DatabaseError, OptionError


class Writer:
    """Builds a database that Caffe reads. Keys come in any order (ascending is fastest), each once.

    The database appears at `path` on `commit()`, or when a `with` block ends without an error.
    `overwrite` lets it replace an existing database at that moment. Threads may share a Writer;
    a forked child may not.
    """

    def __init__(self, path: StrPath, *, backend: str = "lmdb", overwrite: bool = False) -> None:
        check_path(path)
        check_backend_name(backend)
        if overwrite not in (True, False, None):  # such as "no", which is true
            raise OptionError(f"overwrite is True or False, not {overwrite!r}.")
        self._pid, self._turn = os.getpid(), threading.RLock()
        self._failure: BaseException | None = None
        with contextlib.ExitStack() as cleanup:
            self._outputs = cleanup.enter_context(Outputs(overwrite=overwrite))
            self._stage = self._outputs.claim(path, DATABASE)
            self._store = open_store_writer(self._stage, backend)
            cleanup.callback(self._store.close)
            self._cleanup = cleanup.pop_all()
        self._unfinished = weakref.finalize(self, _drop, self._cleanup, self._stage.name, self._pid)
        self._unfinished.atexit = False  # the program's own exit handlers may still commit

    def put(self, key: bytes, value: bytes) -> None:
        self._store_all([(as_bytes("key", key), as_bytes("value", value))])

    def put_many(self, records: Iterable[tuple[bytes, bytes | memoryview]]) -> None:
        self._store_all([])
        if not isinstance(records, Iterable) or isinstance(records, Mapping):
            remedy = "Pass records.items()." if isinstance(records, Mapping) else ""
            raise wrong_type("records", "(key, value) pairs", records, remedy)
        try:
            # Outside the lock, since making a record may wait for a thread that puts one.
            for record in records:
                try:
                    key, value = record
                except (TypeError, ValueError):
                    raise wrong_type("Each of records", "a (key, value) pair", record) from None
                self._store_all([(as_bytes("key", key), as_bytes("value", value))])
        except DatabaseError as error:  # also of the Reader that they come from
            self._fail(error)
            raise

    def _store_all(self, records: list[tuple[bytes, bytes]]) -> None:
        self._refuse_fork()
        with self._turn:
            self._require_open()
            try:
                self._store.put_many(records)
            except BaseException as error:
                self._fail(error)
                raise

    def _fail(self, error: BaseException) -> None:
        """Records are lost, so what is left must not pass for complete."""
        with self._turn:
            if self._unfinished.alive:
                self.abort()
                self._failure = error

    def commit(self) -> None:
        """Sync the database and move it into place."""
        self._refuse_fork()
        with self._turn:
            self._require_open()
            try:
                self._store.finish()
                self._outputs.publish()
            except BaseException as error:
                self._fail(error)
                raise
            self.abort()

    def abort(self) -> None:
        """Discard what was written. It does nothing after `commit()`, or in a forked child."""
        if self._pid == os.getpid():
            with self._turn:
                self._failure = None
                if self._unfinished.detach():
                    self._cleanup.close()

    def _refuse_fork(self) -> None:
        if self._pid != os.getpid():
            raise DatabaseError(
                f"The writer of {self._stage.name} cannot be used after a fork. "
                "Send the records to the parent process, and put them there."
            )

    def _require_open(self) -> None:
        if not self._unfinished.alive:
            failure = self._failure
            reason = f" Nothing was stored, after this error: {failure!s:.500}" if failure else ""
            raise DatabaseError(f"The writer of {self._stage.name} is closed.{reason}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        if kind is None and self._pid == os.getpid() and (self._unfinished.alive or self._failure):
            self.commit()
        else:
            self.abort()

    def __reduce__(self) -> NoReturn:
        raise WrongType(
            f"The writer of {self._stage.name} cannot be pickled. "
            "Send the records to this process, and put them here."
        )


_inherited: list[contextlib.ExitStack] = []


def _drop(cleanup: contextlib.ExitStack, name: str, pid: int) -> None:
    if pid == os.getpid():
        log.warning("The writer of %s was dropped without commit(), so nothing is stored.", name)
        cleanup.close()
    else:  # closing a parent's LevelDB would wait for a thread that this process lacks
        _inherited.append(cleanup)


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

        with _lockable(stage, "LOCK"):
            return LevelDbWriter(stage.output, stage.name, resume_after)

    from caffetools.db._lmdb import LmdbWriter

    with _lockable(stage, "lock.mdb"):
        return LmdbWriter(stage.output, stage.name, resume_after)


@contextlib.contextmanager
def _lockable(stage: Stage, lock_name: str) -> Iterator[None]:
    """Both libraries insist on locking a file. Where that cannot be, they get a temporary one."""
    with contextlib.ExitStack() as cleanup:
        if not stage.has_lock:
            link = stage.output / lock_name
            link.unlink(missing_ok=True)
            link.symlink_to(Path(cleanup.enter_context(tempfile.TemporaryDirectory()), lock_name))
            cleanup.callback(link.unlink)
        yield
