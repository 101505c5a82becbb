"""Splitting one line of an image list into its path and its label fields.

Paths may hold spaces, commas and `#`. The image extension usually shows where one ends; where a
line can still be read in two ways, the reading that names an existing file wins.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from caffetools.io._file_kinds import IMAGE_EXTENSIONS

_EXTENSION = rf"\.(?i:{'|'.join(IMAGE_EXTENSIONS)}|npy)"

PLAIN_LINE = re.compile(rf"([^\s#\"'\ufeff][^\t\0]*{_EXTENSION}) (-?[0-9]{{1,9}})\n?")
"""Caffe's own form, which needs no further thought."""

IMAGE_NAME_END = re.compile(rf"{_EXTENSION}(?=$|[\s,;|\"'])")
NUMBER = re.compile(r"[+-]?(?:[0-9]++\.?[0-9]*+|\.[0-9]+)(?:[eE][+-]?[0-9]{1,3})?")

_QUOTED = re.compile(r"""(?:"((?:[^"]|"")+)"|'(.+?)'|“(.+?)”)(?=$|[\s,;|])""")
_SEPARATORS = re.compile(r"[\s,;|]+")
_PADDING = " \t\n\r\f\v\xa0\u3000\ufeff\u200b\x1a"
_EMPTY_CELLS = _PADDING + ",;|"

Exists = Callable[[str], bool]


class Line(NamedTuple):
    path: str
    label: str  # all the text after the path: nothing, numbers, a class name or a mask's path
    comma_separated: bool = False


def path_bytes(listed: str) -> bytes:
    return listed.encode("utf-8", "surrogateescape")


def is_blank(text: str) -> bool:
    return not text.strip(_EMPTY_CELLS + '"')


def split_line(text: str, exists: Exists) -> Line | None:
    """The reading of a line that is not blank, or None for a comment."""
    as_caffe, _, caffe_label = text.rstrip("\n").rpartition(" ")
    line = _split(text.strip(_PADDING), exists)
    differs = as_caffe and (line is None or line.path != as_caffe)
    if differs and NUMBER.fullmatch(caffe_label) and exists(as_caffe):
        return Line(as_caffe, caffe_label)
    return line


def _split(text: str, exists: Exists) -> Line | None:
    if text.startswith("#"):
        line = _split_entry(text, exists)
        # `#1.jpg 3` is a file, unless `1.jpg` is: then the line was commented out.
        looks_like_file = re.fullmatch(rf"#[^\s#]\S*{_EXTENSION}", line.path)
        return (
            line if exists(line.path) or (looks_like_file and not exists(line.path[1:])) else None
        )
    return _split_entry(text, exists)


def _split_entry(text: str, exists: Exists, is_unquoted: bool = False) -> Line:
    *numbers, last = map(unquote, text.split("\t"))
    if len(numbers) > 1 and all(map(NUMBER.fullmatch, numbers)) and not NUMBER.fullmatch(last):
        return Line(last, " ".join(numbers[1:]))  # MXNet: index, labels, path
    if quoted := _QUOTED.match(text):
        path = quoted[1].replace('""', '"') if quoted[1] else quoted[2] or quoted[3]
        is_whole_line = quoted.end() == len(text) and not re.search(rf"{_EXTENSION}$", path)
        if is_whole_line and not is_unquoted:  # as a spreadsheet quotes it
            return _split_entry(path, exists, is_unquoted=True)
        return _line(path, text[quoted.end() :])
    ends = [match.end() for match in IMAGE_NAME_END.finditer(text)]
    if len(ends) > 1:
        return _split_among_names(text, ends, exists)
    if ends:
        line = _line(text[: ends[0]], text[ends[0] :])
        if not line.label or NUMBER.fullmatch(line.label) or exists(line.path):
            return line
    # No extension to go by, or more of the name follows it.
    gaps = [gap.start() for gap in _SEPARATORS.finditer(text) if gap.start()]
    for end in [len(text), *reversed(gaps[:64])]:
        if exists(text[:end]):
            return _line(text[:end], text[end:])
    if ends:
        return line
    text = text.rstrip(_EMPTY_CELLS)
    gaps = [gap for gap in gaps if gap < len(text)]
    if gaps and NUMBER.fullmatch(unquote(text[gaps[-1] :].lstrip(_EMPTY_CELLS))):
        return _line(text[: gaps[-1]], text[gaps[-1] :])
    return Line(text, "")


def _split_among_names(text: str, ends: list[int], exists: Exists) -> Line:
    """`a.jpg mask.png`, `a.jpg copy.jpg 3` or `a.jpg 3 # was b.jpg`."""
    lines = [_line(text[:end], text[end:]) for end in ends[:64]]
    if found := next((line for line in reversed(lines) if exists(line.path)), None):
        return found
    return lines[-1] if NUMBER.fullmatch(lines[-1].label) else lines[0]


def _line(path: str, rest: str) -> Line:
    label = rest.strip(_EMPTY_CELLS)
    if label and not label.startswith("#"):
        label = re.sub(r"\s#.*", "", label).rstrip(_EMPTY_CELLS)
    text = unquote(label)
    return Line(path, text, rest.lstrip(_PADDING).startswith(",") and text == label)


def unquote(text: str) -> str:
    if not (quoted := _QUOTED.fullmatch(text)) or text.count(text[0]) > 2 + 2 * text.count('""'):
        return text
    return (quoted[1].replace('""', '"') if quoted[1] else quoted[2] or quoted[3]).strip()


def path_in_later_column(text: str, line: Line, exists: Exists) -> str | None:
    """The file in `3,a.jpg` or `0,a.jpg,3`, whose first column may be a label or a row number."""
    first, *others = map(unquote, _SEPARATORS.split(text.strip(_PADDING), 64))
    if IMAGE_NAME_END.search(first) or exists(line.path):
        return None
    return next(filter(exists, others), None)


def label_numbers(line: Line) -> list[float] | None:
    """The label as numbers, or None if it is other text."""
    fields = [unquote(field) for field in _SEPARATORS.split(line.label.strip("[]"))]
    return list(map(float, fields)) if all(map(NUMBER.fullmatch, fields)) else None


def has_decimal_comma(line: Line) -> bool:
    """Whether `0,85` may be one number. In `a.jpg,0,85` and `a.jpg 1,0,1` it cannot."""
    fields = re.split(r"[\s;|]+", line.label)
    return not line.comma_separated and any(re.fullmatch(r"[+-]?\d+,\d+", f) for f in fields)


def split_stack(text: str, has_extensions: bool) -> tuple[list[str], str]:
    """The images that a line starts with, and the text after them."""
    rest, paths = re.sub(r"\s#.*", "", text).strip(_EMPTY_CELLS), []
    if not has_extensions:
        paths = [unquote(field) for field in _SEPARATORS.split(rest)]
        return (paths[:-1], paths[-1]) if NUMBER.fullmatch(paths[-1]) else (paths, "")
    while True:
        if (quoted := _QUOTED.match(rest)) and IMAGE_NAME_END.search(quoted[0]):
            end = quoted.end()
        elif name_end := IMAGE_NAME_END.search(rest):
            end = name_end.end()
        else:
            return paths, unquote(rest)
        paths.append(unquote(rest[:end]))
        rest = rest[end:].lstrip(_EMPTY_CELLS)
