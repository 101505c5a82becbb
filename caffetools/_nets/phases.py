"""Which layers a net keeps in a given phase, level and set of stages."""

from caffetools import proto
from caffetools.errors import FormatError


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
