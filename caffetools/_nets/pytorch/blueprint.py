"""What a net is in PyTorch: its modules, their calls, and the weights that they share or freeze."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence

from torch import nn

from caffetools import proto
from caffetools._base.types import Array
from caffetools._nets.graph import Graph, LayerView
from caffetools._nets.layers.windows import pooling_as_in_darknet
from caffetools._nets.model import Model
from caffetools._nets.pytorch.calls import Call, count_readers, needed_for
from caffetools._nets.pytorch.modules.arithmetic import Bias, Scale, Sum
from caffetools._nets.pytorch.modules.normalising import AffineBatchNorm, BatchNorm
from caffetools._nets.pytorch.names import python_names
from caffetools._nets.pytorch.part import ModulePart
from caffetools._nets.pytorch.translate import part_for
from caffetools.errors import FormatError

_OWN_ATTRIBUTES = ("inputs", "outputs")
# No gradient is computed from the results of these, so a ReLU may overwrite them.
_MAY_BE_OVERWRITTEN = (nn.Conv2d, nn.Linear, BatchNorm, AffineBatchNorm, Scale, Bias, Sum)


@dataclasses.dataclass
class LayerMember:
    """A layer that has a module."""

    layer: proto.LayerParameter
    part: ModulePart
    blobs: list[Array]
    specs: Sequence[proto.ParamSpec]  # of the blobs in training, as far as the prototxt gives them


@dataclasses.dataclass
class Blueprint:
    members: dict[str, LayerMember]  # by their names in Python
    calls: list[Call]
    inputs: list[str]

    def leading_to(self, outputs: Iterable[str]) -> "Blueprint":
        """Without what these blobs do not need: DistributedDataParallel refuses idle weights."""
        calls, needed = needed_for(list(outputs), self.calls)
        members = {call.module: self.members[call.module] for call in calls}
        return Blueprint(members, calls, [blob for blob in self.inputs if blob in needed])

    def with_relus_in_place(self) -> "Blueprint":
        """A copy whose ReLUs work in place where the prototxt's do, and gradients allow it."""
        members, readers = dict(self.members), count_readers(self.calls)
        free: set[str] = set()  # blobs whose present value only one call reads
        for call, count in zip(self.calls, readers, strict=True):
            member = members[call.module]
            is_in_place = call.bottoms == call.tops and not call.detached
            if is_in_place and call.tops[0] in free and _can_overwrite(member.part):
                part = dataclasses.replace(member.part, options={"inplace": True})
                members[call.module] = dataclasses.replace(member, part=part)
            free.difference_update(call.tops)
            if count == 1 and member.part.kind in _MAY_BE_OVERWRITTEN:
                free.add(call.tops[0])
        return dataclasses.replace(self, members=members)


def _can_overwrite(part: ModulePart) -> bool:
    return part.kind is nn.ReLU or (part.kind is nn.LeakyReLU and part.arguments[0] > 0)


def draw_blueprint(
    model: Model, graph: Graph, in_training: Mapping[int, proto.LayerParameter]
) -> Blueprint:
    """`graph` gives the shapes and weights. `in_training` has the layers that differ in TRAIN."""
    layers, blobs = model.net.layers, dict(graph.inputs)
    as_in_darknet = model.replaced.get("Pooling") is pooling_as_in_darknet
    blueprint = Blueprint({}, [], list(graph.inputs))
    names = _module_names(layers)
    for number, tops in graph.tops.items():
        layer, trained = layers[number], in_training.get(number, layers[number])
        bottoms = [blobs[name] for name in layer.bottom]
        views = [LayerView(each, layers, bottoms, model.weights) for each in (layer, trained)]
        try:
            part = part_for(views[0], views[1], as_in_darknet)
        except FormatError as error:
            raise FormatError(
                f"{model.path}: the {layer.type} layer '{layer.name}' cannot run: {error}."
            ) from None
        blobs.update(zip(layer.top, tops, strict=True))
        if part is not None:
            weights = graph.parameters[layer.name] if part.slots else []
            blueprint.members[names[number]] = LayerMember(layer, part, weights, trained.param)
            blueprint.calls += _calls(blueprint, number, names[number], trained.propagate_down)
    return blueprint


def _module_names(layers: Sequence[proto.LayerParameter]) -> list[str]:
    taken = [*dir(nn.Module()), *_OWN_ATTRIBUTES]
    return python_names([layer.name for layer in layers], taken, "layer")


def _calls(blueprint: Blueprint, number: int, name: str, propagates: Sequence[bool]) -> list[Call]:
    layer, part = blueprint.members[name].layer, blueprint.members[name].part
    bottoms, tops = tuple(layer.bottom[: part.inputs]), tuple(layer.top)
    detached = tuple(place for place, goes in enumerate(propagates[: len(bottoms)]) if not goes)
    if not part.is_per_top:
        follows = _batch_norm_before(blueprint, part)
        return [Call(number, name, bottoms, tops, part.flattens_from, detached, follows)]
    calls = []
    for index, top in enumerate(tops):
        place = index % len(bottoms)  # a Split has one bottom for all
        stops = (0,) if place in detached else ()
        calls.append(Call(number, name, (bottoms[place],), (top,), detached=stops))
    return calls


def _batch_norm_before(blueprint: Blueprint, part: ModulePart) -> str | None:
    """For a Scale that learns a factor for each channel, the BatchNorm just before it."""
    if part.kind is not Scale or not blueprint.calls:
        return None
    if len(part.arguments[0]) != 1 or part.options.keys() - {"bias"}:
        return None
    before = blueprint.calls[-1].module
    return before if blueprint.members[before].part.kind is BatchNorm else None
