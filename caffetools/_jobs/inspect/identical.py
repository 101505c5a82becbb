"""Finding identical images, in one dataset or in two, from the digests of their pixels."""

import dataclasses
import os
from typing import NamedTuple

import numpy as np

from caffetools._formats.source import Source
from caffetools._jobs.inspect.findings import MOST_NAMED
from caffetools._jobs.inspect.survey import DIGEST_BYTES, Survey
from caffetools._jobs.job import Report
from caffetools._types import Array


@dataclasses.dataclass
class Identical(Report):
    keys: list[str]
    labels: list[int]


class Repeats(NamedTuple):
    groups: list[Identical]  # first those whose labels differ
    copies: int  # records that repeat an earlier image
    conflicts: int  # images that have several labels


def identical_images(source: Source, survey: Survey) -> Repeats:
    indices, digests = _images(survey)
    _, first, image, sizes = np.unique(
        digests, return_index=True, return_inverse=True, return_counts=True
    )
    labels = np.frombuffer(survey.labels, np.int64)[indices]
    conflicts = np.zeros(len(first), bool)
    conflicts[image[labels != labels[first][image]]] = True
    members = np.flatnonzero(sizes[image] > 1)
    members = members[np.lexsort((first[image[members]], ~conflicts[image[members]]))][:MOST_NAMED]
    groups: dict[int, Identical] = {}
    for member, key in zip(members, _keys(source, indices[members]), strict=True):
        group = groups.setdefault(image[member], Identical([], []))
        group.keys.append(key)
        group.labels.append(int(labels[member]))
    return Repeats(list(groups.values()), len(digests) - len(first), int(conflicts.sum()))


def shared_images(
    source: Source, survey: Survey, other: Source, other_survey: Survey
) -> tuple[int, list[tuple[str, str]]]:
    """How many images are in both datasets, and the first key of each in either."""
    (indices, digests), (other_indices, other_digests) = _images(survey), _images(other_survey)
    _, here, there = np.intersect1d(digests, other_digests, return_indices=True)
    named = np.argsort(here)[:MOST_NAMED]
    keys = _keys(source, indices[here[named]]), _keys(other, other_indices[there[named]])
    return len(here), list(zip(*keys, strict=True))


def _keys(source: Source, indices: Array) -> list[str]:
    return list(map(os.fsdecode, source.keys(indices.tolist())))


def _images(survey: Survey) -> tuple[Array, Array]:
    """The indices and digests of the records that hold an image."""
    digests = np.frombuffer(survey.image_digests, f"S{DIGEST_BYTES}")
    indices = np.flatnonzero(digests != b"")
    return indices, digests[indices]
