"""All output of the commands: results on stdout; progress, warnings and errors on stderr."""

import contextlib
import itertools
import json
import logging
import os
import re
import sys
import time
from collections.abc import Iterable, Iterator
from typing import Any, TextIO

from caffetools._base.reports import Report
from caffetools._base.staging import published
from caffetools._base.wording import escape, log
from caffetools.errors import OptionError

_PLAIN_PROGRESS_SECONDS = 10
_JSON_FLAG = re.compile("--?json(=(?i:true|t|yes|y|1))?")


def section(title: str, rows: Iterable[str]) -> Iterator[str]:
    """Rows of a report, with a title beside the first."""
    for row in rows:
        yield f"  {title:<10}{row}"
        title = ""


class Console(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.quiet = False
        self.label, self.unit = "", "records"  # of the progress bar
        self.as_json = False
        self.stdout_has_data = False
        self.has_lost_result = False
        self._has_result = False
        self._bar: Any = None
        self._last_progress = time.monotonic()

    def expect_json(self, arguments: Iterable[str]) -> None:
        """Look for the flag before the arguments are parsed, since that may fail."""
        flags = itertools.takewhile("--".__ne__, arguments)
        self.as_json = any(map(_JSON_FLAG.fullmatch, flags))

    def expect_output(self, path: str | None, *, binary: bool = True) -> None:
        """If a command's output file is stdout, move the result to stderr."""
        if path not in ("-", "/dev/stdout"):
            return
        if self.stdout_has_data:
            raise OptionError("Only one output can go to stdout. Name a file for the other.")
        self.stdout_has_data = True
        if binary and sys.stdout.isatty():
            raise OptionError("This output is binary. Name a file, or redirect stdout.")

    def result(self, report: Report, lines: Iterable[str]) -> None:
        """What the command was asked to find out: `report` under --json, or else `lines`."""
        self.end_progress()
        self._print([json.dumps(report.to_json())] if self.as_json else map(escape, lines))

    @property
    def _results(self) -> TextIO:
        return sys.stderr if self.stdout_has_data else sys.stdout

    def _print(self, lines: Iterable[str]) -> None:
        self._has_result = True
        try:
            self._results.writelines(line + "\n" for line in lines)
            self._results.flush()
        except OSError as error:
            if not published.some:
                raise
            self.has_lost_result = True
            if not isinstance(error, BrokenPipeError):
                log.warning("The output is complete, but its report is lost: %s.", error.strerror)

    def json_error(self, message: str) -> None:
        """Under --json, what stands in for the result of a command that has failed."""
        if self.as_json and not self._has_result:
            with contextlib.suppress(OSError):
                self._results.write(json.dumps({"error": message}) + "\n")

    def summary(self, report: Report, lines: Iterable[str]) -> None:
        """A result that only says what was done, which --quiet leaves out."""
        self.result(report, () if self.quiet else lines)

    def row(self, report: Report, columns: Iterable[object]) -> None:
        """One of many results: a line of JSON, or of tab-separated columns."""
        if self._bar is not None and sys.stdout.isatty():
            self._bar.clear()
        cells = (escape(str(column)) for column in columns)
        sys.stdout.write(
            (json.dumps(report.to_json()) if self.as_json else "\t".join(cells)) + "\n"
        )

    def progress(self, done: int, total: int | None) -> None:
        if self.quiet:
            return
        if self._bar is None and sys.stderr.isatty():
            from tqdm import tqdm

            tqdm.monitor_interval = 0  # no thread, since workers are forked
            self._bar = tqdm(
                desc=self.label,
                initial=done,
                total=total,
                unit=f" {self.unit}",
                leave=False,
                dynamic_ncols=True,
            )
        if self._bar is not None:
            self._bar.total = total
            self._bar.update(done - self._bar.n)
        elif time.monotonic() - self._last_progress > _PLAIN_PROGRESS_SECONDS:
            self._last_progress = time.monotonic()
            count = f"{done:,} of {total:,}" if total else f"{done:,}"
            self._say(f"Processed {count} {self.unit}.")

    def end_progress(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    def error(self, message: str) -> None:
        self._say(f"Error: {message}")

    def emit(self, record: logging.LogRecord) -> None:
        self._say(f"Warning: {record.getMessage()}")

    @contextlib.contextmanager
    def showing_log(self) -> Iterator[None]:
        """Print what the library logs during the block."""
        log.addHandler(self)
        # Dask logs tracebacks for the failures that we put in a sentence.
        os.environ.setdefault("DASK_LOGGING__DISTRIBUTED", "critical")
        log.setLevel(self.level)
        log.propagate = False
        try:
            yield
        finally:
            log.removeHandler(self)
            log.setLevel(logging.NOTSET)
            log.propagate = True
            self.end_progress()

    def _say(self, message: str) -> None:
        with contextlib.suppress(OSError):  # a full log is no reason to fail, nor a place to say so
            if self._bar is not None:
                self._bar.clear()
            sys.stderr.write(escape(message) + "\n")
