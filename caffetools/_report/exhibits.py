"""A net's mistake in pictures: a record, or the truth beside the prediction."""

import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from caffetools._analysis.contents import IGNORED
from caffetools._analysis.metrics.mistakes import Mistake
from caffetools._base.types import Array
from caffetools._base.wording import first_few
from caffetools._formats.source import Source
from caffetools._report.drawing import shrink_to_cell
from caffetools._report.pictures import Picture, pictures_of, with_mask
from caffetools.io._images.viewing import viewable
from caffetools.io._records.record import Box

_SIDE, _LARGE_SIDE = 256, 480
_LONGEST_TITLE = 60

Title = Callable[[int], str]  # of the class with a label


class Exhibit(NamedTuple):
    heading: str
    figures: Sequence[tuple[Picture, Sequence[str]]]  # each picture with its remarks


def class_exhibit(source: Source, mistake: Mistake, title: Title) -> Exhibit:
    (picture,) = pictures_of(source, [mistake.position], _SIDE)
    assert mistake.label is not None
    assert mistake.predicted is not None
    remarks = [
        f"Net: {title(mistake.predicted)[:_LONGEST_TITLE]} ({mistake.confidence:.1%})",
        f"Label: {title(mistake.label)[:_LONGEST_TITLE]}",
    ]
    return Exhibit("", [(picture, remarks)])


def detection_exhibit(
    source: Source,
    mistake: Mistake,
    title: Title,
    found: Sequence[tuple[Box, float]],
    are_wrong: Sequence[bool],
) -> Exhibit:
    """`found` has the boxes that the net is sure of, with their scores."""
    (truth,) = pictures_of(source, [mistake.position], _LARGE_SIDE)
    wrong = [
        f"{title(box.label)[:_LONGEST_TITLE]} ({score:.0%})"
        for (box, score), is_wrong in zip(found, are_wrong, strict=True)
        if is_wrong
    ]
    remarks = ["Found" if found else "Found nothing"]
    if wrong:
        remarks.append(f"Wrong: {first_few(wrong)}")
    predicted = truth._replace(boxes=tuple(box for box, _ in found))
    figures = [(truth, ["Annotated"]), (predicted, remarks)]
    return Exhibit(f"Boxes: {mistake.detail}", figures)


def mask_exhibit(
    mistake: Mistake, planes: Array, truth: Array, predicted: Array, ignore_label: int | None
) -> Exhibit:
    """`planes` are the C×H×W image that both H×W masks cover."""
    picture = Picture(os.fsdecode(mistake.key), image=shrink_to_cell(viewable(planes), _LARGE_SIDE))
    shown = np.where(truth == ignore_label, IGNORED, truth.astype(np.int64))
    figures = [(with_mask(picture, shown), ["Mask"]), (with_mask(picture, predicted), ["Net"])]
    return Exhibit(mistake.detail, figures)
