"""Reporting the images that occur twice: within a dataset, or in another one too."""

from collections.abc import Sequence
from typing import NamedTuple

from caffetools._analysis.copies import (
    Grouping,
    Repeats,
    conflicts_in,
    group_images,
    incomparable,
    keys_of,
    repeats_in,
    shared_images,
)
from caffetools._analysis.examined import Examined, Leak
from caffetools._analysis.findings import MOST_NAMED
from caffetools._analysis.problems import Problem
from caffetools._analysis.survey import Survey
from caffetools._base.wording import first_few
from caffetools._formats.lists.class_names import ClassNames
from caffetools._formats.source import Source


class Other(NamedTuple):
    """A dataset of --disjoint_from."""

    source: Source
    survey: Survey
    names: ClassNames | None


def find_identical(found: Examined) -> None:
    (grouping,) = group_images([found.survey], similar=False)
    report, repeats = found.report, _find_repeats(found, grouping)
    report.identical = repeats.groups
    if repeats.conflicts:
        sentence = f"Images that appear under different labels: {repeats.conflicts:,}."
        report.note([Problem("conflicting_labels", sentence)])
    if repeats.copies:
        sentence = f"Records that repeat an earlier image: {repeats.copies:,}."
        report.note([Problem("duplicates", sentence)])


def compare(found: Examined, others: Sequence[Other], similar: bool) -> None:
    """Look for leaks into the others, and with `similar` for look-alikes everywhere."""
    surveys = [found.survey, *(other.survey for other in others)]
    ours, *rest = group_images(surveys, similar=similar)
    if similar:
        _report_similar(found, ours)
    for other, theirs in zip(others, rest, strict=True):
        sources = [found.source, other.source]
        if obstacle := incomparable(sources, [found.survey, other.survey], similar):
            found.report.fail([Problem("incomparable", obstacle, other.source.name)])
        else:
            _report_leak(found, ours, other, theirs, similar)


def _find_repeats(found: Examined, ours: Grouping) -> Repeats:
    conflicts = conflicts_in(found.source, found.survey, ours, found.targets)
    found.repeats = repeats_in(found.source, found.survey, ours, conflicts)
    return found.repeats


def _report_similar(found: Examined, ours: Grouping) -> None:
    exact = found.repeats or Repeats([], 0, 0, 0)  # which need no second mention
    report, repeats = found.report, _find_repeats(found, ours)
    report.similar = repeats.groups
    report.too_plain = found.survey.too_plain(ours.indices)
    if repeats.conflicts != exact.conflicts:
        sentence = f"Groups of look-alikes whose labels differ: {repeats.conflicts:,}."
        report.note([Problem("conflicting_look_alikes", sentence)])
    if repeats.copies != exact.copies:
        sentence = f"Records that look like an earlier image: {repeats.copies:,}."
        report.note([Problem("look_alikes", sentence)])


def _report_leak(
    found: Examined, ours: Grouping, other: Other, theirs: Grouping, similar: bool
) -> None:
    source, name = found.source, other.source.name
    here, there = shared_images(ours, theirs)
    count, here, there = len(here), here[:MOST_NAMED], there[:MOST_NAMED]
    pairs = list(zip(keys_of(source, here), keys_of(other.source, there), strict=True))
    found.report.shared[name] = pairs
    if count:
        found.leaks.append(Leak(other.source, other.names, count, here.tolist(), there.tolist()))
        examples = first_few([f"{a} = {b}" for a, b in pairs[:3]], count)
        images = "Look-alike images" if similar else "Images"
        sentence = f"{images} in both {source.name} and {name}: {count:,} ({examples})."
        found.report.fail([Problem("leak", sentence, name)])
