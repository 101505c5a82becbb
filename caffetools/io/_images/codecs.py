"""Decoding and encoding images as Caffe does, with a named cause for each failure.

The messages here are causes alone ("empty file"): the caller knows the line or the key.
"""

import os
import re
from typing import BinaryIO, Literal, NamedTuple

import cv2
import numpy as np

from caffetools._base.types import Array, Buffer, StrPath
from caffetools._base.wording import LFS_POINTER, is_lfs_pointer, log, shape_text
from caffetools.errors import ImageError, OptionError
from caffetools.io._image_files import extension_of, read_file
from caffetools.io._images import tiff
from caffetools.io._images.codec_log import with_codec_messages
from caffetools.io._images.fast_jpeg import decode_sound_jpeg
from caffetools.io._images.headers import Header, exif_orientation, read_header, without_animation
from caffetools.io._records.record import Record

MAX_PIXELS = 1 << 28
_SPLIT_FROM_VALUES = 8192  # below this, a call to OpenCV costs more than it saves

Colour = Literal["color", "gray", "native", "check"]
"""Forced colour and gray apply EXIF rotation. `check` reads every block, but makes a thumbnail."""

_FLAGS = {
    "color": cv2.IMREAD_COLOR,
    "gray": cv2.IMREAD_GRAYSCALE,
    "native": cv2.IMREAD_UNCHANGED,
    "check": cv2.IMREAD_REDUCED_GRAYSCALE_8,
}
_REDUCED_FLAGS = {
    2: cv2.IMREAD_REDUCED_GRAYSCALE_2,
    4: cv2.IMREAD_REDUCED_GRAYSCALE_4,
    8: cv2.IMREAD_REDUCED_GRAYSCALE_8,
}
_WORKING_BYTES_PER_PIXEL = 12  # the result, and a progressive JPEG's coefficients
NOT_FOR_CAFFE = ("gif", "avif")  # formats that its OpenCV cannot decode
# Remarks on profiles, gamma and unknown tags are about metadata, and leave the pixels whole.
_DAMAGE = re.compile(
    r"(Corrupt JPEG|Premature end|Inconsistent progression|libpng warning: (IDAT|.*image data)).*"
)
_QUALITY_FLAGS = {
    "jpg": cv2.IMWRITE_JPEG_QUALITY,
    "jpeg": cv2.IMWRITE_JPEG_QUALITY,
    "jpe": cv2.IMWRITE_JPEG_QUALITY,
    "webp": cv2.IMWRITE_WEBP_QUALITY,
}


class Decoded(NamedTuple):
    image: Array
    header: Header | None
    damage: str | None  # set when the file decoded, but not soundly


def forced_colour(force_color: bool, force_gray: bool) -> Colour:
    if force_color and force_gray:
        raise OptionError("force_color and force_gray cannot both be set.")
    if force_color:
        return "color"
    return "gray" if force_gray else "native"


def decode(file: Buffer, colour: Colour, reduction: int = 1) -> Decoded:
    """A `reduction` of 2, 4 or 8 divides the sides of a JPEG in forced colour or gray."""
    if not len(file):
        raise ImageError("empty file")
    header = read_header(file)
    if header and header.height * header.width > MAX_PIXELS:
        raise ImageError(f"{header.height}×{header.width} pixels, over the limit of {MAX_PIXELS:,}")
    is_jpeg = header is not None and header.format == "jpg"
    if header and is_jpeg and reduction == 1:
        sound = decode_sound_jpeg(file, colour, header.has_exif)
        if sound is not None:
            return Decoded(sound, header, None)
    flag = _FLAGS["gray" if colour == "check" and not is_jpeg else colour]
    if reduction > 1:
        flag |= _REDUCED_FLAGS[reduction]
    if header and header.format in ("avif", "webp") and header.has_exif and colour != "native":
        return _decode_and_turn(file, header, flag)
    if header and header.has_frames and header.format == "png":
        file = without_animation(file)
    image, messages = _decode(file, flag)
    if image is None and header:
        _require_memory(header)
    if image is None and tiff.is_tiff(file) and (plain := tiff.without_compression(file)):
        image, messages = _decode(plain, flag)
    if image is None and is_jpeg:
        # Caffe reads from a file, where libjpeg supplies the end marker and grays out the rest.
        image, _ = _decode(bytes(file) + b"\xff\xd9" * 32768, flag)
        if image is not None:
            return Decoded(image, header, "truncated JPEG")
    if image is None:
        raise ImageError(_why_undecodable(file, header))
    damage = _DAMAGE.search(messages) if messages else None
    return Decoded(image, header, f"damaged ({damage[0].strip()})" if damage else None)


def _decode_and_turn(file: Buffer, header: Header, flag: int) -> Decoded:
    """OpenCV 4 does not turn a WebP, and no version applies the rotation of AVIF's container."""
    image, _ = _decode(file, flag | cv2.IMREAD_IGNORE_ORIENTATION)
    if image is None:
        _require_memory(header)
        raise ImageError(_why_undecodable(file, header))
    return Decoded(np.ascontiguousarray(turn(image, exif_orientation(file))), header, None)


def _require_memory(header: Header) -> None:
    """A codec that runs out of memory fails as it does on damage. This raises MemoryError then."""
    np.empty((header.height, header.width, _WORKING_BYTES_PER_PIXEL), np.uint8)


def raise_if_out_of_memory(error: cv2.error) -> None:
    if "Insufficient memory" in str(error) or "bad_alloc" in str(error):
        raise MemoryError from None


def decode_unchanged(file: Buffer) -> Decoded:
    """All of a file's channels and bits. Only a TIFF is turned, since OpenCV always turns those."""
    if tiff.is_tiff(file) and (bands := tiff.read_bands(file)) is not None:
        image = np.ascontiguousarray(turn(bands, exif_orientation(file)))
        return Decoded(image, read_header(file), None)
    return decode(file, "native")


def decode_file(source: StrPath | BinaryIO, colour: Colour) -> tuple[bytes, Array]:
    """A file's content and its image, for the library's readers: damage is a warning."""
    name = source if isinstance(source, str | os.PathLike) else "The image"
    try:
        file = read_file(source) if isinstance(source, str | os.PathLike) else source.read()
        image, _, damage = decode(file, colour)
    except ImageError as error:
        raise ImageError(f"{name}: {error}.") from None
    if damage:
        log.warning("%s: %s.", name, damage)
    return file, image


def _decode(file: Buffer, flag: int) -> tuple[Array | None, str]:
    try:
        return with_codec_messages(lambda: cv2.imdecode(np.frombuffer(file, np.uint8), flag))
    except cv2.error as error:
        if "CV_IO_MAX_IMAGE" in str(error):
            raise ImageError(f"too wide, too high or over {MAX_PIXELS:,} pixels") from None
        raise_if_out_of_memory(error)
        return None, ""


def _why_undecodable(file: Buffer, header: Header | None) -> str:
    if tiff.is_tiff(file):
        if bands := tiff.describe(file)[0]:
            return f"a TIFF of {bands} bands, which only convert_imageset --unchanged stores"
        return "damaged or unsupported TIFF file"
    if header:
        return f"damaged or unsupported {header.format.upper()} file"
    if is_lfs_pointer(file):
        return LFS_POINTER
    if file[:3] == b"\xff\xd8\xff" or file[:4] == b"\x89PNG":
        return "damaged or truncated image header"
    return "not an image"


def stored_header(file: Buffer) -> Header:
    """A file's header with the shape that Caffe will decode, at the cost of decoding if need be."""
    header = read_header(file)
    if header and header.is_exact:
        return header
    image = np.atleast_3d(decode(file, "native").image)
    height, width, channels = image.shape
    name = header.format if header else ""
    deep, has_frames = image.dtype != np.uint8, bool(header and header.has_frames)
    return Header(name, channels, height, width, deep, bool(header), has_frames)


def turn(values: Array, orientation: int) -> Array:
    """H×W or H×W×C values as an EXIF orientation shows them."""
    values = values.swapaxes(0, 1) if orientation > 4 else values
    values = values[::-1] if orientation in (3, 4, 7, 8) else values
    return values[:, ::-1] if orientation in (2, 3, 6, 7) else values


def turn_back(values: Array, orientation: int) -> Array:
    """Undo `turn`. All but the two quarter turns undo themselves."""
    return turn(values, {6: 8, 8: 6}.get(orientation, orientation))


def check_encoding(encoding: str, quality: int | None = None) -> None:
    if not re.fullmatch(r"[a-z0-9]+", encoding) or not cv2.haveImageWriter(f"image.{encoding}"):
        raise OptionError(f"Images cannot be encoded as '{encoding}'. Use jpg or png.")
    if quality is not None and encoding not in _QUALITY_FLAGS:
        raise OptionError(f"--quality applies to jpg and webp, not to {encoding}.")


def encode(image: Array, encoding: str, quality: int | None = None) -> bytes:
    """Encode with OpenCV's defaults, as Caffe does. `encoding` is an extension without its dot."""
    flag = _QUALITY_FLAGS.get(encoding)
    settings = [flag, quality] if flag and quality is not None else []
    try:
        succeeded, file = cv2.imencode(f".{encoding}", image, settings)
    except cv2.error as error:
        raise_if_out_of_memory(error)
        succeeded = False
    if not succeeded:
        raise ImageError(f"cannot be encoded as '{encoding}'; --encode_type chooses the format")
    return file.tobytes()


def extension_matches(path: str, encoding: str) -> bool:
    """Caffe's test for storing a file's own bytes: jpg matches .jpeg, but not the reverse."""
    extension = extension_of(path)
    return extension == encoding or (encoding, extension) == ("jpg", "jpeg")


def to_planes(image: Array) -> Array:
    """H×W×C or H×W as a C×H×W array, which is contiguous if `image` is."""
    if image.ndim == 2:
        return image[None]
    if image.size < _SPLIT_FROM_VALUES or image.dtype != np.uint8 or not 1 < image.shape[2] <= 4:
        return np.ascontiguousarray(image.transpose(2, 0, 1))
    planes = np.empty((image.shape[2], *image.shape[:2]), np.uint8)
    cv2.split(image, list(planes))  # four times as fast as NumPy's transpose
    return planes


def to_image(planes: Array) -> Array:
    """C×H×W as H×W×C, or as H×W when there is one channel."""
    if len(planes) == 1:
        return np.ascontiguousarray(planes[0])
    if planes.dtype == np.uint8 and len(planes) <= 4:
        return np.asarray(cv2.merge(list(planes)))
    return np.ascontiguousarray(planes.transpose(1, 2, 0))


def record_planes(record: Record, colour: Colour = "native") -> tuple[Array, str | None]:
    """A record's C×H×W values and any damage. As in Caffe, only an encoded one can be forced."""
    planes, damage = decoded_view(record, colour)
    return dense_planes(planes), damage


def planes_view(image: Array) -> Array:
    """H×W×C or H×W as C×H×W, without a copy."""
    return image[None] if image.ndim == 2 else image.transpose(2, 0, 1)


def dense_planes(planes: Array) -> Array:
    """Contiguous C×H×W values, copied only if they are not so already."""
    if planes.flags.c_contiguous:
        return planes
    image = planes.transpose(1, 2, 0)
    return to_planes(image) if image.flags.c_contiguous else np.ascontiguousarray(planes)


def decoded_view(record: Record, colour: Colour) -> tuple[Array, str | None]:
    """A record's C×H×W values, which may be a view, and any damage."""
    if record.pixels is not None:
        return record.pixels, None
    image, _, damage = decode(record.encoded or b"", colour)
    return planes_view(image), damage


def stack_planes(images: list[Array], paths: list[bytes]) -> Array:
    """The channels of several C×H×W images, in their order."""
    for image, path in zip(images, paths, strict=True):
        if image.shape[1:] != images[0].shape[1:]:
            raise ImageError(
                f"{os.fsdecode(path)} is {shape_text(image.shape[1:])}, but the first image is "
                f"{shape_text(images[0].shape[1:])}; resize them to one size"
            )
    return np.concatenate(images)
