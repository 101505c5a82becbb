"""The HTML page of an inspection."""

import dataclasses
import os

from caffetools._analysis.examined import Examined
from caffetools._formats.reading import Reading
from caffetools._formats.recognise import FORMATS, recognise
from caffetools._jobs.inspect.options import InspectOptions
from caffetools._report.commands import Invocation
from caffetools._report.page import page_of


def page_file(found: Examined, options: InspectOptions) -> bytes:
    return page_of(found, _invocation(options)).encode()


def _invocation(options: InspectOptions) -> Invocation:
    """The flags that were given for reading, so that the page's commands read the same records."""
    needed = FORMATS[recognise(options.path, options.list_encoding)].uses
    reading: list[str] = []
    naming: list[str] = []
    for field in dataclasses.fields(Reading):
        value = getattr(options, field.name)
        if field.name == "progress" or value == field.default:
            continue
        only_names = field.name == "labels_file" and field.name not in needed
        words = [f"--{field.name}"] if value is True else [f"--{field.name}", str(value)]
        (naming if only_names else reading).extend(words)
    label_db = os.fspath(options.label_db) if options.label_db else None
    others = [os.fspath(path) for path in options.disjoint_from]
    return Invocation(os.fspath(options.path), reading, naming, label_db, others, options.similar)
