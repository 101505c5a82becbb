"""Reading records from arrays: the files of a dataset, or the splits of a file, end to end."""

import bisect
import dataclasses
import functools
import itertools
import threading
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from caffetools._base.types import Array, Batch
from caffetools._base.wording import first_few, log, shape_text
from caffetools._formats.arrays.layout import (
    ArrayFile,
    Layout,
    class_names_in,
    layout_of,
    split_images,
)
from caffetools._formats.arrays.rows import ImageRows, LabelRows, ReadRows, Unfit, file_in
from caffetools._formats.chunks import parsed_extras
from caffetools._formats.files import FileDataset, InputFile
from caffetools._formats.label_fields import LabelReader
from caffetools._formats.reading import Reading
from caffetools._formats.source import Names, Stores
from caffetools._formats.stored_names import agreed_names
from caffetools.errors import FormatError, OptionError
from caffetools.io._numbers import has_channels_last
from caffetools.io._records.record import Record

_CHUNK_BYTES = 1 << 20


@dataclasses.dataclass
class FilePart:
    """A file's records, or those of one of its splits."""

    file: int
    layout: Layout
    images: ImageRows
    labels: LabelRows
    classes: Array | None  # each record's label, if that is one whole number
    class_names: Names | None

    @functools.cached_property
    def more(self) -> str | None:
        return f"further arrays ({first_few(self.layout.others)})" if self.layout.others else None


class _ThreadsOwn(threading.local):
    """Its pickle is empty."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _ThreadsOwn, ()


class ArraySource(FileDataset):
    """A row of the image array is a record."""

    def __init__(self, name: str, paths: Iterable[str], reading: Reading) -> None:
        super().__init__(name, paths)
        self._label_reader = LabelReader(name, reading)
        self._recent = _ThreadsOwn()
        images = split_images(self.opened(0), reading) if len(self.files) == 1 else {}
        self.split = reading.choose_split(name, images)
        if self.split:
            self.parts = [self._survey(0, images[self.split], reading)]
        elif images:
            self.parts = [self._survey(0, image, reading) for image in images.values()]
        else:
            image = reading.image_column or "data"
            self.parts = [self._survey(n, image, reading) for n in range(len(self.files))]
        self._starts = [0, *itertools.accumulate(part.images.count for part in self.parts)]
        if images and not self.split:
            ranges = itertools.starmap(range, itertools.pairwise(self._starts))
            self.splits = dict(zip(images, ranges, strict=True))
        self._is_one_hot = self._take_one_hot_as_classes()
        self.class_names = self._class_names()
        self.has_only_pixels = not any(part.images.are_files for part in self.parts)
        largest = max(part.images.row_size for part in self.parts)
        self.rows_at_once = min(max(_CHUNK_BYTES // largest, 1), 2048)

    @abstractmethod
    def open_file(self, file: InputFile) -> ArrayFile: ...

    def _survey(self, number: int, image: str, reading: Reading) -> FilePart:
        arrays, read = self.opened(number), self._reader(number)
        layout = layout_of(arrays, image, reading)
        array = arrays.array(image)
        try:
            images = ImageRows(
                image, array, read, channels_last=reading.channels_last, is_rgb=layout.is_rgb
            )
            labels = LabelRows({n: arrays.array(n) for n in layout.labels}, image, images.count)
            classes = labels.whole_classes(read, refuses_wide=reading.keeps_labels)
        except Unfit as cause:
            raise FormatError(
                f"{arrays.file.name} is {arrays.noun}, but no dataset: {cause}."
            ) from None
        if reading.channels_last and len(array.shape) != 4:
            raise OptionError(
                f"--channels_last is for N×H×W×C, but `{image}` of {arrays.file.name} is "
                f"{shape_text(array.shape)}. Leave it out."
            )
        if not number and not reading.channels_last and has_channels_last(images.shape):
            log.warning(
                "%s: `%s` is %s, which looks like N×H×W×C, but is read as N×C×H×W. Pass "
                "--channels_last, and to `copy` also --swap_channels if it is RGB.",
                arrays.file.name,
                image,
                shape_text(array.shape),
            )
        names = class_names_in(arrays, layout, 0 if classes is None else classes.max(initial=0))
        return FilePart(number, layout, images, labels, classes, names)

    def _take_one_hot_as_classes(self) -> bool:
        """Only if all are one-hot: a file of vectors may happen to have such rows alone."""
        found = []
        for part in self.parts:
            found.append(part.labels.one_hot_classes(self._reader(part.file)))
            if found[-1] is None:
                return False
        for part, classes in zip(self.parts, found, strict=True):
            part.classes = classes
        return True

    def _class_names(self) -> Names | None:
        if any(part.labels.are_words for part in self.parts):
            return self._label_reader.names_of_words()
        return agreed_names((self.files[part.file].name, part.class_names) for part in self.parts)

    def _reader(self, number: int) -> ReadRows:
        return functools.partial(self._read, number)

    def _read(self, number: int, name: str, start: int, stop: int) -> Array:
        arrays = self.opened(number)
        try:
            return np.asarray(arrays.array(name)[start:stop])
        except OSError as error:
            raise arrays.file.is_not(arrays.noun, error) from None

    def _planes(self, part: FilePart, start: int, stop: int) -> Array:
        return part.images.planes(self._read(part.file, part.layout.image, start, stop))

    def _one_row(self, part: FilePart, row: int) -> Array:
        """A thread that reads in order gets rows ahead: a call costs as much as many small ones."""
        own_part, start, rows = getattr(self._recent, "block", (None, 0, ()))
        if own_part is not part or not start <= row < start + len(rows):
            is_in_order = own_part is part and row == start + len(rows)
            count = min(2 * len(rows), self.rows_at_once) if is_in_order else 1
            start, rows = row, self._read(part.file, part.layout.image, row, row + count)
            self._recent.block = part, start, rows
        return np.array(rows[row - start : row - start + 1])  # a view would keep all alive

    def _locate(self, index: int) -> tuple[FilePart, int]:
        number = bisect.bisect(self._starts, index) - 1
        return self.parts[number], index - self._starts[number]

    def __len__(self) -> int:
        return self._starts[-1]

    def caveats(self, output: Stores) -> list[str]:
        if output == "pixels" and self._is_one_hot:
            return [f"{self.name} has one-hot labels, which are written as class numbers."]
        if any(part.labels.are_maps for part in self.parts):
            return [f"{self.name} has a grid of labels for each record, which is read as a vector."]
        return []

    def _labelled(
        self, part: FilePart, row: int, pixels: Array | None = None, file: bytes | None = None
    ) -> Record:
        if part.classes is not None:
            return Record(part.classes.item(row), pixels, file, more=part.more)
        values = part.labels.values(self._reader(part.file), row)
        return self._label_reader.label(Record(0, pixels, file, more=part.more), values)

    def label(self, item: int) -> int:
        return self._labelled(*self._locate(item)).label

    def parse(self, item: int) -> Record:
        part, row = self._locate(item)
        stored = self._one_row(part, row)
        if not part.images.are_files:
            return self._labelled(part, row, pixels=part.images.planes(stored)[0])
        if file := file_in(stored):
            return self._labelled(part, row, file=file)
        raise FormatError("a row without an image")

    def extras(self, items: Sequence[int]) -> set[str]:
        if self._holds_only_classes:
            return set()
        return parsed_extras(lambda item: self._labelled(*self._locate(item)), items)

    @functools.cached_property
    def _holds_only_classes(self) -> bool:
        return all(part.classes is not None and not part.more for part in self.parts)

    def stack(self, items: Sequence[int]) -> tuple[Batch, Sequence[int]] | None:
        part, first = self._locate(items[0])
        if part.classes is None or part.more or part.images.are_files:
            return None
        rows = np.asarray(items) - (items[0] - first)
        if rows.min() < 0 or rows.max() >= part.images.count:
            return None
        if (np.diff(rows) == 1).all():
            batch = self._planes(part, first, first + len(rows))
        else:
            batch = np.concatenate([self._planes(part, row, row + 1) for row in rows.tolist()])
        return batch, part.classes[rows].tolist()
