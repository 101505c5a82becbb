"""What one data layer gives its net, and the pass over its records that finds that out."""

import contextlib
import dataclasses
from collections.abc import Callable, Hashable
from typing import NamedTuple

from caffetools import proto
from caffetools._analysis.project.findings import Findings
from caffetools._analysis.project.paths import Finder
from caffetools._analysis.survey import Survey
from caffetools._analysis.surveying import Depth, survey_of
from caffetools._base.types import Array, Progress
from caffetools._formats.source import Names, Source
from caffetools._nets.graph import Dims

# The distinct values of a top, in some of its channels. None if they cannot be told.
DistinctValues = Callable[[range], Array | None]


class Surveyed(NamedTuple):
    source: Source
    survey: Survey


@dataclasses.dataclass(eq=False)
class Feed:
    layer: proto.LayerParameter
    place: str
    is_training: bool
    path: str = ""  # its source, as the prototxt has it
    batch_size: int = 0
    is_shuffled: bool = False
    count: int | None = None  # None if the source could not be read
    records: Surveyed | None = None
    class_names: Names | None = None
    shapes: dict[str, Dims] = dataclasses.field(default_factory=dict)  # of the tops that are known
    values: dict[str, DistinctValues] = dataclasses.field(default_factory=dict)
    # For a top with one number a record, those numbers in the order of the source.
    labels: dict[str, Array] = dataclasses.field(default_factory=dict)
    record_shapes: Array | None = None  # count×3, as decoded and resized
    varies: bool = False  # whether its first top changes shape from batch to batch
    mean: Array | None = None  # of its mean_file, C×H×W


@dataclasses.dataclass
class FeedReader:
    """What the readers of data layers share. Each source is opened and surveyed once."""

    finder: Finder
    findings: Findings
    cleanup: contextlib.ExitStack
    verify: bool
    progress: Progress
    jobs: int | None
    _surveyed: dict[Hashable, Surveyed] = dataclasses.field(default_factory=dict)

    def survey(self, key: Hashable, open_source: Callable[[], Source]) -> Surveyed:
        if key not in self._surveyed:
            source = self.cleanup.enter_context(open_source())
            if self.verify:
                source.storage.verify()
            depth = Depth(decode=self.verify, shapes=True)
            self._surveyed[key] = Surveyed(
                source, survey_of(source, depth, self.progress, self.jobs)
            )
        return self._surveyed[key]
