"""From an image file to what a record stores, as convert_imageset's flags say."""

import dataclasses
import os
from typing import NamedTuple

import numpy as np

from caffetools._options import flag
from caffetools._types import Array, Shape
from caffetools.errors import ImageError, OptionError
from caffetools.io import _images
from caffetools.io._headers import exif_orientation, read_header
from caffetools.io._image_files import extension_of
from caffetools.io._npy import NPY_MAGIC, npy_planes
from caffetools.io._resize import Resizing


class Recoded(NamedTuple):
    content: Array | bytes  # C×H×W values, or a file to store encoded
    shape: Shape  # as Caffe will read the record
    source_size: tuple[int, ...]  # height and width before resizing
    damage: str | None
    exif_applied_to: bytes = b""  # the file, if it was decoded with its EXIF rotation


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

    def __post_init__(self) -> None:
        super().__post_init__()
        self.encoded = self.encoded or bool(self.encode_type)
        self.encode_type = self.encode_type.lower().lstrip(".")
        if self.gray and self.unchanged:
            raise OptionError("--gray and --unchanged exclude each other.")
        if self.quality is not None and not self.encoded:
            raise OptionError("--quality needs --encoded or --encode_type.")
        if self.encode_type:
            _images.check_encoding(self.encode_type, self.quality)

    def recode(self, file: bytes, path: bytes, notices: list[str]) -> Recoded:
        """What to store for a file. `notices` gains what is worth telling about it."""
        if file.startswith(NPY_MAGIC):
            if self.resize or self.encoded or self.gray:
                raise ImageError(
                    "an .npy array, which is stored as it is: not resized, gray or encoded"
                )
            planes = npy_planes(file)
            return Recoded(planes, planes.shape, planes.shape[1:], None)
        encoding = self._encoding(file, path) if self.encoded else ""
        if encoding and (own := self._own_bytes(file, path, encoding, notices)):
            return own
        colour: _images.Colour = "native" if self.unchanged else "gray" if self.gray else "color"
        image, header, damage = _images.decode(file, colour)
        exif_applied_to = b"" if self.unchanged else file
        if self.unchanged:
            _note(notices, stored_unrotated=exif_orientation(file))
        elif header and (header.deep or header.channels == 4):
            _note(notices, lost_depth=header.deep, lost_alpha=header.channels == 4)
        source_size = image.shape[:2]
        image = self.resize.apply(image)
        if not encoding:
            planes = _images.to_planes(image)
            return Recoded(planes, planes.shape, source_size, damage, exif_applied_to)
        stored = _images.encode(image, encoding, self.quality)
        header = _images.stored_header(stored)
        if self.unchanged and (
            header.deep != (image.dtype != np.uint8)
            or header.channels < np.atleast_3d(image).shape[2]
        ):
            raise ImageError(f"{encoding} cannot hold its alpha or depth; use --encode_type png")
        _note(notices, stored_deep=header.deep)
        return Recoded(stored, header[1:4], source_size, damage, exif_applied_to)

    def _encoding(self, file: bytes, path: bytes) -> str:
        encoding = self.encode_type or extension_of(os.fsdecode(path))
        return encoding or (header.format if (header := read_header(file)) else "png")

    def _own_bytes(
        self, file: bytes, path: bytes, encoding: str, notices: list[str]
    ) -> Recoded | None:
        """The file as it is, checked, where Caffe would store it so."""
        name = os.fsdecode(path)
        if self.resize or self.quality is not None:
            return None
        if self.encode_type and not _images.extension_matches(name, encoding):
            return None
        _, header, damage = _images.decode(file, "check")
        header = header if header and header.is_exact else _images.stored_header(file)
        if self.gray and header.channels != 1:
            return None
        _note(notices, stored_gray=header.channels == 1 and not self.gray, stored_deep=header.deep)
        _note(notices, stored_unrotated=header.has_exif and exif_orientation(file))
        return Recoded(file, header[1:4], header[2:4], damage)


def _note(notices: list[str], **conditions: object) -> None:
    notices += [name for name, holds in conditions.items() if holds]
