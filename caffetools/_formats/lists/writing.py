"""Writing lists and label files that our own readers take back as they were meant."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from caffetools._formats.lists.labels_file import read_class_names
from caffetools._formats.lists.lines import PLAIN_LINE, path_bytes, split_line
from caffetools.errors import FormatError
from caffetools.io._image_files import Root

# What make_list, split and export call the file of classes that they write beside their lists.
LABELS_NAME, LABEL_MAP_NAME = "labels.txt", "labelmap.prototxt"


def list_line(path: bytes, label: int | str, root: Root) -> bytes | None:
    """The line for a file under `root`: in Caffe's form, or else quoted. None if neither works.

    `label` may be the path of an annotation.
    """
    name, value = path.decode("utf-8", "surrogateescape"), str(label)
    if re.search("[\r\n]", name + value):
        return None

    def exists(listed: str) -> bool:
        return root.find(path_bytes(listed)) is not None

    forms = [(name, value), (in_quotes(name), value), (in_quotes(name), in_quotes(value))]
    # A reader drops U+FEFF from the start of a file.
    for form in forms[1:] if name.startswith("\ufeff") else forms:
        text = " ".join(form) + "\n"
        plain = PLAIN_LINE.fullmatch(text)
        reading = plain.groups() if plain else split_line(text, exists)
        if reading and reading[:2] == (name, value):
            return path_bytes(text)
    return None


def write_class_names(path: Path, names: Mapping[int, str]) -> None:
    """Write a name a line, or numbered lines where bare ones would be read as something else."""
    wanted = {number: re.sub("[\r\n]", " ", names[number]).strip() for number in sorted(names)}
    forms: list[Iterable[str]] = [
        wanted.values(),
        (f"{number} {name}" for number, name in wanted.items()),
        (f"{number} {in_quotes(name)}" for number, name in wanted.items()),
    ]
    for lines in forms:
        path.write_bytes(path_bytes("".join(f"{line}\n" for line in lines)))
        try:
            if read_class_names(path).names == wanted:
                return
        except FormatError:  # every line passed for a comment
            continue
    raise FormatError("The class names cannot be written one a line. Give them plainer names.")


def in_quotes(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'
