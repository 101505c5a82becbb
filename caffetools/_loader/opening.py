"""Opening what a Dataset or a Loader is given."""

import os
from typing import Any

from caffetools._base.options import check_whole
from caffetools._formats.reading import Reading
from caffetools._formats.recognise import open_source, refuse_unused
from caffetools._formats.source import Source
from caffetools.errors import OptionError
from caffetools.io._images.resize import Resize


def check_path(name: str, path: object) -> None:
    if not isinstance(path, str | os.PathLike):
        raise OptionError(f"{name} must be a path, not a {type(path).__name__}.")
    if not os.fspath(path):
        raise OptionError(f"{name} must be a path, not ''.")


def open_resized(path: Any, reading: Reading, height: int, width: int) -> Source:
    """Resize's own errors name the command line's flags."""
    check_path("source", path)
    check_whole("resize_height", height, 0)
    check_whole("resize_width", width, 0)
    if bool(height) != bool(width):
        raise OptionError("resize_height and resize_width go together.")
    refuse_unused(reading, [path])
    return open_source(path, reading, resize=Resize(height=int(height), width=int(width)))
