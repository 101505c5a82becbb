"""Writing a Parquet file whose images and classes Hugging Face's `datasets` knows as such."""

import itertools
import json
import os
import shutil
import tempfile
from array import array
from collections.abc import Sequence
from typing import Any, NamedTuple

from caffetools._base.extras import require
from caffetools._base.outputs import Outputs
from caffetools._base.types import Buffer, StrPath
from caffetools._formats.chunks import Chunk
from caffetools._formats.files import DATASET_FILE, RecordFile, known_files
from caffetools._formats.parquet.columns import OWN_NAMES
from caffetools._formats.sink import RowKeys, Sink, Writing
from caffetools._formats.stored_names import names_as_json
from caffetools.errors import FormatError
from caffetools.io._records.record import SEVERAL_LABELS

_GROUP_BYTES, _GROUP_ROWS = 8 << 20, 4096


class _LabelType(NamedTuple):
    is_list: bool = False
    is_float: bool = False

    def widened_for(self, files: Sequence[RecordFile]) -> "_LabelType":
        rows = [file.labels for file in files if file.labels]
        values = itertools.chain.from_iterable(rows)
        return _LabelType(
            self.is_list or any(len(row) > 1 for row in rows),
            self.is_float or not all(abs(value) < 2**31 and value % 1 == 0 for value in values),
        )


class ParquetSink(Sink):
    """An image's `path` is its key. Nothing is compressed, since image files are so already."""

    format = "parquet"

    def __init__(self, outputs: Outputs, path: StrPath, writing: Writing) -> None:
        self._arrow = require("pyarrow", "parquet")
        self._parquet = require("pyarrow.parquet", "parquet")
        self._outputs, self._names = outputs, writing.class_names
        self._place = outputs.open(path, DATASET_FILE, outside=writing.outside)
        self._writer: Any = None
        self._label_type = _LabelType()
        self._files: list[RecordFile] = []
        self._paths: list[bytes] = []
        self._bytes = 0

    def loses(self, chunk: Chunk) -> set[str]:
        return chunk.codec.extras(chunk.items) - {SEVERAL_LABELS}

    def encode(self, chunk: Chunk) -> list[RecordFile | FormatError]:
        return [f if isinstance(f, FormatError) else self._if_fit(f) for f in known_files(chunk)]

    def _if_fit(self, file: RecordFile) -> RecordFile | FormatError:
        if file.extension == "npy":
            return FormatError(
                "a Parquet image is a picture, of 1, 3 or 4 channels of bytes. An .h5, .npz or "
                ".tar holds these values"
            )
        if self._names and not file.labels and file.label != -1 and file.label not in self._names:
            return FormatError(f"its label {file.label} has no name, which --labels_file must give")
        return file

    def write(self, rows: RowKeys, encoded: list[RecordFile]) -> None:
        self._files += encoded
        self._paths += [str(key, errors="replace").encode() for key in rows.keys]
        self._bytes += sum(len(file.content) for file in encoded)
        if self._bytes >= _GROUP_BYTES or len(self._files) >= _GROUP_ROWS:
            self._write_group()

    def finish(self) -> None:
        if self._files or not self._writer:
            self._write_group()
        self._writer.close()

    def _write_group(self) -> None:
        earlier, self._label_type = self._label_type, self._label_type.widened_for(self._files)
        if not self._writer:
            self._start()
        elif self._label_type != earlier:
            self._start_again()
        arrow, contents = self._arrow, [file.content for file in self._files]
        parts = [self._texts(arrow.binary(), contents), self._texts(arrow.string(), self._paths)]
        images = arrow.StructArray.from_arrays(parts, fields=list(self._writer.schema[0].type))
        self._write_columns(images, [file.labels or [file.label] for file in self._files])
        self._files, self._paths, self._bytes = [], [], 0

    def _start(self) -> None:
        arrow = self._arrow
        image = arrow.struct([("bytes", arrow.binary()), ("path", arrow.string())])
        schema = arrow.schema(
            [("image", image), ("label", self._labels([]).type)], self._metadata()
        )
        self._writer = self._outputs.enter_context(
            self._parquet.ParquetWriter(
                self._place,
                schema,
                compression="none",
                use_dictionary=False,
                write_statistics=["label"],
                write_page_checksum=True,
            )
        )

    def _start_again(self) -> None:
        """A column has one type, and the first fraction or vector has come late."""
        self._writer.close()
        self._place.flush()
        with tempfile.TemporaryFile(dir=os.path.dirname(self._place.name)) as copy:
            with open(self._place.name, "rb") as written:
                shutil.copyfileobj(written, copy)
            self._place.seek(0)
            self._place.truncate()
            self._start()
            old = self._parquet.ParquetFile(copy)
            for group in map(old.read_row_group, range(old.num_row_groups)):
                labels = group["label"].to_pylist()
                rows = [label if isinstance(label, list) else [label] for label in labels]
                self._write_columns(group["image"].combine_chunks(), rows)

    def _metadata(self) -> dict[bytes, bytes]:
        """`datasets` finds the type of a column that is not listed by itself."""
        features: dict[str, Any] = {"image": {"_type": "Image"}}
        names, own = self._names or {}, {}
        in_order = [names.get(label) for label in range(len(names))]
        is_class = self._label_type == _LabelType()
        if is_class and names and None not in in_order and len(set(in_order)) == len(names):
            features["label"] = {"names": in_order, "_type": "ClassLabel"}
        else:
            if is_class:
                features["label"] = {"dtype": "int64", "_type": "Value"}
            if names:
                own[OWN_NAMES] = names_as_json(names)
        return {b"huggingface": json.dumps({"info": {"features": features}}).encode(), **own}

    def _write_columns(self, images: Any, labels: Sequence[Sequence[float]]) -> None:
        columns = [images, self._labels(labels)]
        self._writer.write_batch(
            self._arrow.RecordBatch.from_arrays(columns, schema=self._writer.schema)
        )

    def _labels(self, rows: Sequence[Sequence[float]]) -> Any:
        arrow, values = self._arrow, list(itertools.chain.from_iterable(rows))
        if self._label_type.is_float:
            numbers = self._column(arrow.float64(), len(values), array("d", values))
        else:
            numbers = self._column(arrow.int64(), len(values), array("q", map(int, values)))
        if not self._label_type.is_list:
            return numbers
        return arrow.ListArray.from_arrays(
            self._column(arrow.int32(), len(rows) + 1, _offsets(rows)), numbers
        )

    def _texts(self, kind: Any, values: Sequence[Buffer]) -> Any:
        return self._column(kind, len(values), _offsets(values), b"".join(values))

    def _column(self, kind: Any, count: int, *buffers: object) -> Any:
        """From its memory, since `pyarrow.array` imports pandas wherever that is installed."""
        arrow = self._arrow
        return arrow.Array.from_buffers(kind, count, [None, *map(arrow.py_buffer, buffers)])


def _offsets(rows: Sequence[Sequence[Any]]) -> "array[int]":
    return array("i", itertools.accumulate(map(len, rows), initial=0))
