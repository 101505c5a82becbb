"""Images as pycaffe has them: H×W×C float32 arrays, in RGB order, from 0 to 1."""

import os
from collections.abc import Iterable, Sequence
from typing import BinaryIO

import cv2
import numpy as np

from caffetools._base.types import Array, StrPath
from caffetools._base.wording import shape_text
from caffetools.errors import FormatError, OptionError
from caffetools.io._images.codecs import decode_file

_LUMINANCE = np.array([0.2125, 0.7154, 0.0721], "f")  # scikit-image's weights, not OpenCV's


def load_image(filename: StrPath | bytes | BinaryIO, color: bool = True) -> Array:
    """A file as H×W×3, or H×W×1 without `color`. As in pycaffe, EXIF rotation is not applied."""
    if isinstance(filename, bytes) and b"\0" not in filename:  # a path, not a file's content
        filename = os.fsdecode(filename)
    if isinstance(filename, bytes) or not (
        isinstance(filename, str | os.PathLike) or hasattr(filename, "read")
    ):
        raise OptionError(
            f"load_image takes a path or an open file, not this {type(filename).__name__}. "
            "Wrap a file's content in io.BytesIO."
        )
    _, pixels = decode_file(filename, "native")
    if pixels.ndim == 3 and pixels.shape[2] >= 3:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)  # this drops alpha too
    else:
        pixels = np.atleast_3d(pixels)[..., :1]
    image = pixels.astype(np.float32)
    if pixels.dtype.kind in "ui":
        image /= np.iinfo(pixels.dtype.name).max
    return with_channels(image, 3 if color else 1)


def with_channels(image: Array, channels: int) -> Array:
    """RGB as gray, or gray as RGB. Any other image stays as it is."""
    if (image.shape[2], channels) == (3, 1):
        gray: Array = image @ _LUMINANCE
        return np.atleast_3d(gray)
    return image.repeat(3, axis=2) if (image.shape[2], channels) == (1, 3) else image


def oversample(images: Iterable[Array], crop_dims: Sequence[int]) -> Array:
    """Ten crops of each H×W×C image: its four corners and centre, then those mirrored."""
    return np.array([crop for image in images for crop in ten_crops(image, crop_dims)], np.float32)


def ten_crops(image: Array, crop_dims: Sequence[int]) -> list[Array]:
    centre = centre_crop(image, crop_dims)
    height, width = centre.shape[:2]
    top, bottom = image[:height], image[-height:]
    crops = [top[:, :width], top[:, -width:], bottom[:, :width], bottom[:, -width:], centre]
    return crops + [crop[:, ::-1] for crop in crops]


def centre_crop(image: Array, crop_dims: Sequence[int]) -> Array:
    height, width = map(int, crop_dims)
    if image.ndim != 3 or not (0 < height <= image.shape[0] and 0 < width <= image.shape[1]):
        raise FormatError(
            f"A crop of {height}×{width} needs an H×W×C image at least as large, "
            f"not {shape_text(image.shape)}."
        )
    top, left = (image.shape[0] - height) // 2, (image.shape[1] - width) // 2
    return image[top : top + height, left : left + width]
