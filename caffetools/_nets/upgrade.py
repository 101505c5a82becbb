"""Bringing a net of Caffe's older forms (V0, V1, `input` fields) to today's, as Caffe does."""

from caffetools import proto
from caffetools._nets.transform_param import move_old_fields
from caffetools.errors import FormatError

# The other V1 types are their enum's name in CamelCase.
_V1_TYPES = {
    "ABSVAL": "AbsVal",
    "ARGMAX": "ArgMax",
    "BNLL": "BNLL",
    "HDF5_DATA": "HDF5Data",
    "HDF5_OUTPUT": "HDF5Output",
    "LRN": "LRN",
    "MVN": "MVN",
    "NONE": "",
    "RELU": "ReLU",
    "SOFTMAX_LOSS": "SoftmaxWithLoss",
    "TANH": "TanH",
}
# The other V0 types are the V1 name in lower case. A type's settings are in `<v1 name>_param`.
_V0_TYPES = {
    "conv": "CONVOLUTION",
    "images": "IMAGE_DATA",
    "innerproduct": "INNER_PRODUCT",
    "pool": "POOLING",
}
_V0_SETTINGS = {
    "batchsize": "batch_size",
    "biasterm": "bias_term",
    "det_bg_threshold": "bg_threshold",
    "det_context_pad": "context_pad",
    "det_crop_mode": "crop_mode",
    "det_fg_fraction": "fg_fraction",
    "det_fg_threshold": "fg_threshold",
    "kernelsize": "kernel_size",
    "shuffle_images": "shuffle",
}
_V1_PARAM = {
    "param": "name",
    "blob_share_mode": "share_mode",
    "blobs_lr": "lr_mult",
    "weight_decay": "decay_mult",
}


def upgrade_net(net: proto.NetParameter) -> list[str]:
    """Change `net` in place, and name its old forms. A FormatError holds the cause alone."""
    forms = []
    if net.layer and net.layers:
        raise FormatError("it mixes `layer` with the older `layers`. Use one form")
    if any(layer.HasField("layer") for layer in net.layers):
        forms.append("V0 layers")
        _fold_padding(net)
        for layer in net.layers:
            _from_v0(layer)
    if net.layers:
        forms.append("V1 layers")
        net.layer.extend(map(_from_v1, net.layers))
        net.ClearField("layers")
    if net.input:
        forms.append("input fields")
        _move_inputs(net)
    # Early BatchNorm layers had to freeze their three blobs themselves.
    for layer in net.layer:
        if layer.type == "BatchNorm" and len(layer.param) == 3:
            if any(param.lr_mult or param.decay_mult for param in layer.param):
                forms.append("BatchNorm's learning rates")
            for param in layer.param:
                param.lr_mult = param.decay_mult = 0
    return list(dict.fromkeys(forms))


def _fold_padding(net: proto.NetParameter) -> None:
    """V0 pads in a layer of its own, which becomes a setting of the layers that read it."""
    paddings: dict[str, proto.V1LayerParameter] = {}
    for layer in net.layers:
        for index, blob in enumerate(layer.bottom):
            if padding := paddings.get(blob):
                if layer.layer.type not in ("conv", "pool") or len(padding.bottom) != 1:
                    raise FormatError(f"the padding '{padding.layer.name}' must feed conv or pool")
                layer.layer.pad, layer.bottom[index] = padding.layer.pad, padding.bottom[0]
        for blob in layer.top:
            paddings.pop(blob, None)
            if layer.layer.type == "padding":
                paddings[blob] = layer
    for index in reversed(range(len(net.layers))):
        if net.layers[index].layer.type == "padding":
            del net.layers[index]


def _from_v0(layer: proto.V1LayerParameter) -> None:
    move_old_fields(layer)
    old = layer.layer
    kind = _V0_TYPES.get(old.type, old.type.upper())
    if kind not in layer.LayerType.keys():  # noqa: SIM118
        raise FormatError(f"the layer '{old.name}' is of the unknown V0 type '{old.type}'")
    layer.type, settings = kind, getattr(layer, f"{kind.lower()}_param", None)
    for field, value in old.ListFields():
        name = _V0_SETTINGS.get(field.name, field.name)
        if name in ("name", "blobs", "blobs_lr", "weight_decay", "hdf5_output_param"):
            layer.MergeFrom(proto.V1LayerParameter(**{name: value}))
        elif settings is not None and name in settings.DESCRIPTOR.fields_by_name:
            is_list = hasattr(getattr(settings, name), "append")
            settings.MergeFrom(type(settings)(**{name: [value] if is_list else value}))
        elif name != "type":
            raise FormatError(f"the {old.type} layer '{old.name}' has no use for {field.name}")
    layer.ClearField("layer")


def modern_type(v1_type: int) -> str:
    """A fork's own type has only its number."""
    types = proto.V1LayerParameter.LayerType
    if v1_type not in types.values():
        return str(v1_type)
    name = str(types.Name(v1_type))
    return _V1_TYPES.get(name, name.title().replace("_", ""))


def _from_v1(old: proto.V1LayerParameter) -> proto.LayerParameter:
    move_old_fields(old)
    fields = {field.name: value for field, value in old.ListFields()}
    if "type" in fields:
        fields["type"] = modern_type(old.type)
    params: dict[int, dict[str, object]] = {}
    for name, new_name in _V1_PARAM.items():
        for index, value in enumerate(fields.pop(name, ())):
            params.setdefault(index, {})[new_name] = value
    return proto.LayerParameter(**fields, param=params.values())


def _move_inputs(net: proto.NetParameter) -> None:
    dims = net.input_dim
    if len(dims) % 4:
        raise FormatError(f"it has {len(dims)} input_dim values, but each input takes four")
    shapes = net.input_shape or [{"dim": dims[at : at + 4]} for at in range(0, len(dims), 4)]
    if shapes:  # an old caffemodel names its inputs without them, and needs no layer
        settings = {"top": net.input, "input_param": {"shape": shapes}}
        net.layer.insert(0, proto.LayerParameter(name="input", type="Input", **settings))
    for name in ("input", "input_dim", "input_shape"):
        net.ClearField(name)
