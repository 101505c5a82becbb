"""Image lists: read whole and checked before any image is."""

import itertools
import os
import re
from array import array
from collections.abc import Iterator, Mapping, Sequence

from caffetools._base.types import StrPath
from caffetools._base.wording import log
from caffetools._formats.lists.box_columns import starts_box_table
from caffetools._formats.lists.class_names import ClassNames
from caffetools._formats.lists.file_tree import folder_of, rows_by_split
from caffetools._formats.lists.image_list import ImageList
from caffetools._formats.lists.labeller import Labeller, Partner
from caffetools._formats.lists.layout import ListLayout
from caffetools._formats.lists.lines import (
    IMAGE_NAME_END,
    PLAIN_LINE,
    Exists,
    Line,
    is_blank,
    path_bytes,
    path_in_later_column,
    split_line,
    split_stack,
)
from caffetools._formats.lists.tables import header_cells, quoted, table_rows
from caffetools._formats.splits import choose_split, split_folders, split_name, training_first
from caffetools.errors import FormatError
from caffetools.io._archives.roots import open_root
from caffetools.io._image_files import Root
from caffetools.io._text_files import display_name, read_lines

MAX_LINES = 100_000_000  # keys of more than eight digits would sort out of order
_HEADING_LINES = 50
_PATH_AND_LABEL = re.compile(r"([\d,;]*+[^\d\s,;]\S*+ |.*\.[A-Za-z]\w{1,4}[\s,;]++)-?\d++\s*")


def read_list(
    path: StrPath,
    *,
    root: StrPath = "",
    encoding: str | None = None,
    class_names: ClassNames | None = None,
    wide_labels: bool = False,
    layout: ListLayout | None = None,
    partner: Partner | None = None,
) -> ImageList:
    """Read a list, or stdin for `-`. `wide_labels` admits floats, several numbers and masks.

    `partner` says what a file at the end of a line is, where that could be another image.
    """
    name, layout = display_name(path), layout or ListLayout()
    if name.lower().endswith((".yaml", ".yml")):
        raise FormatError(
            f"{name} is YAML, not a list of images. Is it a YOLO dataset's? Give its folder, "
            f"{os.path.dirname(name) or '.'}, to `caffetools inspect`, `copy` or `make_list`."
        )
    entries = ImageList(name, open_root(root, encoding))
    reader = _Reader(entries, layout, Labeller(entries, class_names, wide_labels, partner), partner)
    lines = read_lines(path, encoding)
    if layout.image_column or layout.label_column:
        splits = reader.read_table(lines)
        return _chosen_split(entries, layout.split, splits)
    start = list(itertools.islice(lines, _HEADING_LINES))
    try:
        reader.read_lines(itertools.chain(start, lines), are_plain=not (wide_labels or class_names))
    except FormatError as error:
        raise _as_table_error(error, start, name) from None
    return _chosen_split(entries, layout.split, {})


class _Reader:
    """Fills a list's entries from its lines."""

    def __init__(
        self, entries: ImageList, layout: ListLayout, labeller: Labeller, partner: Partner | None
    ) -> None:
        self._entries, self._layout, self._labeller = entries, layout, labeller
        self._partner, self._suffix = partner, layout.path_suffix or ""

    def read_table(self, lines: Iterator[str]) -> Mapping[str, Sequence[int]]:
        """Under --split, it returns the rows of each split that a column names."""
        entries, splits = self._entries, dict[str, "array[int]"]()
        rows = table_rows(lines, entries.name, self._layout, self._exists)
        for number, paths, label, split in rows:
            if split:
                splits.setdefault(split_name(split), array("I")).append(len(entries))
            self._add_line(number, len(entries), Line(paths[0], label), paths[1:])
        _check(entries, self._labeller, " (--label_column names their column)")
        return splits

    def read_lines(self, lines: Iterator[str], *, are_plain: bool) -> None:
        """`are_plain` says that a whole number is a label as it stands."""
        position, labeller = 0, self._labeller
        are_plain = are_plain and not self._layout.stack
        for number, text in _lines_after_heading(lines, self._entries.name, self._exists):
            plain = PLAIN_LINE.fullmatch(text)
            if plain and are_plain and labeller.form == "number":
                self._add(number, position, plain[1], int(plain[2]))
            elif not is_blank(text):
                line = Line(plain[1], plain[2]) if plain else split_line(text, self._exists)
                if not line:  # a comment takes no position
                    continue
                self._add_text(number, position, text, line)
            position += 1
        _check(self._entries, labeller)

    def _add_text(self, number: int, position: int, text: str, line: Line) -> None:
        if self._layout.stack:
            line, stacked = _stacked_line(text, line, self._suffix, self._partner)
            self._add_line(number, position, line, stacked)
            return
        if not self._entries:
            _check_first_line(text, line, f"{self._entries.name}:{number}", self._exists)
        self._add_line(number, position, line)

    def _add_line(
        self, number: int, position: int, line: Line, stacked: Sequence[str] = ()
    ) -> None:
        try:
            if self._layout.stack:
                _hold_to_stack_size(self._entries, len(stacked))
            for listed in stacked:
                self._entries.stacked.append(self._completed(listed))
            label = self._labeller.label(line, number)
        except FormatError as error:
            raise FormatError(f"{self._entries.name}:{number}: {error}.") from None
        self._add(number, position, line.path, label)

    def _add(self, number: int, position: int, listed: str, label: int) -> None:
        entries = self._entries
        if number > MAX_LINES:
            raise FormatError(f"{entries.name} passes the limit of {MAX_LINES:,} lines.")
        entries.paths.append(self._completed(listed) if self._suffix else path_bytes(listed))
        entries.labels.append(label)
        entries.lines.append(number)
        entries.positions.append(position)

    def _completed(self, listed: str) -> bytes:
        return path_bytes(listed.removesuffix(self._suffix) + self._suffix)

    def _exists(self, listed: str) -> bool:
        return self._entries.root.find(self._completed(listed)) is not None


def _as_table_error(error: FormatError, start: list[str], name: str) -> FormatError:
    """What went wrong with a list may be that it is a table of another kind."""
    if starts_box_table(start):
        return FormatError(
            f"{name} has a box a row, which `caffetools convert_annoset` takes as its LIST. For "
            "one record a row, name the columns with --image_column and --label_column."
        )
    first = next((line for line in start if not is_blank(line)), "")
    titles = max((header_cells(first, delimiter) for delimiter in ",\t;"), key=len)
    if len(titles) < 3 or IMAGE_NAME_END.search(first):
        return error
    return FormatError(
        f"{error} If it is a table, choose among {quoted(titles)} with --image_column and "
        "--label_column."
    )


def listed_paths(
    path: StrPath, root: Root, encoding: str | None, split: str | None = None
) -> ImageList:
    """A list's images alone, whatever follows them on their lines."""
    entries = ImageList(display_name(path), root)

    def exists(listed: str) -> bool:
        return root.find(path_bytes(listed)) is not None

    for number, text in _lines_after_heading(read_lines(path, encoding), entries.name, exists):
        if not is_blank(text) and (line := split_line(text, exists)):
            entries.add(path_bytes(line.path), 0)
            entries.lines.append(number)
    return _chosen_split(entries, split, {})


def _chosen_split(
    entries: ImageList, wanted: str | None, splits: Mapping[str, Sequence[int]]
) -> ImageList:
    """A list is read whole, unless asked. Its splits are in a column, or its paths' folders."""
    if wanted is None:
        return entries
    splits = splits or rows_by_split(
        entries.paths, split_folders(set(map(folder_of, entries.paths)))
    )
    name = choose_split(entries.name, training_first(splits), wanted, uses_labels=False)
    if name:
        entries.keep(splits[name])
    return entries


def _check_first_line(text: str, line: Line, where: str, exists: Exists) -> None:
    if text.strip().lower().endswith((".h5", ".hdf5")):
        raise FormatError(
            f"{where} names an HDF5 file: this is a list for Caffe's HDF5Data layer, not a list "
            "of images. Give a command the .h5 file itself."
        )
    if later := path_in_later_column(text, line, exists):
        raise FormatError(
            f"{where}: the path '{later}' is not in the first column. Write `path label`, "
            "without row numbers (index=False in pandas), or name the columns with "
            "--image_column and --label_column."
        )


def _stacked_line(
    text: str, line: Line, suffix: str, partner: Partner | None
) -> tuple[Line, list[str]]:
    paths, label = split_stack(text, has_extensions=not suffix)
    if not label and partner and len(paths) > 1:
        label = paths.pop()
    return (Line(paths[0], label), paths[1:]) if paths else (line, [])


def _hold_to_stack_size(entries: ImageList, size: int) -> None:
    if entries and size != entries.stack_size:
        raise FormatError(
            f"this line has {size + 1} images, but line {entries.lines[0]} has "
            f"{entries.stack_size + 1}. Under --stack all lines have as many"
        )
    entries.stack_size = size


def _check(entries: ImageList, labeller: Labeller, remedy: str = "") -> None:
    if not entries:
        raise FormatError(f"{entries.name} lists no images.")
    if labeller.form == "no label":
        entries.has_labels = False
        log.warning("%s has no labels%s, so every image gets label 0.", entries.name, remedy)


def _lines_after_heading(
    lines: Iterator[str], name: str, exists: Exists
) -> Iterator[tuple[int, str]]:
    """Number the lines, leaving out a title and a header row: leading lines that name no image."""
    start = list(itertools.islice(lines, _HEADING_LINES))
    heading: list[str] = []
    for index, text in enumerate(start):  # noqa: B007
        if is_blank(text) or not (line := split_line(text, exists)):
            continue
        if IMAGE_NAME_END.search(text) or _PATH_AND_LABEL.fullmatch(text) or exists(line.path):
            break
        heading.append(text.strip())
    else:
        heading = []
    if not heading:
        return enumerate(itertools.chain(start, lines), 1)
    log.warning("%s: skipped the heading %s.", name, ", ".join(f"'{h[:80]}'" for h in heading))
    body = enumerate(itertools.chain(start[index:], lines), index + 1)
    # Joined tables repeat their header row.
    return ((number, text) for number, text in body if text.strip() != heading[-1])
