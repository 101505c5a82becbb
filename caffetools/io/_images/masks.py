"""The second image of a line, for --label_db: a mask of classes, or a target such as depth."""

import numpy as np

from caffetools._base.types import Array
from caffetools._base.wording import shape_text
from caffetools.errors import ImageError
from caffetools.io._images import codecs
from caffetools.io._images.headers import exif_orientation, open_with_pillow
from caffetools.io._images.recode import Recoded
from caffetools.io._images.resize import Resize
from caffetools.io._images.tiff import is_tiff


def mask_planes(file: bytes, image: Recoded, resize: Resize, notices: list[str]) -> Array:
    """A mask's own values, turned and resized as its image was."""
    mask = _aligned(class_numbers(file, notices), file, image, notices)
    if mask.shape != image.source_size:
        raise _other_size(mask, image)
    return resize.apply(mask, is_mask=True)[None]


def target_planes(file: bytes, image: Recoded, resize: Resize, notices: list[str]) -> Array:
    """All of a target's channels and bits. It may be a whole multiple of its image's size."""
    target, _, damage = codecs.decode_unchanged(file)
    if damage:
        raise ImageError(damage)
    if not np.can_cast(target.dtype, np.float32):
        if not np.array_equal(target, target.astype(np.float32), equal_nan=True):
            raise ImageError(f"{target.dtype} values that float_data's 32 bits would round")
        target = target.astype(np.float32)
    target = _aligned(target, file, image, notices)
    height, width = image.source_size
    zoom = len(target) // height
    if target.shape[:2] != (zoom * height, zoom * width):
        raise _other_size(target, image)
    # Blending would make up depths between an object and what lies behind it.
    is_measurement = target.dtype != np.uint8
    resized = resize.apply(target, is_mask=is_measurement, size=(height, width), zoom=zoom)
    return codecs.to_planes(resized)


def _other_size(values: Array, image: Recoded) -> ImageError:
    return ImageError(
        f"{shape_text(values.shape[:2])}, but the image is {shape_text(image.source_size)}"
    )


def class_numbers(file: bytes, notices: list[str]) -> Array:
    mask, header, damage = codecs.decode(file, "native")
    if damage:
        raise ImageError(damage)
    if header and header.format == "jpg":
        notices.append("lossy_masks")
    original = open_with_pillow(file)
    if original and original.mode in ("P", "1"):  # OpenCV gives colours, not indices
        return np.asarray(original).astype(np.uint8)
    if mask.ndim == 2:
        return mask
    if (mask[..., 1:3] != mask[..., :1]).any():
        raise ImageError(
            "a colour image; a mask holds class numbers, as gray or palette indices. "
            "--label_images stores colours"
        )
    return mask[..., 0]


def _aligned(values: Array, file: bytes, image: Recoded, notices: list[str]) -> Array:
    """Make it upright, and then turn it back if the image is stored as its file has it."""
    own, images = exif_orientation(file), exif_orientation(image.file)
    if not is_tiff(file):  # which every reader has turned already
        values = codecs.turn(values, own)
    if own and not image.is_upright:
        values = codecs.turn_back(values, images)
    if images and not own:
        notices.append("turned_without_mask")
    return np.ascontiguousarray(values)
