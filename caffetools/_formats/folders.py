"""A folder or an archive of images as a dataset, in whichever layout it has."""

import os
from typing import TYPE_CHECKING, NamedTuple

from caffetools._base.types import Progress, no_progress
from caffetools._base.wording import log
from caffetools._formats.export import ANNOTATIONS, LIST, MARKER
from caffetools._formats.folder_layouts.class_folders import ClassFolders
from caffetools._formats.folder_layouts.folder_dataset import FolderDataset, numbering_file
from caffetools._formats.folder_layouts.metadata import Metadata, metadata_files
from caffetools._formats.images import FileSource, file_source
from caffetools._formats.label_maps import LabelMap, display_names
from caffetools._formats.lists.file_tree import FileTree
from caffetools._formats.lists.image_list import ImageList
from caffetools._formats.reading import Reading
from caffetools._formats.source import Names
from caffetools._formats.splits import split_in
from caffetools.errors import OptionError

if TYPE_CHECKING:
    from caffetools._formats.boxes.box_folder import BoxFolder

_ANNOTATION_ENDINGS = (b".xml", b".txt", b".json", b".csv")
_YOLO_ENDINGS = (b".yaml", b".yml", b".names", b"classes.txt", b"_darknet.labels")


class Folder(NamedTuple):
    dataset: FolderDataset  # the split that was chosen, or all
    boxes: "BoxFolder | None"
    split: str | None

    @property
    def class_names(self) -> Names | None:
        if self.boxes:
            return display_names(self.boxes.items or ()) or None
        if self.dataset.given:
            return self.dataset.given.names
        return {label: _as_text(name) for label, name in self.dataset.names.items()} or None


def read_folder(path: str, reading: Reading) -> Folder:
    tree = FileTree(path, reading.list_encoding)
    boxes = boxes_in(tree, reading)
    dataset = boxes.dataset if boxes else read_classes(tree, reading)
    del tree  # a million paths, before a split copies them
    if split := reading.choose_split(path, dataset.splits):
        dataset.keep_split(split)
    else:
        dataset.keep_all_splits()
    return Folder(dataset, boxes, split)


def open_folder(path: str, reading: Reading) -> FileSource:
    folder = read_folder(path, reading)
    entries, names = folder.dataset.entries, folder.class_names
    if folder.boxes:
        source = _box_source(folder.boxes, entries, names)
    else:
        source = file_source(entries, "folder", names)
    source.splits, source.split = folder.dataset.splits, folder.split
    return source


def _as_text(name: str) -> str:
    return os.fsencode(name).decode(errors="replace")


def _box_source(boxes: "BoxFolder", entries: ImageList, names: Names | None) -> FileSource:
    from caffetools._formats.boxes.source import BoxSource

    entries.root = entries.root.pinned()
    return BoxSource.in_list_order(
        entries,
        format="folder",
        class_names=names,
        files=boxes.files,
        label_map=LabelMap(boxes.items, entries.name) if boxes.items else None,
    )


def boxes_in(
    tree: FileTree, reading: Reading, progress: Progress = no_progress
) -> "BoxFolder | None":
    """Its boxes, if it is laid out for detection. Class folders win over files beside them."""
    if not any(tree.ending_in(*_ANNOTATION_ENDINGS)) or metadata_files(tree):
        return None
    if not _is_laid_out_for_boxes(tree, ClassFolders(tree, reading.class_names)):
        return None
    from caffetools._formats.boxes.box_folder import find_boxes

    return find_boxes(tree, reading, progress)


def _is_laid_out_for_boxes(tree: FileTree, layout: ClassFolders) -> bool:
    if _is_export(tree) and ANNOTATIONS.encode() in tree.ending_in(b".json"):
        return True  # its folders are those of the keys, whatever they are called
    folders = [folder.lower().split(b"/") for folder in tree.image_folders]
    is_in_images = all(b"images" in parts for parts in folders)
    has_yolo_config = any(tree.ending_in(*_YOLO_ENDINGS))
    if any(b"jpegimages" in parts for parts in folders) or (is_in_images and has_yolo_config):
        return True
    if len(layout.names) > 1:
        return all(map(split_in, layout.names))  # as COCO's train2017 and val2017
    return bool(layout.splits) or is_in_images or has_yolo_config


def _is_export(tree: FileTree) -> bool:
    return os.path.isfile(os.path.join(tree.name, MARKER))


def read_classes(tree: FileTree, reading: Reading) -> FolderDataset:
    """Class folders win over a metadata file, unless --label_column asks for that."""
    layout, tables = ClassFolders(tree, reading.class_names), metadata_files(tree)
    dataset = None
    if tables and (reading.label_column or len(layout.names) < 2):
        metadata = Metadata(tree, tables, reading)
        if metadata:
            dataset = metadata.read()
        else:
            log.warning("%s gives no labels, so every image gets label 0.", tree.place(tables[0]))
    elif tables:
        log.warning(
            "The folders give the classes, and not %s. --label_column takes them from there.",
            tree.place(tables[0]),
        )
    if dataset is None:
        _refuse_columns(tree, reading)
        dataset = layout.read(numbering_file(reading, layout.names))
    dataset.leave_out("without an image's extension", [p for p in tree.others if p not in tables])
    if not dataset.names and not tables and any(tree.ending_in(b".xml", b".json", b".csv")):
        log.warning(
            "%s has no class folders, so every image gets label 0. If the other files hold boxes, "
            "`caffetools make_list --anno_type detection` finds them. If a table holds labels, "
            "give that as the source, with --root.",
            tree.name,
        )
    if _is_export(tree):
        log.warning(
            "%s is read by its folders, but an export's labels are in its %s. For those, give "
            "that as the source, with --root.",
            tree.name,
            LIST,
        )
    for cause, paths in tree.left_out.items():
        dataset.leave_out(cause, paths)
    return dataset


def _refuse_columns(tree: FileTree, reading: Reading) -> None:
    """Refuse a table's flags, or only warn if they may be meant for another of the inputs."""
    is_alone = set(reading.inputs) <= {tree.name, reading.labels_file}
    for name in ("image_column", "label_column", "path_suffix"):
        if not getattr(reading, name):
            continue
        cause = (
            f"--{name} does not apply to the folder {tree.name}, which has no labels in a "
            "metadata.csv or metadata.jsonl."
        )
        if is_alone:
            raise OptionError(f"{cause} Leave it out, or give a table as the source, with --root.")
        log.warning("%s", cause)
        return
