"""--mask_map: a table that turns a mask's colours, or its ids, into classes."""

import dataclasses
import re

import numpy as np

from caffetools._base.types import Array, StrPath
from caffetools._base.wording import first_few
from caffetools._formats.lists.class_names import ClassNames
from caffetools._formats.meaning import numbers_by_name
from caffetools._formats.source import Names
from caffetools._pipeline.colour_tables import has_colour, parse_colour_table
from caffetools._pipeline.relabelling import is_rule, parse_relabelling
from caffetools.errors import FormatError, ImageError
from caffetools.io._text_files import display_name, read_lines

_COMMENT = re.compile(r"#(?![0-9A-Fa-f]{6}(?!\w))")  # but not a colour such as #804080
_HEADING_LINES = 3
_MOST_CLASSES = 2**24  # a float32 holds these exactly


@dataclasses.dataclass(frozen=True)
class MaskMap:
    name: str = dataclasses.field(repr=False)
    classes: dict[int, int | None]  # by id, or by colour as 0xRRGGBB. None is to be ignored
    is_by_colour: bool
    names: Names | None = dataclasses.field(repr=False)

    def apply(self, mask: Array, ignore_label: int | None) -> Array:
        """H×W ids or H×W×3 colours in BGR as classes: bytes, unless some class needs more."""
        values = _packed(mask) if self.is_by_colour else mask
        found = np.unique(values)
        lacking = [value for value in found.tolist() if self.classes.get(value) is None]
        if lacking and ignore_label is None:
            raise ImageError(
                f"{self.name} has no class for {first_few(list(map(self._describe, lacking)))}. "
                "Add to the table, or pass --ignore_label 255"
            )
        listed = map(self.classes.get, found.tolist())
        classes = [ignore_label if number is None else number for number in listed]
        dtype = np.uint8 if self._fits_bytes([*classes, ignore_label]) else np.float32
        return np.array(classes, dtype)[found.searchsorted(values)]

    def numbered_by(self, labels_file: ClassNames) -> "MaskMap":
        """A table that names its classes meets a --labels_file by name, as a dataset does."""
        names = self.names or {}
        numbers = numbers_by_name(names, labels_file, self.name, in_use=lambda: set(names))
        if not numbers:
            return self
        classes = {
            value: None if old is None else numbers[old] for value, old in self.classes.items()
        }
        return dataclasses.replace(self, classes=classes, names=labels_file.names)

    def _fits_bytes(self, classes: list[int | None]) -> bool:
        """Judged with the whole table, so that all masks of a dataset get the same type."""
        # Cityscapes lists an id of -1, which no mask of bytes holds.
        reachable = [number for value, number in self.classes.items() if value >= 0]
        return all(number is None or 0 <= number <= 255 for number in reachable + classes)

    def _describe(self, value: int) -> str:
        if not self.is_by_colour:
            return f"the id {value}"
        return "the colour {},{},{}".format(*value.to_bytes(3))


def _packed(colours: Array) -> Array:
    blue, green, red = (colours[..., channel].astype(np.int32) for channel in range(3))
    packed: Array = red << 16 | green << 8 | blue
    return packed


def read_mask_map(path: StrPath, encoding: str | None) -> MaskMap:
    name, lines = display_name(path), list(read_lines(path, encoding))
    texts = (line.strip().strip(",;").strip() for line in lines)
    rows = [(at, text) for at, text in enumerate(texts, 1) if text and not _COMMENT.match(text)]
    start = [text for _, text in rows[: _HEADING_LINES + 1]]
    if any(map(has_colour, start)):
        colours = parse_colour_table(name, rows)
        return MaskMap(name, dict(colours.classes), is_by_colour=True, names=colours.names)
    if not any(map(is_rule, start)):
        raise FormatError(
            f"{name} is no table of classes. A row is a class's name and colour, as in "
            "`road,128,64,128`, or two ids, as in `7 0`."
        )
    table = dict(parse_relabelling(lines, name).new)
    if any(abs(number or 0) > _MOST_CLASSES for number in table.values()):
        raise FormatError(f"{name} has a class beyond {_MOST_CLASSES:,}, which no mask can hold.")
    return MaskMap(name, table, is_by_colour=False, names=None)
