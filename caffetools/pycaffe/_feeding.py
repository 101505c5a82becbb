"""Where a net's data layers get their batches."""

import itertools
from collections.abc import Container, Iterator, Mapping

import numpy as np
from numpy.typing import ArrayLike

from caffetools import proto
from caffetools._base.types import Array
from caffetools._base.wording import shape_text
from caffetools._nets.deploy import DeployNet
from caffetools._nets.dummy_data import DummyBlob
from caffetools._nets.graph import Dims
from caffetools.errors import OptionError
from caffetools.pycaffe._blob import Blob
from caffetools.pycaffe._mode import random_seed

Tops = dict[str, Array]


def can_feed(layer: proto.LayerParameter) -> bool:
    from caffetools._loader.data_layers import has_source

    return all(_memory_shape(layer)) if layer.type == "MemoryData" else has_source(layer)


def _memory_shape(layer: proto.LayerParameter) -> Dims:
    settings = layer.memory_data_param
    return settings.batch_size, settings.channels, settings.height, settings.width


class Feeder:
    """The next batch of a net's data layers. It reads one ahead, to know the shapes."""

    def __init__(self, net: DeployNet, phase: int) -> None:
        from caffetools._loader.data_layers import batches

        self._memories = [layer for layer in net.sources if layer.type == "MemoryData"]
        read = [layer for layer in net.sources if layer.type != "MemoryData"]
        # One thread, since a script may leave its net without closing anything.
        stream = batches(read, proto.Phase.Name(phase).lower(), random_seed(), jobs=1)
        first = next(stream)
        self._read = itertools.chain([first], stream)
        self._given: Iterator[Tops] | None = None
        self.has_started = False
        self.shapes = {top: array.shape for top, array in first.items()}
        for layer in self._memories:
            shape = _memory_shape(layer)
            self.shapes.update(zip(layer.top, (shape, shape[:1]), strict=False))

    def next(self) -> Tops:
        if self._memories and not self._given:
            raise OptionError(
                f"The MemoryData layer '{self._memories[0].name}' has nothing to give. Call "
                "net.set_input_arrays(data, labels), or pass the array to forward by its name."
            )
        self.has_started = True
        tops = next(self._read, None)
        if tops is None:
            raise OptionError("The data layer stopped at an earlier error. Make a new Net.")
        return {**tops, **(next(self._given) if self._given else {})}

    def set_arrays(self, data: ArrayLike, labels: ArrayLike) -> None:
        """As in Caffe, float32 arrays are not copied, and no transformation applies."""
        if len(self._memories) != 1:
            raise OptionError("set_input_arrays is for a net with one MemoryData layer.")
        tops = self._memories[0].top
        size, *shape = _memory_shape(self._memories[0])
        images, numbers = np.asarray(data, np.float32), np.asarray(labels, np.float32)
        count = numbers.size
        if images.shape != (count, *shape) or count % size or not count:
            raise OptionError(
                f"set_input_arrays takes a multiple of {size} images of {shape_text(shape)} and a "
                f"label for each, not {shape_text(images.shape)} and {count} labels."
            )
        arrays = images, numbers.reshape(-1, 1, 1, 1)
        self._given = (
            {top: array[at : at + size].copy() for top, array in zip(tops, arrays, strict=False)}
            for at in itertools.cycle(range(0, count, size))
        )
        self.has_started = True


class DummyFeeder:
    """Fills the tops of DummyData layers as Caffe does: a constant once, and noise at each pass."""

    def __init__(self, dummies: Mapping[str, DummyBlob], blobs: Mapping[str, Blob]) -> None:
        self._dummies = dummies
        self._blobs = blobs
        self._seed = random_seed()
        self._draws = itertools.count()
        for top in dummies:
            self._fill(top)

    def draw_noise(self, but: Container[str]) -> None:
        for top, dummy in self._dummies.items():
            if dummy.is_random and top in self._blobs and top not in but:
                self._fill(top)

    def _fill(self, top: str) -> None:
        blob = self._blobs[top]
        seed = None if self._seed is None else [self._seed, 1, next(self._draws)]
        blob._store(self._dummies[top]._replace(shape=blob.shape).values(seed))
