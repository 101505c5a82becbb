"""A folder of Parquet shards, as Hugging Face's repositories hold them, and its splits."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from caffetools._base.types import StrPath
from caffetools._base.wording import first_few
from caffetools._formats.keys import numeric_order
from caffetools._formats.splits import split_name, training_first, usual_split
from caffetools.errors import FormatError
from caffetools.io._file_kinds import IMAGE_EXTENSIONS

_SHARD = re.compile(r"(?P<name>.+)-(?P<number>[0-9]{5,6})-of-(?P<count>[0-9]{5,6})\b.*")
_MOST_LEVELS = 4
_MOST_PICTURES = 16  # of a repository's README
_MOST_ENTRIES = 2000  # to look at for a first shard


def _entries(folder: StrPath, level: int = 1) -> Iterator[os.DirEntry[str]]:
    """All that is not hidden, as a download's `.cache` is."""
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith("."):
                continue
            yield entry
            if level < _MOST_LEVELS and entry.is_dir() and os.access(entry.path, os.R_OK):
                yield from _entries(entry.path, level + 1)


def _is_parquet(name: str) -> bool:
    return name.lower().endswith(".parquet") and name != "metadata.parquet"


def is_repository(folder: StrPath) -> bool:
    """Whether its records are in Parquet files, and not in image files."""
    has_parquet, pictures = False, 0
    for count, entry in enumerate(_entries(folder)):
        if _is_parquet(entry.name) and _SHARD.fullmatch(entry.name):
            return True
        has_parquet |= _is_parquet(entry.name)
        pictures += entry.name.rpartition(".")[2].lower() in IMAGE_EXTENSIONS
        if pictures > _MOST_PICTURES or count > _MOST_ENTRIES:
            break
    return has_parquet and not pictures


def shards_by_split(folder: str) -> dict[str, list[str]]:
    """The files of each split, in order. A folder without splits has one, with an empty name."""
    paths = [e.path for e in _entries(folder) if _is_parquet(e.name) and not e.is_dir()]
    splits, subsets = defaultdict[str, list[str]](list), set()
    for path in sorted(paths, key=lambda path: numeric_order(os.fsencode(path))):
        split, subset = _split_and_subset(PurePath(path).relative_to(folder))
        splits[split].append(path)
        subsets.add(os.path.join(folder, *subset))
    if len(subsets) > 1:
        raise FormatError(
            f"{folder} holds several sets of Parquet files. Name one of "
            f"{first_few(sorted(subsets))}."
        )
    if "" in splits and len(splits) > 1:
        for path in splits.pop(""):
            splits[PurePath(path).stem].append(path)
    return training_first(splits)


def _split_and_subset(path: PurePath) -> tuple[str, Sequence[str]]:
    """A split is named by a folder, by what comes before a shard's number, or by a word."""
    *folders, file = path.parts
    for level, folder in enumerate(folders):
        if split := usual_split(folder.removeprefix("partial-")):
            return split, folders[:level]
    if shard := _SHARD.fullmatch(file):
        return split_name(shard["name"]), folders
    named = filter(None, map(usual_split, re.split(r"[-._ 0-9]+", file)))
    return next(named, ""), folders


def refuse_missing_shards(paths: Sequence[str]) -> None:
    """Their names say how many there are. Old shards of another count may have been left too."""
    numbers = defaultdict[tuple[str, str], list[int]](list)
    for path in paths:
        if shard := _SHARD.fullmatch(path):
            numbers[shard["name"], shard["count"]].append(int(shard["number"]))
    for (name, count), found in numbers.items():
        first = 1 if max(found) == int(count) else 0
        if missing := set(range(first, first + int(count))) - set(found):
            raise FormatError(
                f"{name}-{min(missing):0{len(count)}}-of-{count}.parquet is missing. Download "
                "it, or give `copy` the other shards as files."
            )
        if len(found) > int(count) or sum(other == name for other, _ in numbers) > 1:
            raise FormatError(
                f"{name}-*.parquet holds shards of more than one version. Remove the older ones."
            )
