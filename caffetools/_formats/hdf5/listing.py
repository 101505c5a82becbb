"""The text list of HDF5 files that Caffe's HDF5Data layer reads."""

import os
import re

from caffetools._base.types import StrPath
from caffetools._formats.patterns import refuse_part_of_half_replaced
from caffetools.errors import FormatError
from caffetools.io._text_files import read_lines

_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_SIGNATURE_OFFSETS = (0, 512, 1024, 2048)  # it may follow a user block, as in MATLAB's files
_USUAL_NAME = re.compile(r"(?i).*\.(h5|hdf5)")


def is_hdf5_list(path: StrPath, start: bytes) -> bool:
    """By the first name in `start`, the file's first bytes. In an image list, a label follows."""
    lines = os.fsdecode(start.removeprefix(b"\xef\xbb\xbf")).splitlines()
    line = next(filter(None, map(_without_remarks, lines)), "")
    if not line or re.search(r"[\0-\x08\x0e-\x1f]", line):
        return False
    folder, words = os.path.dirname(path), line.split()
    if _USUAL_NAME.fullmatch(line) or _is_hdf5(_find(line, folder)):
        return True
    return _is_hdf5(_find(words[0], folder)) and not re.fullmatch(r"[-+.,\d]+", words[-1])


def listed_files(path: str, encoding: str | None) -> list[str]:
    """Caffe splits the list at any white space, but a whole line that names a file wins."""
    paths: list[str] = []
    folder = os.path.dirname(path)
    for number, line in enumerate(map(_without_remarks, read_lines(path, encoding)), 1):
        if not line:
            continue
        names = [line] if _is_one_name(line, folder) else line.split()
        found = [_find(name.strip('"'), folder) for name in names]
        if None in found:
            missing = names[found.index(None)]
            refuse_part_of_half_replaced(missing, path)
            raise FormatError(
                f"{path}:{number}: this is a list of HDF5 files, but {missing} does not exist, "
                "nor does it lie beside the list."
            )
        paths += filter(None, found)
    return paths


def _without_remarks(line: str) -> str:
    line = line.strip().strip('"').strip()
    return "" if line.startswith("#") else line


def _is_one_name(line: str, folder: str) -> bool:
    """Whether its spaces are part of a path, rather than between paths."""
    if os.path.isfile(line) or os.path.isfile(os.path.join(folder, line)):
        return True
    first = line.split()[0].strip('"')
    return not (_USUAL_NAME.fullmatch(first) or _find(first, folder))


def _find(name: str, folder: str) -> str | None:
    """Caffe looks from the working folder. A list that has moved with its files works too."""
    last_part = re.split(r"[/\\]", name)[-1]
    places = name, os.path.join(folder, name), os.path.join(folder, last_part)
    return next(filter(os.path.isfile, places), None)


def _is_hdf5(path: str | None) -> bool:
    if not path or not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as file:
        start = file.read(_SIGNATURE_OFFSETS[-1] + len(_SIGNATURE))
    return any(start.startswith(_SIGNATURE, offset) for offset in _SIGNATURE_OFFSETS)
