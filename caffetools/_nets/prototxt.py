"""Reading a prototxt as a net of modern layers, and noting the options that we do not know."""

from collections.abc import Iterable
from typing import Any

from caffetools import proto
from caffetools._base.types import StrPath
from caffetools._nets.caffemodel import read_caffemodel
from caffetools._nets.text_fields import TextField, fill, read_fields
from caffetools._nets.upgrade import upgrade_net
from caffetools.errors import FormatError
from caffetools.io._messages import read_proto_text

# Options of forks that choose how fast, how precisely or with what logging a result comes.
_HARMLESS = {
    *("engine", "debug", "update_global_stats", "random_seed", "eltwise_mem_sharing", "mem_param"),
    *("forward_type", "backward_type", "forward_math", "backward_math", "reduce_buckets"),
    *("cudnn_math_override", "conv_algos_override", "cudnn_convolution_algo_seeker"),
    *("global_grad_scale", "global_grad_scale_adaptive"),
    *("save_output_param", "save_file", "visualize", "visualize_threshold"),
}
_V1_FORK_TYPES = {"INTERP": "Interp", "RELU6": "ReLU6", "UPSAMPLE": "Upsample"}

# The line of each dotted option, by the name of its layer. Under "" are those of the net itself.
Unknown = dict[str, dict[str, int]]


def read_net(path: StrPath, *, forks_values: bool = False) -> tuple[proto.NetParameter, Unknown]:
    """A prototxt with its old layers upgraded, and its `input` fields as an Input layer.

    `forks_values` is that of `fill`.
    """
    unknown: Unknown = {}
    try:
        net = read_proto_text(path, proto.NetParameter)
    except FormatError:
        _refuse_weights(path)
        net = _read_loosely(path, unknown, forks_values)
    shapeless = [] if net.input_dim or net.input_shape else list(net.input)
    _upgrade(net, path)
    if shapeless:
        net.layer.insert(0, proto.LayerParameter(name="input", type="Input", top=shapeless))
    return net, unknown


def _upgrade(net: proto.NetParameter, path: StrPath) -> None:
    try:
        upgrade_net(net)
    except FormatError as error:
        raise FormatError(f"{path}: {error}.") from None


def _refuse_weights(path: StrPath) -> None:
    try:
        read_caffemodel(path)
    except FormatError:
        return
    raise FormatError(
        f"{path} is a caffemodel, where the prototxt belongs. Are the two swapped?"
    ) from None


def _read_loosely(path: StrPath, unknown: Unknown, forks_values: bool) -> proto.NetParameter:
    net, fields = proto.NetParameter(), read_fields(path)
    if not {"layer", "layers"} & {field.name for field in fields}:
        return read_proto_text(path, proto.NetParameter)  # no net at all: the first error says most
    for field in fields:
        if field.name == "layers" and field.fields is not None:
            layer, options = _v1_layer(field.fields, path)
            net.layer.append(layer)
        else:
            options = _fill(net, [field], path, forks_values)
        is_layer = field.name in ("layer", "layers")
        owner, inside = (net.layer[-1].name, field.fields or []) if is_layer else ("", [field])
        for name in (option.removeprefix("layer.") for option in options):
            unknown.setdefault(owner, {})[name] = _line(inside, name) or field.line
    return net


def _line(fields: list[TextField], dotted_name: str) -> int:
    name, _, rest = dotted_name.partition(".")
    lines = (_line(f.fields or [], rest) if rest else f.line for f in fields if f.name == name)
    return next(filter(None, lines), 0)


def _v1_layer(fields: list[TextField], path: StrPath) -> tuple[proto.LayerParameter, list[str]]:
    """A fork's V1 layer can have a type and a settings block that only a modern one can hold."""
    net = proto.NetParameter()
    old = net.layers.add()
    types = old.LayerType.keys()
    stock: list[TextField] = []
    forks: list[TextField] = []
    fork_type = None
    for field in fields:
        if field.name == "type" and field.text not in types and not field.text.isdigit():
            fork_type = field.text
        else:
            (stock if field.name in old.DESCRIPTOR.fields_by_name else forks).append(field)
    if fork_type and fork_type[0] in "\"'":
        raise FormatError(f"{path}: the type {fork_type} belongs in `layer`, not in `layers`.")
    options = _fill(old, stock, path)
    _upgrade(net, path)
    (layer,) = net.layer or [proto.LayerParameter(type="padding")]
    if fork_type:
        layer.type = _V1_FORK_TYPES.get(fork_type, fork_type)
    return layer, options + _fill(layer, forks, path)


def _fill(
    message: Any, fields: Iterable[TextField], path: StrPath, forks_values: bool = False
) -> list[str]:
    """The unknown options that could change a result."""
    return [
        name
        for name in fill(message, fields, path, forks_values=forks_values)
        if name.rpartition(".")[2].removeprefix("default_") not in _HARMLESS
    ]
