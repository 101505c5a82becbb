"""From an image file to what a record stores, as convert_imageset's flags say."""

import dataclasses
import math
import os
from typing import NamedTuple

import numpy as np

from caffetools._base.options import flag
from caffetools._base.types import Array, Buffer, Shape
from caffetools.errors import ImageError, OptionError
from caffetools.io._image_files import extension_of
from caffetools.io._images import codecs, tiff
from caffetools.io._images.headers import Header, exif_orientation, open_with_pillow, read_header
from caffetools.io._images.npy import NPY_MAGIC, npy_planes
from caffetools.io._images.resize import Resizing, Size
from caffetools.io._numbers import has_channels_last

NOTICES = {
    "lost_depth": "{} reduced to 8 bits; --unchanged keeps the depth.",
    "lost_alpha": "{} stored without alpha; --unchanged keeps it.",
    "stored_gray": "{} that Caffe will decode as gray, unless the net sets force_color.",
    "stored_unrotated": "{} stored without applying the EXIF rotation.",
    "stored_deep": "{} of over 8 bits, which Caffe decodes only with force_color or force_gray.",
    "turned_without_mask": "{} with an EXIF rotation, whose masks have none and were taken to fit "
    "the images as they are stored.",
    "lost_pages": "{} with several pages or frames, of which the record shows the first only.",
    "lost_bands": "{} with further bands that were dropped; --unchanged keeps them.",
    "recoded_for_caffe": "{} in GIF or AVIF, which Caffe cannot decode, stored as PNG or in the "
    "type that was asked for.",
    "unreadable_by_caffe": "{} stored as GIF or AVIF, which Caffe cannot decode; use png or jpg.",
    "height_first": "{} with an array that looks like H×W×C, stored as if it were C×H×W; "
    "save array.transpose(2, 0, 1).",
    "palette_as_gray": "{} whose palette colours became gray levels. To keep a mask's classes, "
    "list `image mask` and pass --label_db.",
    "lossy_masks": "{} whose mask is a JPEG, which makes up classes along edges; save it as PNG.",
}
"""What is worth telling about files that were stored. `{}` is their count, as in "2 files"."""

WARNINGS = (
    *("lost_pages", "lost_bands", "recoded_for_caffe", "unreadable_by_caffe"),
    *("height_first", "palette_as_gray", "lossy_masks"),
)
"""The notices that point to a mistake."""


class Recoded(NamedTuple):
    content: Array | bytes  # C×H×W values, or a file to store encoded
    shape: Shape  # as Caffe will read the record
    source_size: tuple[int, ...]  # height and width before resizing
    damage: str | None
    file: bytes = b""  # what it was made from
    is_upright: bool = True  # turned as the file's EXIF says, if that says anything


@dataclasses.dataclass(kw_only=True)
class Recoding(Resizing):
    """The options that decide a record's bytes."""

    gray: bool = flag(False, "Store one channel.")
    unchanged: bool = flag(False, "Keep alpha, gray, and 16 bits (as float_data).")
    encoded: bool = flag(False, "Store image files rather than pixels.")
    encode_type: str = flag(
        "", "jpg, png, ...; implies --encoded.  [default: each file's extension]", "TYPE"
    )
    quality: int | None = flag(None, "Encode at this JPEG or WebP quality.")
    fast_decode: bool = flag(
        False, "Decode large JPEGs at a reduced scale. The pixels differ from Caffe's."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.encoded = self.encoded or bool(self.encode_type)
        self.encode_type = self.encode_type.lower().lstrip(".")
        if self.gray and self.unchanged:
            raise OptionError("--gray and --unchanged exclude each other.")
        if self.fast_decode and (self.unchanged or not self.resize):
            raise OptionError("--fast_decode needs a resize, and excludes --unchanged.")
        if self.quality is not None and not self.encoded:
            raise OptionError("--quality needs --encoded or --encode_type.")
        if self.encode_type:
            codecs.check_encoding(self.encode_type, self.quality)

    def recode(self, file: bytes, path: bytes, notices: list[str]) -> Recoded:
        """What to store for a file. `notices` gains what is worth telling about it."""
        if file.startswith(NPY_MAGIC):
            if self.resize or self.encoded or self.gray:
                raise ImageError(
                    "an .npy array, which is stored as it is: not resized, gray or encoded"
                )
            planes = npy_planes(file)
            _note(notices, height_first=has_channels_last(planes.shape))
            return Recoded(planes, planes.shape, planes.shape[1:], None)
        encoding = self._encoding(file, path, notices) if self.encoded else ""
        if encoding and (own := self._own_bytes(file, path, encoding, notices)):
            return own
        (image, header, damage), source_size = self._decode(file)
        is_upright = not self.unchanged or tiff.is_tiff(file)
        if not is_upright:
            _note(notices, stored_unrotated=exif_orientation(file))
        self._note_losses(file, header, image, notices)
        image = self.resize.apply(image, size=source_size)
        if not encoding:
            planes = codecs.to_planes(image)
            return Recoded(planes, planes.shape, source_size, damage, file, is_upright)
        stored = codecs.encode(image, encoding, self.quality)
        header = codecs.stored_header(stored)
        if self.unchanged and (
            header.deep != (image.dtype != np.uint8)
            or header.channels < np.atleast_3d(image).shape[2]
        ):
            raise ImageError(f"{encoding} cannot hold its alpha or depth; use --encode_type png")
        _note(notices, stored_deep=header.deep)
        return Recoded(stored, header.shape, source_size, damage, file, is_upright)

    def _decode(self, file: bytes) -> tuple[codecs.Decoded, Size]:
        """The image, and its full size, from which a reduced one differs."""
        colour: codecs.Colour = "gray" if self.gray else "color"
        if reduced := self.fast_decode and self._decode_reduced(file, colour):
            return reduced
        decoded = codecs.decode_unchanged(file) if self.unchanged else codecs.decode(file, colour)
        return decoded, decoded.image.shape[:2]

    def _decode_reduced(
        self, file: bytes, colour: codecs.Colour
    ) -> tuple[codecs.Decoded, Size] | None:
        """None unless it is a JPEG of at least twice the size that is wanted."""
        header = read_header(file)
        if not header or header.format != "jpg" or not min(header.shape):
            return None
        is_sideways = header.has_exif and exif_orientation(file) > 4
        size = (header.width, header.height) if is_sideways else (header.height, header.width)
        reduction = self.resize.most_reduction(*size)
        if reduction == 1:
            return None
        reduced = codecs.decode(file, colour, reduction)
        if reduced.image.shape[:2] != tuple(math.ceil(side / reduction) for side in size):
            return None  # OpenCV has read a damaged EXIF block in its own way
        return reduced, size

    def _note_losses(
        self, file: bytes, header: Header | None, image: Array, notices: list[str]
    ) -> None:
        has_alpha = header is not None and header.channels == 4
        notices += lost_parts(file, header, keeps_bands=self.unchanged)
        if header and not self.unchanged and (header.deep or has_alpha):
            _note(notices, lost_depth=header.deep, lost_alpha=has_alpha)
        if header and self.gray and header.has_palette:
            _note(notices, palette_as_gray=_looks_like_mask(file, image))

    def _encoding(self, file: bytes, path: bytes, notices: list[str]) -> str:
        header = read_header(file)
        encoding = self.encode_type or extension_of(os.fsdecode(path))
        encoding = encoding or (header.format if header else "png")
        if self.encode_type in codecs.NOT_FOR_CAFFE:
            notices.append("unreadable_by_caffe")
            return encoding
        _note(notices, recoded_for_caffe=header and header.format in codecs.NOT_FOR_CAFFE)
        return "png" if encoding in codecs.NOT_FOR_CAFFE else encoding

    def _own_bytes(
        self, file: bytes, path: bytes, encoding: str, notices: list[str]
    ) -> Recoded | None:
        """The file as it is, checked, where Caffe would store it so."""
        name = os.fsdecode(path)
        if self.resize or self.quality is not None:
            return None
        if self.encode_type and not codecs.extension_matches(name, encoding):
            return None
        _, header, damage = codecs.decode(file, "check")
        header = header if header and header.is_exact else codecs.stored_header(file)
        if self.gray and header.channels != 1:
            return None
        if header.format in codecs.NOT_FOR_CAFFE and encoding not in codecs.NOT_FOR_CAFFE:
            return None
        is_tiff = tiff.is_tiff(file)
        if is_tiff and self.unchanged and tiff.describe(file)[0] > header.channels:
            raise ImageError("Caffe would decode only some of its bands; leave out --encoded")
        _note(notices, stored_gray=header.channels == 1 and not self.gray, stored_deep=header.deep)
        if header.has_exif or header.format == "png":
            _note(notices, stored_unrotated=not is_tiff and exif_orientation(file))
        _note(notices, lost_pages=header.has_frames)
        return Recoded(file, header.shape, header.shape[1:], damage, file, is_tiff)


def lost_parts(file: Buffer, header: Header | None, keeps_bands: bool = False) -> list[str]:
    """The notices of pages and bands that decoding drops."""
    if (header and header.is_exact) or not tiff.is_tiff(file):
        return ["lost_pages"] if header and header.has_frames else []
    bands, has_pages, _ = tiff.describe(file)
    has_alpha = header is not None and header.channels == 4
    drops_bands = not keeps_bands and (bands > 4 or (bands and not has_alpha))
    notices: list[str] = []
    _note(notices, lost_pages=has_pages, lost_bands=drops_bands)
    return notices


def _looks_like_mask(file: bytes, gray: Array) -> bool:
    """Flat regions, whose palette indices are not their gray levels. A picture is seldom flat."""
    edges = np.count_nonzero(gray[:, 1:] != gray[:, :-1]) + np.count_nonzero(gray[1:] != gray[:-1])
    if not 0 < edges <= gray.size // 3:
        return False
    original = open_with_pillow(file)
    return bool(original) and set(np.unique(original)) != set(np.unique(gray))


def _note(notices: list[str], **conditions: object) -> None:
    notices += [name for name, holds in conditions.items() if holds]
