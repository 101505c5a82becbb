"""Finding identical images, in one database or in two, from the digests of their pixels."""

import dataclasses
import os

import numpy as np

from caffetools._jobs.inspect.records import keys_at
from caffetools._jobs.inspect.survey import DIGEST_BYTES, Survey
from caffetools.db import Reader
from caffetools.io._wire import Array


@dataclasses.dataclass(frozen=True, slots=True)
class Identical:
    keys: list[str]
    labels: list[int]

    @property
    def conflicts(self) -> bool:
        return len(set(self.labels)) > 1


def identical_images(reader: Reader, survey: Survey) -> list[Identical]:
    """Each group of records with one image: first the groups whose labels differ."""
    indices, digests = _images(survey)
    _, first, image, copies = np.unique(
        digests, return_index=True, return_inverse=True, return_counts=True
    )
    repeated = copies[image] > 1
    members = indices[repeated].tolist()
    groups: dict[int, Identical] = {}
    leaders = first[image[repeated]].tolist()
    for index, leader, key in zip(members, leaders, keys_at(reader, members), strict=True):
        group = groups.setdefault(leader, Identical([], []))
        group.keys.append(os.fsdecode(key))
        group.labels.append(survey.labels[index])
    return sorted(groups.values(), key=lambda group: not group.conflicts)


def shared_images(
    reader: Reader, survey: Survey, other: Reader, other_survey: Survey
) -> list[tuple[str, str]]:
    """For each image in both databases, its first key in either."""
    (indices, digests), (other_indices, other_digests) = _images(survey), _images(other_survey)
    _, here, there = np.intersect1d(digests, other_digests, return_indices=True)
    pairs = sorted(zip(indices[here].tolist(), other_indices[there].tolist(), strict=True))
    wanted = sorted(index for _, index in pairs)
    other_keys = dict(zip(wanted, keys_at(other, wanted), strict=True))
    keys = keys_at(reader, [index for index, _ in pairs])
    return [
        (os.fsdecode(key), os.fsdecode(other_keys[index]))
        for key, (_, index) in zip(keys, pairs, strict=True)
    ]


def _images(survey: Survey) -> tuple[Array, Array]:
    """The indices and digests of the records that hold an image."""
    digests = np.frombuffer(survey.image_digests, f"S{DIGEST_BYTES}")
    indices = np.flatnonzero(digests != b"")
    return indices, digests[indices]
