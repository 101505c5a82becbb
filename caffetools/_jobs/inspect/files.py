"""The reports on a mean file and on an image list."""

import dataclasses
import itertools
import os
from collections import Counter
from collections.abc import Iterator
from typing import TypeVar

import numpy as np

from caffetools._jobs.convert_mean import mean_problems
from caffetools._jobs.inspect import findings
from caffetools._jobs.inspect.findings import MOST_NAMED, Expectations
from caffetools._parallel import Progress, no_progress
from caffetools._staging import StrPath
from caffetools._wording import first_few
from caffetools.errors import CaffeToolsError
from caffetools.io._class_names import ClassNames
from caffetools.io._lists import ImageList, read_list
from caffetools.io._mean import read_mean
from caffetools.io._wire import Shape

_Item = TypeVar("_Item")


@dataclasses.dataclass
class MeanReport:
    shape: Shape
    min: float
    max: float
    mean: list[float]
    problems: list[str]
    failures: list[str]


@np.errstate(all="ignore")  # NaN and infinity are reported as a problem
def inspect_mean(path: StrPath, *, expect: Expectations) -> MeanReport:
    mean = read_mean(path)
    return MeanReport(
        shape=mean.shape,
        min=mean.min().item(),
        max=mean.max().item(),
        mean=mean.mean((1, 2), float).tolist(),
        problems=list(mean_problems(mean)),
        failures=list(expect.unmet_shape(Counter([mean.shape]), 1)),
    )


@dataclasses.dataclass
class Repeated:
    path: str
    lines: list[int]
    conflicts: bool  # its labels differ


@dataclasses.dataclass
class Missing:
    path: str
    line: int


@dataclasses.dataclass
class ListReport:
    count: int
    label_kind: str  # class, none, numbers or mask
    labels: dict[int, int]  # of classes only
    repeated: list[Repeated]
    missing: list[Missing] | None  # None without a root
    problems: list[str]
    failures: list[str]


def inspect_list(
    path: StrPath,
    *,
    root: StrPath | None = None,
    list_encoding: str | None = None,
    class_names: ClassNames | None = None,
    expect: Expectations,
    progress: Progress = no_progress,
) -> ListReport:
    if root and not os.path.isdir(root):
        raise CaffeToolsError(f"--root {root} is not a folder.")
    entries = read_list(
        path, root=root or "", encoding=list_encoding, class_names=class_names, wide_labels=True
    )
    kind = _label_kind(entries)
    labels = np.frombuffer(entries.labels, np.int32).astype(np.int64)
    counts = findings.histogram(labels) if kind == "class" else {}
    problems: list[str] = []
    if counts:
        problems += findings.label_problems(labels, counts, "convert_imageset --shuffle")
        problems += findings.nameless_labels(counts, class_names)

    repeated, repeats = _first_and_count(_repeated(entries))
    if conflicts := [entry.path for entry in repeated if entry.conflicts]:
        problems.append(f"Paths listed with different labels: {first_few(conflicts)}.")
    if repeats:
        problems.append(f"Paths listed more than once: {repeats:,}.")
    missing, absent = (None, 0) if root is None else _first_and_count(_missing(entries, progress))
    if missing:
        first = os.fsdecode(entries.root.joined(os.fsencode(missing[0].path)))
        problems.append(f"Missing files: {absent:,}. The first was looked for at {first}.")
    failures = [*expect.unmet_count(len(entries)), *expect.unmet_classes(counts)]
    return ListReport(len(entries), kind, counts, repeated, missing, problems, failures)


def _first_and_count(items: Iterator[_Item]) -> tuple[list[_Item], int]:
    first = list(itertools.islice(items, MOST_NAMED))
    return first, len(first) + sum(1 for _ in items)


def _label_kind(entries: ImageList) -> str:
    if len(entries.masks):
        return "mask"
    if not entries.vector_size:
        return "none"
    return "class" if np.array_equal(entries.vectors, entries.labels) else "numbers"


def _repeated(entries: ImageList) -> Iterator[Repeated]:
    """First those whose labels differ. It goes by hashes: a dictionary of paths would be large."""

    def spelling(index: int) -> bytes:
        return os.path.normpath(entries.paths[index].replace(b"\\", b"/"))

    def label(index: int) -> bytes:
        size = entries.vector_size
        vector = entries.vectors[index * size : (index + 1) * size]
        return entries.masks[index] if len(entries.masks) else vector.tobytes()

    hashes = np.fromiter((hash(spelling(index)) for index in range(len(entries))), np.int64)
    _, first, group, sizes = np.unique(
        hashes, return_index=True, return_inverse=True, return_counts=True
    )
    suspects = np.flatnonzero(sizes[group] > 1)
    suspects = suspects[np.argsort(first[group[suspects]], kind="stable")]
    for conflicts in (True, False):
        for _, run in itertools.groupby(suspects.data, spelling):
            indices = list(run)
            if len(indices) > 1 and conflicts == (len(set(map(label, indices))) > 1):
                lines = [entries.lines[index] for index in indices]
                yield Repeated(os.fsdecode(entries.paths[indices[0]]), lines, conflicts)


def _missing(entries: ImageList, progress: Progress) -> Iterator[Missing]:
    columns = [entries.paths, entries.masks] if len(entries.masks) else [entries.paths]
    for index, line in enumerate(entries.lines):
        if not index % 1000:
            progress(index, len(entries))
        for column in columns:
            if entries.root.find(column[index]) is None:
                yield Missing(os.fsdecode(column[index]), line)
