"""MXNet's resizing and cropping. Random choices arrive as fractions between 0 and 1."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2

from caffetools._base.types import Array
from caffetools.errors import ImageError
from caffetools.io._images.codecs import MAX_PIXELS

BY_DIRECTION, AT_RANDOM = 9, 10  # inter_method beyond OpenCV's own 0 to 4
CROP_ATTEMPTS = 10

Size = tuple[int, int]  # height, width


class Window(NamedTuple):
    """The part of an image that a crop keeps, in pixels."""

    top: int
    left: int
    height: int
    width: int


class View(NamedTuple):
    """An image is resized to `frame`, cut to `window`, resized to `size`, and perhaps mirrored."""

    frame: Size
    window: Window
    size: Size
    mirrored: bool
    method: int = cv2.INTER_LINEAR
    fractions: tuple[float, float] = (0, 0)  # each resize's choice, if the method is AT_RANDOM

    def of(self, image: Array) -> Array:
        """For H×W or H×W×C values."""
        top, left, height, width = self.window
        image = resize(image, self.frame, self.method, self.fractions[0])
        image = image[top : top + height, left : left + width]
        image = resize(image, self.size, self.method, self.fractions[1])
        return cv2.flip(image, 1) if self.mirrored else image


def with_short_side(size: Size, short: int) -> Size:
    height, width = size
    return (short * height // width, short) if height > width else (short, short * width // height)


def resize(image: Array, size: Size, method: int, fraction: float) -> Array:
    height, width = size
    if image.shape[:2] == size:
        return image
    if height * width > MAX_PIXELS:
        raise ImageError(f"resized to {height}×{width}, over the limit of {MAX_PIXELS:,} pixels")
    if method == AT_RANDOM:
        method = int(5 * fraction)
    elif method == BY_DIRECTION:
        method = _method_for_direction(image.shape[:2], size)
    return cv2.resize(image, (width, height), interpolation=method)


def _method_for_direction(old: Size, new: Size) -> int:
    if new[0] > old[0] and new[1] > old[1]:
        return cv2.INTER_CUBIC
    if new[0] < old[0] and new[1] < old[1]:
        return cv2.INTER_AREA
    return cv2.INTER_LINEAR


def shrunk_to_fit(crop: Size, size: Size) -> Size:
    """The crop, made smaller at its own aspect ratio if the image cannot hold it."""
    height: float = crop[0]
    width: float = crop[1]
    if size[0] < height:
        height, width = size[0], width * size[0] / height
    if size[1] < width:
        height, width = height * size[1] / width, size[1]
    return max(1, int(height)), max(1, int(width))


def random_size(size: Size, min_area: float, fractions: Sequence[float]) -> Size | None:
    """The first of the attempts that fits: `min_area` to all of the area, aspect 3/4 to 4/3."""
    for area_fraction, aspect_fraction in zip(fractions[::2], fractions[1::2], strict=True):
        area = (min_area + (1 - min_area) * area_fraction) * size[0] * size[1]
        aspect = (4 / 3) ** (2 * aspect_fraction - 1)
        height, width = round(math.sqrt(area / aspect)), round(math.sqrt(area * aspect))
        if 0 < height <= size[0] and 0 < width <= size[1]:
            return height, width
    return None


def centre_window(crop: Size, size: Size) -> Window:
    return Window((size[0] - crop[0]) // 2, (size[1] - crop[1]) // 2, *crop)


def random_window(crop: Size, size: Size, down: float, across: float) -> Window:
    return Window(int(down * (size[0] - crop[0] + 1)), int(across * (size[1] - crop[1] + 1)), *crop)
