"""A mean file in another format, size or channel order."""

import dataclasses
import os
from collections.abc import Sequence

import numpy as np

from caffetools._base.options import Options, flag, whole_numbers
from caffetools._base.outputs import Outputs, refuse_overlap
from caffetools._base.reports import Report
from caffetools._base.types import Array, StrPath
from caffetools._base.wording import log, shape_text
from caffetools._jobs.job import job
from caffetools.errors import FormatError, OptionError
from caffetools.io._mean import (
    MEAN,
    PICTURE_EXTENSIONS,
    channel_means,
    crop_mean,
    mean_format,
    mean_problems,
    read_mean,
    resize_mean,
    serialize_mean,
    warn_of_clipping,
)


@dataclasses.dataclass
class ConvertMeanOptions(Options):
    source: StrPath
    output: StrPath | None = None
    _: dataclasses.KW_ONLY
    crop: int | Sequence[int] | None = flag(
        None, "Keep the centre, as Caffe's TEST phase does.", "N|H,W"
    )
    resize: int | Sequence[int] | None = flag(
        None, "Resize bilinearly, as convert_imageset does.", "N|H,W"
    )
    swap_channels: bool = flag(False, "Turn BGR into RGB, or RGB into BGR.")
    channels_last: bool = flag(False, "IN is an H×W×C array, not C×H×W.")
    overwrite: bool = False


@dataclasses.dataclass
class ConvertMeanReport(Report):
    shape: list[int]
    mean: list[float]


@job(ConvertMeanOptions)
@np.errstate(all="ignore")  # NaN and infinity get a warning of our own
def convert_mean(options: ConvertMeanOptions) -> ConvertMeanReport:
    """Convert a mean between binaryproto, .npy and a picture."""
    source, output = options.source, options.output
    crop, resize = _size("crop", options.crop), _size("resize", options.resize)
    if crop and resize:
        raise OptionError("--crop and --resize exclude each other.")
    if source == "-":
        raise OptionError("IN must be a file, since its extension tells its format.")
    if os.path.isdir(source):
        raise OptionError(f"{source} is a folder. compute_image_mean makes a dataset's mean file.")
    refuse_overlap([output], [source])
    mean = read_mean(source)
    if options.channels_last:
        mean = _channels_first(mean, source)
    for problem in mean_problems(mean):
        log.warning("%s: %s", source, problem)
    if crop:
        mean = crop_mean(mean, *crop)
    if resize:
        mean = resize_mean(mean, *resize)
    if options.swap_channels and len(mean) > 1:
        if len(mean) not in (3, 4):
            raise FormatError(f"{source} has {len(mean)} channels, so it is neither BGR nor RGB.")
        mean = mean[[2, 1, 0, 3][: len(mean)]]
    if output:
        warn_of_clipping(output, mean)
        with Outputs(overwrite=options.overwrite) as outputs:
            outputs.open(output, MEAN).write(serialize_mean(mean, mean_format(output)))
            outputs.publish()
    return ConvertMeanReport(list(mean.shape), channel_means(mean))


def _size(name: str, value: object) -> tuple[int, int] | None:
    if value is None:
        return None
    sides = whole_numbers(name, value)
    if len(sides) not in (1, 2) or min(sides) < 1:
        raise OptionError(f"--{name}: Give a side or a height and a width, as in 227 or 224,320.")
    return sides[0], sides[-1]


def _channels_first(mean: Array, source: StrPath) -> Array:
    # read_mean makes 1×H×W of two dims, and C×1×1 of one.
    if mean_format(source) in PICTURE_EXTENSIONS or mean.shape[:2].count(1) == 1:
        raise FormatError(
            f"{source} reads as {shape_text(mean.shape)} and is no H×W×C array. "
            "Leave out --channels_last."
        )
    return mean.transpose(2, 0, 1)
