"""transform: the tensors that Caffe's data layer makes of a dataset."""

import dataclasses
import os
from collections.abc import Sequence
from typing import Any

from caffetools._base.options import flag
from caffetools._base.types import StrPath
from caffetools._base.wording import log
from caffetools._formats.recognise import recognise
from caffetools._jobs.job import job
from caffetools._nets.transform_param import Preprocessing, read_preprocessing
from caffetools._pipeline.tensors import TensorOptions, TensorReport, write_tensors
from caffetools._transforms.data_transformer import DataTransformer
from caffetools.errors import FormatError
from caffetools.io._images.resize import Resizing

# A flag replaces the prototxt's whole choice among these.
_ALTERNATIVES = ({"mean_file", "mean_value", "per_image_mean"}, {"force_color", "force_gray"})


@dataclasses.dataclass(kw_only=True)
class _Parameters:
    """The arguments of DataTransformer. One that is not given comes from the prototxt."""

    crop_size: int | Sequence[int] | None = flag(None, "Crop to N×N, or to H×W.", "N|H,W")
    mirror: bool | None = flag(None, "Mirror half of the images, in either phase.")
    mean_file: StrPath | None = flag(None, "Subtract this mean image.")
    mean_value: float | Sequence[float] | None = None
    per_image_mean: bool = flag(False, "Subtract each image's own channel means.")
    scale: float | None = flag(None, "Multiply by this, after the mean.")
    force_color: bool = False
    force_gray: bool = False


@dataclasses.dataclass(kw_only=True)
class TransformOptions(TensorOptions, Resizing, _Parameters):
    prototxt: StrPath | None = flag(
        None,
        "Take the parameters from a transform_param or a net's data layer. Flags override them.",
    )
    phase: str = flag("test", "Random crops, or the centre. Also chooses the layer in a net.")


@dataclasses.dataclass
class TransformReport(TensorReport):
    transform_param: dict[str, Any]
    ignored: list[str]  # the prototxt's fields that were not applied


@job(TransformOptions)
def transform(options: TransformOptions) -> TransformReport:
    """Crop, mirror, centre and scale images exactly as Caffe's data layers do."""
    prototxt, phase, resize = options.prototxt, options.phase, options.resize
    given = ((field, getattr(options, field.name)) for field in dataclasses.fields(_Parameters))
    flags = {field.name: value for field, value in given if value is not field.default}
    if isinstance(crop := flags.get("crop_size"), tuple) and len(crop) == 1:
        flags["crop_size"] = crop[0]
    net = read_preprocessing(prototxt, phase) if prototxt else Preprocessing({}, (0, 0), [])
    replaced = {name for group in _ALTERNATIVES if group & set(flags) for name in group}
    inherited = {name: value for name, value in net.settings.items() if name not in replaced}
    if "mean_file" in inherited and not os.path.isfile(inherited["mean_file"]):
        raise FormatError(
            f"{prototxt} names the mean file {inherited['mean_file']}, which does not exist. "
            "Pass --mean_file, or --mean_value 0 for no mean."
        )
    kind, ignored = recognise(options.source, options.list_encoding), net.ignored
    if net.root and options.root is None and kind == "list":
        if not os.path.isdir(os.path.dirname(net.root) or "."):  # it may end in part of a name
            raise FormatError(
                f"{prototxt} names the root_folder {net.root}, which does not exist. Pass --root."
            )
        options.root = net.root
    if net.resize[0] > 0 and not resize:
        if kind in ("list", "folder", "image"):
            resize = dataclasses.replace(resize, height=net.resize[0], width=net.resize[1])
        else:
            ignored = [*ignored, "new_height", "new_width"]
            log.warning("%s: not applied to a database: new_height, new_width.", prototxt)
    settings = {"phase": phase, **inherited, **flags}
    transformer = DataTransformer(**settings, seed=options.seed)
    done = write_tensors(options, transformer, mean_file=settings.get("mean_file"), resize=resize)
    return TransformReport(**vars(done), transform_param=settings, ignored=ignored)
