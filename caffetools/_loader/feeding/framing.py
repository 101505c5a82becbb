"""Which part of an image a net sees: a resize, and then the centre."""

from typing import NamedTuple

import numpy as np

from caffetools._base.types import Array
from caffetools._base.wording import log, shape_text
from caffetools._nets.graph import Dims
from caffetools.io._images.resize import Resize


class Framing(NamedTuple):
    """Each size is a height and a width, or None to leave that step out."""

    resize: Dims | None
    crop: Dims | None
    interpolation: str = "linear"  # as convert_imageset and Caffe's layers resize

    def of_image(self, planes: Array) -> Array:
        return self.centre(resized(planes, self.resize, interpolation=self.interpolation))

    def of_mask(self, planes: Array) -> Array:
        return self.centre(resized(planes, self.resize, is_mask=True))

    def centre(self, values: Array) -> Array:
        """A view of the last two axes. What is smaller than the crop stays whole."""
        if self.crop is None:
            return values
        height, width = self.crop
        top = max(values.shape[-2] - height, 0) // 2
        left = max(values.shape[-1] - width, 0) // 2
        return values[..., top : top + height, left : left + width]


def resized(
    planes: Array, size: Dims | None, *, interpolation: str = "linear", is_mask: bool = False
) -> Array:
    """C×H×W values at another height and width."""
    if size is None or planes.shape[1:] == size:
        return planes
    resize = Resize(height=size[0], width=size[1], interpolation=interpolation)
    if len(planes) == 3:  # OpenCV is fastest on a colour image as it was decoded
        return resize.apply(planes.transpose(1, 2, 0), is_mask=is_mask).transpose(2, 0, 1)
    return np.stack([resize.apply(plane, is_mask=is_mask) for plane in planes])


def is_small_crop(crop: Dims, size: Dims) -> bool:
    """Whether a net for small images would see only a speck of each."""
    return 2 * min(crop) <= min(size)


def warn_of_small_crop(crop: Dims, size: Dims, whole: str, remedy: str) -> None:
    """`whole` names what has `size`."""
    if is_small_crop(crop, size):
        log.warning(
            "The net sees only %s crops of %s %s. %s",
            *(shape_text(crop), whole, shape_text(size), remedy),
        )
