"""Pictures of records, and a contact sheet of a dataset, sampled across its classes."""

import contextlib
import itertools
import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from caffetools._analysis.examined import Examined
from caffetools._analysis.findings import class_title
from caffetools._analysis.survey import Survey
from caffetools._base.types import Array
from caffetools._base.wording import first_few
from caffetools._formats.lists.class_names import ClassNames
from caffetools._formats.source import Source
from caffetools._report.drawing import (
    LARGEST_CELL,
    draw_sheet,
    shrink_to_cell,
    with_boxes,
    with_mask,
)
from caffetools.errors import FormatError
from caffetools.io._images.viewing import viewable
from caffetools.io._records.wire import Box

_CELL_WITH_BOXES = 300
_UNDECODABLE = np.full((8, 8), 128, np.uint8)


def sample_across_classes(survey: Survey, count: int) -> list[int]:
    """Ascending indices: as many of each class as of any other, spread evenly within it."""
    labels = np.frombuffer(survey.labels, np.int64)
    # Records that are no Datum have the highest label.
    order = np.argsort(labels, kind="stable")[: len(labels) - survey.not_datums]
    _, starts, sizes = np.unique(labels[order], return_index=True, return_counts=True)
    classes = spread(len(sizes), min(count, len(sizes)))
    turns = (c for turn in range(count) for c in classes if turn < sizes[c])
    shares = np.bincount(np.fromiter(itertools.islice(turns, count), int))
    return sorted(
        int(order[starts[c] + place]) for c in classes for place in spread(sizes[c], shares[c])
    )


def spread(size: int, count: int) -> list[int]:
    return [index * size // count for index in range(count)]


class Picture(NamedTuple):
    key: str
    label: int | None  # None for what is no record of an image
    image: Array | None  # 8-bit, no longer than was asked
    shape: tuple[int, ...] | None  # of the record
    boxes: tuple[Box, ...] | None
    labels: tuple[float, ...] | None


def pictures_of(
    source: Source, indices: Sequence[int], side: int, masks: Source | None = None
) -> Iterator[Picture]:
    """The records as people see them. `masks` are laid over them, and may be `source` itself."""
    rows = (
        row for chunk in source.gather(indices) for row in zip(chunk.keys, chunk.items, strict=True)
    )
    for index, (key, item) in zip(indices, rows, strict=True):
        picture = Picture(os.fsdecode(bytes(key)), None, None, None, None, None)
        with contextlib.suppress(FormatError):  # it shows as much as could be read
            record = source.parse(item)
            picture = picture._replace(label=record.label, boxes=record.boxes, labels=record.labels)
            planes = source.sample(item, "native").planes
            image = shrink_to_cell(viewable(planes), side)
            picture = picture._replace(image=image, shape=planes.shape)
            if masks is not None:
                mask = masks.sample_at(index, "native").planes[0]
                picture = picture._replace(image=with_mask(image, mask, alone=masks is source))
        yield picture


def masks_of(found: Examined) -> Source | None:
    if not found.report.mask_classes:
        return None
    if found.targets is not None:
        return found.targets
    return found.source if found.survey.contents.masks == len(found.survey) else None


def draw_dataset(found: Examined, count: int) -> Array:
    """Records in the order of their labels, each above its class and its key."""
    names, masks = found.report._names, masks_of(found)
    side = _CELL_WITH_BOXES if found.report.boxes else LARGEST_CELL
    pictures = pictures_of(found.source, sample_across_classes(found.survey, count), side, masks)
    tiles = []
    for picture in sorted(pictures, key=lambda picture: picture.label or 0):
        image, title = picture.image, label_text(picture, names)
        if image is None:
            image, title = _UNDECODABLE, f"{picture.label} (does not decode)"
        elif picture.boxes is not None:
            zoom = side // max(image.shape[:2])  # so that lines and names stay fine
            image = with_boxes(image.repeat(zoom, 0).repeat(zoom, 1), picture.boxes, names)
        key = picture.key.replace("\n", "?")
        tiles.append((image, key if masks is not None else f"{title}\n{key}"))
    return draw_sheet(tiles, cell=side)


def label_text(picture: Picture, names: ClassNames | None) -> str:
    if picture.boxes is not None:
        return f"{len(picture.boxes):,} {'box' if len(picture.boxes) == 1 else 'boxes'}"
    if picture.labels:
        return first_few([f"{label:g}" for label in picture.labels])
    return "" if picture.label is None else class_title(picture.label, names)
