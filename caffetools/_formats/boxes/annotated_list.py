"""A list of `image annotation` lines, for commands that have no --label_type to say what it is."""

import contextlib
import itertools
import os
import re
from array import array
from collections import Counter

from caffetools._base.outputs import is_stream
from caffetools._base.types import StrPath
from caffetools._base.wording import log
from caffetools._formats.boxes.annotations import parse_annotation
from caffetools._formats.boxes.box_table import BoxTable
from caffetools._formats.boxes.coco import CocoFile, is_whole_coco
from caffetools._formats.boxes.files import AnnotationFiles, WholeFile
from caffetools._formats.boxes.yolo import YoloNames
from caffetools._formats.lists.box_columns import is_box_table
from caffetools._formats.lists.image_list import ImageList
from caffetools._formats.lists.layout import ListLayout
from caffetools._formats.lists.list_reader import read_list
from caffetools._formats.reading import Reading
from caffetools.errors import FormatError, ImageError
from caffetools.io._image_files import extension_of
from caffetools.io._text_files import read_lines

_ANNOTATED_LINE = re.compile(r"""\S[\s,;|].*\.(?i:xml|json|txt|csv)["']?[\s,;|]*$""")
_LINES_LOOKED_AT = 20
_MOST_FILES_TO_TRY = 100


def ends_in_annotations(path: StrPath, reading: Reading) -> bool:
    """Whether most of a list's first lines do."""
    if is_stream(path) or reading.label_column:
        return False
    lines = itertools.islice(read_lines(path, reading.list_encoding), _LINES_LOOKED_AT)
    entries = [line for line in lines if line.strip() and not line.startswith("#")]
    annotated = [line for line in entries if _ANNOTATED_LINE.search(line)]
    return bool(annotated) and 2 * len(annotated) >= len(entries)


def read_annotated_list(path: StrPath, reading: Reading) -> tuple[ImageList, AnnotationFiles]:
    """The first annotation's extension gives the type of all."""
    encoding, root = reading.list_encoding, reading.root or ""
    entries = read_list(path, root=root, encoding=encoding, layout=reading, partner="annotation")
    kind = extension_of(os.fsdecode(entries.annotations[0]))
    if kind != "txt":
        label_type = "xml" if kind == "xml" else "json"
        return entries, AnnotationFiles(label_type, named_whole_files(entries, encoding))
    if _holds_pixels(entries):
        return entries, AnnotationFiles("txt")
    names = YoloNames(entries.root, entries.annotations, encoding)
    return entries, AnnotationFiles("yolo", yolo_names=names)


def _holds_pixels(entries: ImageList) -> bool:
    """Whether the first text file with a box is SSD's, where YOLO's holds shares of the image."""
    for path in filter(entries.root.find, entries.annotations):
        try:
            things = parse_annotation(entries.root.read(path), "yolo").things
        except FormatError:
            return True
        if things:
            return False
    return True


def named_whole_files(entries: ImageList, encoding: str | None) -> dict[bytes, WholeFile]:
    """The COCO files and box tables that lines name in place of an annotation of their own.

    Only the likely ones are opened.
    """
    uses = Counter(p for p in entries.annotations if p.lower().endswith((b".json", b".csv")))
    likely = [path for path, count in uses.items() if count > 1 or len(uses) <= _MOST_FILES_TO_TRY]
    files: dict[bytes, WholeFile] = {}
    for path in filter(entries.root.find, likely):
        place = os.fsdecode(entries.root.joined(path))
        if path.lower().endswith(b".csv"):
            if is_box_table(place, encoding):
                files[path] = BoxTable(place, ListLayout(), encoding)
            continue
        with contextlib.suppress(ImageError):  # its lines will name the cause
            if is_whole_coco(content := entries.root.read(path)):
                files[path] = CocoFile(place, content)
    if files:
        _warn_of_shared_boxes(entries, files)
    return files


def _warn_of_shared_boxes(entries: ImageList, files: dict[bytes, WholeFile]) -> None:
    """A file that names its images without folders cannot tell two videos' frames apart."""
    takers = {path: array("i", [-1]) * len(file.paths) for path, file in files.items()}
    for index, path in enumerate(entries.annotations):
        rows = files[path].find(entries.paths[index]) if path in files else []
        if len(rows) != 1:
            continue
        earlier, takers[path][rows[0]] = takers[path][rows[0]], index
        if earlier >= 0 and entries.paths[earlier] != entries.paths[index]:
            log.warning(
                "%s gets the same boxes as %s, since %s has one image that fits both paths.",
                entries.where(index),
                os.fsdecode(entries.paths[earlier]),
                files[path].name,
            )
