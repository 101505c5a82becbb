"""Names of numbered files: `train-%06d.tar`, and for reading also `train-{000000..000009}.tar`."""

import os
import re

from caffetools._base.wording import log
from caffetools.errors import FormatError

_NUMBER = re.compile(r"%(?:0([1-9]))?d(?=[^/]*$)")
_RANGE = re.compile(r"\{([0-9]{1,9})\.\.([0-9]{1,9})\}")


def is_pattern(path: str) -> bool:
    return bool(_NUMBER.search(path) or _RANGE.search(path)) and not os.path.isfile(path)


def has_number(path: str) -> bool:
    """Whether it is a pattern that shards can be written under."""
    return bool(_NUMBER.search(path))


def numbered_name(pattern: str, number: int) -> str:
    return _NUMBER.sub(lambda match: str(number).zfill(int(match[1] or 0)), pattern, count=1)


def numbered_files(pattern: str) -> dict[int, str]:
    """Those that exist, by number."""
    folder, name = os.path.split(pattern)
    start, _, end = _NUMBER.split(name, maxsplit=1)
    found = {}
    for file in os.listdir(folder or ".") if os.path.isdir(folder or ".") else ():
        match = re.fullmatch(f"{re.escape(start)}([0-9]+){re.escape(end)}", file)
        if match and numbered_name(name, int(match[1])) == file:
            found[int(match[1])] = os.path.join(folder, file)
    return found


def shard_paths(path: str) -> list[str]:
    """The files that a name stands for, in order, with none missing."""
    if not is_pattern(path):
        return [path]
    if span := _RANGE.search(path):
        pattern = f"{path[: span.start()]}%0{len(span[1])}d{path[span.end() :]}"
        numbers = range(int(span[1]), max(int(span[1]), int(span[2])) + 1)
    else:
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
