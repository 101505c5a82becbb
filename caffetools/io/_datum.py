"""The public conversions between image files, images, arrays and Datum messages."""

import os

from numpy.typing import ArrayLike

from caffetools import proto
from caffetools._base.arguments import check_message, check_path, warn_of_slip, whole, wrong_type
from caffetools._base.types import Array, StrPath
from caffetools._base.wording import log, shape_text
from caffetools.errors import FormatError, ImageError, OptionError
from caffetools.io._image_files import read_file
from caffetools.io._images import codecs
from caffetools.io._images.resize import Resize
from caffetools.io._numbers import FAILED_IMREAD, as_numbers, has_channels_last
from caffetools.io._records.record import datum_record
from caffetools.io._records.serializing import serialize_array


def read_image(path: StrPath, *, height: int = 0, width: int = 0, color: bool = True) -> Array:
    """An 8-bit BGR or gray image, turned as its EXIF says, and resized if a size is given."""
    return _read(path, height, width, color)[1]


def read_image_to_datum(
    path: StrPath,
    *,
    label: int = 0,
    height: int = 0,
    width: int = 0,
    color: bool = True,
    encoding: str | None = None,
) -> proto.Datum:
    """The record that convert_imageset makes of a file: raw, or encoded as `encoding` ("jpg")."""
    number = _label(label)
    file, image = _read(path, height, width, color)
    if not encoding:
        return _raw_datum(codecs.to_planes(image), number)
    if not isinstance(encoding, str):
        raise wrong_type("encoding", 'an extension such as "jpg"', encoding)
    encoding = encoding.lower().lstrip(".")
    codecs.check_encoding(encoding)
    if (
        height > 0
        or not codecs.extension_matches(os.fspath(path), encoding)
        or (not color and codecs.decode(file, "native").image.ndim == 3)
    ):
        file = codecs.encode(image, encoding)
    return proto.Datum(data=file, label=number, encoded=True)


def _read(path: StrPath, height: int, width: int, color: bool) -> tuple[bytes, Array]:
    if not hasattr(path, "read"):
        check_path(path)
    height, width = _side("height", height), _side("width", width)
    if color not in (True, False):
        warn_of_slip(f"color is True or False, so {color!r:.40} counts as {bool(color)}.")
    if (height > 0) != (width > 0):
        raise OptionError(f"height and width go together; they are {height} and {width}.")
    file, image = codecs.decode_file(path, "color" if color else "gray")
    return file, Resize(height=height, width=width).apply(image)


def _side(name: str, size: float) -> int:
    return whole(name, int(size) if size == 0 else size)


def _label(label: int | None) -> int | None:
    return None if label is None else whole("label", label)


def file_to_datum(path: StrPath, *, label: int = 0) -> proto.Datum:
    """An encoded Datum of a file's own bytes, which are not checked."""
    check_path(os.fsdecode(path) if isinstance(path, bytes) else path)
    try:
        return proto.Datum(data=read_file(path), label=_label(label), encoded=True)
    except ImageError as error:
        raise ImageError(f"{path}: {error}") from None


def image_to_datum(image: Array, *, label: int | None = None) -> proto.Datum:
    """An H×W×C or H×W image as a raw Datum."""
    if not hasattr(image, "ndim"):
        remedy = FAILED_IMREAD if image is None else ""
        raise wrong_type("image", "a NumPy array in BGR order", image, remedy)
    image = as_numbers("image", image)
    if image.ndim not in (2, 3):
        raise FormatError(f"An image is H×W×C or H×W, but this has the shape {image.shape}.")
    if has_channels_last(image.shape[::-1]):
        warn_of_slip(
            f"image is {shape_text(image.shape)}, which looks like C×H×W, but is stored with "
            f"{image.shape[2]} channels. array_to_datum takes C×H×W."
        )
    return _raw_datum(codecs.to_planes(image), _label(label))


def array_to_datum(array: ArrayLike, *, label: int | None = None) -> proto.Datum:
    """A C×H×W array as a raw Datum: uint8 in `data`, any other type in `float_data`."""
    planes = as_numbers("array", array)
    if has_channels_last(planes.shape):
        warn_of_slip(
            f"array is {shape_text(planes.shape)}, which looks like H×W×C, but is stored with "
            f"{len(planes)} channels. image_to_datum takes H×W×C."
        )
    return _raw_datum(planes, _label(label))


def _raw_datum(planes: Array, label: int | None) -> proto.Datum:
    if planes.ndim != 3 or not planes.size:
        raise FormatError(f"A Datum holds a C×H×W array, but this has the shape {planes.shape}.")
    datum = proto.Datum.FromString(serialize_array(planes, 0))
    if label is None:
        datum.ClearField("label")
    else:
        datum.label = label
    return datum


def datum_to_array(
    datum: proto.Datum, *, force_color: bool = False, force_gray: bool = False
) -> Array:
    """A Datum's values as a new C×H×W array. The force flags act on encoded Datums alone."""
    check_message("datum", datum, "Datum", "float_data")
    colour = codecs.forced_colour(force_color, force_gray)
    planes, damage = codecs.record_planes(datum_record(datum), colour)
    if damage:
        log.warning("The encoded Datum with label %d: %s", datum.label, damage)
    return planes if planes.flags.writeable else planes.copy()


def datum_to_image(
    datum: proto.Datum, *, force_color: bool = False, force_gray: bool = False
) -> Array:
    """A Datum's values as an H×W×C image, or H×W when it has one channel."""
    return codecs.to_image(datum_to_array(datum, force_color=force_color, force_gray=force_gray))


def decode_datum(
    datum: proto.Datum, *, force_color: bool = False, force_gray: bool = False
) -> proto.Datum:
    """A raw copy of a Datum, decoded if it was encoded."""
    planes = datum_to_array(datum, force_color=force_color, force_gray=force_gray)
    return _raw_datum(planes, datum.label if datum.HasField("label") else None)
