"""Reading a prototxt or a caffemodel as a net of modern layers."""

import contextlib
from collections.abc import Collection

from caffetools import proto
from caffetools._nets.transform_param import move_old_fields
from caffetools._types import StrPath
from caffetools.errors import FormatError
from caffetools.io._messages import read_proto_binary, read_proto_text, read_prototxt

# The other types are their enum's name in CamelCase.
_V1_TYPES = {
    "ABSVAL": "AbsVal",
    "ARGMAX": "ArgMax",
    "BNLL": "BNLL",
    "HDF5_DATA": "HDF5Data",
    "HDF5_OUTPUT": "HDF5Output",
    "LRN": "LRN",
    "MVN": "MVN",
    "RELU": "ReLU",
    "SOFTMAX_LOSS": "SoftmaxWithLoss",
    "TANH": "TanH",
}


def read_net(path: StrPath, known_types: Collection[str]) -> proto.NetParameter:
    """A prototxt with its V1 layers upgraded, and its `input` fields as an Input layer."""
    try:
        net = read_proto_text(path, proto.NetParameter)
    except FormatError:
        _refuse_weights(path)
        _refuse_layers_of_forks(path, known_types)
        raise
    refuse_v0(net, path)
    if net.layer and net.layers:
        raise FormatError(f"{path} mixes `layer` with the older `layers`. Use one form.")
    layers = [*_input_layer(net, path), *net.layer, *map(_upgraded, net.layers)]
    return proto.NetParameter(name=net.name, state=net.state, layer=layers)


def refuse_v0(net: proto.NetParameter, path: StrPath) -> None:
    if any(layer.HasField("layer") for layer in net.layers):
        raise FormatError(
            f"{path} is in Caffe's oldest form (V0), which cannot be run. "
            "Convert it with Caffe's upgrade_net_proto_text or upgrade_net_proto_binary."
        )


def unsupported(layer: proto.LayerParameter, path: StrPath) -> FormatError:
    return FormatError(
        f"{path}: the layer '{layer.name}' is of the type '{layer.type}', which is not supported."
    )


def _refuse_weights(path: StrPath) -> None:
    try:
        net = read_proto_binary(path, proto.NetParameter)
    except FormatError:
        return
    if net.layer or net.layers:
        raise FormatError(
            f"{path} is a caffemodel, where the prototxt belongs. Are the two swapped?"
        ) from None


def _refuse_layers_of_forks(path: StrPath, known_types: Collection[str]) -> None:
    """A fork's layer first shows as an unknown field, but its type is the better explanation."""
    from google.protobuf import text_format

    net = proto.NetParameter()
    with contextlib.suppress(text_format.ParseError):
        text_format.Parse(read_prototxt(path), net, allow_unknown_field=True)
        for layer in net.layer:
            if layer.type and layer.type not in known_types:
                raise unsupported(layer, path) from None


def _input_layer(net: proto.NetParameter, path: StrPath) -> list[proto.LayerParameter]:
    if not net.input:
        return []
    dims = net.input_dim
    if len(dims) % 4:
        raise FormatError(f"{path} has {len(dims)} input_dim values, but each input takes four.")
    shapes = [proto.BlobShape(dim=dims[start : start + 4]) for start in range(0, len(dims), 4)]
    settings = proto.InputParameter(shape=net.input_shape or shapes)
    return [proto.LayerParameter(name="input", type="Input", top=net.input, input_param=settings)]


def _upgraded(old: proto.V1LayerParameter) -> proto.LayerParameter:
    move_old_fields(old)
    kind = proto.V1LayerParameter.LayerType.Name(old.type)
    kept = {
        field.name: value
        for field, value in old.ListFields()
        if field.name in ("name", "bottom", "top", "include", "exclude")
        or field.name.endswith("_param")
    }
    return proto.LayerParameter(type=_V1_TYPES.get(kind, kind.title().replace("_", "")), **kept)
