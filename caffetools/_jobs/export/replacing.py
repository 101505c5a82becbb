"""Telling an earlier export, which --overwrite may delete, from a user's own photos and list."""

import hashlib
import os
from pathlib import Path

from caffetools._staging import Stage
from caffetools.errors import CaffeToolsError

LIST = "list.txt"
_MARKER = ".caffetools_export"  # holds the list's hash


def mark_as_export(folder: Path) -> None:
    (folder / _MARKER).write_bytes(_list_hash(folder))


def check_replaceable(stage: Stage, overwrite: bool) -> None:
    place = stage.target
    if not place.exists() or (place.is_dir() and not any(place.iterdir())):
        return
    if not (place / _MARKER).is_file() or not (place / LIST).is_file():
        raise CaffeToolsError(f"{stage.name} exists and is no export, so it is never replaced.")
    if (place / _MARKER).read_bytes() != _list_hash(place):
        raise CaffeToolsError(
            f"The {LIST} in {stage.name} was edited after the export, so it is never replaced."
        )
    if not overwrite:
        raise CaffeToolsError(f"{stage.name} exists. Pass --overwrite to replace it.")
    if foreign := _foreign_path(place):
        raise CaffeToolsError(
            f"{stage.name} also holds {os.fsdecode(foreign)}, which replacing it would delete. "
            "Move that away first."
        )


def _list_hash(folder: Path) -> bytes:
    with (folder / LIST).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest().encode() + b"\n"


def _foreign_path(folder: Path) -> bytes | None:
    """A file, sub-folder or link that the export did not write."""
    ours = {LIST.encode(), _MARKER.encode()}
    with (folder / LIST).open("rb") as lines:
        for line in lines:
            path = line.rpartition(b" ")[0]
            while path and path not in ours:
                ours.add(path)
                path = os.path.dirname(path)
    for parent, folders, files in os.walk(bytes(folder)):
        for name in folders + files:
            whole = os.path.join(parent, name)
            path = os.path.relpath(whole, bytes(folder))
            if os.path.islink(whole) or (path not in ours and name != b".DS_Store"):
                return path
    return None
