"""The class names that inspect shows. It describes what is stored, so it renumbers nothing."""

from collections.abc import Iterator

from caffetools._analysis.problems import Problem
from caffetools._base.wording import first_few
from caffetools._formats.lists.class_names import ClassNames
from caffetools._formats.source import Source


def shown_names(source: Source, labels_file: ClassNames | None) -> ClassNames | None:
    """The names of --labels_file, or the source's own if the file numbers them otherwise."""
    if labels_file and not _moved(source, labels_file):
        return labels_file
    own = source.class_names
    return ClassNames(list(own.items()), [], source.name) if own else None


def numbering_problems(source: Source, labels_file: ClassNames | None) -> Iterator[Problem]:
    if labels_file and (moved := _moved(source, labels_file)):
        yield Problem(
            "other_numbering",
            f"{labels_file.file_name} numbers the classes otherwise than {source.name}, whose own "
            f"names are shown: {first_few(moved)}. copy --labels_file renumbers them by name.",
        )


def _moved(source: Source, labels_file: ClassNames) -> list[str]:
    numbers = {name: label for label, name in labels_file.names.items()}
    return [
        f"'{name}' is {numbers[name]} and not {label}"
        for label, name in (source.class_names or {}).items()
        if name in numbers and labels_file.names.get(label) != name
    ]
