"""A mean file in another format, size or channel order."""

import logging
import os
from collections.abc import Iterator

import numpy as np

from caffetools._staging import StrPath, is_stream, refuse_overlap
from caffetools.errors import FormatError, OptionError
from caffetools.io._mean import PICTURE_EXTENSIONS, mean_format, read_mean, write_mean
from caffetools.io._mean_size import crop_mean, resize_mean
from caffetools.io._wire import Array, shape_text

Size = tuple[int, int]

_log = logging.getLogger(__name__)


@np.errstate(all="ignore")  # NaN and infinity get a warning of our own
def convert_mean(
    source: StrPath,
    output: StrPath | None = None,
    *,
    crop: Size | None = None,
    resize: Size | None = None,
    swap_channels: bool = False,
    channels_last: bool = False,
) -> Array:
    """The converted C×H×W mean, which is also written if there is an `output`."""
    if crop and resize:
        raise OptionError("--crop and --resize exclude each other.")
    if os.fspath(source) == "-":
        raise OptionError("IN must be a file, since its extension tells its format.")
    refuse_overlap([output], [source])
    if output:
        _check_replaceable(output)
    mean = read_mean(source)
    if channels_last:
        mean = _channels_first(mean, source)
    for problem in mean_problems(mean):
        _log.warning("%s: %s", source, problem)
    if crop:
        mean = crop_mean(mean, *crop)
    if resize:
        mean = resize_mean(mean, *resize)
    if swap_channels and len(mean) > 1:
        if len(mean) not in (3, 4):
            raise FormatError(f"{source} has {len(mean)} channels, so it is neither BGR nor RGB.")
        mean = mean[[2, 1, 0, 3][: len(mean)]]
    if output:
        if mean_format(output) in PICTURE_EXTENSIONS and not 0 <= mean.min() <= mean.max() <= 255:
            _log.warning("%s: a picture cuts the values off at 0 and 255.", output)
        write_mean(output, mean)
    return mean


def _check_replaceable(output: StrPath) -> None:
    if not is_stream(output) and os.path.isfile(output) and os.path.getsize(output):
        try:
            read_mean(output)
        except FormatError:
            raise FormatError(f"{output} exists and is no mean, so it is never replaced.") from None


def _channels_first(mean: Array, source: StrPath) -> Array:
    # read_mean makes 1×H×W of two dims, and C×1×1 of one.
    if mean_format(source) in PICTURE_EXTENSIONS or mean.shape[:2].count(1) == 1:
        raise FormatError(
            f"{source} reads as {shape_text(mean.shape)} and is no H×W×C array. "
            "Leave out --channels_last."
        )
    return mean.transpose(2, 0, 1)


@np.errstate(invalid="ignore")  # infinities of both signs
def channel_means(planes: Array) -> list[float]:
    return list(map(float, planes.mean((1, 2), float)))


def mean_problems(mean: Array) -> Iterator[str]:
    if not np.isfinite(mean).all():
        yield "It holds NaN or infinity, which spoils every image that it is subtracted from."
    if len(mean) > 4 and mean.shape[2] == 3:
        yield (
            f"Its shape {shape_text(mean.shape)} looks like H×W×C, but a mean is C×H×W. "
            "convert_mean --channels_last reorders it."
        )
