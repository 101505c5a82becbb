"""From a prototxt and a caffemodel to a PyTorch module."""

import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch

from caffetools._base.types import StrPath
from caffetools._base.wording import first_few, log
from caffetools._nets.blob_names import find_blob
from caffetools._nets.graph import Dims, Graph
from caffetools._nets.model import Model
from caffetools._nets.pytorch.blueprint import Blueprint, draw_blueprint
from caffetools._nets.pytorch.calls import needed_for
from caffetools._nets.pytorch.net import CaffeNet, blob_names
from caffetools._nets.pytorch.saving import SavedNet, plan_layers
from caffetools._nets.pytorch.state import Sharing, add_modules, find_sharing
from caffetools._nets.pytorch.train_phase import (
    add_training_dropouts,
    find_twins,
    read_training_layers,
)
from caffetools._nets.pytorch.translate import DETECTORS
from caffetools.errors import FormatError, OptionError


class Converted(NamedTuple):
    net: CaffeNet
    blueprint: Blueprint
    sharing: Sharing
    graph: Graph  # for the shapes
    stops_before: list[str]  # a detector's last layers


def convert(
    model_def: StrPath,
    weights: StrPath | None,
    outputs: str | Iterable[str] | None,
    images_dim: Dims | None,
    *,
    allow_unset: bool,
) -> Converted:
    """With `allow_unset`, fillers stand in for the layers that the caffemodel lacks."""
    model = Model(model_def, weights)
    model.plain = True
    model.weights.seed = int(torch.randint(2**31, (), device="cpu"))  # torch.manual_seed repeats it
    model.replaced["Dropout"] = lambda step: [step.bottom]  # also one that drops in every phase
    training = read_training_layers(model.path)
    add_training_dropouts(model.net, training)
    _hand_on_shared_weights(model)
    graph = model.graph(model.shapes_for(images_dim), allow_unset=True)
    whole = draw_blueprint(model, graph, find_twins(model.net.layers, training))
    if outputs is None:
        wanted, stops_before = _before_detectors(model, whole)
    else:
        wanted, stops_before = [find_blob(model, graph, name) for name in blob_names(outputs)], []
    blueprint = whole.leading_to(wanted).with_relus_in_place()
    _check_complete(model, blueprint, wanted)
    _check_weights(model, blueprint, weights is not None, allow_unset)

    sharing = find_sharing(blueprint)
    layers = [*model.net.sources, *model.net.layers, *training]
    saved_layers = plan_layers(layers, model.weights.stored, blueprint, sharing)
    saved = SavedNet(model.net.name, os.path.abspath(model_def), saved_layers)
    net = CaffeNet(blueprint.calls, blueprint.inputs, blob_names(wanted), saved)
    add_modules(net, blueprint, sharing)
    return Converted(net.eval(), blueprint, sharing, graph, stops_before)


def _hand_on_shared_weights(model: Model) -> None:
    """A siamese net can start from the caffemodel of one of its halves."""
    stored = model.weights.stored
    by_names = {}
    for layer in model.net.layers:
        names = tuple(spec.name for spec in layer.param)
        if names and all(names) and len(stored.get(layer.name, ())) == len(names):
            by_names[names] = stored[layer.name]
    for layer in model.net.layers:
        names = tuple(spec.name for spec in layer.param)
        if names in by_names:
            stored.setdefault(layer.name, by_names[names])


def _before_detectors(model: Model, whole: Blueprint) -> tuple[list[str], list[str]]:
    """The net's outputs, with the bottoms of a detector's last layer in place of its result."""
    outputs, stops = [], []
    for blob in model.net.outputs:
        missing = needed_for([blob], whole.calls)[1]
        last = [
            layer
            for layer in model.net.layers
            if layer.type in DETECTORS and missing.intersection(layer.top)
        ]
        outputs += [bottom for layer in last for bottom in layer.bottom] or [blob]
        stops += [layer.name for layer in last]
    if stops:
        log.warning(
            "The module stops before %s, which has no gradient, and returns %s.",
            first_few([f"'{name}'" for name in stops]),
            ", ".join(outputs),
        )
    return outputs, stops


def _check_complete(model: Model, blueprint: Blueprint, outputs: Sequence[str]) -> None:
    missing = needed_for(outputs, blueprint.calls)[1] - set(blueprint.inputs)
    for layer in model.net.layers:
        if missing.intersection(layer.top):
            raise OptionError(
                f"{model.path}: the module stops before the {layer.type} layer '{layer.name}', "
                "which has no gradient. Choose outputs that come before it."
            )


def _check_weights(model: Model, blueprint: Blueprint, is_trained: bool, allow_unset: bool) -> None:
    learning = {each.layer.name: each for each in blueprint.members.values() if each.blobs}
    unset = [name for name in learning if name in model.weights.unset]
    if not is_trained:
        blank = [
            f"'{name}'"
            for name in unset
            if learning[name].blobs[0].ndim > 1 and not learning[name].blobs[0].any()
        ]
        if blank:
            log.warning(
                "The weights of %s are all 0, since %s gives no weight_filler. Load or initialise "
                "them before training.",
                first_few(blank),
                model.path,
            )
    elif unset and allow_unset and len(unset) < len(learning):
        log.warning(
            "%s has no weights for %s, so fillers stand in, as when Caffe fine-tunes.",
            model.weights.origin,
            first_few([f"'{name}'" for name in unset]),
        )
    else:
        try:
            model.weights.check_set(unset)
        except FormatError as error:
            raise FormatError(f"{model.path}: {error}.") from None
