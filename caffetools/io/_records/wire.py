"""Datum records as bytes, read and written without copying their pixels through protobuf.

The fast paths know only the field order that Caffe writes. Protobuf reads everything else.
"""

import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from caffetools import proto
from caffetools._base.spans import Spans, copies, lengths
from caffetools._base.types import Array, Buffer, Shape
from caffetools._base.wording import shape_text
from caffetools.errors import FormatError
from caffetools.io._records.wire_fields import read_int32, read_varint, varint

IMAGE_START = re.compile(
    rb"\xff\xd8\xff|\x89PNG\r\n|GIF8[79]a|RIFF.{4}WEBP|BM.{4}\0{4}|II\*\0|MM\0\*", re.DOTALL
)
_WIDE_TYPES = {2: "uint16 or float16", 4: "float32 or int32", 8: "float64 or int64"}
_SIZE = rb"([\x80-\xff]{0,3}[\x00-\x7f])"
_RAW_HEAD = re.compile(rb"\x08" + _SIZE + rb"\x10" + _SIZE + rb"\x18" + _SIZE + rb"\x22" + _SIZE)
_ENCODED_HEAD = re.compile(rb"\x22" + _SIZE)
_TAIL = re.compile(rb"(?:\x28([\x80-\xff]{0,8}[\x00-\x7f]|[\x80-\xff]{9}\x01))?(?:\x38([\0\1]))?")
_LONGEST_TAIL = 13
_FLOAT_FIELD = np.dtype([("tag", "u1"), ("value", "<f4")])  # float_data is not packed
_MAX_FLOATS = (2**31 - 64) // _FLOAT_FIELD.itemsize


class Box(NamedTuple):
    """An object in an image. Its corners are shares of the image's width and height."""

    label: int
    xmin: float
    ymin: float
    xmax: float
    ymax: float
    difficult: bool = False


class Record(NamedTuple):
    """A checked Datum: either `pixels` (C×H×W, uint8 or float32) or the `encoded` file."""

    label: int
    pixels: Array | None
    encoded: Buffer | None
    annotated: bool = False  # it came wrapped in SSD's AnnotatedDatum
    boxes: tuple[Box, ...] | None = None  # None unless it is a detection record
    labels: tuple[float, ...] | None = None  # all of them, where `label` alone does not tell
    more: str | None = None  # what else it holds, as in "further tensors"
    dialect: str | None = None  # what it is if Caffe would not read it, as in "a Caffe2 record"
    floats: tuple[float, ...] | None = None  # a Datum's float_data beside its image

    def extras(self) -> list[str]:
        """What is lost where only an image and one whole label are kept."""
        held = {"boxes": self.boxes, "several or fractional labels": self.labels, self.more: True}
        return [name for name, is_there in held.items() if name and is_there]


def parse_record(value: Buffer) -> Record:
    """Read a database value, or raise FormatError. The result may be a view of `value`."""
    if layout := _raw_layout(value):
        shape, start, end = layout
        label, encoded = _parse_tail(bytes(value[end:])) or (0, True)
        if not encoded:
            pixels = np.frombuffer(value, np.uint8, end - start, start).reshape(shape)
            return Record(label, pixels, None)
    elif head := _ENCODED_HEAD.match(value):
        end = head.end() + read_varint(head[1])
        if head.end() < end < len(value) <= end + _LONGEST_TAIL:
            label, encoded = _parse_tail(bytes(value[end:])) or (0, False)
            if encoded:
                return Record(label, None, memoryview(value)[head.end() : end])
    return parse_with_protobuf(value)


def parse_with_protobuf(value: Buffer) -> Record:
    from caffetools.io._records import boxes, dialects

    if IMAGE_START.match(value):
        return Record(0, None, value, dialect="a bare image file")
    try:
        if value[:1] == b"\n":  # the first field is a message
            if (inner := dialects.wrapped_datum(value)) is not None:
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

    from caffetools.io._records.dialects import with_fork_fields

    try:
        datum = proto.Datum.FromString(bytes(value))
    except DecodeError:
        raise FormatError("not a Datum: it does not parse") from None
    return with_fork_fields(datum_record(datum), value)


def datum_record(datum: "proto.Datum") -> Record:
    """Check a Datum's shape against its payload, since many other messages parse as one."""
    data = datum.data
    size = len(data) or len(datum.float_data)
    if not size or (datum.encoded and not data):
        raise FormatError("not a Datum: it holds no image data")
    more = "float_data beside the image" if data and datum.float_data else None
    floats = tuple(datum.float_data) if more else None
    if datum.encoded:
        return Record(datum.label, None, data, more=more, floats=floats)
    shape = (datum.channels, datum.height, datum.width)
    expected = shape[0] * shape[1] * shape[2] if min(shape) > 0 else 0
    if expected != size:
        if IMAGE_START.match(data):
            dialect = "a Datum that holds an image file without the `encoded` flag"
            return Record(datum.label, None, data, more=more, dialect=dialect, floats=floats)
        cause = f"not a sound Datum: its shape is {shape_text(shape)}, but it holds {size:,} values"
        for width, types in _WIDE_TYPES.items():
            if data and size == width * expected:
                cause += f", which are probably the bytes of {types}. `data` takes uint8 alone"
        raise FormatError(cause)
    values = np.frombuffer(data, np.uint8) if data else np.array(datum.float_data, np.float32)
    return Record(datum.label, values.reshape(shape), None, more=more, floats=floats)


def label_values(values: Array) -> list[float]:
    """As Python's numbers, and a float32 of 0.1 as 0.1."""
    if values.dtype.kind != "f":
        return list(map(int, values))
    return [float(value if value.is_integer() else str(value)) for value in values]


def labelled(record: Record, labels: Sequence[float]) -> Record:
    """With these labels. `label` is the first, or 0 if that is no whole number of 32 bits."""
    is_whole = bool(labels) and -(2**31) <= labels[0] < 2**31 and labels[0] == int(labels[0])
    says_all = len(labels) == int(is_whole)
    label = int(labels[0]) if is_whole else 0
    return record._replace(label=label, labels=None if says_all else tuple(labels))


def stack_raw(values: Sequence[Buffer]) -> tuple[Array, list[int]] | None:
    """Raw byte records of one shape as a read-only N×C×H×W copy and its labels; otherwise None.

    This costs a fraction of a microsecond a record, and one copy: it is for small records.
    """
    if not values or not (layout := _raw_layout(values[0])):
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
        labels[tail], encoded = _parse_tail(tail) or (0, True)
        if encoded:
            return None
    if (rows[:, :start] != rows[0, :start]).any():
        return None
    return rows[:, start:end].reshape(-1, *shape), list(map(labels.__getitem__, tails))


def view_raw(values: Sequence[Buffer]) -> tuple[list[Array], list[int]] | None:
    """As `stack_raw`, but with a view of each record: for large ones, which cost more to copy."""
    if not values or not (layout := _raw_layout(values[0])):
        return None
    shape, start, end = layout
    head = bytes(values[0][:start])
    views, labels = [], []
    for value in values:
        if value[:start] != head or not 0 <= len(value) - end <= _LONGEST_TAIL:
            return None
        label, encoded = _parse_tail(bytes(value[end:])) or (0, True)
        if encoded:
            return None
        views.append(np.ndarray(shape, np.uint8, value, start))
        labels.append(label)
    return views, labels


def _raw_layout(value: Buffer) -> tuple[Shape, int, int] | None:
    """The shape, and where the pixels start and end."""
    head = _RAW_HEAD.match(value)
    layout = _parse_raw_head(head.groups()) if head else None
    return layout if layout and 0 <= len(value) - layout[2] <= _LONGEST_TAIL else None


@functools.lru_cache(1024)
def _parse_raw_head(fields: tuple[bytes, ...]) -> tuple[Shape, int, int] | None:
    channels, height, width, size = map(read_varint, fields)
    start = 4 + sum(map(len, fields))
    sound = 0 < size == channels * height * width
    return ((channels, height, width), start, start + size) if sound else None


@functools.lru_cache(1 << 15)
def _parse_tail(tail: bytes) -> tuple[int, bool] | None:
    """The label and the `encoded` flag."""
    if not (match := _TAIL.fullmatch(tail)):
        return None
    label = read_int32(match[1] or b"")
    return label, match[2] == b"\1"


def serialize_array(pixels: Array, label: int) -> bytes:
    """A C×H×W array as Caffe's raw record: uint8 in `data`, any other type in `float_data`."""
    if pixels.dtype == np.uint8:
        return b"".join((_raw_head(pixels.shape), pixels.ravel().data, _raw_tail(label)))
    if pixels.size > _MAX_FLOATS:
        raise FormatError(f"{shape_text(pixels.shape)} floats exceed a record's limit of 2 GB")
    fields = np.empty(pixels.size, _FLOAT_FIELD)
    fields["tag"] = 0x35
    fields["value"] = pixels.ravel()
    return b"".join((serialize_dims(pixels.shape), b"\x28", varint(label), fields.data, b"\x38\0"))


def serialize_record(record: Record) -> bytes:
    """A Datum, or SSD's AnnotatedDatum if the record was one or has boxes."""
    if record.annotated or record.boxes is not None:
        from caffetools.io._images.record_facts import form_of
        from caffetools.io._records.boxes import serialize_annotated

        content = (record.encoded or b"") if record.pixels is None else record.pixels
        return serialize_annotated(content, form_of(record).shape, record.boxes, record.label)
    if record.pixels is None:
        return serialize_encoded(record.encoded or b"", record.label)
    return serialize_array(record.pixels, record.label)


def serialize_encoded(file: Buffer, label: int) -> bytes:
    return b"".join((b"\x22", varint(len(file)), file, b"\x28", varint(label), b"\x38\1"))


def serialize_blob(
    data: ArrayLike, diff: ArrayLike | None = None, legacy_dims: Sequence[int] = ()
) -> bytes:
    """A BlobProto's legacy dims and floats, which protobuf would take one at a time."""
    fields = [bytes([8 * number]) + varint(size) for number, size in enumerate(legacy_dims, 1)]
    for tag, values in ((b"\x2a", data), (b"\x32", diff)):
        if values is not None and (packed := np.asarray(values, "<f4").tobytes()):
            fields += [tag, varint(len(packed)), packed]
    return b"".join(fields)


@functools.lru_cache(1024)
def _raw_head(shape: Shape) -> bytes:
    return serialize_dims(shape) + b"\x22" + varint(shape[0] * shape[1] * shape[2])


@functools.lru_cache(1 << 15)
def _raw_tail(label: int) -> bytes:
    return b"\x28" + varint(label) + b"\x38\0"


def serialize_dims(shape: Sequence[int]) -> bytes:
    return b"\x08%b\x10%b\x18%b" % tuple(map(varint, shape))
