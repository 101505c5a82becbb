"""A mean file in another format, size or channel order."""

import logging
from collections.abc import Iterator

import numpy as np

from caffetools._staging import StrPath, refuse_overlap
from caffetools.errors import FormatError, OptionError
from caffetools.io._mean import PICTURE_EXTENSIONS, mean_format, read_mean, write_mean
from caffetools.io._mean_size import crop_mean, resize_mean
from caffetools.io._wire import Array, shape_text

Size = tuple[int, int]

_log = logging.getLogger(__name__)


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
    refuse_overlap([output], [source])
    mean = read_mean(source)
    if channels_last:
        mean = mean.transpose(2, 0, 1)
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


def mean_problems(mean: Array) -> Iterator[str]:
    if not np.isfinite(mean).all():
        yield "It holds NaN or infinity, which spoils every image that it is subtracted from."
    if len(mean) > 4 and mean.shape[2] == 3:
        yield (
            f"Its shape {shape_text(mean.shape)} looks like H×W×C, but a mean is C×H×W. "
            "convert_mean --channels_last reorders it."
        )
