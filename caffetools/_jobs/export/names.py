"""File names made from keys, which are untrusted text."""

import os
import re
from collections.abc import Iterator

from caffetools.io._list_lines import IMAGE_NAME_END

_MAX_PART_BYTES = 200
_MAX_PATH_BYTES = 450  # so that the path fits in a key again
_KEY_NUMBER = re.compile(r"\A[0-9]{8}_")
_UNSAFE = re.compile(r"[^\w .,+=@&()\[\]-]")
_SPELLINGS = {"jpg": ("jpg", "jpeg", "jpe", "jfif"), "tiff": ("tiff", "tif")}


def file_names(key: bytes, index: int, extension: str) -> Iterator[str]:
    """Relative paths for a record, best first. None leaves its folder or is hidden.

    The first is the path that Caffe put in the key, with the extension of the file's format.
    """
    path = _KEY_NUMBER.sub("", key.decode(errors="replace"))
    parts = [_UNSAFE.sub("_", part).lstrip(". -").rstrip(". ") for part in re.split(r"[/\\]", path)]
    *folders, name = [part for part in parts if part] or [f"{index:08d}"]
    stem, own = os.path.splitext(name)
    if own[1:].lower() in _SPELLINGS.get(extension, (extension,)):
        extension = own[1:]
    elif not IMAGE_NAME_END.fullmatch(own):
        stem = name
    path = "/".join(map(_shorten, [*folders, stem]))
    if len(path.encode()) <= _MAX_PATH_BYTES:
        yield f"{path}.{extension}"
        yield f"{path}~{index}.{extension}"
    yield f"{_shorten(stem)}~{index}.{extension}"  # never taken, since no key gives a `~`


def _shorten(part: str) -> str:
    return part.encode()[:_MAX_PART_BYTES].decode(errors="ignore")
