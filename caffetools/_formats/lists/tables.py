"""Lists that are tables with a header row, of which two or a few columns count."""

import csv
import itertools
from collections.abc import Iterator
from typing import Any

from caffetools._formats.lists.layout import ListLayout
from caffetools._formats.lists.lines import Exists, is_blank
from caffetools.errors import FormatError

_DELIMITERS = (",", "\t", ";", "|", " ")
_TITLE_LINES = 50
_LAST_LINE = "\uffff"  # no character, so no table has it


def table_rows(
    lines: Iterator[str], name: str, layout: ListLayout, exists: Exists
) -> Iterator[tuple[int, list[str], str]]:
    """Each row's line number, its paths, and the text of its label."""
    start = list(itertools.islice(lines, _TITLE_LINES))
    at, delimiter, header = _find_header(start, name, layout)
    labels = _columns(layout.label_column, header, name)
    paths = _columns(layout.image_column, header, name)
    paths = paths or [column for column in range(len(header)) if column not in labels][:1]
    if len(paths) != 1 and not (paths and layout.stack):
        raise FormatError(f"{name}: --image_column takes one column, or several with --stack.")
    body = itertools.chain(start[at + 1 :], lines)
    reader = _reader((line.replace("\x1a", "").lstrip("\ufeff") for line in body), delimiter)
    number = following = at + 2
    last = max(paths + labels)
    try:
        for row in reader:
            number, following = following, at + 2 + reader.line_num
            if row == [_LAST_LINE]:
                return
            if row and row[-1].endswith(_LAST_LINE):
                raise csv.Error("a quote is never closed")
            cells = [cell.strip() for cell in row]
            if not any(cells) or cells == header:  # joined tables repeat their header
                continue
            is_entry = cells[0] != "#" and len(cells) > last
            if cells[0].startswith("#") and not (is_entry and exists(cells[paths[0]])):
                continue
            if len(cells) <= last or any(cells[len(header) :]):
                raise csv.Error(f"it has {len(cells)} cells, but the header has {len(header)}")
            for column in paths + labels:
                if not cells[column] or "\n" in cells[column]:
                    raise csv.Error(f"its '{header[column]}' is empty, or has a line break")
            yield number, [cells[c] for c in paths], " ".join([cells[c] for c in labels])
    except csv.Error as error:
        raise FormatError(f"{name}:{number}: {error}.") from None


def _reader(lines: Iterator[str], delimiter: str) -> Any:
    if delimiter == " ":
        lines = (line.strip() for line in lines)
    return csv.reader(_closed_quotes(lines), delimiter=delimiter, skipinitialspace=True)


def _closed_quotes(lines: Iterator[str]) -> Iterator[str]:
    """A last line that is a row of its own shows that no open quote has swallowed the rest."""
    yield from lines
    yield _LAST_LINE


def _find_header(start: list[str], name: str, layout: ListLayout) -> tuple[int, str, list[str]]:
    """The first line that has a wanted column; or else the widest, whose columns an error lists."""
    texts = filter(None, (layout.image_column, layout.label_column))
    wanted = {part.strip().casefold() for text in texts for part in (text, *text.split(","))}
    readings = [
        (at, delimiter, _header(line, delimiter))
        for at, line in enumerate(start)
        if not is_blank(line)
        for delimiter in _DELIMITERS
    ]
    if not readings:
        raise FormatError(f"{name} lists no images.")

    def rank(reading: tuple[int, str, list[str]]) -> tuple[int, bool, int, int]:
        at, delimiter, cells = reading
        hits = len(wanted.intersection(map(str.casefold, cells))) if len(cells) > 1 else 0
        return hits, len(cells) > 1 and delimiter != " ", -at, len(cells)

    return max(readings, key=rank)


def _header(line: str, delimiter: str) -> list[str]:
    line = line.lstrip("\ufeff").removeprefix("# ")  # as NumPy's savetxt writes it
    try:
        return [cell.strip() for cell in next(_reader(iter([line]), delimiter))]
    except csv.Error:
        return []


def _columns(wanted: str | None, header: list[str], name: str) -> list[int]:
    if not wanted:
        return []
    columns = []
    for title in [wanted] if wanted in header else map(str.strip, wanted.split(",")):
        found = [at for at, cell in enumerate(header) if cell == title]
        found = found or [
            at for at, cell in enumerate(header) if cell.casefold() == title.casefold()
        ]
        if len(found) != 1:
            titles = ", ".join(f"'{cell[:80]}'" for cell in header[:100])
            raise FormatError(
                f"{name} has {'several columns' if found else 'no column'} '{title}'. "
                f"Its header row has {titles}."
            )
        columns += found
    return columns
