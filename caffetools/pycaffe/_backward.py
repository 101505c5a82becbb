"""Backward passes. PyTorch gives each layer's gradients, and the diffs flow as they do in Caffe."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from caffetools import proto
from caffetools._base.extras import require
from caffetools._base.types import Array
from caffetools._base.wording import log
from caffetools._nets.graph import Graph
from caffetools._nets.model import Model
from caffetools.errors import OptionError
from caffetools.pycaffe._blob import Blob

if TYPE_CHECKING:
    from caffetools._nets.pytorch.tape import Tape

Value = tuple[str, int]  # a blob and the number of the layer that wrote it, or -1 for an input


@dataclasses.dataclass
class _Forward:
    model: Model
    span: range
    graph: Graph
    inputs: Mapping[str, Array]
    tape: "Tape | None" = None


class Backward:
    """It only notes the forward passes, until a script asks for gradients."""

    def __init__(self, blobs: Mapping[str, Blob], params: Mapping[str, list[Blob]]) -> None:
        self._blobs, self._params = blobs, params
        self._passes: list[_Forward] = []
        # What each reader of a value last sent back. Caffe keeps these in its Split layers.
        self._shares: dict[Value, dict[int, Array | None]] = {}

    def note(self, model: Model, span: range, graph: Graph, inputs: Mapping[str, Array]) -> None:
        earlier = self._passes if span.start else []
        self._passes = [
            each for each in earlier if each.span.start < span.start or each.span.stop > span.stop
        ]
        self._passes.append(_Forward(model, span, graph, inputs))
        self._shares = {}

    def run(self, layers: Sequence[proto.LayerParameter], span: range) -> None:
        """Take a span of layers backward, as far down as forward passes have covered it."""
        require("torch", "torch")
        if span and self._pass_through(span[-1]) is None:
            raise OptionError(
                f"No forward pass has reached the layer '{layers[span[-1]].name}'. Call forward "
                "first, or give backward the `start` at which that pass ended."
            )
        writers = _find_writers(layers)
        has_gradient = False
        for number in reversed(span):
            forward = self._pass_through(number)
            if forward is None:
                break
            has_gradient |= self._step(layers, number, writers[number], _tape_of(forward))
        if not has_gradient and len(span) == len(layers):
            log.warning(
                "backward gave only zeros, since no output has a diff. Set one, or start from the "
                "layer whose diff you set. Losses count only in a net that its data layers feed."
            )

    def _pass_through(self, number: int) -> _Forward | None:
        return next((each for each in reversed(self._passes) if number in each.span), None)

    def _step(
        self,
        layers: Sequence[proto.LayerParameter],
        number: int,
        writers: Mapping[str, int],
        tape: "Tape",
    ) -> bool:
        """Returns whether the layer had anything but zeros to send back."""
        layer, sizes = layers[number], tape.sizes_with_gradient(number)
        diffs = {}
        for top in layer.top:
            blob = self._blobs[top]
            if blob._diff is None and top in sizes:
                blob.diff = _loss_weight(layer, top)
            if blob._diff is None or not blob.diff.any():
                continue
            if top not in sizes:
                raise OptionError(
                    f"The {layer.type} layer '{layer.name}' has no gradient. Set the diff of an "
                    "earlier blob, and start from the layer that makes it."
                )
            self._check_size(top, sizes[top])
            diffs[top] = blob.diff
        if not sizes:
            return False
        gradients = tape.backward(number, diffs)
        for index, of_weights in gradients.weights.items():
            self._params[layer.name][index].diff += of_weights
        for name, gradient in gradients.bottoms.items():
            writer, blob = writers[name], self._blobs[name]
            shares = self._shares.setdefault((name, writer), {})
            shares[number] = gradient
            blob.diff = _loss_weight(layers[writer], name) if writer >= 0 else 0
            for share in shares.values():
                if share is not None:
                    self._check_size(name, share.size)
                    blob.diff += share.reshape(blob.shape)
        return bool(diffs)

    def _check_size(self, name: str, size: int) -> None:
        if self._blobs[name].count != size:
            raise OptionError(f"The blob '{name}' has changed its shape. Call forward again first.")


def _tape_of(forward: _Forward) -> "Tape":
    from caffetools._nets.pytorch.tape import Tape

    if forward.tape is None:
        forward.tape = Tape(forward.model, forward.graph, forward.inputs)
    return forward.tape


def _find_writers(layers: Sequence[proto.LayerParameter]) -> list[dict[str, int]]:
    """For each layer, the number of the layer that wrote each of its bottoms."""
    last: dict[str, int] = {}
    writers = []
    for number, layer in enumerate(layers):
        writers.append({blob: last.get(blob, -1) for blob in layer.bottom})
        last.update(dict.fromkeys(layer.top, number))
    return writers


def _loss_weight(layer: proto.LayerParameter, top: str) -> float:
    weights = layer.loss_weight or [float(layer.type.endswith("Loss"))]
    return float(dict(zip(layer.top, weights, strict=False)).get(top, 0))
