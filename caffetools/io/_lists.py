"""Image lists: read whole and checked before any image is, and kept packed in memory."""

import hashlib
import itertools
import os
import re
from array import array
from collections.abc import Iterable, Iterator

from caffetools._types import StrPath
from caffetools._wording import log
from caffetools.errors import FormatError
from caffetools.io._class_names import ClassNames
from caffetools.io._image_files import Root
from caffetools.io._list_lines import (
    IMAGE_NAME_END,
    PLAIN_LINE,
    Exists,
    Line,
    has_decimal_comma,
    is_blank,
    label_numbers,
    path_in_later_column,
    split_line,
)
from caffetools.io._text_files import display_name, read_lines

MAX_LINES = 100_000_000  # keys of more than eight digits would sort out of order
_HEADING_LINES = 50
_PATH_AND_LABEL = re.compile(r"(\S*[^\d\s,;]\S* |.*\.[A-Za-z]\w{1,4}[\s,;]+)-?\d+\s*")


class PackedBytes:
    """A list of short byte strings in two buffers: small, and not copied by a fork's reads."""

    def __init__(self) -> None:
        self.content = bytearray()
        self.offsets = array("Q", [0])

    def append(self, item: bytes) -> None:
        self.content += item
        self.offsets.append(len(self.content))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> bytes:
        return bytes(self.content[self.offsets[index] : self.offsets[index + 1]])


class ImageList:
    """The entries of a list, as parallel arrays."""

    def __init__(self, name: str, root: Root) -> None:
        self.name = name
        self.root = root
        self.paths = PackedBytes()  # as the list spells them
        self.labels = array("i")  # 0 where the line has a mask, a float or several numbers
        self.lines = array("I")  # from 1
        self.positions = array("I")  # the number in the key, which blank lines advance too
        self.masks = PackedBytes()  # with `wide_labels`: one for each entry, or none
        self.vectors = array("f")  # with `wide_labels`: `vector_size` for each entry
        self.vector_size = 0
        self.has_labels = True

    def __len__(self) -> int:
        return len(self.labels)

    def where(self, index: int) -> str:
        """LIST:LINE and the path, to begin a message with."""
        return f"{self.name}:{self.lines[index]}: {os.fsdecode(self.paths[index])}"

    def files_like(self, path: str | None) -> Iterator[str]:
        """The listed files that may be `path`, going by its name, if that exists."""
        name = os.fsencode(os.path.basename(path or ""))
        for listed in (self.paths, self.masks):
            if path and os.path.isfile(path) and name in listed.content:
                for entry in map(listed.__getitem__, range(len(listed))):
                    if entry.endswith(name) and (found := self.root.find(entry)):
                        yield os.fsdecode(found)

    def select(self, indices: Iterable[int]) -> "ImageList":
        """Some of the entries, in a list that a process in another folder can use."""
        part = ImageList(self.name, self.root.pinned())
        size = part.vector_size = self.vector_size
        for index in indices:
            part.paths.append(self.paths[index])
            part.labels.append(self.labels[index])
            part.lines += self.lines[index : index + 1]  # a folder's entries have none
            part.positions.append(self.positions[index])
            part.vectors += self.vectors[index * size : (index + 1) * size]
            if self.masks:
                part.masks.append(self.masks[index])
        return part

    def digest(self) -> str:
        """A hash of all that reaches a database or a list of rejects."""
        digest = hashlib.sha256()
        for part in (
            *(self.paths.content, self.paths.offsets, self.masks.content, self.masks.offsets),
            *(self.labels, self.lines, self.positions, self.vectors),
        ):
            digest.update(b"%d:" % len(part))
            digest.update(part)
        return digest.hexdigest()


def read_list(
    path: StrPath,
    *,
    root: StrPath = "",
    encoding: str | None = None,
    class_names: ClassNames | None = None,
    wide_labels: bool = False,
) -> ImageList:
    """Read a list, or stdin for `-`. `wide_labels` admits floats, several numbers and masks."""
    entries = ImageList(display_name(path), Root(root))
    labeller = _Labeller(entries, class_names, wide_labels)

    def exists(listed: str) -> bool:
        return entries.root.find(_path_bytes(listed)) is not None

    position = 0
    labels_are_plain = not wide_labels and not class_names
    for number, text in _lines_after_heading(read_lines(path, encoding), entries.name, exists):
        if number > MAX_LINES:
            raise FormatError(f"{entries.name} passes the limit of {MAX_LINES:,} lines.")
        plain = PLAIN_LINE.fullmatch(text)
        if plain and labels_are_plain and labeller.form == "number":
            listed, label = plain[1], int(plain[2])
        elif is_blank(text):
            position += 1
            continue
        elif line := Line(plain[1], plain[2]) if plain else split_line(text, exists):
            try:
                if not entries and (later := path_in_later_column(text, line, exists)):
                    raise FormatError(
                        f"the path '{later}' is not in the first column. Write `path label`, "
                        "without row numbers (index=False in pandas)"
                    )
                listed, label = line.path, labeller.label(line, number)
            except FormatError as error:
                raise FormatError(f"{entries.name}:{number}: {error}.") from None
        else:
            continue
        entries.paths.append(_path_bytes(listed))
        entries.labels.append(label)
        entries.lines.append(number)
        entries.positions.append(position)
        position += 1
    if not entries:
        raise FormatError(f"{entries.name} lists no images.")
    if labeller.form == "no label":
        entries.has_labels = False
        log.warning("%s has no labels, so every image gets label 0.", entries.name)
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

    def __init__(self, entries: ImageList, class_names: ClassNames | None, wide: bool) -> None:
        self._entries = entries
        self._class_names = class_names
        self._wide = wide
        self._first_line = 0
        self.form = ""
        names = class_names.names.values() if class_names else ()
        self._has_numeric_names = any(name.isdigit() for name in names)

    def label(self, line: Line, number: int) -> int:
        if not line.label:
            self._hold_to_form("no label", number)
            return 0
        known = self._class_names.number(line.label) if self._class_names else None
        if known is None and IMAGE_NAME_END.search(line.label):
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
