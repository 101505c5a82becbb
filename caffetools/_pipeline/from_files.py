"""The one path from image files to a record: read, decode, resize, stack, encode, add the target.

A bad file becomes a result with an `error`. It is never raised.
"""

import dataclasses
import os
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from caffetools._base.types import Array, Buffer
from caffetools._formats.lists.image_list import ImageList
from caffetools._pipeline.made import Content, Made
from caffetools._pipeline.tally import stamp_of
from caffetools._pipeline.targets import TargetRecipe, numbers_record
from caffetools._pipeline.update_index import Memory, Recalled
from caffetools.errors import FormatError, ImageError
from caffetools.io._image_files import Stamp
from caffetools.io._images.codecs import stack_planes
from caffetools.io._images.recode import Recoded
from caffetools.io._records.record import Record, label_values, labelled
from caffetools.io._records.serializing import serialize_array, serialize_encoded

_FLOAT_BYTES = 5  # in a Datum, where each has a tag
Recode = Callable[[bytes, bytes, list[str]], Recoded]  # see `Recoding.recode`


class Annotator(Protocol):
    """Makes another kind of record than a plain Datum."""

    digest: str  # of all that it reads, besides the list and the files in that

    def annotate(
        self, made: Made, entries: ImageList, index: int, image: Recoded, stamps: list[Stamp]
    ) -> None:
        """Give `made` its value and its doubts. `stamps` gains those of the files read."""


class DecodedEntry(NamedTuple):
    """An entry whose pictures are in the form to store, but not yet in a record."""

    entries: ImageList
    number: int  # of the entry
    image: Recoded
    mask_value: bytes
    notices: list[str]
    stamps: list[Stamp]
    recalled: Recalled | None
    nbytes: int


@dataclasses.dataclass(frozen=True)
class FileMaker:
    recode: Recode
    targets: TargetRecipe | None = None  # if a second output takes the masks or numbers
    as_values: bool = True  # for a database. Any other output gets Records
    keeps_damaged: bool = False  # as Caffe does
    annotator: Annotator | None = None
    memory: Memory | None = None  # under --update

    def decode(self, entries: ImageList, index: int) -> DecodedEntry | Made:
        is_single = not entries.masks and not entries.stack_size
        paths = [entries.paths[index]] if is_single else entries.pictures(index)
        notices: list[str] = []
        stamps: list[Stamp] = []
        try:
            recalled = self.memory.recall(entries, index, stamps) if self.memory else None
            if recalled and recalled.image:
                image, mask_value, notices = recalled.image, recalled.mask_record, recalled.notices
            else:
                files = recalled.files if recalled else entries.read(paths, stamps)
                image = self.recode(files[0], paths[0], notices)
                if count := entries.stack_size:
                    image = self._stacked(image, files[1 : count + 1], paths[: count + 1], notices)
                mask_value = self._mask(files[-1], image, notices) if entries.masks else b""
            if image.damage and not self.keeps_damaged:
                raise ImageError(image.damage)
        except FormatError as error:
            return self._skipped(entries, index, str(error), stamps)
        nbytes = len(image.file) + len(mask_value) + _FLOAT_BYTES * entries.vector_size
        if image.content is not image.file:
            nbytes += _stored_bytes(image.content)
        return DecodedEntry(entries, index, image, mask_value, notices, stamps, recalled, nbytes)

    def finish(self, decoded: DecodedEntry, key: Buffer) -> Made:
        """Turn a decoded entry into its record, with its target or its boxes."""
        entries, index, image, target, notices, stamps, recalled, nbytes = decoded
        made = Made(shape=image.shape, damage=image.damage, notices=notices, nbytes=nbytes)
        try:
            if self.annotator:
                # Under --update, the annotation's stamp is among those taken before any reading.
                self.annotator.annotate(made, entries, index, image, [] if recalled else stamps)
            else:
                made.content = self._content(entries, index, image.content)
        except FormatError as error:
            skipped = self._skipped(entries, index, str(error), stamps)
            skipped.unknown_classes = made.unknown_classes
            return skipped
        if self.targets and entries.vector_size:
            target = numbers_record(_numbers(entries, index), entries.labels[index])
        made.target, made.stamp = target, stamp_of(stamps)
        if recalled:
            assert isinstance(made.content, bytes), "only a database is updated"
            made.is_reused = recalled.image is not None
            made.memo = recalled.memo(bytes(key), made.content, target, image, notices)
        return made

    def _stacked(
        self, first: Recoded, others: list[bytes], paths: list[bytes], notices: list[str]
    ) -> Recoded:
        """The channels of an entry's several images in one."""
        images, damage = [first], first.damage
        for file, path in zip(others, paths[1:], strict=True):
            try:
                image = self.recode(file, path, notices)
            except FormatError as error:
                raise ImageError(f"{os.fsdecode(path)}: {error}") from None
            images.append(image)
            if image.damage and not damage:
                damage = f"{os.fsdecode(path)}: {image.damage}"
        planes = stack_planes([np.asarray(image.content) for image in images], paths)
        return first._replace(content=planes, shape=planes.shape, damage=damage)

    def _mask(self, file: bytes, image: Recoded, notices: list[str]) -> bytes:
        assert self.targets, "the job refuses masks that have nowhere to go"
        try:
            return serialize_array(self.targets.of_file(file, image, notices), 0)
        except ImageError as error:
            raise ImageError(f"its mask: {error}") from None

    def _content(self, entries: ImageList, index: int, image: Array | bytes) -> Content:
        label = entries.labels[index]
        if self.as_values:  # at once, while the pixels are in the CPU's cache
            if isinstance(image, bytes):
                return serialize_encoded(image, label)
            return serialize_array(image, label)
        record = (
            Record(label, None, image) if isinstance(image, bytes) else Record(label, image, None)
        )
        if entries.vector_size and not (label or self.targets):  # a class other than 0 says all
            return labelled(record, label_values(_numbers(entries, index)))
        return record

    def _skipped(self, entries: ImageList, index: int, cause: str, stamps: list[Stamp]) -> Made:
        if self.memory:
            memo = self.memory.memo_of_failure(stamps, cause)
            return Made(error=cause, stamp=stamp_of(stamps), memo=memo)
        # Reading has stopped at the bad file, so `stamps` lacks those of the rest.
        return Made(error=cause, stamp=stamp_of(entries.stamps(index)))


def _stored_bytes(image: Array | bytes) -> int:
    if isinstance(image, bytes):
        return len(image)
    return image.size if image.dtype == np.uint8 else _FLOAT_BYTES * image.size


def _numbers(entries: ImageList, index: int) -> Array:
    return np.array(entries.numbers(index), np.float32)
