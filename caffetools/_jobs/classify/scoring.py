"""Each input's best classes, and the accuracy where there are labels."""

from collections.abc import Callable
from typing import Any

import numpy as np

from caffetools._base.types import Array
from caffetools._base.wording import log
from caffetools._formats.source import Names

OnResult = Callable[[dict[str, Any]], object]

_TOP = 5


class Scoring:
    def __init__(
        self,
        classes: int,
        names: Names,
        input_name: Callable[[int], str],
        on_result: OnResult | None,
    ) -> None:
        self.done = 0
        self._classes = classes
        self._names = names
        self._input_name = input_name
        self._on_result = on_result
        self._labelled = self._foreign_labels = self._not_finite = 0
        self._hits = np.zeros(min(_TOP, classes), int)  # how often the label came 1st, 2nd, ...

    def add(self, scores: Array, labels: Array | None) -> None:
        is_finite = np.isfinite(scores).all(1)
        if labels is not None or self._on_result:  # sorting a large blob for nothing is slow
            best = np.argsort(-scores, kind="stable")[:, :_TOP]
            if labels is not None:
                self._hits += (best == labels[:, None])[is_finite].sum(0)
                self._labelled += len(labels)
                self._foreign_labels += int(((labels < 0) | (labels >= self._classes)).sum())
            if self._on_result:
                self._tell(self._on_result, scores, best, labels)
        self._not_finite += int((~is_finite).sum())
        self.done += len(scores)

    def _tell(self, on_result: OnResult, scores: Array, best: Array, labels: Array | None) -> None:
        for row, numbers in enumerate(best.tolist()):
            top = [
                {"class": number, "name": self._names.get(number), "score": score}
                for number, score in zip(numbers, scores[row, numbers].tolist(), strict=True)
            ]
            label = None if labels is None else int(labels[row])
            on_result({"input": self._input_name(self.done + row), "label": label, "top": top})

    def accuracy(self, top: int) -> float | None:
        """The share of the inputs whose label is among their `top` best classes."""
        return int(self._hits[:top].sum()) / self._labelled if self._labelled else None

    def warn_of_misfits(self) -> None:
        if self._foreign_labels:
            log.warning(
                "%d of %d labels are not among the net's classes, 0 to %d, and count as misses.",
                self._foreign_labels,
                self.done,
                self._classes - 1,
            )
        if self._not_finite:
            log.warning("%d of %d results hold NaN or infinity.", self._not_finite, self.done)
