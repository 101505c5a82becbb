"""Feeding a dataset's records to the net, as they are stored."""

import os

from caffetools._base.wording import log
from caffetools._formats.access import first_size, scan
from caffetools._formats.source import Source
from caffetools._jobs.classify.feed import NetInputs, Prepared, graph_for
from caffetools._jobs.classify.options import ClassifyOptions
from caffetools._loader.feeding.framing import Framing, warn_of_small_crop
from caffetools._loader.feeding.normalisation import normalisation_of
from caffetools._loader.feeding.records import RecordFeed, Run, runs_of
from caffetools._nets.model import Model
from caffetools._nets.transform_param import LayerResize, layer_resize

_FOR_IMAGES = ("images_dim", "channel_swap", "force_grayscale", "ext")
_RESIZE_REMEDY = "`caffetools copy` can resize records."


def record_feed(options: ClassifyOptions, model: Model, source: Source) -> NetInputs:
    unused = [f"--{name}" for name in _FOR_IMAGES if getattr(options, name)]
    if unused:
        log.warning(
            "Not applied to a database, whose records are used as stored: %s.", ", ".join(unused)
        )
    size = first_size(source)
    layer, resize = model.net.data_layer, LayerResize(None)
    if layer and layer.transform_param.resize_param:  # SSD's fork resizes records too
        resize = layer_resize(layer, model.path)
        size = resize.size or size
    graph = graph_for(options, model, size)
    shape = graph.inputs[model.input].shape[1:]
    if not (layer and layer.transform_param.crop_size):
        warn_of_small_crop(shape[1:], size, "records of", _RESIZE_REMEDY)
    normalisation, mean = normalisation_of(model, options), None
    if normalisation.mean:
        mean = normalisation.mean.fitted(shape, size, options.mean_fit, quiet=True)
    framing = Framing(resize.size, shape[1:], resize.interpolation)
    feed = RecordFeed(shape[0], framing, normalisation, mean, _RESIZE_REMEDY)

    def prepare(run: Run) -> Prepared:
        batch = feed.batch(run.chunk)
        return Prepared(batch.data, batch.labels)

    def name(index: int) -> str:
        return os.fsdecode(source.title(index))

    runs = runs_of(scan(source), graph.images_per_pass)
    return NetInputs(
        graph, len(source), 1, name, source.class_names, source.storage.files_like, runs, prepare
    )
