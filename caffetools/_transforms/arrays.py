"""The array operations that the transforms share."""

import contextlib
from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np
from numpy.lib.stride_tricks import as_strided

from caffetools._base.types import Array
from caffetools._base.wording import log, shape_text
from caffetools.errors import FormatError
from caffetools.io._images.codecs import Colour, decoded_view, planes_view, to_image
from caffetools.io._records.record import datum_record
from caffetools.io._records.wire import parse_record

_VALUES = (bytes, bytearray, memoryview)
_REMEDIES = {
    "NoneType": "cv2.imread gives None for a file that it cannot read",
    "str": "Read a file with caffetools.io.read_image",
    "Tensor": "Pass its .numpy()",
    "Image": "Pass numpy.asarray(image), which is RGB; DataTransformer takes BGR",
}


def dense_image(planes: Array) -> Array:
    """C×H×W values as a contiguous H×W×C or H×W image, copied only if need be."""
    image = planes.transpose(1, 2, 0)
    return image if len(planes) > 1 and image.flags.c_contiguous else to_image(planes)


def flip_rows(values: Array) -> Array:
    """A copy with the last axis reversed. NumPy is slow at negative strides."""
    return np.asarray(cv2.flip(values.reshape(-1, values.shape[-1]), 1)).reshape(values.shape)


def flip_in_place(values: Array) -> None:
    """Reverse the last axis of contiguous values."""
    rows = values.reshape(-1, values.shape[-1])
    cv2.flip(rows, 1, rows)


def gather(windows: list[Array], out: Array) -> None:
    """Copy C×H×W windows in one call. With a call each, threads would mostly wait for the GIL."""
    cv2.vconcat([plane for window in windows for plane in window], out.reshape(-1, out.shape[-1]))


def crops(stack: Array, which: Array, top: Any, left: Any, size: tuple[int, ...]) -> Array:
    """Copies of windows in N×C×H×W values. `top` and `left` are numbers, or arrays like `which`."""
    count, channels, height, width = stack.shape
    record, plane, row, value = stack.strides
    shape = (count, height - size[0] + 1, width - size[1] + 1, channels, *size)
    windows = as_strided(stack, shape, (record, row, value, plane, row, value))
    whole_rows = windows.view(f"V{size[1] * value}")  # NumPy's cost is for each item
    copies: Array = whole_rows[which, top, left].view(stack.dtype)
    return copies


def add_bytes(values: Array, pixels: Array) -> None:
    """Add uint8 to contiguous float32 values in place, converting in the same pass."""
    cv2.accumulate(pixels.reshape(len(values), -1), values.reshape(len(values), -1))


def subtract_in_place(values: Array, mean: Array) -> None:
    """`mean` is a window of a C×H×W array, which NumPy would copy first."""
    # With three axes, OpenCV would take the last one for channels.
    cv2.subtract(values[None], mean[None], values[None])


def rounded(values: Array) -> Array:
    """Contiguous float32 values as the nearest bytes."""
    rows = values.reshape(len(values), -1)
    return np.asarray(cv2.add(rows, 0.0, dtype=cv2.CV_8U)).reshape(values.shape)


def is_datum(item: object) -> bool:
    """Whether it is a Datum of any copy of Caffe's schema, or a database's value."""
    return isinstance(item, _VALUES) or hasattr(item, "float_data")


def datum_planes(datum: Any, colour: Colour) -> Array:
    record = parse_record(bytes(datum)) if isinstance(datum, _VALUES) else datum_record(datum)
    planes, damage = decoded_view(record, colour)
    if damage:
        log.warning("The encoded Datum with label %d: %s", record.label, damage)
    return planes


def image_planes(image: object, remedy: str = "Pass array.transpose(1, 2, 0)") -> Array:
    """A caller's H×W×C or H×W image as C×H×W. `remedy` is for one that is C×H×W already."""
    values = checked_array(image)
    if values.ndim not in (2, 3):
        raise FormatError(f"an image is H×W×C or H×W, not {shape_text(values.shape)}")
    if values.ndim == 3 and len(values) <= 4 < values.shape[2]:
        raise FormatError(
            f"an image is H×W×C, but {shape_text(values.shape)} looks like C×H×W. {remedy}"
        )
    return planes_view(values)


def checked_array(item: object) -> Array:
    """A caller's array as bytes or as float32, the two types that Caffe has."""
    if not isinstance(item, np.ndarray):
        cause = f"it is a {type(item).__name__}, not a Datum or a NumPy array"
        remedies = filter(None, (_REMEDIES.get(kind.__name__) for kind in type(item).__mro__))
        raise FormatError(". ".join([cause, *remedies]))
    if item.dtype.kind not in "uif" or not item.size:
        raise FormatError(f"a {shape_text(item.shape)} array of {item.dtype} holds no numbers")
    return item if item.dtype == np.uint8 else item.astype(np.float32, copy=False)


@contextlib.contextmanager
def as_sentence() -> Iterator[None]:
    """Make a whole message of a cause, where there is no key or line to name."""
    try:
        yield
    except FormatError as error:
        raise type(error)(f"Cannot transform this input: {error}.") from None
