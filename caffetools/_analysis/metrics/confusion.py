"""Counts of each true class against each predicted one, of images or of pixels."""

from collections import Counter

import numpy as np

from caffetools._base.types import Array

_MOST_IN_MATRIX = 2048  # classes; the matrix of 21,000 would take gigabytes


class Confusion:
    """It keeps only the pairs that occur."""

    def __init__(self, classes: int) -> None:
        self.classes = classes
        self.pairs: Counter[tuple[int, int]] = Counter()  # by true and predicted class

    def count(self, truth: Array, predicted: Array) -> None:
        codes = truth.astype(np.int64) * self.classes + predicted
        if self.classes**2 <= codes.size:  # as for pixels, where sorting would be slow
            every_count = np.bincount(codes)
            found = np.flatnonzero(every_count)
            counts = every_count[found]
        else:
            found, counts = np.unique(codes, return_counts=True)
        for code, count in zip(found.tolist(), counts.tolist(), strict=True):
            self.pairs[divmod(code, self.classes)] += count

    def add(self, other: "Confusion") -> None:
        self.pairs.update(other.pairs)

    @property
    def total(self) -> int:
        return self.pairs.total()

    @property
    def accuracy(self) -> float | None:
        right = sum(count for (truth, guess), count in self.pairs.items() if truth == guess)
        return share(right, self.total)

    def by_class(self) -> list[tuple[int, int, int]]:
        """For each class, how often it is the truth, the prediction, and both."""
        true, predicted = Counter[int](), Counter[int]()
        for (truth, guess), count in self.pairs.items():
            true[truth] += count
            predicted[guess] += count
        labels = range(self.classes)
        return [(true[label], predicted[label], self.pairs[label, label]) for label in labels]

    def commonest_errors(self, most: int) -> list[tuple[int, int, int]]:
        """The true class, the predicted one and the count, the greatest count first."""
        errors = [(*pair, count) for pair, count in self.pairs.items() if pair[0] != pair[1]]
        return sorted(errors, key=lambda error: (-error[2], error[0], error[1]))[:most]

    def matrix(self) -> list[list[int]] | None:
        """A row for each true class, unless there are too many."""
        if self.classes > _MOST_IN_MATRIX:
            return None
        rows = [[0] * self.classes for _ in range(self.classes)]
        for (truth, guess), count in self.pairs.items():
            rows[truth][guess] = count
        return rows


def share(part: float, whole: float) -> float | None:
    return part / whole if whole else None
