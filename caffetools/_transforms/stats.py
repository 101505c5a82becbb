"""A dataset's colour statistics, from the JSON of compute_image_mean."""

import contextlib
import json
from typing import Any, NamedTuple

import numpy as np

from caffetools._base.types import Array, StrPath
from caffetools.errors import FormatError
from caffetools.io._messages import MAX_TEXT_BYTES, read_limited

_CHANNELS = {"BGR": 3, "BGRA": 4, "gray": 1}


class Stats(NamedTuple):
    """In RGB order, or one value each when gray."""

    mean: Array
    std: Array
    components: Array | None  # as `colour.lighting` takes them


def read_stats(path: StrPath) -> Stats:
    content = read_limited(path, MAX_TEXT_BYTES)
    try:
        return _stats(json.loads(content))
    except (ValueError, RecursionError) as error:
        raise FormatError(
            f"{path} is not what compute_image_mean --json prints: {error}."
        ) from None


def _stats(fields: Any) -> Stats:
    order = fields.get("channel_order") if isinstance(fields, dict) else None
    if not (channels := _CHANNELS.get(str(order))):
        raise ValueError("channel_order must be BGR, BGRA or gray")
    rgb = slice(2, None, -1)
    mean, std = (_numbers(fields, name, channels)[rgb] for name in ("mean", "std"))
    if not (pca := fields.get("pca")):
        return Stats(mean, std, None)
    # MXNet's eigenvalues are those of pixels in 0..1, times 255; the file's are times 255².
    values = _numbers(pca, "eigenvalues", channels, 1) / 255
    strongest = (values * _numbers(pca, "eigenvectors", channels, channels))[:3, rgb]
    components = np.zeros((3, 3))
    components[: len(strongest)] = strongest
    return Stats(mean, std, components)


def _numbers(fields: Any, name: str, *shape: int) -> Array:
    with contextlib.suppress(ValueError, KeyError, TypeError, OverflowError):
        if np.isfinite(numbers := np.array(fields[name], np.float64).reshape(shape)).all():
            return numbers
    raise ValueError(f"{name} must hold {np.prod(shape)} finite numbers")
