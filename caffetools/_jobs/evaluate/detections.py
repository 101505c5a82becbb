"""Judging a detector, and writing its boxes as COCO's results."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import BinaryIO, NamedTuple

import numpy as np

from caffetools._analysis.metrics.confusion import share
from caffetools._analysis.metrics.detections import (
    WRONG,
    Detections,
    Matches,
    PrecisionCurves,
    match,
)
from caffetools._analysis.metrics.figures import ClassFigures, DetectedClass, Evaluation, mean_of
from caffetools._analysis.metrics.mistakes import Mistake
from caffetools._base.outputs import file_kind
from caffetools._base.types import Array
from caffetools._formats.chunks import Chunk
from caffetools._formats.source import Source
from caffetools._jobs.evaluate.judge import MOST_CONFUSIONS, Judge
from caffetools._jobs.evaluate.predictor import Predictor
from caffetools._loader.feeding.records import Run
from caffetools._report.exhibits import Exhibit, detection_exhibit
from caffetools.errors import FormatError
from caffetools.io._records.record import Box

RESULTS = file_kind("no file of COCO's results", rb'\[\s*(\{"image_id"|\])')

_SURE = 0.5  # the score from which a detection counts among the mistakes and in pictures
_NEAR = 0.1  # the overlap from which a wrong detection is taken to be aimed at a box


class _Image(NamedTuple):
    position: int
    size: tuple[int, ...]  # as stored
    truth: Sequence[Box]
    found: Detections
    matches: Matches


class _Fault(NamedTuple):
    label: int | None
    predicted: int | None
    score: float
    kind: str


class DetectionJudge(Judge[list[_Image]]):
    def __init__(
        self,
        source: Source,
        predictor: Predictor,
        names: Mapping[int, str],
        overlap: float,
        results: BinaryIO | None,
    ) -> None:
        super().__init__(source, predictor, names)
        self._overlap = overlap
        self._results = _ResultsWriter(results) if results else None
        self._curves = PrecisionCurves()
        self._confusions: Counter[tuple[int, int]] = Counter()

    def examine(self, run: Run) -> tuple[list[_Image], list[Mistake]]:
        truths = [self._true_boxes(run.chunk, row) for row in range(len(run.chunk))]
        batch, rows = self.predictor.predict(run.chunk)
        images, mistakes = [], []
        for row, truth in enumerate(truths):
            found = _detections_in(rows, row)
            matches = match(truth, found, self._overlap)
            image = _Image(run.start + row, batch.sizes[row], truth, found, matches)
            images.append(image)
            if faults := list(self._faults(image)):
                key, worst = bytes(run.chunk.keys[row]), faults[0]
                detail = _tally(faults)
                mistakes.append(Mistake(image.position, key, *worst[:3], detail=detail))
        return images, mistakes

    def _true_boxes(self, chunk: Chunk, row: int) -> Sequence[Box]:
        try:
            boxes = chunk.codec.parse(chunk.items[row]).boxes
        except FormatError as error:
            raise chunk.located(error, row) from None
        if boxes is None:
            raise FormatError(
                f"{chunk.where(row)} has no boxes, but {self.predictor.model.path} is a detector. "
                "`convert_annoset --anno_type detection` makes a database with boxes."
            )
        for box in boxes:
            if box.label == self.predictor.output.background:
                raise FormatError(
                    f"{chunk.where(row)} has a box with the label {box.label}, which is the "
                    "net's background. `copy --relabel` renumbers the classes. A --labels_file "
                    "has to start with the background."
                )
            if not 0 <= box.label < self.classes:
                raise FormatError(
                    f"{chunk.where(row)} {self.foreign_label(box.label)} "
                    "`copy --relabel` renumbers classes, or drops their boxes."
                )
        return boxes

    def _faults(self, image: _Image) -> Iterator[_Fault]:
        """The sure detections that are wrong, the surest first, and then the boxes with none."""
        truth, found, matches = image.truth, image.found, image.matches
        for row in np.flatnonzero((matches.outcomes == WRONG) & (found.scores >= _SURE)):
            predicted, score = int(found.labels[row]), float(found.scores[row])
            overlap = matches.overlaps[row].max(initial=0)
            label = truth[matches.overlaps[row].argmax()].label if overlap >= _NEAR else None
            if label == predicted:
                kind = "repeated" if overlap >= self._overlap else "misplaced"
                yield _Fault(label, predicted, score, kind)
            elif overlap >= self._overlap:
                yield _Fault(label, predicted, score, "of another class")
            else:
                yield _Fault(None, predicted, score, "not annotated")
        for box, score in zip(truth, matches.found_with, strict=True):
            if not box.difficult and score < _SURE:
                yield _Fault(box.label, None, 0, "missed")

    def add(self, findings: list[_Image]) -> None:
        for image in findings:
            self._curves.add(image.truth, image.found, image.matches.outcomes)
            for label, predicted, _, _ in self._faults(image):
                if label is not None and predicted is not None and label != predicted:
                    self._confusions[label, predicted] += 1
            if self._results:
                self._results.add(image)

    def figures(self) -> Evaluation:
        if self._results:
            self._results.finish()
        objects = (n for n in range(self.classes) if n != self.predictor.output.background)
        per_class = list(map(self._class_figures, objects))
        commonest = self._confusions.most_common(MOST_CONFUSIONS)
        return Evaluation(
            task="detections",
            mean_ap=mean_of(row.ap for row in per_class),
            mean_ap_11point=mean_of(row.ap_11point for row in per_class),
            ignored=self._curves.difficult,
            per_class=list[ClassFigures](per_class),
            _confusions=[(*pair, count) for pair, count in commonest],
        )

    def _class_figures(self, label: int) -> DetectedClass:
        boxes, (found, right) = self._curves.boxes[label], self._curves.detections(label)
        area, eleven_point = self._curves.average_precision(label) or (None, None)
        precision, recall = share(right, found), share(right, boxes)
        name = self.names.get(label)
        return DetectedClass(label, name, boxes, found, precision, recall, area, eleven_point)

    def exhibit(self, mistake: Mistake) -> Exhibit:
        (image,), _ = self.examine(self.run_of(mistake))
        found = image.found
        sure = [
            (Box(int(found.labels[row]), *found.corners[row].tolist()), float(found.scores[row]))
            for row in np.flatnonzero(found.scores >= _SURE)
        ]
        wrong = (image.matches.outcomes[: len(sure)] == WRONG).tolist()
        return detection_exhibit(self.source, mistake, self.title, sure, wrong)


def _detections_in(rows: Array, image: int) -> Detections:
    """A net that finds nothing gives rows with the label -1. As in SSD, boxes are clipped."""
    own = rows[(rows[:, 0] == image) & (rows[:, 1] >= 0) & np.isfinite(rows).all(1)]
    own = own[np.argsort(-own[:, 2], kind="stable")]
    return Detections(own[:, 1].astype(np.int64), own[:, 2], own[:, 3:].clip(0, 1))


def _tally(faults: Sequence[_Fault]) -> str:
    """As in `1 not annotated, 2 missed`."""
    kinds = Counter(fault.kind for fault in faults)
    return ", ".join(f"{count} {kind}" for kind, count in kinds.items())


class _ResultsWriter:
    """Images are numbered from 1 and classes by their labels, as in what `export` writes."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._separator = b"\n"
        file.write(b"[")

    def add(self, image: _Image) -> None:
        height, width = image.size
        corners = image.found.corners.astype(np.float64) * (width, height, width, height)
        corners[:, 2:] -= corners[:, :2]
        found = image.found
        for label, score, box in zip(found.labels, found.scores, corners.round(3), strict=True):
            entry = {
                "image_id": image.position + 1,
                "category_id": int(label),
                "bbox": box.tolist(),
                "score": float(f"{score:.8g}"),
            }
            self._file.write(self._separator + json.dumps(entry).encode())
            self._separator = b",\n"

    def finish(self) -> None:
        self._file.write(b"\n]\n")
