"""A list's annotation files, of whichever type: one for each image, or one for many."""

import os
from collections.abc import Mapping

from caffetools._formats.boxes.annotations import Annotation, parse_annotation
from caffetools._formats.boxes.box_table import BoxTable
from caffetools._formats.boxes.coco import CocoFile
from caffetools._formats.boxes.yolo import YoloNames
from caffetools._formats.label_maps import LabelItem, LabelMap, with_background
from caffetools._formats.lists.image_list import ImageList
from caffetools.errors import ImageError
from caffetools.io._image_files import MISSING, Root, Stamp

WholeFile = CocoFile | BoxTable


class AnnotationFiles:
    def __init__(
        self,
        label_type: str,
        whole_files: Mapping[bytes, WholeFile] | None = None,
        yolo_names: YoloNames | None = None,
    ) -> None:
        """`whole_files` go by their paths as listed. One that is the list has the path ''."""
        self.label_type = label_type
        self.whole_files = whole_files or {}
        self.yolo_names = yolo_names
        self.found_names: list[str] | None = None  # of XML files, once all have been read

    @property
    def digest(self) -> str:
        """What decides the boxes apart from each entry's own files, for the run's identity."""
        if as_list := self.whole_files.get(b""):
            return as_list.digest
        return repr([config.names for config in self.yolo_names.configs]) if self.yolo_names else ""

    def own_items(self) -> list[LabelItem] | None:
        """The label map that the files themselves give, if any. Several meet by name."""
        if self.found_names is not None:
            return with_background(self.found_names)
        if self.yolo_names and (names := self.yolo_names.names):
            return with_background(names)
        maps = [file.label_items() for file in self.whole_files.values()]
        if all(items == maps[0] for items in maps):
            return maps[0] if maps else None
        shown = (item.display_name for items in maps for item in items if item.label)
        return with_background(dict.fromkeys(shown))

    def use(self, label_map: LabelMap) -> None:
        for file in self.whole_files.values():
            if isinstance(file, BoxTable):
                file.use(label_map)

    def read(
        self, root: Root, image: bytes, path: bytes, stamps: list[Stamp] | None = None
    ) -> Annotation:
        """An error holds the cause alone. `stamps` gains the file's, unless it is the list."""
        if whole := self.whole_files.get(path):
            if path and stamps is not None:
                stamps.append(root.stamp(path))
            return whole.annotation(image)
        try:
            content = root.read(path, stamps)
        except ImageError as error:
            if self.label_type != "yolo" or error.args != (MISSING,):
                raise
            content = b""  # which is how YOLO says that there is no object
            if stamps is not None:
                stamps.append(root.stamp(path))
        annotation = parse_annotation(content, self.label_type)
        return self.yolo_names.named(annotation, path) if self.yolo_names else annotation

    def of_entry(
        self, entries: ImageList, index: int, stamps: list[Stamp] | None = None
    ) -> Annotation:
        path = entries.annotations[index] if entries.annotations else b""
        return self.read(entries.root, entries.paths[index], path, stamps)


def annotation_place(entries: ImageList, index: int) -> str:
    """To begin a message with, after the image's own place."""
    name = os.fsdecode(entries.annotations[index]) if entries.annotations else entries.name
    return f"its annotation {name}"
