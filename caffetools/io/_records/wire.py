"""Reading a database's values as records, without copying their pixels through protobuf.

The fast paths know only the field order that Caffe writes. Protobuf reads everything else.
"""

import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from caffetools import proto
from caffetools._base.spans import Spans, copies, lengths
from caffetools._base.types import Array, Buffer, Shape
from caffetools.errors import FormatError
from caffetools.io._records import boxes, dialects
from caffetools.io._records.record import (
    IMAGE_START,
    Record,
    datum_record,
)
from caffetools.io._records.wire_fields import read_int32, read_varint

# A Datum's tags: 08 channels, 10 height, 18 width, 22 data, 28 label and 38 encoded.
_SIZE = rb"([\x80-\xff]{0,3}[\x00-\x7f])"
_RAW_HEAD = re.compile(rb"\x08" + _SIZE + rb"\x10" + _SIZE + rb"\x18" + _SIZE + rb"\x22" + _SIZE)
_ENCODED_HEAD = re.compile(rb"\x22" + _SIZE)
_TAIL = re.compile(rb"(?:\x28([\x80-\xff]{0,8}[\x00-\x7f]|[\x80-\xff]{9}\x01))?(?:\x38([\0\1]))?")
_LONGEST_TAIL = 13


class _RawLayout(NamedTuple):
    shape: Shape
    start: int  # of the pixels
    end: int


def parse_record(value: Buffer) -> Record:
    """Read a database value, or raise FormatError. The result may be a view of `value`."""
    if layout := _raw_layout(value):
        label = _label_in_tail(bytes(value[layout.end :]), False)
        if label is not None:
            pixels = np.frombuffer(value, np.uint8, layout.end - layout.start, layout.start)
            return Record(label, pixels.reshape(layout.shape), None)
    elif head := _ENCODED_HEAD.match(value):
        start, end = head.end(), head.end() + read_varint(head[1])
        if start < end < len(value) <= end + _LONGEST_TAIL:
            label = _label_in_tail(bytes(value[end:]), True)
            if label is not None:
                return Record(label, None, memoryview(value)[start:end])
    return parse_with_protobuf(value)


def parse_with_protobuf(value: Buffer) -> Record:
    """The plain path, which defines the result of the fast ones."""
    if IMAGE_START.match(value):
        return Record(0, None, value, dialect="a bare image file")
    try:
        if value[:1] == b"\n":  # the first field is a message
            inner = dialects.wrapped_datum(value)
            if inner is not None:
                return _parse_datum(inner)._replace(
                    annotated=True, boxes=boxes.parse_annotated(value)
                )
            if record := dialects.caffe2_record(value):
                return record
        return _parse_datum(value)
    except FormatError as error:
        raise dialects.explained(error, value) from None


def _parse_datum(value: Buffer) -> Record:
    from google.protobuf.message import DecodeError

    try:
        datum = proto.Datum.FromString(bytes(value))
    except DecodeError:
        raise FormatError("not a Datum: it does not parse") from None
    return dialects.with_fork_fields(datum_record(datum), value)


def stack_raw(values: Sequence[Buffer]) -> tuple[Array, list[int]] | None:
    """Raw byte records of one shape as a read-only N×C×H×W copy and its labels; otherwise None.

    This costs a fraction of a microsecond a record, and one copy: it is for small records.
    """
    layout = _raw_layout(values[0]) if values else None
    if not layout:
        return None
    shape, start, end = layout
    tail_sizes = lengths(values) - end
    shortest, longest = tail_sizes.min(), tail_sizes.max()
    if shortest <= 0 or longest > _LONGEST_TAIL:
        return None
    spans = Spans.of(values)
    rows = spans.heads(end + shortest)
    if shortest == longest:
        tails = rows[:, end:].copy().view(f"V{longest}").ravel().tolist()
    else:
        tails = list(copies(Spans(spans.content, spans.starts + end, spans.ends)))
    labels = {}
    for tail in set(tails):
        label = _label_in_tail(tail, False)
        if label is None:
            return None
        labels[tail] = label
    if (rows[:, :start] != rows[0, :start]).any():
        return None
    return rows[:, start:end].reshape(-1, *shape), list(map(labels.__getitem__, tails))


def view_raw(values: Sequence[Buffer]) -> tuple[list[Array], list[int]] | None:
    """As `stack_raw`, but with a view of each record: for large ones, which cost more to copy."""
    layout = _raw_layout(values[0]) if values else None
    if not layout:
        return None
    shape, start, end = layout
    head = bytes(values[0][:start])
    views, labels = [], []
    for value in values:
        if value[:start] != head or not 0 <= len(value) - end <= _LONGEST_TAIL:
            return None
        label = _label_in_tail(bytes(value[end:]), False)
        if label is None:
            return None
        views.append(np.ndarray(shape, np.uint8, value, start))
        labels.append(label)
    return views, labels


def _raw_layout(value: Buffer) -> _RawLayout | None:
    """None unless the value starts with the fields of a raw Datum, in Caffe's order."""
    head = _RAW_HEAD.match(value)
    layout = _parse_raw_head(head.groups()) if head else None
    if not layout:
        return None
    tail_size = len(value) - layout.end
    return layout if 0 <= tail_size <= _LONGEST_TAIL else None


@functools.lru_cache(1024)
def _parse_raw_head(fields: tuple[bytes, ...]) -> _RawLayout | None:
    channels, height, width, size = map(read_varint, fields)
    start = 4 + sum(map(len, fields))
    sound = 0 < size == channels * height * width
    return _RawLayout((channels, height, width), start, start + size) if sound else None


@functools.lru_cache(1 << 15)
def _label_in_tail(tail: bytes, is_encoded: bool) -> int | None:
    """None unless the bytes after the image are only a label and this `encoded` flag."""
    match = _TAIL.fullmatch(tail)
    if not match or (match[2] == b"\1") != is_encoded:
        return None
    return read_int32(match[1] or b"")
