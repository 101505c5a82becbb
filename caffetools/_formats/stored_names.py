"""Class names as JSON inside a dataset's own files, where its format has no place for them."""

import json
from collections.abc import Iterable

from caffetools._base.wording import log
from caffetools._formats.source import Names
from caffetools.errors import FormatError

MOST_BYTES = 64 << 20
_VERSION = 1


def names_as_json(names: Names) -> bytes:
    by_label = {str(label): names[label] for label in sorted(names)}
    return json.dumps({"version": _VERSION, "names": by_label}).encode()


def names_from_json(content: bytes | str, file_name: str) -> Names | None:
    try:
        fields = json.loads(content)
        if fields["version"] <= _VERSION:
            return {int(label): str(name) for label, name in fields["names"].items()} or None
        log.warning("%s has class names from a newer caffetools, which are ignored.", file_name)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        log.warning("%s has damaged class names, which are ignored.", file_name)
    return None


def agreed_names(names_of_files: Iterable[tuple[str, Names | None]]) -> Names | None:
    """The names of a dataset in several files. If one file has none, so has the whole."""
    first_file, first_names, has_nameless = "", None, False
    for file, names in names_of_files:
        if not names:
            has_nameless = True
        elif first_names is None:
            first_file, first_names = file, names
        elif names != first_names:
            raise FormatError(
                f"{first_file} and {file} name their classes differently, so they are not one "
                "dataset. Give `copy` each as a SOURCE, with all the classes in --labels_file."
            )
    return None if has_nameless else first_names
