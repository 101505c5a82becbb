"""A new folder of image files with their list, and telling it from a user's own photos."""

import hashlib
import io
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from caffetools._formats.keys import without_number
from caffetools._formats.sink import Sink
from caffetools._formats.source import Chunk
from caffetools._outputs import Kind, Outputs, also_holds
from caffetools._staging import Stage
from caffetools._types import Buffer, StrPath
from caffetools.errors import FormatError
from caffetools.io._images import MAX_PIXELS, encode, to_image
from caffetools.io._list_lines import IMAGE_NAME_END
from caffetools.io._record_facts import OTHER_FORMAT, format_of
from caffetools.io._wire import Record

_MAX_PNG_SIDE = 65535  # libpng and OpenCV refuse sides not far beyond
_MAX_PART_BYTES = 200
_MAX_PATH_BYTES = 450  # so that the path fits in a key again
_UNSAFE = re.compile(r"[^\w .,+=@&()\[\]-]")
_SPELLINGS = {"jpg": ("jpg", "jpeg", "jpe", "jfif"), "tiff": ("tiff", "tif")}
LIST = "list.txt"
_MARKER = ".caffetools_export"  # holds the list's hash


class _File(NamedTuple):
    content: Buffer
    extension: str
    kind: str  # encoded, npy, or a PNG's gray, colour or alpha
    label: int
    annotated: bool


class FolderSink(Sink):
    """The folder holds nothing but what we put there, and so no link to follow."""

    format = "folder"

    def __init__(self, outputs: Outputs, path: StrPath, outside: Iterable[StrPath]) -> None:
        self._folder = outputs.claim(path, EXPORT, outside=outside).output
        self._folder.mkdir()
        self._path = self._last_folder = os.fsencode(self._folder)
        self._list = outputs.enter_context((self._folder / LIST).open("wb"))
        self.extensions: Counter[str] = Counter()
        self.kinds: set[str] = set()
        self.annotated = False

    def encode(self, chunk: Chunk) -> list[_File | FormatError]:
        return chunk.each(lambda item: _to_file(chunk.codec.parse(item)))

    def write(self, chunk: Chunk, encoded: list[_File]) -> None:
        for index, (key, file) in enumerate(zip(chunk.keys, encoded), self.extensions.total()):  # noqa: B905
            names = map(str.encode, file_names(bytes(key), index, file.extension))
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

    def finish(self) -> None:
        self._list.close()
        mark_as_export(self._folder)
        os.sync()  # one wait for the disk, not one for each file


def _to_file(record: Record) -> _File:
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


def file_names(key: bytes, index: int, extension: str) -> Iterator[str]:
    """Relative paths for a record, best first. None leaves its folder or is hidden.

    The first is the path that Caffe put in the key, with the extension of the file's format.
    """
    path = without_number(key).decode(errors="replace")
    parts = [_UNSAFE.sub("_", part).lstrip(". -").rstrip(". ") for part in re.split(r"[/\\]", path)]
    *folders, name = [part for part in parts if part] or [f"{index:08d}"]
    stem, own = os.path.splitext(name)
    if own[1:].lower() in _SPELLINGS.get(extension, (extension,)):
        extension = own[1:]
    elif not IMAGE_NAME_END.fullmatch(own):
        stem = name
    path = "/".join(map(_shorten, [*folders, stem]))
    if len(path.encode()) <= _MAX_PATH_BYTES:
        yield f"{path}.{extension}"
        yield f"{path}~{index}.{extension}"
    yield f"{_shorten(stem)}~{index}.{extension}"  # never taken, since no key gives a `~`


def _shorten(part: str) -> str:
    return part.encode()[:_MAX_PART_BYTES].decode(errors="ignore")


def mark_as_export(folder: Path) -> None:
    (folder / _MARKER).write_bytes(_list_hash(folder))


def _obstacle(stage: Stage) -> str | None:
    if (stage.target / _MARKER).read_bytes() != _list_hash(stage.target):
        return f"The {LIST} in {stage.name} was edited after the export, so it is never replaced."
    return also_holds(stage, os.fsdecode(_foreign_path(stage.target) or b""))


EXPORT = Kind(
    "no export",
    lambda stage: (stage.target / _MARKER).is_file() and (stage.target / LIST).is_file(),
    is_dataset=True,
    is_folder=True,
    obstacle=_obstacle,
)


def _list_hash(folder: Path) -> bytes:
    with (folder / LIST).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest().encode() + b"\n"


def _foreign_path(folder: Path) -> bytes | None:
    """A file, sub-folder or link that the export did not write."""
    ours = {LIST.encode(), _MARKER.encode()}
    with (folder / LIST).open("rb") as lines:
        for line in lines:
            path = line.rpartition(b" ")[0]
            while path and path not in ours:
                ours.add(path)
                path = os.path.dirname(path)
    for parent, folders, files in os.walk(bytes(folder)):
        for name in folders + files:
            whole = os.path.join(parent, name)
            path = os.path.relpath(whole, bytes(folder))
            if os.path.islink(whole) or (path not in ours and name != b".DS_Store"):
                return path
    return None
