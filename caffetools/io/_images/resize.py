"""Bringing an image to the size that a dataset stores."""

import dataclasses
from typing import NamedTuple

import cv2
import numpy as np

from caffetools._base.options import Options, flag
from caffetools._base.types import Array
from caffetools.errors import ImageError, OptionError
from caffetools.io._images.codecs import MAX_PIXELS, raise_if_out_of_memory

_INTERPOLATIONS = {
    "nearest": cv2.INTER_NEAREST,
    "linear": cv2.INTER_LINEAR,
    "cubic": cv2.INTER_CUBIC,
    "area": cv2.INTER_AREA,
    "lanczos": cv2.INTER_LANCZOS4,
}


Size = tuple[int, ...]  # height and width


class _Geometry(NamedTuple):
    kept: Size  # the centre of the image that is used
    scaled: Size  # what that is resized to


@dataclasses.dataclass(frozen=True, kw_only=True)
class Resize:
    """The resize flags. As in Caffe, a size of 0 or less is not set."""

    height: int = 0
    width: int = 0
    short: int = 0
    mode: str = "squash"
    interpolation: str = "linear"
    min_dim: int = 0  # these two are SSD's
    max_dim: int = 0

    def __post_init__(self) -> None:
        if (self.height > 0) != (self.width > 0):
            raise OptionError(
                "--resize_height and --resize_width go together. "
                "To keep the aspect ratio, use --resize_short."
            )
        if self.short > 0 and self.height > 0:
            raise OptionError("--resize_short excludes --resize_height and --resize_width.")
        if self.mode != "squash" and self.height <= 0:
            raise OptionError(
                f"--resize_mode {self.mode} needs --resize_height and --resize_width."
            )
        if self and max(self.height, self.short) * max(self.width, self.short) > MAX_PIXELS:
            raise OptionError(f"The resized images would pass the limit of {MAX_PIXELS:,} pixels.")

    def __bool__(self) -> bool:
        return max(self.height, self.short, self.min_dim, self.max_dim) > 0

    def apply(
        self,
        image: Array,
        *,
        is_mask: bool = False,
        size: Size | None = None,
        zoom: int = 1,
        fill: int = 0,
    ) -> Array:
        """`image` may show an image of another `size` at its own resolution: it then gets that
        one's framing, at `zoom` times the size. `fill` is the value of any borders.
        """
        if not self:
            return image
        # Plain nearest-neighbour sampling would shift a mask against its image.
        how = cv2.INTER_NEAREST_EXACT if is_mask else _INTERPOLATIONS[self.interpolation]
        size = size or image.shape[:2]
        kept, (rows, columns) = self._geometry(*size)
        if kept != size:
            image = image[*map(_centre, kept, size, image.shape)]
        is_plain = zoom == 1 and image.shape[:2] == size and not is_mask
        factor = self._ssd_factor(*size) if is_plain else None
        resized = _resize(image, rows * zoom, columns * zoom, how, factor)
        if self.mode != "pad":
            return resized
        top, left = (self.height - rows) // 2 * zoom, (self.width - columns) // 2 * zoom
        padded = np.full(
            (self.height * zoom, self.width * zoom, *image.shape[2:]), fill, image.dtype
        )
        padded[top : top + rows * zoom, left : left + columns * zoom] = resized
        return padded

    def most_reduction(self, height: int, width: int) -> int:
        """The greatest of 8, 4, 2 and 1 that an image can be divided by and still be shrunk."""
        kept, scaled = self._geometry(height, width)
        room = min(kept[0] // scaled[0], kept[1] // scaled[1])
        return next(factor for factor in (8, 4, 2, 1) if factor <= max(room, 1))

    def _geometry(self, height: int, width: int) -> _Geometry:
        whole, wanted = (height, width), (self.height, self.width)
        if factor := self._ssd_factor(height, width):
            return _Geometry(whole, _times(whole, factor))
        if self.short > 0:
            return _Geometry(whole, _times(whole, self.short / min(whole)))
        if self.mode == "squash":
            return _Geometry(whole, wanted)
        scales = self.height / height, self.width / width
        if self.mode == "crop":
            return _Geometry(tuple(max(1, round(side / max(scales))) for side in wanted), wanted)
        return _Geometry(whole, _times(whole, min(scales)))

    def _ssd_factor(self, height: int, width: int) -> float | None:
        """In float32, as in the fork, since OpenCV samples by the factor itself."""
        if self.min_dim <= 0 and self.max_dim <= 0:
            return None
        shorter, longer = np.float32(min(height, width)), np.float32(max(height, width))
        factor = np.float32(self.min_dim) / shorter if shorter < self.min_dim else np.float32(1)
        if 0 < self.max_dim < int(factor * longer):
            factor = np.float32(self.max_dim) / longer
        return float(factor)


def _times(size: Size, factor: float) -> Size:
    return tuple(max(1, round(side * factor)) for side in size)


def _centre(kept: int, whole: int, actual: int) -> slice:
    """The middle `kept` of `whole` pixels, in an image that has `actual` in their place."""
    start = (whole - kept) // 2
    return slice(round(start * actual / whole), round((start + kept) * actual / whole))


def _resize(image: Array, height: int, width: int, how: int, factor: float | None) -> Array:
    if height * width > MAX_PIXELS:
        raise ImageError(f"resized to {height}×{width}, over the limit of {MAX_PIXELS:,} pixels")
    try:
        if factor:
            return cv2.resize(image, None, fx=factor, fy=factor, interpolation=how)
        return cv2.resize(image, (width, height), interpolation=how)
    except cv2.error as error:
        raise_if_out_of_memory(error)
        raise ImageError(f"cannot be resized ({error.err})") from None


@dataclasses.dataclass(kw_only=True)
class Resizing(Options):
    resize_height: int = flag(0, "Resize to this height.")
    resize_width: int = flag(0, "Resize to this width.")
    resize_short: int = flag(0, "Resize the shorter side to N, keeping the aspect ratio.")
    resize_mode: str = flag(
        "squash", "Stretch to that size, keep the centre, or add black borders."
    )
    interpolation: str = flag("linear", "How to resize.")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.resize = self._make_resize()

    def _make_resize(self) -> Resize:
        return Resize(
            height=self.resize_height,
            width=self.resize_width,
            short=self.resize_short,
            mode=self.resize_mode,
            interpolation=self.interpolation,
        )
