"""The export itself."""

import contextlib
import dataclasses
import io
import itertools
import logging
import os
import shlex
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from caffetools._jobs.export.names import file_names
from caffetools._jobs.export.replacing import LIST, check_replaceable, mark_as_export
from caffetools._jobs.output_folder import check_output_folder
from caffetools._jobs.record_facts import OTHER_FORMAT, format_of
from caffetools._jobs.scan import Chunk, scan
from caffetools._parallel import Progress, map_ordered, no_progress
from caffetools._staging import Stage, StrPath, naming_write_errors, publish
from caffetools.db._reader import Reader
from caffetools.errors import FormatError
from caffetools.io._images import MAX_PIXELS, encode, to_image
from caffetools.io._wire import Buffer, parse_record

_MAX_PNG_SIDE = 65535  # libpng and OpenCV refuse sides not far beyond

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Exported:
    count: int
    skipped: int
    files: dict[str, int]  # by extension
    rebuild: str | None  # a shell command
    caveats: list[str]  # what that cannot restore, or why there is none


class _File(NamedTuple):
    content: Buffer
    extension: str
    kind: str  # encoded, npy, or a PNG's gray, colour or alpha
    label: int
    annotated: bool


def export(
    database: StrPath,
    folder: StrPath,
    *,
    backend: str | None = None,
    limit: int | None = None,
    max_errors: int = 0,
    overwrite: bool = False,
    jobs: int | None = None,
    progress: Progress = no_progress,
) -> Exported:
    check_output_folder(folder, [database])
    with (
        Reader(database, backend=backend) as reader,
        contextlib.closing(Stage(folder)) as stage,
        naming_write_errors(folder),
    ):
        check_replaceable(stage, overwrite)
        with contextlib.closing(_Folder(stage.output)) as output:
            skipped = _write_records(reader, output, limit, max_errors, jobs, progress)
        if not output.kinds:
            raise FormatError(f"{database} holds no Datum, so there is nothing to export.")
        mark_as_export(stage.output)
        os.sync()  # one wait for the disk, not one for each file
        check_replaceable(stage, overwrite)
        publish(stage)
        rebuild, caveats = _how_to_rebuild(os.fspath(folder), output, reader.backend)
    for caveat in caveats:
        _log.warning("%s", caveat)
    return Exported(output.extensions.total(), skipped, dict(output.extensions), rebuild, caveats)


def _write_records(
    reader: Reader,
    output: "_Folder",
    limit: int | None,
    max_errors: int,
    jobs: int | None,
    progress: Progress,
) -> int:
    """Encode on threads, but write in order, so that names never depend on timing."""
    skipped = 0
    with map_ordered(_to_files, scan(reader, limit, progress), jobs=jobs) as chunks:
        for index, (key, file) in enumerate(itertools.chain.from_iterable(chunks)):
            if isinstance(file, _File):
                output.add(key, index, file)
            else:
                skipped += 1
                where = f"{reader.path}: {os.fsdecode(key)}: {file}"
                if skipped > max_errors:
                    raise FormatError(f"{where}. --max_errors N leaves out up to N such records.")
                _log.warning("%s; left out.", where)
    return skipped


def _to_files(chunk: Chunk) -> list[tuple[bytes, _File | str]]:
    return [(bytes(key), _to_file(value)) for key, value in chunk]


def _to_file(value: Buffer) -> _File | str:
    """A record's file, or the reason why it has none."""
    try:
        record = parse_record(value)
    except FormatError as error:
        return str(error)
    facts, planes = (record.label, record.annotated), record.pixels
    if planes is None:
        extension = name if (name := format_of(record)) != OTHER_FORMAT else "bin"
        return _File(record.encoded or b"", extension, "encoded", *facts)
    kind = {1: "gray", 3: "colour", 4: "alpha"}.get(len(planes))
    fits = max(planes.shape) <= _MAX_PNG_SIDE and planes[0].size <= MAX_PIXELS
    if kind and fits and planes.dtype == np.uint8:
        return _File(encode(to_image(planes), "png"), "png", kind, *facts)
    buffer = io.BytesIO()
    np.save(buffer, planes)
    return _File(buffer.getvalue(), "npy", "npy", *facts)


class _Folder:
    """A new folder that holds nothing but what we put there, and so no link to follow."""

    def __init__(self, path: Path) -> None:
        path.mkdir()
        self._path = os.fsencode(path)
        self._list = (path / LIST).open("wb")
        self._last_folder = self._path
        self.extensions: Counter[str] = Counter()
        self.kinds: set[str] = set()
        self.annotated = False

    def add(self, key: bytes, index: int, file: _File) -> None:
        names = map(str.encode, file_names(key, index, file.extension))
        name = next(name for name in names if self._create(name, file.content))
        self._list.write(b"%b %d\n" % (name, file.label))
        self.extensions[file.extension] += 1
        self.kinds.add(file.kind)
        self.annotated |= file.annotated

    def _create(self, name: bytes, content: Buffer) -> bool:
        """False if the name is taken. The file system judges that, since it may ignore case."""
        path = self._path + b"/" + name
        try:
            if (folder := os.path.dirname(path)) != self._last_folder:
                os.makedirs(folder, exist_ok=True)
                self._last_folder = folder
            with open(path, "xb") as file:
                file.write(content)
        except (FileExistsError, NotADirectoryError):
            return False
        return True

    def close(self) -> None:
        self._list.close()


def _how_to_rebuild(folder: str, output: _Folder, backend: str) -> tuple[str | None, list[str]]:
    kinds, caveats = output.kinds, []
    if output.annotated:
        caveats.append("The boxes of SSD's AnnotatedDatum are not exported, only the images.")
    if unknown := output.extensions["bin"]:
        caveats.append(f"Encoded records of no known format, written as .bin: {unknown:,}.")
    if "encoded" in kinds and len(kinds) > 1:
        return None, [
            *caveats,
            "No single command rebuilds it, since it mixes encoded and raw records, and "
            "convert_imageset --encoded applies to a whole list.",
        ]
    if kinds <= {"colour", "npy"}:
        flags = []
    else:
        flags = [{"encoded": "--encoded", "gray": "--gray"}.get(" ".join(kinds), "--unchanged")]
    flags += ["--backend", backend] * (backend != "lmdb")
    folder = os.path.normpath(folder)
    folder = f"./{folder}" if folder.startswith("-") else folder
    paths = [f"{folder}/", f"{folder}/{LIST}", f"{folder}_rebuilt"]
    return shlex.join(["caffetools", "convert_imageset", *flags, *paths]), caveats
