"""Values of any type and any number of channels, as an image that people can look at."""

import numpy as np

from caffetools._base.types import Array
from caffetools.io._images.codecs import to_image


def levels_of(planes: Array) -> tuple[float, float]:
    """The values to show as black and as white. Floats have no fixed range."""
    if planes.dtype == np.uint8:
        return 0, 255
    finite = planes[np.isfinite(planes)]
    return (float(finite.min()), float(finite.max())) if finite.size else (0, 0)


def viewable(planes: Array, levels: tuple[float, float] | None = None) -> Array:
    """Any C×H×W values as a new 8-bit image: BGR without alpha, or else the first channel."""
    shown = planes[: 3 if len(planes) in (3, 4) else 1]
    if shown.dtype != np.uint8:
        black, white = levels or levels_of(shown)
        scaled = (shown.astype(float) - black) * (255 / (white - black or 1))
        shown = np.rint(np.nan_to_num(scaled).clip(0, 255))
    return to_image(np.array(shown, np.uint8, order="C"))
