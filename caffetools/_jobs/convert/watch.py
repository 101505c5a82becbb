"""The error policy: naming each bad image, counting them, and knowing when to stop."""

import csv
import io
import logging
import os

from caffetools._jobs.convert.plan import Plan
from caffetools._jobs.convert.tally import Tally
from caffetools._jobs.mean import log_processed
from caffetools.errors import FormatError

_log = logging.getLogger(__name__)


class TooManyErrors(FormatError):
    """--max_errors is passed."""


class Watch:
    def __init__(self, plan: Plan, max_errors: int | None) -> None:
        """`plan` is the whole conversion's, since tallies count places in that."""
        self.tally = Tally()
        self._plan = plan
        self._max_errors = max_errors
        self._errors = 0
        self._written = 0

    def observe(self, step: Tally) -> None:
        self.tally.merge(step)
        entries = self._plan.entries
        for place, cause, stored in sorted(step.problems()):
            index = self._plan.order[place]
            if not stored:
                glued = os.fsdecode(entries.root.path + entries.paths[index])
                _log.info("Could not open or find file %s", glued, extra={"glog": logging.ERROR})
            outcome = "Stored as Caffe would" if stored else "Skipped"
            _log.warning("%s: %s. %s.", entries.where(index), cause, outcome)
            self._errors += 1
            check_error_count(self._errors, self._max_errors)
        log_processed(self._written, self._written + step.written, 1000)
        self._written += step.written

    def rejects(self) -> bytes:
        """A line for each bad image, in the list's order: LINE, PATH and CAUSE, with tabs."""
        entries, order = self._plan.entries, self._plan.order
        table = io.StringIO()
        writer = csv.writer(table, delimiter="\t", lineterminator="\n")
        for index, cause in sorted((order[at], cause) for at, cause, _ in self.tally.problems()):
            path = entries.paths[index].decode("utf-8", "surrogateescape")
            # Still the same file, but neither a spreadsheet's formula nor a command's flag.
            prefix = "./" if path.startswith(("=", "+", "-", "@")) else ""
            writer.writerow((entries.lines[index], prefix + path, cause))
        return table.getvalue().encode("utf-8", "surrogateescape")


def check_error_count(errors: int, max_errors: int | None) -> None:
    if max_errors is not None and errors > max_errors:
        raise TooManyErrors(f"More bad images than --max_errors {max_errors} allows.")


def require_records(tally: Tally, database: str) -> None:
    if not tally.written:
        raise FormatError(f"No image could be read, so {database} was not written.")
