"""What records hold beside an image and one label: boxes, masks, more labels, foreign parts."""

import dataclasses
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Self

import numpy as np

from caffetools._analysis.problems import Problem
from caffetools._base.reports import Report
from caffetools._base.types import Array, Buffer
from caffetools._base.wording import first_few
from caffetools.io._images.record_facts import pending_turn, pixels_by_class
from caffetools.io._records.boxes import box_problem
from caffetools.io._records.record import Box, Record, label_values

EXAMPLES = 8  # of each class
IGNORED = 255  # in a mask, by convention
_MOST_NOTED = 1000  # bad boxes, and records without boxes


@dataclasses.dataclass
class BadBox(Report):
    """A box that is empty, inverted, outside its image or not finite."""

    key: str
    label: int
    cause: str
    _index: int


@dataclasses.dataclass
class Boxes(Report):
    """The counts on the boxes of a run of records."""

    images: int = 0  # detection records
    classes: Counter[int] = dataclasses.field(default_factory=Counter)  # boxes of each
    images_without: int = 0
    difficult: int = 0
    bad_count: int = 0
    bad: list[BadBox] = dataclasses.field(default_factory=list)
    _without: list[int] = dataclasses.field(default_factory=list)  # the first records with no box
    _images_with_bad: int = 0

    def count(self, boxes: Sequence[Box], key: Buffer, index: int) -> None:
        self.images += 1
        if not boxes:
            self.images_without += 1
            self._without.append(index)
        bad_before = self.bad_count
        for box in boxes:
            self.classes[box.label] += 1
            self.difficult += box.difficult
            if cause := box_problem(box):
                self.bad_count += 1
                self.bad.append(BadBox(os.fsdecode(bytes(key)), box.label, cause, index))
        self._images_with_bad += self.bad_count > bad_before

    def add(self, other: Self, start: int) -> None:
        """`start` is the index of the other's first record."""
        self.images += other.images
        self.classes.update(other.classes)
        self.images_without += other.images_without
        self.difficult += other.difficult
        self.bad_count += other.bad_count
        self._images_with_bad += other._images_with_bad
        for box in other.bad[: _MOST_NOTED - len(self.bad)]:
            self.bad.append(dataclasses.replace(box, _index=start + box._index))
        for index in other._without[: _MOST_NOTED - len(self._without)]:
            self._without.append(start + index)

    def problems(self) -> Iterator[Problem]:
        if self.bad_count:
            causes = first_few([f"{box.key}: {box.cause}" for box in self.bad], self.bad_count)
            yield Problem("bad_boxes", f"Bad boxes: {self.bad_count:,} ({causes}).")
        if not self.classes:
            yield Problem("no_boxes", "No image has a box.")
        elif min(self.classes) <= 0:
            yield Problem(
                "background_boxes",
                f"Boxes have the label {min(self.classes)}, but SSD's classes start at 1: "
                "0 is background.",
            )


@dataclasses.dataclass
class SeveralLabels(Report):
    """The records that have `length` labels, or one that is no whole number."""

    length: int
    count: int
    first: list[float]  # those of the first record
    min: list[float]  # at each place
    max: list[float]

    def ranges(self) -> list[str]:
        return [f"{low:g} to {high:g}" for low, high in zip(self.min, self.max, strict=True)]

    def add(self, other: Self) -> None:
        self.count += other.count
        self.min = list(map(min, self.min, other.min))
        self.max = list(map(max, self.max, other.max))


def _add_row(by_length: dict[int, SeveralLabels], row: SeveralLabels) -> None:
    if row.length in by_length:
        by_length[row.length].add(row)
    else:
        by_length[row.length] = row


def commonest_first(by_length: dict[int, SeveralLabels]) -> list[SeveralLabels]:
    return sorted(by_length.values(), key=lambda row: -row.count)


def float32_values(floats: Sequence[float]) -> list[float]:
    """As they were written: 0.1 and not 0.10000000149."""
    return label_values(np.array(floats, np.float32))


@dataclasses.dataclass
class MaskClass(Report):
    """How much of a class the masks hold."""

    pixels: int
    images: int


@dataclasses.dataclass(eq=False, repr=False)
class Contents:
    """The counts on a run of records. `add` extends it by the next run."""

    boxes: Boxes = dataclasses.field(default_factory=Boxes)
    several_labels: dict[int, SeveralLabels] = dataclasses.field(default_factory=dict)
    floats: dict[int, SeveralLabels] = dataclasses.field(default_factory=dict)  # beside an image
    odd_labels: int = 0  # records with a label that is NaN or infinite
    turned_boxes: int = 0  # records with boxes, whose image has an EXIF rotation
    dialects: Counter[str] = dataclasses.field(default_factory=Counter)
    more: Counter[str] = dataclasses.field(default_factory=Counter)
    masks: int = 0
    mask_pixels: Counter[int] = dataclasses.field(default_factory=Counter)
    mask_images: Counter[int] = dataclasses.field(default_factory=Counter)
    # For each class of boxes or masks, the first records that show it.
    examples: dict[int, list[int]] = dataclasses.field(default_factory=dict)

    def count(self, record: Record, key: Buffer, index: int) -> None:
        if record.boxes is not None:
            self.boxes.count(record.boxes, key, index)
            self._note_example({box.label for box in record.boxes}, index)
        if record.boxes and pending_turn(record):
            self.turned_boxes += 1
        if record.labels:
            self.count_numbers(list(record.labels))
        if record.floats:
            floats = float32_values(record.floats)
            _add_row(self.floats, SeveralLabels(len(floats), 1, floats, floats, floats))
        if record.dialect:
            self.dialects[record.dialect] += 1
        if record.more:
            self.more[record.more] += 1

    def count_numbers(self, numbers: list[float]) -> None:
        _add_row(self.several_labels, SeveralLabels(len(numbers), 1, numbers, numbers, numbers))
        self.odd_labels += not np.isfinite(numbers).all()

    def count_mask(self, planes: Array, index: int) -> bool:
        """Count it if it looks like a mask, and say whether it does."""
        pixels = pixels_by_class(planes)
        if pixels:
            self.masks += 1
            self.mask_pixels.update(pixels)
            self.mask_images.update(pixels.keys())
            self._note_example(pixels, index)
        return bool(pixels)

    def mask_classes(self, sound_records: int) -> dict[int, MaskClass] | None:
        """How much of each class the masks hold, or None unless all sound records are masks."""
        if self.masks < sound_records or len(self.mask_pixels) < 2:
            return None
        return {
            n: MaskClass(self.mask_pixels[n], self.mask_images[n]) for n in sorted(self.mask_pixels)
        }

    def add(self, other: Self, start: int) -> None:
        """`start` is the index of the other's first record."""
        self.boxes.add(other.boxes, start)
        for labels in other.several_labels.values():
            _add_row(self.several_labels, labels)
        for floats in other.floats.values():
            _add_row(self.floats, floats)
        self.odd_labels += other.odd_labels
        self.turned_boxes += other.turned_boxes
        self.dialects.update(other.dialects)
        self.more.update(other.more)
        self.masks += other.masks
        self.mask_pixels.update(other.mask_pixels)
        self.mask_images.update(other.mask_images)
        for label, indices in other.examples.items():
            for index in indices:
                self._note_example([label], start + index)

    def _note_example(self, labels: Iterable[int], index: int) -> None:
        for label in labels:
            indices = self.examples.setdefault(label, [])
            if len(indices) < EXAMPLES:
                indices.append(index)
