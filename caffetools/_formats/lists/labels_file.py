"""Label files: a class name a line, numbered by position or on each line; or SSD's label map."""

import re
from collections.abc import Iterator

from caffetools._base.types import StrPath
from caffetools._formats.label_maps import (
    BACKGROUND,
    LabelMap,
    is_label_map,
    parse_label_map,
    with_background,
)
from caffetools._formats.lists.class_names import Class, ClassNames
from caffetools._formats.lists.lines import NUMBER, is_blank, unquote
from caffetools.errors import FormatError
from caffetools.io._text_files import display_name, read_lines

_NUMBER = r'"?(?P<number>[0-9]{1,9})(?:\.0+)?"?'
_NUMBERED = (
    re.compile(rf"{_NUMBER}(?P<gap>[\s,;:|=]+)(?P<name>.+)"),
    re.compile(rf"(?P<name>.*[^\s,;:|=])(?P<gap>[\s,;:|=]+){_NUMBER}"),
)
_HEADING_LINES = 3


def read_class_names(path: StrPath, encoding: str | None = None) -> ClassNames:
    name = display_name(path)
    text = list(read_lines(path, encoding))
    if is_label_map("".join(text)):
        items = parse_label_map("".join(text), name).items
        shown = [(item.label, item.display_name) for item in items]
        label_map = ClassNames(shown, [(item.label, item.name) for item in items], name)
        label_map.is_label_map = True
        return label_map
    stripped = (line.strip().rstrip(",;") for line in text)
    lines = [line for line in stripped if not is_blank(line) and not line.startswith("# ")]
    if not lines:
        raise FormatError(f"{name} names no classes.")
    hashed = [line for line in lines if re.match(r"#+[^\W\d]|##", line)]
    if 0 < len(hashed) <= len(lines) // 2:
        raise FormatError(
            f"{name}: '{hashed[0][:80]}' may be a comment or a class. "
            "Start a comment with '# ', or put the class in quotes."
        )
    classes, doubtful = _read_numbers(lines, name)
    first_words = [(number, re.split(r"[\s,]", words)[0]) for number, words in classes]
    synsets = [(number, word) for number, word in first_words if not NUMBER.fullmatch(word)]
    return ClassNames(classes, doubtful or synsets, name)


def given_label_map(path: StrPath, encoding: str | None) -> LabelMap:
    """From a label map, or from names in their order."""
    if is_label_map(text := "".join(read_lines(path, encoding))):
        return parse_label_map(text, str(path))
    names = [name for _, name in sorted(read_class_names(path, encoding).names.items())]
    has_background = names[0].strip("_").lower() in (BACKGROUND.name, BACKGROUND.display_name)
    return LabelMap(with_background(names[1:] if has_background else names), str(path))


def _read_numbers(lines: list[str], file_name: str) -> tuple[list[Class], list[Class]]:
    """The classes, and a second reading of lines like `cat 5`, for a list that says just `cat`.

    `Boeing 737` is a name too, so such lines count as numbered only if they start at 0 or 1.
    """
    doubtful: list[Class] = []
    for rows, stray in _numbered_readings(lines):
        classes = [(int(row["number"]), unquote(row["name"])) for row in rows]
        numbers, names = ({pair[side] for pair in classes} for side in (0, 1))
        counts_from_start = min(numbers) == 0 or (min(numbers) == 1 and len(numbers) == len(rows))
        has_columns = all(row["gap"] != " " for row in rows) and not stray
        if (counts_from_start or has_columns) and len(names) > len(rows) // 2:
            if stray:
                raise FormatError(f"{file_name} numbers its classes, but not '{stray[:80]}'.")
            return classes, []
        doubtful += [] if stray else classes
    return list(enumerate(map(unquote, lines))), doubtful


def _numbered_readings(lines: list[str]) -> Iterator[tuple[list[re.Match[str]], str | None]]:
    """`0 cat` or `cat 0`, if most lines under a heading are so: those, and one that is not."""
    for pattern in _NUMBERED:
        matches = [pattern.fullmatch(line) for line in lines]
        heading = next((index for index, match in enumerate(matches) if match), len(lines))
        rows = [match for match in matches if match]
        if heading <= min(_HEADING_LINES, len(rows) - 1) and 2 * len(rows) > len(lines) - heading:
            yield rows, lines[matches.index(None, heading)] if None in matches[heading:] else None
