"""Which part of an image a net sees: a resize, and then the centre."""

from typing import NamedTuple

import cv2
import numpy as np

from caffetools._base.types import Array
from caffetools._base.wording import log, shape_text
from caffetools._nets.graph import Dims


class Framing(NamedTuple):
    """Each size is a height and a width, or None to leave that step out."""

    resize: Dims | None
    crop: Dims | None
    interpolation: int = cv2.INTER_LINEAR  # as convert_imageset and Caffe's layers resize

    def of_image(self, planes: Array) -> Array:
        return self.centre(resized(planes, self.resize, self.interpolation))

    def of_mask(self, planes: Array) -> Array:
        return self.centre(resized(planes, self.resize, cv2.INTER_NEAREST_EXACT))

    def centre(self, values: Array) -> Array:
        """A view of the last two axes. What is smaller than the crop stays whole."""
        if self.crop is None:
            return values
        height, width = self.crop
        top = max(values.shape[-2] - height, 0) // 2
        left = max(values.shape[-1] - width, 0) // 2
        return values[..., top : top + height, left : left + width]


def resized(planes: Array, size: Dims | None, interpolation: int) -> Array:
    """C×H×W values at another height and width."""
    if size is None or planes.shape[1:] == size:
        return planes
    if len(planes) == 3:  # OpenCV is fastest on a colour image as it was decoded
        image = cv2.resize(planes.transpose(1, 2, 0), size[::-1], interpolation=interpolation)
        return image.transpose(2, 0, 1)
    return np.stack([cv2.resize(p, size[::-1], interpolation=interpolation) for p in planes])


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
