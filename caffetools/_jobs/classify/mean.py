"""A mean file at the size of a net's input."""

import logging

import numpy as np

from caffetools._jobs.convert_mean import mean_problems
from caffetools._nets.graph import Dims
from caffetools.errors import FormatError
from caffetools.io._mean_size import crop_mean, resize_mean
from caffetools.io._wire import Array, shape_text

_log = logging.getLogger(__name__)


def fitted_mean(mean: Array, name: str, shape: Dims, uncropped: Dims, fit: str | None) -> Array:
    """`mean` as C×H×W or C×1×1, for the C×H×W crops of images whose size is `uncropped`."""
    channels, height, width = shape
    if problem := next(mean_problems(mean), None):
        raise FormatError(f"{name}: {problem}")
    if mean.size == 1:
        return np.tile(mean, (channels, 1, 1))
    if len(mean) != channels:
        raise FormatError(
            f"{name} is a mean of {len(mean)} channels, but the net's input has {channels}."
        )
    if mean.shape[1:] in ((1, 1), (height, width)):
        return mean
    # A mean of the images' size is cropped with them, as in training.
    if (fit or ("crop" if mean.shape[1:] == uncropped else "resize")) == "crop":
        fitted, how, other = crop_mean(mean, height, width), "its centre", "resize"
    else:
        fitted, how, other = resize_mean(mean, height, width), "it resized", "crop"
    _log.warning(
        "%s is %s, but the net takes %s: using %s.%s",
        *(name, shape_text(mean.shape), shape_text(shape), how),
        "" if fit else f" The other way is --mean_fit {other}.",
    )
    return fitted
