"""What a record is, learned without decoding a JPEG or a PNG."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from caffetools._base.types import Array, Shape
from caffetools.io._images.headers import exif_orientation, read_header
from caffetools.io._records.record import Record

_USUAL_NAMES = {"jpeg": "jpg", "mpo": "jpg", "jpeg2000": "jp2"}
OTHER_FORMAT = "other"
_FEW_CLASSES = 32


class Form(NamedTuple):
    format: str  # raw, float, or the format of the encoded file
    shape: Shape


def format_of(record: Record) -> str:
    if record.pixels is not None:
        return "raw" if record.pixels.dtype.kind == "u" else "float"
    header = read_header(record.encoded or b"")
    return _USUAL_NAMES.get(header.format, header.format) if header else OTHER_FORMAT


def form_of(record: Record) -> Form:
    """The format and the shape that Caffe will see. Raises ImageError if that cannot be told."""
    if record.pixels is not None:
        return Form(format_of(record), record.pixels.shape)
    header = read_header(record.encoded or b"")
    if not header or not header.is_exact:
        from caffetools.io._images.codecs import stored_header  # heavy: OpenCV

        header = stored_header(record.encoded or b"")
    name = _USUAL_NAMES.get(header.format, header.format) or OTHER_FORMAT
    return Form(name, (header.channels, header.height, header.width))


def pending_turn(record: Record) -> int:
    """The EXIF orientation that a conversion applies, and that plain decoding leaves out."""
    orientation = exif_orientation(record.encoded) if record.encoded else 0
    return orientation if orientation and format_of(record) != "tiff" else 0


def pixels_by_class(planes: Array) -> dict[int, int] | None:
    """None unless it looks like a mask: one channel with few values, or with wide patches."""
    if len(planes) > 1 or min(planes.shape[1:]) < 2:
        return None
    values = planes.ravel()
    starts = np.flatnonzero(np.concatenate([[True], values[1:] != values[:-1], [True]]))
    lengths = np.diff(starts)
    classes, runs = np.unique(values[starts[:-1]], return_inverse=True)
    is_patchy = len(classes) <= min(_FEW_CLASSES, len(values) // 4) or np.median(lengths) > 2
    if not is_patchy or not np.isfinite(classes).all() or (classes % 1).any():
        return None
    return dict(zip(map(int, classes), map(int, np.bincount(runs, lengths)), strict=True))


def is_flat(shape: Sequence[int]) -> bool:
    """Whether values of this shape lie along one axis, as a vector's do."""
    return sum(side > 1 for side in shape) <= 1


def is_numbers(target: Array | None, image: Record | tuple[int, int]) -> bool:
    """Numbers about the whole image, where a mask or a picture has values for its pixels.

    `image` is the target's image, or its height and width. A mask may be a single row too.
    """
    if target is None or not is_flat(target.shape):
        return False
    if target.size == len(target):
        return True
    image_size = form_of(image).shape[1:] if isinstance(image, Record) else image
    return target.shape[1:] != image_size
