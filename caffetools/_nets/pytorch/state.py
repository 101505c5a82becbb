"""A net's blobs as the parameters and buffers of its modules, and back."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from caffetools import proto
from caffetools._base.types import Array
from caffetools._nets.graph import Dims
from caffetools._nets.pytorch.blueprint import Blueprint, LayerMember
from caffetools._nets.pytorch.part import Slot
from caffetools.errors import FormatError

_STATISTICS = ("running_mean", "running_var", "count")  # buffers, which no gradient changes

SharingKey = str | tuple[str, int]


class BlobPlace(NamedTuple):
    """Where one of Caffe's blobs lives in a net."""

    module: str
    slot: Slot
    shape: Dims  # in Caffe

    @property
    def path(self) -> str:
        return f"{self.module}.{self.slot.attribute}"

    def tensor(self, net: nn.Module) -> torch.Tensor:
        return getattr(getattr(net, self.module), self.slot.attribute)

    def as_blob(self, tensor: torch.Tensor) -> Array:
        """It keeps its own shape if it no longer fits Caffe's, as in a layer that was replaced."""
        array = tensor.detach().to("cpu", torch.float32).numpy()
        if self.slot.is_transposed:
            array = array.T
        is_resized = array.ndim == len(self.shape) or array.size != math.prod(self.shape)
        return array if is_resized else array.reshape(self.shape)

    def read(self, net: nn.Module) -> Array:
        blob = self.as_blob(self.tensor(net))
        if not self.slot.is_sum and self.slot.attribute != "count":
            return blob
        # Caffe reads a count of 0 as statistics of 0, so any others need a count.
        norm = getattr(net, self.module)
        count = float(norm.count) or float(bool(norm.running_mean.any() or norm.running_var.any()))
        return blob * np.float32(count) if self.slot.is_sum else np.full_like(blob, count)


class Sharing(NamedTuple):
    """How a net's weights depend on each other, and which of them learn."""

    owners: dict[SharingKey, BlobPlace]  # the first place of each blob
    aliases: dict[str, str]  # modules that are an earlier module again
    ties: list[tuple[BlobPlace, BlobPlace]]  # parameters that are an earlier parameter again
    frozen: list[BlobPlace]


def sharing_key(layer: str, specs: Sequence[proto.ParamSpec], index: int) -> SharingKey:
    """Layers share a blob by giving it one name. A caffemodel knows layers only by theirs."""
    return (specs[index].name if index < len(specs) else "") or (layer, index)


def places_of(name: str, member: LayerMember) -> Iterator[tuple[int, BlobPlace]]:
    for index, (slot, blob) in enumerate(zip(member.part.slots, member.blobs, strict=True)):
        if slot is not None:
            yield index, BlobPlace(name, slot, blob.shape)


def find_sharing(blueprint: Blueprint) -> Sharing:
    sharing = Sharing({}, {}, [], [])
    for name, member in blueprint.members.items():
        ties, places = [], list(places_of(name, member))
        for index, place in places:
            key = sharing_key(member.layer.name, member.specs, index)
            owner = sharing.owners.setdefault(key, place)
            is_fixed = index < len(member.specs) and member.specs[index].lr_mult == 0
            if owner is not place:
                ties.append((place, owner))
            elif is_fixed and place.slot.attribute not in _STATISTICS:
                sharing.frozen.append(place)
        if not ties:
            continue
        first = ties[0][1].module
        is_twin = all((own.slot, first) == (other.slot, other.module) for own, other in ties)
        if is_twin and len(ties) == len(places) and member.part == blueprint.members[first].part:
            sharing.aliases[name] = first
            continue
        for place, owner in ties:
            # Moving a net to another device would part two modules' buffers.
            has_statistics = {place.slot.attribute, owner.slot.attribute} & set(_STATISTICS)
            is_turned = place.slot.is_transposed != owner.slot.is_transposed
            if place.shape != owner.shape or is_turned or has_statistics:
                raise FormatError(
                    f"The layers '{blueprint.members[owner.module].layer.name}' and "
                    f"'{member.layer.name}' use one blob in different ways, which is not supported."
                )
        sharing.ties.extend(ties)
    return sharing


def add_modules(net: nn.Module, blueprint: Blueprint, sharing: Sharing) -> None:
    """The modules take over the blueprint's arrays, and do not copy them."""
    for name, member in blueprint.members.items():
        alias = sharing.aliases.get(name)
        net.add_module(name, getattr(net, alias) if alias else _loaded(name, member))
    for place, owner in sharing.ties:
        setattr(getattr(net, place.module), place.slot.attribute, owner.tensor(net))
    for place in sharing.frozen:
        place.tensor(net).requires_grad_(False)


def _loaded(name: str, member: LayerMember) -> nn.Module:
    with torch.device("meta"):  # so that no time goes into weights that are about to be replaced
        module = member.part.build()
    state = module.state_dict()
    for index, place in places_of(name, member):
        blob = member.blobs[index]
        if place.slot.is_sum:
            count = member.blobs[-1].item()
            blob = blob * np.float32(1 / count if count else 0)
        values = np.require(blob.T if place.slot.is_transposed else blob, requirements=["C", "W"])
        shape = state[place.slot.attribute].shape
        state[place.slot.attribute] = torch.from_numpy(values).reshape(shape)
    module.load_state_dict(state, assign=True)
    return module
