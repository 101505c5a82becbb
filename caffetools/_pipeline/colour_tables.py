"""Tables of classes and their colours, as segmentation datasets ship them.

They have no standard, so a row is searched for its colour. What is left is its number and its name.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from caffetools._formats.lists.lines import unquote
from caffetools._formats.source import Names
from caffetools.errors import FormatError

_NUMBER = r"""["']?([0-9]{1,3})(?:\.0+)?["']?"""
_GAP = r"[\s,;:|]+"
_RGB = rf"""["']?[(\[]?\s*{_NUMBER}{_GAP}{_NUMBER}{_GAP}{_NUMBER}\s*[)\]]?["']?"""
_HEX = r"""["']?#([0-9A-Fa-f]{2})([0-9A-Fa-f]{2})([0-9A-Fa-f]{2})["']?"""
_COLOUR = re.compile(rf"(?:^|{_GAP})(?:{_RGB}|{_HEX})(?={_GAP}|$)")
_FOUR_NUMBERS = re.compile(rf"(?:^|{_GAP}){_GAP.join([_NUMBER] * 4)}(?={_GAP}|$)")
_LEADING_NUMBER = re.compile(rf"{_NUMBER}(?:{_GAP}|$)")
_CHANNEL_TITLE = re.compile(r"(?<![a-z])(r|g|b|red|green|blue|rgb|bgr)(?![a-z])")
_CELL_END = re.compile(r"""[\s,;|"'()\[\]]+""")
_CHANNEL_VALUE = re.compile(r"-?\d{1,3}(\.\d+)?")

NumberedLine = tuple[int, str]  # its number in the file, and its text


class ColourTable(NamedTuple):
    classes: dict[int, int]  # by colour, as 0xRRGGBB
    names: Names | None  # if every class has one


class _Row(NamedTuple):
    label: int | None  # if the row states its class's number
    colour: list[int]  # in the table's order of channels
    name: str


def has_colour(text: str) -> bool:
    return bool(_COLOUR.search(text))


def parse_colour_table(file_name: str, lines: Sequence[NumberedLine]) -> ColourTable:
    """A row is a class, numbered by its place unless the table has a column of numbers."""
    first = next(index for index, (_, text) in enumerate(lines) if _is_meant_as_row(text))
    is_bgr = _says_bgr(" ".join(text for _, text in lines[:first]))
    lines = lines[first:]
    label_column = _label_column(file_name, [text for _, text in lines])
    classes: dict[int, int] = {}
    names: dict[int, str] = {}
    for place, (number, text) in enumerate(lines):
        row = _plain_row(text) if label_column is None else _numbered_row(text, label_column)
        if row is None or max(row.colour) > 255:
            raise FormatError(
                f"{file_name}:{number}: a row has a colour as red, green and blue from 0 to 255, "
                f"but this is '{text[:60]}'."
            )
        label = place if row.label is None else row.label
        colour = int.from_bytes(bytes(row.colour), "little" if is_bgr else "big")
        if classes.setdefault(colour, label) != label:
            raise FormatError(
                f"{file_name}:{number}: an earlier row gives this colour to another class."
            )
        if row.name:
            names.setdefault(label, row.name)
    return ColourTable(classes, names if names.keys() == set(classes.values()) else None)


def _is_meant_as_row(text: str) -> bool:
    """If a first row with a slip in its colour passed for a heading, every class would shift."""
    cells = _CELL_END.split(text)
    values = sum(1 for cell in cells if _CHANNEL_VALUE.fullmatch(cell))
    has_hex = any(re.fullmatch(r"#\w{5,8}", cell) for cell in cells)
    return has_colour(text) or values >= 2 or has_hex


def _says_bgr(heading: str) -> bool:
    return "".join(_CHANNEL_TITLE.findall(heading.lower())) in ("bgr", "bluegreenred")


def _label_column(file_name: str, rows: list[str]) -> int | None:
    """0 if all rows are `class r g b`, and 3 if they are `r g b class`."""
    matches = list(filter(None, map(_FOUR_NUMBERS.search, rows)))
    if len(matches) < len(rows):
        return None
    columns = list(zip(*(map(int, match.groups()) for match in matches), strict=True))
    candidates = [side for side in (0, 3) if _counts_classes(set(columns[side]))]
    if len(candidates) != 1:
        raise FormatError(
            f"{file_name} has four numbers a row, and it is unclear which is the class. Leave out "
            "the classes' numbers: rows count from 0."
        )
    return candidates[0]


def _counts_classes(numbers: set[int]) -> bool:
    """Whether they run from 0 or 1 without a gap."""
    numbers = numbers - {255}  # the usual mark of what is ignored
    return len(numbers) > 1 and min(numbers) <= 1 and max(numbers) - min(numbers) < len(numbers)


def _numbered_row(text: str, label_column: int) -> _Row:
    """Read a row in which the class's number stands right beside its colour."""
    match = _FOUR_NUMBERS.search(text)
    assert match is not None
    numbers = list(map(int, match.groups()))
    label = numbers.pop(label_column)
    return _Row(label, numbers, _name(text[: match.start()], text[match.end() :]))


def _plain_row(text: str) -> _Row | None:
    """A name and a colour, perhaps behind the class's number. None without one clear colour."""
    match = _COLOUR.search(text)
    if not match or _FOUR_NUMBERS.search(text):
        return None
    decimal, hexadecimal = match.groups()[:3], match.groups()[3:]
    colour = list(map(int, decimal)) if decimal[0] else [int(part, 16) for part in hexadecimal]
    label, before = None, text[: match.start()]
    if leading := _LEADING_NUMBER.match(before):
        label, before = int(leading[1]), before[leading.end() :]
    return _Row(label, colour, _name(before, text[match.end() :]))


def _name(before: str, after: str) -> str:
    """The text before the colour, or else the first cell behind it."""
    first_cell_behind = re.split(r"[,;|]|::", after.strip(" \t,;:|"))[0]
    return unquote(before.strip() or first_cell_behind.strip())
