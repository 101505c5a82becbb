"""Telling a solver, a net and a caffemodel from the other files that inspect takes."""

import os
import re
from typing import Literal

from caffetools._base.types import StrPath
from caffetools.errors import FormatError
from caffetools.io._file_kinds import WEIGHTS, kind_of_file

ProjectFile = Literal["solver", "net", "caffemodel"]

_START_BYTES = 1 << 16
_COMMENT = re.compile(rb"#.*")
_SOLVER = re.compile(
    rb"""(?<!\S)(?:(?:train_|test_)?net(?:\s*:\s*["']|_param\s*:?\s*\{)|lr_policy\s*:\s*["'])"""
)
_SOLVER_NUMBER = re.compile(rb"(?<!\S)(?:base_lr|max_iter|test_iter)\s*:")
_NET = re.compile(rb"(?<![^\s}\xbf])layers?\s*+:?\s*+[{<]\s*\w+\s*[:{]")
_LABEL_MAP = re.compile(rb"(?<![^\s}\xbf])item\s*\{")


def kind_of_project_file(path: StrPath) -> ProjectFile | None:
    """By its content, or else by its name, so that the right reader explains a damaged one."""
    name = os.fspath(path).lower()
    if not os.path.isfile(path) or name.endswith((".yaml", ".yml", ".py", ".json")):
        return None
    with open(path, "rb") as file:
        start = file.read(_START_BYTES)
    kind = kind_of_file(start[:4096])
    if kind == WEIGHTS or (name.endswith(".caffemodel") and not kind):
        return "caffemodel"
    if kind:
        return None
    text = _COMMENT.sub(b"", start.removeprefix(b"\xef\xbb\xbf"))
    if b"\0" not in text and _SOLVER.search(text):
        return "solver"
    if b"\0" not in text and _NET.search(text):
        return "net"
    if not name.endswith(".prototxt"):
        return None
    if _LABEL_MAP.search(text):
        raise FormatError(f"{path} is a label map. Give it as --labels_file, with its dataset.")
    return "solver" if _SOLVER_NUMBER.search(text) else "net"
