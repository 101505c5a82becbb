"""How many records of each class each part holds, against its share."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from caffetools._base.types import Array

Holding = Sequence[tuple[int, int]]
"""What a group holds: each of its classes, with the number of its records that have it."""

_MISSING_CLASS = 1e7  # outweighs any imbalance


class Ledger:
    """Classes are numbered from 0 without gaps.

    It computes in Python's own floats, whose results are the same on every machine.
    With `reach_all`, a class should be in every part even where its share is below one record.
    """

    def __init__(
        self, placed: Array, totals: Array, shares: Sequence[float], *, reach_all: bool
    ) -> None:
        self.shares = shares
        self.parts = range(len(shares))
        self.counts: list[list[int]] = placed.tolist()  # by part, then by class
        # Rounded, since in floats 0.6 of 5 records is less than 3.
        self.targets: list[list[float]] = np.outer(shares, totals).round(9).tolist()
        self._totals: list[int] = totals.tolist()
        self._sizes = [sum(row) for row in self.counts]
        self._reach_all = reach_all

    def add(self, part: int, holding: Holding, times: int = 1) -> None:
        for label, count in holding:
            self.counts[part][label] += times * count
            self._sizes[part] += times * count

    def best_part(self, holding: Holding) -> int:
        """The part that lacks these classes, or else has room for them and is the least full."""
        ratings = []
        for part in self.parts:
            counts, targets = self.counts[part], self.targets[part]
            reached = overflow = fullness = 0.0
            for label, count in holding:
                before, target = counts[label], targets[label]
                if self._reach_all and not before:
                    reached += (1 + self.shares[part]) / self._totals[label]
                overflow += min(max(before + count - math.ceil(target), 0), count)
                fullness += count * (before + count / 2) / target
            ratings.append((-reached, overflow, fullness, self._fullness(part), part))
        return min(ratings)[-1]

    def _fullness(self, part: int) -> float:
        return self._sizes[part] / self.shares[part]

    def share_out(self, label: int, records: int) -> list[int]:
        """Add a class's last records, which are in no group. Returns how many each part got."""
        before = [self.counts[part][label] for part in self.parts]
        targets = [self.targets[part][label] for part in self.parts]
        counts = [max(have, math.floor(t)) for have, t in zip(before, targets, strict=True)]
        spare = sum(before) + records - sum(counts)
        for _ in range(-spare):  # some part was over its share already, so others stay short
            getting = (part for part in self.parts if counts[part] > before[part])
            counts[max(getting, key=lambda p: (counts[p] > 1, counts[p] - targets[p]))] -= 1
        for part in self.parts:
            self.add(part, [(label, counts[part] - before[part])])
        for _ in range(spare):
            self.add(self._next_to_round_up(label), [(label, 1)])
        return [self.counts[part][label] - before[part] for part in self.parts]

    def _next_to_round_up(self, label: int) -> int:
        """First a part without the class. Then the smallest, so that roundings cancel out."""
        short = [part for part in self.parts if self.deviation(part, label) < 0]
        empty = [part for part in short if not self.counts[part][label]]
        if empty:
            return min(empty, key=lambda part: (-self.shares[part], self._fullness(part)))
        return min(short, key=self._fullness)

    def deviation(self, part: int, label: int) -> float:
        return self.counts[part][label] - self.targets[part][label]

    def is_fair(self, label: int) -> bool:
        """Whether the class is within one record of its share in every part that should have it."""
        return all(
            abs(self.deviation(part, label)) < 1
            and (self.counts[part][label] or not self._reach_all)
            for part in self.parts
        )

    def gain(self, giver: int, taker: int, moved: Iterable[tuple[int, int]]) -> float:
        """How much fairer the parts get if these counts move. A negative one moves back."""
        gain = 0.0
        for label, count in moved:
            for part, change in ((giver, -count), (taker, count)):
                now = self.counts[part][label]
                gain += self._cost(part, label, now) - self._cost(part, label, now + change)
        return gain

    def _cost(self, part: int, label: int, count: int) -> float:
        target = self.targets[part][label]
        cost = (count - target) * (count - target) / self._totals[label]
        if not count and (self._reach_all or target >= 1):
            cost += _MISSING_CLASS * (1 + self.shares[part])
        return cost
