"""Image lists: read whole and checked before any image is."""

import itertools
import re
from array import array
from collections.abc import Iterator, Mapping, Sequence

from caffetools._base.types import StrPath
from caffetools._base.wording import log
from caffetools._formats.lists.class_names import ClassNames
from caffetools._formats.lists.file_tree import folder_of, rows_by_split
from caffetools._formats.lists.image_list import ImageList as ImageList
from caffetools._formats.lists.labeller import Labeller
from caffetools._formats.lists.labeller import Partner as Partner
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
from caffetools._formats.lists.tables import table_rows
from caffetools._formats.splits import choose_split, in_order, split_folders, split_name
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
    layout = layout or ListLayout()
    entries = ImageList(display_name(path), open_root(root))
    labeller = Labeller(entries, class_names, wide_labels, partner)
    suffix = layout.path_suffix or ""

    def completed(listed: str) -> bytes:
        return path_bytes(listed if listed.endswith(suffix) else listed + suffix)

    def exists(listed: str) -> bool:
        return entries.root.find(completed(listed)) is not None

    def add(number: int, position: int, listed: str, label: int) -> None:
        if number > MAX_LINES:
            raise FormatError(f"{entries.name} passes the limit of {MAX_LINES:,} lines.")
        entries.paths.append(completed(listed) if suffix else path_bytes(listed))
        entries.labels.append(label)
        entries.lines.append(number)
        entries.positions.append(position)

    def add_line(number: int, position: int, line: Line, stacked: Sequence[str] = ()) -> None:
        try:
            if layout.stack:
                _hold_to_stack_size(entries, len(stacked))
            for listed in stacked:
                entries.stacked.append(completed(listed))
            label = labeller.label(line, number)
        except FormatError as error:
            raise FormatError(f"{entries.name}:{number}: {error}.") from None
        add(number, position, line.path, label)

    lines = read_lines(path, encoding)
    if layout.image_column or layout.label_column:
        splits: dict[str, array[int]] = {}
        for number, paths, label, split in table_rows(lines, entries.name, layout, exists):
            if split:
                splits.setdefault(split_name(split), array("I")).append(len(entries))
            add_line(number, len(entries), Line(paths[0], label), paths[1:])
        _check(entries, labeller, " (--label_column names their column)")
        return _chosen_split(entries, layout.split, splits)
    position = 0
    labels_are_plain = not (wide_labels or class_names or layout.stack)
    for number, text in _lines_after_heading(lines, entries.name, exists):
        plain = PLAIN_LINE.fullmatch(text)
        if plain and labels_are_plain and labeller.form == "number":
            add(number, position, plain[1], int(plain[2]))
        elif not is_blank(text):
            if not (line := Line(plain[1], plain[2]) if plain else split_line(text, exists)):
                continue
            if layout.stack:
                add_line(number, position, *_stacked_line(text, line, suffix, partner))
            else:
                if not entries:
                    _check_first_line(text, line, f"{entries.name}:{number}", exists)
                add_line(number, position, line)
        position += 1
    _check(entries, labeller)
    return _chosen_split(entries, layout.split, {})


def listed_paths(path: StrPath, root: Root, encoding: str | None) -> ImageList:
    """A list's images alone, whatever follows them on their lines."""
    entries = ImageList(display_name(path), root)

    def exists(listed: str) -> bool:
        return root.find(path_bytes(listed)) is not None

    for number, text in _lines_after_heading(read_lines(path, encoding), entries.name, exists):
        if not is_blank(text) and (line := split_line(text, exists)):
            entries.add(path_bytes(line.path), 0)
            entries.lines.append(number)
    return entries


def _chosen_split(
    entries: ImageList, wanted: str | None, splits: Mapping[str, Sequence[int]]
) -> ImageList:
    """A list is read whole, unless asked. Its splits are in a column, or its paths' folders."""
    if wanted is None:
        return entries
    splits = splits or rows_by_split(
        entries.paths, split_folders(set(map(folder_of, entries.paths)))
    )
    name = choose_split(entries.name, in_order(splits), wanted, uses_labels=False)
    return entries.renumbered(splits[name]) if name else entries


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
