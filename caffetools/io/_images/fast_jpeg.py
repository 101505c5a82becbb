"""Sound, ordinary JPEGs through simplejpeg, which gives OpenCV's pixels in less time."""

import simplejpeg

from caffetools._base.types import Array, Buffer


def decode_sound_jpeg(file: Buffer, colour: str, has_exif: bool) -> Array | None:
    """H×W×3 BGR or H×W gray values. None leaves the file to OpenCV, which also names any damage."""
    if colour == "check" or (has_exif and colour != "native"):  # OpenCV would shrink it, or turn it
        return None
    try:
        stored = simplejpeg.decode_jpeg_header(file)[2]
        if stored not in ("YCbCr", "Gray"):  # each library has its own sums for CMYK
            return None
        is_gray = colour == "gray" or (colour == "native" and stored == "Gray")
        image: Array = simplejpeg.decode_jpeg(file, "GRAY" if is_gray else "BGR", strict=True)
    except (ValueError, KeyError):  # KeyError: a subsampling that has no name
        return None
    return image[..., 0] if is_gray else image
