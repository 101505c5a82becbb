"""One metadata.csv or metadata.jsonl: which of its columns count, and their cells."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from caffetools._base.wording import log
from caffetools._formats.lists.lines import is_blank
from caffetools._formats.lists.tables import (
    PATH_TITLES,
    SPLIT_TITLES,
    Table,
    find_columns,
    plain_title,
    quoted,
    titled,
)
from caffetools._formats.reading import Reading
from caffetools.errors import FormatError
from caffetools.io._text_files import read_lines

_LABEL_TITLE = re.compile("label|class|category|target")
_OTHER_TITLE = re.compile(  # what is known to be no label
    "|.*(text|caption|prompt|description|url|license|licence)s?"
    "|id|imageid|index|unnamed:0|width|height|objects"
)
_LINES_FOR_TITLES = 1000


class MetadataRow(NamedTuple):
    number: int
    image: str
    label: str  # empty where it has none
    split: str


class MetadataFile:
    def __init__(self, path: str, reading: Reading) -> None:
        self.name, self._reading = path, reading

    def rows(self) -> Iterator[MetadataRow]:
        lines = read_lines(self.name, self._reading.list_encoding)
        return self._json_rows(lines) if self.name.lower().endswith("l") else self._csv_rows(lines)

    def _csv_rows(self, lines: Iterator[str]) -> Iterator[MetadataRow]:
        wanted = (self._reading.image_column, self._reading.label_column, *PATH_TITLES[:1])
        table = Table(lines, self.name, wanted)
        image, labels, splits = self._columns(table.header)
        for number, cells in table.rows([image, *labels, *splits], lambda row: "." in row[image]):
            table.require_filled(number, cells, [image])
            label = " ".join([cells[column] for column in labels]).strip()
            yield MetadataRow(number, cells[image], label, cells[splits[0]] if splits else "")

    def _json_rows(self, lines: Iterator[str]) -> Iterator[MetadataRow]:
        objects = self._objects(lines)
        start = list(itertools.islice(objects, _LINES_FOR_TITLES))
        if not start:
            raise FormatError(f"{self.name} lists no images.")
        titles = list(dict.fromkeys(title for _, fields in start for title in fields))
        image, labels, splits = self._columns(titles)
        for number, fields in itertools.chain(start, objects):
            try:
                path = _text(fields, titles[image])
                label = " ".join([_text(fields, titles[column]) for column in labels]).strip()
                split = _text(fields, titles[splits[0]]) if splits else ""
                if not path:
                    raise FormatError(f"it has no '{titles[image]}'")
            except FormatError as error:
                raise FormatError(f"{self.name}:{number}: {error}.") from None
            yield MetadataRow(number, path, label, split)

    def _objects(self, lines: Iterator[str]) -> Iterator[tuple[int, dict[str, Any]]]:
        for number, line in enumerate(lines, 1):
            if is_blank(line):
                continue
            try:
                fields = json.loads(line.lstrip("\ufeff"))
            except (ValueError, RecursionError):
                fields = None
            if not isinstance(fields, dict):
                raise FormatError(f"{self.name}:{number} is no JSON object on a line of its own.")
            yield number, fields

    def _columns(self, titles: list[str]) -> tuple[int, list[int], list[int]]:
        """The columns of the image, of its label, and of its split."""
        images = find_columns(self._reading.image_column, titles, self.name)
        images = images or titled(PATH_TITLES, titles)[:1]
        images = images or [at for at, title in enumerate(titles) if title.endswith("file_name")]
        if len(images) != 1:
            raise FormatError(
                f"{self.name} has no column file_name. Name the one of the images with "
                f"--image_column: it has {quoted(titles)}."
            )
        splits = titled(SPLIT_TITLES, titles)[:1]
        labels = find_columns(self._reading.label_column, titles, self.name)
        others = [at for at in range(len(titles)) if at not in images + splits]
        return images[0], labels or self._likely_label(titles, others), splits

    def _likely_label(self, titles: list[str], others: list[int]) -> list[int]:
        plain = {column: plain_title(titles[column]) for column in others}
        likely = [column for column in others if plain[column] == "label"]
        likely = likely or [column for column in others if _LABEL_TITLE.search(plain[column])]
        if len(likely) == 1:
            return likely
        candidates = likely or [c for c in others if not _OTHER_TITLE.fullmatch(plain[c])]
        if not others:
            return []
        message = (
            f"{self.name} has no column 'label'. Name the one to take with --label_column: "
            f"{quoted([titles[column] for column in candidates or others])}."
        )
        if candidates and self._reading.keeps_labels:
            raise FormatError(message)
        log.warning("%s", message)
        return []


def _text(fields: dict[str, Any], title: str) -> str:
    """A value as a table's cell would hold it."""
    value = fields.get(title)
    if isinstance(value, list) and len(value) == 1:
        (value,) = value
    if isinstance(value, str):
        if re.search("[\0\ud800-\udc7f\udd00-\udfff]", value):  # JSON can spell these
            raise FormatError(f"its '{title}' is not text")
        return value.strip()
    if isinstance(value, list) and all(type(number) in (int, float) for number in value):
        return " ".join(map(str, value))
    if isinstance(value, list | dict):
        raise FormatError(f"its '{title}' is no word, number or list of numbers")
    return "" if value is None or value != value else str(value)  # pandas writes NaN for none
