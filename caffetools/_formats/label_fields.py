"""Which column, array or field of a dataset is its label, and what a value in that means."""

import re
from collections.abc import Collection, Sequence
from typing import Any

from caffetools._base.wording import first_few, log
from caffetools._formats.reading import Reading
from caffetools._formats.source import Names
from caffetools.errors import FormatError
from caffetools.io._records.record import Record, labelled

_USUAL_NAME = re.compile(r"(?i).*label.*|(.*[./])?(y|targets?|cls|class|category)(_?(id|idx))?")


def is_usual_label(field: str) -> bool:
    return bool(_USUAL_NAME.fullmatch(field))


def choose_labels(
    name: str,
    noun: str,
    candidates: Sequence[str],
    reading: Reading,
    declared: Collection[str] = (),
) -> list[str]:
    """The fields that make the label. The file may have `declared` some to hold classes."""
    if asked := reading.label_column:
        fields = [asked] if asked in candidates else [field.strip() for field in asked.split(",")]
        for field in fields:
            if field not in candidates:
                choice = f"can name {first_few(candidates)}" if candidates else "does not apply"
                raise FormatError(
                    f"{name} has no {noun} of labels named `{field}`. --label_column {choice}."
                )
        return fields
    if "label" in candidates:
        return ["label"]
    likely = [field for field in candidates if "label" in field.lower()]
    likely = likely or [field for field in candidates if field in declared or is_usual_label(field)]
    if len(likely) > 1:
        log.warning(
            "%s has the labels %s, and `%s` is taken. --label_column chooses another.",
            name,
            first_few(likely),
            likely[0],
        )
    elif not likely:
        remedy = f" --label_column can name {first_few(candidates)}." if candidates else ""
        log.warning("%s has no %s named `label`, so each label is 0.%s", name, noun, remedy)
    return likely[:1]


class LabelReader:
    """Turns stored values into a record's label: a class, a class's name, or numbers."""

    def __init__(self, name: str, reading: Reading, words: Names | None = None) -> None:
        """`words` are the dataset's own numbers for labels that are text."""
        self._name, self._keeps_labels = name, reading.keeps_labels
        self._labels_file = reading.class_names
        self._numbers = {word: label for label, word in (words or {}).items()}
        self._has_warned = False

    def names_of_words(self) -> Names | None:
        """For a dataset whose labels are text, and which has no numbers of its own for them."""
        if not self._labels_file:
            return None
        self._labels_file.has_numbered = True  # already, though no record has been read
        return self._labels_file.names

    def label(self, record: Record, values: Sequence[Any]) -> Record:
        """`record` with these values as its label, of which it has none yet."""
        if len(values) == 1 and type(values[0]) is int and -(2**31) <= values[0] < 2**31:
            return Record(values[0], *record[1:])  # the usual case, in a third of the time
        numbers = [self._number(value) if isinstance(value, str) else value for value in values]
        if not numbers or None in numbers:
            raise FormatError("a record without a label")
        if self._keeps_labels and len(numbers) == 1:
            refuse_wide_label(numbers[0])
        return labelled(record, numbers)

    def _number(self, word: str) -> int:
        number = self._numbers.get(word)
        if number is None and self._labels_file:
            number = self._labels_file.number(word)
        if number is not None:
            return number
        if self._keeps_labels or self._labels_file:
            raise FormatError(f"its label is the text '{word[:80]}', which --labels_file must name")
        if not self._has_warned:
            self._has_warned = True
            log.warning("%s has text as labels, so each is 0 without --labels_file.", self._name)
        return 0


def refuse_wide_label(label: object) -> None:
    """A whole number is a class, and a record's class has 32 bits."""
    if isinstance(label, int) and not -(2**31) <= label < 2**31:
        raise FormatError(
            f"its label {label} does not fit the 32 bits that Caffe has for one. "
            "Number the classes from 0"
        )
