"""What a folder of images holds, in any layout: its labelled entries, classes and splits."""

import dataclasses
import heapq
import os
import re
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from caffetools._base.packed import PackedBytes
from caffetools._base.types import Array
from caffetools._base.wording import first_few, log
from caffetools._formats.lists.class_names import ClassNames
from caffetools._formats.lists.image_list import ImageList
from caffetools._formats.reading import Reading

UNLABELLED = -1  # as in Hugging Face's test splits


@dataclasses.dataclass
class FolderDataset:
    entries: ImageList  # without line numbers
    names: dict[int, str] = dataclasses.field(default_factory=dict)  # by label
    splits: dict[str, Sequence[int]] = dataclasses.field(default_factory=dict)  # rows of entries
    given: ClassNames | None = None  # the file that numbered the classes, if one did
    skipped: int = 0  # files that are neither used nor hidden

    def keep_split(self, split: str) -> None:
        """Become one split, with the classes of all."""
        if self.warn_if_unlabelled(split):
            self.entries.has_labels = False
        self.entries.keep(self.splits[split])
        self.splits = {}

    @property
    def unsplit(self) -> Array:
        """The rows that are in none of the splits, if there are any splits."""
        is_left = np.full(len(self.entries), bool(self.splits))
        for rows in self.splits.values():
            is_left[np.asarray(rows, np.intp)] = False
        return np.flatnonzero(is_left)

    def warn_of_unsplit(self) -> None:
        if len(self.unsplit):
            paths = [self.entries.paths[row] for row in self.unsplit]
            log.warning("Left out, as in none of the splits: %s.", few_paths(paths))

    def keep_all_splits(self) -> None:
        """Leave out the images that are in none of them."""
        if not len(self.unsplit):
            return
        self.warn_of_unsplit()
        kept = np.delete(np.arange(len(self.entries)), self.unsplit)
        self.entries.keep(kept.data)
        for name, rows in self.splits.items():
            self.splits[name] = array("I", kept.searchsorted(rows).data)

    def warn_if_unlabelled(self, split: str) -> bool:
        """Warn of a split that has no labels though others have, and return whether it is one."""
        labels = self.entries.labels
        if self.entries.annotations or any(labels[row] != UNLABELLED for row in self.splits[split]):
            return False
        name = self.entries.name
        log.warning("%s: the split %s has no labels, so its images get label -1.", name, split)
        return True

    def leave_out(self, cause: str, paths: Collection[bytes] | PackedBytes) -> None:
        """Warn of files that are no part of the dataset."""
        if len(paths):
            self.skipped += len(paths)
            log.warning("Left out, %s: %s.", cause, few_paths(paths))


def few_paths(paths: Collection[bytes] | PackedBytes) -> str:
    """The first few by name, so that a message does not depend on the file system's order."""
    return first_few(list(map(os.fsdecode, heapq.nsmallest(5, paths))), len(paths))


def numbering_file(reading: Reading, names: Collection[str]) -> ClassNames | None:
    """--labels_file, unless it is there to name other classes, as under --relabel."""
    given = reading.class_names
    if given and names and not reading.meets_by_name and not given.holds_any(names):
        return None
    return given


def warn_of_twins(names: Iterable[str], file_name: str) -> None:
    """People type the classes in a table or in XML files, and not always in the same way."""
    groups = defaultdict(list)
    for name in sorted(names):
        groups[re.sub(r"[\s_.]", "", unicodedata.normalize("NFKC", name)).casefold()].append(name)
    twins = [" and ".join(f"'{n}'" for n in group) for group in groups.values() if len(group) > 1]
    if twins:
        log.warning(
            "%s: these are nearly the same, but are separate classes: %s.",
            file_name,
            first_few(twins),
        )


def number_classes(names: Iterable[str]) -> dict[str, int]:
    """In the order of their names, or by value if all are numbers: as text, 10 would be class 2."""
    ordered = sorted(names)
    if all(name.isascii() and name.isdigit() and len(name) < 100 for name in ordered):
        ordered.sort(key=int)
    return {name: label for label, name in enumerate(ordered)}
