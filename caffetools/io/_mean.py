"""BlobProto messages and means: their files, their size and their problems."""

import contextlib
import io
import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from caffetools import proto
from caffetools._base.arguments import check_message, check_path, warn_of_slip
from caffetools._base.outputs import Kind, write_file
from caffetools._base.staging import Stage
from caffetools._base.types import Array, StrPath
from caffetools._base.wording import log, shape_text
from caffetools.errors import FormatError, ImageError
from caffetools.io._file_kinds import kind_of_file
from caffetools.io._image_files import extension_of
from caffetools.io._images.npy import NPY_MAGIC, parse_npy
from caffetools.io._messages import MAX_BINARY_BYTES, read_limited
from caffetools.io._mxnet_mean import MXNET_MAGIC, parse_mxnet_mean
from caffetools.io._numbers import as_numbers, has_channels_last
from caffetools.io._records.serializing import serialize_blob

PICTURE_EXTENSIONS = ("png", "jpg", "jpeg", "bmp", "tif", "tiff", "webp", "ppm", "pgm")
_LEGACY_DIMS = ("num", "channels", "height", "width")


def blob_to_array(blob: "proto.BlobProto", *, diff: bool = False) -> Array:
    """A blob's data, or its diff, as a new array: 4-D under legacy dims, else of its `shape`."""
    check_message("blob", blob, "BlobProto", "double_diff")
    single, double = (blob.diff, blob.double_diff) if diff else (blob.data, blob.double_data)
    if any(map(blob.HasField, _LEGACY_DIMS)):
        shape = [getattr(blob, name) for name in _LEGACY_DIMS]
    else:
        shape = list(blob.shape.dim)
    size = len(double) or len(single)
    if len(shape) > 32 or min(shape, default=0) < 0 or math.prod(shape) != size:
        dims = shape_text(shape[:32]) or "not set"
        raise FormatError(f"the blob's dims are {dims}, but it holds {size:,} values")
    values = np.array(double, np.float64) if double else np.array(single, np.float32)
    return values.reshape(shape)


def array_to_blob(array: ArrayLike, *, diff: ArrayLike | None = None) -> "proto.BlobProto":
    """An array of any rank as a float32 blob with a `shape`."""
    values = as_numbers("array", array)
    if diff is not None and (other := as_numbers("diff", diff)).size not in (0, values.size):
        warn_of_slip(f"diff is {shape_text(other.shape)}, but array is {shape_text(values.shape)}.")
    blob = proto.BlobProto.FromString(serialize_blob(values, diff))
    blob.shape.dim.extend(values.shape)
    return blob


def mean_format(path: StrPath) -> str:
    """What an output's name asks for: npy, a picture's extension, or else binaryproto."""
    extension = extension_of(path)
    return extension if extension in ("npy", *PICTURE_EXTENSIONS) else "binaryproto"


def read_mean(path: StrPath) -> Array:
    """A binaryproto, .npy, picture or MXNet's mean as C×H×W float32. C values give C×1×1."""
    content = read_limited(path, MAX_BINARY_BYTES)
    try:
        if content.startswith(NPY_MAGIC) or mean_format(path) == "npy":
            mean = parse_npy(content)
        elif content.startswith(MXNET_MAGIC):
            mean = parse_mxnet_mean(content)
        elif mean_format(path) in PICTURE_EXTENSIONS:
            from caffetools.io._images.codecs import decode, to_planes  # heavy: OpenCV

            mean = to_planes(decode(content, "native").image)
        else:
            mean = _parse_binaryproto(content)
        return _as_planes(mean).astype(np.float32)
    except FormatError as error:
        if mean_format(path) != "npy" and (noun := kind_of_file(content[:4096])):
            raise FormatError(f"{path} is {noun}.") from None
        raise FormatError(f"{path} is not a sound mean file: {error}.") from None


def _parse_binaryproto(content: bytes) -> Array:
    from google.protobuf.message import DecodeError

    try:
        blob = proto.BlobProto.FromString(content)
    except DecodeError:
        blob = proto.BlobProto()
    size = len(blob.data) or len(blob.double_data)
    if not size:
        raise FormatError("it is neither a whole BlobProto nor an .npy file")
    try:
        return blob_to_array(blob)
    except FormatError as error:
        side = math.isqrt(size // blob.channels) if blob.channels > 0 else 0
        fits = blob.channels * side * side == size
        hint = f", which would fit 1×{blob.channels}×{side}×{side}" if fits else ""
        raise FormatError(f"{error}{hint}") from None


def _as_planes(mean: Array) -> Array:
    if mean.ndim == 4 and len(mean) == 1:
        mean = mean[0]
    elif mean.ndim in (1, 2):
        mean = mean[None] if mean.ndim == 2 else mean[:, None, None]
    if mean.ndim != 3 or not mean.size:
        raise FormatError(f"its shape is {shape_text(mean.shape)}, not C×H×W")
    return mean


def write_mean(path: StrPath, mean: ArrayLike) -> None:
    """Write a C×H×W mean as .npy or a picture, by the extension, or else as a binaryproto."""
    check_path(path)
    values, file_format = as_numbers("mean", mean), mean_format(path)
    write_file(path, serialize_mean(values, file_format))
    planes = _as_planes(values)
    for problem in mean_problems(planes):
        log.warning("%s: %s", path, problem)
    warn_of_clipping(path, planes)


def warn_of_clipping(path: StrPath, mean: Array) -> None:
    if mean_format(path) in PICTURE_EXTENSIONS and not 0 <= mean.min() <= mean.max() <= 255:
        log.warning("%s: a picture cuts the values off at 0 and 255.", path)


def _is_mean(stage: Stage) -> bool:
    with contextlib.suppress(FormatError):
        return bool(read_mean(stage.target).size)
    return False


MEAN = Kind("no mean", _is_mean)


def serialize_mean(mean: ArrayLike, file_format: str) -> bytes:
    try:
        planes = _as_planes(np.asarray(mean)).astype(np.float32, order="C")
    except FormatError as error:
        raise FormatError(f"This is no mean: {error}.") from None
    if file_format == "binaryproto":
        # Four legacy dims, as Caffe writes: its Data layer aborts on a 3-D blob.
        return serialize_blob(planes, legacy_dims=(1, *planes.shape))
    if file_format == "npy":
        buffer = io.BytesIO()
        np.save(buffer, planes)
        return buffer.getvalue()

    from caffetools.io._images.codecs import decode, encode, to_image  # heavy: OpenCV

    image = to_image(np.rint(np.nan_to_num(planes)).clip(0, 255).astype(np.uint8))
    with contextlib.suppress(ImageError):
        content = encode(image, file_format)
        # A JPEG would drop a fourth channel, and a WebP would turn one into three.
        if decode(content, "native").image.size == image.size:
            return content
    raise FormatError(f"A {shape_text(planes.shape)} mean cannot be a {file_format} picture.")


@np.errstate(invalid="ignore")  # infinities of both signs
def channel_means(planes: Array) -> list[float]:
    return list(map(float, planes.mean((1, 2), float)))


def mean_problems(mean: Array) -> Iterator[str]:
    if not np.isfinite(mean).all():
        yield "It holds NaN or infinity, which spoils every image that it is subtracted from."
    if has_channels_last(mean.shape) or (len(mean) > 4 and mean.shape[2] == 3):
        yield (
            f"Its shape {shape_text(mean.shape)} looks like H×W×C, but a mean is C×H×W. "
            "convert_mean --channels_last reorders it."
        )


def crop_mean(mean: Array, height: int, width: int) -> Array:
    """The centre, where Caffe's TEST phase crops."""
    if height > mean.shape[1] or width > mean.shape[2]:
        raise FormatError(
            f"A {shape_text(mean.shape)} mean is too small to crop to {height}×{width}. "
            "convert_mean --resize enlarges it."
        )
    top, left = (mean.shape[1] - height) // 2, (mean.shape[2] - width) // 2
    return mean[:, top : top + height, left : left + width]


def resize_mean(mean: Array, height: int, width: int) -> Array:
    """Bilinear, as convert_imageset resizes the images that a mean is made of."""
    from caffetools.io._images.resize import Resize  # heavy: OpenCV

    resize = Resize(height=height, width=width)
    return np.stack([resize.apply(np.ascontiguousarray(plane)) for plane in mean])
