"""Telling what is at a path from file names and first bytes: a failed open leaves files behind."""

import itertools
import os
from pathlib import Path
from typing import Literal

from caffetools._base.arguments import refuse_url
from caffetools._base.outputs import DATABASE_FILE
from caffetools._base.types import StrPath
from caffetools._base.wording import LFS_POINTER, is_lfs_pointer
from caffetools.db._shards import NOTE_NAME, shard_folders
from caffetools.db._store import LMDB_MAGIC, StoreReader
from caffetools.errors import DatabaseError, OptionError

Backend = Literal["lmdb", "leveldb"]

UPDATE_NOTE_NAME = "caffetools-update.note"
NAMES_NOTE_NAME = "caffetools-classes.json"
_BESIDE_RECORDS = (NOTE_NAME, UPDATE_NOTE_NAME, NAMES_NOTE_NAME, ".DS_Store")


def check_backend_name(backend: str | None) -> None:
    if backend not in (None, "lmdb", "leveldb"):
        raise OptionError(f"The backend is lmdb or leveldb, not '{backend}'.")


def backend_of(path: Path) -> Backend | None:
    """The backend of a single database: a folder, its data.mdb, or a single-file LMDB."""
    if path.is_file():
        with path.open("rb") as file:
            return "lmdb" if path.suffix == ".mdb" or LMDB_MAGIC in file.read(32) else None
    if (path / "data.mdb").is_file():
        return "lmdb"
    return "leveldb" if (path / "CURRENT").is_file() else None


def is_database(path: StrPath) -> bool:
    """Whether a Reader is the way to open `path`, be it sound or damaged."""
    place = Path(path)
    return bool(backend_of(place) or shard_folders(place) or any(place.glob("MANIFEST-[0-9]*")))


def holds_databases(folder: Path) -> bool:
    """Whether a folder has databases where class folders would be, which a Reader explains."""
    children = list(itertools.islice(folder.glob("[!.]*/"), 100))
    return bool(children) and all(map(backend_of, children))


def foreign_file(folder: Path) -> Path | None:
    """Something in a database, or in a folder of shards, that is no part of it."""
    shards = shard_folders(folder)
    for child in folder.iterdir():
        if child in shards:
            if found := foreign_file(child):
                return found
        elif shards and child.match(".*.partial"):  # an unfinished shard
            continue
        elif child.is_dir() or not (
            DATABASE_FILE.fullmatch(child.name) or child.name in _BESIDE_RECORDS
        ):
            return child
    return None


def open_store(path: Path, name: str, expected: str | None) -> tuple[Backend, StoreReader]:
    backend = backend_of(path)
    if backend is None:
        raise DatabaseError(_why_no_database(path, name))
    if expected not in (None, backend):
        raise DatabaseError(
            f"The backend of {name} is {backend}, not {expected}. Leave out --backend."
        )
    if backend == "leveldb":
        from caffetools.db._leveldb_reader import LevelDbReader

        _refuse_placeholder(path / "CURRENT")
        return backend, LevelDbReader(path, name)

    from caffetools.db._lmdb_reader import LmdbReader

    data_file = path if path.is_file() else path / "data.mdb"
    _refuse_placeholder(data_file)
    return backend, LmdbReader(data_file, name)


def _refuse_placeholder(path: Path) -> None:
    with path.open("rb") as file:
        start = file.read(32)
    if not start:
        raise DatabaseError(f"{path} is an empty file.")
    if is_lfs_pointer(start):
        raise DatabaseError(f"{path} is {LFS_POINTER}.")


def _why_no_database(path: Path, name: str) -> str:
    if not path.exists():
        refuse_url(name, DatabaseError)
        return f"{name} does not exist."
    if path.is_file():
        _refuse_placeholder(path)
    elif path.is_dir():
        if any(path.glob("MANIFEST-[0-9]*")):
            return f"{name} is a LevelDB that has lost its CURRENT file."
        inside = sorted(child for child in path.iterdir() if child.is_dir() and backend_of(child))
        if inside:
            example = os.path.join(name, inside[0].name)
            return f"{name} holds databases that are not shards. Name one, such as {example}."
    return f"{name} is neither an LMDB (data.mdb) nor a LevelDB (CURRENT)."
