"""Names of numbered files: `train-%06d.tar`, and for reading also `train-{000000..000009}.tar`."""

import os
import re
from collections.abc import Iterable

from caffetools._base.file_sets import refuse_half_replaced
from caffetools._base.types import StrPath
from caffetools._base.wording import log
from caffetools.errors import FormatError

_NUMBER = re.compile(r"%(?:0([1-9]))?d(?=[^/]*$)")
_RANGE = re.compile(r"\{([0-9]{1,9})\.\.([0-9]{1,9})\}")
_NUMBERED_OF = re.compile(r"(.*)-[0-9]+-of-([0-9]+)([^/]*)")


def is_pattern(path: str) -> bool:
    return bool(_NUMBER.search(path) or _RANGE.search(path)) and not os.path.isfile(path)


def has_number(path: str) -> bool:
    """Whether it is a pattern that shards can be written under."""
    return bool(_NUMBER.search(path))


def numbered_name(pattern: str, number: int) -> str:
    return _NUMBER.sub(lambda match: str(number).zfill(int(match[1] or 0)), pattern, count=1)


def numbered_files(pattern: str) -> dict[int, str]:
    """The files of a pattern that exist, by number."""
    folder, name = os.path.split(pattern)
    start, _, end = _NUMBER.split(name, maxsplit=1)
    if not os.path.isdir(folder or "."):
        return {}
    found = {}
    for file in os.listdir(folder or "."):
        match = re.fullmatch(f"{re.escape(start)}([0-9]+){re.escape(end)}", file)
        if match and numbered_name(name, int(match[1])) == file:
            found[int(match[1])] = os.path.join(folder, file)
    return found


def shard_paths(path: str) -> list[str]:
    """The files that a name stands for, in order, with none missing."""
    if not is_pattern(path):
        refuse_part_of_half_replaced(path)
        return [path]
    if span := _RANGE.search(path):
        pattern = f"{path[: span.start()]}%0{len(span[1])}d{path[span.end() :]}"
        numbers = range(int(span[1]), max(int(span[1]), int(span[2])) + 1)
        refuse_part_of_half_replaced(numbered_name(pattern, numbers.start), path)
    else:
        refuse_half_replaced(path, numbered_name(path, 0))
        pattern, found = path, numbered_files(path)
        numbers = range(min(found, default=0), max(found, default=0) + 1)
        if numbers.start:
            log.warning("%s starts at %s. Is a shard missing?", path, found[numbers.start])
    paths = []
    for number in numbers:
        paths.append(numbered_name(pattern, number))
        if not os.path.isfile(paths[-1]):
            raise FormatError(f"{paths[-1]} does not exist, so {path} is not complete.")
    return paths


def refuse_part_of_half_replaced(path: str, name: str | None = None) -> None:
    """For a file that is named on its own, as a shell's `*` names them."""
    folder, file = os.path.split(path)
    # The set of a.h5 also has a-1.h5 and a.h5.txt.
    first_files = {file.removesuffix(".txt"), re.sub(r"-[0-9]+(?=\.[^.]*$)", "", file)}
    for digits in re.finditer(r"[0-9]+", file):
        for width in range(1, len(digits[0]) + 1):
            first_files.add(file[: digits.start()] + "0" * width + file[digits.end() :])
    for first_file in first_files:
        refuse_half_replaced(name or path, os.path.join(folder, first_file))


def sibling_shard(destination: StrPath, sources: Iterable[StrPath]) -> StrPath | None:
    """A source of the NAME-0000i-of-0000N set that `destination` belongs to, if that exists."""
    own_set = _set_of(destination)
    if not own_set or not os.path.exists(destination):
        return None
    return next((source for source in sources if _set_of(source) == own_set), None)


def _set_of(path: StrPath) -> tuple[str, ...] | None:
    """The folder, the name, the count and the extension. Some have a hash before the latter."""
    folder, file = os.path.split(os.path.abspath(path))
    match = _NUMBERED_OF.fullmatch(file)
    if not match:
        return None
    return os.path.realpath(folder), match[1], match[2], os.path.splitext(match[3] and file)[1]
