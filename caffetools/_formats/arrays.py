"""Datasets as two arrays, `data` and `label`: what HDF5 and NumPy's files share."""

import bisect
import itertools
import math
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from caffetools._base.types import Array, Batch
from caffetools._base.wording import first_few, log, shape_text, two_shapes
from caffetools._formats.files import MAX_RECORD_BYTES, FileDataset, InputFile, refuse_wide_label
from caffetools._formats.sink import Rows, Sink
from caffetools._formats.source import Chunk, Codec, Reading, Sample, Stores
from caffetools.errors import FormatError, ImageError
from caffetools.io._images.codecs import MAX_PIXELS
from caffetools.io._numbers import has_channels_last
from caffetools.io._records.wire import Record, label_values, labelled

_CHUNK_BYTES = 1 << 20
_MOST_LABELS = 4096  # more for one record are a mask or another target
_MOST_RECORDS = 10**8  # as many as eight digits number


class Arrays(NamedTuple):
    """An open file. Its arrays need a `shape`, a `dtype` and slicing."""

    data: Any
    label: Any  # or None
    names: Sequence[str]  # of all that it holds


class _Part(NamedTuple):
    rows: int
    shape: tuple[int, ...]
    classes: Array | None  # each record's label, if that is one whole number
    more: str | None


class ArraySource(FileDataset):
    """A row of `data` is a record: C×H×W, H×W, or a vector, which is C×1×1 as in Caffe."""

    noun: str
    is_one_hot = False

    def __init__(self, name: str, paths: Iterable[str], reading: Reading) -> None:
        super().__init__(name, paths)
        self._keeps_labels = reading.keeps_labels
        self._parts = [self._survey(n, file) for n, file in enumerate(self.files)]
        self._starts = [0, *itertools.accumulate(part.rows for part in self._parts)]
        largest = max(math.prod(part.shape) for part in self._parts)
        self.rows_at_once = min(max(_CHUNK_BYTES // largest, 1), 2048)

    @abstractmethod
    def open_file(self, file: InputFile) -> Arrays: ...

    def caveats(self, output: Stores) -> list[str]:
        if output == "pixels" and self.is_one_hot:
            return [f"{self.name} has one-hot labels, which are written as class numbers."]
        return []

    def _survey(self, number: int, file: InputFile) -> _Part:
        data, label, names = self.opened(number)
        if data is None:
            raise FormatError(
                f"{file.name} is {self.noun} with no array named `data`, which a dataset needs. "
                f"It holds: {first_few(names) or 'nothing'}."
            )
        if cause := _unfit(data, label):
            raise FormatError(f"{file.name} is {self.noun}, but no dataset: {cause}.")
        count, *row = data.shape
        shape = (1, *row) if len(row) == 2 else (*row, 1, 1, 1)[:3]
        if not number and label is None:
            log.warning("%s has no array named `label`, so each label is 0.", file.name)
        if not number and has_channels_last(data.shape[1:]):
            log.warning(
                "%s: `data` is %s, which looks like N×H×W×C, but is read as N×C×H×W. "
                "Save data.transpose(0, 3, 1, 2).",
                *(file.name, shape_text(data.shape)),
            )
        width = 0 if label is None else math.prod(label.shape[1:])
        others = [
            name
            for name in names
            if name not in ("data", "label") or (name == "label" and width > _MOST_LABELS)
        ]
        classes = None if 0 < width <= _MOST_LABELS else np.zeros(count, np.int32)
        if width == 1:
            values = self._read(number, label, 0, count).ravel()
            with np.errstate(invalid="ignore"):
                whole = values.astype(np.int32)
            classes = whole if np.array_equal(whole, values) else None
            if classes is None and self._keeps_labels:
                _refuse_wide_classes(file, values)
        elif classes is None and len(label.shape) == 2:
            classes = self._one_hot_classes(number, label)
            self.is_one_hot |= classes is not None
        return _Part(
            count, shape, classes, f"further arrays ({first_few(others)})" if others else None
        )

    def _one_hot_classes(self, number: int, label: Any) -> Array | None:
        """None unless every row has a single 1 among zeros, as Keras' labels do."""
        classes, step = np.empty(label.shape[0], np.int32), _CHUNK_BYTES // label.shape[1]
        for start in range(0, len(classes), step):
            rows = self._read(number, label, start, start + step)
            if (np.count_nonzero(rows, axis=1) != 1).any() or (rows.max(1) != 1).any():
                return None
            classes[start : start + step] = rows.argmax(1)
        return classes

    def _read(self, number: int, array: Any, start: int, stop: int) -> Array:
        try:
            return np.asarray(array[start:stop])
        except OSError as error:
            raise self.files[number].is_not(self.noun, error) from None

    def _rows(self, number: int, start: int, stop: int) -> Array:
        rows = self._read(number, self.opened(number).data, start, stop)
        if rows.dtype != np.uint8:
            with np.errstate(over="ignore"):
                rows = rows.astype(np.float32, copy=False)
        return np.ascontiguousarray(rows).reshape(-1, *self._parts[number].shape)

    def _locate(self, index: int) -> tuple[int, int]:
        number = bisect.bisect(self._starts, index) - 1
        return number, index - self._starts[number]

    def size(self) -> int:
        return self._starts[-1]

    def empty_files(self) -> list[str]:
        return [
            file.name for file, part in zip(self.files, self._parts, strict=True) if not part.rows
        ]

    def _without_pixels(self, number: int, row: int) -> Record:
        part = self._parts[number]
        if part.classes is not None:
            return Record(int(part.classes[row]), None, None, more=part.more)
        labels = self._read(number, self.opened(number).label, row, row + 1).ravel()
        return labelled(Record(0, None, None, more=part.more), label_values(labels))

    def label(self, item: int) -> int:
        return self._without_pixels(*self._locate(item)).label

    def parse(self, item: int) -> Record:
        number, row = self._locate(item)
        pixels = self._rows(number, row, row + 1)[0]
        return self._without_pixels(number, row)._replace(pixels=pixels)

    def extras(self, items: Sequence[int]) -> set[str]:
        if all(part.classes is not None and not part.more for part in self._parts):
            return set()
        return {
            name for item in items for name in self._without_pixels(*self._locate(item)).extras()
        }

    def stack(self, items: Sequence[int]) -> tuple[Batch, Sequence[int]] | None:
        number, first = self._locate(items[0])
        part, rows = self._parts[number], np.asarray(items) - self._starts[number]
        if part.classes is None or part.more or rows.min() < 0 or rows.max() >= part.rows:
            return None
        if (np.diff(rows) == 1).all():
            batch = self._rows(number, first, first + len(rows))
        else:
            batch = np.concatenate([self._rows(number, row, row + 1) for row in rows.tolist()])
        return batch, part.classes[rows].tolist()


def _refuse_wide_classes(file: InputFile, values: Array) -> None:
    """Among fractions, a large whole number is a target like them, and no class."""
    if not (np.isfinite(values).all() and (values == np.round(values)).all()):
        return
    row = int(np.abs(values.astype(np.float64) + 0.5).argmax())
    try:
        refuse_wide_label(int(values[row]))
    except FormatError as error:
        raise FormatError(f"{file.name}: row {row:,}: {error}.") from None


def _unfit(data: Any, label: Any) -> str | None:
    for name, array in (("data", data), ("label", label)):
        if array is not None and (array.dtype.kind not in "buif" or not array.shape):
            return f"`{name}` is no array of numbers"
    if len(data.shape) > 4 or not 0 < math.prod(data.shape[1:]) * 4 <= MAX_RECORD_BYTES:
        return f"`data` has the shape {shape_text(data.shape)}, not N×C×H×W with rows under 2 GB"
    if math.prod(data.shape[1:][-2:]) > MAX_PIXELS:
        return f"`data` is {shape_text(data.shape)}, with over {MAX_PIXELS:,} pixels a row"
    if data.shape[0] > _MOST_RECORDS:
        return f"`data` has more than {_MOST_RECORDS:,} rows"
    if label is not None and label.shape[0] != data.shape[0]:
        return f"`data` has {data.shape[0]:,} rows, but `label` has {label.shape[0]:,}"
    return None


class ArraySink(Sink):
    """Records of one shape, decoded as Caffe's Data layer does. Bytes stay bytes."""

    needs_keys = False
    all_floats = False
    _first: tuple[str, tuple[int, ...]] | None = None

    @abstractmethod
    def start(self, shape: tuple[int, ...], dtype: str) -> None:
        """Called once, with the first record's form."""

    @abstractmethod
    def append(self, batch: Array, labels: Sequence[int]) -> None: ...

    def encode(self, chunk: Chunk) -> Any:
        if stacked := chunk.codec.stack(chunk.items):
            return np.asarray(stacked[0]), stacked[1]
        samples = chunk.each(lambda item: _sound_sample(chunk.codec, item))
        sound = [sample for sample in samples if isinstance(sample, Sample)]
        has_one_shape = len({sample.planes.shape for sample in sound}) == 1
        if has_one_shape and len(sound) == len(samples) > 1:
            return np.array([s.planes for s in sound]), [s.label for s in sound]
        return samples

    def write(self, chunk: Rows, encoded: Any) -> None:
        if isinstance(encoded, list):
            runs = [(sample.planes[None], [sample.label]) for sample in encoded]
        else:
            runs = [encoded]
        for row, (batch, labels) in enumerate(runs):
            if not self._first:
                self._first = chunk.where(row), batch.shape[1:]
                self._dtype = "|u1" if batch.dtype == np.uint8 and not self.all_floats else "<f4"
                self.start(batch.shape[1:], self._dtype)
            if batch.shape[1:] != self._first[1]:
                raise FormatError(self._two_shapes(chunk.where(row), batch.shape[1:], *self._first))
            if self._dtype == "|u1" and batch.dtype != np.uint8:
                raise FormatError(
                    f"{self._first[0]} holds bytes, but there are wider values from "
                    f"{chunk.where(row)} on, and one array holds one type. `transform` writes "
                    "all as floats."
                )
            self.append(np.ascontiguousarray(batch, self._dtype), labels)

    def _two_shapes(self, where: str, shape: Sequence[int], first: str, own: Sequence[int]) -> str:
        message = two_shapes(where, shape, first, own)
        is_resized = tuple(shape[1:]) != tuple(own[1:])
        flags = "--resize_height and --resize_width" if is_resized else "--raw or --gray"
        return message if self.all_floats else f"{message} In copy, pass {flags}."


def _sound_sample(codec: Codec, item: Any) -> Sample:
    sample = codec.sample(item, "native")
    if sample.damage:
        raise ImageError(sample.damage)
    return sample
