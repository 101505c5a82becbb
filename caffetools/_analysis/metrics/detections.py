"""Pascal VOC's rules for detections: which of them are right, and each class's AP."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from caffetools._base.types import Array
from caffetools.io._records.record import Box

RIGHT, WRONG, NOT_COUNTED = 1, 0, -1


class Detections(NamedTuple):
    """What a net found in one image, the best score first."""

    labels: Array
    scores: Array
    corners: Array  # K×4: left, top, right and bottom, as shares of the image


class Matches(NamedTuple):
    outcomes: Array  # for each detection: RIGHT, WRONG or IGNORED
    found_with: Array  # for each true box, the score of the detection that found it, or -inf
    overlaps: Array  # of each detection with each true box, whatever their classes


def overlaps_of(ours: Array, theirs: Array) -> Array:
    """The intersection over the union, for each of K×4 boxes with each of M×4."""
    a, b = ours[:, None].astype(np.float64), theirs[None].astype(np.float64)
    sides = np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    common = sides.clip(0).prod(-1)
    union = _area(a) + _area(b) - common
    ratios: Array = np.divide(common, union, out=np.zeros_like(common), where=union > 0)
    return ratios


def _area(corners: Array) -> Array:
    area: Array = (corners[..., 2:] - corners[..., :2]).clip(0).prod(-1)
    return area


def match(truth: Sequence[Box], found: Detections, least_overlap: float) -> Matches:
    """Each detection goes to the box of its class that it overlaps most.

    Only the first to reach a box is right. One that reaches a difficult box does not count.
    """
    corners = np.array([box[1:5] for box in truth]).reshape(-1, 4)
    overlaps = overlaps_of(found.corners, corners)
    outcomes = np.full(len(found.labels), WRONG, np.int8)
    found_with = np.full(len(truth), -np.inf)
    if not truth:
        return Matches(outcomes, found_with, overlaps)
    same_class = found.labels[:, None] == [box.label for box in truth]
    candidates = np.where(same_class, overlaps, -1)
    nearest = candidates.argmax(1)
    for row in np.flatnonzero(candidates.max(1) >= least_overlap):
        box = nearest[row]
        if truth[box].difficult:
            outcomes[row] = NOT_COUNTED
        elif found_with[box] == -np.inf:
            outcomes[row], found_with[box] = RIGHT, found.scores[row]
    return Matches(outcomes, found_with, overlaps)


class AveragePrecision(NamedTuple):
    area: float  # under the whole curve, as from VOC 2010 on
    eleven_point: float  # as in VOC 2007


class PrecisionCurves:
    """Gathers the images' matches, in five bytes a detection."""

    def __init__(self) -> None:
        self.boxes: Counter[int] = Counter()  # of each class, without the difficult ones
        self.difficult = 0
        self._scores: dict[int, array[float]] = defaultdict(lambda: array("f"))
        self._are_right: dict[int, bytearray] = defaultdict(bytearray)

    def add(self, truth: Sequence[Box], found: Detections, outcomes: Array) -> None:
        self.boxes.update(box.label for box in truth if not box.difficult)
        self.difficult += sum(box.difficult for box in truth)
        rows = zip(found.labels.tolist(), found.scores.tolist(), outcomes.tolist(), strict=True)
        for label, score, outcome in rows:
            if outcome != NOT_COUNTED:
                self._scores[label].append(score)
                self._are_right[label].append(outcome == RIGHT)

    def detections(self, label: int) -> tuple[int, int]:
        """How many count, and how many of those are right."""
        return len(self._scores[label]), self._are_right[label].count(True)

    def average_precision(self, label: int) -> AveragePrecision | None:
        """None for a class that has no box to find."""
        boxes = self.boxes[label]
        if not boxes:
            return None
        order = np.argsort(-np.array(self._scores[label]), kind="stable")
        is_right = np.array(self._are_right[label], bool)[order]
        right_so_far = np.cumsum(is_right)
        precision = right_so_far / np.arange(1, len(order) + 1)
        # At each place, the best precision at this recall or any higher one.
        envelope = np.maximum.accumulate(precision[::-1])[::-1]
        # Whole numbers, since in floats a recall of 3/10 falls short of 3 * 0.1.
        first_places = np.searchsorted(10 * right_so_far, np.arange(11) * boxes)
        at_tenths = np.append(envelope, 0)[first_places]
        area = envelope[is_right].sum() / boxes
        return AveragePrecision(float(area), float(at_tenths.mean()))
