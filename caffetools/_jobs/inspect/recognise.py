"""Telling a database, a mean file and a list apart."""

import os
import re
from typing import Literal

from caffetools._staging import StrPath, is_stream
from caffetools.db._detect import is_database
from caffetools.errors import FormatError
from caffetools.io._mean import mean_format

Kind = Literal["database", "mean", "list"]

# NUL is left out, since it is the sign of UTF-16, which the list reader explains.
_BINARY = re.compile(rb"[\x01-\x08\x0e-\x19]")
_UTF16_MARKS = (b"\xff\xfe", b"\xfe\xff")


def kind_of(path: StrPath, *, list_encoding: str | None = None) -> Kind:
    """The reader to try. Each explains a file that is not sound."""
    if is_stream(path):
        return "list"
    if not os.path.exists(path):
        raise FormatError(f"{path} does not exist.")
    if not os.path.isfile(path) or is_database(path):
        return "database"
    if mean_format(path) != "binaryproto" or os.fspath(path).lower().endswith(".binaryproto"):
        return "mean"
    with open(path, "rb") as file:
        start = file.read(4096)
    is_text = list_encoding or start.startswith(_UTF16_MARKS) or not _BINARY.search(start)
    return "list" if is_text else "mean"
