"""Bringing a C×H×W mean to a net's input size."""

import numpy as np

from caffetools.errors import FormatError
from caffetools.io._wire import Array, shape_text


def crop_mean(mean: Array, height: int, width: int) -> Array:
    """The centre, where Caffe's TEST phase crops."""
    if height > mean.shape[1] or width > mean.shape[2]:
        raise FormatError(
            f"A {shape_text(mean.shape)} mean is too small to crop to {height}×{width}. "
            "convert_mean --resize enlarges it."
        )
    top, left = (mean.shape[1] - height) // 2, (mean.shape[2] - width) // 2
    return mean[:, top : top + height, left : left + width]


def resize_mean(mean: Array, height: int, width: int) -> Array:
    """Bilinear, as convert_imageset resizes the images that a mean is made of."""
    from caffetools.io._resize import Resize

    resize = Resize(height=height, width=width)
    return np.stack([resize.apply(np.ascontiguousarray(plane)) for plane in mean])
