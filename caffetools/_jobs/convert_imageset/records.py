"""The workers' part: listed files to records. A bad file is counted, never raised."""

import dataclasses
import os
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from caffetools._analysis.pixel_sums import PixelSums
from caffetools._base.parallel import CHUNK_BYTES
from caffetools._base.types import Array, Shape
from caffetools._base.wording import shape_text
from caffetools._formats.images import FileSource
from caffetools._formats.keys import numbered_key
from caffetools._formats.lists.image_list import ImageList
from caffetools._jobs.convert_imageset.options import ConvertOptions
from caffetools._pipeline.tally import Tally, stamp_of
from caffetools._pipeline.update_index import Memory, Recalled
from caffetools.errors import FormatError, ImageError
from caffetools.io._image_files import Stamp
from caffetools.io._images import codecs
from caffetools.io._images.masks import mask_planes, target_planes
from caffetools.io._images.recode import Recoded
from caffetools.io._records.wire import serialize_array, serialize_encoded

_Line = tuple[
    int, bytes, tuple[Recoded, bytes] | FormatError, list[str], list[Stamp], Recalled | None
]
"""Its place and path; its image and its mask's record; its notices, stamps and earlier record."""


class RequiredShape(NamedTuple):
    shape: Shape
    where: str  # the entry that set it
    flag: str  # the flag that asks for one shape


class Annotator(Protocol):
    """Makes another kind of record than a plain Datum."""

    digest: str  # of all that it reads, besides the list and the files in that

    def record(
        self,
        entries: ImageList,
        index: int,
        image: Recoded,
        notices: list[str],
        stamps: list[Stamp],
    ) -> tuple[bytes, list[str]]:
        """The value, and what is doubtful about it. `stamps` gains those of the files read."""


@dataclasses.dataclass
class Converted:
    done: int = 0
    nbytes: int = 0
    records: list[tuple[bytes, bytes]] = dataclasses.field(default_factory=list)
    label_records: list[tuple[bytes, bytes]] = dataclasses.field(default_factory=list)
    tally: Tally = dataclasses.field(default_factory=Tally)
    sums: PixelSums = dataclasses.field(default_factory=PixelSums)
    memos: list[bytes] = dataclasses.field(default_factory=list)  # for --update's note
    failure: str | None = None  # what ends the whole conversion, right after these records


@dataclasses.dataclass(frozen=True)
class Converter:
    plan: FileSource
    options: ConvertOptions
    annotator: Annotator | None = None
    memory: Memory | None = None  # under --update
    required: RequiredShape | None = None
    with_mean: bool = False

    def convert(self, span: range) -> Converted:
        """The records of a span of the plan, or of as much of it as fits a chunk."""
        plan, entries, chunk = self.plan, self.plan.entries, Converted()
        tally, shapes, lines = chunk.tally, [], self._decode(span)
        # Decoding empties the CPU's caches: annotations take a third of the time in a run apart.
        lines = iter(list(lines)) if self.annotator else lines
        for place, path, made, notices, stamps, recalled in lines:
            chunk.done += 1
            index = plan.order[place]
            try:
                if isinstance(made, FormatError):
                    raise made
                image, label_value = made
                value, doubts = self._value(index, image, notices, [] if recalled else stamps)
            except FormatError as error:
                self._skip(chunk, place, str(error), stamps)
                continue
            if self.required and image.shape != self.required.shape:
                chunk.failure = self._other_shape(index, image.shape, self.required)
                break
            key = numbered_key(plan.numbers[place], path)
            label_value = self._vector(index) if entries.vector_size else label_value
            chunk.records.append((key, value))
            chunk.nbytes += len(value) + len(label_value)
            shapes.append(image.shape)
            tally.stamps.append(stamp_of(stamps))
            if label_value:
                chunk.label_records.append((key, label_value))
            if notices or doubts or image.damage:
                _count_remarks(tally, plan.offset + place, image.damage, notices, doubts)
            if recalled:
                tally.reused += recalled.image is not None
                number = plan.numbers[place]
                chunk.memos.append(recalled.memo(number, key, value, label_value, image, notices))
            if self.with_mean:
                chunk.sums.add([_stored_planes(image.content)])
        tally.done, tally.shapes = chunk.done, Counter(shapes)
        return chunk

    def _decode(self, span: range) -> Iterator[_Line]:
        entries, size = self.plan.entries, 0
        is_single = not entries.masks and not entries.stack_size
        for place in span:
            index, recalled = self.plan.order[place], None
            paths = [entries.paths[index]] if is_single else entries.pictures(index)
            notices: list[str] = []
            stamps: list[Stamp] = []
            try:
                if self.memory:
                    recalled = self.memory.recall(entries, index, stamps)
                    image, mask = self._recall(recalled, paths, notices)
                else:
                    image, mask = self._recode(entries.read(paths, stamps), paths, notices)
            except FormatError as error:
                yield place, paths[0], FormatError(str(error)), notices, stamps, None
                continue
            if self.annotator:  # it is kept for a while, and its file is not needed again
                image = image._replace(file=b"")
                if recalled:
                    recalled.files.clear()
            yield place, paths[0], (image, mask), notices, stamps, recalled
            size += _stored_bytes(image.content) + len(mask) + 5 * entries.vector_size
            if size >= CHUNK_BYTES:
                return

    def _skip(self, chunk: Converted, place: int, cause: str, stamps: list[Stamp]) -> None:
        chunk.tally.skipped.setdefault(cause, []).append(self.plan.offset + place)
        if self.memory:
            chunk.memos.append(self.memory.memo_of_failure(stamps, cause))
        else:  # reading has stopped at the bad file
            stamps = self.plan.entries.stamps(self.plan.order[place])
        chunk.tally.stamps.append(stamp_of(stamps))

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

    def _recall(
        self, recalled: Recalled, paths: list[bytes], notices: list[str]
    ) -> tuple[Recoded, bytes]:
        if recalled.image is None:
            return self._recode(recalled.files, paths, notices)
        notices += recalled.notices
        return recalled.image, recalled.mask_record

    def _recode(
        self, files: list[bytes], paths: list[bytes], notices: list[str]
    ) -> tuple[Recoded, bytes]:
        """An entry's image, and the record of its mask if it has one."""
        options, count = self.options, self.plan.entries.stack_size + 1
        image = options.recode(files[0], paths[0], notices)
        if count > 1:
            image = self._stack(image, files[:count], paths[:count], notices)
        if len(files) == count:
            return image, b""
        read = target_planes if options.label_images else mask_planes
        try:
            return image, serialize_array(read(files[-1], image, options.resize, notices), 0)
        except ImageError as error:
            raise ImageError(f"its mask: {error}") from None

    def _stack(
        self, first: Recoded, files: list[bytes], paths: list[bytes], notices: list[str]
    ) -> Recoded:
        images, damage = [first], first.damage
        for file, path in zip(files[1:], paths[1:], strict=True):
            try:
                images.append(image := self.options.recode(file, path, notices))
            except FormatError as error:
                raise ImageError(f"{os.fsdecode(path)}: {error}") from None
            damage = damage or (image.damage and f"{os.fsdecode(path)}: {image.damage}")
        planes = codecs.stack_planes([np.asarray(image.content) for image in images], paths)
        return first._replace(content=planes, shape=planes.shape, damage=damage)

    def _value(
        self, index: int, image: Recoded, notices: list[str], stamps: list[Stamp]
    ) -> tuple[bytes, list[str] | None]:
        entries = self.plan.entries
        if self.annotator:
            return self.annotator.record(entries, index, image, notices, stamps)
        if isinstance(image.content, bytes):
            return serialize_encoded(image.content, entries.labels[index]), None
        return serialize_array(image.content, entries.labels[index]), None

    def _vector(self, index: int) -> bytes:
        entries, size = self.plan.entries, self.plan.entries.vector_size
        values = np.array(entries.vectors[index * size : (index + 1) * size], np.float32)
        return serialize_array(values.reshape(size, 1, 1), entries.labels[index])


def _count_remarks(
    tally: Tally, place: int, damage: str | None, notices: list[str], doubts: list[str] | None
) -> None:
    if damage:
        tally.damaged.setdefault(damage, []).append(place)
    for name in dict.fromkeys(notices):  # once for a stack
        tally.notices[name] += 1
        tally.first_noticed.setdefault(name, place)
    for doubt in doubts or ():
        tally.doubtful.setdefault(doubt, []).append(place)


def _stored_bytes(content: Array | bytes) -> int:
    if isinstance(content, bytes):
        return len(content)
    return content.size if content.dtype == np.uint8 else 5 * content.size


def _stored_planes(content: Array | bytes) -> Array:
    """The mean is of what is stored, after any loss."""
    if isinstance(content, bytes):
        return codecs.to_planes(codecs.decode(content, "native").image)
    return content
