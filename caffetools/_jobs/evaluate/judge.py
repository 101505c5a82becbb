"""What the judges of classes, detections and masks have in common."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Generic, TypeVar

from caffetools._analysis.metrics.figures import Evaluation
from caffetools._analysis.metrics.mistakes import Mistake
from caffetools._formats.source import Source
from caffetools._jobs.evaluate.predictor import Predictor
from caffetools._loader.feeding.records import Run
from caffetools._report.exhibits import Exhibit

Findings = TypeVar("Findings")

MOST_CONFUSIONS = 20


class Judge(ABC, Generic[Findings]):
    """Compares a net's predictions with the truth, one run of records at a time."""

    def __init__(self, source: Source, predictor: Predictor, names: Mapping[int, str]) -> None:
        self.source = source
        self.predictor = predictor
        self.classes = predictor.output.classes
        self.names = names

    @abstractmethod
    def examine(self, run: Run) -> tuple[Findings, Sequence[Mistake]]:
        """The costly part, on any thread."""

    @abstractmethod
    def add(self, findings: Findings) -> None:
        """Runs come in order, on one thread."""

    @abstractmethod
    def figures(self) -> Evaluation: ...

    @abstractmethod
    def exhibit(self, mistake: Mistake) -> Exhibit:
        """The mistake in pictures. It reads the record again, so that no pixels need be kept."""

    def title(self, label: int) -> str:
        return self.names.get(label) or str(label)

    def run_of(self, mistake: Mistake) -> Run:
        return Run(mistake.position, self.source.take([mistake.position]))

    def foreign_label(self, label: object) -> str:
        """The start of a message, to follow a record's place."""
        net = self.predictor.model.path
        return f"has the label {label}, but the classes of {net} are 0 to {self.classes - 1}."


AnyJudge = Judge[Any]
