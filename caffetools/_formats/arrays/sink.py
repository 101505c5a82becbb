"""Writing records as an array of images and an array of labels."""

import tempfile
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from caffetools._base.outputs import Outputs
from caffetools._base.types import Array
from caffetools._base.wording import two_shapes
from caffetools._formats.chunks import Chunk, Codec
from caffetools._formats.sink import RowKeys, Sink
from caffetools.errors import FormatError, ImageError
from caffetools.io._records.record import SEVERAL_LABELS

_LABELS_IN_MEMORY_BYTES = 32 << 20
_BLOCK_VALUES = 1 << 20


class _Run(NamedTuple):
    """Records of one shape."""

    batch: Array
    labels: Array  # a row for each


class LabelColumn:
    """The labels, which are written last: only then is it known whether all are whole numbers."""

    def __init__(self, outputs: Outputs, width: int) -> None:
        self._width, self._count = width, 0
        self._file = outputs.enter_context(tempfile.SpooledTemporaryFile(_LABELS_IN_MEMORY_BYTES))  # noqa: SIM115
        self.are_whole = True

    def __len__(self) -> int:
        return self._count

    @property
    def shape(self) -> tuple[int, ...]:
        return (self._count,) if self._width == 1 else (self._count, self._width)

    def extend(self, labels: Array) -> None:
        if self.are_whole and labels.dtype.kind == "f":
            self.are_whole = bool(((labels == labels.round()) & (abs(labels) < 2**31)).all())
        self._file.write(labels.astype(np.float64).tobytes())
        self._count += len(labels)

    def blocks(self, dtype: str) -> Iterator[Array]:
        self._file.seek(0)
        while content := self._file.read(8 * self._width * max(_BLOCK_VALUES // self._width, 1)):
            values = np.frombuffer(content).reshape(-1, *self.shape[1:])
            with np.errstate(over="ignore"):
                yield values.astype(dtype)
        self._file.close()


class ArraySink(Sink):
    """Records of one shape, decoded as Caffe's Data layer does. Bytes stay bytes."""

    needs_keys = False
    all_floats = False
    holds_labels = True
    _first: tuple[str, _Run] | None = None

    @abstractmethod
    def start(self, shape: tuple[int, ...], dtype: str, label_width: int) -> None:
        """Called once, with the first record's form."""

    @abstractmethod
    def append(self, batch: Array, labels: Array) -> None: ...

    def loses(self, chunk: Chunk) -> set[str]:
        return chunk.codec.extras(chunk.items) - ({SEVERAL_LABELS} if self.holds_labels else set())

    def encode(self, chunk: Chunk) -> _Run | list[_Run | FormatError]:
        codec, stacked = chunk.codec, chunk.codec.stack(chunk.items)
        # In a database only plain Datums stack, so there is no need to look at each.
        may_have_numbers = self.holds_labels and not (stacked and codec.holds_values)
        has_numbers = may_have_numbers and SEVERAL_LABELS in codec.extras(chunk.items)
        if stacked and not has_numbers:
            return _Run(np.asarray(stacked[0]), np.asarray(stacked[1])[:, None])
        results = chunk.each(lambda item: _run_of_one(codec, item, has_numbers))
        runs = [run for run in results if isinstance(run, _Run)]
        has_one_form = len({(run.batch.shape, run.labels.shape) for run in runs}) == 1
        if has_one_form and len(runs) == len(results):
            return _Run(*map(np.concatenate, zip(*runs, strict=True)))
        return results

    def write(self, rows: RowKeys, encoded: Any) -> None:
        for row, run in enumerate(encoded if isinstance(encoded, list) else [encoded]):
            if not self._first:
                self._first = rows.where(row), _Run(run.batch[:0].copy(), run.labels[:0])
                is_bytes = run.batch.dtype == np.uint8 and not self.all_floats
                self._dtype = "|u1" if is_bytes else "<f4"
                self.start(run.batch.shape[1:], self._dtype, run.labels.shape[1])
            self._refuse_another_form(run, rows, row, *self._first)
            self.append(np.ascontiguousarray(run.batch, self._dtype), run.labels)

    def _refuse_another_form(
        self, run: _Run, rows: RowKeys, row: int, first_place: str, first: _Run
    ) -> None:
        shape, own = run.batch.shape[1:], first.batch.shape[1:]
        if shape != own:
            message = two_shapes(rows.where(row), shape, first_place, own)
            is_resized = shape[1:] != own[1:]
            flags = "--resize_height and --resize_width" if is_resized else "--raw or --gray"
            raise FormatError(message if self.all_floats else f"{message} In copy, pass {flags}.")
        if self._dtype == "|u1" and run.batch.dtype != np.uint8:
            raise FormatError(
                f"{first_place} holds bytes, but there are wider values from {rows.where(row)} "
                "on, and one array holds one type. `transform` writes all as floats."
            )
        if run.labels.shape[1] != first.labels.shape[1]:
            raise FormatError(
                f"{rows.where(row)} has {run.labels.shape[1]} labels, but {first_place} has "
                f"{first.labels.shape[1]}, and one array holds one shape. A .parquet holds any "
                "number for each record."
            )


def _run_of_one(codec: Codec, item: Any, has_numbers: bool) -> _Run:
    sample = codec.sample(item, "native")
    if sample.damage:
        raise ImageError(sample.damage)
    labels = codec.parse(item).labels if has_numbers else None
    return _Run(sample.planes[None], np.array([labels or [sample.label]], np.float64))
