"""Writing an entry of a list as a line again, whatever form of list it was read from."""

import os
import re
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from caffetools._formats.lists.image_list import ImageList
from caffetools._formats.lists.writing import in_quotes, list_line
from caffetools.errors import FormatError

_NEEDS_QUOTES = re.compile(r"""[\s,;|"']|^#""")


def lines_of(
    entries: ImageList, indices: Iterable[int], where: Callable[[int], str]
) -> Iterator[bytes]:
    """A list of these entries. `where` names one that no line can hold."""
    for index in indices:
        if (line := entry_line(entries, index)) is None:
            raise FormatError(f"{where(index)}: a list cannot hold this name. Rename the file.")
        yield line


def entry_line(entries: ImageList, index: int) -> bytes | None:
    """The line in Caffe's form, with the paths as listed. None if no line can hold them."""
    target = _target(entries, index)
    if target and not entries.stack_size:
        return list_line(entries.paths[index], target, entries.root)
    fields = [_quoted(os.fsdecode(path)) for path in entries.images(index)]
    if target:
        fields.append(_quoted(target) if entries.masks or entries.annotations else target)
    line = " ".join(fields)
    return None if re.search("[\r\n]", line) else os.fsencode(line) + b"\n"


def _target(entries: ImageList, index: int) -> str:
    """What follows the images: an annotation, a mask, numbers, or nothing."""
    if entries.annotations:
        return os.fsdecode(entries.annotations[index])
    if entries.masks:
        return os.fsdecode(entries.masks[index])
    # A class is exact in `labels`, and may be rounded among the floats.
    if entries.vector_size and not entries.labels[index]:
        return " ".join(map(_number, entries.numbers(index)))
    return str(entries.labels[index]) if entries.has_labels else ""


def _number(value: float) -> str:
    """With the fewest digits that give the same float32."""
    return str(int(value)) if value.is_integer() else str(np.float32(value))


def _quoted(path: str) -> str:
    return in_quotes(path) if _NEEDS_QUOTES.search(path) else path
