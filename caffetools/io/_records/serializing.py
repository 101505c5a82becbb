"""Records as the bytes that Caffe and SSD write, without copying pixels through protobuf."""

import functools
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from caffetools import proto
from caffetools._base.types import Array, Buffer, Shape
from caffetools._base.wording import shape_text
from caffetools.errors import FormatError
from caffetools.io._records.record import Box
from caffetools.io._records.wire_fields import bytes_field, varint

NO_LABEL = -1  # of the Datum inside a detection record
_FLOAT_FIELD = np.dtype([("tag", "u1"), ("value", "<f4")])  # float_data is not packed
_MAX_FLOATS = (2**31 - 64) // _FLOAT_FIELD.itemsize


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


def serialize_encoded(file: Buffer, label: int) -> bytes:
    return b"".join((b"\x22", varint(len(file)), file, b"\x28", varint(label), b"\x38\1"))


def serialize_annotated(
    content: Array | Buffer, shape: Shape, boxes: Sequence[Box] | None, label: int = NO_LABEL
) -> bytes:
    """SSD's bytes for C×H×W values, or for an encoded file that decodes to `shape`.

    Without `boxes` it is a classification record, which has a `label` and no type.
    """
    if isinstance(content, np.ndarray):
        datum = serialize_array(content, label)
    else:
        datum = serialize_dims(shape) + serialize_encoded(content, label)
    rest = proto.AnnotatedDatum() if boxes is None else proto.AnnotatedDatum(type="BBOX")
    groups = {}
    for box in boxes or ():
        if box.label not in groups:
            groups[box.label] = rest.annotation_group.add(group_label=box.label).annotation
        corners = dict(zip(box._fields[1:], box[1:], strict=True))
        groups[box.label].add(instance_id=len(groups[box.label]), bbox=corners)
    return b"".join((bytes_field(1, datum), rest.SerializeToString()))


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
