"""What `train()` takes from a prototxt's TRAIN phase. The module itself is the TEST phase."""

from collections.abc import Sequence

from caffetools import proto
from caffetools._base.wording import log
from caffetools._nets.deploy import DeployNet, Layer
from caffetools._nets.phases import is_included
from caffetools._nets.prototxt import read_net


def read_training_layers(path: str) -> list[Layer]:
    net, _ = read_net(path)
    net.state.phase = proto.TRAIN
    return [layer for layer in net.layer if is_included(layer, net.state)]


def find_twins(layers: Sequence[Layer], training: Sequence[Layer]) -> dict[int, Layer]:
    """By number, the TRAIN form of each layer that is stated for each phase, such as BatchNorm."""
    by_name = {_identity(layer): layer for layer in training}
    by_wiring = {_wiring(layer): layer for layer in training}
    return {
        number: by_name.get(_identity(layer)) or by_wiring.get(_wiring(layer), layer)
        for number, layer in enumerate(layers)
        if layer.include or layer.exclude
    }


def add_training_dropouts(net: DeployNet, training: Sequence[Layer]) -> None:
    """Put in each Dropout that only the TRAIN phase has, after the last writer of its bottom."""
    writers: dict[str, Layer] = {}
    for layer in training:
        if layer.type == "Dropout" and layer.bottom and _find(layer, net.layers) is None:
            _add_dropout(net, layer, writers.get(layer.bottom[0]))
        writers.update(dict.fromkeys(layer.top, layer))


def _add_dropout(net: DeployNet, dropout: Layer, writer: Layer | None) -> None:
    before = None if writer is None else _find(writer, net.layers)
    if before is None and dropout.bottom[0] not in net.inputs:
        return  # it is on a branch that only the TRAIN phase has
    if dropout.top == dropout.bottom:
        net.layers.insert(0 if before is None else before + 1, dropout)
    else:
        log.warning("train() leaves out '%s': only TRAIN has it, and not in place.", dropout.name)


def _find(layer: Layer, layers: Sequence[Layer]) -> int | None:
    """The number of this layer among `layers`, or else of one that does its job there."""
    for key in (_identity, _wiring):
        keys = [key(each) for each in layers]
        if key(layer) in keys:
            return keys.index(key(layer))
    return None


def _identity(layer: Layer) -> tuple[object, ...]:
    return layer.type, layer.name


def _wiring(layer: Layer) -> tuple[object, ...]:
    return layer.type, tuple(layer.bottom), tuple(layer.top)
