"""The image functions that `scipy.misc` had until SciPy 1.2, over Pillow as they were there."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from caffetools._base.types import Array

__all__ = ["bytescale", "imread", "imresize", "imsave"]

_FILTERS = {
    "nearest": Image.Resampling.NEAREST,
    "bilinear": Image.Resampling.BILINEAR,
    "bicubic": Image.Resampling.BICUBIC,
    "cubic": Image.Resampling.BICUBIC,
    "lanczos": Image.Resampling.LANCZOS,
}


def imread(name: Any, flatten: bool = False, mode: str | None = None) -> Array:
    with Image.open(name) as file:
        image: Image.Image = file
        if mode is not None:
            image = image.convert(mode)
        elif image.mode == "P":
            image = image.convert("RGBA" if "transparency" in image.info else "RGB")
        if flatten:
            image = image.convert("F")
        elif image.mode == "1":
            image = image.convert("L")
        return np.array(image)


def imsave(name: Any, arr: ArrayLike, format: str | None = None) -> None:
    Image.fromarray(bytescale(arr)).save(name, format)


def imresize(arr: ArrayLike, size: Any, interp: str = "bilinear", mode: str | None = None) -> Array:
    """`size` is a height and a width, a percentage as an integer, or a factor as a float."""
    image = _to_image(np.asarray(arr), mode)
    if np.ndim(size):
        height, width = size[:2]
    else:
        factor = size / 100 if isinstance(size, int | np.integer) else size
        height, width = image.height * factor, image.width * factor
    return np.array(image.resize((int(width), int(height)), _FILTERS[interp]))


def bytescale(
    data: ArrayLike, cmin: Any = None, cmax: Any = None, high: int = 255, low: int = 0
) -> Array:
    """Bytes stay as they are. Any other values are stretched to fill the range."""
    values = np.asarray(data)
    if values.dtype == np.uint8:
        return values
    if values.dtype == np.bool_:
        values = values.astype(int)
    least = values.min() if cmin is None else cmin
    most = values.max() if cmax is None else cmax
    stretched = (values - least) * (float(high - low) / float(most - least or 1)) + low
    pixels: Array = (stretched.clip(low, high) + 0.5).astype(np.uint8)
    return pixels


def _to_image(values: Array, mode: str | None) -> Image.Image:
    if mode == "F":
        return Image.fromarray(values.astype(np.float32))
    if mode not in (None, "L", "RGB", "RGBA"):
        raise ValueError(f"imresize takes the modes F, L, RGB and RGBA here, not {mode!r}.")
    if values.ndim == 3:  # the first axis of three values, or else of four, holds the channels
        channels = 3 if 3 in values.shape else 4
        if channels not in values.shape:
            raise ValueError(f"imresize cannot take an array of the shape {values.shape}.")
        values = np.moveaxis(values, values.shape.index(channels), 2)
    return Image.fromarray(bytescale(values))
