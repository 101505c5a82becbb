"""A dataset's splits: their names, and which of them a command reads."""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from typing import TypeVar

from caffetools.errors import OptionError

Value = TypeVar("Value")

_USUAL_NAMES = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}
_ORDER = ("train", "val", "trainval", "test")


def usual_split(name: str) -> str | None:
    """`train`, `val` or `test`, for any usual spelling of one."""
    return _USUAL_NAMES.get(name.lower())


def split_name(name: str) -> str:
    """What we call a split. One with an unusual name keeps it."""
    return "trainval" if name.lower() == "trainval" else usual_split(name) or name


def is_usual(name: str) -> bool:
    return split_name(name) in _ORDER


def split_in(text: str) -> str | None:
    """The split that is a word of a name, as in `instances_val2017.json`."""
    return next(
        (split_name(word) for word in re.findall("[A-Za-z]+", text) if is_usual(word)), None
    )


def training_first(splits: Mapping[str, Value]) -> dict[str, Value]:
    """Training first, and unusual names last."""
    names = [name for name in _ORDER if name in splits] + sorted(splits.keys() - set(_ORDER))
    return {name: splits[name] for name in names}


def may_overlap(first: str, second: str) -> bool:
    """Whether records in both are no leak: VOC's `trainval` is made of `train` and `val`."""
    return {first, second} in ({"trainval", "train"}, {"trainval", "val"})


def choose_split(
    dataset: str, splits: Collection[str], wanted: str | None, *, uses_labels: bool
) -> str | None:
    """The split to read, or None for all records.

    Whatever stores or uses labels must be told which, or test images would be trained on.
    """
    listing = ", ".join(splits)
    if wanted is None:
        if uses_labels and len(splits) > 1:
            raise OptionError(f"{dataset} has the splits {listing}. Choose one with --split.")
        return None
    if not splits:
        raise OptionError(f"{dataset} has no splits. Leave out --split.")
    name = split_name(wanted)
    if name in splits:
        return name
    for split in splits:
        if split.casefold() == name.casefold():
            return split
    raise OptionError(f"{dataset} has no split '{wanted}'. Its splits are {listing}.")


def split_folders(folders: Iterable[bytes]) -> dict[bytes, str]:
    """The folders that are splits, with their names, given the folders that hold images.

    They are siblings that all have a split's name, at the top or inside a lone folder, as in
    `images/train/`. Every folder ends in a slash, but the root, which is empty.
    """
    folders, above = list(folders), b""
    while True:
        inside = (folder[len(above) :] for folder in folders if folder.startswith(above))
        names = {folder.partition(b"/")[0] for folder in inside} - {b""}
        splits = {above + name + b"/": usual_split(os.fsdecode(name)) for name in sorted(names)}
        if all(splits.values()):
            return {folder: name for folder, name in splits.items() if name}
        if len(splits) > 1:
            return {}
        (above,) = splits
