"""The HTML page of an inspection."""

import os

from caffetools._analysis.examined import Examined
from caffetools._formats.recognise import FORMATS, recognise
from caffetools._jobs.inspect.options import InspectOptions
from caffetools._report.commands import Invocation, reading_flags
from caffetools._report.page import page_of


def page_file(found: Examined, options: InspectOptions) -> bytes:
    return page_of(found, _invocation(options)).encode()


def _invocation(options: InspectOptions) -> Invocation:
    """The flags that were given for reading, so that the page's commands read the same records."""
    needed = FORMATS[recognise(options.path, options.list_encoding)].uses
    reading, naming = reading_flags(options), []
    if options.labels_file and "labels_file" not in needed:  # it only names the classes
        reading = reading_flags(options, but="labels_file")
        naming = ["--labels_file", os.fspath(options.labels_file)]
    label_db = os.fspath(options.label_db) if options.label_db else None
    others = [os.fspath(path) for path in options.disjoint_from]
    return Invocation(os.fspath(options.path), reading, naming, label_db, others, options.similar)
