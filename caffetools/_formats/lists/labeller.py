"""What follows the path in a list or a table: a class, numbers, a mask or an annotation file."""

import math
from array import array
from typing import Literal

from caffetools._formats.lists.class_names import ClassNames
from caffetools._formats.lists.image_list import ImageList, several_files
from caffetools._formats.lists.lines import (
    IMAGE_NAME_END,
    NUMBER,
    Line,
    has_decimal_comma,
    label_numbers,
    path_bytes,
    split_stack,
)
from caffetools.errors import FormatError

Partner = Literal["mask", "annotation", "optional annotation"]


class Labeller:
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
        if self._partner in ("annotation", "optional annotation"):
            is_missing = not line.label and self._partner == "annotation"
            if is_missing or NUMBER.fullmatch(line.label):
                raise FormatError("a line for detection is `image annotation`, with two paths")
            self._entries.annotations.append(path_bytes(line.label))
            return 0
        if not line.label:
            self._hold_to_form("no label", number)
            return 0
        known = self._class_names.number(line.label) if self._class_names else None
        if known is None and IMAGE_NAME_END.search(line.label):
            masks, rest = split_stack(line.label, has_extensions=True)
            if NUMBER.fullmatch(rest):
                raise FormatError(several_files(1 + len(masks)))
            self._require_wide(f"'{line.label:.200}' is a mask")
            self._hold_to_form("a mask", number)
            self._entries.masks.append(path_bytes(line.label))
            return 0
        values = self._numbers(line) if known is None else [float(known)]
        self._hold_to_form("number" if len(values) == 1 else f"{len(values)} numbers", number)
        whole = len(values) == 1 and values[0].is_integer()
        if whole and not -(2**31) <= values[0] < 2**31:
            raise FormatError(
                f"the label {line.label:.200} does not fit in 32 bits. "
                "If it names a class, map it with --labels_file"
            )
        if not whole:
            kind = "not a whole number" if len(values) == 1 else f"{len(values)} numbers"
            self._require_wide(f"the label '{line.label:.200}' is {kind}")
        if self._wide:
            # A class beyond float32's digits stays in `labels`, unless a second output wants it.
            self._store_vector(values, line, is_needed=not whole or self._partner == "mask")
        return int(values[0]) if whole else 0

    def unlabelled(self, label: int) -> int:
        """For an entry that has none, among entries that have one number each."""
        if self._wide:
            self._entries.vectors.append(label)
        return label

    def _numbers(self, line: Line) -> list[float]:
        values = label_numbers(line)
        if self._class_names and (values is None or self._has_numeric_names):
            raise FormatError(
                f"the class '{line.label:.200}' is not in {self._class_names.file_name}"
            )
        if values is None and line.label.lower().endswith((".xml", ".json", ".txt")):
            raise FormatError(
                f"the label '{line.label:.200}' is an annotation file, "
                "which convert_annoset --anno_type detection takes"
            )
        if values is None:
            raise FormatError(
                f"the label '{line.label:.200}' is not a number. Map class names with --labels_file"
            )
        if has_decimal_comma(line):
            raise FormatError(
                f"'{line.label:.200}' may be a decimal or several labels. Write decimals with a "
                "point and separate labels with spaces; --label_db stores either"
            )
        return values

    def _store_vector(self, values: list[float], line: Line, *, is_needed: bool) -> None:
        stored = array("f", values)
        if is_needed and any(map(_is_lost, values, stored)):
            raise FormatError(f"the label '{line.label:.200}' does not fit in float_data's 32 bits")
        self._entries.vectors.extend(stored)
        self._entries.vector_size = len(values)

    def _require_wide(self, problem: str) -> None:
        if not self._wide:
            raise FormatError(
                f"{problem}, which a Datum's label cannot hold. "
                "convert_imageset stores such labels with --label_db, and copy with --label_dest"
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


def _is_lost(value: float, as_float32: float) -> bool:
    """A fraction may be rounded, but not a whole number, and nothing may overflow."""
    return math.isinf(as_float32) or (value.is_integer() and value != as_float32)
