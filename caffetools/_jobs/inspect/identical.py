"""Finding identical images, in one database or in two, from the digests of their pixels."""

import dataclasses
import os
from typing import NamedTuple

import numpy as np

from caffetools._jobs.inspect.findings import MOST_NAMED
from caffetools._jobs.inspect.records import keys_at
from caffetools._jobs.inspect.survey import DIGEST_BYTES, Survey
from caffetools.db import Reader
from caffetools.io._wire import Array


@dataclasses.dataclass(frozen=True)
class Identical:
    keys: list[str]
    labels: list[int]


class Repeats(NamedTuple):
    groups: list[Identical]  # first those whose labels differ
    copies: int  # records that repeat an earlier image
    conflicts: int  # images that have several labels


def identical_images(reader: Reader, survey: Survey) -> Repeats:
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
    for member, key in zip(members, _keys(reader, indices[members]), strict=True):
        group = groups.setdefault(image[member], Identical([], []))
        group.keys.append(key)
        group.labels.append(int(labels[member]))
    return Repeats(list(groups.values()), len(digests) - len(first), int(conflicts.sum()))


def shared_images(
    reader: Reader, survey: Survey, other: Reader, other_survey: Survey
) -> tuple[int, list[tuple[str, str]]]:
    """How many images are in both databases, and the first key of each in either."""
    (indices, digests), (other_indices, other_digests) = _images(survey), _images(other_survey)
    _, here, there = np.intersect1d(digests, other_digests, return_indices=True)
    named = np.argsort(here)[:MOST_NAMED]
    keys = _keys(reader, indices[here[named]]), _keys(other, other_indices[there[named]])
    return len(here), list(zip(*keys, strict=True))


def _keys(reader: Reader, indices: Array) -> list[str]:
    ascending = sorted(indices.tolist())
    found = dict(zip(ascending, keys_at(reader, ascending), strict=True))
    return [os.fsdecode(found[index]) for index in indices.tolist()]


def _images(survey: Survey) -> tuple[Array, Array]:
    """The indices and digests of the records that hold an image."""
    digests = np.frombuffer(survey.image_digests, f"S{DIGEST_BYTES}")
    indices = np.flatnonzero(digests != b"")
    return indices, digests[indices]
