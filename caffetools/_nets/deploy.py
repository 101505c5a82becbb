"""The part of a net that predicts: its TEST phase, without what only training needs."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import TypeAlias

from caffetools import proto
from caffetools._base.types import StrPath
from caffetools._base.wording import first_few
from caffetools._nets.dummy_data import DummyBlob, dummy_blobs
from caffetools._nets.graph import Dims
from caffetools._nets.phases import image_layer, is_included
from caffetools._nets.prototxt import Unknown, read_net
from caffetools._nets.translate import SCORES, translation_of
from caffetools.errors import FormatError

_DATA = ("Data", "ImageData", "MemoryData", "WindowData", "HDF5Data", "AnnotatedData")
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
JUDGES = {*_LOSSES, "Accuracy", "MultiBoxLoss", "DetectionEvaluate"}  # no part of a prediction
_NOT_COMPUTING = {*_DATA, *JUDGES, "Input", "DummyData"}
# What SSD's data layer draws at random for training, which no prediction includes.
_SSD_AUGMENTATION = ("annotated_data_param", "distort_param", "expand_param", "emit_constraint")

Layer: TypeAlias = proto.LayerParameter


@dataclasses.dataclass
class DeployNet:
    name: str
    inputs: dict[str, Dims | None]  # None where the prototxt leaves the shape to the data
    layers: list[Layer]
    outputs: list[str]
    data_layer: Layer | None  # the one that gives the images
    sources: list[Layer]  # the Input and data layers
    is_fed: bool = False  # whether all sources are data layers that can be read
    scores: list[str] = dataclasses.field(default_factory=list)  # a fed net's outputs in Caffe
    filler_options: dict[str, str] = dataclasses.field(default_factory=dict)  # unknown, by layer
    dummy_layers: list[Layer] = dataclasses.field(default_factory=list)
    dummies: dict[str, DummyBlob] = dataclasses.field(default_factory=dict)  # among the inputs
    judges: list[Layer] = dataclasses.field(default_factory=list)  # the losses and accuracies


def read_deploy_net(
    path: StrPath,
    state: proto.NetState | None = None,
    can_feed: Callable[[Layer], bool] | None = None,
) -> DeployNet:
    """If `can_feed` holds for every data layer, the net keeps its labels and what reads them."""
    net, unknown = read_net(path)
    net.state.phase = proto.TEST
    net.state.MergeFrom(state or proto.NetState())
    try:
        layers = [layer for layer in net.layer if is_included(layer, net.state)]
    except FormatError as error:
        raise FormatError(f"{path}: {error}") from None
    inputs = _declared_inputs(layers, path)
    sources = [layer for layer in layers if layer.type == "Input"]
    dummy_layers = [layer for layer in layers if layer.type == "DummyData"]
    dummies = dummy_blobs(dummy_layers, path)
    data_layer = None if inputs else _image_layer(net, layers)
    if data_layer and data_layer.top[0] in dummies:  # it belongs to the other phase
        data_layer = None
    is_fed = False
    if data_layer:
        feeding = [layer for layer in layers if layer.type in _DATA and layer.top]
        is_fed = bool(can_feed and feeding and all(map(can_feed, feeding)))
        sources = feeding if is_fed else [data_layer]
        inputs[data_layer.top[0]] = None
    has_labels = is_fed or bool(can_feed and dummies and not data_layer)
    labels = {top for layer in net.layer if layer.type in _DATA for top in layer.top}
    labels -= {*inputs, *dummies}
    computing = _without(set() if is_fed else labels, layers)
    kept = [
        layer
        for layer in computing
        if layer.type not in _NOT_COMPUTING or (has_labels and layer.type in SCORES and layer.top)
    ]
    filler_options = _take_filler_options(unknown)
    _drop_ssd_augmentation(unknown, sources)
    _refuse_what_is_lacking([*sources, *dummy_layers, *kept], unknown, path)
    if not has_labels:  # a dummy label would be an input that nothing reads
        read = {blob for layer in kept for blob in layer.bottom}
        dummies = {top: dummy for top, dummy in dummies.items() if top in read}
    inputs.update((top, dummy.shape) for top, dummy in dummies.items())
    if not inputs:
        raise FormatError(f"{path} has no input: no `input` field, Input layer or data layer.")
    deploy = DeployNet(net.name, inputs, kept, [], data_layer, sources, is_fed)
    deploy.filler_options = filler_options
    deploy.judges = [layer for layer in layers if layer.type in JUDGES]
    deploy.dummy_layers, deploy.dummies = dummy_layers, dummies
    if has_labels:
        deploy.scores = _loose_ends([*sources, *dummy_layers, *kept])
    losses = [layer for layer in (net.layer if data_layer else layers) if layer.type in _LOSSES]
    predicting = [layer for layer in _without(labels, kept) if layer.type not in SCORES]
    heard = [layer for layer in predicting if layer.type != "Silence"]
    deploy.outputs = (
        _replace_losses(deploy, losses) or _loose_ends(predicting) or _loose_ends(heard)
    )
    if not deploy.outputs and not has_labels:
        raise FormatError(f"{path} has no layer that computes an output in the TEST phase.")
    return deploy


def _image_layer(net: proto.NetParameter, layers: Sequence[Layer]) -> Layer | None:
    sources = [layer for layer in net.layer if layer.type in _DATA and layer.top]
    readers = [(layer.type, layer.bottom[0]) for layer in layers if layer.bottom]
    training = proto.NetState(phase=proto.TRAIN)  # some nets have a data layer for that alone
    found = image_layer(sources, readers, net.state) or image_layer(sources, readers, training)
    return found or next(reversed(sources), None)


def _without(labels: set[str], layers: Sequence[Layer]) -> list[Layer]:
    """The layers that do not work on the labels."""
    labels, kept = set(labels), []
    for layer in layers:
        if layer.type == "Silence":
            heard = [blob for blob in layer.bottom if blob not in labels]
            kept.append(Layer(name=layer.name, type=layer.type, bottom=heard))
        elif labels.intersection(layer.bottom[:1]):
            labels.update(layer.top)
        else:
            kept.append(layer)
    return kept


def _take_filler_options(unknown: Unknown) -> dict[str, str]:
    """Remove the options of fillers, which change nothing in a layer that has weights."""
    taken = {}
    for layer, options in unknown.items():
        for dotted_name in list(options):
            if any(part.endswith("filler") for part in dotted_name.split(".")):
                del options[dotted_name]
                taken[layer] = dotted_name.partition(".")[2] or dotted_name
    return taken


def _drop_ssd_augmentation(unknown: Unknown, sources: Sequence[Layer]) -> None:
    for layer in sources:
        options = unknown.get(layer.name, {}) if layer.type == "AnnotatedData" else {}
        for dotted_name in list(options):
            if any(part in _SSD_AUGMENTATION for part in dotted_name.split(".")):
                del options[dotted_name]


def _refuse_what_is_lacking(layers: Sequence[Layer], unknown: Unknown, path: StrPath) -> None:
    """One message for all, on one line, since the commands escape line breaks."""
    types: dict[str, list[str]] = {}
    options = {name: [(line, "the net")] for name, line in unknown.get("", {}).items()}
    for layer in layers:
        if layer.type in _NOT_COMPUTING or translation_of(layer):
            for name, line in unknown.get(layer.name, {}).items():
                options.setdefault(name, []).append((line, f"'{layer.name}'"))
        else:
            script = f" {layer.python_param.module}.{layer.python_param.layer}"
            kind = f"'{layer.type}'{script if layer.type == 'Python' else ''}"
            types.setdefault(kind, []).append(f"'{layer.name}'")
    causes: list[tuple[int, str]] = []  # with its line, or 0
    for kind, owners in types.items():
        noun, verb = ("layer", "is") if len(owners) == 1 else ("layers", "are")
        subject = f"{noun} {first_few(owners)} {verb}"
        causes.append((0, f"the {subject} of the type {kind}, which is not supported"))
    for dotted_name, uses in options.items():
        block, _, name = dotted_name.rpartition(".")
        option = f"an option of {first_few([owner for _, owner in uses])}"
        reason = f'{block or "our schema"} has no field named "{name}"'
        causes.append((uses[0][0], f"{option} is not supported: {reason}"))
    if causes:
        (line, first), *others = causes
        rest = "".join(f"; on line {at}, {cause}" if at else f"; {cause}" for at, cause in others)
        place = f"{path}:{line}" if line else path
        raise FormatError(f"{place}: {first}{rest}.")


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


def _loose_ends(layers: Sequence[Layer]) -> list[str]:
    """The blobs that no layer reads, in Caffe's order."""
    ends: set[str] = set()
    for layer in layers:
        ends.difference_update(layer.bottom)
        ends.update(layer.top)
    return sorted(ends)
