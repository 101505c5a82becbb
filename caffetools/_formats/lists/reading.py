"""Image lists: read whole and checked before any image is."""

import itertools
import re
from array import array
from collections.abc import Iterator, Sequence
from typing import Literal

from caffetools._base.types import StrPath
from caffetools._base.wording import log
from caffetools._formats.lists.class_names import ClassNames
from caffetools._formats.lists.image_list import ImageList as ImageList
from caffetools._formats.lists.image_list import several_files
from caffetools._formats.lists.layout import ListLayout
from caffetools._formats.lists.lines import (
    IMAGE_NAME_END,
    NUMBER,
    PLAIN_LINE,
    Exists,
    Line,
    has_decimal_comma,
    is_blank,
    label_numbers,
    path_in_later_column,
    split_line,
    split_stack,
)
from caffetools._formats.lists.tables import table_rows
from caffetools.errors import FormatError
from caffetools.io._archives.roots import open_root
from caffetools.io._text_files import display_name, read_lines

Partner = Literal["mask", "annotation"]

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
    labeller = _Labeller(entries, class_names, wide_labels, partner)
    suffix = layout.path_suffix or ""

    def completed(listed: str) -> bytes:
        return _path_bytes(listed if listed.endswith(suffix) else listed + suffix)

    def exists(listed: str) -> bool:
        return entries.root.find(completed(listed)) is not None

    def add(number: int, position: int, listed: str, label: int) -> None:
        if number > MAX_LINES:
            raise FormatError(f"{entries.name} passes the limit of {MAX_LINES:,} lines.")
        entries.paths.append(completed(listed) if suffix else _path_bytes(listed))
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
        for number, paths, label in table_rows(lines, entries.name, layout, exists):
            add_line(number, len(entries), Line(paths[0], label), paths[1:])
        return _checked(entries, labeller, " (--label_column names their column)")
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
    return _checked(entries, labeller)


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


def _checked(entries: ImageList, labeller: "_Labeller", remedy: str = "") -> ImageList:
    if not entries:
        raise FormatError(f"{entries.name} lists no images.")
    if labeller.form == "no label":
        entries.has_labels = False
        log.warning("%s has no labels%s, so every image gets label 0.", entries.name, remedy)
    return entries


def _path_bytes(listed: str) -> bytes:
    return listed.encode("utf-8", "surrogateescape")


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


class _Labeller:
    """Turns label text into numbers, and holds every line to the form of the first."""

    def __init__(
        self,
        entries: ImageList,
        class_names: ClassNames | None,
        wide: bool,
        partner: Partner | None,
    ) -> None:
        self._entries = entries
        self._class_names = class_names
        self._wide = wide
        self._partner = partner
        self._first_line = 0
        self.form = ""
        names = class_names.names.values() if class_names else ()
        self._has_numeric_names = any(name.isdigit() for name in names)

    def label(self, line: Line, number: int) -> int:
        if self._partner == "annotation":
            if not line.label or NUMBER.fullmatch(line.label):
                raise FormatError("a line for detection is `image annotation`, with two paths")
            self._entries.annotations.append(_path_bytes(line.label))
            return 0
        if not line.label:
            self._hold_to_form("no label", number)
            return 0
        known = self._class_names.number(line.label) if self._class_names else None
        if known is None and IMAGE_NAME_END.search(line.label):
            masks, rest = split_stack(line.label, has_extensions=True)
            if NUMBER.fullmatch(rest):
                raise FormatError(several_files(1 + len(masks)))
            self._require_wide(f"'{line.label}' is a mask")
            self._hold_to_form("a mask", number)
            self._entries.masks.append(_path_bytes(line.label))
            return 0
        values = self._numbers(line) if known is None else [float(known)]
        self._hold_to_form("number" if len(values) == 1 else f"{len(values)} numbers", number)
        whole = len(values) == 1 and values[0].is_integer()
        if whole and not -(2**31) <= values[0] < 2**31:
            raise FormatError(
                f"the label {line.label} does not fit in 32 bits. "
                "If it names a class, map it with --labels_file"
            )
        if not whole:
            kind = "not a whole number" if len(values) == 1 else f"{len(values)} numbers"
            self._require_wide(f"the label '{line.label}' is {kind}")
        if self._wide:
            self._store_vector(values, line)
        return int(values[0]) if whole else 0

    def _numbers(self, line: Line) -> list[float]:
        values = label_numbers(line)
        if self._class_names and (values is None or self._has_numeric_names):
            raise FormatError(f"the class '{line.label}' is not in {self._class_names.file_name}")
        if values is None and line.label.lower().endswith((".xml", ".json", ".txt")):
            raise FormatError(
                f"the label '{line.label}' is an annotation file, "
                "which convert_annoset --anno_type detection takes"
            )
        if values is None:
            raise FormatError(
                f"the label '{line.label}' is not a number. Map class names with --labels_file"
            )
        if has_decimal_comma(line):
            raise FormatError(
                f"'{line.label}' may be a decimal or several labels. Write decimals with a "
                "point and separate labels with spaces; --label_db stores either"
            )
        return values

    def _store_vector(self, values: list[float], line: Line) -> None:
        stored = array("f", values)
        for value, kept in zip(values, stored, strict=True):
            if abs(kept) == float("inf") or (value.is_integer() and value != kept):
                raise FormatError(f"the label '{line.label}' does not fit in float_data's 32 bits")
        self._entries.vectors.extend(stored)
        self._entries.vector_size = len(values)

    def _require_wide(self, problem: str) -> None:
        if not self._wide:
            raise FormatError(
                f"{problem}, which a Datum's label cannot hold. "
                "convert_imageset stores such labels with --label_db"
            )

    def _hold_to_form(self, form: str, number: int) -> None:
        if not self.form:
            self.form, self._first_line = form, number
        elif form != self.form:
            this, first = ("one label" if f == "number" else f for f in (form, self.form))
            raise FormatError(
                f"this line has {this}, but line {self._first_line} has {first}. "
                "Give every line the same kind of label; no flag guesses one"
            )
