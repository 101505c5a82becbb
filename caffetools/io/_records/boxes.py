"""SSD's AnnotatedDatum: a Datum with its boxes, grouped by class."""

import math
from collections.abc import Sequence

import numpy as np

from caffetools import proto
from caffetools._base.types import Array, Buffer, Shape
from caffetools.errors import FormatError
from caffetools.io._records.wire import Box, serialize_array, serialize_dims, serialize_encoded
from caffetools.io._records.wire_fields import bytes_field

NO_LABEL = -1  # of the Datum inside a detection record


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


def parse_annotated(value: Buffer) -> tuple[Box, ...] | None:
    """The boxes of a stored AnnotatedDatum, or None for a classification record."""
    from google.protobuf.message import DecodeError

    try:
        message = proto.AnnotatedDatum.FromString(bytes(value))
    except DecodeError:
        raise FormatError("not a sound AnnotatedDatum: its boxes do not parse") from None
    if not message.HasField("type") and not message.annotation_group:
        return None
    return tuple(
        Box(group.group_label, box.xmin, box.ymin, box.xmax, box.ymax, box.difficult)
        for group in message.annotation_group
        for box in (annotation.bbox for annotation in group.annotation)
    )


def box_problem(box: Box) -> str | None:
    """What is wrong with a box, to follow "the box is"."""
    corners = box[1:5]
    if not all(map(math.isfinite, corners)):
        return "not made of finite numbers"
    if box.xmin > box.xmax or box.ymin > box.ymax:
        return "inverted"
    if box.xmin == box.xmax or box.ymin == box.ymax:
        return "empty"
    # x + width passes the edge by a rounding error in COCO's own files.
    return "outside the image" if min(corners) < -1e-4 or max(corners) > 1 + 1e-4 else None
