"""One layer's shapes, weights and cost, from its translation: no value is made or computed."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from caffetools import proto
from caffetools._base.types import Array
from caffetools._base.wording import shape_text
from caffetools._nets.graph import SMALL_CONSTANT, Dims, Graph, OnnxStep, Tensor, check_size
from caffetools._nets.translate import SCORES, Translation, translation_of
from caffetools._nets.weights import Weights
from caffetools.errors import FormatError


class Outcome(NamedTuple):
    tops: list[Tensor]
    weights: list[Dims]
    multiply_adds: int  # for the whole batch


class _ShapeStep(OnnxStep):
    """Its weights are views of a single zero, so a net of any size takes no memory."""

    weight_shapes: Sequence[Dims] = ()

    def weights(self, *shapes: Dims) -> list[Array]:
        for shape in shapes:
            if min(shape, default=1) < 1:
                raise FormatError("its num_output is missing or 0")
            check_size(shape)
        self.weight_shapes = shapes
        return [np.broadcast_to(np.float32(0), shape) for shape in shapes]

    def constant(self, value: ArrayLike) -> Tensor:
        if isinstance(value, np.ndarray) and value.size > SMALL_CONSTANT and not any(value.strides):
            return Tensor(self.graph.new_name("weights"), value.shape, batched=False)
        return super().constant(value)


def shape_rule(layer: proto.LayerParameter) -> Translation | None:
    return translation_of(layer) or SCORES.get(layer.type) or _ONLY_SHAPES.get(layer.type)


def work_out(
    rule: Translation,
    graph: Graph,
    layer: proto.LayerParameter,
    net: Sequence[proto.LayerParameter],
    weights: Weights,
) -> Outcome:
    """The layer's bottoms are among the graph's blobs. A FormatError holds the cause alone."""
    step = _ShapeStep(graph, layer, net, weights)
    bottoms = list(step.bottoms)
    tops = rule(step)
    shapes = list(step.weight_shapes)
    return Outcome(tops, shapes, _multiply_adds(layer, bottoms, tops, shapes))


def _multiply_adds(
    layer: proto.LayerParameter, bottoms: list[Tensor], tops: list[Tensor], weights: list[Dims]
) -> int:
    """The cost of convolutions and matrix products, as in papers: each weight once a position."""
    matrices = sum(math.prod(shape) for shape in weights if len(shape) > 1)
    if layer.type in ("InnerProduct", "LSTM", "RNN"):
        return matrices * math.prod(tops[0].shape[:-1])
    if layer.HasField("convolution_param") and matrices:
        images = bottoms if layer.type == "Deconvolution" else tops
        return matrices * sum(math.prod(image.shape) // image.shape[1] for image in images)
    return 0


def _made(step: OnnxStep, shape: Dims) -> list[Tensor]:
    check_size(shape)
    return [Tensor(step.graph.new_name(step.layer.name), shape)]


def _classifier_loss(step: OnnxStep) -> list[Tensor]:
    """HingeLoss and MultinomialLogisticLoss take one label an image."""
    scores, labels = step.take(2)
    is_short = math.prod(labels.shape) < scores.shape[step.axis(0)]
    if is_short or (step.layer.type != "HingeLoss" and math.prod(labels.shape[1:]) > 1):
        raise FormatError(f"it takes one label for each image, not {shape_text(labels.shape)}")
    return _made(step, ())


def _infogain_loss(step: OnnxStep) -> list[Tensor]:
    if len(step.bottoms) not in (2, 3):
        raise FormatError(f"it takes two or three bottoms, not {len(step.bottoms)}")
    scores, labels = (bottom.shape for bottom in step.bottoms[:2])
    classes = scores[step.axis(step.layer.infogain_loss_param.axis)]
    if math.prod(labels) * classes != math.prod(scores):
        raise FormatError(f"{shape_text(labels)} labels do not fit {shape_text(scores)} scores")
    return [*_made(step, ()), *_made(step, scores)][: len(step.layer.top)]


def _contrastive_loss(step: OnnxStep) -> list[Tensor]:
    first, second, same = (math.prod(bottom.shape) for bottom in step.take(3))
    shape = step.bottoms[0].shape
    if first != second or same != shape[0] or math.prod(shape[2:]) > 1:
        found = ", ".join(shape_text(bottom.shape) for bottom in step.bottoms)
        raise FormatError(f"it takes two bottoms of N×C and one of N labels, not {found}")
    return _made(step, ())


def _embed(step: OnnxStep) -> list[Tensor]:
    settings = step.layer.embed_param
    bias = [(settings.num_output,)] if settings.bias_term else []
    step.weights((settings.input_dim, settings.num_output), *bias)
    return _made(step, (*step.bottom.shape, settings.num_output))


def _spatial_pyramid(step: OnnxStep) -> list[Tensor]:
    levels, shape = min(step.layer.spp_param.pyramid_height, 32), step.bottom.shape
    if len(shape) != 4:
        raise FormatError(f"its input is {shape_text(shape)}, not N×C×H×W")
    if levels == 1:
        return _made(step, (*shape[:2], 1, 1))
    return _made(step, (shape[0], shape[1] * sum(4**level for level in range(levels))))


# Layers of Caffe that we cannot run, but whose shapes are simple.
_ONLY_SHAPES: dict[str, Translation] = {
    "ContrastiveLoss": _contrastive_loss,
    "Embed": _embed,
    "HDF5Output": lambda step: [],
    "HingeLoss": _classifier_loss,
    "InfogainLoss": _infogain_loss,
    "MultinomialLogisticLoss": _classifier_loss,
    "SPP": _spatial_pyramid,
}
