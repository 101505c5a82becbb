"""A forward pass done again in PyTorch, so that each layer can be taken backward by itself."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from caffetools._base.types import Array
from caffetools._nets.graph import Graph
from caffetools._nets.model import Model
from caffetools._nets.pytorch.blueprint import draw_blueprint
from caffetools._nets.pytorch.calls import Call
from caffetools._nets.pytorch.state import add_modules, find_sharing, places_of


class Gradients(NamedTuple):
    bottoms: dict[str, Array | None]  # None stands for zeros. Bottoms that take none are left out
    weights: dict[int, Array]  # by the blob's place in its layer


class _Recorded(NamedTuple):
    call: Call
    bottoms: list[Tensor]  # cut off from the layers before
    tops: tuple[Tensor, ...]


class Tape:
    """`graph` is the translation of the layers that ran, and `inputs` what they started from."""

    def __init__(self, model: Model, graph: Graph, inputs: Mapping[str, Array]) -> None:
        self._blueprint, self._net = draw_blueprint(model, graph, {}), nn.Module()
        add_modules(self._net, self._blueprint, find_sharing(self._blueprint))
        self._net.eval().requires_grad_(True)  # as under Caffe's force_backward
        self._recorded: dict[int, list[_Recorded]] = {}  # by the layer's number
        blobs = {name: torch.tensor(array, requires_grad=True) for name, array in inputs.items()}
        with torch.enable_grad():
            for call in self._blueprint.calls:
                if not blobs.keys() >= set(call.bottoms):
                    continue  # it comes after a layer that has no module
                given = [blobs[name] for name in call.bottoms]
                bottoms = [each.detach().requires_grad_(each.requires_grad) for each in given]
                tops = call.run(self._net, list(bottoms))
                blobs.update(zip(call.tops, tops, strict=True))
                self._recorded.setdefault(call.number, []).append(_Recorded(call, bottoms, tops))

    def sizes_with_gradient(self, number: int) -> dict[str, int]:
        """Those of a layer's tops that have a gradient, each with its number of values."""
        return {
            name: top.numel()
            for recorded in self._recorded.get(number, ())
            for name, top in zip(recorded.call.tops, recorded.tops, strict=True)
            if top.requires_grad
        }

    def backward(self, number: int, diffs: Mapping[str, Array]) -> Gradients:
        """One layer's gradients, from those of its tops that are not 0."""
        result = Gradients({}, {})
        for call, bottoms, tops in self._recorded[number]:
            inputs = {
                place: bottom
                for place, bottom in enumerate(bottoms)
                if bottom.requires_grad and place not in call.detached
            }
            for place in inputs:
                result.bottoms.setdefault(call.bottoms[place], None)
            ends = [(top, diffs[x]) for x, top in zip(call.tops, tops, strict=True) if x in diffs]
            if not ends:
                continue
            places = dict(places_of(call.module, self._blueprint.members[call.module]))
            weights = {index: place.tensor(self._net) for index, place in places.items()}
            weights = {index: each for index, each in weights.items() if each.requires_grad}
            found = _differentiate(ends, [*inputs.values(), *weights.values()])
            for place, gradient in zip(inputs, found[: len(inputs)], strict=True):
                name = call.bottoms[place]
                result.bottoms[name] = _sum(result.bottoms[name], gradient.numpy())
            for index, gradient in zip(weights, found[len(inputs) :], strict=True):
                blob = places[index].as_blob(gradient)
                result.weights[index] = _sum(result.weights.get(index), blob)
        return result


def _differentiate(ends: Sequence[tuple[Tensor, Array]], by: Sequence[Tensor]) -> Sequence[Tensor]:
    tops = [top for top, _ in ends]
    # Copies, since a gradient can be a view of these, and the blobs' own arrays get overwritten.
    diffs = [torch.from_numpy(np.array(diff)).reshape(top.shape) for top, diff in ends]
    return torch.autograd.grad(tops, by, diffs, retain_graph=True, materialize_grads=True)


def _sum(first: Array | None, second: Array) -> Array:
    return second if first is None else first + second
