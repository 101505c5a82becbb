"""What split made."""

import dataclasses

import numpy as np

from caffetools._base.reports import Report
from caffetools._base.types import Array
from caffetools._base.wording import first_few, log
from caffetools._formats.source import Names
from caffetools._jobs.split.options import SplitOptions
from caffetools._jobs.split.placing import Placement
from caffetools._jobs.split.strata import EVERY_RECORD


@dataclasses.dataclass
class PartReport(Report):
    name: str  # train, val, test, fold0/train, ...
    path: str
    label_db: str | None
    count: int
    labels: dict[int, int]  # the records that have each class, as a label, a box or in a mask


@dataclasses.dataclass
class SplitReport(Report):
    count: int  # in the source
    new: int  # placed by this run; the others are where an earlier one put them
    left_out: list[str]  # the keys of the records that are in no part
    parts: list[PartReport]
    class_names: dict[int, str] | None
    small_classes: list[int]  # those that some part lacks


class ClassCounts:
    """The records of each class in each share."""

    def __init__(self, placement: Placement, options: SplitOptions) -> None:
        strata = placement.classes.strata
        table = strata.table(placement.parts, len(options.shares))
        is_class = (strata.labels != EVERY_RECORD) & table.any(0)
        self._labels: Array = strata.labels[is_class]
        self._table = table[:, is_class]
        self._names: Names = placement.classes.names or {}
        self._options = options

    def of(self, shares: list[int]) -> dict[int, int]:
        return dict(zip(self._labels.tolist(), self._table[shares].sum(0).tolist(), strict=True))

    def small_classes(self) -> list[int]:
        labels: list[int] = self._labels[~self._table.all(0)].tolist()
        return labels

    def warn_of_small_classes(self) -> None:
        described = []
        for column in np.flatnonzero(~self._table.all(0))[:5]:
            label, counts = int(self._labels[column]), self._table[:, column]
            lacking = list(map(self._options.share_name, np.flatnonzero(counts == 0).tolist()))
            title = f"'{self._names[label]}'" if label in self._names else f"class {label}"
            described.append(f"{title} (not in {first_few(lacking)})")
        if described:
            log.warning(
                "Classes with too few records or groups to be in every part: %s.",
                first_few(described, len(self.small_classes())),
            )
