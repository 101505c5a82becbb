"""Feeding records to a net as a data layer does in the TEST phase, but without mirroring."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np

from caffetools._base.types import Array, Buffer
from caffetools._base.wording import log, shape_text
from caffetools._formats.chunks import Chunk
from caffetools._loader.feeding.framing import Framing
from caffetools._loader.feeding.normalisation import Normalisation
from caffetools.errors import FormatError
from caffetools.io._images.codecs import Colour, dense_planes, turn_back
from caffetools.io._images.headers import exif_orientation


class Run(NamedTuple):
    """The records of one pass through the net."""

    start: int  # the index of the first
    chunk: Chunk


def runs_of(chunks: Iterable[Chunk], size: int) -> Iterator[Run]:
    """The same records, `size` at a time. Only the last run may be shorter."""
    start = 0
    keys: list[Buffer] = []
    items: list[Any] = []
    for chunk in chunks:
        keys += chunk.keys
        items += chunk.items
        while len(items) >= size:
            yield Run(start, Chunk(chunk.codec, keys[:size], items[:size]))
            start += size
            del keys[:size], items[:size]
    if items:
        yield Run(start, Chunk(chunk.codec, keys, items))


class FramedRecord(NamedTuple):
    pixels: Array  # C×H×W, with no mean or scale yet
    label: int
    size: tuple[int, ...]  # the image's height and width before it was framed


class Batch(NamedTuple):
    data: Array  # the net's N×C×H×W input
    labels: Array
    sizes: Sequence[tuple[int, ...]]


@dataclasses.dataclass(frozen=True)
class RecordFeed:
    """Turns a chunk into a net's input. Threads may share it."""

    channels: int
    framing: Framing
    normalisation: Normalisation
    mean: Array | None  # fitted to the input
    remedy: str  # for a record that is too small
    channel_order: Sequence[int] | None = None  # the record's channel for each of the net's
    as_gray: bool = False  # for a colour net too
    as_stored: bool = False  # with no turn by EXIF, since boxes and masks lie on the stored pixels

    def batch(self, chunk: Chunk) -> Batch:
        if stacked := self._stacked(chunk):
            pixels, labels, sizes = stacked
        else:
            pixels, labels, sizes = self._one_by_one(chunk)
        if self.channel_order is not None:
            pixels = pixels[:, self.channel_order]
        return Batch(self.normalisation.apply(pixels, self.mean), labels, sizes)

    def _stacked(self, chunk: Chunk) -> Batch | None:
        """Raw records of one shape are cropped at once."""
        stacked = None if self.as_gray else chunk.codec.stack(chunk.items)
        if not stacked:
            return None
        images, labels = stacked
        size = images[0].shape[1:]
        if self.framing.resize not in (None, size):
            return None
        if isinstance(images, list):
            crops = np.stack([self.framing.centre(planes) for planes in images])
        else:
            crops = self.framing.centre(images)
        self._check_shape(crops.shape[1:], chunk, 0)
        return Batch(crops, np.array(labels, np.int64), [size] * len(chunk))

    def _one_by_one(self, chunk: Chunk) -> Batch:
        crops = [self.crop_of(chunk, row) for row in range(len(chunk))]
        labels = np.array([crop.label for crop in crops], np.int64)
        return Batch(np.stack([crop.pixels for crop in crops]), labels, [c.size for c in crops])

    def crop_of(self, chunk: Chunk, row: int) -> FramedRecord:
        codec, item = chunk.codec, chunk.items[row]
        try:
            planes, label, damage, decoded = codec.sample(item, self._colour)
            if decoded and self.as_stored and codec.holds_values:
                planes = _turned_back(planes, codec.parse(item).encoded)
        except FormatError as error:
            raise type(error)(f"{chunk.where(row)}: {str(error).rstrip('.')}.") from None
        if damage:
            log.warning("%s: %s.", chunk.where(row), damage)
        pixels = self.framing.of_image(planes)
        if self.as_gray and len(pixels) == 3:
            gray = cv2.cvtColor(pixels.transpose(1, 2, 0), cv2.COLOR_BGR2GRAY)
            pixels = np.broadcast_to(gray, (self.channels, *gray.shape))
        self._check_shape(pixels.shape, chunk, row)
        return FramedRecord(dense_planes(pixels), label, planes.shape[1:])

    @property
    def _colour(self) -> Colour:
        if self.channels == 1:
            return "gray"
        return "color" if self.channels == 3 else "native"

    def _check_shape(self, shape: tuple[int, ...], chunk: Chunk, row: int) -> None:
        wanted = (self.channels, *(self.framing.crop or shape[1:]))
        if shape == wanted:
            return
        remedy = self.remedy
        if shape[0] != self.channels:
            remedy = "Convert the images again: --gray gives one channel, and without it three."
        raise FormatError(
            f"{chunk.where(row)} gives {shape_text(shape)}, but the net takes "
            f"{shape_text(wanted)}. {remedy}"
        )


def _turned_back(planes: Array, file: Buffer | None) -> Array:
    orientation = exif_orientation(file) if file and len(planes) in (1, 3) else 0
    if not orientation:
        return planes
    return np.stack([turn_back(plane, orientation) for plane in planes])
