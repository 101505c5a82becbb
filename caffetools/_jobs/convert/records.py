"""The workers' part: listed files to records. A bad file is counted, never raised."""

import dataclasses
import os
from collections import Counter
from typing import NamedTuple

import numpy as np

from caffetools._jobs.convert.options import ImageOptions
from caffetools._jobs.convert.plan import Plan
from caffetools._jobs.convert.tally import Tally
from caffetools._jobs.sums import PixelSums
from caffetools._parallel import CHUNK_BYTES
from caffetools.errors import FormatError, ImageError
from caffetools.io import _images
from caffetools.io._headers import exif_orientation, read_header
from caffetools.io._npy import NPY_MAGIC, parse_npy
from caffetools.io._wire import Array, Shape, serialize_array, serialize_encoded, shape_text


class _Converted(NamedTuple):
    content: Array | bytes  # C×H×W values, or a file to store encoded
    shape: Shape  # as Caffe will read the record
    source_size: tuple[int, ...]  # height and width before resizing
    damage: str | None
    exif_applied_to: bytes = b""  # the file, if it was decoded with its EXIF rotation


class RequiredShape(NamedTuple):
    shape: Shape
    where: str  # the entry that set it
    flag: str  # the flag that asks for one shape


@dataclasses.dataclass
class Chunk:
    done: int = 0
    nbytes: int = 0
    records: list[tuple[bytes, bytes]] = dataclasses.field(default_factory=list)
    label_records: list[tuple[bytes, bytes]] = dataclasses.field(default_factory=list)
    tally: Tally = dataclasses.field(default_factory=Tally)
    sums: PixelSums = dataclasses.field(default_factory=PixelSums)
    failure: str | None = None  # what ends the whole conversion, right after these records


@dataclasses.dataclass(frozen=True)
class Converter:
    plan: Plan
    options: ImageOptions
    required: RequiredShape | None = None
    with_mean: bool = False

    def convert(self, span: range) -> Chunk:
        """The records of a span of the plan, or of as much of it as fits a chunk."""
        plan, entries, chunk = self.plan, self.plan.entries, Chunk()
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
                image = self._image(entries.root.read(path), path, notices)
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
            key = b"%08d_%b" % (plan.numbers[place], path)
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
                return RequiredShape(shape, self.plan.entries.where(self.plan.order[place]), flag)
        return None

    def _other_shape(self, index: int, shape: Shape, required: RequiredShape) -> str:
        return (
            f"{self.plan.entries.where(index)} is {shape_text(shape)}, but {required.where} is "
            f"{shape_text(required.shape)}, and {required.flag} needs one shape. "
            "Give --resize_height and --resize_width."
        )

    def _image(self, file: bytes, path: bytes, notices: list[str]) -> _Converted:
        options = self.options
        if file.startswith(NPY_MAGIC):
            return self._array(file)
        encoding = self._encoding(file, path) if options.encoded else ""
        if encoding and (own := self._own_bytes(file, path, encoding, notices)):
            return own
        colour: _images.Colour = (
            "native" if options.unchanged else "gray" if options.gray else "color"
        )
        image, header, damage = _images.decode(file, colour)
        exif_applied_to = b"" if options.unchanged else file
        if options.unchanged:
            notices += ["stored_unrotated"] * bool(exif_orientation(file))
        elif header and (header.deep or header.channels == 4):
            notices += ["lost_depth"] * header.deep + ["lost_alpha"] * (header.channels == 4)
        source_size = image.shape[:2]
        image = options.resize.apply(image)
        if not encoding:
            planes = _images.to_planes(image)
            return _Converted(planes, planes.shape, source_size, damage, exif_applied_to)
        stored = _images.encode(image, encoding, options.quality)
        header = _images.stored_header(stored)
        if options.unchanged and (
            header.deep != (image.dtype != np.uint8)
            or header.channels < np.atleast_3d(image).shape[2]
        ):
            raise ImageError(f"{encoding} cannot hold its alpha or depth; use --encode_type png")
        notices += ["stored_deep"] * header.deep
        return _Converted(stored, header[1:4], source_size, damage, exif_applied_to)

    def _encoding(self, file: bytes, path: bytes) -> str:
        encoding = self.options.encode_type or _images.extension_of(os.fsdecode(path))
        return encoding or (header.format if (header := read_header(file)) else "png")

    def _own_bytes(
        self, file: bytes, path: bytes, encoding: str, notices: list[str]
    ) -> _Converted | None:
        """The file as it is, checked, where Caffe would store it so."""
        options, name = self.options, os.fsdecode(path)
        if options.resize or options.quality is not None:
            return None
        if options.encode_type and not _images.extension_matches(name, encoding):
            return None
        _, header, damage = _images.decode(file, "check")
        header = header if header and header.is_exact else _images.stored_header(file)
        if options.gray and header.channels != 1:
            return None
        notices += ["stored_gray"] * (header.channels == 1 and not options.gray)
        notices += ["stored_unrotated"] * bool(header.has_exif and exif_orientation(file))
        notices += ["stored_deep"] * header.deep
        return _Converted(file, header[1:4], header[2:4], damage)

    def _array(self, file: bytes) -> _Converted:
        if self.options.resize or self.options.encoded or self.options.gray:
            raise ImageError(
                "an .npy array, which is stored as it is: not resized, gray or encoded"
            )
        planes = parse_npy(file)
        planes = planes[None] if planes.ndim == 2 else planes
        if planes.ndim != 3 or not planes.size:
            raise ImageError(f"an array of the shape {shape_text(planes.shape)}, not C×H×W")
        if planes.dtype != np.uint8:
            if np.abs(planes).max(initial=0, where=np.isfinite(planes)) > np.finfo(np.float32).max:
                raise ImageError("an array with values too large for float_data")
            planes = planes.astype(np.float32)
        return _Converted(planes, planes.shape, planes.shape[1:], None)

    def _label_record(self, index: int, image: _Converted, notices: list[str]) -> bytes:
        entries = self.plan.entries
        if size := entries.vector_size:
            values = np.array(entries.vectors[index * size : (index + 1) * size], np.float32)
            return serialize_array(values.reshape(size, 1, 1), entries.labels[index])
        try:
            file = entries.root.read(entries.masks[index])
            mask = _images.decode_mask(file)
            if exif_orientation(image.exif_applied_to):
                mask = _images.turn(mask, orientation := exif_orientation(file))
                notices += ["turned_without_mask"] * (not orientation)
            if mask.shape != image.source_size:
                sizes = shape_text(mask.shape), shape_text(image.source_size)
                raise ImageError("{}, but the image is {}".format(*sizes))
            return serialize_array(self.options.resize.apply(mask, is_mask=True)[None], 0)
        except ImageError as error:
            raise ImageError(f"its mask: {error}") from None
