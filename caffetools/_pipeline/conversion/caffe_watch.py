"""The lines that Caffe's convert_imageset logs, which old scripts look for."""

import logging
import os

from caffetools._base.types import StrPath
from caffetools._base.wording import counted, first_few, log
from caffetools._formats.images import FileSource
from caffetools._formats.sink import ErrorLimit
from caffetools._pipeline.mean import log_processed
from caffetools._pipeline.tally import Tally
from caffetools._pipeline.watch import Watch
from caffetools.errors import FormatError

_LINE_EVERY = 1000


class CaffeWatch(Watch):
    def __init__(self, plan: FileSource, max_errors: int | None) -> None:
        """`plan` is the whole conversion's, since tallies count places in that."""
        super().__init__(plan.where, ErrorLimit(max_errors))
        self._plan = plan
        self._with_unknown_class: set[int] = set()  # among the places of the latest step

    def observe(self, step: Tally) -> None:
        before = self.tally.written
        self._with_unknown_class = set().union(*step.unknown.values())
        super().observe(step)
        log_processed(before, self.tally.written, _LINE_EVERY)

    def _name_problem(self, place: int, cause: str, is_stored: bool) -> None:
        if place in self._with_unknown_class and not is_stored:
            cause += " (--drop_unknown keeps the image without that box)"
        elif not is_stored:
            glued = os.fsdecode(self._plan.entries.root.path + self._plan.title(place))
            log.info("Could not open or find file %s", glued, extra={"glog": logging.ERROR})
        super()._name_problem(place, cause, is_stored)

    def require_records(self, database: StrPath) -> None:
        if not self.tally.written and self.tally.unknown:
            raise FormatError(f"{database} was not written. {self._blame_classes()}")
        if not self.tally.written:
            raise FormatError(f"No image could be read, so {database} was not written.")

    def log_total(self) -> None:
        log_processed(0, self.tally.written, _LINE_EVERY, final=True)
        if self.tally.unknown:
            log.warning("%s", self._blame_classes())

    def _blame_classes(self) -> str:
        unknown = sorted(self.tally.unknown.items(), key=lambda item: (-len(item[1]), item[0]))
        counts = [f"{name} ({counted(len(places), 'image')})" for name, places in unknown]
        lack = f"The label map lacks the classes {first_few(counts)}"
        skipped = set[int]().union(*self.tally.skipped.values())
        if skipped.isdisjoint(unknown[0][1]):
            return f"{lack}, so their boxes were dropped."
        return (
            f"{lack}, so those images were skipped. Add the classes to the map, or pass "
            "--drop_unknown to keep the images with their other boxes."
        )
