"""A new folder of image files with their list, and telling it from a user's own photos."""

import math
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from caffetools._base.outputs import Kind, Outputs, also_holds
from caffetools._base.staging import Stage
from caffetools._base.types import Buffer, StrPath
from caffetools._formats.boxes.coco import CocoWriter
from caffetools._formats.chunks import Chunk
from caffetools._formats.files import RecordFile, as_file, sha256_of
from caffetools._formats.keys import without_number
from caffetools._formats.label_maps import serialize_label_map
from caffetools._formats.lists.lines import IMAGE_NAME_END
from caffetools._formats.lists.writing import LABEL_MAP_NAME, LABELS_NAME, write_class_names
from caffetools._formats.sink import RowKeys, Sink, Writing
from caffetools.errors import FormatError
from caffetools.io._images.codecs import encode
from caffetools.io._images.record_facts import form_of, is_numbers
from caffetools.io._records.record import Box, Record, label_values

_MAX_PART_BYTES = 200
_MAX_PATH_BYTES = 450  # so that the path fits in a key again
_UNSAFE = re.compile(r"[^\w .,+=@&()\[\]-]")
_SPELLINGS = {"jpg": ("jpg", "jpeg", "jpe", "jfif"), "tiff": ("tiff", "tif")}
LIST = "list.txt"
ANNOTATIONS, BOX_LIST = "annotations.json", "annotations.txt"
BOX_FILES = ANNOTATIONS, BOX_LIST, LABEL_MAP_NAME
_TARGETS = "targets/"  # the folder of masks and target images
# A line for the list and each of the other text files: its hash, and its name. Releases up to
# 0.2.0 wrote no names, and the lines in the order of LIST and BOX_FILES.
MARKER = ".caffetools_export"
_NUMBERS_AT_END = re.compile(rb"( [-+0-9.e]+)+$")


class _Boxes(NamedTuple):
    height: int
    width: int
    boxes: Sequence[Box]


class _Entry(NamedTuple):
    file: RecordFile
    boxes: _Boxes | None
    target: RecordFile | list[float] | None


class FolderSink(Sink):
    """The folder holds nothing but what we put there, and so no link to follow."""

    format = "folder"
    stores = "files"

    def __init__(
        self, outputs: Outputs, path: StrPath, writing: Writing, *, with_targets: bool = False
    ) -> None:
        self._folder = outputs.claim(path, EXPORT, outside=writing.outside).output
        self._folder.mkdir()
        self._path = self._last_folder = os.fsencode(self._folder)
        self._with_targets = with_targets
        # All are made now, so that no image's folder takes one of their names.
        self._files = {
            name: outputs.enter_context((self._folder / name).open("wb"))
            for name in (LIST, *BOX_FILES)
        }
        self._has_names = bool(writing.class_names)
        if writing.class_names:
            write_class_names(self._folder / LABELS_NAME, writing.class_names)
        self._coco = CocoWriter(self._files[ANNOTATIONS], writing.class_names or {})
        self.extensions: Counter[str] = Counter()
        self.kinds: set[str] = set()
        self.target_kinds: set[str] = set()  # as `kinds`, or numbers
        self.with_boxes = self.boxes = 0  # detection records, and the boxes in them

    def encode(self, chunk: Chunk) -> list[_Entry | FormatError]:
        rows = Chunk(chunk.codec, chunk.keys, range(len(chunk)))
        return rows.each(lambda row: self._entry(chunk, row))

    def _entry(self, chunk: Chunk, row: int) -> _Entry:
        record, target = chunk.codec.parse(chunk.items[row]), None
        if self._with_targets and chunk.targets:
            try:
                target = _target(chunk.targets.codec.parse(chunk.targets.items[row]), record)
            except FormatError as error:
                raise FormatError(f"its target: {error}") from None
        return _Entry(as_file(record), _boxes(record), target)

    def loses(self, chunk: Chunk) -> set[str]:
        return super().loses(chunk) - {"boxes"}

    def write(self, rows: RowKeys, encoded: list[_Entry]) -> None:
        for key, (file, boxes, target) in zip(map(bytes, rows.keys), encoded, strict=True):
            names = map(str.encode, file_names(key, self.extensions.total(), file.extension))
            name = next(name for name in names if self._create(name, file.content))
            label = b"%d" % file.label if target is None else self._write_target(key, target)
            self._files[LIST].write(b"%b %b\n" % (name, label))
            self.extensions[file.extension] += 1
            self.kinds.add(file.kind)
            if boxes:
                self._coco.add(name.decode(), *boxes)
                self._files[BOX_LIST].write(b"%b %b\n" % (name, ANNOTATIONS.encode()))
                self.with_boxes += 1
                self.boxes += len(boxes.boxes)

    def _write_target(self, key: bytes, target: RecordFile | list[float]) -> bytes:
        """What stands for it in the list. A file's name has no space: a line splits at the last."""
        if isinstance(target, list):
            self.target_kinds.add("numbers")
            return " ".join(map(repr, target)).encode()
        self.target_kinds.add(target.kind)
        index = self.extensions.total()
        names = [*file_names(key, index, target.extension)]
        paths = [f"{_TARGETS}{name.replace(' ', '_')}" for name in names]
        paths.append(f"target~{index}.{target.extension}")
        return next(path for path in map(str.encode, paths) if self._create(path, target.content))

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
        self._files[LABEL_MAP_NAME].write(serialize_label_map(self._coco.label_items()))
        for name, file in self._files.items():
            file.close()
            if name in BOX_FILES and not self.with_boxes:
                (self._folder / name).unlink()
        box_files = BOX_FILES if self.with_boxes else ()
        mark_as_export(self._folder, [*box_files, LABELS_NAME] if self._has_names else box_files)
        os.sync()  # one wait for the disk, not one for each file


def _boxes(record: Record) -> _Boxes | None:
    if record.boxes is None:
        return None
    if not all(math.isfinite(corner) for box in record.boxes for corner in box[1:5]):
        raise FormatError("one of its boxes is not made of finite numbers")
    return _Boxes(*form_of(record).shape[1:], record.boxes)


def _target(target: Record, image: Record) -> RecordFile | list[float]:
    """A TIFF holds floats exactly and, unlike an .npy, can be a line's second image."""
    planes = target.pixels
    if planes is not None and is_numbers(target.pixels, image):
        return label_values(planes.ravel())
    if planes is not None and planes.dtype == np.float32 and len(planes) == 1:
        return RecordFile(encode(planes[0], "tiff"), "tiff", "floats", 0)
    return as_file(target)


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
    lines = (f"{sha256_of(folder / name)} {name}\n" for name in (LIST, *others))
    (folder / MARKER).write_bytes("".join(lines).encode())


def _obstacle(stage: Stage) -> str | None:
    lines = (stage.target / MARKER).read_bytes().splitlines() or [b""]
    written = {}
    for line, usual_name in zip(lines, (LIST, *BOX_FILES, LABELS_NAME), strict=False):
        digest, _, own_name = line.partition(b" ")
        written[os.fsdecode(own_name) or usual_name] = digest
    for name, expected in written.items():
        if (stage.target / name).is_file() and sha256_of(stage.target / name).encode() != expected:
            return (
                f"The {name} in {stage.name} was edited after the export, so it is never replaced."
            )
    return also_holds(stage, os.fsdecode(_foreign_path(stage.target, written) or b""))


EXPORT = Kind(
    "no export",
    lambda stage: (stage.target / MARKER).is_file() and (stage.target / LIST).is_file(),
    is_dataset=True,
    is_folder=True,
    obstacle=_obstacle,
)


def _foreign_path(folder: Path, written: Iterable[str]) -> bytes | None:
    """A file, sub-folder or link that the export did not write."""
    ours = {name.encode() for name in (*written, MARKER)}
    with (folder / LIST).open("rb") as lines:
        for line in lines:
            image, _, last_word = line.rstrip(b"\n").rpartition(b" ")
            if _NUMBERS_AT_END.fullmatch(b" " + last_word):
                paths = [_NUMBERS_AT_END.sub(b"", image)]
            else:  # the line ends in its target's file
                paths = [image, last_word]
            for path in paths:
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
