"""Telling what a path is, and the table of the formats that can be read and written."""

import os
import pkgutil
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from caffetools._base.arguments import refuse_url
from caffetools._base.outputs import Outputs, is_stream
from caffetools._base.types import StrPath
from caffetools._base.wording import log
from caffetools._formats.database import DatabaseSink
from caffetools._formats.patterns import is_pattern, refuse_part_of_half_replaced
from caffetools._formats.reading import Reading
from caffetools._formats.sink import Sink, Writing
from caffetools._formats.source import Names, Source, Stores
from caffetools._formats.splits import may_overlap
from caffetools._formats.wrappers import Limited, Selected
from caffetools.db._detect import holds_databases, is_database
from caffetools.errors import CaffeToolsError, DatabaseError, FormatError, OptionError
from caffetools.io._file_kinds import IMAGE_EXTENSIONS, kind_of_file

if TYPE_CHECKING:
    from caffetools.io._images.resize import Resize


class Format(NamedTuple):
    """Its Source and Sink are named as `module:name` in this package, and load on first use."""

    noun: str
    extensions: Collection[str] = ()
    source: str | None = None  # called with the path and a Reading
    sink: str | None = None  # called with an Outputs, the path and a Writing
    uses: Collection[str] = ()  # the fields of Reading that it needs
    start: bytes | None = None  # a pattern of its first bytes, for a file of any name
    stores: Stores = "values"
    holds_numbers: bool = False  # a float or a vector as a record's label
    has_shards: bool = False  # under a name such as train-%06d
    resumes: bool = False  # its Sink can go on from a checkpoint


_LAYOUT = ("image_column", "label_column", "path_suffix", "split", "stack")
_COLUMNS = ("labels_file", "image_column", "label_column")
_ARRAYS = (*_COLUMNS, "channels_last", "split")
FORMATS = {
    "database": Format("the database", source="database:DatabaseSource", resumes=True),
    "folder": Format(
        "the folder",
        source="folders:open_folder",
        uses=["labels_file", "split", "image_column", "label_column", "path_suffix"],
    ),
    "list": Format("the list", source="images:open_list", uses=["root", "labels_file", *_LAYOUT]),
    "image": Format("the image", IMAGE_EXTENSIONS, source="images:open_image"),
    "mean": Format("a mean or another binary file", ["binaryproto"]),
    "npy": Format("a NumPy file", ["npy"], sink="numpy:NpySink"),
    "npz": Format(
        "the NumPy file",
        ["npz"],
        "numpy:NpzSource",
        "numpy:NpzSink",
        uses=_ARRAYS,
        stores="pixels",
        holds_numbers=True,
    ),
    "hdf5": Format(
        "the HDF5 file",
        ["h5", "hdf5"],
        "hdf5.source:open_file",
        "hdf5.sink:Hdf5Sink",
        uses=_ARRAYS,
        start=rb"\x89HDF\r\n",
        stores="pixels",
        holds_numbers=True,
    ),
    "hdf5 list": Format("the list of HDF5 files", source="hdf5.source:open_list", uses=_ARRAYS),
    "webdataset": Format(
        "the WebDataset",
        ["tar"],
        "webdataset.source:WebDatasetSource",
        "webdataset.sink:WebDatasetSink",
        uses=_COLUMNS,
        resumes=True,
        has_shards=True,
        stores="files",
    ),
    "parquet": Format(
        "the Parquet file",
        ["parquet"],
        "parquet.source:open_file",
        "parquet.sink:ParquetSink",
        uses=_COLUMNS,
        start=rb"PAR1\x15",
        stores="files",
        holds_numbers=True,
    ),
    "parquet folder": Format(
        "the folder of Parquet files",
        source="parquet.source:open_folder",
        uses=[*_COLUMNS, "split"],
    ),
    "recordio": Format(
        "the RecordIO file", ["rec"], "recordio:RecordIoSource", start=rb"\x0a\x23\xd7\xce"
    ),
}
# NUL is left out, since it is the sign of UTF-16, which the list reader explains.
_BINARY = re.compile(rb"[\x01-\x08\x0e-\x19]")
_FILE_NAME = re.compile(  # of files that we do not write, where a name would ask for one
    r"(?i)\.(bin|raw|dat|csv|tsv|txt|jsonl?|pt|pth|pkl|pickle|mat|pb|safetensors|arrow|binaryproto"
    r"|rec|npy|zip|t?gz|bz2|xz|7z|tfrecords?|jpe?g|png)$"
)
_TAR_NAME = re.compile(r"(?i)\.(tar(\.(gz|bz2|xz))?|tgz)$")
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
    refuse_url(path)
    if _TAR_NAME.search(os.fspath(path)) and is_pattern(os.fspath(path)):
        return "webdataset"
    if os.path.exists(path) and (is_database(path) or holds_databases(Path(path))):
        return "database"
    return _format_of_files(path, list_encoding)


def _format_of_files(path: StrPath, list_encoding: str | None) -> str:
    """Recognise what is no database. A command on a database never loads these modules."""
    from caffetools._formats.hdf5.listing import is_hdf5_list
    from caffetools._formats.parquet.repository import is_repository
    from caffetools.io._archives.roots import is_archive

    named = format_named(path)
    if not os.path.exists(path) and not is_archive(path):
        refuse_part_of_half_replaced(os.fspath(path))
        raise CaffeToolsError(f"{path} does not exist.")
    if os.path.isdir(path):
        return "parquet folder" if is_repository(path) else "folder"
    if named in (None, "webdataset") and is_archive(path):
        return "webdataset" if _load("webdataset.shards:is_webdataset")(path) else "folder"
    if named not in (None, "mean"):
        return named
    with open(path, "rb") as file:
        start = file.read(4096)
    for kind, known in FORMATS.items():
        if known.start and re.match(known.start, start):
            return kind
    if is_hdf5_list(path, start):
        return "hdf5 list"
    if noun := kind_of_file(start):
        raise FormatError(f"{path} is {noun}.")
    is_text = list_encoding or start.startswith(_UTF16_MARKS) or not _BINARY.search(start)
    return "list" if is_text and not named else "mean"


def refuse_unused(reading: Reading, paths: Sequence[StrPath], but: Collection[str] = ()) -> None:
    """An option that none of the sources needs would be passed over in silence."""
    formats = [FORMATS[recognise(path, reading.list_encoding)] for path in paths]
    if reading.keeps_labels:  # it names the classes of any source
        but = [*but, "labels_file"]
    for name in sorted({name for known in FORMATS.values() for name in known.uses} - set(but)):
        if getattr(reading, name) and not any(name in found.uses for found in formats):
            subject = f"{formats[0].noun} {paths[0]}"
            raise OptionError(f"--{name} does not apply to {subject}. Leave it out.")


def open_source(
    path: StrPath,
    reading: Reading,
    *,
    resize: "Resize | None" = None,
    limit: int | None = None,
    backend: str | None = None,
) -> Source:
    """The dataset at a path, with its classes as `reading` names them."""
    name, kind = os.fspath(path), recognise(path, reading.list_encoding)
    if not (found := FORMATS[kind]).source:
        raise FormatError(
            f"{name} is {found.noun}, but a source is a database, an image list, a folder or one "
            "image. In Python, the transforms take arrays."
        )
    source: Source = _load(found.source)(name, reading)
    if backend not in (None, source.storage.format):
        raise DatabaseError(
            f"The backend of {name} is {source.storage.format}, not {backend}. Leave out --backend."
        )
    if resize:
        source = _load("images:resized_files")(source, resize)
    if "split" in found.uses and not source.split:
        source = _chosen_split(source, reading)
    if reading.class_names and reading.meets_by_name:
        source = _load("meaning:named_by")(source, reading.class_names)
    return source if limit is None else Limited(source, limit)


def _chosen_split(source: Source, reading: Reading) -> Source:
    """For a format that declares its `splits`, and leaves the choice among them to us."""
    if not (split := reading.choose_split(source.name, source.splits)):
        return source
    chosen = Selected(source, np.asarray(source.splits[split], np.intp))
    chosen.split = split
    return chosen


def open_targets(path: StrPath, reading: Reading, limit: int | None = None) -> Source:
    """A --label_db. The options that describe the images' dataset do not apply to it."""
    plain = Reading(list_encoding=reading.list_encoding)
    plain.passes_values_on = reading.passes_values_on
    return open_source(path, plain, limit=limit)


def open_compared(path: StrPath, reading: Reading, source: Source) -> Source:
    """A dataset that `source` must not overlap, with all its splits. Of its own, the others."""
    other = open_source(path, reading.of_all_splits())
    if not source.split or os.path.realpath(path) != os.path.realpath(source.name):
        return other
    rest = (
        np.asarray(indices, np.intp)
        for name, indices in other.splits.items()
        if name != source.split and not may_overlap(name, source.split)
    )
    return Selected(other, np.unique(np.concatenate([np.empty(0, np.intp), *rest])))


def open_sink(outputs: Outputs, path: StrPath, backend: str | None, names: Names | None) -> Sink:
    """For computed tensors: the format that the name asks for. A stream gets an .npy."""
    writing = Writing(is_result=True, class_names=names)
    named = format_named(path) or ("npy" if is_stream(path) else None)
    found = FORMATS[named if named in ("npy", "npz") else dataset_format(path, backend)].sink
    if not found:
        if not backend:
            _warn_of_file_name(path, ".npy, .npz or .h5")
        return DatabaseSink(outputs, path, backend or "lmdb", writing)
    sink: Sink = _load(found)(outputs, path, writing)
    return sink


def dataset_format(path: StrPath, backend: str | None = None) -> str:
    """What copy writes at a path. A `backend`, or a database that is there, beats the name."""
    named = format_named(path)
    if backend or not named or not (FORMATS[named].source and FORMATS[named].sink):
        return "database"
    return "database" if is_database(path) else named


def open_dataset_sink(
    outputs: Outputs, path: StrPath, writing: Writing, *, backend: str | None, like: str
) -> Sink:
    """Where records go as they are. Without a `backend`, a database is of the format `like`."""
    if (found := FORMATS[dataset_format(path, backend)]).sink:
        sink: Sink = _load(found.sink)(outputs, path, writing)
        sink.stores = found.stores
        return sink
    if not backend:
        _warn_of_file_name(path, ".h5, .npz, .parquet or .tar")
    backend = backend or ("leveldb" if like == "leveldb" else "lmdb")
    return DatabaseSink(outputs, path, backend, writing)


def _warn_of_file_name(path: StrPath, written: str) -> None:
    if _FILE_NAME.search(os.fspath(path)) and not is_database(path):
        log.warning("%s will be a database. Files can be %s.", path, written)


def _load(name: str) -> Any:
    return pkgutil.resolve_name(f"{__package__}.{name}")
