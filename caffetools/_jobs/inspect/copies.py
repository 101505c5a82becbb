"""Reporting the images that occur twice: within a dataset, or in another one too."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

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
from caffetools._analysis.summary import SplitLeak
from caffetools._analysis.survey import Survey
from caffetools._base.wording import first_few
from caffetools._formats.lists.class_names import ClassNames
from caffetools._formats.source import Source
from caffetools._formats.splits import may_overlap


class Other(NamedTuple):
    """A dataset of --disjoint_from."""

    source: Source
    survey: Survey
    names: ClassNames | None


def find_identical(found: Examined, similar: bool) -> None:
    """With `similar`, leaks between splits are left to `compare`, which finds more of them."""
    (grouping,) = group_images([found.survey], similar=False)
    report, repeats = found.report, _find_repeats(found, grouping)
    report.identical = repeats.groups
    if repeats.conflicts:
        sentence = f"Images that appear under different labels: {repeats.conflicts:,}."
        report.note([Problem("conflicting_labels", sentence)])
    if repeats.copies:
        sentence = f"Records that repeat an earlier image: {repeats.copies:,}."
        report.note([Problem("duplicates", sentence)])
    if not similar:
        _report_split_leaks(found, grouping, similar)


def compare(found: Examined, others: Sequence[Other], similar: bool) -> None:
    """Look for leaks into the others, and with `similar` for look-alikes everywhere."""
    surveys = [found.survey, *(other.survey for other in others)]
    ours, *rest = group_images(surveys, similar=similar)
    if similar:
        _report_similar(found, ours)
        _report_split_leaks(found, ours, similar)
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
        titles = _title(source), _title(other.source)
        if source.split and source.name == name:
            titles = source.split, "its other splits"
        leak = Leak(name, titles, other.source, other.names, count, here.tolist(), there.tolist())
        found.leaks.append(leak)
        found.report.fail([_leak_problem(leak, pairs, similar)])


def _title(source: Source) -> str:
    return f"{source.name} ({source.split})" if source.split else source.name


def _report_split_leaks(found: Examined, ours: Grouping, similar: bool) -> None:
    source, report = found.source, found.report
    if len(source.splits) < 2:
        return
    members = {name: np.isin(ours.indices, indices) for name, indices in source.splits.items()}
    report.split_leaks = []
    for titles in itertools.combinations(members, 2):
        if may_overlap(*titles):
            continue
        sides = (Grouping(ours.indices[members[s]], ours.groups[members[s]]) for s in titles)
        here, there = shared_images(*sides)
        count, here, there = len(here), here[:MOST_NAMED], there[:MOST_NAMED]
        if count:
            pairs = list(zip(keys_of(source, here), keys_of(source, there), strict=True))
            subject = " and ".join(titles)
            leak = Leak(subject, titles, None, report._names, count, here.tolist(), there.tolist())
            found.leaks.append(leak)
            report.split_leaks.append(SplitLeak(titles, count, pairs))
            report.note([_leak_problem(leak, pairs, similar)])


def _leak_problem(leak: Leak, pairs: Sequence[tuple[str, str]], similar: bool) -> Problem:
    examples = first_few([f"{ours} = {theirs}" for ours, theirs in pairs[:3]], leak.total)
    images = "Look-alike images" if similar else "Images"
    sentence = f"{images} in both {' and '.join(leak.titles)}: {leak.total:,} ({examples})."
    return Problem("leak", sentence, leak.subject)
