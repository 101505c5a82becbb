"""Which columns of a Parquet file are its images and its labels, and what it calls the classes."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from caffetools._base.wording import first_few, log
from caffetools._formats.label_fields import choose_labels
from caffetools._formats.reading import Reading
from caffetools._formats.source import Names
from caffetools._formats.stored_names import names_from_json
from caffetools.errors import FormatError

NOUN = "a Parquet file"
OWN_NAMES = b"caffetools_classes"  # in the schema's metadata, where a ClassLabel cannot hold them
_BINARY = re.compile(r"(large_)?binary(_view)?")
_TEXT = re.compile(r"(large_)?string(_view)?|dictionary<values=\w*string.*")
_NUMBER = r"u?int\d+|float|double|bool"
_NUMBERS = re.compile(rf"{_NUMBER}|\w*list<\w+: ({_NUMBER})( not null)?>.*")


class Columns(NamedTuple):
    image: str
    labels: Sequence[str]
    others: Sequence[str]
    has_words: bool  # as labels


def choose_columns(schema: Any, name: str, reading: Reading) -> Columns:
    if len(set(schema.names)) < len(schema):
        raise FormatError(f"{name} is {NOUN} with two columns of one name.")
    image = _image_column(schema, name, reading.image_column)
    kinds = {field.name: str(field.type) for field in schema}
    candidates = [
        c for c, kind in kinds.items() if _NUMBERS.fullmatch(kind) or _TEXT.fullmatch(kind)
    ]
    declared = [column for column in candidates if _class_label(schema, column)]
    labels = choose_labels(name, "column", candidates, reading, declared)
    others = [column for column in kinds if column not in (image, *labels)]
    return Columns(image, labels, others, any(_TEXT.fullmatch(kinds[label]) for label in labels))


def _image_column(schema: Any, name: str, asked: str | None) -> str:
    """Some call it `img`."""
    images = [field.name for field in schema if _holds_files(field.type)]
    if not images:
        raise FormatError(
            f"{name} is {NOUN} with no column of image files. Its columns are "
            f"{first_few(schema.names)}."
        )
    if asked and asked not in images:
        raise FormatError(
            f"{name} has no column of images named `{asked}`. "
            f"--image_column can name {first_few(images)}."
        )
    if not asked and "image" not in images and len(images) > 1:
        log.warning(
            "%s has the images %s, and `%s` is taken. --image_column chooses another.",
            name,
            first_few(images),
            images[0],
        )
    return asked or ("image" if "image" in images else str(images[0]))


def _holds_files(kind: Any) -> bool:
    """Their bytes alone, or a struct of `bytes` and `path` in either order."""
    if not str(kind).startswith("struct<"):
        return bool(_BINARY.fullmatch(str(kind)))
    parts = {field.name: str(field.type) for field in kind}
    path = parts.get("path", "null")
    has_path = path == "null" or _TEXT.fullmatch(path)
    return bool(_BINARY.fullmatch(parts.get("bytes", "")) and has_path)


def refuse_other_columns(schema: Any, name: str, columns: Columns, first_file: str) -> None:
    """For the further files of a dataset."""
    kinds = {field.name: field.type for field in schema}
    if columns.image not in kinds or not _holds_files(kinds[columns.image]):
        raise FormatError(f"{name} lacks the images `{columns.image}` that {first_file} has.")
    for label in columns.labels:
        kind = str(kinds.get(label))
        if not (_NUMBERS.fullmatch(kind) or (columns.has_words and _TEXT.fullmatch(kind))):
            raise FormatError(f"{name} lacks the labels `{label}` that {first_file} has.")


def class_names_in(schema: Any, name: str, columns: Columns) -> Names | None:
    if len(columns.labels) != 1 or columns.has_words:
        return None
    if names := _class_label(schema, columns.labels[0]):
        return dict(enumerate(map(str, names)))
    own = (schema.metadata or {}).get(OWN_NAMES)
    return names_from_json(own, name) if own and columns.labels == ["label"] else None


def _class_label(schema: Any, column: str) -> list[Any] | None:
    """The names that Hugging Face's metadata gives a column, or the items of its lists."""
    try:
        feature = json.loads(schema.metadata[b"huggingface"])["info"]["features"][column]
        feature = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        names = feature["names"]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None
    return names if isinstance(names, list) else None
