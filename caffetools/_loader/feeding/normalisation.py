"""The mean and the scales between a record's pixels and a net's input."""

import os
from typing import NamedTuple

import numpy as np

from caffetools._base.types import Array
from caffetools._base.wording import log, shape_text
from caffetools._loader.feeding.options import Feeding
from caffetools._nets.graph import Dims
from caffetools._nets.model import Model
from caffetools._nets.transform_param import layer_settings
from caffetools.errors import FormatError
from caffetools.io._mean import crop_mean, mean_problems, read_mean, resize_mean


class Mean(NamedTuple):
    values: Array  # C×H×W, or C×1×1 for one value a channel
    name: str  # its file, or where its values were given

    @property
    def size(self) -> Dims | None:
        """The height and width of a mean image."""
        return None if self.values.shape[1:] == (1, 1) else self.values.shape[1:]

    def fitted(self, shape: Dims, uncropped: Dims, fit: str | None, *, quiet: bool) -> Array:
        """For the C×H×W crops of images whose size is `uncropped`.

        With `quiet`, a mean that is cropped with its images, as in Caffe, gets no warning.
        """
        channels, height, width = shape
        if problem := next(mean_problems(self.values), None):
            raise FormatError(f"{self.name}: {problem}")
        if self.values.size == 1:
            return np.tile(self.values, (channels, 1, 1))
        if len(self.values) != channels:
            raise FormatError(
                f"{self.name} is a mean of {len(self.values)} channels, "
                f"but the net's input has {channels}."
            )
        if self.size in (None, (height, width)):
            return self.values
        has_images_size = self.size == uncropped
        if fit == "crop" or (fit is None and has_images_size):
            fitted, how, other = crop_mean(self.values, height, width), "its centre", "resize"
            if quiet and has_images_size:
                return fitted
        else:
            fitted, how, other = resize_mean(self.values, height, width), "it resized", "crop"
        log.warning(
            "%s is %s, but the net takes %s: using %s.%s",
            *(self.name, shape_text(self.values.shape), shape_text(shape), how),
            "" if fit else f" The other way is --mean_fit {other}.",
        )
        return fitted


def mean_of_flags(options: Feeding) -> Mean | None:
    if options.mean_file:
        return Mean(read_mean(options.mean_file), os.fspath(options.mean_file))
    return _channel_means(options.mean_value, "--mean_value")


def _channel_means(values: object, name: str) -> Mean | None:
    return Mean(np.array(values, np.float32).reshape(-1, 1, 1), name) if values else None


class Normalisation(NamedTuple):
    """`(pixel * stretch - mean) * scale`, which without a stretch is what a data layer does."""

    stretch: float  # records hold 0 to 255, and --raw_scale says what 255 becomes
    mean: Mean | None
    scale: float

    def apply(self, pixels: Array, fitted_mean: Array | None) -> Array:
        batch = pixels.astype(np.float32, order="C")
        if self.stretch != 1:
            batch *= np.float32(self.stretch)
        if fitted_mean is not None:
            batch -= fitted_mean
        if self.scale != 1:
            batch *= np.float32(self.scale)
        return batch


def normalisation_of(model: Model, options: Feeding) -> Normalisation:
    """The net's data layer gives the mean and the scale, unless a flag replaces them."""
    layer = layer_settings(model.net.data_layer) if model.net.data_layer else {}
    stretch = (options.raw_scale or 255) / 255
    scale = options.input_scale or layer.get("scale", 1)
    if not options.input_scale and scale != 1 and stretch != 1:
        log.warning(
            "The scale of %s, %g, applies after --raw_scale. --input_scale 1 turns it off.",
            *(model.path, scale),
        )
    if options.gives_mean:
        return Normalisation(stretch, mean_of_flags(options), scale)
    path = layer.get("mean_file")
    if not path:
        values = _channel_means(layer.get("mean_value"), f"The mean_value of {model.path}")
        return Normalisation(stretch, values, scale)
    if layer.get("mean_value"):
        raise FormatError(f"{model.path}: mean_file and mean_value cannot both be set.")
    if not os.path.isfile(path):
        raise FormatError(
            f"{model.path} names the mean file {path}, which does not exist. "
            "Pass --mean_file, or --mean_file '' for no mean."
        )
    return Normalisation(stretch, Mean(read_mean(path), path), scale)
