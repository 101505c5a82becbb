"""Reading a Parquet file, or a folder of them. A row group can only be read forward."""

import bisect
import collections
import itertools
import marshal
import os
import threading
from array import array
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from caffetools._base.extras import require
from caffetools._base.wording import first_few
from caffetools._formats.chunks import Chunk
from caffetools._formats.files import FileDataset, InputFile
from caffetools._formats.folder_layouts.folder_dataset import number_classes
from caffetools._formats.keys import key_at
from caffetools._formats.label_fields import LabelReader
from caffetools._formats.parquet.columns import (
    NOUN,
    choose_columns,
    class_names_in,
    refuse_other_columns,
)
from caffetools._formats.parquet.repository import refuse_missing_shards, shards_by_split
from caffetools._formats.reading import Reading
from caffetools._formats.scratch import ScratchFile
from caffetools._formats.source import Names
from caffetools._formats.stored_names import agreed_names
from caffetools.errors import FormatError
from caffetools.io._records.record import Record, label_values

_BATCH_BYTES = 1 << 20
_RECENT_BATCHES = 16  # for threads, which ask only roughly in order


class _Row(NamedTuple):
    file: bytes | None
    path: str | None
    labels: list[Any]
    position: int


class _Cursor:
    """One process's way through the files, of which it has one open."""

    def __init__(self) -> None:
        self.turn = threading.Lock()
        self.file: InputFile | None = None
        self.table: Any = None
        self.recent: collections.deque[list[_Row]] = collections.deque(maxlen=_RECENT_BATCHES)
        self.batches: Iterator[list[_Row]] = iter(())
        self.position = 0
        self.unasked = 0  # rows that were read only to reach others


class ParquetSource(FileDataset):
    """Its items are rows. For reading in a random order, they are first put in a temporary file."""

    format = "parquet"

    def __init__(
        self, name: str, paths: Sequence[str], reading: Reading, all_splits: Sequence[str] = ()
    ) -> None:
        """Labels that are text are numbered over the files in `all_splits`, if there are any."""
        super().__init__(name, paths)
        self._columns = choose_columns(self._table(self.files[0]).schema_arrow, name, reading)
        others = self._columns.others
        self._more = f"further columns ({first_few(others)})" if others else None
        self._groups: list[tuple[int, int]] = []  # a file's number, and a row group's in that
        self._starts, self.file_starts, self._bytes = [0], [0], 0
        self.class_names = agreed_names(
            (file.name, self._survey(number, file)) for number, file in enumerate(self.files)
        )
        words = self._words(all_splits) if self._columns.has_words else None
        self._label_reader = LabelReader(name, reading, words)
        if self._columns.has_words:
            self.class_names = words or self._label_reader.names_of_words()
        self.rows_at_once = min(max(_BATCH_BYTES * len(self) // self._bytes, 1), 1024)
        self._spilled: tuple[ScratchFile, Sequence[int]] | None = None

    def _survey(self, number: int, file: InputFile) -> Names | None:
        table = self._table(file)
        refuse_other_columns(table.schema_arrow, file.name, self._columns, self.files[0].name)
        groups = list(map(table.metadata.row_group, range(table.num_row_groups)))
        counts = [group.num_rows for group in groups]
        if sum(counts) != table.metadata.num_rows or min(counts, default=0) < 0:
            raise file.is_not(
                NOUN,
                f"it is damaged, as its row groups count {sum(counts):,} rows and its footer "
                f"{table.metadata.num_rows:,}",
            )
        for group, count in enumerate(counts):
            self._groups.append((number, group))
            self._starts.append(len(self) + count)
        self.file_starts.append(len(self))
        self._bytes += max(file.size, sum(group.total_byte_size for group in groups))
        return class_names_in(table.schema_arrow, file.name, self._columns)

    def _words(self, paths: Sequence[str]) -> Names | None:
        refuse_missing_shards(paths)  # whose words would shift the numbers of all splits
        words: set[Any] = set()
        for file in map(InputFile, paths):
            table = self._table(file)
            columns = [name for name in self._columns.labels if name in table.schema_arrow.names]
            try:
                for batch in table.iter_batches(columns=columns, use_threads=False):
                    words.update(*(column.to_pylist() for column in batch.columns))
            except _library_errors() as error:
                raise file.is_not(NOUN, error) from None
        numbers = number_classes(word for word in words if isinstance(word, str))
        return {label: word for word, label in numbers.items()} or None

    def open_file(self, file: InputFile) -> _Cursor:
        return _Cursor()

    def _table(self, file: InputFile) -> Any:
        cursor: _Cursor = self.opened(0)
        if cursor.file is not file:
            parquet = require("pyarrow.parquet", "parquet")
            try:
                cursor.table = parquet.ParquetFile(
                    require("pyarrow", "parquet").OSFile(os.fsencode(file.path())),
                    buffer_size=_BATCH_BYTES,
                    pre_buffer=False,
                    page_checksum_verification=True,
                )
            except _library_errors() as error:
                raise file.is_not(NOUN, error) from None
            cursor.file = file
        return cursor.table

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_spilled": None}

    def __len__(self) -> int:
        return self._starts[-1]

    def keys(self, indices: Sequence[int]) -> list[bytes]:
        return list(map(bytes, self.take(indices).keys))

    def place(self, key: bytes, item: _Row | int) -> str:
        index = item.position if isinstance(item, _Row) else item
        file = self.files[bisect.bisect(self.file_starts, index) - 1]
        return f"{file.name}: record '{os.fsdecode(key)}'"

    def take(self, indices: Sequence[int]) -> Chunk:
        rows = self.items(indices)
        return Chunk(self, [key_at(row.position, (row.path or "").encode()) for row in rows], rows)

    def items(self, indices: Sequence[int]) -> list[_Row]:
        cursor: _Cursor = self.opened(0)
        with cursor.turn:
            return [self._row(cursor, index) for index in indices]

    def _row(self, cursor: _Cursor, index: int) -> _Row:
        if cursor.unasked > len(self):  # jumping about has cost as much as a whole pass
            self.prepare_random_access()
        if self._spilled:
            file, offsets = self._spilled
            offset, end = offsets[index : index + 2]
            return _Row(*marshal.loads(file.read(offset, end - offset)))
        cursor.unasked -= 1
        recent: Iterator[list[_Row]] = reversed(cursor.recent)
        for rows in recent:
            if rows[0].position <= index <= rows[-1].position:
                return rows[index - rows[0].position]
        group = bisect.bisect(self._starts, index) - 1
        if not (cursor.position and self._starts[group] <= cursor.position <= index):
            cursor.batches, cursor.position = self._batches(group), self._starts[group]
        while cursor.position <= index:
            cursor.position = 0  # no position, should the next read fail
            rows = next(cursor.batches)
            cursor.recent.append(rows)
            cursor.position = rows[-1].position + 1
            cursor.unasked += len(rows)
        return rows[index - rows[0].position]

    def _batches(self, first_group: int) -> Iterator[list[_Row]]:
        image, labels = self._columns.image, self._columns.labels
        errors = _library_errors()  # not later: Python may close this as it shuts down
        for place in range(first_group, len(self._groups)):
            number, group = self._groups[place]
            table, done = self._table(self.files[number]), self._starts[place]
            try:
                for batch in table.iter_batches(
                    self.rows_at_once, [group], [image, *labels], False
                ):
                    if len(batch):
                        yield _rows(batch[image], [batch[label] for label in labels], done)
                    done += len(batch)
                if done != self._starts[place + 1]:
                    raise ValueError("its row group has another length than it states")
            except errors as error:
                row = done - self.file_starts[number]
                raise self.files[number].is_not(NOUN, f"at record {row:,}, {error}") from None

    def prepare_random_access(self) -> None:
        if self._spilled:
            return
        file, offsets = ScratchFile(self.name), array("q", [0])
        for rows in self._batches(0):
            packed = [marshal.dumps(tuple(row)) for row in rows]
            offsets[-1:] = array("q", itertools.accumulate(map(len, packed), initial=file.size))
            file.append(b"".join(packed))
        self._spilled = file, offsets

    def parse(self, item: _Row) -> Record:
        if not item.file:
            raise FormatError("a row without an image" + (", only its path" if item.path else ""))
        record = Record(0, None, item.file, more=self._more)
        return self._label_reader.label(record, item.labels) if self._columns.labels else record


def open_file(path: str, reading: Reading) -> ParquetSource:
    return ParquetSource(path, [path], reading)


def open_folder(path: str, reading: Reading) -> ParquetSource:
    shards = shards_by_split(path)
    split = reading.choose_split(path, [name for name in shards if name])
    every_file = list(itertools.chain(*shards.values()))
    paths = shards[split] if split else every_file
    refuse_missing_shards(paths)
    source = ParquetSource(path, paths, reading, every_file)
    source.split = split
    if not split and "" not in shards:
        firsts = itertools.accumulate(map(len, shards.values()), initial=0)
        edges = itertools.pairwise(source.file_starts[first] for first in firsts)
        source.splits = dict(zip(shards, itertools.starmap(range, edges), strict=True))
    return source


def _library_errors() -> tuple[type[Exception], ...]:
    return require("pyarrow", "parquet").ArrowException, OSError, ValueError


def _rows(images: Any, label_columns: Sequence[Any], first: int) -> list[_Row]:
    parts = {"bytes": images}
    if images.type.num_fields:
        parts = dict(zip((field.name for field in images.type), images.flatten(), strict=True))
    paths = parts["path"].to_pylist() if "path" in parts else [None] * len(images)
    labels: list[list[Any]] = [[] for _ in paths]
    for column in label_columns:
        for row, values in zip(labels, _label_rows(column), strict=True):
            row += values
    return list(map(_Row, parts["bytes"].to_pylist(), paths, labels, itertools.count(first)))


def _label_rows(column: Any) -> list[list[Any]]:
    rows = [value if isinstance(value, list) else [value] for value in column.to_pylist()]
    if str(getattr(column.type, "value_type", column.type)) != "float":
        return rows
    return [row if None in row else label_values(np.array(row, np.float32)) for row in rows]
