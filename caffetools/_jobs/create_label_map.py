"""create_label_map: SSD's label map from a file of names."""

import dataclasses
import re
from collections.abc import Iterator

from caffetools._base.options import Options, flag
from caffetools._base.outputs import Outputs, is_stream
from caffetools._base.reports import Report
from caffetools._base.types import StrPath
from caffetools._formats.boxes.box_table import BoxTable
from caffetools._formats.boxes.coco import CocoFile
from caffetools._formats.label_maps import (
    BACKGROUND,
    LABEL_MAP,
    LabelItem,
    LabelMap,
    serialize_label_map,
)
from caffetools._formats.lists.box_columns import is_box_table
from caffetools._formats.lists.layout import ListLayout
from caffetools._formats.lists.lines import is_blank, unquote
from caffetools._jobs.job import job
from caffetools.errors import FormatError
from caffetools.io._image_files import extension_of
from caffetools.io._text_files import display_name, read_lines


@dataclasses.dataclass
class LabelMapOptions(Options):
    names: StrPath
    output: StrPath
    _: dataclasses.KW_ONLY
    include_background: bool = flag(False, "Put none_of_the_above first, as class 0.")
    delimiter: str = flag(" ", "The characters between the fields.  [default: a space]", "TEXT")
    list_encoding: str | None = None
    overwrite: bool = False


@dataclasses.dataclass
class LabelMapReport(Report):
    count: int  # with the background


@job(LabelMapOptions)
def create_label_map(options: LabelMapOptions) -> LabelMapReport:
    """Write a label map from lines of `name [label [display_name]]`, a COCO file or a box table."""
    items = _items(options)
    if items in ([], [BACKGROUND]):
        raise FormatError(f"{display_name(options.names)} names no classes.")
    LabelMap(items, display_name(options.names)).require_distinct_names()
    with Outputs(*options.inputs, overwrite=options.overwrite) as outputs:
        outputs.open(options.output, LABEL_MAP).write(serialize_label_map(items))
        outputs.publish()
    return LabelMapReport(len(items))


def _items(options: LabelMapOptions) -> list[LabelItem]:
    path, encoding = options.names, options.list_encoding
    if extension_of(path) == "json":
        return CocoFile(path).label_items()
    if not is_stream(path) and is_box_table(path, encoding):
        return BoxTable(path, ListLayout(), encoding).label_items()
    return _listed_items(options)


def _listed_items(options: LabelMapOptions) -> list[LabelItem]:
    items = [BACKGROUND] if options.include_background else []
    for where, fields in _rows(options):
        name = fields[0]
        if len(fields) > 1 and not re.fullmatch(r"-?[0-9]{1,9}", fields[1]):
            raise FormatError(
                f"{where}: the label '{fields[1]}' is no whole number. "
                "For names with spaces, pass another --delimiter, such as a comma."
            )
        label = int(fields[1]) if len(fields) > 1 else len(items)
        if options.include_background and label == BACKGROUND.label:
            raise FormatError(f"{where}: label 0 is the background's under --include_background.")
        items.append(LabelItem(name, label, fields[2] if len(fields) > 2 else name))
    return items


def _rows(options: LabelMapOptions) -> Iterator[tuple[str, list[str]]]:
    """Each line's place and fields. The display name is the rest of the line."""
    delimiter = options.delimiter.replace("\\t", "\t") or " "
    gap = r"\s+" if delimiter == " " else rf" *[{re.escape(delimiter)}] *"
    first = None
    for number, line in enumerate(read_lines(options.names, options.list_encoding), 1):
        if is_blank(line) or line.startswith("# "):
            continue
        where = f"{display_name(options.names)}:{number}"
        if re.search("[\udc80-\udcff]", line):
            raise FormatError(f"{where} is not UTF-8 text. Pass --list_encoding.")
        fields = [unquote(field) for field in re.split(gap, line.strip(), maxsplit=2)]
        if delimiter == " " and re.search(r"[,;][0-9]+\b", fields[0]):
            raise FormatError(
                f"{where}: '{fields[0]}' looks like several fields. Pass --delimiter."
            )
        first = first or (number, len(fields))
        if len(fields) != first[1]:
            raise FormatError(
                f"{where} has {len(fields)} fields, but line {first[0]} has {first[1]}. "
                "For names with spaces, pass another --delimiter, such as a comma."
            )
        yield where, fields
