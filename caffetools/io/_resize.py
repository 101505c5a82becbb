"""Bringing an image to the size that a dataset stores."""

import dataclasses

import cv2
import numpy as np

from caffetools._options import Options, flag
from caffetools._types import Array
from caffetools.errors import ImageError, OptionError
from caffetools.io._images import MAX_PIXELS

_INTERPOLATIONS = {
    "nearest": cv2.INTER_NEAREST,
    "linear": cv2.INTER_LINEAR,
    "cubic": cv2.INTER_CUBIC,
    "area": cv2.INTER_AREA,
    "lanczos": cv2.INTER_LANCZOS4,
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Resize:
    """The resize flags. As in Caffe, a size of 0 or less is not set."""

    height: int = 0
    width: int = 0
    short: int = 0
    mode: str = "squash"
    interpolation: str = "linear"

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
        return self.height > 0 or self.short > 0

    def apply(self, image: Array, *, is_mask: bool = False) -> Array:
        if not self:
            return image
        # Plain nearest-neighbour sampling would shift a mask against its image.
        how = cv2.INTER_NEAREST_EXACT if is_mask else _INTERPOLATIONS[self.interpolation]
        height, width = image.shape[:2]
        if self.short > 0:
            scale = self.short / min(height, width)
            return _resize(image, round(height * scale), round(width * scale), how)
        if self.mode == "squash":
            return _resize(image, self.height, self.width, how)
        if self.mode == "crop":
            scale = max(self.height / height, self.width / width)
            rows, columns = (max(1, round(size / scale)) for size in (self.height, self.width))
            top, left = (height - rows) // 2, (width - columns) // 2
            centre = image[top : top + rows, left : left + columns]
            return _resize(centre, self.height, self.width, how)
        scale = min(self.height / height, self.width / width)
        rows, columns = (max(1, round(size * scale)) for size in (height, width))
        top, left = (self.height - rows) // 2, (self.width - columns) // 2
        padded = np.zeros((self.height, self.width, *image.shape[2:]), image.dtype)
        padded[top : top + rows, left : left + columns] = _resize(image, rows, columns, how)
        return padded


def _resize(image: Array, height: int, width: int, interpolation: int) -> Array:
    if height * width > MAX_PIXELS:
        raise ImageError(f"resized to {height}×{width}, over the limit of {MAX_PIXELS:,} pixels")
    try:
        return cv2.resize(image, (width, height), interpolation=interpolation)
    except cv2.error as error:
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
        self.resize = Resize(
            height=self.resize_height,
            width=self.resize_width,
            short=self.resize_short,
            mode=self.resize_mode,
            interpolation=self.interpolation,
        )
