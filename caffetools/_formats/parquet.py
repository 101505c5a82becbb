"""Parquet files of `image` and `label`, as Hugging Face's `datasets` reads and writes them."""

import bisect
import collections
import itertools
import json
import marshal
import os
import re
import tempfile
import threading
import weakref
from array import array
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from caffetools._base.extras import require
from caffetools._base.outputs import Outputs, naming_write_errors
from caffetools._base.types import Buffer, StrPath
from caffetools._base.wording import first_few, log
from caffetools._formats.files import (
    DATASET_FILE,
    FileDataset,
    InputFile,
    RecordFile,
    known_files,
    refuse_wide_label,
)
from caffetools._formats.keys import key_at
from caffetools._formats.sink import Rows, Sink, Writing
from caffetools._formats.source import Chunk, Reading
from caffetools.errors import FormatError
from caffetools.io._records.wire import Record, labelled

_NOUN = "a Parquet file"
_GROUP_BYTES, _GROUP_ROWS = 8 << 20, 4096
_BATCH_BYTES = 1 << 20
_RECENT_BATCHES = 16  # for threads, which ask only roughly in order
_IMAGE_TYPE = re.compile(
    r"(large_)?binary|struct<bytes: (large_)?binary(, path: (\w*string|null))?>"
)
_NUMBER_TYPE = r"u?int\d+|float|double|bool"
_LABEL_TYPE = re.compile(
    rf"{_NUMBER_TYPE}|\w*string|dictionary<values=\w*string.*|\w*list<\w+: ({_NUMBER_TYPE})>.*"
)


class _Row(NamedTuple):
    file: bytes | None
    path: str | None
    label: Any


class _Cursor:
    """One process's way through a file, which can only be read forward from a row group's start."""

    def __init__(self, file: InputFile) -> None:
        parquet = require("pyarrow.parquet", "parquet")
        self._place = require("pyarrow", "parquet").OSFile(os.fsencode(file.path()))
        self.table = parquet.ParquetFile(
            self._place, buffer_size=_BATCH_BYTES, pre_buffer=False, page_checksum_verification=True
        )
        self.turn = threading.Lock()
        self.recent: collections.deque[tuple[int, list[_Row]]] = collections.deque(
            maxlen=_RECENT_BATCHES
        )
        self.batches: Iterator[list[_Row]] = iter(())
        self.position = 0
        self.unasked = 0  # rows that were read only to reach others


class ParquetSource(FileDataset):
    """Its items are rows. For reading in a random order, they are first put in a temporary file."""

    format = "parquet"

    def __init__(self, path: str, reading: Reading) -> None:
        super().__init__(path, [path])
        self._class_names, self._keeps_labels = reading.class_names, reading.keeps_labels
        table = self.opened(0).table
        self._image, self._label, others = _columns(table.schema_arrow, path)
        self._more = f"further columns ({first_few(others)})" if others else None
        groups = list(map(table.metadata.row_group, range(table.num_row_groups)))
        self._starts: list[int] = [0, *itertools.accumulate(group.num_rows for group in groups)]
        if self.size() != table.metadata.num_rows or min(self._starts) < 0:
            raise self.files[0].is_not(
                _NOUN,
                f"it is damaged, as its row groups count {self.size():,} rows and its footer "
                f"{table.metadata.num_rows:,}",
            )
        self._bytes = max(self.size_on_disk, sum(group.total_byte_size for group in groups))
        self.rows_at_once = min(max(_BATCH_BYTES * self.size() // self._bytes, 1), 1024)
        self._spilled: tuple[Any, Sequence[int]] | None = None

    def open_file(self, file: InputFile) -> _Cursor:
        try:
            return _Cursor(file)
        except _library_errors() as error:
            raise file.is_not(_NOUN, error) from None

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_spilled": None}

    def size(self) -> int:
        return self._starts[-1]

    def keys(self, indices: Sequence[int]) -> list[bytes]:
        return list(map(bytes, self.take(indices).keys))

    def take(self, indices: Sequence[int]) -> Chunk:
        rows = self.items(indices)
        keys = [key_at(i, (row.path or "").encode()) for i, row in zip(indices, rows, strict=True)]
        return Chunk(self, keys, rows)

    def items(self, indices: Sequence[int]) -> list[_Row]:
        cursor: _Cursor = self.opened(0)
        with cursor.turn:
            return [self._row(cursor, index) for index in indices]

    def _row(self, cursor: _Cursor, index: int) -> _Row:
        if cursor.unasked > self.size():  # jumping about has cost as much as a whole pass
            self.prepare_random_access()
        if self._spilled:
            file, offsets = self._spilled
            offset, end = offsets[index : index + 2]
            return _Row(*marshal.loads(os.pread(file.fileno(), end - offset, offset)))
        cursor.unasked -= 1
        recent: Iterator[tuple[int, list[_Row]]] = reversed(cursor.recent)
        for start, rows in recent:
            if 0 <= index - start < len(rows):
                return rows[index - start]
        group = bisect.bisect(self._starts, index) - 1
        if not (cursor.position and self._starts[group] <= cursor.position <= index):
            cursor.batches, cursor.position = self._batches(group), self._starts[group]
        while cursor.position <= index:
            start, cursor.position = cursor.position, 0  # no position, should the next read fail
            rows = next(cursor.batches)
            cursor.recent.append((start, rows))
            cursor.position = start + len(rows)
            cursor.unasked += len(rows)
        return rows[index - start]

    def _batches(self, first_group: int) -> Iterator[list[_Row]]:
        table, done = self.opened(0).table, self._starts[first_group]
        columns = [self._image, self._label] if self._label else [self._image]
        errors = _library_errors()  # not later: Python may close this as it shuts down
        try:
            for group in range(first_group, len(self._starts) - 1):
                for batch in table.iter_batches(self.rows_at_once, [group], columns, False):
                    yield _rows(batch[self._image], batch[self._label] if self._label else None)
                    done += len(batch)
                if done != self._starts[group + 1]:
                    raise ValueError("its row group has another length than it states")
        except errors as error:
            raise self.files[0].is_not(_NOUN, f"at record {done:,}, {error}") from None

    def prepare_random_access(self) -> None:
        if self._spilled:
            return
        file, offsets = tempfile.TemporaryFile(), array("q", [0])  # noqa: SIM115
        weakref.finalize(self, file.close)
        with naming_write_errors(f"a copy of {self.name} in {tempfile.gettempdir()} ($TMPDIR)"):
            for row in itertools.chain.from_iterable(self._batches(0)):
                offsets.append(offsets[-1] + file.write(marshal.dumps(tuple(row))))
            file.flush()
        self._spilled = file, offsets

    def parse(self, item: _Row) -> Record:
        if not item.file:
            raise FormatError("a row without an image" + (", only its path" if item.path else ""))
        record, label = Record(0, None, item.file, more=self._more), item.label
        if not self._label:
            return record
        if isinstance(label, str):
            number = self._class_names.number(label) if self._class_names else None
            if number is None:
                raise FormatError(f"its label is the text '{label}', which --labels_file must name")
            return record._replace(label=number)
        labels = label if isinstance(label, list) else [label]
        if not labels or None in labels:
            raise FormatError("a row without a label")
        if self._keeps_labels and len(labels) == 1:
            refuse_wide_label(labels[0])
        return labelled(record, labels)


def _library_errors() -> tuple[type[Exception], ...]:
    return require("pyarrow", "parquet").ArrowException, OSError, ValueError


def _columns(schema: Any, name: str) -> tuple[str, str | None, list[str]]:
    """The image's, the label's and the others. Some call them `img` and `fine_label`."""
    kinds = {field.name: str(field.type) for field in schema}
    images = [column for column, kind in kinds.items() if _IMAGE_TYPE.fullmatch(kind)]
    labels = [
        c for c, kind in kinds.items() if "label" in c.lower() and _LABEL_TYPE.fullmatch(kind)
    ]
    if not images or len(kinds) < len(schema):
        raise FormatError(
            f"{name} is {_NOUN} with no one column of image files. Its columns are "
            f"{first_few(schema.names)}."
        )
    image = "image" if "image" in images else images[0]
    label = "label" if "label" in labels else next(iter(labels), None)
    if not label:
        log.warning("%s has no column of labels, so each is 0.", name)
    return image, label, [column for column in kinds if column not in (image, label)]


def _rows(images: Any, labels: Any) -> list[_Row]:
    parts = {"bytes": images}
    if images.type.num_fields:
        parts = {
            field.name: part for field, part in zip(images.type, images.flatten(), strict=True)
        }
    columns = (parts["bytes"], parts.get("path"), labels)
    absent = [None] * len(images)
    return list(
        map(_Row, *(absent if column is None else column.to_pylist() for column in columns))
    )


class ParquetSink(Sink):
    """An image's `path` is its key. Nothing is compressed, since image files are so already."""

    format = "parquet"

    def __init__(self, outputs: Outputs, path: StrPath, writing: Writing) -> None:
        arrow = self._arrow = require("pyarrow", "parquet")
        self._names = writing.class_names
        label: dict[str, Any] = {"dtype": "int64", "_type": "Value"}
        if self._names:
            numbers, names = zip(*sorted(self._names.items()), strict=True)
            if numbers != tuple(range(len(numbers))) or len(set(names)) < len(names):
                raise FormatError("Parquet's class names must be distinct, and numbered from 0.")
            label = {"names": names, "_type": "ClassLabel"}
        features = {"image": {"_type": "Image"}, "label": label}
        image = arrow.struct([("bytes", arrow.binary()), ("path", arrow.string())])
        self._schema = arrow.schema(
            [("image", image), ("label", arrow.int64())],
            {"huggingface": json.dumps({"info": {"features": features}})},
        )
        self._writer = outputs.enter_context(
            require("pyarrow.parquet", "parquet").ParquetWriter(
                outputs.open(path, DATASET_FILE, outside=writing.outside),
                self._schema,
                compression="none",
                use_dictionary=False,
                write_statistics=["label"],
                write_page_checksum=True,
            )
        )
        self._files: list[RecordFile] = []
        self._paths: list[bytes] = []
        self._bytes = 0

    def encode(self, chunk: Chunk) -> list[RecordFile | FormatError]:
        return [f if isinstance(f, FormatError) else self._if_fit(f) for f in known_files(chunk)]

    def _if_fit(self, file: RecordFile) -> RecordFile | FormatError:
        if file.extension == "npy":
            return FormatError(
                "a Parquet image is a picture, of 1, 3 or 4 channels of bytes. An .h5, .npz or "
                ".tar holds these values"
            )
        if self._names and not -1 <= file.label < len(self._names):
            return FormatError(f"--labels_file does not name its label {file.label}")
        return file

    def write(self, chunk: Rows, encoded: list[RecordFile]) -> None:
        self._files += encoded
        self._paths += [str(key, errors="replace").encode() for key in chunk.keys]
        self._bytes += sum(len(file.content) for file in encoded)
        if self._bytes >= _GROUP_BYTES or len(self._files) >= _GROUP_ROWS:
            self._write_group()

    def _write_group(self) -> None:
        arrow, (contents, _, _, labels) = self._arrow, zip(*self._files, strict=True)
        parts = [self._texts(arrow.binary(), contents), self._texts(arrow.string(), self._paths)]
        images = arrow.StructArray.from_arrays(parts, fields=list(self._schema[0].type))
        numbers = self._column(arrow.int64(), len(labels), array("q", labels))
        self._writer.write_batch(
            arrow.RecordBatch.from_arrays([images, numbers], schema=self._schema)
        )
        self._files, self._paths, self._bytes = [], [], 0

    def _texts(self, kind: Any, values: Sequence[Buffer]) -> Any:
        offsets = array("i", itertools.accumulate(map(len, values), initial=0))
        return self._column(kind, len(values), offsets, b"".join(values))

    def _column(self, kind: Any, count: int, *buffers: object) -> Any:
        """From its memory, since `pyarrow.array` imports pandas wherever that is installed."""
        arrow = self._arrow
        return arrow.Array.from_buffers(kind, count, [None, *map(arrow.py_buffer, buffers)])

    def finish(self) -> None:
        if self._files:
            self._write_group()
        self._writer.close()
