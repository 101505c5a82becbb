"""From a stored record, and its target if it has one, to the record that a copy stores."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from caffetools._formats.chunks import Chunk, Codec
from caffetools._pipeline.made import Content, Made
from caffetools._pipeline.recoding import RecordRecipe
from caffetools._pipeline.targets import TargetRecipe, numbers_record, target_planes_of
from caffetools.errors import FormatError
from caffetools.io._images.record_facts import form_of, is_numbers
from caffetools.io._records.record import Record, label_values, labelled


class _Pair(NamedTuple):
    record: Record
    target: Content = b""  # for the second output, if there is one
    has_mask: bool = False  # or a target image, which is pinned to the record's pixels


@dataclasses.dataclass(frozen=True)
class RecordMaker:
    recipe: RecordRecipe | None = None  # if the images change
    targets: TargetRecipe | None = None  # if a second output takes the masks or numbers
    masks: TargetRecipe | None = None  # if the records are themselves masks
    as_values: bool = True  # for a database. Any other output gets Records

    def make(self, chunk: Chunk, row: int, *, with_shape: bool) -> Made:
        try:
            made = self._made(chunk, row)
            if with_shape:
                made.shape = form_of(self._parsed(made.content, chunk, row)).shape
        except FormatError as error:
            return Made(error=str(error))
        return made

    def _made(self, chunk: Chunk, row: int) -> Made:
        codec, item = chunk.codec, chunk.items[row]
        if not (self.recipe or self.targets or self.masks or chunk.targets):
            return Made(_unchanged(codec, item) if self.as_values else codec.parse(item))
        record, target, has_mask = self._pair(codec.parse(item), chunk.targets, row)
        if self.masks:
            record = self.masks.of_lone_mask(record)
        notices: list[str] = []
        content: Content = record
        if self.recipe:
            content = self.recipe.of_record(record, notices, has_mask=has_mask)
        elif self.as_values and not self.masks and not codec.lost_in_values([item]):
            content = codec.value(item)  # its very bytes, with the fields that we do not know
        return Made(content, target=target, notices=notices)

    def _pair(self, record: Record, label_db: Chunk | None, row: int) -> _Pair:
        """Take the target from --label_db or out of the record, and put it where it is to go."""
        if label_db is None:
            return _without_numbers(record) if self.targets else _Pair(record)
        target = _target_record(label_db, row)
        if not self.targets:
            return _Pair(_with_numbers(record, target))
        has_mask = not is_numbers(target.pixels, record)
        if has_mask and (self.targets.resize or self.targets.mask_map):
            return _Pair(record, _recoded_target(self.targets, target, record), has_mask)
        return _Pair(record, _unchanged(label_db.codec, label_db.items[row]), has_mask)

    def _parsed(self, content: Content, chunk: Chunk, row: int) -> Record:
        return content if isinstance(content, Record) else chunk.codec.parse(chunk.items[row])


def _unchanged(codec: Codec, item: Any) -> Content:
    """The very bytes, with the fields that we do not know, unless a value would lose something."""
    return codec.parse(item) if codec.lost_in_values([item]) else codec.value(item)


def _recoded_target(recipe: TargetRecipe, target: Record, image: Record) -> Record:
    size = form_of(image).shape[1:]
    try:
        return recipe.of_record(target, size)
    except FormatError as error:
        raise FormatError(f"its target: {error}") from None


def _target_record(targets: Chunk, row: int) -> Record:
    try:
        return targets.codec.parse(targets.items[row])
    except FormatError as error:
        raise FormatError(f"its target, {targets.where(row)}: {error}") from None


def _with_numbers(record: Record, target: Record) -> Record:
    """For an output that holds numbers in place of a class."""
    if not is_numbers(target.pixels, record):
        raise FormatError("its target is a mask or an image, which needs --label_dest")
    return labelled(record, label_values(target_planes_of(target).ravel()))


def _without_numbers(record: Record) -> _Pair:
    """The record with only its image and label, and the numbers that it held as its target."""
    numbers = record.floats or record.labels or [record.label]
    more = None if record.floats else record.more  # which tells of those floats
    target = numbers_record(np.array(numbers, np.float32), record.label)
    return _Pair(record._replace(labels=None, floats=None, more=more), target)
