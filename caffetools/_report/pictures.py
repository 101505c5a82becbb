"""Records as people see them: a small 8-bit image, with what it is labelled as."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np

from caffetools._analysis.findings import class_title
from caffetools._base.types import Array
from caffetools._base.wording import counted, first_few
from caffetools._formats.access import sample_at
from caffetools._formats.chunks import Codec
from caffetools._formats.lists.class_names import ClassNames
from caffetools._formats.source import Source
from caffetools._report.colours import mask_colour
from caffetools._report.drawing import shrink_to_cell
from caffetools.errors import FormatError
from caffetools.io._images.record_facts import form_of, is_flat
from caffetools.io._images.viewing import viewable
from caffetools.io._records.record import Box

_MOST_REGIONS = 24


class Region(NamedTuple):
    """A class of a mask."""

    label: int
    share: float  # of the pixels
    x: float  # a point deep inside it, as shares of the sides
    y: float


class Picture(NamedTuple):
    key: str
    label: int | None = None  # None for what is no record of an image
    image: Array | None = None  # 8-bit, no longer than was asked
    shape: tuple[int, ...] | None = None  # of the record
    boxes: tuple[Box, ...] | None = None
    labels: tuple[float, ...] | None = None
    regions: tuple[Region, ...] = ()  # of its mask, the largest first
    floats: tuple[float, ...] | None = None  # that a Datum holds beside its image


def pictures_of(
    source: Source,
    indices: Sequence[int],
    side: int,
    masks: Source | None = None,
    numbers: Source | None = None,
) -> Iterator[Picture]:
    """`masks` are laid over the records, and may be `source` itself. `numbers` are their labels."""
    rows = ((chunk, row) for chunk in source.gather(indices) for row in range(len(chunk)))
    for index, (chunk, row) in zip(indices, rows, strict=True):
        key = os.fsdecode(bytes(chunk.keys[row]))
        picture = _picture(chunk.codec, key, chunk.items[row], side)
        with contextlib.suppress(FormatError):  # a bad target has a finding of its own
            if masks is not None:
                mask = sample_at(masks, index, "native").planes[0]
                picture = with_mask(picture, mask, alone=masks is source)
            if numbers is not None:
                values = sample_at(numbers, index, "native").planes
                if is_flat(values.shape):
                    picture = picture._replace(labels=tuple(values.ravel().tolist()))
        yield picture


def _picture(codec: Codec, key: str, item: Any, side: int) -> Picture:
    """It shows as much as can be read."""
    picture = Picture(key)
    with contextlib.suppress(FormatError):
        record = codec.parse(item)
        picture = Picture(
            key, record.label, boxes=record.boxes, labels=record.labels, floats=record.floats
        )
        image = shrink_to_cell(viewable(codec.sample(item, "native").planes), side)
        picture = picture._replace(image=image, shape=form_of(record).shape)
    return picture


def with_mask(picture: Picture, mask: Array, *, alone: bool = False) -> Picture:
    """Each class tinted and outlined in its colour. 0 leaves the image as it is."""
    if picture.image is None:
        return picture
    height, width = picture.image.shape[:2]
    fitted = cv2.resize(mask.astype("f"), (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
    labels, places = np.unique(fitted, return_inverse=True)
    colours = np.array([mask_colour(int(label))[::-1] for label in labels], np.uint8)
    image: Array = colours[places.reshape(height, width)]
    square = np.ones((3, 3), np.uint8)
    is_inside = cv2.morphologyEx(fitted, cv2.MORPH_GRADIENT, square) == 0
    if not alone:
        under = np.atleast_3d(picture.image)
        image = np.where(is_inside[..., None], under // 2 + image // 2, image)
        image = np.where(fitted[..., None] == 0, under, image)
    return picture._replace(image=image, regions=_regions(mask, fitted, is_inside))


def _regions(mask: Array, fitted: Array, is_inside: Array) -> tuple[Region, ...]:
    """The classes are those of the whole mask, of which `fitted` may have lost a small one."""
    labels, sizes = np.unique(mask, return_counts=True)
    depths = cv2.distanceTransform(np.pad(is_inside, 1).astype(np.uint8), cv2.DIST_L1, 3)
    regions = []
    for place in np.argsort(-sizes, kind="stable")[:_MOST_REGIONS]:
        label = labels[place]
        scores = (depths[1:-1, 1:-1] + 1) * (fitted == label)
        if not scores.any():
            scores = mask == label
        row, column = divmod(int(scores.argmax()), scores.shape[1])
        x, y = (column + 0.5) / scores.shape[1], (row + 0.5) / scores.shape[0]
        regions.append(Region(int(label), sizes[place] / mask.size, x, y))
    return tuple(regions)


def label_text(picture: Picture, names: ClassNames | None) -> str:
    if picture.boxes is not None:
        return counted(len(picture.boxes), "box", "boxes")
    if picture.labels:
        return numbers_text(picture.labels)
    return "" if picture.label is None else class_title(picture.label, names)


def numbers_text(numbers: Sequence[float] | None) -> str:
    return first_few([f"{number:g}" for number in numbers or ()])


def spread(size: int, count: int) -> list[int]:
    """Up to `count` of the numbers below `size`, at even steps."""
    count = min(size, count)
    return [index * size // count for index in range(count)]
