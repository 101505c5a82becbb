"""Label files: a class name a line, numbered from 0 by position or by a number on each line."""

import re
from collections import defaultdict

from caffetools._staging import StrPath
from caffetools.errors import FormatError
from caffetools.io._list_lines import is_blank, unquote
from caffetools.io._text_files import display_name, read_lines

_NUMBER = r'"?(?P<number>[0-9]{1,9})(?:\.0+)?"?'
_NUMBERED = (
    re.compile(rf"{_NUMBER}[\s,;:|=]+(?P<name>.+)"),
    re.compile(rf"(?P<name>.*[^\s,;:|=])[\s,;:|=]+{_NUMBER}"),
)
_HEADING_LINES = 3


class ClassNames:
    def __init__(self, lines: list[str], file_name: str = "") -> None:
        self.file_name = file_name
        self.names = _numbered(lines, file_name) or dict(enumerate(map(unquote, lines)))
        whole: dict[str, set[int]] = defaultdict(set)
        first_words: dict[str, set[int]] = defaultdict(set)
        for number, name in self.names.items():
            whole[name].add(number)
            first_words[re.split(r"[\s,]", name)[0]].add(number)  # a synset's id
        self._numbers = {**first_words, **whole}

    def name(self, number: int) -> str:
        """The name of a class, or its number if it has none."""
        return self.names.get(number, str(number))

    def number(self, name: str) -> int | None:
        numbers = self._numbers.get(name, set())
        if len(numbers) > 1:
            choices = " or ".join(map(str, sorted(numbers)))
            raise FormatError(f"'{name}' may be class {choices} of {self.file_name}")
        return min(numbers, default=None)


def read_class_names(path: StrPath, encoding: str | None = None) -> ClassNames:
    stripped = (line.strip().rstrip(",;") for line in read_lines(path, encoding))
    lines = [line for line in stripped if not is_blank(line) and not line.startswith("# ")]
    if not lines:
        raise FormatError(f"{display_name(path)} names no classes.")
    return ClassNames(lines, display_name(path))


def _numbered(lines: list[str], file_name: str) -> dict[int, str] | None:
    """Read `0 cat` or `cat 0` lines. `Boeing 737` is a name: numbers start at 0 or 1."""
    for pattern in _NUMBERED:
        matches = [pattern.fullmatch(line) for line in lines]
        heading = next((index for index, match in enumerate(matches) if match), len(lines))
        rows = [match for match in matches if match]
        names = {int(row["number"]): unquote(row["name"]) for row in rows}
        if (
            heading <= min(_HEADING_LINES, max(0, len(rows) - 1))
            and len(names) == len(rows) > (len(lines) - heading) // 2
            and min(names) <= 1
            and len(set(names.values())) > len(names) // 2
        ):
            if len(rows) < len(lines) - heading:
                stray = lines[matches.index(None, heading)]
                raise FormatError(f"{file_name} numbers its classes, but not '{stray[:80]}'.")
            return names
    return None
