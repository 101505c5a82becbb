"""A net's weights: those of its caffemodel, and what its fillers give a layer that has none."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from caffetools import proto
from caffetools._base.types import Array
from caffetools._base.wording import first_few, shape_text
from caffetools._nets.caffemodel import read_blob
from caffetools.errors import FormatError

_FIRST_FILLERS = ("weight_filler", "filler", "scale_filler", "slope_filler")
_SECOND_FILLERS = ("bias_filler", "shift_filler")
_FIRST_VALUES = {"Scale": 1.0, "Normalize": 1.0, "BN": 1.0, "PReLU": 0.25}  # without a filler


@dataclasses.dataclass
class Weights:
    """No array here is ever changed: other weights are another Weights."""

    stored: dict[str, list[Array]]
    origin: str  # the caffemodel, for messages
    seed: int | None = None  # of the random fillers
    filled: dict[str, list[Array]] = dataclasses.field(default_factory=dict)
    unset: dict[str, None] = dataclasses.field(default_factory=dict)  # filled, and never trained
    # By layer, a fork's option of one of its fillers. It matters only where that filler is needed.
    unknown_options: dict[str, str] = dataclasses.field(default_factory=dict)
    # Whether a script can still supply weights. Zeros then stand in for a filler that we lack.
    may_come_later: bool = False
    unfillable: dict[str, str] = dataclasses.field(default_factory=dict)  # the cause, by layer

    def fitted(self, layer: proto.LayerParameter, shapes: Sequence[tuple[int, ...]]) -> list[Array]:
        """The layer's blobs in these shapes."""
        if not (blobs := self.stored.get(layer.name) or self.filled.get(layer.name)):
            blobs = self.filled[layer.name] = self._fill(layer, shapes)
        return fit(blobs, shapes, self.origin)

    def updated(self, changed: Mapping[str, list[Array]]) -> Self:
        unset = {name: None for name in self.unset if name not in changed}
        stored = {**self.stored, **changed}
        return dataclasses.replace(self, stored=stored, filled=dict(self.filled), unset=unset)

    def check_set(self, layers: Sequence[str], remedy: str = "") -> None:
        """Raise with every one of these layers that holds only what a filler gave it."""
        if names := [f"'{name}'" for name in layers if name in self.unset]:
            subject, pronoun = ("layer", "that name") if len(names) == 1 else ("layers", "those")
            raise FormatError(
                f"the {subject} {first_few(names)} cannot run: "
                f"{self.origin} has no weights under {pronoun}{remedy}"
            )

    def check_filled(self, layers: Sequence[str]) -> None:
        """Raise if one of these layers still holds the zeros that stand in for its filler."""
        for name in layers:
            if name in self.unset and name in self.unfillable:
                raise FormatError(f"the layer '{name}' cannot run: {self.unfillable[name]}")

    def _fill(self, layer: proto.LayerParameter, shapes: Sequence[tuple[int, ...]]) -> list[Array]:
        if layer.blobs:  # written out in the prototxt
            blobs = [read_blob(blob) for blob in layer.blobs]
            return fit(blobs, shapes, "the prototxt")
        if any(math.prod(shape) >= 2**31 for shape in shapes):
            raise FormatError("its weights pass Caffe's limit of 2^31 values")
        try:
            return self._from_fillers(layer, shapes)
        except FormatError as error:
            if not self.may_come_later:
                raise
            self.unset[layer.name] = None
            self.unfillable[layer.name] = str(error)
            return [np.zeros(shape, np.float32) for shape in shapes]

    def _from_fillers(
        self, layer: proto.LayerParameter, shapes: Sequence[tuple[int, ...]]
    ) -> list[Array]:
        if option := self.unknown_options.get(layer.name):
            raise FormatError(f"it has no weights, and a filler with {option} cannot make them")
        first = _filler(layer, _FIRST_FILLERS, _FIRST_VALUES.get(layer.type, 0.0))
        fillers = [first, _filler(layer, _SECOND_FILLERS, 0.0)]
        if layer.type == "Scale" and len(layer.bottom) == 2:  # only its bias is learned
            del fillers[0]
        fillers += [first if layer.type == "LSTM" else proto.FillerParameter()] * len(shapes)
        # These two are how a prototxt states weights that are never trained.
        is_factor = layer.type == "Scale" and first.type == "constant" and first.value not in (0, 1)
        if not is_factor and first.type != "bilinear":
            self.unset[layer.name] = None
        seed = None if self.seed is None else [self.seed, len(self.filled)]
        return [filler_values(*pair, seed) for pair in zip(fillers, shapes, strict=False)]


def fit(blobs: Sequence[Array], shapes: Sequence[tuple[int, ...]], origin: str) -> list[Array]:
    found = [blob.shape for blob in blobs]
    if found == list(shapes):
        return list(blobs)
    if len(found) != len(shapes) or not all(map(_is_alike, found, shapes)):
        needs, has = shapes_text(shapes), shapes_text(found)
        raise FormatError(f"it needs weights of {needs}, but {origin} has {has}")
    return [blob.reshape(shape) for blob, shape in zip(blobs, shapes, strict=True)]


def shapes_text(shapes: Sequence[tuple[int, ...]]) -> str:
    """A layer's blobs, as in `20×1×5×5 and 20`."""
    return " and ".join(shape_text(shape) or "1" for shape in shapes) or "none"


def _is_alike(first: tuple[int, ...], second: tuple[int, ...]) -> bool:
    """Old files pad every shape to four axes with leading ones, and forks pad vectors anywhere."""
    short, long = sorted((first, second), key=len)
    if len(short) == 1 and math.prod(long) == max(long) == short[0]:
        return True
    return long == (1,) * (len(long) - len(short)) + short


def _filler(layer: proto.LayerParameter, names: Sequence[str], default: float) -> Any:
    for home, settings in layer.ListFields():
        if home.name.endswith("_param"):
            for field, filler in settings.ListFields():
                if field.name in names:
                    return filler
    return proto.FillerParameter(value=default)


def filler_values(filler: Any, shape: tuple[int, ...], seed: list[int] | None) -> Array:
    """Random fillers have Caffe's distributions, but not its numbers."""
    if filler.type == "constant":
        return np.full(shape, filler.value, np.float32)
    if filler.type == "bilinear" and len(shape) == 4 and shape[2] == shape[3]:
        factor = math.ceil(shape[3] / 2)
        ramp = 1 - abs(np.arange(shape[3]) - (shape[3] - 1) / 2) / factor
        return np.broadcast_to(np.outer(ramp, ramp), shape).astype(np.float32)
    draw, count = np.random.default_rng(seed), math.prod(shape)
    fans = [count / size for size in (*shape, 1, 1)[:2]]
    fan = (*fans, sum(fans) / 2)[filler.variance_norm]
    values: Array
    if filler.type in ("gaussian", "msra"):
        normal = (filler.mean, filler.std) if filler.type == "gaussian" else (0, (2 / fan) ** 0.5)
        values = draw.standard_normal(shape, np.float32) * normal[1] + normal[0]
        if filler.sparse >= 0 and shape:
            values *= draw.random(shape, np.float32) < filler.sparse / shape[0]
    elif filler.type in ("uniform", "xavier"):
        limit = (3 / fan) ** 0.5
        low, high = (filler.min, filler.max) if filler.type == "uniform" else (-limit, limit)
        values = draw.random(shape, np.float32) * (high - low) + low
    elif filler.type == "positive_unitball":
        values = draw.random(shape, np.float32)
        values /= values.sum(tuple(range(1, len(shape))), keepdims=True)
    else:
        raise FormatError(f"it has no weights, and a '{filler.type}' filler cannot make them")
    return np.asarray(values, np.float32)
