"""Turning a module's weights back into the layers of a caffemodel."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from torch import nn

from caffetools import proto
from caffetools._base.types import Array
from caffetools._base.wording import log, shape_text
from caffetools._nets.pytorch.blueprint import Blueprint
from caffetools._nets.pytorch.state import BlobPlace, Sharing, sharing_key
from caffetools.errors import OptionError


class SavedLayer(NamedTuple):
    head: bytes  # a LayerParameter with its name, type and wiring. As bytes, it can be pickled
    blobs: list[BlobPlace | Array]  # an array for a blob that the module does not hold


class SavedNet(NamedTuple):
    name: str
    prototxt: str  # its path
    layers: list[SavedLayer]


def plan_layers(
    layers: Sequence[proto.LayerParameter],
    stored: Mapping[str, list[Array]],
    blueprint: Blueprint,
    sharing: Sharing,
) -> list[SavedLayer]:
    """Layers that the module lacks keep their stored weights, apart from those that it shares."""
    members = {member.layer.name: member for member in blueprint.members.values() if member.blobs}
    by_name = {name: proto.LayerParameter(name=name) for name in stored}
    # Caffe takes the first layer of a name. The order is the net's, and then the file's.
    by_name |= {layer.name: layer for layer in reversed(layers)}
    in_module, saved = {member.layer.name for member in blueprint.members.values()}, []
    for name in dict.fromkeys([*(layer.name for layer in layers), *stored]):
        layer, specs, arrays = by_name[name], by_name[name].param, stored.get(name, [])
        if member := members.get(name):
            layer, specs, arrays = member.layer, member.specs, member.blobs
        blobs: list[BlobPlace | Array] = [
            sharing.owners.get(sharing_key(name, specs, index), array)
            for index, array in enumerate(arrays)
        ]
        head = proto.LayerParameter(name=name, type=layer.type, bottom=layer.bottom, top=layer.top)
        # Caffe stops at a layer that is listed without the weights that it has in the net.
        if blobs or name in in_module or layer.type == "Input":
            saved.append(SavedLayer(head.SerializeToString(), blobs))
    return saved


def present_layers(
    net: nn.Module, saved: SavedNet
) -> Iterator[tuple[proto.LayerParameter, list[Array]]]:
    """Each layer with its blobs as they are now."""
    _check_state(net, saved)
    for head, blobs in saved.layers:
        layer = proto.LayerParameter.FromString(head)
        arrays = [blob.read(net) if isinstance(blob, BlobPlace) else blob for blob in blobs]
        if arrays and arrays[0].shape != blobs[0].shape:
            log.warning(
                "The weights of '%s' are now %s, not %s. Change the prototxt to match.",
                layer.name,
                shape_text(arrays[0].shape),
                shape_text(blobs[0].shape),
            )
        yield layer, arrays


def _check_state(net: nn.Module, saved: SavedNet) -> None:
    """Refuse a net whose modules were replaced by some that a caffemodel cannot describe."""
    places = [blob for layer in saved.layers for blob in layer.blobs if isinstance(blob, BlobPlace)]
    for place in places:
        tensor = getattr(getattr(net, place.module, None), place.slot.attribute, None)
        if tensor is None or not hasattr(tensor, "is_meta") or tensor.is_meta:
            raise OptionError(f"The module has no values for {place.path}, which Caffe needs.")
    written = {id(place.tensor(net)) for place in places}
    for name, tensor in net.state_dict(keep_vars=True).items():
        if id(tensor) not in written:
            raise OptionError(
                f"The module's {name} has no place among the prototxt's weights. Fold what was "
                "added, such as a pruning mask, into the layer's own weights first."
            )
