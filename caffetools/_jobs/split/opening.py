"""Opening what is split: any source, or a list whose lines end in annotation files."""

import itertools
import re

from caffetools._base.outputs import is_stream
from caffetools._formats.images import FileSource
from caffetools._formats.lists.reading import read_list
from caffetools._formats.recognise import open_source, recognise, refuse_unused
from caffetools._formats.source import Source
from caffetools._jobs.split.options import SplitOptions
from caffetools.io._text_files import read_lines

_ANNOTATED_LINE = re.compile(r"""\S[\s,;|].*\.(?i:xml|json|txt)["']?[\s,;|]*$""")
_LINES_LOOKED_AT = 20


def open_whole(options: SplitOptions) -> Source:
    refuse_unused(options, [options.source])
    if not _is_detection_list(options):
        return open_source(options.source, options)
    entries = read_list(
        options.source,
        root=options.root or "",
        encoding=options.list_encoding,
        layout=options,
        partner="annotation",
    )
    return FileSource(entries, range(len(entries)), entries.positions)


def _is_detection_list(options: SplitOptions) -> bool:
    path, encoding = options.source, options.list_encoding
    if is_stream(path) or options.label_column or recognise(path, encoding) != "list":
        return False
    lines = itertools.islice(read_lines(path, encoding), _LINES_LOOKED_AT)
    entries = [line for line in lines if line.strip() and not line.startswith("#")]
    return 2 * sum(bool(_ANNOTATED_LINE.search(line)) for line in entries) >= max(len(entries), 1)
