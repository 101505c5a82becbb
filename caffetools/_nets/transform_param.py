"""What a net's data layer does to its images, from a modern, V1 or V0 prototxt."""

import re
from typing import Any, NamedTuple, TypeAlias

from caffetools import proto
from caffetools._base.types import StrPath
from caffetools._base.wording import first_few, log
from caffetools._nets.phases import image_layer, is_included
from caffetools._nets.text_fields import TextField, fill, read_fields
from caffetools.errors import FormatError

Layer: TypeAlias = proto.LayerParameter | proto.V1LayerParameter

MOVED_FIELDS = ("scale", "mean_file", "crop_size", "mirror")
_SOURCES = ("data_param", "image_data_param", "window_data_param")
_V0_NAMES = {"scale": "scale", "meanfile": "mean_file", "cropsize": "crop_size", "mirror": "mirror"}
# They say where the records are and how they are grouped, which changes no tensor.
_PLUMBING = {"source", "backend", "batch_size", "batchsize", "prefetch"}
_SETTINGS = {*MOVED_FIELDS, "mean_value", "force_color", "force_gray"}
_FORKS_CROPS = (("crop_h", "crop_w"), ("crop_height", "crop_width"))
_IMAGE_FIELDS = {"new_height", "new_width", "is_color", "root_folder"}


class Preprocessing(NamedTuple):
    settings: dict[str, Any]  # DataTransformer's arguments
    resize: tuple[int, int]  # an ImageData layer's new height and width, or zeros
    ignored: list[str]  # the fields that we do not apply
    root: str = ""  # an ImageData layer's root_folder


class LayerResize(NamedTuple):
    size: tuple[int, int] | None  # a height and a width
    interpolation: str = "linear"  # as --interpolation names it


class _DataLayer(NamedTuple):
    layer: Layer
    unknown: list[str]  # the names of fields that the schema lacks
    text: list[TextField]  # its transform_param, as written


def move_old_fields(layer: proto.V1LayerParameter) -> None:
    """Caffe's upgrade into transform_param. A modern layer gets none: it ignores such fields."""
    homes = [(getattr(layer, source), {name: name for name in MOVED_FIELDS}) for source in _SOURCES]
    for home, names in [*homes, (layer.layer, _V0_NAMES)]:
        for field, value in home.ListFields():
            if field.name in names:
                setattr(layer.transform_param, names[field.name], value)
                home.ClearField(field.name)


def layer_settings(layer: Layer) -> dict[str, Any]:
    """DataTransformer's arguments, as far as the layer gives them."""
    given = layer.transform_param.ListFields()
    settings = {field.name: value for field, value in given if field.name in _SETTINGS}
    if "mean_value" in settings:
        settings["mean_value"] = list(settings["mean_value"])
    if not layer.image_data_param.is_color:
        settings.update(force_gray=True, force_color=False)
    if isinstance(layer, proto.LayerParameter) and layer.HasField("phase"):
        settings["phase"] = proto.Phase.Name(layer.phase).lower()
    return settings


def layer_resize(layer: proto.LayerParameter | None, path: StrPath) -> LayerResize:
    """What an ImageData layer or SSD's data layer resizes its images to, before any crop."""
    if layer is None:
        return LayerResize(None)
    files = layer.image_data_param
    if files.new_height and files.new_width:
        return LayerResize((files.new_height, files.new_width))
    if not layer.transform_param.resize_param:
        return LayerResize(None)
    resize = layer.transform_param.resize_param[0]
    if resize.resize_mode != resize.WARP or not (resize.height and resize.width):
        raise FormatError(
            f"{path}: the resize_param of '{layer.name}' is supported only as WARP, "
            "with a height and a width."
        )
    if not resize.interp_mode:
        return LayerResize((resize.height, resize.width))
    # Of several, SSD draws one for each image.
    method = resize.Interp_mode.Name(resize.interp_mode[0])
    return LayerResize((resize.height, resize.width), method.lower().removesuffix("4"))


def read_preprocessing(path: StrPath, phase: str) -> Preprocessing:
    """From a bare transform_param, or from the data layer that a net has in `phase`."""
    fields = read_fields(path)
    names = {field.name for field in fields}
    layer: Layer = proto.LayerParameter()
    if names & {"layer", "layers"}:
        layer, unknown, text = _data_layer(fields, path, phase)
    elif "transform_param" in names:
        unknown, text = fill(layer, fields, path), _inside(fields, "transform_param")
    elif names & _SETTINGS.union(*_FORKS_CROPS):
        unknown, text = fill(layer.transform_param, fields, path), fields
    else:
        found = f", only {first_few(sorted(names))}" if names else ""
        raise FormatError(f"{path} has neither layers nor a field of transform_param{found}.")
    settings, unapplied = layer_settings(layer), unknown + _unapplied(layer)
    # In the forks too, a crop_size wins.
    if not settings.get("crop_size") and (crop := _forks_crop(text, path)):
        settings["crop_size"] = list(crop.values())
        unapplied = [
            name for name in unapplied if name.removeprefix("transform_param.") not in crop
        ]
    if ignored := list(dict.fromkeys(unapplied)):
        log.warning("%s: not applied: %s.", path, ", ".join(ignored))
    size = (layer.image_data_param.new_height, layer.image_data_param.new_width)
    if isinstance(layer, proto.V1LayerParameter) and layer.HasField("layer"):
        size = (layer.layer.new_height, layer.layer.new_width)
    if (size[0] > 0) != (size[1] > 0):
        raise FormatError(f"{path} has only one of new_height and new_width.")
    return Preprocessing(settings, size, ignored, layer.image_data_param.root_folder)


def _forks_crop(fields: list[TextField], path: StrPath) -> dict[str, int]:
    """A rectangle's height and width by their names, which Caffe's own schema lacks."""
    for names in _FORKS_CROPS:
        sides = {name: _side(fields, name, path) for name in names}
        if all(sides.values()):
            return sides
        if any(sides.values()):
            raise FormatError(f"{path} has only one of {names[0]} and {names[1]}.")
    return {}


def _side(fields: list[TextField], name: str, path: StrPath) -> int:
    given = [field for field in fields if field.name == name]
    if len(given) > 1:
        raise FormatError(f"{path}:{given[1].line}: {name} is given twice.")
    if given and not re.fullmatch("[0-9]{1,10}", given[0].text):
        raise FormatError(f"{path}:{given[0].line}: {name} takes a whole number of pixels.")
    return int(given[0].text) if given else 0


def _data_layer(fields: list[TextField], path: StrPath, phase: str) -> _DataLayer:
    layers = [_read_layer(field, path) for field in fields if _is_data_layer(field)]
    if not layers:
        raise FormatError(f"{path} has no data layer. Use the net's training prototxt.")
    net = proto.NetParameter()
    fill(net, (field for field in fields if field.name == "state"), path)
    net.state.phase = proto.TRAIN if phase == "train" else proto.TEST
    candidates, readers = [entry.layer for entry in layers], _readers(fields)
    try:
        layer = image_layer(candidates, readers, net.state)
    except FormatError as error:
        raise FormatError(f"{path}: {error}") from None
    if layer is None:
        raise FormatError(f"{path} has no data layer in the {phase} phase. Try another --phase.")
    # Of layers that are equally likely the first is chosen, so the other order finds its rival.
    rival = image_layer(candidates[::-1], readers, net.state)
    chosen, other = (next(e for e in layers if e.layer is found) for found in (layer, rival))
    if _effect(chosen, path) != _effect(other, path):
        raise FormatError(
            f"{path}: either of the data layers '{layer.name}' and '{other.layer.name}' may give "
            "the images, and they differ. Copy the right one into a prototxt of its own."
        )
    if (count := sum(is_included(candidate, net.state) for candidate in candidates)) > 1:
        log.warning("%s has %d data layers; using '%s'.", path, count, layer.name)
    return chosen


def _effect(entry: _DataLayer, path: StrPath) -> tuple[object, ...]:
    files = entry.layer.image_data_param
    crop = _forks_crop(entry.text, path)
    return layer_settings(entry.layer), list(crop.values()), files.new_height, files.new_width


def _readers(fields: list[TextField]) -> list[tuple[str, str]]:
    """Each layer's type, and the data blob that its first bottom descends from."""
    origins: dict[str, str] = {}
    readers = []
    for field in fields:
        if bottoms := _texts([field], "bottom"):
            origin = origins.get(bottoms[0], bottoms[0])
            origins.update(dict.fromkeys(_texts([field], "top"), origin))
            v0_settings = _named(field.fields or [], "layer")
            readers += [(kind, origin) for kind in _texts([field, *v0_settings], "type")]
    return readers


def _named(fields: list[TextField], name: str) -> list[TextField]:
    return [field for field in fields if field.name == name]


def _inside(fields: list[TextField], name: str) -> list[TextField]:
    return [inner for field in _named(fields, name) for inner in field.fields or ()]


def _texts(blocks: list[TextField], name: str) -> list[str]:
    found = (field for block in blocks for field in _named(block.fields or [], name))
    return [field.text.strip("\"'") for field in found]


def _is_data_layer(field: TextField) -> bool:
    if field.name not in ("layer", "layers"):
        return False
    for inner in field.fields or ():
        kind = inner.text.strip("\"'").lower() if inner.name == "type" else ""
        if inner.name == "transform_param" or kind.endswith("data") or kind == "images":
            return True
    return any(map(_is_data_layer, field.fields or ()))  # V0 nests its settings


def _read_layer(field: TextField, path: StrPath) -> _DataLayer:
    layer = proto.LayerParameter() if field.name == "layer" else proto.V1LayerParameter()
    # A fork's V1 type is a value that the schema lacks.
    unknown = fill(layer, (inner for inner in field.fields or () if inner.name != "type"), path)
    if isinstance(layer, proto.V1LayerParameter):
        move_old_fields(layer)
    return _DataLayer(layer, unknown, _inside(field.fields or [], "transform_param"))


def _unapplied(layer: Layer) -> list[str]:
    """The schema's own fields that would change the images or their order."""
    harmless = {*_PLUMBING, *_IMAGE_FIELDS, "name", "type"}
    return [
        f"{home.name}.{field.name}"
        for home, settings in layer.ListFields()
        if home.name in (*_SOURCES, "layer", "transform_param")
        for field, value in settings.ListFields()
        if field.name not in (_SETTINGS if home.name == "transform_param" else harmless)
        and value != field.default_value
    ]
