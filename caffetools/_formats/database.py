"""LMDB and LevelDB, single or as a folder of shards."""

import copy
import functools
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, cast

from caffetools._base.outputs import Kind, Outputs
from caffetools._base.types import Batch, Buffer, Progress, StrPath
from caffetools._formats.chunks import Chunk, parsed_extras
from caffetools._formats.keys import DIGITS
from caffetools._formats.names_note import read_names, write_names
from caffetools._formats.reading import Reading
from caffetools._formats.sink import ResumableSink, RowKeys, Writing
from caffetools._formats.source import FormatSource, Names, Source, Stores
from caffetools.db._numbering import Keys, Scan
from caffetools.db._reader import Reader, ReaderViews
from caffetools.db._store import KeyRange
from caffetools.db._writer import DATABASE, open_store_writer
from caffetools.errors import DatabaseError, FormatError
from caffetools.io._records.record import Record
from caffetools.io._records.wire import parse_record, stack_raw, view_raw

_CHUNK_BYTES = 1 << 20  # a chunk is read several times, so it should stay in the cache
_STACK_BELOW_BYTES = 32 << 10  # above this, copying records together costs more than it saves
_CIFAR_NAME = re.compile(r"cifar10_(train|test)_(lmdb|leveldb)")
_CRNN_KEY = b"num-samples"
_CRNN = (
    "a text-recognition dataset in CRNN's layout, which has each sample's image and its text "
    "under keys of their own"
)


class DatabaseSource(FormatSource):
    """Its items are the stored values, and its pieces are a shard's number and a range of keys."""

    holds_values = True

    def __init__(self, path: str, reading: Reading | None = None) -> None:
        self.name = path
        self.reader = Reader(path)
        self.format = self.reader.backend
        self.gives_views = self.format == "lmdb"  # a LevelDB's values are copies
        self.rows_at_once = 2048 if self.gives_views else 8
        self._keys = Keys(self.reader)
        self._scan: Scan | None = None
        if reading and reading.passes_values_on:
            self.views.read_thoroughly()

    @property
    def views(self) -> ReaderViews:
        return ReaderViews(self.reader)

    @functools.cached_property
    def class_names(self) -> Names | None:  # type: ignore[override]
        return read_names(self.name, self.views)

    @property
    def free_size(self) -> int | None:
        return self.views.known_count

    @property
    def size_on_disk(self) -> int:
        return self.views.size_on_disk

    def __len__(self) -> int:
        return self._keys.count

    def keys(self, indices: Sequence[int]) -> list[bytes]:
        return self._keys.take(indices) if len(indices) else []

    def items(self, indices: Sequence[int]) -> Sequence[Buffer]:
        scanned = self._scan.take(indices) if self._scan else None
        return scanned or self._values(self.keys(indices))

    def take(self, indices: Sequence[int]) -> Chunk:
        keys = self.keys(indices)
        return Chunk(self, keys, self._values(keys))

    def _values(self, keys: Sequence[bytes]) -> Sequence[Buffer]:
        values = self.views.get_many(keys)
        if None in values:
            raise DatabaseError(
                f"{self.place(keys[values.index(None)], None)} is gone: "
                "the database is damaged, or has changed since it was opened."
            )
        return cast("list[Buffer]", values)

    def gather(self, indices: Sequence[int]) -> Iterator[Chunk]:
        """In chunks of a scan's size, since a sink may decode all of one at once."""
        for chunk in super().gather(indices):
            rows = max(_CHUNK_BYTES * len(chunk) // (sum(map(len, chunk.items)) + 1), 1)
            for start in range(0, len(chunk), rows):
                part = slice(start, start + rows)
                yield Chunk(self, chunk.keys[part], chunk.items[part])

    def parse(self, item: Buffer) -> Record:
        try:
            return parse_record(item)
        except FormatError:
            if self.reader.get(_CRNN_KEY) is not None:
                raise FormatError(f"not a Datum but part of {_CRNN}") from None
            raise

    def extras(self, items: Sequence[Buffer]) -> set[str]:
        return set() if self.stack(items) else parsed_extras(self.parse, items)

    def value(self, item: Buffer) -> Buffer:
        return item

    def stack(self, items: Sequence[Buffer]) -> tuple[Batch, Sequence[int]] | None:
        return stack_raw(items) if len(items[0]) < _STACK_BELOW_BYTES else view_raw(items)

    def pieces(self, wanted: int) -> Sequence[tuple[int, KeyRange]]:
        return self.views.split(wanted)

    def chunks(self, piece: tuple[int | None, KeyRange] | None = None) -> Iterator[Chunk]:
        part, keys = piece or (None, (b"", None))
        for records in self.views.chunks(_CHUNK_BYTES, part=part, keys=keys):
            yield Chunk(self, *records)

    def portable(self, piece: tuple[int, KeyRange]) -> tuple[Source, Any]:
        source = copy.copy(self)
        source.reader = self.views.only(piece[0])
        source._keys = Keys(source.reader)
        return source, (0, piece[1])

    def in_order(self, start: int) -> Source:
        source = copy.copy(self)
        source._scan = Scan(self.reader, start, self.title(start) if start else b"")
        return source

    def prepare_random_access(self) -> None:
        if len(self):
            self.title(len(self) - 1)

    def verify(self) -> None:
        self.views.verify()

    def caveats(self, output: Stores) -> list[str]:
        """No record tells its channel order, but the name that convert_cifar_data gives does."""
        if output != "files" or not _CIFAR_NAME.fullmatch(Path(self.name).name):
            return []
        return [
            f"{self.name} is RGB, as convert_cifar_data writes it, so red and blue will be "
            "swapped in these pictures. `copy --swap_channels` puts that right."
        ]

    def find(self, key: bytes) -> Chunk | None:
        if (value := self.reader.get(key)) is not None:
            return Chunk(self, [key], [value])
        if not key.isdigit():
            return None
        first = next(self.reader.keys(), b"").partition(b"_")[0]
        number = key.zfill(len(first) if first.isdigit() else DIGITS)
        for chunk in self.chunks((None, (number, number + b"`"))):  # ` follows _
            for row, found in enumerate(chunk.keys):
                if bytes(found).partition(b"_")[0] == number:
                    return chunk.select([row])
        return None

    def close(self) -> None:
        self.reader.close()


def refuse_crnn(source: Source, done: str) -> None:
    """Taking only some of such a database's records would part the images from their texts."""
    if source.codec.holds_values and source.storage.find(_CRNN_KEY):
        raise FormatError(f"{source.name} is {_CRNN}, so it cannot be {done}.")


class DatabaseSink(ResumableSink):
    """It holds views of its source's pages until `finish`."""

    def __init__(
        self, outputs: Outputs, path: StrPath, backend: str, writing: Writing, kind: Kind = DATABASE
    ) -> None:
        self.format = backend
        self.stage = outputs.claim(path, kind, outside=writing.outside, resumes=writing.resumes)
        self._outputs, self._writing = outputs, writing
        self._count = 0

    def copy_whole(self, source: Source, progress: Progress) -> bool:
        """LMDB's own copy of its pages, which costs nothing for each record."""
        if not (isinstance(source, DatabaseSource) and source.free_size and self.format == "lmdb"):
            return False
        self.stage.clear()
        self.stage.output.mkdir()
        if not source.views.copy_pages(self.stage.output / "data.mdb", progress):
            self.stage.clear()
            return False
        write_names(self.stage.output, self._writing.class_names, len(source))
        return True

    def begin(self, count: int | None) -> None:
        """An append builds a successor, so the old database is whole until the new one is."""
        self._open(None)
        if self._writing.earlier is None:
            return
        for chunk in self._writing.earlier.chunks():
            values = (
                chunk.items if chunk.codec.holds_values else map(chunk.codec.value, chunk.items)
            )
            self.store.put_many(zip(map(bytes, chunk.keys), values, strict=True))
            self.kept += len(chunk)

    def resume(self, position: str, written: int) -> None:
        self._open(os.fsencode(position))
        self._count = written
        self.kept = 0 if self._writing.earlier is None else len(self._writing.earlier)

    def _open(self, last_key: bytes | None) -> None:
        self.store = open_store_writer(self.stage, self.format, last_key)
        self._outputs.callback(self.store.close)

    def checkpoint(self) -> str:
        self.store.checkpoint()
        return os.fsdecode(self.store.last_key)

    def encode(self, chunk: Chunk) -> Any:
        return tuple(chunk.items) if chunk.codec.holds_values else chunk.each(chunk.codec.value)

    def loses(self, chunk: Chunk) -> set[str]:
        return chunk.codec.lost_in_values(chunk.items)

    def write(self, rows: RowKeys, encoded: Sequence[Buffer]) -> None:
        self.store.put_many(zip(map(bytes, rows.keys), encoded, strict=True))
        self._count += len(rows)

    def finish(self) -> None:
        self.store.finish()
        self.store.close()
        write_names(self.stage.output, self._writing.class_names, self.kept + self._count)
