"""One forward pass over a net's blobs. Hidden blobs cost time, so most are left until read."""

import functools
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from caffetools import proto
from caffetools._base.types import Array
from caffetools._nets.graph import Key
from caffetools._nets.runner import Runner
from caffetools.errors import FormatError, OptionError
from caffetools.pycaffe._blob import Blob
from caffetools.pycaffe._mode import chosen_gpu

_SINGLE_FETCHES = 2  # a script that reads more hidden blobs is going through them all


class Pass:
    """`inputs` names the blobs that the span of layers starts from."""

    def __init__(
        self, runner: Runner, span: range, blobs: Mapping[str, Blob], inputs: Sequence[str]
    ) -> None:
        self._runner, self._span, self._blobs = runner, span, blobs
        self.inputs = {name: blobs[name]._snapshot() for name in inputs}
        self.graph = runner.graph({name: x.shape for name, x in self.inputs.items()}, span)
        self._results: dict[Key, Array] = {}
        self._later: list[str] = []
        self._fetches = 0

    def run(self, wanted: Sequence[str]) -> None:
        """Compute `wanted`, and the blobs that the script holds or read after the last pass."""
        made = {
            name: tensor
            for name, tensor in self.graph.blobs.items()
            if tensor is not self.graph.inputs.get(name)
        }
        now = [name for name in made if name in wanted or _is_watched(self._blobs[name])]
        results = self._runner.run(self.inputs, self._span, now, chosen_gpu())
        self._later = [name for name in made if name not in results]
        for name, tensor in made.items():
            blob = self._blobs[name]
            blob._was_read = False
            if name in results:
                blob._store(results[name])
            else:
                fetch = functools.partial(self._fetch, name)
                blob._defer(tensor.shape, fetch, is_known=tensor.ragged is None)

    def _fetch(self, name: str) -> Array:
        if name not in self._results:
            self._fetches += 1
            names = [name] if self._fetches <= _SINGLE_FETCHES else self._later
            self._results = self._runner.run(self.inputs, self._span, names, chosen_gpu())
        return self._results[name]


def checked_inputs(
    arrays: Mapping[str, ArrayLike], inputs: Sequence[str], blobs: Mapping[str, Blob]
) -> dict[str, Array]:
    """A script's arrays in float32, each with as many axes as its blob."""
    if set(arrays) != set(inputs):
        raise OptionError(f"The net's inputs are {inputs}, not {list(arrays)}.")
    checked = {}
    for name, given in arrays.items():
        array = np.ascontiguousarray(given, np.float32)
        rank = len(blobs[name].shape)
        if array.ndim > rank or not array.size:
            raise FormatError(f"The input '{name}' cannot take an array of {array.shape}.")
        checked[name] = array.reshape((1,) * (rank - array.ndim) + array.shape)
    return checked


def blobs_read_by(layers: Iterable[proto.LayerParameter]) -> list[str]:
    """The blobs that these layers need from earlier ones."""
    read: list[str] = []
    made: set[str] = set()
    for layer in layers:
        read += [blob for blob in layer.bottom if blob not in made]
        made.update(layer.top)
    return list(dict.fromkeys(read))


def check_as_in_test_phase(layers: Iterable[proto.LayerParameter]) -> None:
    """Raise at a layer that would do something else in the TRAIN phase."""
    for layer in layers:
        is_frozen = layer.type == "BatchNorm" and layer.batch_norm_param.use_global_stats
        if layer.type in ("Dropout", "BatchNorm", "BN") and not is_frozen:
            raise OptionError(
                f"The {layer.type} layer '{layer.name}' in the TRAIN phase belongs to training. "
                "Make the net with caffe.TEST to predict, or train it with caffetools.to_torch."
            )


def _is_watched(blob: Blob) -> bool:
    was_computed = blob._shared is not None
    return (blob._was_read and was_computed) or blob._held() is not None
