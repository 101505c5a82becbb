"""Reading and checking the boxes of SSD's AnnotatedDatum, which groups them by class."""

import math

from caffetools import proto
from caffetools._base.types import Buffer
from caffetools.errors import FormatError
from caffetools.io._records.record import Box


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
