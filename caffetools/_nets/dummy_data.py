"""DummyData layers, whose tops are inputs that a filler fills."""

from collections.abc import Iterable
from typing import NamedTuple

from caffetools import proto
from caffetools._base.types import Array, StrPath
from caffetools._nets.graph import Dims
from caffetools._nets.weights import filler_values
from caffetools.errors import FormatError


class DummyBlob(NamedTuple):
    shape: Dims
    filler: proto.FillerParameter

    @property
    def is_random(self) -> bool:
        return bool(self.filler.type != "constant")

    def values(self, seed: list[int] | None = None) -> Array:
        return filler_values(self.filler, self.shape, seed)


def dummy_blobs(layers: Iterable[proto.LayerParameter], path: StrPath) -> dict[str, DummyBlob]:
    """By top. A setting that is given once holds for all the tops of its layer."""
    blobs = {}
    for layer in layers:
        settings, count = layer.dummy_data_param, len(layer.top)
        fillers = list(settings.data_filler) or [proto.FillerParameter()]
        old_axes = [settings.num, settings.channels, settings.height, settings.width]
        lists = [fillers, settings.shape] if settings.shape else [fillers, *old_axes]
        if any(len(given) not in (1, count) for given in lists):
            raise FormatError(
                f"{path}: the DummyData layer '{layer.name}' needs one shape and at most one "
                "filler, either for all its tops or for each."
            )
        for index, top in enumerate(layer.top):
            filler, *sizes = (given[index % len(given)] for given in lists)
            blobs[top] = DummyBlob(tuple(sizes[0].dim if settings.shape else sizes), filler)
    return blobs
