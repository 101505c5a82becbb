"""Judging a classifier."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from caffetools._analysis.metrics.confusion import Confusion, share
from caffetools._analysis.metrics.figures import ClassFigures, Evaluation
from caffetools._analysis.metrics.mistakes import Mistake
from caffetools._analysis.metrics.scores import best_classes, probabilities, ranks_of
from caffetools._base.types import Array
from caffetools._base.wording import log, shape_text
from caffetools._formats.source import Source
from caffetools._jobs.evaluate.judge import MOST_CONFUSIONS, Judge
from caffetools._jobs.evaluate.predictor import Predictor
from caffetools._loader.feeding.records import Run
from caffetools._loader.targets import LabelDatabase
from caffetools._report.exhibits import Exhibit, class_exhibit
from caffetools.errors import FormatError

_TOP = 5


class _Findings(NamedTuple):
    confusion: Confusion
    among_top: int
    ignored: int


class ClassJudge(Judge[_Findings]):
    def __init__(
        self,
        source: Source,
        predictor: Predictor,
        names: Mapping[int, str],
        label_db: LabelDatabase | None,
        ignore_label: int | None,
    ) -> None:
        super().__init__(source, predictor, names)
        self._label_db, self._ignore_label = label_db, ignore_label
        self._confusion = Confusion(self.classes)
        self._among_top = self._ignored = 0

    def examine(self, run: Run) -> tuple[_Findings, list[Mistake]]:
        batch, scores = self.predictor.predict(run.chunk)
        labels = batch.labels if self._label_db is None else _labels_in(self._label_db, run)
        rows = np.flatnonzero(labels != self._ignore_label)
        labels, scores = labels[rows], scores[rows]
        foreign = np.flatnonzero((labels < 0) | (labels >= self.classes))
        if len(foreign):
            label = labels[foreign[0]]
            raise FormatError(
                f"{run.chunk.where(rows[foreign[0]])} {self.foreign_label(label)} "
                f"--ignore_label {label} leaves such records out, and `copy --relabel` changes it."
            )
        predicted = best_classes(scores)
        confusion = Confusion(self.classes)
        confusion.count(labels, predicted)
        among_top = int((ranks_of(scores, labels) < _TOP).sum())

        wrong = np.flatnonzero(predicted != labels)
        chances = probabilities(scores[wrong], are_logits=self.predictor.output.are_logits)
        mistakes = []
        for place, chance in zip(wrong, chances, strict=True):
            row, label, guess = int(rows[place]), int(labels[place]), int(predicted[place])
            key = bytes(run.chunk.keys[row])
            sure, of_label = float(chance[guess]), float(chance[label])
            mistakes.append(Mistake(run.start + row, key, label, guess, sure, of_label))
        return _Findings(confusion, among_top, len(run.chunk) - len(rows)), mistakes

    def add(self, findings: _Findings) -> None:
        self._confusion.add(findings.confusion)
        self._among_top += findings.among_top
        self._ignored += findings.ignored

    def figures(self) -> Evaluation:
        confusion = self._confusion
        per_class = [
            ClassFigures(
                label, self.names.get(label), true, given, share(both, given), share(both, true)
            )
            for label, (true, given, both) in enumerate(confusion.by_class())
        ]
        if confusion.total > 1 and per_class[0].count == confusion.total:
            log.warning(
                "Every label of %s is 0. If its labels are in a second database, pass --label_db.",
                self.source.name,
            )
        return Evaluation(
            task="classes",
            top1_accuracy=confusion.accuracy,
            top5_accuracy=share(self._among_top, confusion.total),
            ignored=self._ignored,
            per_class=per_class,
            confusion=confusion.matrix(),
            _confusions=confusion.commonest_errors(MOST_CONFUSIONS),
        )

    def exhibit(self, mistake: Mistake) -> Exhibit:
        return class_exhibit(self.source, mistake, self.title)


def _labels_in(label_db: LabelDatabase, run: Run) -> Array:
    labels = []
    for index in range(run.start, run.start + len(run.chunk)):
        values = label_db.read(index)
        if values.size != 1 or not float(values.item()).is_integer():
            held = f"{values.item():g}" if values.size == 1 else shape_text(values.shape)
            raise FormatError(
                f"{label_db.source.where(index)} holds {held}, but the net gives classes, "
                "so it needs one whole number."
            )
        labels.append(int(values.item()))
    return np.array(labels)
