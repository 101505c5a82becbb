"""A dataset after its inspection: the report, and where each finding can be seen."""

import dataclasses
from typing import NamedTuple

from caffetools._analysis.copies import Repeats
from caffetools._analysis.summary import DatasetReport
from caffetools._analysis.survey import Survey
from caffetools._formats.source import Source


class Leak(NamedTuple):
    other: Source
    total: int
    here: list[int]  # indices, as many as are named
    there: list[int]


@dataclasses.dataclass
class Examined:
    """A report, with what it takes to picture its findings while the sources are open."""

    report: DatasetReport
    source: Source
    survey: Survey
    labels: Source | None  # a label database, or a list's masks or numbers
    examples: dict[int, list[int]]  # for each class of boxes or masks, records that show it
    repeats: Repeats | None = None
    leaks: list[Leak] = dataclasses.field(default_factory=list)
