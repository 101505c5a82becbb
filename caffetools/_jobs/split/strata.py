"""The classes of each record, which every part should have its share of."""

from typing import NamedTuple

import numpy as np

from caffetools._base.types import Array

EVERY_RECORD = -(2**40)  # a label that no class has


class Strata(NamedTuple):
    """Entry i says that the record `records[i]` has the class `labels[classes[i]]`.

    Every record has an entry. With `overlap` it may have several, as for its boxes, and one of
    them is EVERY_RECORD, which keeps the parts' sizes at their shares.
    """

    records: Array
    classes: Array
    labels: Array
    overlap: bool

    def table(self, parts: Array, count: int) -> Array:
        """The records of each class in each of `count` parts. A negative part is none."""
        owners, width = parts[self.records], len(self.labels)
        codes = owners[owners >= 0].astype(np.int64) * width + self.classes[owners >= 0]
        return np.bincount(codes, minlength=count * width).reshape(count, width)


def one_class_each(labels: Array) -> Strata:
    distinct, classes = np.unique(labels, return_inverse=True)
    return Strata(np.arange(len(labels), dtype=np.int32), classes.astype(np.int32), distinct, False)


def several_classes_each(count: int, records: Array, labels: Array) -> Strata:
    """Of `count` records, `records[i]` has the class `labels[i]`."""
    distinct = np.unique(labels)
    classes = np.searchsorted(distinct, labels).astype(np.int32) + 1
    return Strata(
        np.concatenate([np.arange(count, dtype=np.int32), records.astype(np.int32)]),
        np.concatenate([np.zeros(count, np.int32), classes]),
        np.concatenate([[EVERY_RECORD], distinct]).astype(np.int64),
        True,
    )


def no_classes(count: int) -> Strata:
    """For numbers or target images, where only the parts' sizes matter."""
    return one_class_each(np.full(count, EVERY_RECORD))
