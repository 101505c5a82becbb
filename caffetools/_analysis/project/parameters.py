"""Weights that pass between layers: from a caffemodel, from training to test, or under one name."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from caffetools._analysis.project.building import BuiltLayer, BuiltNet
from caffetools._analysis.project.definitions import CAFFES_TYPES
from caffetools._analysis.project.findings import Findings
from caffetools._analysis.project.layer_rules import starts_at_zero
from caffetools._analysis.project.report import Status
from caffetools._analysis.project.solver import is_loss
from caffetools._base.wording import first_few, shape_text
from caffetools._nets.caffemodel import StoredLayer
from caffetools._nets.graph import Dims
from caffetools._nets.weights import shapes_text


class Caffemodel(NamedTuple):
    path: str
    layers: list[StoredLayer]


def _by_name(net: BuiltNet) -> dict[str, int]:
    """Caffe copies to the first layer that has a name."""
    numbers: dict[str, int] = {}
    for number, built in enumerate(net.layers):
        numbers.setdefault(built.layer.name, number)
    return numbers


def load(net: BuiltNet, models: Sequence[Caffemodel], findings: Findings) -> dict[int, Status]:
    """What becomes of each layer that has weights, by its number."""
    statuses: dict[int, Status] = {n: "filler" for n, x in enumerate(net.layers) if x.weights}
    numbers = _by_name(net)
    for path, layers in models:
        for stored in layers:
            if stored.name not in numbers:
                continue
            built = net.layers[numbers[stored.name]]
            shapes = [blob.shape for blob in stored.blobs]
            if built.weights is None:
                status: Status = "unchecked"
            elif _fit(built, shapes):
                status = "loaded"
            else:
                status = "other shape"
                text = (
                    f"it needs weights of {shapes_text(built.weights)}, but {path} has "
                    f"{shapes_text(shapes)}. To train it anew, rename the layer. Otherwise its "
                    "settings or its input's size differ from those that were trained."
                )
                findings.fail("weight_shapes", built.place, text)
            if shapes or built.weights:
                statuses[numbers[stored.name]] = status
    return statuses


def _fit(built: BuiltLayer, shapes: list[Dims]) -> bool:
    needed = built.weights or []
    if len(needed) != len(shapes):
        return False
    for wanted, found in zip(needed, shapes, strict=True):
        padded = (1,) * (4 - len(wanted)) + wanted  # as old files have every shape
        is_loose = built.layer.type not in CAFFES_TYPES or math.prod(wanted) == 1
        if found not in (wanted, padded) and not (
            is_loose and math.prod(found) == math.prod(wanted)
        ):
            return False
    return True


def check_values(model: Caffemodel, findings: Findings) -> None:
    broken = [
        f"'{layer.name}'"
        for layer in model.layers
        if not all(np.isfinite(blob).all() for blob in layer.blobs)
    ]
    if broken:
        text = f"{first_few(broken)}: weights of NaN or infinity. Use an earlier snapshot."
        findings.note("non_finite_weights", model.path, text)


def check_loaded(
    net: BuiltNet, models: Sequence[Caffemodel], statuses: dict[int, Status], findings: Findings
) -> None:
    """In fine-tuning, some layers are meant to start from their fillers. In prediction, none."""
    file, paths = net.phase.definition.file, ", ".join(model.path for model in models)
    unset = [net.layers[number].layer for number, status in statuses.items() if status == "filler"]
    if unset and len(unset) == len(statuses):
        text = f"no layer has a name that {paths} has, so nothing is loaded. Is it this net's?"
        findings.note("unloaded_weights", file, text)
        return
    names = [
        f"'{layer.name}'"
        for layer in unset
        if not layer.blobs and layer.convolution_param.weight_filler.type != "bilinear"
    ]
    if names and not any(is_loss(built.layer) for built in net.layers):
        text = (
            f"{paths} has no weights for {first_few(names)}, so the net predicts with what fillers "
            "give. Name each layer as it was named in training."
        )
        findings.note("unloaded_weights", file, text)


def check_start(net: BuiltNet, statuses: dict[int, Status], findings: Findings) -> None:
    """Units that all start at 0 stay alike. That does no harm only in the last layer."""
    read_on: set[str] = set()  # the blobs that lead to later weights
    zeros = []
    for number, built in reversed(list(enumerate(net.layers))):
        layer = built.layer
        is_hidden = bool(read_on.intersection(layer.top))
        if is_hidden and starts_at_zero(layer) and statuses.get(number, "filler") == "filler":
            zeros.append(f"'{layer.name}'")
        if is_hidden or layer.type in ("Convolution", "Deconvolution", "InnerProduct"):
            read_on.update(layer.bottom)
    if zeros:
        text = (
            f"the weights of {first_few(zeros[::-1])} start as zeros, from which they cannot "
            'learn. Add `weight_filler { type: "xavier" }`, or start from --weights.'
        )
        findings.note("zero_weights", net.phase.definition.file, text)


def check_handover(
    training: BuiltNet, test: BuiltNet, statuses: dict[int, Status], findings: Findings
) -> None:
    """Before each test, every training layer gives its weights to the test layer of its name."""
    numbers, trained = _by_name(test), set()
    for source in training.layers:
        if source.layer.name not in numbers:
            continue
        target = test.layers[numbers[source.layer.name]]
        trained.add(numbers[source.layer.name])
        if None not in (source.weights, target.weights) and source.weights != target.weights:
            text = (
                f"it has weights of {shapes_text(source.weights or [])} in training, but of "
                f"{shapes_text(target.weights or [])} in the test net. Give both phases images of "
                "one shape and the layer the same settings, and each layer a name of its own."
            )
            findings.fail("test_weights", source.place, text)
    shared = {name for n in trained for name, _, _ in _named_blobs(test.layers[n])}
    for number, built in enumerate(test.layers):
        is_given = number in trained or statuses.get(number) == "loaded"
        is_shared = bool(shared.intersection(name for name, _, _ in _named_blobs(built)))
        if built.weights and not is_given and not is_shared:
            text = (
                "in the test net it keeps its fillers' weights, since no training layer hands it "
                "any. Give it the name of its counterpart, which no other layer may have."
            )
            findings.note("untrained_layers", built.place, text)


def _named_blobs(built: BuiltLayer) -> Iterator[tuple[str, Dims, int]]:
    for index, (spec, shape) in enumerate(
        zip(built.layer.param, built.weights or (), strict=False)
    ):
        if spec.name:
            yield spec.name, shape, index


def check_sharing(net: BuiltNet, findings: Findings) -> None:
    owners: dict[str, tuple[BuiltLayer, Dims, int]] = {}
    for built in net.layers:
        for name, shape, index in _named_blobs(built):
            owner, owners_shape, owners_index = owners.setdefault(name, (built, shape, index))
            spec, owners_spec = built.layer.param[index], owner.layer.param[owners_index]
            shares = f"it shares the weights '{name}' with the layer '{owner.layer.name}'"
            is_permitted = spec.share_mode == spec.PERMISSIVE
            if shape != owners_shape and not (
                is_permitted and math.prod(shape) == math.prod(owners_shape)
            ):
                text = (
                    f"{shares}, but needs {shape_text(shape)} where that has "
                    f"{shape_text(owners_shape)}. Give them other names, or the same settings."
                )
                findings.fail("shared_weights", built.place, text)
            for field in ("lr_mult", "decay_mult"):
                are_stated = spec.HasField(field) and owners_spec.HasField(field)
                if are_stated and getattr(spec, field) != getattr(owners_spec, field):
                    text = f"{shares}, but has another {field}. Make them equal."
                    findings.fail("shared_weights", built.place, text)


def count_parameters(net: BuiltNet) -> int:
    """Shared weights count once."""
    total, seen = 0, set()
    for built in net.layers:
        total += sum(map(math.prod, built.weights or ()))
        for name, shape, _ in _named_blobs(built):
            total -= math.prod(shape) if name in seen else 0
            seen.add(name)
    return total
