"""Database values that Caffe's own tools do not write: its forks' and its neighbours'."""

import contextlib
import math
import re
from collections.abc import Sequence

import numpy as np

from caffetools import proto
from caffetools._base.types import Array, Buffer
from caffetools._base.wording import shape_text
from caffetools.errors import FormatError
from caffetools.io._records.record import IMAGE_START, Record, label_values, labelled
from caffetools.io._records.wire_fields import (
    BYTES,
    FIXED32,
    FIXED64,
    VARINT,
    Field,
    bytes_field,
    fields_of,
    packed_int32s,
    read_int32,
)

DATUM_LABEL = 5
_LAST_DATUM_FIELD = 7
_TENSOR_DIMS, _TENSOR_FLOATS, _TENSOR_DOUBLES = 1, 3, 9
_TENSOR_INTEGERS, _TENSOR_BYTES = (4, 10), (5, 6)
_CAFFE2 = "a Caffe2 record"
_OTHER_VALUES = {
    rb"\x93NUMPY": "a NumPy file",
    rb"\x80[\x02-\x05].*\.\Z": "a Python pickle, which is never loaded",
    rb"\x92([\xc4-\xc6\xd9-\xdb]|[\x83-\x86](\xc4\x02|\xa2)nd)": (
        "a msgpack pair of an image and its label, as Tensorpack and folder2lmdb write"
    ),
    rb"\n[\x80-\xff]*.\n[\x80-\xff]*.\n.[\w/]+\x12": "a TensorFlow Example",
}


def explained(error: FormatError, value: Buffer) -> FormatError:
    """The error, with what the value is if that can be told."""
    for start, noun in _OTHER_VALUES.items():
        if re.match(start, value, re.DOTALL):
            return FormatError(f"not a Datum but {noun}")
    return error


def wrapped_datum(value: Buffer) -> memoryview | None:
    """The Datum in an AnnotatedDatum. A Caffe2 tensor starts alike, but has no such numbers."""
    with contextlib.suppress(FormatError):
        for outer in fields_of(value):
            if outer[:2] == (1, BYTES):
                inner = fields_of(outer.content)
                is_datum = any(
                    field.type == VARINT and field.number in (3, 5, 7) for field in inner
                )
                return outer.content if is_datum else None
    return None


def with_fork_fields(record: Record, value: Buffer) -> Record:
    """Add what Caffe's schema passes over: further labels, and unknown fields."""
    try:
        fields = list(fields_of(value))
    except FormatError:  # protobuf has read it, so it holds a group
        return record
    if any(field.number > _LAST_DATUM_FIELD for field in fields):
        record = record._replace(more="fields that Caffe does not know")
    own = [field for field in fields if field.number == DATUM_LABEL]
    labels = [label for field in own for label in _labels_in(field)]
    if all(field.type == VARINT for field in own):  # Caffe reads the last
        return record._replace(labels=tuple(labels)) if len(labels) > 1 else record
    dialect = record.dialect or "a Datum with a float or a list in its label field"
    return labelled(record._replace(dialect=dialect), labels)


def _labels_in(field: Field) -> Sequence[float]:
    if field.type == VARINT:
        return [read_int32(field.content)]
    if field.type == BYTES:
        # The bytes do not say whether they pack integers or floats. Floats of a usual size have
        # an exponent in every fourth byte.
        floats = np.frombuffer(field.content, "<f4", len(field.content) // 4)
        usual = (floats == 0) | ((abs(floats) > 1e-6) & (abs(floats) < 1e8))
        if len(field.content) % 4 or not usual.all() or not floats.any():
            integers = packed_int32s(field.content)
            if integers is not None:
                return integers
        return label_values(floats)
    return label_values(np.frombuffer(field.content, "<f4" if field.type == FIXED32 else "<f8"))


def caffe2_record(value: Buffer) -> Record | None:
    """A TensorProtos: an image, a label and perhaps more. None if it is no such message."""
    try:
        outer = list(fields_of(value))
        if not outer or any(field[:2] != (1, BYTES) for field in outer):
            return None
        tensors = [list(fields_of(field.content)) for field in outer]
    except FormatError:
        return None
    if not all(any(field[:2] == (2, VARINT) for field in tensor) for tensor in tensors):
        return None  # each states its type
    dims, values = _tensor(tensors[0])
    fills_dims = len(dims) > 1 and values.size == math.prod(dims)
    if values.dtype == np.uint8 and not fills_dims and IMAGE_START.match(values.data):
        record = Record(0, None, values.data, dialect=_CAFFE2)
    else:
        record = Record(0, _planes(dims, values), None, dialect=_CAFFE2)
    if len(tensors) > 1:
        record = labelled(record, label_values(_tensor(tensors[1])[1]))
    return record._replace(more="further tensors") if len(tensors) > 2 else record


def _tensor(fields: list[Field]) -> tuple[list[int], Array]:
    dims = _integers([field for field in fields if field.number == _TENSOR_DIMS]).tolist()
    if content := [f.content for f in fields if f.number in _TENSOR_BYTES and f.type == BYTES]:
        return dims, np.frombuffer(content[0], np.uint8)
    for number, kind, dtype in (
        (_TENSOR_FLOATS, FIXED32, "<f4"),
        (_TENSOR_DOUBLES, FIXED64, "<f8"),
    ):
        parts = [f.content for f in fields if f.number == number and f.type in (kind, BYTES)]
        if packed := b"".join(parts):
            return dims, np.frombuffer(packed, dtype, len(packed) // np.dtype(dtype).itemsize)
    return dims, _integers([field for field in fields if field.number in _TENSOR_INTEGERS])


def _integers(fields: list[Field]) -> Array:
    """Packed or not. Protobuf decodes them as a BlobShape's dims, since they may be pixels."""
    from google.protobuf.message import DecodeError

    try:
        shape = proto.BlobShape.FromString(bytes_field(1, b"".join(f.content for f in fields)))
    except DecodeError:
        raise FormatError(f"not a Datum but {_CAFFE2} that does not parse") from None
    return np.array(shape.dim, np.int64)


def _planes(dims: list[int], values: Array) -> Array:
    if len(dims) not in (2, 3) or min(dims) <= 0 or math.prod(dims) != values.size:
        raise FormatError(
            f"not a Datum but {_CAFFE2} whose first tensor is no image: its dims are "
            f"{shape_text(dims[:8]) or 'not set'}, and it holds {values.size:,} values"
        )
    if values.dtype.kind == "i" and values.min() >= 0 and values.max() <= 255:
        values = values.astype(np.uint8)
    with np.errstate(over="ignore"):
        image = values.astype(np.uint8 if values.dtype == np.uint8 else np.float32, copy=False)
    image = np.atleast_3d(image.reshape(dims))
    # Caffe2's image reader wants H×W×C, but its tutorials store floats as C×H×W.
    is_planar = len(dims) == 3 and dims[0] <= 4 < dims[2]
    return image if is_planar else np.ascontiguousarray(image.transpose(2, 0, 1))
