"""One pass over a dataset that gathers all there is to know of it in a Survey."""

import itertools
import os
import re
from array import array
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from caffetools._analysis.findings import MOST_NAMED
from caffetools._analysis.fingerprint import block_digest, blocks
from caffetools._analysis.image_digest import DIGEST_BYTES, image_digest
from caffetools._analysis.survey import NOT_A_DATUM, BadRecord, Survey, is_beyond_caffe
from caffetools._base.parallel import map_ordered
from caffetools._base.spans import copies, joined
from caffetools._base.types import Array, Progress, Shape
from caffetools._formats.access import scan
from caffetools._formats.chunks import Chunk, Codec
from caffetools._formats.keys import lacks_zeros
from caffetools._formats.source import Source
from caffetools.errors import FormatError, ImageError
from caffetools.io._images.record_facts import Form, form_of, format_of, is_flat, pending_turn
from caffetools.io._records.record import Record, label_values

_FIRST_BAD_KEYS = 10
_MANY_RECORDS, _JOINED_CHUNKS = 64, 10
_KEY_NUMBER = re.compile(rb"\0([0-9]{1,18})(?![^_\0])")  # in keys that each follow a NUL


class Depth(NamedTuple):
    """What a survey gathers beyond counts."""

    decode: bool = False  # and hash every image
    fingerprint: bool = False
    likenesses: bytearray | None = None  # where they go. Surveys that are compared share it.
    most_bad: int | None = None  # records to name, of each kind; by default more if decoding
    shapes: bool = False  # of each record
    of_targets: bool = False  # the records are a label database's, whose values are the labels


def survey_of(source: Source, depth: Depth, progress: Progress, jobs: int | None) -> Survey:
    def work(block: Chunk) -> Survey:
        part = _BlockSurvey(block, depth).run()
        if depth.fingerprint:
            part.block_digests += block_digest(block)
        return part

    chunks = scan(source, progress)
    if depth.fingerprint:
        chunks = blocks(chunks)
    elif not depth.decode:
        chunks = _longer(chunks)
    whole = Survey() if depth.likenesses is None else Survey(likenesses=depth.likenesses)
    # Headers alone are all Python's work, which more threads would only slow.
    workers = jobs if depth.decode or depth.fingerprint else 1
    most_bad = depth.most_bad or (MOST_NAMED if depth.decode else _FIRST_BAD_KEYS)
    with map_ordered(work, chunks, jobs=workers) as parts:
        for part in parts:
            whole.add(part, most_bad)
    return whole


def _longer(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """A chunk holds few large records, and surveying it would cost more than their headers."""
    for chunk in chunks:
        if len(chunk) >= _MANY_RECORDS or not chunk.codec.holds_values:
            yield chunk
            continue
        parts = [chunk, *itertools.islice(chunks, _JOINED_CHUNKS - 1)]
        keys, items = joined([part.keys for part in parts]), joined([part.items for part in parts])
        yield Chunk(chunk.codec, keys, items)


class _Image(NamedTuple):
    """As much as is known of a record's image."""

    shape: Shape = (0, 0, 0)
    digest: bytes = bytes(DIGEST_BYTES)


class _BlockSurvey:
    def __init__(self, block: Chunk, depth: Depth) -> None:
        self._block, self._depth, self._part = block, depth, Survey()
        self._may_be_masks = True  # until one is none
        self._thumbnails = None
        if depth.likenesses is not None:
            from caffetools._analysis.perceptual_hash import Thumbnails

            self._thumbnails = Thumbnails(len(block))

    def run(self) -> Survey:
        self._note_keys()
        if not self._note_stack():
            for row in range(len(self._block)):
                image = self._note_record(row)
                if self._depth.decode:
                    self._part.image_digests += image.digest
                if self._depth.shapes:
                    self._part.dimensions.extend(image.shape)
        if self._thumbnails:
            self._part.likenesses += self._thumbnails.likenesses().tobytes()
        return self._part

    def _note_keys(self) -> None:
        keys, part = self._block.keys, self._part
        text = b"\0".join([b"", *copies(keys)])
        if text.count(0) == len(keys):
            part.key_numbers.fromlist(list(map(int, _KEY_NUMBER.findall(text))))
        if self._block.codec.holds_values:
            part.first_key, part.last_key = bytes(keys[0]), bytes(keys[-1])
            numbers = np.frombuffer(part.key_numbers, np.int64)
            if len(numbers) < len(keys) or (numbers[1:] < numbers[:-1]).any():
                pairs = itertools.pairwise(map(bytes, keys))
                part.unpadded = next((pair for pair in pairs if lacks_zeros(*pair)), None)

    def _note_stack(self) -> bool:
        """All records at once, if they are plain raw ones of one shape."""
        codec, items, part = self._block.codec, self._block.items, self._part
        stacked = codec.stack(items)
        if not stacked:
            return False
        images, labels = stacked
        if images[0].dtype != np.uint8 or (self._depth.of_targets and is_flat(images[0].shape)):
            return False
        if not codec.holds_values and codec.extras(items):  # which a database's stack never has
            return False
        part.forms[Form("raw", images[0].shape)] = len(images)
        part.labels.fromlist(list(labels))
        if self._depth.shapes:
            part.dimensions += array("i", images[0].shape) * len(images)
        if not any(labels):
            for row, planes in enumerate(images):
                if not part.contents.count_mask(planes, row):
                    break
        if self._depth.decode:
            part.image_digests += b"".join(map(image_digest, images))
        if self._thumbnails:
            for row, planes in enumerate(images):
                self._thumbnails.put(row, planes)
        return True

    def _note_record(self, row: int) -> _Image:
        codec, item, part = self._block.codec, self._block.items[row], self._part
        try:
            record = codec.parse(item)
        except FormatError as error:
            is_file = isinstance(error, ImageError)  # a listed file that cannot be read
            part.labels.append(_label(codec, item) if is_file else NOT_A_DATUM)
            self._note_bad(row, str(error), is_datum=part.labels[-1] != NOT_A_DATUM)
            return _Image()
        part.labels.append(record.label)
        part.annotated += record.annotated
        part.contents.count(record, self._block.keys[row], row)
        try:
            form, planes, damage = _examine(record, self._depth.decode)
        except ImageError as error:
            self._note_bad(row, str(error), is_datum=True)
            return _Image()
        part.forms[form] += 1
        if codec.holds_values and is_beyond_caffe(form.format):
            damage = damage or f"encoded as {form.format.upper()}, which Caffe cannot decode"
        if damage:
            self._note_bad(row, damage, is_datum=True)
        if planes is None:
            return _Image(form.shape)
        if self._depth.of_targets and is_flat(planes.shape):
            part.contents.count_numbers(label_values(planes.ravel()))
        elif self._may_be_masks and not (damage or record.label) and record.boxes is None:
            self._may_be_masks = part.contents.count_mask(planes, row)
        if not self._depth.decode:
            return _Image(form.shape)
        if self._thumbnails:
            self._thumbnails.put(row, planes, pending_turn(record))
        return _Image(form.shape, image_digest(_dense(planes)))

    def _note_bad(self, row: int, cause: str, *, is_datum: bool) -> None:
        self._part.bad_images += is_datum
        self._part.not_datums += not is_datum
        key = os.fsdecode(bytes(self._block.keys[row]))
        self._part.bad.append(BadRecord(key, cause, is_datum, row))


def _dense(planes: Array) -> Array:
    from caffetools.io._images.codecs import dense_planes

    return dense_planes(planes)


def _label(codec: Codec, item: Any) -> int:
    try:
        return codec.label(item)
    except FormatError:
        return NOT_A_DATUM


def _examine(record: Record, decode: bool) -> tuple[Form, Array | None, str | None]:
    """Its form, its values unless those would need decoding, and any damage."""
    if not decode:
        return form_of(record), record.pixels, None
    from caffetools.io._images.codecs import decoded_view

    planes, damage = decoded_view(record, "native")
    if planes.dtype.kind == "f" and not np.isfinite(planes).all():
        damage = "holds NaN or infinity"
    return Form(format_of(record), planes.shape), planes, damage
