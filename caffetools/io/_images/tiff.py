"""The TIFFs that OpenCV gets wrong: it drops or scrambles bands, and lacks the LZMA codec."""

import contextlib
import io
from collections.abc import Iterator
from typing import Any

import numpy as np

from caffetools._base.types import Array, Buffer
from caffetools.errors import ImageError

_MAGICS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_GRAY, _RGB = 1, 2  # photometric interpretations
_SEPARATE_PLANES = _STRAIGHT_ALPHA = 2
_ORIENTATION = 274
_MAX_BYTES = 1 << 31


def is_tiff(file: Buffer) -> bool:
    return file[:4] in _MAGICS


@contextlib.contextmanager
def _first_page(file: Buffer) -> Iterator[Any]:
    import tifffile

    tifffile.logger().disabled = True  # its messages name no file; ours do
    try:
        with tifffile.TiffFile(io.BytesIO(file)) as tiff:
            yield tiff.pages.first
    except (ImageError, MemoryError):
        raise
    except Exception as error:  # a damaged file raises all kinds
        raise ImageError(f"damaged or unsupported TIFF file ({error})") from None


def _values(page: Any) -> Array:
    if page.nbytes > _MAX_BYTES:
        raise ImageError(f"a TIFF of {page.nbytes:,} bytes of pixels, over the limit of 2 GB")
    values: Array = page.asarray(maxworkers=1)
    return values


def describe(file: Buffer) -> tuple[int, bool, int]:
    """Its bands if they are more than gray, RGB or CMYK; if pages follow; and its orientation."""
    with contextlib.suppress(ImageError), _first_page(file) as page:
        plain = {_GRAY: 1, _RGB: 3}.get(page.photometric, page.samplesperpixel)
        bands = page.samplesperpixel if page.samplesperpixel > plain else 0
        return bands, page.parent.pages.is_multipage, int(page.tags.valueof(_ORIENTATION, 0))
    return 0, False, 0


def read_bands(file: Buffer) -> Array | None:
    """The H×W×C values as stored, RGB as BGR. None where OpenCV reads them without loss."""
    try:
        with _first_page(file) as page:
            if _suits_opencv(page):
                return None
    except ImageError:  # OpenCV has the last word on such a file
        return None
    with _first_page(file) as page:
        if page.shape[2:] == (4,) and page.photometric == _RGB and page.dtype == np.uint8:
            return _read_rgba(file)
        values = _values(page)
        values = values.transpose(1, 2, 0) if page.planarconfig == _SEPARATE_PLANES else values
        if page.photometric == _RGB:
            values = values[..., [2, 1, 0, *range(3, values.shape[2])]]
        return np.ascontiguousarray(values)


def _suits_opencv(page: Any) -> bool:
    bands, interleaved = page.samplesperpixel, page.planarconfig != _SEPARATE_PLANES
    if bands == 1 or page.photometric not in (_GRAY, _RGB):
        return True
    if bands not in (3, 4):
        return False
    if page.photometric == _GRAY:
        return bool(interleaved and page.dtype == np.float32)
    if page.dtype == np.uint8:  # it would multiply the colours by such an alpha
        return _STRAIGHT_ALPHA not in page.extrasamples
    return bool(interleaved)


def _read_rgba(file: Buffer) -> Array:
    """By Pillow, which has the LZW codec that image editors use, and which tifffile lacks."""
    from PIL import Image

    image = Image.open(io.BytesIO(file))
    image.getexif().pop(_ORIENTATION, None)  # or it would turn the image
    return np.ascontiguousarray(np.asarray(image)[..., [2, 1, 0, 3]])


def without_compression(file: Buffer) -> bytes | None:
    """The first page as a plain TIFF, if it is compressed in a way that OpenCV may not know."""
    import tifffile

    plain = io.BytesIO()
    with contextlib.suppress(ImageError), _first_page(file) as page:
        if page.compression in (tifffile.COMPRESSION.LZMA, tifffile.COMPRESSION.ZSTD):
            tifffile.imwrite(
                plain,
                _values(page),
                photometric=page.photometric,
                planarconfig=page.planarconfig if page.samplesperpixel > 1 else None,
                extrasamples=page.extrasamples or None,
                colormap=page.colormap,
                extratags=[(_ORIENTATION, "H", 1, page.tags.valueof(_ORIENTATION, 1), True)],
            )
            return plain.getvalue()
    return None
