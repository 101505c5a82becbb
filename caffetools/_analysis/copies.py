"""Identical and look-alike images, in one dataset and between several."""

import dataclasses
import os
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from caffetools._analysis.findings import MOST_NAMED
from caffetools._analysis.groups import identical_groups, with_look_alikes
from caffetools._analysis.survey import Survey
from caffetools._analysis.targets import disagreeing, disagreeing_targets
from caffetools._base.reports import Report
from caffetools._base.types import Array
from caffetools._base.wording import log
from caffetools._formats.source import Source


@dataclasses.dataclass
class Group(Report):
    """Records with the same image."""

    keys: list[str]
    labels: list[int]
    conflicts: bool  # its labels, boxes or masks differ
    _indices: list[int]
    _size: int  # also counts the members that are not named


class Repeats(NamedTuple):
    groups: list[Group]  # first those whose labels differ
    total: int  # of all groups
    copies: int  # records that repeat an earlier image
    conflicts: int  # groups whose labels differ


class Grouping(NamedTuple):
    """One dataset's share of the groups."""

    indices: Array  # of its records that hold an image, ascending
    groups: Array  # for each, a number that its copies in any dataset have too


def images_of(survey: Survey) -> Array:
    """The indices of the records that hold an image."""
    return np.flatnonzero(survey.digests() != b"")


def group_images(
    surveys: Sequence[Survey], *, similar: bool, among: Array | None = None
) -> list[Grouping]:
    """With `similar`, the surveys share their likenesses. `among` confines the first survey."""
    indices = [images_of(survey) for survey in surveys]
    indices[0] = indices[0] if among is None else among
    pairs = zip(surveys, indices, strict=True)
    groups = identical_groups(np.concatenate([survey.digests()[own] for survey, own in pairs]))
    if similar:
        starts = np.cumsum([0, *map(len, surveys[:-1])])
        rows = np.concatenate([start + own for start, own in zip(starts, indices, strict=True)])
        groups = with_look_alikes(groups, surveys[0].likeness_array(), rows)
    ends = np.cumsum(list(map(len, indices[:-1])), dtype=int)
    return list(map(Grouping, indices, np.split(groups, ends)))


def conflicts_in(source: Source, survey: Survey, ours: Grouping, labels: Source | None) -> Array:
    """For each image, whether the labels of its group differ. `ours` is the first Grouping."""
    indices, groups = ours
    own = survey.label_array()[indices]
    conflicts = np.zeros(len(groups), bool)
    conflicts[groups[own != own[groups]]] = True
    later = np.flatnonzero((groups != np.arange(len(groups))) & ~conflicts[groups])
    pairs = indices[groups[later]], indices[later]
    if survey.contents.boxes.images or survey.contents.several_labels:
        conflicts[groups[later[disagreeing(source, *pairs)]]] = True
    if labels is not None:
        conflicts[groups[later[disagreeing_targets(labels, *pairs)]]] = True
    return conflicts[groups]


def repeats_in(source: Source, survey: Survey, ours: Grouping, conflicts: Array) -> Repeats:
    indices, groups = ours
    sizes = np.bincount(groups)
    members = np.flatnonzero(sizes[groups] > 1)
    members = members[np.lexsort((groups[members], ~conflicts[members]))][:MOST_NAMED]
    named: dict[int, Group] = {}
    for member, key in zip(members, keys_of(source, indices[members]), strict=True):
        first, conflict = groups[member], bool(conflicts[member])
        group = named.setdefault(first, Group([], [], conflict, [], int(sizes[first])))
        group.keys.append(key)
        group.labels.append(survey.labels[indices[member]])
        group._indices.append(int(indices[member]))
    is_first = groups == np.arange(len(groups))
    counts = (sizes > 1, ~is_first, conflicts & is_first)
    return Repeats(list(named.values()), *(int(np.count_nonzero(flags)) for flags in counts))


def shared_images(ours: Grouping, theirs: Grouping) -> tuple[Array, Array]:
    """Each of our records that has a copy among theirs, and the first such copy."""
    groups, firsts = np.unique(theirs.groups, return_index=True)
    leaked = np.flatnonzero(np.isin(ours.groups, groups))
    return ours.indices[leaked], theirs.indices[firsts[groups.searchsorted(ours.groups[leaked])]]


def keys_of(source: Source, indices: Array) -> list[str]:
    return list(map(os.fsdecode, source.keys(indices.tolist())))


def incomparable(sources: Sequence[Source], surveys: Sequence[Survey], similar: bool) -> str | None:
    """Why two datasets cannot be compared. It warns of what weakens the comparison."""
    for source, survey in zip(sources, surveys, strict=True):
        if not survey.forms:
            why = "".join(f" ({bad.key}: {bad.cause})" for bad in survey.bad[:1])
            return f"{source.name} holds no image to compare{why}."
        if unread := len(survey) - survey.forms.total():
            log.warning("%s: records without an image to compare: %d.", source.name, unread)
    ours, theirs = ({form.shape[1:] for form in survey.forms} for survey in surveys)
    if not similar and not ours & theirs:
        log.warning(
            "%s and %s share no height×width, so --disjoint_from cannot fail: "
            "a resized copy is another image, unless you pass --similar.",
            *(source.name for source in sources),
        )
    return None
