"""Which layers a net keeps in a given phase, level and set of stages."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from caffetools import proto
from caffetools.errors import FormatError

AnyLayer = TypeVar("AnyLayer", bound="proto.LayerParameter | proto.V1LayerParameter")


def is_included(
    layer: proto.LayerParameter | proto.V1LayerParameter, state: proto.NetState
) -> bool:
    """A layer stays if it meets any `include` rule, or else unless it meets an `exclude` rule."""
    if layer.include and layer.exclude:
        raise FormatError(f"The layer '{layer.name}' has both include and exclude rules.")
    if layer.include:
        return any(_meets(state, rule) for rule in layer.include)
    return not any(_meets(state, rule) for rule in layer.exclude)


def _meets(state: proto.NetState, rule: proto.NetStateRule) -> bool:
    stages = set(state.stage)
    return (
        (not rule.HasField("phase") or rule.phase == state.phase)
        and (not rule.HasField("min_level") or state.level >= rule.min_level)
        and (not rule.HasField("max_level") or state.level <= rule.max_level)
        and stages.issuperset(rule.stage)
        and stages.isdisjoint(rule.not_stage)
    )


def image_layer(
    data_layers: Sequence[AnyLayer], readers: Iterable[tuple[str, str]], state: proto.NetState
) -> AnyLayer | None:
    """The data layer that gives the images, since labels may have one of their own.

    `readers` has the type and the first bottom of each other layer.
    """
    staged = proto.NetState(phase=state.phase, level=state.level, stage=state.stage)
    staged.stage.append("train" if state.phase == proto.TRAIN else "val")  # as DIGITS does
    found = [layer for layer in data_layers if is_included(layer, state)]
    found = found or [layer for layer in data_layers if is_included(layer, staged)]
    read = {(kind.lower().replace("_", ""), blob) for kind, blob in readers}

    def likeness(layer: AnyLayer) -> tuple[bool, ...]:
        kinds = {kind for kind, blob in read if blob in layer.top[:1]}
        weighted = bool(kinds & {"convolution", "conv", "innerproduct"})
        return weighted, "data" in layer.top, layer.HasField("transform_param"), bool(kinds)

    return max(found, key=likeness, default=None)


def is_training(layer: proto.LayerParameter) -> bool:
    """Whether the layer behaves as in the TRAIN phase, which it can ask for in any net."""
    return bool(layer.HasField("phase") and layer.phase == proto.TRAIN)
