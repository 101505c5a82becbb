"""The figures of an evaluation. Each is a share from 0 to 1, or None if nothing was counted."""

import dataclasses
import math
from collections.abc import Iterable
from typing import ClassVar

from caffetools._base.reports import Report


@dataclasses.dataclass
class ClassFigures(Report):
    label: int
    name: str | None
    count: int  # its records, its pixels, or its boxes that are not difficult
    predicted: int  # how many of those the net gave this class
    precision: float | None
    recall: float | None

    # The figures to show, with their headings.
    columns: ClassVar[dict[str, str]] = {"precision": "Precision", "recall": "Recall"}

    @property
    def title(self) -> str:
        return self.name or str(self.label)


@dataclasses.dataclass
class DetectedClass(ClassFigures):
    """Its precision and recall are those of all detections, however low their scores."""

    ap: float | None
    ap_11point: float | None

    columns: ClassVar[dict[str, str]] = {"ap": "AP", "ap_11point": "11-point", "recall": "Recall"}


@dataclasses.dataclass
class SegmentedClass(ClassFigures):
    iou: float | None

    columns: ClassVar[dict[str, str]] = {"iou": "IoU", **ClassFigures.columns}


@dataclasses.dataclass(kw_only=True)
class Evaluation(Report):
    task: str  # classes, detections or masks
    blob: str = ""
    preprocessing: str = ""
    count: int = 0  # of records
    classes: int = 0
    top1_accuracy: float | None = None
    top5_accuracy: float | None = None
    mean_ap: float | None = None
    mean_ap_11point: float | None = None
    pixel_accuracy: float | None = None
    mean_iou: float | None = None
    ignored: int  # records or pixels with the ignored label, or difficult boxes
    mistakes: int = 0  # records with any
    per_class: list[ClassFigures]
    confusion: list[list[int]] | None = None  # a row for each true class
    failures: list[str] = dataclasses.field(default_factory=list)
    # The commonest errors: the true class, the predicted one, and the count.
    _confusions: list[tuple[int, int, int]] = dataclasses.field(default_factory=list)

    _HEADLINES: ClassVar[dict[str, str]] = {
        "top1_accuracy": "Top-1 accuracy",
        "top5_accuracy": "Top-5 accuracy",
        "mean_ap": "mAP",
        "mean_ap_11point": "mAP, 11-point",
        "pixel_accuracy": "Pixel accuracy",
        "mean_iou": "Mean IoU",
    }
    _only_if_set = tuple(_HEADLINES)

    def _headlines(self) -> list[tuple[str, float]]:
        """The figures of the whole dataset, with their titles. The main one is first."""
        figures = ((title, getattr(self, name)) for name, title in self._HEADLINES.items())
        return [(title, value) for title, value in figures if value is not None]

    @property
    def _unit(self) -> str:
        """What the counts of classes and confusions count."""
        return {"classes": "Records", "detections": "Boxes", "masks": "Pixels"}[self.task]

    @property
    def _ignored_title(self) -> str:
        return "Difficult boxes" if self.task == "detections" else f"{self._unit} ignored"

    def _titles(self) -> dict[int, str]:
        return {row.label: row.title for row in self.per_class}

    def _occurring_classes(self) -> list[ClassFigures]:
        """In the truth, or in the predictions."""
        return [row for row in self.per_class if row.count or row.predicted]

    def _weakest_first(self) -> list[ClassFigures]:
        """The classes that occur. Those that have no figure come last."""
        name = {"classes": "recall", "detections": "ap", "masks": "iou"}[self.task]

        def strength(row: ClassFigures) -> float:
            figure: float | None = getattr(row, name)
            return math.inf if figure is None else figure

        return sorted(self._occurring_classes(), key=strength)


def mean_of(figures: Iterable[float | None]) -> float | None:
    """The mean of the figures that are not None."""
    known = [figure for figure in figures if figure is not None]
    return sum(known) / len(known) if known else None


def percent(figure: float | None) -> str:
    return "-" if figure is None else f"{figure:.2%}"
