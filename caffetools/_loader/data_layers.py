"""A net's Data and ImageData layers, which give batches without end as they do in Caffe."""

import os
from collections.abc import Iterator, Sequence

import numpy as np

from caffetools import proto
from caffetools._base.types import Array
from caffetools._loader.loader import Loader
from caffetools._nets.transform_param import layer_settings
from caffetools._transforms.data_transformer import DataTransformer
from caffetools.db._detect import is_database
from caffetools.errors import FormatError


def has_source(layer: proto.LayerParameter) -> bool:
    """Whether `batches` can read this data layer. It is what `Model` takes as `can_feed`."""
    if layer.type == "Data":
        return bool(layer.data_param.source) and is_database(layer.data_param.source)
    return layer.type == "ImageData" and os.path.isfile(layer.image_data_param.source)


def batches(
    layers: Sequence[proto.LayerParameter],
    phase: str = "test",
    seed: int | None = None,
    jobs: int | None = None,
) -> Iterator[dict[str, Array]]:
    """The float32 tops of all these layers, for one forward pass after another.

    With a seed, the first layer's crops and mirrors are those of Caffe.
    """
    streams = [
        _batches(layer, phase, None if seed is None else (seed + number) % 2**32, jobs)
        for number, layer in enumerate(layers)
    ]
    while True:
        tops: dict[str, Array] = {}
        for layer, stream in zip(layers, streams, strict=True):
            tops.update(zip(layer.top, next(stream), strict=False))
        yield tops


def _batches(
    layer: proto.LayerParameter, phase: str, seed: int | None, jobs: int | None
) -> Iterator[Sequence[Array]]:
    """A batch runs on from the last record to the first."""
    settings = layer.data_param if layer.type == "Data" else layer.image_data_param
    size = settings.batch_size
    if not size or len(layer.top) > 2 or layer.image_data_param.rand_skip:
        raise FormatError(
            f"The data layer '{layer.name}' needs a batch_size, one or two tops, and no rand_skip."
        )
    if layer.transform_param.resize_param:
        raise FormatError(f"The resize_param of the data layer '{layer.name}' is not supported.")
    loader = _loader(layer, size, phase, seed, jobs)
    if not len(loader):
        raise FormatError(f"{settings.source} has no records for the layer '{layer.name}'.")
    rest: Sequence[Array] = ()
    while True:
        for data, labels in loader:
            if not isinstance(labels, np.ndarray) or labels.ndim != 1:
                raise FormatError(f"{settings.source} does not have one label for each record.")
            parts = [data, labels.astype(np.float32)]
            if rest and len(rest[0]):
                if rest[0].shape[1:] != data.shape[1:]:
                    raise FormatError(f"{settings.source} has records of several shapes.")
                parts = [np.concatenate(pair) for pair in zip(rest, parts, strict=True)]
            rest = parts
            if len(parts[0]) >= size:
                rest = [part[size:] for part in parts]
                yield [part[:size] for part in parts]


def _loader(
    layer: proto.LayerParameter, size: int, phase: str, seed: int | None, jobs: int | None
) -> Loader:
    settings = {"phase": phase, **layer_settings(layer)}
    if layer.type == "Data":
        transform = DataTransformer(**settings, seed=seed)
        return Loader(layer.data_param.source, batch_size=size, transform=transform, jobs=jobs)
    images = layer.image_data_param
    settings.update(force_color=images.is_color, force_gray=not images.is_color)
    return Loader(
        images.source,
        batch_size=size,
        transform=DataTransformer(**settings, seed=seed),
        shuffle=images.shuffle,
        seed=seed,
        jobs=jobs,
        root=images.root_folder,
        resize_height=images.new_height,
        resize_width=images.new_width,
    )
