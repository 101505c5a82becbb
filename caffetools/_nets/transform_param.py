"""What a net's data layer does to its images, from a modern, V1 or V0 prototxt."""

from typing import Any, NamedTuple, TypeAlias

from caffetools import proto
from caffetools._nets.loose_text import Field, fill, read_fields
from caffetools._nets.phases import image_layer, is_included
from caffetools._types import StrPath
from caffetools._wording import first_few, log
from caffetools.errors import FormatError

Layer: TypeAlias = proto.LayerParameter | proto.V1LayerParameter

_MOVED = ("scale", "mean_file", "crop_size", "mirror")
_SOURCES = ("data_param", "image_data_param", "window_data_param")
_V0_NAMES = {"scale": "scale", "meanfile": "mean_file", "cropsize": "crop_size", "mirror": "mirror"}
# They say where the records are and how they are grouped, which changes no tensor.
_PLUMBING = {"source", "backend", "batch_size", "batchsize", "prefetch"}
_IMAGE_FIELDS = {"new_height", "new_width", "is_color", "root_folder"}


class Preprocessing(NamedTuple):
    settings: dict[str, Any]  # DataTransformer's arguments
    resize: tuple[int, int]  # an ImageData layer's new height and width, or zeros
    ignored: list[str]  # the fields that we do not apply
    root: str = ""  # an ImageData layer's root_folder


def move_old_fields(layer: proto.V1LayerParameter) -> None:
    """Caffe's upgrade into transform_param. A modern layer gets none: it ignores such fields."""
    homes = [(getattr(layer, source), {name: name for name in _MOVED}) for source in _SOURCES]
    for home, names in [*homes, (layer.layer, _V0_NAMES)]:
        for field, value in home.ListFields():
            if field.name in names:
                setattr(layer.transform_param, names[field.name], value)
                home.ClearField(field.name)


def layer_settings(layer: Layer) -> dict[str, Any]:
    """DataTransformer's arguments, as far as the layer gives them."""
    settings = {field.name: value for field, value in layer.transform_param.ListFields()}
    if "mean_value" in settings:
        settings["mean_value"] = list(settings["mean_value"])
    if not layer.image_data_param.is_color:
        settings.update(force_gray=True, force_color=False)
    if isinstance(layer, proto.LayerParameter) and layer.HasField("phase"):
        settings["phase"] = proto.Phase.Name(layer.phase).lower()
    return settings


def read_preprocessing(path: StrPath, phase: str) -> Preprocessing:
    """From a bare transform_param, or from the data layer that a net has in `phase`."""
    fields = read_fields(path)
    names = {field.name for field in fields}
    layer: Layer = proto.LayerParameter()
    if names & {"layer", "layers"}:
        layer, unknown = _data_layer(fields, path, phase)
    elif "transform_param" in names:
        unknown = fill(layer, fields, path)
    elif names & set(proto.TransformationParameter.DESCRIPTOR.fields_by_name):
        unknown = fill(layer.transform_param, fields, path)
    else:
        found = f", only {first_few(sorted(names))}" if names else ""
        raise FormatError(f"{path} has neither layers nor a field of transform_param{found}.")
    if ignored := list(dict.fromkeys(unknown + _unapplied(layer))):
        log.warning("%s: not applied: %s.", path, ", ".join(ignored))
    size = (layer.image_data_param.new_height, layer.image_data_param.new_width)
    if isinstance(layer, proto.V1LayerParameter) and layer.HasField("layer"):
        size = (layer.layer.new_height, layer.layer.new_width)
    if (size[0] > 0) != (size[1] > 0):
        raise FormatError(f"{path} has only one of new_height and new_width.")
    return Preprocessing(layer_settings(layer), size, ignored, layer.image_data_param.root_folder)


def _data_layer(fields: list[Field], path: StrPath, phase: str) -> tuple[Layer, list[str]]:
    layers = [_read_layer(field, path) for field in fields if _is_data_layer(field)]
    if not layers:
        raise FormatError(f"{path} has no data layer. Use the net's training prototxt.")
    net = proto.NetParameter()
    fill(net, (field for field in fields if field.name == "state"), path)
    net.state.phase = proto.TRAIN if phase == "train" else proto.TEST
    readers = [(_first_text(field, "type"), _first_text(field, "bottom")) for field in fields]
    try:
        layer = image_layer([layer for layer, _ in layers], readers, net.state)
    except FormatError as error:
        raise FormatError(f"{path}: {error}") from None
    if layer is None:
        raise FormatError(f"{path} has no data layer in the {phase} phase. Try another --phase.")
    if (count := sum(is_included(other, net.state) for other, _ in layers)) > 1:
        log.warning("%s has %d data layers; using '%s'.", path, count, layer.name)
    return next(entry for entry in layers if entry[0] is layer)


def _first_text(field: Field, name: str) -> str:
    return next((inner.text.strip("\"'") for inner in field.fields or () if inner.name == name), "")


def _is_data_layer(field: Field) -> bool:
    if field.name not in ("layer", "layers"):
        return False
    for inner in field.fields or ():
        kind = inner.text.strip("\"'").lower() if inner.name == "type" else ""
        if inner.name == "transform_param" or kind.endswith("data") or kind == "images":
            return True
    return any(map(_is_data_layer, field.fields or ()))  # V0 nests its settings


def _read_layer(field: Field, path: StrPath) -> tuple[Layer, list[str]]:
    layer = proto.LayerParameter() if field.name == "layer" else proto.V1LayerParameter()
    # A fork's V1 type is a value that the schema lacks.
    unknown = fill(layer, (inner for inner in field.fields or () if inner.name != "type"), path)
    if isinstance(layer, proto.V1LayerParameter):
        move_old_fields(layer)
    return layer, unknown


def _unapplied(layer: Layer) -> list[str]:
    """Caffe's own fields that would change the images or their order."""
    return [
        f"{home.name}.{field.name}"
        for home, settings in layer.ListFields()
        if home.name in (*_SOURCES, "layer")
        for field, value in settings.ListFields()
        if field.name not in {*_PLUMBING, *_IMAGE_FIELDS, "name", "type"}
        and value != field.default_value
    ]
