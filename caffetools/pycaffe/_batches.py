"""`forward_backward_all`: both passes over any number of inputs, a batch at a time."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from caffetools._base.types import Array
from caffetools.errors import OptionError
from caffetools.pycaffe._blob import Blob

Arrays = dict[str, Array]


class _Net(Protocol):
    blobs: dict[str, Blob]
    inputs: list[str]

    def forward(self, /, blobs: Sequence[str] | None = None) -> Arrays: ...

    def backward(self, /, diffs: Sequence[str] | None = None) -> Arrays: ...


def forward_and_backward(
    net: _Net,
    blobs: Sequence[str] | None,
    diffs: Sequence[str] | None,
    given: Mapping[str, ArrayLike],
) -> tuple[Arrays, Arrays]:
    """`given` has the inputs' data and the outputs' diffs. Zeros fill up the last batch."""
    arrays = {name: np.array(values, np.float32, ndmin=1) for name, values in given.items()}
    counts = {len(array) for array in arrays.values()}
    if not arrays.keys() >= set(net.inputs) or len(counts) != 1 or 0 in counts:
        raise OptionError(
            f"forward_backward_all takes the inputs {net.inputs} and the outputs' diffs, by name "
            "and with a row for each image."
        )
    (count,), size = counts, net.blobs[net.inputs[0]].num
    values, gradients = [], []
    for start in range(0, count, size):
        batch = {name: _filled(array[start : start + size], size) for name, array in arrays.items()}
        for name in net.inputs:
            net.blobs[name].data = batch.pop(name)
        values.append(net.forward(blobs))
        for name, diff in batch.items():
            net.blobs[name].diff = diff
        gradients.append(net.backward(diffs))
    return _joined(values, count), _joined(gradients, count)


def _filled(rows: Array, size: int) -> Array:
    return np.pad(rows, [(0, size - len(rows))] + [(0, 0)] * (rows.ndim - 1))


def _joined(batches: Sequence[Arrays], count: int) -> Arrays:
    return {
        name: np.concatenate([np.atleast_1d(batch[name]) for batch in batches])[:count]
        for name in batches[0]
    }
