"""Feeding a database to a net as its data layer does in the TEST phase, without mirroring."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from caffetools._base.types import Array
from caffetools._base.wording import log, shape_text
from caffetools._formats.recognise import open_source
from caffetools._formats.source import first_size
from caffetools._jobs.classify.feed import Feed, fitted_mean, image_graph, warn_of_small_crop
from caffetools._jobs.classify.options import ClassifyOptions
from caffetools._loader.loader import Loader
from caffetools._nets.graph import Dims
from caffetools._nets.model import Model
from caffetools._nets.transform_param import layer_settings
from caffetools._transforms.data_transformer import DataTransformer
from caffetools.errors import FormatError
from caffetools.io._mean import read_mean

_FOR_IMAGES = ("images_dim", "channel_swap", "force_grayscale", "ext")
_RESIZE_REMEDY = "`caffetools copy` can resize records."


@contextlib.contextmanager
def record_feed(options: ClassifyOptions, model: Model) -> Iterator[Feed]:
    if unused := ", ".join(f"--{name}" for name in _FOR_IMAGES if getattr(options, name)):
        log.warning("Not applied to a database, whose records are used as stored: %s.", unused)
    with open_source(options.source, options, limit=options.limit) as source:
        size = first_size(source)
        graph = image_graph(model, size, options.blob)
        shape = graph.inputs[model.input].shape[1:]
        if not (model.net.data_layer and model.net.data_layer.transform_param.crop_size):
            warn_of_small_crop(shape[1:], size, "records of", _RESIZE_REMEDY)
        transformer, offset = _transformer(options, model, shape, size)
        batch_size = graph.images_per_pass
        loader = Loader(source, batch_size=batch_size, transform=transformer, jobs=options.jobs)

        def prepare(task: tuple[int, tuple[Array, Array]]) -> tuple[Array, Array]:
            number, (batch, labels) = task
            if batch.shape[1:] != shape:
                raise FormatError(
                    f"{source.where(number * batch_size)} gives {shape_text(batch.shape[1:])}, "
                    f"but the net takes {shape_text(shape)}. {_RESIZE_REMEDY}"
                )
            return batch if offset is None else batch - offset, labels

        def name(index: int) -> str:
            return os.fsdecode(source.title(index))

        with contextlib.closing(iter(loader)) as batches:
            yield Feed(graph, len(source), 1, name, enumerate(batches), prepare)


def _transformer(
    options: ClassifyOptions, model: Model, shape: Dims, size: Dims
) -> tuple[DataTransformer, Array | None]:
    """With it comes what is still to be subtracted, if the mean is not one that Caffe takes."""
    channels, height, width = shape
    settings = _settings(options, model)
    # Records hold 0 to 255 already, where images are first brought to 0 to --raw_scale.
    scale, stretch = settings.pop("scale", 1), (options.raw_scale or 255) / 255
    offset = None
    if values := settings.get("mean_value"):
        settings["mean_value"] = np.divide(values, stretch)
    if path := settings.get("mean_file"):
        mean = read_mean(path)
        if mean.shape[1:] != size or stretch != 1 or options.mean_fit == "resize":
            offset = fitted_mean(mean, path, shape, size, options.mean_fit) * np.float32(scale)
            del settings["mean_file"]
    transformer = DataTransformer(
        crop_size=(min(height, size[0]), min(width, size[1])),
        **settings,
        scale=scale * stretch,
        force_gray=channels == 1,
        force_color=channels == 3,
    )
    return transformer, offset


def _settings(options: ClassifyOptions, model: Model) -> dict[str, Any]:
    """The scale and the mean: from the flags, or else from the net's data layer."""
    layer = layer_settings(model.net.data_layer) if model.net.data_layer else {}
    settings = {"scale": options.input_scale or layer.get("scale", 1)}
    if not options.input_scale and settings["scale"] != 1 and options.raw_scale not in (None, 255):
        log.warning(
            "The scale of %s, %g, applies after --raw_scale. --input_scale 1 turns it off.",
            *(model.path, settings["scale"]),
        )
    if options.mean_file is not None or options.mean_value:
        return {**settings, "mean_file": options.mean_file, "mean_value": options.mean_value}
    if (path := layer.get("mean_file")) and not os.path.isfile(path):
        raise FormatError(
            f"{model.path} names the mean file {path}, which does not exist. "
            "Pass --mean_file, or --mean_file '' for no mean."
        )
    return {**settings, "mean_file": path, "mean_value": layer.get("mean_value")}
