"""The reports on a mean file and on an image list."""

import dataclasses
import itertools
import os
from collections import Counter
from collections.abc import Iterator
from typing import TypeVar

import numpy as np

from caffetools._analysis import findings
from caffetools._analysis.findings import MOST_NAMED
from caffetools._analysis.problems import Problem, Verdict
from caffetools._base.reports import Report
from caffetools._base.types import Progress
from caffetools._base.wording import first_few
from caffetools._formats.boxes.path_index import spelling
from caffetools._formats.lists.class_names import ClassNames
from caffetools._formats.lists.image_list import ImageList
from caffetools._formats.lists.list_reader import read_list
from caffetools._jobs.inspect.options import InspectOptions
from caffetools.errors import CaffeToolsError
from caffetools.io._archives.roots import is_archive
from caffetools.io._mean import channel_means, mean_problems, read_mean

_Item = TypeVar("_Item")


@dataclasses.dataclass
class MeanFileReport(Verdict):
    kind: str
    shape: list[int]
    min: float
    max: float
    mean: list[float]


@np.errstate(all="ignore")  # NaN and infinity are reported as a problem
def inspect_mean(options: InspectOptions) -> MeanFileReport:
    mean = read_mean(options.path)
    report = MeanFileReport(
        kind="mean",
        shape=list(mean.shape),
        min=mean.min().item(),
        max=mean.max().item(),
        mean=channel_means(mean),
    )
    report.note(Problem("bad_mean", sentence) for sentence in mean_problems(mean))
    report.fail(options.expect.unmet_shape(Counter([mean.shape]), 1))
    return report


@dataclasses.dataclass
class Repeated(Report):
    path: str
    lines: list[int]
    conflicts: bool  # its labels differ


@dataclasses.dataclass
class Missing(Report):
    path: str
    line: int


@dataclasses.dataclass
class ListReport(Verdict):
    kind: str
    count: int
    label_kind: str  # class, none, numbers or mask
    labels: dict[int, int]  # of classes only
    repeated: list[Repeated]
    missing: list[Missing] | None  # None without a root
    _names: ClassNames | None


def inspect_list(options: InspectOptions) -> ListReport:
    root, class_names, expect = options.root, options.class_names, options.expect
    if root and not (os.path.isdir(root) or is_archive(root)):
        raise CaffeToolsError(f"--root {root} is not a folder or an archive.")
    entries = read_list(
        options.path,
        root=root or "",
        encoding=options.list_encoding,
        class_names=class_names,
        wide_labels=True,
        layout=options,
    )
    kind = label_kind(entries)
    labels = np.frombuffer(entries.labels, np.int32).astype(np.int64)
    counts = findings.histogram(labels) if kind == "class" else {}
    report = ListReport("list", len(entries), kind, counts, [], None, class_names)
    if counts:
        empty = findings.empty_classes(counts, class_names)
        report.note(findings.label_problems(labels, counts, "convert_imageset --shuffle"))
        report.note(findings.name_problems(counts, empty, class_names))
    _find_repeated(entries, report)
    if root is not None:
        _find_missing(entries, report, options.progress)
    report.fail([*expect.unmet_count(len(entries)), *expect.unmet_classes(counts)])
    return report


def _find_repeated(entries: ImageList, report: ListReport) -> None:
    report.repeated, count = _first_and_count(_repeated(entries))
    if conflicts := [entry.path for entry in report.repeated if entry.conflicts]:
        sentence = f"Paths listed with different labels: {first_few(conflicts)}."
        report.note([Problem("conflicting_labels", sentence)])
    if count:
        report.note([Problem("repeated_paths", f"Paths listed more than once: {count:,}.")])


def _find_missing(entries: ImageList, report: ListReport, progress: Progress) -> None:
    report.missing, count = _first_and_count(_missing(entries, progress))
    if not count:
        return
    first = report.missing[0]
    place = os.fsdecode(entries.root.joined(os.fsencode(first.path)))
    index = entries.lines.index(first.line)
    hint = "" if entries.root.find(entries.paths[index]) else entries.missing_hint(index)
    sentence = f"Missing files: {count:,}. The first was looked for at {place}. {hint}"
    report.note([Problem("missing_files", sentence.rstrip())])


def _first_and_count(items: Iterator[_Item]) -> tuple[list[_Item], int]:
    first = list(itertools.islice(items, MOST_NAMED))
    return first, len(first) + sum(1 for _ in items)


def label_kind(entries: ImageList) -> str:
    if len(entries.masks):
        return "mask"
    if not entries.vector_size:
        return "none"
    return "class" if np.array_equal(entries.vectors, entries.labels) else "numbers"


def _repeated(entries: ImageList) -> Iterator[Repeated]:
    """First those whose labels differ. It goes by hashes: a dictionary of paths would be large."""

    def images(index: int) -> bytes:
        return b"\0".join(map(spelling, entries.images(index)))

    def label(index: int) -> bytes:
        return entries.masks[index] if entries.masks else entries.numbers(index).tobytes()

    hashes = np.fromiter((hash(images(index)) for index in range(len(entries))), np.int64)
    _, first, group, sizes = np.unique(
        hashes, return_index=True, return_inverse=True, return_counts=True
    )
    suspects = np.flatnonzero(sizes[group] > 1)
    suspects = suspects[np.argsort(first[group[suspects]], kind="stable")]
    for conflicts in (True, False):
        for _, run in itertools.groupby(suspects.data, images):
            indices = list(run)
            if len(indices) > 1 and conflicts == (len(set(map(label, indices))) > 1):
                lines = [entries.lines[index] for index in indices]
                yield Repeated(os.fsdecode(entries.paths[indices[0]]), lines, conflicts)


def _missing(entries: ImageList, progress: Progress) -> Iterator[Missing]:
    for index, line in enumerate(entries.lines):
        if not index % 1000:
            progress(index, len(entries))
        for path in entries.files(index):
            if entries.root.find(path) is None:
                yield Missing(os.fsdecode(path), line)
