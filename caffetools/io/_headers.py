"""What an image file says about itself, read without decoding it."""

import io
import struct
from typing import Any, NamedTuple

from caffetools._types import Buffer

_PNG_CHANNELS = {0: 1, 2: 3, 3: 3, 4: 4, 6: 4}
_JPEG_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_EXIF_ORIENTATION = 0x0112


class Header(NamedTuple):
    format: str  # its usual extension: jpg, png, bmp, tiff, ...
    channels: int  # as Caffe decodes it when nothing is forced
    height: int
    width: int
    deep: bool  # more than 8 bits a value
    has_exif: bool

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
    gray = image.mode in ("1", "L", "I", "F") or image.mode.startswith("I;")
    channels = 1 if gray else 4 if image.mode in ("RGBA", "LA") else 3
    bits = max(getattr(image, "tag_v2", {}).get(258, (8,)))  # TIFF's BitsPerSample
    deep = image.mode[0] in "IF" or bits > 8
    return Header(image.format.lower(), channels, image.height, image.width, deep, True)


def exif_orientation(file: Buffer) -> int:
    """The rotation or flip that EXIF asks for, from 2 to 8, or else 0."""
    header = read_header(file)
    image = open_with_pillow(file) if header and header.has_exif else None
    try:
        orientation = image.getexif().get(_EXIF_ORIENTATION) if image else 0
    except Exception:  # as below
        return 0
    return int(orientation) if orientation in range(2, 9) else 0


def open_with_pillow(file: Buffer) -> Any:
    from PIL import Image

    try:
        return Image.open(io.BytesIO(file))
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
    channels, has_exif, offset = _PNG_CHANNELS[colour_type], False, 33
    while (chunk := struct.unpack_from(">I4s", file, offset))[1] != b"IDAT":
        if chunk[1] == b"tRNS" and channels == 3:
            channels = 4
        has_exif = has_exif or chunk[1] == b"eXIf"
        offset += 12 + chunk[0]
    return Header("png", channels, height, width, bits > 8, has_exif)
