"""A new folder of image files with their list, and telling it from a user's own photos."""

import hashlib
import math
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from caffetools._base.outputs import Kind, Outputs, also_holds
from caffetools._base.staging import Stage
from caffetools._base.types import Buffer, StrPath
from caffetools._formats.boxes.coco import CocoWriter
from caffetools._formats.files import RecordFile, as_file
from caffetools._formats.keys import without_number
from caffetools._formats.label_maps import serialize_label_map
from caffetools._formats.lists.lines import IMAGE_NAME_END
from caffetools._formats.sink import Sink, Writing
from caffetools._formats.source import Chunk
from caffetools.errors import FormatError
from caffetools.io._images.record_facts import form_of
from caffetools.io._records.wire import Box, Record

_MAX_PART_BYTES = 200
_MAX_PATH_BYTES = 450  # so that the path fits in a key again
_UNSAFE = re.compile(r"[^\w .,+=@&()\[\]-]")
_SPELLINGS = {"jpg": ("jpg", "jpeg", "jpe", "jfif"), "tiff": ("tiff", "tif")}
LIST = "list.txt"
BOX_FILES = ANNOTATIONS, BOX_LIST, LABEL_MAP = (
    "annotations.json",
    "annotations.txt",
    "labelmap.prototxt",
)
_MARKER = ".caffetools_export"  # holds the hash of the list, then of each of BOX_FILES


class _Boxes(NamedTuple):
    height: int
    width: int
    boxes: Sequence[Box]


class FolderSink(Sink):
    """The folder holds nothing but what we put there, and so no link to follow."""

    format = "folder"

    def __init__(self, outputs: Outputs, path: StrPath, writing: Writing) -> None:
        self._folder = outputs.claim(path, EXPORT, outside=writing.outside).output
        self._folder.mkdir()
        self._path = self._last_folder = os.fsencode(self._folder)
        # All are made now, so that no image's folder takes one of their names.
        self._files = {
            name: outputs.enter_context((self._folder / name).open("wb"))
            for name in (LIST, *BOX_FILES)
        }
        self._coco = CocoWriter(self._files[ANNOTATIONS], writing.class_names or {})
        self.extensions: Counter[str] = Counter()
        self.kinds: set[str] = set()
        self.with_boxes = self.boxes = 0  # detection records, and the boxes in them

    def encode(self, chunk: Chunk) -> list[tuple[RecordFile, _Boxes | None] | FormatError]:
        return chunk.each(lambda item: _file_and_boxes(chunk.codec.parse(item)))

    def loses(self, chunk: Chunk) -> set[str]:
        return super().loses(chunk) - {"boxes"}

    def write(self, chunk: Chunk, encoded: list[tuple[RecordFile, _Boxes | None]]) -> None:
        for key, (file, boxes) in zip(chunk.keys, encoded, strict=True):
            names = map(str.encode, file_names(bytes(key), self.extensions.total(), file.extension))
            name = next(name for name in names if self._create(name, file.content))
            self._files[LIST].write(b"%b %d\n" % (name, file.label))
            self.extensions[file.extension] += 1
            self.kinds.add(file.kind)
            if boxes:
                self._coco.add(name.decode(), *boxes)
                self._files[BOX_LIST].write(b"%b %b\n" % (name, ANNOTATIONS.encode()))
                self.with_boxes += 1
                self.boxes += len(boxes.boxes)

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
        self._coco.finish()
        self._files[LABEL_MAP].write(serialize_label_map(self._coco.label_items()))
        for name, file in self._files.items():
            file.close()
            if name in BOX_FILES and not self.with_boxes:
                (self._folder / name).unlink()
        mark_as_export(self._folder, BOX_FILES if self.with_boxes else ())
        os.sync()  # one wait for the disk, not one for each file


def _file_and_boxes(record: Record) -> tuple[RecordFile, _Boxes | None]:
    if record.boxes is None:
        return as_file(record), None
    if not all(math.isfinite(corner) for box in record.boxes for corner in box[1:5]):
        raise FormatError("one of its boxes is not made of finite numbers")
    return as_file(record), _Boxes(*form_of(record).shape[1:], record.boxes)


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


def mark_as_export(folder: Path, others: Sequence[str] = ()) -> None:
    (folder / _MARKER).write_bytes(b"".join(_hash(folder / name) for name in (LIST, *others)))


def _obstacle(stage: Stage) -> str | None:
    hashes = (stage.target / _MARKER).read_bytes().splitlines(keepends=True) or [b""]
    written = dict(zip((LIST, *BOX_FILES), hashes, strict=False))
    for name, expected in written.items():
        if (stage.target / name).is_file() and _hash(stage.target / name) != expected:
            return (
                f"The {name} in {stage.name} was edited after the export, so it is never replaced."
            )
    return also_holds(stage, os.fsdecode(_foreign_path(stage.target, written) or b""))


EXPORT = Kind(
    "no export",
    lambda stage: (stage.target / _MARKER).is_file() and (stage.target / LIST).is_file(),
    is_dataset=True,
    is_folder=True,
    obstacle=_obstacle,
)


def _hash(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest().encode() + b"\n"


def _foreign_path(folder: Path, written: Iterable[str]) -> bytes | None:
    """A file, sub-folder or link that the export did not write."""
    ours = {name.encode() for name in (*written, _MARKER)}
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
