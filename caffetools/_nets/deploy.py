"""The part of a net that predicts: its TEST phase, without what only training needs."""

import dataclasses
from collections.abc import Sequence

from caffetools import proto
from caffetools._nets.definition import read_net, unsupported
from caffetools._nets.graph import Dims
from caffetools._nets.phases import is_included
from caffetools._nets.translate import TRANSLATIONS
from caffetools._staging import StrPath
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
    # DIGITS chooses its data layers by stage, and some nets have one for TRAIN alone.
    candidates = () if inputs else (*layers, *reversed(net.layer))
    sources = [layer for layer in candidates if layer.type in _DATA and layer.top]
    labels = {top for layer in net.layer if layer.type in _DATA for top in layer.top}
    data_layer = _image_source(sources, layers)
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


def _image_source(
    sources: Sequence[proto.LayerParameter], layers: Sequence[proto.LayerParameter]
) -> proto.LayerParameter | None:
    """Labels may have a data layer of their own, so prefer one that feeds a computing layer."""
    read = [layer.bottom[0] for layer in layers if layer.type in TRANSLATIONS and layer.bottom]
    weighted = [layer.bottom[0] for layer in layers if layer.type == "Convolution" and layer.bottom]
    for wanted in (weighted, read):
        for source in sources:
            if source.top[0] in wanted:
                return source
    return sources[0] if sources else None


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
