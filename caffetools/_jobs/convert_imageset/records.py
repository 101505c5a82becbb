"""The workers' part: listed files to records. A bad file is counted, never raised."""

import dataclasses
from collections import Counter
from typing import NamedTuple

import numpy as np

from caffetools._formats.images import FileSource
from caffetools._formats.keys import numbered_key
from caffetools._jobs.convert_imageset.tally import Tally
from caffetools._jobs.sums import PixelSums
from caffetools._parallel import CHUNK_BYTES
from caffetools._types import Shape
from caffetools._wording import shape_text
from caffetools.errors import FormatError, ImageError
from caffetools.io import _images
from caffetools.io._headers import exif_orientation
from caffetools.io._recode import Recoded, Recoding
from caffetools.io._wire import serialize_array, serialize_encoded


class RequiredShape(NamedTuple):
    shape: Shape
    where: str  # the entry that set it
    flag: str  # the flag that asks for one shape


@dataclasses.dataclass
class Converted:
    done: int = 0
    nbytes: int = 0
    records: list[tuple[bytes, bytes]] = dataclasses.field(default_factory=list)
    label_records: list[tuple[bytes, bytes]] = dataclasses.field(default_factory=list)
    tally: Tally = dataclasses.field(default_factory=Tally)
    sums: PixelSums = dataclasses.field(default_factory=PixelSums)
    failure: str | None = None  # what ends the whole conversion, right after these records


@dataclasses.dataclass(frozen=True)
class Converter:
    plan: FileSource
    options: Recoding
    required: RequiredShape | None = None
    with_mean: bool = False

    def convert(self, span: range) -> Converted:
        """The records of a span of the plan, or of as much of it as fits a chunk."""
        plan, entries, chunk = self.plan, self.plan.entries, Converted()
        tally, shapes = chunk.tally, []
        has_label_records = bool(entries.masks or entries.vector_size)
        for place in span:
            if chunk.nbytes >= CHUNK_BYTES:
                break
            chunk.done += 1
            index = plan.order[place]
            path, label = entries.paths[index], entries.labels[index]
            notices: list[str] = []
            try:
                image = self.options.recode(entries.root.read(path), path, notices)
                content = image.content
                if isinstance(content, bytes):
                    value = serialize_encoded(content, label)
                else:
                    value = serialize_array(content, label)
                label_value = (
                    self._label_record(index, image, notices) if has_label_records else b""
                )
            except FormatError as error:
                tally.skipped.setdefault(str(error), []).append(plan.offset + place)
                continue
            if self.required and image.shape != self.required.shape:
                chunk.failure = self._other_shape(index, image.shape, self.required)
                break
            key = numbered_key(plan.numbers[place], path)
            chunk.records.append((key, value))
            chunk.nbytes += len(value) + len(label_value)
            shapes.append(image.shape)
            if label_value:
                chunk.label_records.append((key, label_value))
            if image.damage:
                tally.damaged.setdefault(image.damage, []).append(plan.offset + place)
            if notices:
                tally.notices.update(notices)
            if self.with_mean:
                if isinstance(content, bytes):  # the mean is of what is stored, after any loss
                    content = _images.to_planes(_images.decode(content, "native").image)
                chunk.sums.add([content])
        tally.done, tally.shapes = chunk.done, Counter(shapes)
        return chunk

    def first_shape(self, flag: str) -> RequiredShape | None:
        """The shape of the first record that converts."""
        for place in range(len(self.plan)):
            for shape in self.convert(range(place, place + 1)).tally.shapes:
                return RequiredShape(shape, self.plan.where(place), flag)
        return None

    def _other_shape(self, index: int, shape: Shape, required: RequiredShape) -> str:
        return (
            f"{self.plan.entries.where(index)} is {shape_text(shape)}, but {required.where} is "
            f"{shape_text(required.shape)}, and {required.flag} needs one shape. "
            "Give --resize_height and --resize_width."
        )

    def _label_record(self, index: int, image: Recoded, notices: list[str]) -> bytes:
        entries = self.plan.entries
        if size := entries.vector_size:
            values = np.array(entries.vectors[index * size : (index + 1) * size], np.float32)
            return serialize_array(values.reshape(size, 1, 1), entries.labels[index])
        try:
            file = entries.root.read(entries.masks[index])
            mask = _images.decode_mask(file)
            if exif_orientation(image.exif_applied_to):
                mask = _images.turn(mask, orientation := exif_orientation(file))
                if not orientation:
                    notices.append("turned_without_mask")
            if mask.shape != image.source_size:
                sizes = shape_text(mask.shape), shape_text(image.source_size)
                raise ImageError("{}, but the image is {}".format(*sizes))
            return serialize_array(self.options.resize.apply(mask, is_mask=True)[None], 0)
        except ImageError as error:
            raise ImageError(f"its mask: {error}") from None
