"""Reading a database, or a folder of shards as one."""

import contextlib
import copy
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self, cast

from caffetools._base.arguments import as_bytes, check_path
from caffetools._base.machine import allow_many_open_files
from caffetools._base.parallel import CHUNK_BYTES
from caffetools._base.types import Buffer, Progress, StrPath
from caffetools.db._detect import backend_of, check_backend_name, open_store
from caffetools.db._shards import in_shard_order, shard_folders
from caffetools.db._store import KeyRange, Records, StoreReader, changed, closed
from caffetools.errors import DatabaseError

_FEW_SHARDS = 50  # each keeps two files open


class Reader:
    """The `(key, value)` records of an LMDB, a LevelDB or a folder of shards, in key order.

    The backend is detected; `backend` only checks it. Reading changes nothing on disk. A Reader
    may be shared by threads, inherited by a fork and pickled.
    """

    _spares_memory = False

    def __init__(self, path: StrPath, *, backend: str | None = None) -> None:
        check_path(path)
        check_backend_name(backend)
        self.path = os.fspath(path)
        shards = shard_folders(Path(path))
        if shards and backend_of(Path(path)):
            raise DatabaseError(f"{self.path} holds both a database and shards. Move one away.")
        names = [str(shard) for shard in in_shard_order(shards)] if shards else [self.path]
        self._parts = [(Path(name).absolute(), name) for name in names]
        self._inodes: dict[tuple[str, Path], int] = {}  # by host, since each has its own numbers
        self._opened = self._open(backend)

    def _open(self, expected_backend: str | None) -> list[StoreReader]:
        if len(self._parts) > _FEW_SHARDS:
            allow_many_open_files()
        stores = []
        with contextlib.ExitStack() as cleanup:
            for path, name in self._parts:
                self.backend, store = open_store(path, name, expected_backend)
                cleanup.callback(store.close)
                store.spares_memory = self._spares_memory
                # A worker that unpickled this Reader must not serve other records than its parent.
                if self._inodes.setdefault((os.uname().nodename, path), store.inode) != store.inode:
                    raise changed(name)
                stores.append(store)
            cleanup.pop_all()
        return stores

    @property
    def _stores(self) -> list[StoreReader]:
        stores: list[StoreReader] | None = vars(self).get("_opened")
        if not stores and self._parts:
            # Unpickled. If threads race here, the first wins: a lock could be inherited by a fork.
            opened = self._open(None)
            stores = vars(self).setdefault("_opened", opened)
            if stores is not opened:
                _close(opened)
        if not self._parts or not stores:
            self.close()
            raise closed(self.path)
        return stores

    def __iter__(self) -> Iterator[tuple[bytes, bytes]]:
        return self._while_open(lambda store: store.records(views=False))

    def _while_open(self, read: Callable[[StoreReader], Iterator[Any]]) -> Iterator[Any]:
        for store in self._stores:
            for item in read(store):
                if not self._parts:
                    raise closed(self.path)
                yield item

    def __len__(self) -> int:
        """The number of records. A LevelDB has to be read through once to know it."""
        return sum(
            sum(1 for _ in store.keys()) if store.known_count is None else store.known_count  # noqa: SIM118
            for store in self._stores
        )

    def keys(self) -> Iterator[bytes]:
        return self._while_open(lambda store: store.keys())

    def get(self, key: bytes) -> bytes | None:
        """The value under `key`, or None."""
        (value,) = ReaderViews(self).get_many([as_bytes("key", key)], views=False)
        return cast("bytes | None", value)

    def close(self) -> None:
        """A thread that is still reading gets a DatabaseError."""
        self._parts = []
        _close(vars(self).pop("_opened", ()))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_opened"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"_inodes": {}} | state)
        vars(self).pop("_opened", None)  # which version 0.1 pickled as empty


def _close(stores: Iterable[StoreReader]) -> None:
    for store in stores:
        store.close()


class ReaderViews:
    """A Reader's bulk access, private because its values may be views of mapped pages.

    Touching one after the Reader is closed crashes the process.
    """

    def __init__(self, reader: Reader) -> None:
        self._reader = reader

    @property
    def known_count(self) -> int | None:
        """The number of records, where that takes no reading."""
        counts = [store.known_count for store in self._reader._stores]
        return None if None in counts else sum(count or 0 for count in counts)

    @property
    def parts(self) -> list[Path]:
        """The database itself, or each shard."""
        return [path for path, _ in self._reader._parts]

    @property
    def size_on_disk(self) -> int:
        files = (file for part in self.parts for file in (part, *part.glob("*")) if file.is_file())
        return sum(file.stat().st_size for file in files)

    def verify(self) -> None:
        """Raise DatabaseError unless all is sound that can be checked without parsing a value.

        LMDB: every page of the tree, the first page of each large value, the order of the keys,
        the stored count and the tree of free pages. LevelDB: every checksum, and the keys' order.
        """
        for store in self._reader._stores:
            store.verify()

    def read_thoroughly(self) -> None:
        """From now on, check what is read as `verify` would: for values that pass on unparsed."""
        for store in self._reader._stores:
            store.read_thoroughly()

    def only(self, part: int) -> Reader:
        """A Reader of one of `parts` for a cluster's worker, which opens when it is first used.

        Its scans keep few pages mapped, since Dask counts those against a worker's memory limit.
        """
        reader = copy.copy(self._reader)
        reader._spares_memory = True
        reader._parts = [reader._parts[part]]
        place = os.uname().nodename, reader._parts[0][0]
        reader._inodes = {place: reader._inodes[place]} if place in reader._inodes else {}
        return reader

    def split(self, pieces: int) -> list[tuple[int, KeyRange]]:
        """The records in about that many runs, each within one of `parts`. It reads few of them."""
        stores = self._reader._stores
        count = max(1, pieces // len(stores))
        return [(part, keys) for part, store in enumerate(stores) for keys in _runs(store, count)]

    def edges_of_pieces(self, pieces: int) -> list[tuple[bytes, bytes]]:
        """The first and the last key of each run that `split` makes. There must be records."""
        return [self._reader._stores[part].edges(keys) for part, keys in self.split(pieces)]

    def chunks(
        self, max_bytes: int = CHUNK_BYTES, *, part: int | None = None, keys: KeyRange = (b"", None)
    ) -> Iterator[Records]:
        """All records, in runs of about `max_bytes`. Keys may be views too."""
        stores = self._reader._stores if part is None else [self._reader._stores[part]]
        return itertools.chain.from_iterable(store.chunks(max_bytes, keys) for store in stores)

    def copy_pages(self, data_file: Path, progress: Progress) -> bool:
        """Copy a single LMDB without visiting its records. False if that cannot be done."""
        store, *others = self._reader._stores
        return not others and store.copy_pages(data_file, progress)

    def get_many(self, keys: Sequence[bytes], *, views: bool = True) -> list[Buffer | None]:
        """Each key's value, or None."""
        stores = self._reader._stores
        values = stores[0].get_many(keys, views)
        for store in stores[1:]:
            missing = [row for row, value in enumerate(values) if value is None]
            if not missing:
                break
            found = store.get_many([keys[row] for row in missing], views)
            for row, value in zip(missing, found, strict=True):
                values[row] = value
        return values


def _runs(store: StoreReader, count: int) -> list[KeyRange]:
    cuts = store.cuts(count) if count > 1 else None
    if cuts:
        return list(zip([b"", *cuts], [*cuts, None], strict=True))
    return _halve(store, (b"", None), (count - 1).bit_length())


def _halve(store: StoreReader, keys: KeyRange, times: int) -> list[KeyRange]:
    """Cut a range midway between its first and last key, read as numbers, and so on."""
    first, last = store.edges(keys) if times else (b"", b"")
    if first == last:
        return [keys]
    width = max(len(first), len(last))
    low, high = (int.from_bytes(key.ljust(width, b"\0")) for key in (first, last))
    middle = min(((low + high + 1) // 2).to_bytes(width), last)
    return _halve(store, (keys[0], middle), times - 1) + _halve(store, (middle, keys[1]), times - 1)
