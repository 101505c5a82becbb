"""The second image of a line, for --label_db: a mask of classes, or a target such as depth."""

import numpy as np

from caffetools._base.types import Array
from caffetools._base.wording import shape_text
from caffetools.errors import ImageError
from caffetools.io._images import codecs
from caffetools.io._images.headers import exif_orientation, open_with_pillow
from caffetools.io._images.recode import Recoded
from caffetools.io._images.resize import Size
from caffetools.io._images.tiff import is_tiff


def mask_values(file: bytes, image: Recoded, notices: list[str], *, as_colours: bool) -> Array:
    """A mask's own class numbers, or its colours in BGR, turned as its image was."""
    mask = _colours(file, notices) if as_colours else class_numbers(file, notices)
    mask = _aligned(mask, file, image, notices)
    if mask.shape[:2] != image.source_size:
        raise _other_size(mask, image.source_size)
    return mask


def target_values(file: bytes, image: Recoded, notices: list[str]) -> Array:
    """All of a target's channels and bits, turned as its image was."""
    target, _, damage = codecs.decode_unchanged(file)
    if damage:
        raise ImageError(damage)
    if not np.can_cast(target.dtype, np.float32):
        if not np.array_equal(target, target.astype(np.float32), equal_nan=True):
            raise ImageError(f"{target.dtype} values that float_data's 32 bits would round")
        target = target.astype(np.float32)
    target = _aligned(target, file, image, notices)
    require_multiple(target, image.source_size)
    return target


def require_multiple(target: Array, size: Size) -> None:
    """A target has its image's size or, for super-resolution, a whole multiple of that."""
    zoom = len(target) // size[0]
    if target.shape[:2] != (zoom * size[0], zoom * size[1]):
        raise _other_size(target, size)


def _other_size(values: Array, size: Size) -> ImageError:
    return ImageError(f"{shape_text(values.shape[:2])}, but the image is {shape_text(size)}")


def class_numbers(file: bytes, notices: list[str]) -> Array:
    mask = _decoded(file, notices)
    original = open_with_pillow(file)
    if original and original.mode in ("P", "1"):  # OpenCV gives colours, not indices
        return np.asarray(original).astype(np.uint8)
    return as_ids(mask)


def upright_class_numbers(file: bytes) -> Array:
    """A mask as 1×H×W, turned by its EXIF orientation as its image is when it is decoded."""
    mask = class_numbers(file, [])
    if not is_tiff(file):  # which every reader has turned already
        mask = codecs.turn(mask, exif_orientation(file))
    return mask[None]


def _colours(file: bytes, notices: list[str]) -> Array:
    return as_colours(_decoded(file, notices))


def _decoded(file: bytes, notices: list[str]) -> Array:
    mask, header, damage = codecs.decode(file, "native")
    if damage:
        raise ImageError(damage)
    if header and header.format == "jpg":
        notices.append("lossy_masks")
    return mask


def as_ids(mask: Array) -> Array:
    if mask.ndim == 2:
        return mask
    if (mask[..., 1:3] != mask[..., :1]).any():
        raise ImageError(
            "a colour image; a mask holds class numbers, as gray or palette indices. "
            "--mask_map turns colours into classes, given a table of `name,r,g,b` rows"
        )
    return mask[..., 0]


def as_colours(mask: Array) -> Array:
    """H×W×3 bytes, of which a gray level is a colour too."""
    channels = np.atleast_3d(mask)
    if mask.dtype != np.uint8 or channels.shape[2] not in (1, 3, 4):
        raise ImageError("no colour image of 8 bits, which the colours of --mask_map need")
    return np.broadcast_to(channels[..., :3], (*mask.shape[:2], 3))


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
