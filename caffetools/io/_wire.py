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
from caffetools._types import Array, Buffer, Shape
from caffetools._wording import shape_text
from caffetools.errors import FormatError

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
        end = head.end() + _read_varint(head[1])
        if head.end() < end < len(value) <= end + _LONGEST_TAIL:
            label, encoded = _parse_tail(bytes(value[end:])) or (0, False)
            if encoded:
                return Record(label, None, memoryview(value)[head.end() : end])
    return parse_with_protobuf(value)


def parse_with_protobuf(value: Buffer) -> Record:
    from google.protobuf.message import DecodeError
    from google.protobuf.unknown_fields import UnknownFieldSet

    try:
        datum = proto.Datum.FromString(bytes(value))
        if not datum.data and not datum.float_data:
            for field in UnknownFieldSet(datum):  # type: ignore[attr-defined]
                if field.field_number == 1 and isinstance(field.data, bytes):
                    return datum_record(proto.Datum.FromString(field.data))._replace(annotated=True)
    except DecodeError:
        raise FormatError("not a Datum: it does not parse") from None
    return datum_record(datum)


def datum_record(datum: "proto.Datum") -> Record:
    """Check a Datum's shape against its payload, since many other messages parse as one."""
    data = datum.data
    size = len(data) or len(datum.float_data)
    if not size or (datum.encoded and not data):
        raise FormatError("not a Datum: it holds no image data")
    if datum.encoded:
        return Record(datum.label, None, data)
    shape = (datum.channels, datum.height, datum.width)
    if min(shape) <= 0 or shape[0] * shape[1] * shape[2] != size:
        raise FormatError(
            f"not a sound Datum: its shape is {shape_text(shape)}, but it holds {size:,} values"
        )
    values = np.frombuffer(data, np.uint8) if data else np.array(datum.float_data, np.float32)
    return Record(datum.label, values.reshape(shape), None)


def stack_raw(values: Sequence[Buffer]) -> tuple[Array, list[int]] | None:
    """Raw byte records of one shape as a read-only N×C×H×W copy and its labels; otherwise None.

    This costs a fraction of a microsecond a record, and one copy: it is for small records.
    """
    if not values or not (layout := _raw_layout(values[0])):
        return None
    shape, start, end = layout
    lengths = set(map(len, values))
    if min(lengths) <= end or max(lengths) > end + _LONGEST_TAIL:
        return None
    if len(lengths) == 1:
        rows = np.frombuffer(b"".join(values), np.uint8).reshape(len(values), -1)
        tails = rows[:, end:].copy().view(f"V{max(lengths) - end}").ravel().tolist()
    else:
        heads = b"".join([value[:end] for value in values])
        rows = np.frombuffer(heads, np.uint8).reshape(len(values), -1)
        tails = [bytes(value[end:]) for value in values]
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
    channels, height, width, size = map(_read_varint, fields)
    start = 4 + sum(map(len, fields))
    sound = 0 < size == channels * height * width
    return ((channels, height, width), start, start + size) if sound else None


@functools.lru_cache(1 << 15)
def _parse_tail(tail: bytes) -> tuple[int, bool] | None:
    """The label and the `encoded` flag."""
    if not (match := _TAIL.fullmatch(tail)):
        return None
    label = (_read_varint(match[1] or b"") + 2**31) % 2**32 - 2**31
    return label, match[2] == b"\1"


def _read_varint(field: bytes) -> int:
    return sum((byte & 0x7F) << 7 * place for place, byte in enumerate(field))


def serialize_array(pixels: Array, label: int) -> bytes:
    """A C×H×W array as Caffe's raw record: uint8 in `data`, any other type in `float_data`."""
    if pixels.dtype == np.uint8:
        return b"".join((_raw_head(pixels.shape), pixels.ravel().data, _raw_tail(label)))
    if pixels.size > _MAX_FLOATS:
        raise FormatError(f"{shape_text(pixels.shape)} floats exceed a record's limit of 2 GB")
    fields = np.empty(pixels.size, _FLOAT_FIELD)
    fields["tag"] = 0x35
    fields["value"] = pixels.ravel()
    return b"".join((_dims(pixels.shape), b"\x28", _varint(label), fields.data, b"\x38\0"))


def serialize_record(record: Record) -> bytes:
    if record.pixels is None:
        return serialize_encoded(record.encoded or b"", record.label)
    return serialize_array(record.pixels, record.label)


def serialize_encoded(file: Buffer, label: int) -> bytes:
    return b"".join((b"\x22", _varint(len(file)), file, b"\x28", _varint(label), b"\x38\1"))


def serialize_blob(
    data: ArrayLike, diff: ArrayLike | None = None, legacy_dims: Sequence[int] = ()
) -> bytes:
    """A BlobProto's legacy dims and floats, which protobuf would take one at a time."""
    fields = [bytes([8 * number]) + _varint(size) for number, size in enumerate(legacy_dims, 1)]
    for tag, values in ((b"\x2a", data), (b"\x32", diff)):
        if values is not None and (packed := np.asarray(values, "<f4").tobytes()):
            fields += [tag, _varint(len(packed)), packed]
    return b"".join(fields)


@functools.lru_cache(1024)
def _raw_head(shape: Shape) -> bytes:
    return _dims(shape) + b"\x22" + _varint(shape[0] * shape[1] * shape[2])


@functools.lru_cache(1 << 15)
def _raw_tail(label: int) -> bytes:
    return b"\x28" + _varint(label) + b"\x38\0"


def _dims(shape: Sequence[int]) -> bytes:
    return b"\x08%b\x10%b\x18%b" % tuple(map(_varint, shape))


def _varint(number: int) -> bytes:
    number &= 2**64 - 1
    field = bytearray()
    while number > 0x7F:
        field.append(number & 0x7F | 0x80)
        number >>= 7
    field.append(number)
    return bytes(field)
