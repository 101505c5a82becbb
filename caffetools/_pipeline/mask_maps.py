"""--mask_map: a table that turns a mask's colours, or its ids, into classes."""

import dataclasses
import re

import numpy as np

from caffetools._base.types import Array, StrPath
from caffetools._base.wording import first_few
from caffetools._formats.lists.lines import unquote
from caffetools._formats.source import Names
from caffetools._pipeline.relabelling import is_rule, parse_relabelling
from caffetools.errors import FormatError, ImageError
from caffetools.io._text_files import display_name, read_lines

_NUMBER = r"""["']?([0-9]{1,3})(?:\.0+)?["']?"""
_GAP = r"[\s,;:|]+"
_RGB = rf"""["']?[(\[]?\s*{_NUMBER}{_GAP}{_NUMBER}{_GAP}{_NUMBER}\s*[)\]]?["']?"""
_HEX = r"""["']?#([0-9A-Fa-f]{2})([0-9A-Fa-f]{2})([0-9A-Fa-f]{2})["']?"""
_COLOUR = re.compile(rf"(?:^|{_GAP})(?:{_RGB}|{_HEX})(?={_GAP}|$)")
_FOUR_NUMBERS = re.compile(rf"(?:^|{_GAP}){_NUMBER}(?:{_GAP}{_NUMBER}){{3}}(?={_GAP}|$)")
_CHANNEL_TITLE = re.compile(r"(?i)(?<![a-z])(r|g|b|red|green|blue|rgb|bgr)(?![a-z])")
_COMMENT = re.compile(r"#(?![0-9A-Fa-f]{6}(?!\w))")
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
        classes = [self.classes.get(value) for value in found.tolist()]
        if ignore_label is None and None in classes:
            pairs = zip(found.tolist(), classes, strict=True)
            lacking = [self._describe(value) for value, number in pairs if number is None]
            raise ImageError(
                f"{self.name} has no class for {first_few(lacking)}. Add to the table, or pass "
                "--ignore_label 255"
            )
        # Cityscapes lists an id of -1, which no mask of bytes holds.
        reachable = (number for value, number in self.classes.items() if value >= 0)
        possible = [number for number in (*reachable, *classes, ignore_label) if number is not None]
        fit_bytes = all(0 <= number <= 255 for number in possible)
        dtype = np.uint8 if fit_bytes else np.float32
        table = np.array([ignore_label if n is None else n for n in classes], dtype)
        return table[found.searchsorted(values)]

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
    rows = [
        (number, text)
        for number, line in enumerate(lines, 1)
        if (text := line.strip().strip(",;").strip()) and not _COMMENT.match(text)
    ]
    start = [text for _, text in rows[: _HEADING_LINES + 1]]
    if any(_COLOUR.search(text) for text in start):
        return _colour_map(name, rows)
    if rows and not any(map(is_rule, start)):
        raise FormatError(
            f"{name} is no table of classes. A row is a class's name and colour, as in "
            "`road,128,64,128`, or two ids, as in `7 0`."
        )
    table = dict(parse_relabelling(lines, name).new)
    if any(abs(number or 0) > _MOST_CLASSES for number in table.values()):
        raise FormatError(f"{name} has a class beyond {_MOST_CLASSES:,}, which no mask can hold.")
    return MaskMap(name, table, False, None)


def _colour_map(name: str, rows: list[tuple[int, str]]) -> MaskMap:
    """A row is a class, numbered by its place unless the table has a column of numbers."""
    first = next(index for index, (_, text) in enumerate(rows) if _COLOUR.search(text))
    heading, rows = " ".join(text for _, text in rows[:first]), rows[first:]
    initials = "".join(_CHANNEL_TITLE.findall(heading.lower()))
    is_bgr = initials in ("bgr", "bluegreenred")
    numbered = [_FOUR_NUMBERS.search(text) for _, text in rows]
    has_numbers = all(numbered)
    number_is_first = has_numbers and _number_comes_first(name, rows)
    classes: dict[int, int | None] = {}
    names: dict[int, str] = {}
    for place, (line, text) in enumerate(rows):
        label, colour, rest = _colour_row(text, has_numbers, number_is_first)
        if colour is None:
            raise FormatError(
                f"{name}:{line}: a row has a colour as red, green and blue from 0 to 255, but "
                f"this is '{text[:60]}'."
            )
        label = place if label is None else label
        packed = int.from_bytes(bytes(colour[::-1] if is_bgr else colour))
        if classes.setdefault(packed, label) != label:
            raise FormatError(f"{name}:{line}: an earlier row gives this colour to another class.")
        if rest:
            names.setdefault(label, rest)
    has_names = names.keys() == set(classes.values())
    return MaskMap(name, classes, True, names if has_names else None)


def _four_numbers(text: str) -> list[int]:
    match = _FOUR_NUMBERS.search(text)
    return [int(word) for word in re.findall(r"([0-9]+)(?:\.0+)?", match[0])] if match else []


def _number_comes_first(name: str, rows: list[tuple[int, str]]) -> bool:
    """Whether four numbers are `class r g b`, rather than `r g b class`."""
    columns = list(zip(*(_four_numbers(text) for _, text in rows), strict=True))
    first, last = (_counts_classes(set(columns[side])) for side in (0, 3))
    if first == last:
        raise FormatError(
            f"{name} has four numbers a row, and it is unclear which is the class. Leave out the "
            "classes' numbers: rows count from 0."
        )
    return first


def _counts_classes(numbers: set[int]) -> bool:
    numbers = numbers - {255}  # the usual mark of what is ignored
    return len(numbers) > 1 and min(numbers) <= 1 and max(numbers) - min(numbers) < len(numbers)


def _colour_row(
    text: str, has_numbers: bool, number_is_first: bool
) -> tuple[int | None, list[int] | None, str]:
    """A row's class number if it has one, its colour if that is sound, and its name."""
    label = None
    if has_numbers:
        match, colour = _FOUR_NUMBERS.search(text), _four_numbers(text)
        label = colour.pop(0 if number_is_first else 3)
    elif _FOUR_NUMBERS.search(text) or not (match := _COLOUR.search(text)):
        return None, None, ""
    else:
        decimal, hexadecimal = match.groups()[:3], match.groups()[3:]
        colour = [int(n) for n in decimal] if decimal[0] else [int(n, 16) for n in hexadecimal]
    assert match is not None
    before, after = text[: match.start()], text[match.end() :]
    if label is None and (numbered := re.match(rf"{_NUMBER}(?:{_GAP}|$)", before)):
        label, before = int(numbered[1]), before[numbered.end() :]
    name = unquote(before.strip() or re.split(r"[,;|]|::", after.strip(" \t,;:|"))[0].strip())
    return label, colour if max(colour) <= 255 else None, name
