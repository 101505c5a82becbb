"""Opening what is split, and finding the lines that can stand for its records."""

import itertools
import os
import re
from typing import NamedTuple

from caffetools._base.outputs import is_stream
from caffetools._formats.boxes.source import BoxSource
from caffetools._formats.database import CRNN
from caffetools._formats.folders import open_folder
from caffetools._formats.images import FileSource
from caffetools._formats.label_maps import LabelMap
from caffetools._formats.lists.image_list import ImageList
from caffetools._formats.lists.reading import read_list
from caffetools._formats.meaning import named_by
from caffetools._formats.recognise import open_source, recognise, refuse_unused
from caffetools._formats.source import Source
from caffetools._jobs.split.options import SplitOptions
from caffetools.errors import FormatError
from caffetools.io._text_files import read_lines

_ANNOTATED_LINE = re.compile(r"""\S[\s,;|].*\.(?i:xml|json|txt|csv)["']?[\s,;|]*$""")
_LINES_LOOKED_AT = 20


class Whole(NamedTuple):
    source: Source
    entries: ImageList | None  # if the parts are to be lists
    label_map: LabelMap | None = None  # that goes with lists for detection


def open_whole(options: SplitOptions) -> Whole:
    refuse_unused(options, [options.source])
    kind = recognise(options.source, options.list_encoding)
    if kind == "folder":
        return _open_folder(options)
    if kind == "list" and _ends_in_annotations(options):
        return _open_detection_list(options)
    source = open_source(options.source, options)
    if source.holds_values and source.find(b"num-samples"):
        raise FormatError(f"{source.name} is {CRNN}, so it cannot be split.")
    return Whole(source, source.image_files)


def _open_folder(options: SplitOptions) -> Whole:
    folder = open_folder(os.fspath(options.source), options)
    if not isinstance(folder, BoxSource):  # class folders have been numbered by --labels_file
        return Whole(folder, folder.entries)
    if options.class_names:  # which is then the label map to convert the lists with
        return Whole(named_by(folder, options.class_names), folder.entries)
    return Whole(folder, folder.entries, folder.label_map)


def _open_detection_list(options: SplitOptions) -> Whole:
    entries = read_list(
        options.source,
        root=options.root or "",
        encoding=options.list_encoding,
        layout=options,
        partner="annotation",
    )
    return Whole(FileSource(entries, range(len(entries)), entries.positions), entries)


def _ends_in_annotations(options: SplitOptions) -> bool:
    path, encoding = options.source, options.list_encoding
    if is_stream(path) or options.label_column:
        return False
    lines = itertools.islice(read_lines(path, encoding), _LINES_LOOKED_AT)
    entries = [line for line in lines if line.strip() and not line.startswith("#")]
    return 2 * sum(bool(_ANNOTATED_LINE.search(line)) for line in entries) >= max(len(entries), 1)
