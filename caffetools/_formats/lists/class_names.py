"""The names of a dataset's classes, and finding a class by its name."""

from collections import defaultdict
from collections.abc import Iterable

from caffetools.errors import FormatError

Class = tuple[int, str]


class ClassNames:
    def __init__(self, classes: list[Class], other_names: list[Class], file_name: str) -> None:
        self.file_name = file_name
        self.names = dict(classes)
        self.is_label_map = False  # which gives boxes their numbers as they are to be stored
        self.has_numbered = False  # whether a source has taken a label's number from it
        self._numbers = _by_name(other_names) | _by_name(classes)

    def holds_any(self, names: Iterable[str]) -> bool:
        return any(name.strip() in self._numbers for name in names)

    def number(self, name: str) -> int | None:
        numbers = self._numbers.get(name, set())
        if len(numbers) > 1:
            choices = " or ".join(map(str, sorted(numbers)))
            raise FormatError(f"'{name}' may be class {choices} of {self.file_name}")
        self.has_numbered |= bool(numbers)
        return min(numbers, default=None)


def _by_name(classes: Iterable[Class]) -> dict[str, set[int]]:
    numbers = defaultdict(set)
    for number, name in classes:
        numbers[name].add(number)
    return dict(numbers)
