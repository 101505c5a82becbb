"""Telling what a path is, and the table of the formats that can be read and written."""

import os
import pkgutil
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from caffetools._formats.database import DatabaseSink
from caffetools._formats.sink import Sink, Writing
from caffetools._formats.source import Reading, Source
from caffetools._outputs import Outputs, is_stream
from caffetools._types import StrPath
from caffetools.db._detect import holds_databases, is_database
from caffetools.errors import CaffeToolsError, DatabaseError, FormatError, OptionError
from caffetools.io._file_kinds import kind_of_file
from caffetools.io._list_lines import IMAGE_EXTENSIONS

if TYPE_CHECKING:
    from caffetools.io._resize import Resize


class Format(NamedTuple):
    """Its Source and Sink are named as `module:name` in this package, and load on first use."""

    noun: str
    extensions: Collection[str] = ()
    source: str | None = None  # called with the path and a Reading
    sink: str | None = None  # called with an Outputs and the path
    uses: Collection[str] = ()  # the fields of Reading that it needs


_LAYOUT = ("image_column", "label_column", "path_suffix", "stack")
FORMATS = {
    "database": Format("the database", source="database:DatabaseSource"),
    "folder": Format("the folder", source="images:open_folder", uses=["labels_file"]),
    "list": Format("the list", source="images:open_list", uses=["root", "labels_file", *_LAYOUT]),
    "image": Format("the image", IMAGE_EXTENSIONS, source="images:open_image"),
    "mean": Format("a mean or another binary file", ["binaryproto"]),
    "npy": Format("a NumPy file", ["npy"], sink="numpy:NpySink"),
    "npz": Format("a NumPy file", ["npz"], sink="numpy:NpzSink"),
}
# NUL is left out, since it is the sign of UTF-16, which the list reader explains.
_BINARY = re.compile(rb"[\x01-\x08\x0e-\x19]")
_UTF16_MARKS = (b"\xff\xfe", b"\xfe\xff")


def format_named(path: StrPath) -> str | None:
    """The format that a name asks for."""
    name = os.fspath(path).lower()
    for kind, known in FORMATS.items():
        if name.endswith(tuple(f".{extension}" for extension in known.extensions)):
            return kind
    return None


def recognise(path: StrPath, list_encoding: str | None = None) -> str:
    """The format to try, whose reader explains a file that is not sound.

    What an image or an .npy stands for is the command's to say: a mean, a batch or a dataset.
    """
    if is_stream(path):
        return "list"
    if not os.path.exists(path):
        raise CaffeToolsError(f"{path} does not exist.")
    if is_database(path) or holds_databases(Path(path)):
        return "database"
    if os.path.isdir(path):
        return "folder"
    if named := format_named(path):
        return named
    with open(path, "rb") as file:
        start = file.read(4096)
    if noun := kind_of_file(start):
        raise FormatError(f"{path} is {noun}.")
    is_text = list_encoding or start.startswith(_UTF16_MARKS) or not _BINARY.search(start)
    return "list" if is_text else "mean"


def refuse_unused(reading: Reading, paths: Sequence[StrPath], but: Collection[str] = ()) -> None:
    """An option that none of the sources needs would be passed over in silence."""
    formats = [FORMATS[recognise(path, reading.list_encoding)] for path in paths]
    for name in sorted({name for known in FORMATS.values() for name in known.uses} - set(but)):
        if getattr(reading, name) and not any(name in found.uses for found in formats):
            subject = f"{formats[0].noun} {paths[0]}"
            raise OptionError(f"{name} does not apply to {subject}. Leave it out.")


def open_source(
    path: StrPath,
    reading: Reading,
    *,
    resize: "Resize | None" = None,
    limit: int | None = None,
    backend: str | None = None,
) -> Source:
    name, kind = os.fspath(path), recognise(path, reading.list_encoding)
    if not (found := FORMATS[kind]).source:
        raise FormatError(
            f"{name} is {found.noun}, but a source is a database, an image list, a folder or one "
            "image. In Python, the transforms take arrays."
        )
    source: Source = _load(found.source)(name, reading)
    source.limit = limit
    if backend not in (None, source.format):
        raise DatabaseError(
            f"The backend of {name} is {source.format}, not {backend}. Leave out --backend."
        )
    if resize and hasattr(source, "resize"):
        source.resize = resize
    elif resize:
        raise OptionError(
            f"Only image files are resized, and {name} is a {kind}. Convert its images at that "
            "size, or use the augmenter's own resize."
        )
    return source


def open_sink(outputs: Outputs, path: StrPath, backend: str) -> Sink:
    """The format that the name asks for, or else a database. A stream gets an .npy."""
    named = format_named(path) or ("npy" if is_stream(path) else "database")
    found = FORMATS[named].sink
    sink: Sink = _load(found)(outputs, path) if found else DatabaseSink(outputs, path, backend)
    return sink


def dataset_format(path: StrPath, backend: str | None = None) -> str:
    """What copy writes at a path. A `backend`, or a database that is there, beats the name."""
    named = format_named(path)
    if backend or named in (None, "npy") or is_database(path):
        return "database"
    return "database"


def open_dataset_sink(
    outputs: Outputs, path: StrPath, writing: Writing, *, backend: str | None, like: str
) -> Sink:
    """Where records go as they are. Without a `backend`, a database is of the format `like`."""
    if found := FORMATS[dataset_format(path, backend)].sink:
        sink: Sink = _load(found)(outputs, path, writing)
        return sink
    backend = backend or ("leveldb" if like == "leveldb" else "lmdb")
    return DatabaseSink(outputs, path, backend, writing.outside)


def _load(name: str) -> Any:
    return pkgutil.resolve_name(f"{__package__}.{name}")
