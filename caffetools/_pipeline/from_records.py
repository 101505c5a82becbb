"""From a stored record, and its target if it has one, to the record that a copy stores."""

import dataclasses
from typing import Any

import numpy as np

from caffetools._formats.chunks import Chunk, Codec
from caffetools._pipeline.made import Content, Made
from caffetools._pipeline.recoding import Recipe
from caffetools._pipeline.targets import TargetRecipe, numbers_record, target_planes_of
from caffetools.errors import FormatError
from caffetools.io._images.record_facts import form_of, is_numbers
from caffetools.io._records.record import Record, label_values, labelled


@dataclasses.dataclass(frozen=True)
class RecordMaker:
    recipe: Recipe | None = None  # if the images change
    targets: TargetRecipe | None = None  # if a second output takes the masks or numbers
    masks: TargetRecipe | None = None  # if the records are themselves masks, whose classes change
    as_values: bool = True  # for a database. Any other output gets Records

    def make(self, chunk: Chunk, row: int, *, with_shape: bool) -> Made:
        made = Made(notices=[])
        try:
            made.content = self._content(chunk, row, made)
            if with_shape:
                made.shape = form_of(self._parsed(made.content, chunk, row)).shape
        except FormatError as error:
            return Made(error=str(error))
        return made

    def _content(self, chunk: Chunk, row: int, made: Made) -> Content:
        """`made` gains the target and the notices."""
        codec, item = chunk.codec, chunk.items[row]
        if not (self.recipe or self.targets or self.masks or chunk.targets):
            return _unchanged(codec, item) if self.as_values else codec.parse(item)
        record, has_mask = codec.parse(item), False
        if chunk.targets:
            target = _target_record(chunk.targets, row)
            has_mask = not is_numbers(target, record)
            if not self.targets:
                record = _with_numbers(record, target)
            elif has_mask and (self.targets.resize or self.targets.mask_map):
                made.target = _recoded_target(self.targets, target, record)
            else:
                made.target = _unchanged(chunk.targets.codec, chunk.targets.items[row])
        elif self.targets:
            record, made.target = _without_numbers(record)
        if self.masks:
            record = self.masks.with_classes(record)
        if self.recipe:
            made.notices = notices = list[str]()
            return self.recipe.of_record(record, notices, has_mask=has_mask)
        keeps_bytes = self.as_values and not self.masks and not codec.lost_in_values([item])
        return codec.value(item) if keeps_bytes else record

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
    if not is_numbers(target, record):
        raise FormatError("its target is a mask or an image, which needs --label_dest")
    return labelled(record, label_values(target_planes_of(target).ravel()))


def _without_numbers(record: Record) -> tuple[Record, bytes]:
    """The record with only its image and label, and the value of the numbers that it held."""
    numbers = record.floats or record.labels or [record.label]
    more = None if record.floats else record.more
    value = numbers_record(np.array(numbers, np.float32), record.label)
    return record._replace(labels=None, floats=None, more=more), value
