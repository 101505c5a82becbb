"""The part of a net that predicts: its TEST phase, without what only training needs."""

import dataclasses
from collections.abc import Sequence

from caffetools import proto
from caffetools._nets.definition import read_net, unsupported
from caffetools._nets.graph import Dims
from caffetools._nets.phases import image_layer, is_included
from caffetools._nets.translate import TRANSLATIONS
from caffetools._types import StrPath
from caffetools.errors import FormatError

_DATA = ("Data", "ImageData", "MemoryData", "WindowData", "HDF5Data")
# What turns the first bottom of a loss into the prediction that it was trained to give.
_LOSSES = {
    "SoftmaxWithLoss": "Softmax",
    "SigmoidCrossEntropyLoss": "Sigmoid",
    "InfogainLoss": "Softmax",
    "MultinomialLogisticLoss": None,
    "EuclideanLoss": None,
    "HingeLoss": None,
    "ContrastiveLoss": None,
}
_KNOWN_TYPES = {*TRANSLATIONS, *_DATA, *_LOSSES, "Input", "Accuracy", "Silence"}


@dataclasses.dataclass
class DeployNet:
    name: str
    inputs: dict[str, Dims | None]  # None where the prototxt leaves the shape to the data
    layers: list[proto.LayerParameter]
    outputs: list[str]
    data_layer: proto.LayerParameter | None


def read_deploy_net(path: StrPath) -> DeployNet:
    net = read_net(path, _KNOWN_TYPES)
    net.state.phase = proto.TEST
    try:
        layers = [layer for layer in net.layer if is_included(layer, net.state)]
    except FormatError as error:
        raise FormatError(f"{path}: {error}") from None
    inputs = _declared_inputs(layers, path)
    sources = [] if inputs else [layer for layer in net.layer if layer.type in _DATA and layer.top]
    readers = [(layer.type, layer.bottom[0]) for layer in layers if layer.bottom]
    labels = {top for layer in net.layer if layer.type in _DATA for top in layer.top}
    training = proto.NetState(phase=proto.TRAIN)  # some nets have a data layer for that alone
    data_layer = image_layer(sources, readers, net.state) or image_layer(sources, readers, training)
    data_layer = data_layer or next(reversed(sources), None)
    if data_layer:
        inputs[data_layer.top[0]] = None
    if not inputs:
        raise FormatError(f"{path} has no input: no `input` field, Input layer or data layer.")
    labels -= set(inputs)
    computing = []
    for layer in layers:
        if labels.intersection(layer.bottom[:1]):
            labels.update(layer.top)
        elif layer.type in TRANSLATIONS:
            computing.append(layer)
        elif layer.type not in _KNOWN_TYPES:
            raise unsupported(layer, path)
    deploy = DeployNet(net.name, inputs, computing, [], data_layer)
    losses = [layer for layer in (net.layer if data_layer else layers) if layer.type in _LOSSES]
    deploy.outputs = _replace_losses(deploy, losses) or _loose_ends(deploy, layers)
    if not deploy.layers or not deploy.outputs:
        raise FormatError(f"{path} has no layer that computes an output in the TEST phase.")
    return deploy


def _declared_inputs(
    layers: Sequence[proto.LayerParameter], path: StrPath
) -> dict[str, Dims | None]:
    inputs: dict[str, Dims | None] = {}
    for layer in layers:
        if layer.type == "Input":
            shapes: list[Dims | None] = [tuple(shape.dim) for shape in layer.input_param.shape]
            if len(shapes) <= 1:
                shapes = (shapes or [None]) * len(layer.top)
            if len(shapes) != len(layer.top) or "" in layer.top:
                raise FormatError(f"{path} must give each input a name and one shape.")
            inputs.update(zip(layer.top, shapes, strict=True))
    return inputs


def _replace_losses(net: DeployNet, losses: Sequence[proto.LayerParameter]) -> list[str]:
    """Add the predictions behind the losses. The last comes first: earlier ones are auxiliary."""
    blobs = {top for layer in net.layers for top in layer.top}
    outputs = []
    for loss in reversed(losses):
        if not loss.bottom or loss.bottom[0] not in blobs:
            continue
        scores, kind = loss.bottom[0], _LOSSES[loss.type]
        present = (layer for layer in net.layers if (layer.type, layer.bottom) == (kind, [scores]))
        if kind is None:
            outputs.append(scores)
        elif (layer := next(present, None)) and layer.top:
            outputs.append(layer.top[0])
        else:
            top = f"{scores}/prob" if outputs or "prob" in blobs else "prob"
            settings = {"bottom": [scores], "top": [top], "softmax_param": loss.softmax_param}
            net.layers.append(proto.LayerParameter(name=top, type=kind, **settings))
            outputs.append(top)
    return list(dict.fromkeys(outputs))


def _loose_ends(net: DeployNet, layers: Sequence[proto.LayerParameter]) -> list[str]:
    """The blobs that no layer reads, in Caffe's order."""
    ends: set[str] = set()
    for layer in net.layers:
        ends = ends.difference(layer.bottom).union(layer.top)
    silenced = (layer.bottom for layer in layers if layer.type == "Silence")
    return sorted(ends.difference(*silenced))
