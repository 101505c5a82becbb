"""What a record is known by from run to run: hashes of its path, its pixels and its group."""

import hashlib
import os
import re

import numpy as np

from caffetools._base.types import Array
from caffetools._formats.keys import without_number
from caffetools._formats.source import Source
from caffetools.errors import FormatError

# This is a row of the stored note too. A hash of 0 stands for none.
IDENTITY = np.dtype([("path", "<u8"), ("image", "<u8"), ("group", "<u8"), ("part", "<i2")])

_NONE = bytes(8)
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # odd, so that multiplying by it loses nothing


def named_records(source: Source, pattern: re.Pattern[str] | None) -> Array:
    """An IDENTITY for each record, with its path and its group filled in."""
    paths, groups = bytearray(), bytearray()
    for chunk in source.chunks():
        for row, key in enumerate(chunk.keys):
            path = without_number(bytes(key))
            # A bare number is a position, which another record will have tomorrow.
            paths += _NONE if path.isdigit() else _hash(_spelling(path))
            if pattern is None:
                continue
            match = pattern.search(os.fsdecode(path))
            if match is None or match[1] is None:
                raise FormatError(
                    f"{chunk.where(row)}: --group '{pattern.pattern}' finds nothing in "
                    f"'{os.fsdecode(path)}'. It has to match every record's path."
                )
            groups += _hash(os.fsencode(match[1]))
    records = np.zeros(len(paths) // len(_NONE), IDENTITY)
    records["path"] = np.frombuffer(paths, "<u8")
    if pattern is not None:
        records["group"] = np.frombuffer(groups, "<u8")
    return records


def image_hashes(digests: Array) -> Array:
    """From a survey's digests. It is 0 where a record has no image."""
    return digests.view("<u8")[:: digests.itemsize // len(_NONE)]


def whole_identities(records: Array) -> Array:
    """One number for the path and the image together."""
    mixed: Array = records["path"] * _MIXER ^ records["image"]
    return mixed


def _spelling(path: bytes) -> bytes:
    return path.replace(b"\\", b"/").removeprefix(b"./").lstrip(b"/")


def _hash(name: bytes) -> bytes:
    return hashlib.blake2b(name, digest_size=len(_NONE)).digest()
