"""What an image file says about itself, read without decoding it."""

import io
import re
import struct
from typing import Any, NamedTuple

from caffetools._base.types import Buffer, Shape
from caffetools.io._images import tiff

_PNG_CHANNELS = {0: 1, 2: 3, 3: 3, 4: 4, 6: 4}
_JPEG_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_EXIF_ORIENTATION = 0x0112
_TIFF_BITS_PER_SAMPLE = 258


class Header(NamedTuple):
    format: str  # its usual extension: jpg, png, bmp, tiff, ...
    channels: int  # as Caffe decodes it when nothing is forced
    height: int
    width: int
    deep: bool  # more than 8 bits a value
    has_exif: bool  # or may have, in a format that takes more reading to tell
    has_frames: bool = False  # more pages or frames follow the first
    has_palette: bool = False

    @property
    def shape(self) -> Shape:
        return self.channels, self.height, self.width

    @property
    def is_exact(self) -> bool:
        """Other formats are read by Pillow, which counts some channels unlike OpenCV."""
        return self.format in ("jpg", "png")


def read_header(file: Buffer) -> Header | None:
    """The header, or None if the format is unknown or the header is damaged."""
    try:
        if file[:3] == b"\xff\xd8\xff":
            return _jpeg_header(file)
        if file[:8] == b"\x89PNG\r\n\x1a\n":
            return _png_header(file)
    except (struct.error, KeyError):
        return None
    if not (image := open_with_pillow(file)):
        return None
    name, mode = image.format.lower(), image.mode
    bits = max(getattr(image, "tag_v2", {}).get(_TIFF_BITS_PER_SAMPLE, (8,)))
    return Header(
        name,
        _channels_of_mode(mode),
        image.height,
        image.width,
        deep=mode[0] in "IF" or bits > 8,
        has_exif=name != "webp" or "exif" in image.info,
        has_frames=_has_frames(image),
        has_palette=mode == "P",
    )


def _channels_of_mode(mode: str) -> int:
    if mode in ("1", "L", "I", "F") or mode.startswith("I;"):
        return 1
    return 4 if mode in ("RGBA", "LA") else 3


def _has_frames(image: Any) -> bool:
    try:
        return bool(getattr(image, "is_animated", False))
    except Exception:  # as below
        return False


def exif_orientation(file: Buffer) -> int:
    """The rotation or flip that EXIF asks for, from 2 to 8, or else 0."""
    orientation = tiff.describe(file)[2] if tiff.is_tiff(file) else _orientation_in_exif(file)
    return int(orientation) if orientation in range(2, 9) else 0


def _orientation_in_exif(file: Buffer) -> Any:
    header = read_header(file)
    # A PNG may have it after the pixels, where its header has ended.
    if not header or not (header.has_exif or (header.format == "png" and re.search(b"eXIf", file))):
        return 0
    from PIL import Image

    try:
        image, exif = open_with_pillow(file), Image.Exif()
        if not header.has_exif:
            image.load()
        exif.load(image.info["exif"])  # getexif() would add XMP's, which OpenCV does not apply
        return exif.get(_EXIF_ORIENTATION)
    except MemoryError:
        raise
    except Exception:  # as below
        return 0


def open_with_pillow(file: Buffer) -> Any:
    from PIL import Image

    try:
        return Image.open(io.BytesIO(file))
    except MemoryError:
        raise
    except Exception:  # Pillow's parsers raise all kinds; OpenCV has the last word on the file
        return None


def _jpeg_header(file: Buffer) -> Header | None:
    offset, has_exif = 2, False
    while True:
        fill, marker, length = struct.unpack_from(">BBH", file, offset)
        if fill != 0xFF or marker in (0x00, 0xFF):  # padding and stray bytes, which libjpeg skips
            offset += 1
        elif marker in _JPEG_FRAMES:
            bits, height, width, components = struct.unpack_from(">BHHB", file, offset + 4)
            return Header("jpg", 3 if components > 1 else 1, height, width, bits > 8, has_exif)
        elif marker == 0x01 or 0xD0 <= marker <= 0xD9:  # markers that have no length
            offset += 2
        else:
            has_exif = has_exif or (marker == 0xE1 and file[offset + 4 : offset + 8] == b"Exif")
            offset += 2 + length


def _png_header(file: Buffer) -> Header:
    width, height, bits, colour_type = struct.unpack_from(">IIBB", file, 16)
    channels, names, offset = _PNG_CHANNELS[colour_type], [], 33
    while (chunk := struct.unpack_from(">I4s", file, offset))[1] != b"IDAT":
        names.append(chunk[1])
        offset += 12 + chunk[0]
    channels = 4 if channels == 3 and b"tRNS" in names else channels
    has_exif, has_frames = b"eXIf" in names, b"acTL" in names
    return Header("png", channels, height, width, bits > 8, has_exif, has_frames, colour_type == 3)


def without_animation(png: Buffer) -> bytes:
    """An animated PNG's default image, which is all that Caffe's libpng sees."""
    kept, offset = [png[:8]], 8
    while offset + 8 <= len(png):
        size, name = struct.unpack_from(">I4s", png, offset)
        if name not in (b"acTL", b"fcTL", b"fdAT"):
            kept.append(png[offset : offset + 12 + size])
        offset += 12 + size
    return b"".join(kept)
