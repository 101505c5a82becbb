"""Lists that are tables with a header row, of which two or a few columns count."""

import csv
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from caffetools._formats.lists.layout import ListLayout
from caffetools._formats.lists.lines import Exists, is_blank
from caffetools.errors import FormatError

PATH_TITLES = (
    *("filename", "filepath", "path", "imagepath", "imagefilename", "imagename", "imagefile"),
    *("image", "imgpath", "imgname", "img", "file", "fname", "frame", "imageid", "id"),
)
SPLIT_TITLES = ("split", "subset", "set", "dataset", "partition")

_DELIMITERS = (",", "\t", ";", "|", " ")
_TITLE_LINES = 50
_LAST_LINE = "\uffff"  # no character, so no table has it


class Table:
    """Its header row is the first line that has one of the `wanted` columns."""

    def __init__(
        self, lines: Iterator[str], name: str, wanted: Iterable[str | None], first_line: int = 1
    ) -> None:
        self.name = name
        start = list(itertools.islice(lines, _TITLE_LINES))
        at, self._delimiter, self.header = _find_header(start, name, wanted)
        self._first_number = first_line + at + 1
        self._body = itertools.chain(start[at + 1 :], lines)

    def columns(self, wanted: str | None) -> list[int]:
        """The columns of one title, or of several titles that commas join."""
        return find_columns(wanted, self.header, self.name)

    def titled(self, titles: Iterable[str]) -> list[int]:
        return titled(titles, self.header)

    def rows(
        self, needed: list[int], is_entry: Callable[[list[str]], bool]
    ) -> Iterator[tuple[int, list[str]]]:
        """Each row's line number and cells. `is_entry` tells `#1.jpg` from a comment."""
        lines = (line.replace("\x1a", "").lstrip("\ufeff") for line in self._body)
        reader, header = _reader(lines, self._delimiter), self.header
        number = following = self._first_number
        last = max(needed)
        try:
            for row in reader:
                number, following = following, self._first_number + reader.line_num
                if row == [_LAST_LINE]:
                    return
                if row and row[-1].endswith(_LAST_LINE):
                    raise csv.Error("a quote is never closed")
                cells = [cell.strip() for cell in row]
                if not any(cells) or cells == header:  # joined tables repeat their header
                    continue
                may_be_entry = cells[0] != "#" and len(cells) > last
                if cells[0].startswith("#") and not (may_be_entry and is_entry(cells)):
                    continue
                if len(cells) <= last or any(cells[len(header) :]):
                    raise csv.Error(f"it has {len(cells)} cells, but the header has {len(header)}")
                yield number, cells
        except csv.Error as error:
            raise FormatError(f"{self.name}:{number}: {error}.") from None

    def require_filled(self, number: int, cells: list[str], columns: list[int]) -> None:
        for column in columns:
            if not cells[column] or "\n" in cells[column]:
                raise FormatError(
                    f"{self.name}:{number}: its '{self.header[column]}' is empty, "
                    "or has a line break."
                )


def table_rows(
    lines: Iterator[str], name: str, layout: ListLayout, exists: Exists
) -> Iterator[tuple[int, list[str], str, str]]:
    """Each row's line number, its paths, the text of its label, and under --split its split."""
    table = Table(lines, name, (layout.image_column, layout.label_column))
    labels = table.columns(layout.label_column)
    paths = table.columns(layout.image_column)
    paths = paths or [column for column in range(len(table.header)) if column not in labels][:1]
    if len(paths) != 1 and not (paths and layout.stack):
        raise FormatError(f"{name}: --image_column takes one column, or several with --stack.")
    needed = paths + labels
    splits = table.titled(SPLIT_TITLES)[:1] if layout.split else []
    for number, cells in table.rows(needed + splits, lambda cells: exists(cells[paths[0]])):
        table.require_filled(number, cells, needed)
        label = " ".join([cells[column] for column in labels])
        yield number, [cells[column] for column in paths], label, cells[splits[0]] if splits else ""


def _reader(lines: Iterator[str], delimiter: str) -> Any:
    if delimiter == " ":
        lines = (line.strip() for line in lines)
    return csv.reader(_closed_quotes(lines), delimiter=delimiter, skipinitialspace=True)


def _closed_quotes(lines: Iterator[str]) -> Iterator[str]:
    """A last line that is a row of its own shows that no open quote has swallowed the rest."""
    yield from lines
    yield _LAST_LINE


def _find_header(
    start: list[str], name: str, titles: Iterable[str | None]
) -> tuple[int, str, list[str]]:
    """The first line that has a wanted column; or else the widest, whose columns an error lists."""
    texts = filter(None, titles)
    wanted = {plain_title(part) for text in texts for part in (text, *text.split(","))}
    readings = [
        (at, delimiter, header_cells(line, delimiter))
        for at, line in enumerate(start)
        if not is_blank(line)
        for delimiter in _DELIMITERS
    ]
    if not readings:
        raise FormatError(f"{name} lists no images.")

    def rank(reading: tuple[int, str, list[str]]) -> tuple[int, bool, int, int]:
        at, delimiter, cells = reading
        hits = len(wanted.intersection(map(plain_title, cells))) if len(cells) > 1 else 0
        return hits, len(cells) > 1 and delimiter != " ", -at, len(cells)

    return max(readings, key=rank)


def header_cells(line: str, delimiter: str) -> list[str]:
    line = line.lstrip("\ufeff").removeprefix("# ")  # as NumPy's savetxt writes it
    try:
        return [cell.strip() for cell in next(_reader(iter([line]), delimiter))]
    except csv.Error:
        return []


def find_columns(wanted: str | None, header: list[str], name: str) -> list[int]:
    if not wanted:
        return []
    columns = []
    for title in [wanted] if wanted in header else map(str.strip, wanted.split(",")):
        found = [at for at, cell in enumerate(header) if cell == title]
        found = found or [
            at for at, cell in enumerate(header) if cell.casefold() == title.casefold()
        ]
        if len(found) != 1:
            raise FormatError(
                f"{name} has {'several columns' if found else 'no column'} '{title}'. "
                f"Its header row has {quoted(header)}."
            )
        columns += found
    return columns


def plain_title(title: str) -> str:
    return re.sub(r"[\s_.-]", "", title).casefold()


def titled(titles: Iterable[str], header: list[str]) -> list[int]:
    """The columns that have any of these titles, in their order. Case and `_` do not count."""
    plain = list(map(plain_title, header))
    return [plain.index(title) for title in titles if title in plain]


def quoted(titles: list[str]) -> str:
    return ", ".join(f"'{title[:80]}'" for title in titles[:100])
