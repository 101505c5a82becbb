"""One pass over a dataset that gathers all there is to know, in a few bytes for each record."""

import dataclasses
import hashlib
import os
import re
from array import array
from collections import Counter
from typing import Any

import numpy as np

from caffetools._formats.source import Chunk, Codec, Source
from caffetools._jobs.inspect.findings import MOST_NAMED
from caffetools._jobs.inspect.fingerprint import block_digest, blocks
from caffetools._jobs.inspect.options import InspectOptions
from caffetools._jobs.job import Report
from caffetools._parallel import map_ordered
from caffetools._types import Array, Buffer, Shape
from caffetools.errors import FormatError, ImageError
from caffetools.io._record_facts import Form, form_of, format_of
from caffetools.io._wire import Record

DIGEST_BYTES = 16
NO_LABEL = 2**31  # in place of the label of a record that is no Datum
_FIRST_BAD_KEYS = 10
_KEY_NUMBER = re.compile(rb"\0([0-9]{1,18})(?![^_\0])")  # in keys that each follow a NUL


@dataclasses.dataclass
class BadRecord(Report):
    key: str
    cause: str
    _is_datum: bool


@dataclasses.dataclass
class Survey:
    """The findings on a run of records. `add` extends it by the next run."""

    labels: "array[int]" = dataclasses.field(default_factory=lambda: array("q"))
    key_numbers: "array[int]" = dataclasses.field(default_factory=lambda: array("q"))
    forms: Counter[Form] = dataclasses.field(default_factory=Counter)
    annotated: int = 0
    not_datums: int = 0
    bad_images: int = 0
    bad: list[BadRecord] = dataclasses.field(default_factory=list)
    block_digests: bytearray = dataclasses.field(default_factory=bytearray)
    image_digests: bytearray = dataclasses.field(default_factory=bytearray)  # zeros: no image

    def __len__(self) -> int:
        return len(self.labels)

    def shapes(self) -> Counter[Shape]:
        shapes: Counter[Shape] = Counter()
        for form, count in self.forms.items():
            shapes[form.shape] += count
        return shapes

    def add(self, other: "Survey", most_bad_keys: int) -> None:
        for is_datum, so_far in ((False, self.not_datums), (True, self.bad_images)):
            alike = [record for record in other.bad if record._is_datum == is_datum]
            self.bad += alike[: max(0, most_bad_keys - so_far)]
        self.labels += other.labels
        self.key_numbers += other.key_numbers
        self.forms.update(other.forms)
        self.annotated += other.annotated
        self.not_datums += other.not_datums
        self.bad_images += other.bad_images
        self.block_digests += other.block_digests
        self.image_digests += other.image_digests


def survey_of(
    source: Source, options: InspectOptions, *, decode: bool, fingerprint: bool = False
) -> Survey:
    """With `decode`, every image is decoded and hashed, and more bad keys are kept."""

    def work(block: Chunk) -> Survey:
        part = _survey_block(block, decode)
        if fingerprint:
            part.block_digests += block_digest(block)
        return part

    chunks = source.scan(options.progress)
    tasks = blocks(chunks) if fingerprint else chunks
    whole = Survey()
    # Headers alone are all Python's work, which more threads would only slow.
    workers = options.jobs if decode or fingerprint else 1
    with map_ordered(work, tasks, jobs=workers) as parts:
        for part in parts:
            whole.add(part, MOST_NAMED if decode else _FIRST_BAD_KEYS)
    return whole


def _survey_block(block: Chunk, decode: bool) -> Survey:
    keys, values = block.keys, block.items
    part = Survey()
    if (joined := b"\0".join([b"", *keys])).count(0) == len(keys):
        part.key_numbers.fromlist(list(map(int, _KEY_NUMBER.findall(joined))))
    if (stacked := block.codec.stack(values)) and stacked[0][0].dtype == np.uint8:
        images, labels = stacked
        part.forms[Form("raw", images[0].shape)] = len(images)
        part.labels.fromlist(list(labels))
        if decode:
            part.image_digests += b"".join(map(_digest, images))
    else:
        for key, value in zip(keys, values, strict=True):
            digest = _survey_record(part, block.codec, key, value, decode)
            if decode:
                part.image_digests += digest or bytes(DIGEST_BYTES)
    return part


def _survey_record(
    part: Survey, codec: Codec, key: Buffer, item: Any, decode: bool
) -> bytes | None:
    """Count one record in `part`, and return its image's digest if it was decoded."""
    try:
        record = codec.parse(item)
    except ImageError as error:  # a listed file that cannot be read
        part.labels.append(codec.label(item))
        part.bad_images += 1
        part.bad.append(BadRecord(os.fsdecode(bytes(key)), str(error), True))
        return None
    except FormatError as error:
        part.labels.append(NO_LABEL)
        part.not_datums += 1
        part.bad.append(BadRecord(os.fsdecode(bytes(key)), str(error), False))
        return None
    part.labels.append(record.label)
    part.annotated += record.annotated
    try:
        form, digest, damage = _decoded(record) if decode else (form_of(record), None, None)
        part.forms[form] += 1
    except ImageError as error:
        digest, damage = None, str(error)
    if damage:
        part.bad_images += 1
        part.bad.append(BadRecord(os.fsdecode(bytes(key)), damage, True))
    return digest


def _decoded(record: Record) -> tuple[Form, bytes, str | None]:
    from caffetools.io._images import record_planes

    planes, damage = record_planes(record)
    if planes.dtype.kind == "f" and not np.isfinite(planes).all():
        damage = "holds NaN or infinity"
    return Form(format_of(record), planes.shape), _digest(planes), damage


def _digest(planes: Array) -> bytes:
    """The same for bytes as for floats of their values, and for gray in one plane as in three."""
    if planes.dtype != np.uint8:
        with np.errstate(invalid="ignore"):
            as_bytes = planes.astype(np.uint8)
        planes = as_bytes if np.array_equal(as_bytes, planes) else planes
    if len(planes) == 3 and planes[0].tobytes() == planes[1].tobytes() == planes[2].tobytes():
        planes = planes[:1]
    digest = hashlib.sha256(b"%d %d %d " % planes.shape)
    digest.update(np.ascontiguousarray(planes).data)
    return digest.digest()[:DIGEST_BYTES]
