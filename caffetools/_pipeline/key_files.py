"""The files of keys: those that a user selects or excludes, and the table of what went."""

import csv
import io
import itertools
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import BinaryIO

import numpy as np

from caffetools._base.outputs import file_kind
from caffetools._base.types import Array, StrPath
from caffetools._base.wording import first_few, log
from caffetools._formats.access import scan
from caffetools._formats.lists.lines import is_blank, unquote
from caffetools._formats.source import Source
from caffetools.errors import FormatError
from caffetools.io._text_files import display_name, read_lines

COLUMNS = ("key", "label", "reason", "detail")
TABLE = file_kind("no table of rejects", ",".join(COLUMNS).encode() + rb"\r?\n")
# A line of convert_imageset --rejects, whose number is no key's.
# An MXNet list has three columns too, but its second is a number.
_REJECT = r"[0-9]+\t(?![-0-9.]+\t)[^\t\n]+\t[^\t\n]+"
_REJECTED_LINE = re.compile(_REJECT + "$")
REJECTS = file_kind("no list of rejects", _REJECT.encode() + b"\n")
# A spreadsheet would run these as formulas. An apostrophe stops that, so one is doubled.
_FORMULA = re.compile(r"\s*[=+\-@]|['\t\r]")
# How inspect shows what is no text.
_SPELLED = re.compile(r"\\(?:x[0-9a-f]{2}|u20[0-9a-f]{2}|[tnr])")
_JSON_OBJECT = re.compile(r'[\s\[]*\{\s*("|$)')  # its start, also in an array
_HEADING_LINES = 3  # a title may come first


def write_rows(file: BinaryIO, rows: Iterable[Sequence[object]]) -> None:
    table = io.StringIO()
    csv.writer(table).writerows(map(_cells, rows))
    file.write(table.getvalue().encode("utf-8", "surrogateescape"))


def _cells(row: Sequence[object]) -> list[object]:
    return [f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row]


def read_keys(path: StrPath, encoding: str | None) -> list[list[str]]:
    """For each entry, the ways to read it. Of a table, the column headed `key` counts."""
    lines = list(read_lines(path, encoding, raw_ends=True))  # a quoted key may hold line breaks
    entries = list(filter(_is_entry, lines))
    if any(map(_JSON_OBJECT.match, entries)):
        return [[key] for key in _json_keys(entries, display_name(path))]
    try:
        if entries and all(map(_REJECTED_LINE.match, entries)):
            rows = csv.reader(entries, delimiter="\t")
            return [[row[1], row[1].removeprefix("./")] for row in rows]
        if (cells := _key_column(lines)) is not None:
            return [[cell.removeprefix("'"), cell.strip()] for cell in cells if cell]
    except csv.Error as error:
        raise FormatError(f"{display_name(path)} is no sound table: {error}.") from None
    # The first column of `inspect --list` will do too.
    firsts = (unquote(line.strip().split("\t")[0].strip().rstrip(",;")) for line in entries)
    return [
        [line.rstrip("\r\n"), _SPELLED.sub(_character, first), first]
        for line, first in zip(entries, firsts, strict=True)
    ]


def _json_keys(lines: list[str], name: str) -> Iterator[str]:
    """The keys in the JSON Lines that `inspect --list --json` prints."""
    for line in lines:
        try:
            key = json.loads(line)["key"]
        except (ValueError, KeyError, TypeError, RecursionError):
            key = None
        if not isinstance(key, str):
            raise FormatError(
                f"{name}: '{line.strip()[:60]}' is no JSON object with a key, on one line. "
                "In jq, pass -c."
            )
        yield key


def _is_entry(line: str) -> bool:
    return not is_blank(line.strip()) and not line.startswith("# ")


def _character(spelled: re.Match[str]) -> str:
    character = spelled[0].encode().decode("unicode_escape")
    return os.fsdecode(character.encode("latin-1")) if spelled[0][1] == "x" else character


def _key_column(lines: list[str]) -> list[str] | None:
    places = (at for at, line in enumerate(lines) if _is_entry(line))
    heading = list(itertools.islice(places, _HEADING_LINES))
    for start, delimiter in itertools.product(heading, ",;\t"):
        titles = [title.strip(' "\r\n').lower() for title in lines[start].split(delimiter)]
        if "key" in titles and (len(titles) > 1 or start == heading[0]):
            column, rows = titles.index("key"), csv.reader(lines[start + 1 :], delimiter=delimiter)
            return [row[column] for row in rows if len(row) > column and _is_entry("".join(row))]
    return None


def indices_of(source: Source, entries: list[list[str]], file: StrPath) -> Array:
    """The indices of the records that entries name: by key, or by the number or path in that."""
    if not entries:
        log.warning("%s names no keys, so nothing is excluded.", display_name(file))
    wanted = {name for entry in entries for name in _names(entry)}
    found: dict[bytes, list[int]] = {}
    keys = (bytes(key) for chunk in scan(source) for key in chunk.keys)
    for index, key in enumerate(keys):
        number, _, path = key.partition(b"_")
        parts = (b"#" + number.lstrip(b"0"), b"/" + path) if number.isdigit() else ()
        for name in wanted.intersection((b"=" + key, *parts)):
            found.setdefault(name, []).append(index)
    indices, unknown = [], []
    for entry in entries:
        if name := next((name for name in _names(entry) if name in found), b""):
            if name.startswith(b"#") and len(found[name]) > 1:
                raise FormatError(
                    f"{display_name(file)}: {len(found[name]):,} keys start with the number "
                    f"{entry[-1]}. Give whole keys."
                )
            indices += found[name]
        else:
            unknown.append(f"'{entry[-1][:200]}'")
    if unknown:
        sentence = f"{source.name} lacks keys of {display_name(file)}: {first_few(unknown)}."
        if not indices:
            raise FormatError(f"{sentence} Give a key a line, as `inspect --list` shows them.")
        log.warning("%s", sentence)
    return np.unique(np.array(indices, np.intp))


def _names(entry: list[str]) -> list[bytes]:
    """What an entry may stand for, the likeliest first, each behind the mark of its kind."""
    words = list(map(os.fsencode, entry))
    numbers = [b"#" + word.lstrip(b"0") for word in words if word.isdigit()]
    return [mark + word for mark in (b"=", b"/") for word in words] + numbers
