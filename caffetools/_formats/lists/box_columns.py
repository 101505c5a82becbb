"""Telling a table with a box a row, and what its columns mean."""

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

from caffetools._base.types import StrPath
from caffetools._formats.lists.layout import ListLayout
from caffetools._formats.lists.tables import PATH_TITLES, SPLIT_TITLES, Table, quoted, titled
from caffetools.errors import FormatError
from caffetools.io._text_files import display_name, read_lines

_CLASS_TITLES = (
    *("class", "classname", "label", "labelname", "category", "categoryname", "name"),
    *("classid", "categoryid", "labels", "classes"),
)
_BOX_TITLES = {  # by what the first two numbers are
    ("xmin", "ymin", "xmax", "ymax"): "corners",
    ("x1", "y1", "x2", "y2"): "corners",
    ("x0", "y0", "x1", "y1"): "corners",
    ("left", "top", "right", "bottom"): "corners",
    ("bboxx", "bboxy", "bboxwidth", "bboxheight"): "start",
    ("xmin", "ymin", "w", "h"): "start",
    ("xmin", "ymin", "width", "height"): "start",
    ("left", "top", "width", "height"): "start",
    ("x", "y", "w", "h"): "start in pixels",
    ("x", "y", "width", "height"): "start in pixels",
    ("xcenter", "ycenter", "w", "h"): "centre",
    ("xcenter", "ycenter", "width", "height"): "centre",
    ("cx", "cy", "w", "h"): "centre",
}
_SIZE_TITLES = (("imageheight", "imagewidth"), ("imgheight", "imgwidth"), ("height", "width"))
# Keras RetinaNet's has no header. An image without objects has empty cells.
_BARE_ROW = re.compile(r'.+\.\w{2,5}"?(?:(?:, *-?[0-9.]+){4}, *"?[^\W\d][^,]*|,,,,,\s*)')
_BARE_HEADER = "path,x1,y1,x2,y2,class\n"
_HEADING_LINES = 5


def is_box_table(path: StrPath, encoding: str | None) -> bool:
    """Whether a file's first lines are those of a table with a box a row."""
    try:
        start = list(itertools.islice(read_lines(path, encoding), _HEADING_LINES))
    except FormatError:  # whoever needs the file says so
        return False
    return starts_box_table(start)


def starts_box_table(start: Sequence[str]) -> bool:
    headers = (
        re.split(r"[,;\t|]", line.replace('"', "").lstrip("# ")) for line in start[:_HEADING_LINES]
    )
    return any(map(_box_columns, headers)) or _is_bare(start)


def _is_bare(start: Sequence[str]) -> bool:
    return bool(start and _BARE_ROW.fullmatch(start[0][:2000]))


def _box_columns(header: list[str]) -> tuple[list[int], str] | None:
    for titles, form in _BOX_TITLES.items():
        if len(columns := titled(titles, header)) == 4:
            return columns, form
    return None


class BoxColumns(NamedTuple):
    path: int
    name: int | None  # a table of one class may not name it
    box: list[int]
    form: str
    size: list[int]  # the image's height and width, or none
    split: list[int]  # one, or none


def find_box_columns(table: Table, layout: ListLayout) -> BoxColumns:
    if not (found := _box_columns(table.header)):
        raise FormatError(f"{table.name} needs the columns xmin, ymin, xmax and ymax.")
    box, form = found
    sizes = (table.titled(titles) for titles in _SIZE_TITLES)
    size = next((pair for pair in sizes if len(pair) == 2 and not set(pair) & set(box)), [])
    split = table.titled(SPLIT_TITLES)[:1]
    paths = table.columns(layout.image_column) or table.titled(PATH_TITLES)
    names = table.columns(layout.label_column) or table.titled(_CLASS_TITLES)
    taken = {*box, *size, *split, *paths[:1], *names[:1]}
    others = [title for at, title in enumerate(table.header) if at not in taken and title]
    if not paths or (others and not names):
        what, flag = ("classes", "label") if paths else ("images", "image")
        raise FormatError(
            f"{table.name}: name the column of the {what} with --{flag}_column. "
            f"It may be {quoted(others)}."
        )
    return BoxColumns(paths[0], names[0] if names else None, box, form, size, split)


def open_box_table(path: StrPath, encoding: str | None) -> Table:
    lines = read_lines(path, encoding)
    start = list(itertools.islice(lines, _HEADING_LINES))
    added = [_BARE_HEADER] if _is_bare(start) else []
    wanted = [title for titles in _BOX_TITLES for title in titles]
    return Table(itertools.chain(added, start, lines), display_name(path), wanted, 1 - len(added))
