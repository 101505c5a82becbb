"""transform: the tensors that Caffe's data layer makes of a dataset."""

import dataclasses
import logging
import os
from typing import Any

from caffetools._jobs.tensors import TensorJob
from caffetools._loader.sources import is_list
from caffetools._nets.transform_param import Preprocessing, read_preprocessing
from caffetools._parallel import Progress, no_progress
from caffetools._transforms.data_transformer import DataTransformer
from caffetools.db._detect import is_database
from caffetools.errors import FormatError

# A flag replaces the prototxt's whole choice among these.
_ALTERNATIVES = ({"mean_file", "mean_value", "per_image_mean"}, {"force_color", "force_gray"})

_log = logging.getLogger(__name__)


def transform(
    job: TensorJob,
    flags: dict[str, Any],
    *,
    prototxt: str | None = None,
    phase: str = "test",
    seed: int | None = None,
    progress: Progress = no_progress,
) -> dict[str, Any]:
    """`flags` are the arguments of DataTransformer that the user gave."""
    net = read_preprocessing(prototxt, phase) if prototxt else Preprocessing({}, (0, 0), [])
    replaced = {name for group in _ALTERNATIVES if group & set(flags) for name in group}
    inherited = {name: value for name, value in net.settings.items() if name not in replaced}
    if "mean_file" in inherited and not os.path.isfile(inherited["mean_file"]):
        raise FormatError(
            f"{prototxt} names the mean file {inherited['mean_file']}, which does not exist. "
            "Pass --mean_file, or --mean_value 0 for no mean."
        )
    if net.root and job.root is None and is_list(job.source):
        if not os.path.isdir(os.path.dirname(net.root) or "."):  # it may end in part of a name
            raise FormatError(
                f"{prototxt} names the root_folder {net.root}, which does not exist. Pass --root."
            )
        job = dataclasses.replace(job, root=net.root)
    ignored = net.ignored
    if net.resize[0] > 0 and not job.resize:
        if is_database(job.source):
            ignored = [*ignored, "new_height", "new_width"]
            _log.warning("%s: not applied to a database: new_height, new_width.", prototxt)
        else:
            resize = dataclasses.replace(job.resize, height=net.resize[0], width=net.resize[1])
            job = dataclasses.replace(job, resize=resize)
    settings = {"phase": phase, **inherited, **flags}
    transformer = DataTransformer(**settings, seed=seed)
    report = job.run(transformer, [prototxt, settings.get("mean_file")], progress)
    return {**report, "transform_param": settings, "ignored": ignored}
