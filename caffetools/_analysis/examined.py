"""A dataset after its inspection: the report, and where each finding can be seen."""

import dataclasses
from typing import NamedTuple

from caffetools._analysis.copies import Repeats
from caffetools._analysis.summary import DatasetReport
from caffetools._analysis.survey import Survey
from caffetools._formats.lists.class_names import ClassNames
from caffetools._formats.source import Source


class Leak(NamedTuple):
    """Records of the inspected dataset that another one, or another of its splits, holds too."""

    subject: str  # as in its Problem
    titles: tuple[str, str]  # of the two sides
    other: Source | None  # None for another split
    names: ClassNames | None  # the other's own
    total: int
    here: list[int]  # indices, as many as are named
    there: list[int]


@dataclasses.dataclass(eq=False, repr=False)
class Examined:
    """A report, with what it takes to picture its findings while the sources are open."""

    report: DatasetReport
    source: Source
    survey: Survey
    targets: Source | None = None  # a label database, or a list's masks or numbers
    target_survey: Survey | None = None
    misfit_masks: list[int] = dataclasses.field(default_factory=list)  # of another size
    repeats: Repeats | None = None
    leaks: list[Leak] = dataclasses.field(default_factory=list)

    @property
    def masks(self) -> Source | None:
        """Where each record's mask is. A dataset of masks alone is its own."""
        if not self.report.mask_classes:
            return None
        if self.targets is not None:
            return self.targets
        return None if self.target_survey is not None else self.source

    @property
    def numbers(self) -> Source | None:
        """Where each record's numbers are, if it does not hold them itself."""
        return self.targets if self.report.several_labels else None

    @property
    def examples(self) -> dict[int, list[int]]:
        """For each class of boxes or masks, records that show it."""
        if self.report.mask_classes and self.target_survey is not None:
            return self.target_survey.contents.examples if self.targets is not None else {}
        return self.survey.contents.examples
