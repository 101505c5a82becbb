"""Telling the user of each bad or doubtful record as a run meets it, and listing the rejects."""

import contextlib
import csv
import io
from collections.abc import Callable, Iterator, Mapping

from caffetools._base.outputs import Outputs
from caffetools._base.types import StrPath
from caffetools._base.wording import log
from caffetools._formats.sink import ErrorLimit
from caffetools._formats.source import Source
from caffetools._pipeline.key_files import REJECTS
from caffetools._pipeline.step import Loss
from caffetools._pipeline.tally import Tally
from caffetools.errors import CaffeToolsError, FormatError
from caffetools.io._images.recode import NOTICES, WARNINGS
from caffetools.io._records.record import NUMBER_EXTRAS, SEVERAL_LABELS


class Watch:
    """Counts a run's records and names the bad ones. Without `errors`, the first ends the run."""

    def __init__(self, where: Callable[[int], str], errors: ErrorLimit | None = None) -> None:
        self.where = where  # a place in the whole run, to begin a message with
        self.tally = Tally()
        self.losses: dict[str, str] = {}  # the warning of each kind
        self._errors = errors

    @property
    def is_strict(self) -> bool:
        """Whether a run that succeeds has written every record."""
        return self._errors is None or self._errors.is_passed_by(1)

    def observe(self, step: Tally) -> None:
        for name, place in step.first_noticed.items():
            if name in WARNINGS and name not in self.tally.first_noticed:
                log.warning("%s: %s", self.where(place), NOTICES[name].format("a file"))
        doubts = ((place, cause) for cause, places in step.doubtful.items() for place in places)
        for place, cause in sorted(doubts):
            log.warning("%s: %s. Stored as SSD would.", self.where(place), cause)
        self.tally.merge(step)
        for place, cause, is_stored in sorted(step.problems()):
            self._name_problem(place, cause, is_stored)

    def _name_problem(self, place: int, cause: str, is_stored: bool) -> None:
        if self._errors is None:
            raise FormatError(f"{self.where(place)}: {cause}.")
        outcome = "Stored as Caffe would" if is_stored else "Skipped"
        self._errors.add(self.where(place), cause, outcome)

    def note_losses(self, losses: Mapping[str, Loss]) -> None:
        """Warn once of each kind of thing that records hold and an output does not."""
        for name in sorted(losses.keys() - self.losses.keys()):
            place, label = losses[name]
            which = f", here {label}" if name == SEVERAL_LABELS and label is not None else ""
            remedy = ""
            if name in NUMBER_EXTRAS:
                remedy = " `copy --label_dest` writes such numbers apart."
            self.losses[name] = (
                f"{self.where(place)} has {name}, which the output leaves out, as in any "
                f"other record. It keeps the image and one whole label{which}.{remedy}"
            )
            log.warning("%s", self.losses[name])


@contextlib.contextmanager
def writing_rejects(
    path: StrPath | None, source: Source, watch: Watch, *, overwrite: bool
) -> Iterator[None]:
    """The rejects are written even when the run fails, since they may be the reason."""
    failure = None
    with Outputs(overwrite=overwrite) as outputs:
        file = outputs.open(path, REJECTS) if path else None
        try:
            yield
        except CaffeToolsError as error:
            if not watch.tally.skipped and not watch.tally.damaged:
                raise
            failure = error
        if file:
            file.write(_rejects(source, watch.tally))
        outputs.publish()
    if failure:
        raise failure


def _rejects(source: Source, tally: Tally) -> bytes:
    """A line for each bad record, in the list's order: LINE, PATH and CAUSE, with tabs."""
    table = io.StringIO()
    writer = csv.writer(table, delimiter="\t", lineterminator="\n")
    rows = ((*_line_and_name(source, place), cause) for place, cause, _ in tally.problems())
    for line, name, cause in sorted(rows):
        path = name.decode("utf-8", "surrogateescape")
        # Still the same file, but neither a spreadsheet's formula nor a command's flag.
        prefix = "./" if path.startswith(("=", "+", "-", "@")) else ""
        writer.writerow((line, prefix + path, cause))
    return table.getvalue().encode("utf-8", "surrogateescape")


def _line_and_name(source: Source, place: int) -> tuple[int, bytes]:
    """Where there is no list, a record's position counts from 1 as a line does."""
    chunk = source.take([place])
    if entry := chunk.codec.listed(chunk.items[0]):
        entries, index = entry
        return entries.lines[index] if entries.lines else index + 1, entries.paths[index]
    return place + 1, bytes(chunk.keys[0])
