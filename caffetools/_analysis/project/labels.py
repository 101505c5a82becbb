"""Following labels from the data layers to the losses, which index their arrays by them."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from caffetools import proto
from caffetools._analysis.contents import IGNORED
from caffetools._analysis.findings import histogram, label_problems
from caffetools._analysis.project.building import BuiltLayer, BuiltNet
from caffetools._analysis.project.feed import Feed
from caffetools._analysis.project.findings import Findings
from caffetools._base.types import Array
from caffetools._base.wording import first_few

_ALL_CHANNELS = range(2**31)
_KEEP_VALUES = ("Split", "Reshape", "Flatten", "Permute", "Crop", "Tile", "Slice", "Concat")
_KEEP_CHANNELS = ("ReLU", "Dropout", "BatchNorm", "Scale", "Softmax", "Pooling", "Eltwise", "Split")
_TAKE_CLASSES = (
    "SoftmaxWithLoss",
    "Accuracy",
    "InfogainLoss",
    "HingeLoss",
    "MultinomialLogisticLoss",
)
_TAKE_TARGETS = (*_TAKE_CLASSES, "EuclideanLoss", "SigmoidCrossEntropyLoss")


class Origin(NamedTuple):
    """Some channels of a data layer's top."""

    feed: Feed
    top: str
    channels: range = _ALL_CHANNELS


class Flow(NamedTuple):
    """Where a blob comes from."""

    origins: list[Origin]  # all that it depends on
    is_unchanged: bool  # whether it holds just their values
    channels: int | None = None  # by the last num_output, which also holds past an unknown layer


class ScoringLayer(NamedTuple):
    """A loss or an Accuracy layer, with its two bottoms."""

    built: BuiltLayer
    scores: Flow
    targets: Flow

    @property
    def takes_classes(self) -> bool:
        return self.built.layer.type in _TAKE_CLASSES


def scorings(net: BuiltNet) -> list[ScoringLayer]:
    flows: dict[str, Flow] = {}
    found = []
    for built in net.layers:
        layer = built.layer
        given = [flows.get(name, Flow([], False)) for name in layer.bottom]
        if layer.type in _TAKE_TARGETS and len(given) >= 2:
            found.append(ScoringLayer(built, given[0], given[1]))
        flows.update(zip(layer.top, _flows_of_tops(built, given), strict=False))
    return found


def _flows_of_tops(built: BuiltLayer, given: list[Flow]) -> Iterator[Flow]:
    layer = built.layer
    if layer.type == "Crop":  # its second bottom gives only a shape
        given = given[:1]
    origins = list(dict.fromkeys(origin for flow in given for origin in flow.origins))
    is_unchanged = layer.type in _KEEP_VALUES and all(flow.is_unchanged for flow in given)
    for index, top in enumerate(layer.top):
        if built.feed:
            yield Flow([Origin(built.feed, top)], True)
        elif layer.type == "Slice" and given and is_unchanged:
            part = _sliced(built, origins, index)
            yield Flow(part or origins, bool(part))
        else:
            yield Flow(origins, is_unchanged, _stated_channels(layer, given))


def _stated_channels(layer: proto.LayerParameter, given: list[Flow]) -> int | None:
    if layer.type in ("Convolution", "Deconvolution") and layer.convolution_param.axis == 1:
        return int(layer.convolution_param.num_output)
    if layer.type == "InnerProduct" and layer.inner_product_param.axis == 1:
        return int(layer.inner_product_param.num_output)
    return given[0].channels if given and layer.type in _KEEP_CHANNELS else None


def _sliced(built: BuiltLayer, origins: list[Origin], index: int) -> list[Origin]:
    """The channels in one top of a Slice, as nets with several labels use it. Else nothing."""
    whole, sizes = built.bottoms[0], [shape[1] for shape in built.tops if shape and shape[1:]]
    if not whole or len(origins) != 1 or len(sizes) != len(built.tops) or sum(sizes) != whole[1]:
        return []
    origin = origins[0]
    fed = origin.feed.shapes.get(origin.top, ())
    if len(fed) < 2 or len(origin.channels[: fed[1]]) != whole[1]:
        return []
    start = sum(sizes[:index])
    return [origin._replace(channels=origin.channels[start : start + sizes[index]])]


def check_labels(net: BuiltNet, findings: Findings) -> None:
    known_values: dict[Origin, Array | None] = {}
    for scoring in scorings(net):
        built, targets = scoring.built, scoring.targets
        if not scoring.takes_classes or not any(o.feed.count for o in targets.origins):
            continue
        if not targets.is_unchanged:
            findings.limit(
                f"{built.place}: its labels are computed, so their range is not checked."
            )
            continue
        for origin in targets.origins:
            if origin not in known_values:
                values = origin.feed.values.get(origin.top)
                known_values[origin] = values(origin.channels) if values else None
            if (distinct := known_values[origin]) is not None:
                _check_range(scoring, origin, distinct, findings)
            elif origin.feed.count:
                findings.limit(f"{built.place}: the labels of {origin.feed.path} are not checked.")
            if net.phase.is_training:
                _check_order(origin, findings)


def check_boxes(net: BuiltNet, findings: Findings) -> None:
    """SSD's loss has a score for each prior box and class, and four numbers for each prior box."""
    for built in net.layers:
        if built.layer.type != "MultiBoxLoss" or len(built.bottoms) != 4:
            continue
        scores, priors = built.bottoms[1:3]
        if not scores or not priors:
            continue
        classes = math.prod(scores[1:]) * 4 // priors[-1]
        for feed in net.feeds:
            if feed.records and built.layer.bottom[3] in feed.layer.top:
                highest = max(feed.records.survey.contents.boxes.classes, default=0)
                if highest >= classes:
                    text = (
                        f"it scores {classes} classes with the background, but {feed.path} has a "
                        f"box of class {highest}. Build the net for num_classes: {highest + 1}"
                    )
                    findings.fail("label_range", built.place, text)


def _classes(scoring: ScoringLayer) -> int | None:
    layer, scores = scoring.built.layer, scoring.built.bottoms[0]
    homes = {"Accuracy": layer.accuracy_param, "InfogainLoss": layer.infogain_loss_param}
    axis = homes.get(layer.type, layer.softmax_param).axis
    is_flat = layer.type in ("HingeLoss", "MultinomialLogisticLoss")
    if scores is None:
        return scoring.scores.channels if axis == 1 and not is_flat else None
    if not -len(scores) <= axis < len(scores):
        return None
    return math.prod(scores[1:]) if is_flat else int(scores[axis])


def _check_range(scoring: ScoringLayer, origin: Origin, values: Array, findings: Findings) -> None:
    built, source, classes = scoring.built, origin.feed.path, _classes(scoring)
    layer = built.layer
    if classes is None:
        return
    labels = np.unique(np.trunc(values))
    if len(labels) < len(values) and np.isfinite(values).all():
        text = (
            f"the labels of {source} are no whole numbers when they arrive, and Caffe cuts them "
            f"down. Remove any scale or mean from the layer '{origin.feed.layer.name}'."
        )
        findings.note("misread_labels", built.place, text)
    home = "accuracy_param" if layer.type == "Accuracy" else "loss_param"
    can_ignore = layer.type not in ("HingeLoss", "MultinomialLogisticLoss")
    if can_ignore and getattr(layer, home).HasField("ignore_label"):
        labels = labels[labels != getattr(layer, home).ignore_label]
    outside = labels[~((labels >= 0) & (labels < classes))].tolist()
    if not outside:
        return
    if can_ignore and outside in ([-1], [IGNORED]):
        remedy = f"If it means no class, add `{home} {{ ignore_label: {outside[0]:.0f} }}`."
    elif outside == [classes] and labels[0] == 1:
        remedy = f"Number the classes from 0, or raise num_output to {classes + 1}."
    elif all(label >= 0 for label in outside):
        remedy = f"Raise num_output to {max(outside) + 1:.0f}, or correct the labels."
    else:
        remedy = "Correct the labels."
    listed = first_few([f"{label:.0f}" for label in outside[:5]], len(outside))
    text = (
        f"'{layer.bottom[0]}' has {classes} outputs, for the labels 0 to {classes - 1}, but "
        f"{source} has the label {listed}. Caffe would read outside its array. {remedy}"
    )
    findings.fail(f"label_range {source}", built.place, text)


def _check_order(origin: Origin, findings: Findings) -> None:
    feed = origin.feed
    labels = feed.labels.get(origin.top)
    if labels is None or not np.isfinite(labels).all():
        return
    labels = labels.astype(np.int64)
    is_mixed = feed.is_shuffled or len(labels) <= feed.batch_size
    remedy = "caffetools copy --shuffle" if feed.layer.type == "Data" else "`shuffle: true`"
    for problem in label_problems(labels, histogram(labels), None if is_mixed else remedy):
        if problem.name in ("sorted_labels", "one_label"):
            findings.note(problem.name, feed.place, f"{feed.path}: {problem.sentence}")
