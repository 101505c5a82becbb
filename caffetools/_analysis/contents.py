"""What records hold beside an image and one label: boxes, masks, more labels, foreign parts."""

import dataclasses
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Self

import numpy as np

from caffetools._base.reports import Report
from caffetools._base.types import Array, Buffer
from caffetools._base.wording import first_few
from caffetools.io._images.record_facts import pending_turn, pixels_by_class
from caffetools.io._records.boxes import box_problem
from caffetools.io._records.wire import Box, Record

EXAMPLES = 8  # of each class
IGNORED = 255  # in a mask, by convention
_MOST_BAD_BOXES = 1000


@dataclasses.dataclass
class BadBox(Report):
    key: str
    label: int
    cause: str
    _index: int


@dataclasses.dataclass
class Boxes(Report):
    images: int = 0  # detection records
    classes: Counter[int] = dataclasses.field(default_factory=Counter)  # boxes of each
    images_without: int = 0
    difficult: int = 0
    bad_count: int = 0
    bad: list[BadBox] = dataclasses.field(default_factory=list)

    def problems(self) -> Iterator[str]:
        if self.bad_count:
            causes = [f"{box.key}: {box.cause}" for box in self.bad]
            yield f"Bad boxes: {self.bad_count:,} ({first_few(causes, self.bad_count)})."
        if not self.classes:
            yield "No image has a box."
        elif (lowest := min(self.classes)) <= 0:
            yield f"Boxes have the label {lowest}, but SSD's classes start at 1: 0 is background."


@dataclasses.dataclass
class SeveralLabels(Report):
    """The records that have `length` labels, or one that is no whole number."""

    length: int
    count: int
    first: list[float]  # those of the first record
    min: list[float]  # at each place
    max: list[float]

    def add(self, other: Self) -> None:
        self.count += other.count
        self.min = list(map(min, self.min, other.min))
        self.max = list(map(max, self.max, other.max))


@dataclasses.dataclass
class MaskClass(Report):
    pixels: int
    images: int


@dataclasses.dataclass
class Contents:
    """The counts on a run of records. `add` extends it by the next run."""

    boxes: Boxes = dataclasses.field(default_factory=Boxes)
    several_labels: dict[int, SeveralLabels] = dataclasses.field(default_factory=dict)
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
            self._count_boxes(record.boxes, key, index)
        if record.boxes and pending_turn(record):
            self.turned_boxes += 1
        if record.labels:
            labels = list(record.labels)
            self._add_labels(SeveralLabels(len(labels), 1, labels, labels, labels))
            self.odd_labels += not np.isfinite(labels).all()
        if record.dialect:
            self.dialects[record.dialect] += 1
        if record.more:
            self.more[record.more] += 1

    def count_mask(self, planes: Array, index: int) -> None:
        """Count it if it looks like a mask, as all before it did."""
        if self.masks >= index and (pixels := pixels_by_class(planes)):
            self.masks += 1
            self.mask_pixels.update(pixels)
            self.mask_images.update(pixels.keys())
            self._note_example(pixels, index)

    def mask_classes(self, count: int) -> dict[int, MaskClass] | None:
        """None unless all of the `count` records are masks."""
        if self.masks < count or len(self.mask_pixels) < 2:
            return None
        return {
            n: MaskClass(self.mask_pixels[n], self.mask_images[n]) for n in sorted(self.mask_pixels)
        }

    def add(self, other: Self, start: int) -> None:
        """`start` is the index of the other's first record."""
        ours, theirs = self.boxes, other.boxes
        ours.images += theirs.images
        ours.classes.update(theirs.classes)
        ours.images_without += theirs.images_without
        ours.difficult += theirs.difficult
        ours.bad_count += theirs.bad_count
        for box in theirs.bad[: _MOST_BAD_BOXES - len(ours.bad)]:
            ours.bad.append(dataclasses.replace(box, _index=start + box._index))
        for labels in other.several_labels.values():
            self._add_labels(labels)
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

    def _count_boxes(self, boxes: Sequence[Box], key: Buffer, index: int) -> None:
        self.boxes.images += 1
        self.boxes.images_without += not boxes
        for box in boxes:
            self.boxes.classes[box.label] += 1
            self.boxes.difficult += box.difficult
            if cause := box_problem(box):
                self.boxes.bad_count += 1
                self.boxes.bad.append(BadBox(os.fsdecode(bytes(key)), box.label, cause, index))
        self._note_example({box.label for box in boxes}, index)

    def _add_labels(self, labels: SeveralLabels) -> None:
        if (known := self.several_labels.setdefault(labels.length, labels)) is not labels:
            known.add(labels)

    def _note_example(self, labels: Iterable[int], index: int) -> None:
        for label in labels:
            if len(indices := self.examples.setdefault(label, [])) < EXAMPLES:
                indices.append(index)
