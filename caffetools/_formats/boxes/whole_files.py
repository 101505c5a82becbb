"""Finding the COCO files and box tables in a folder, and the images that each describes."""

import os
import re
from array import array
from collections.abc import Iterator, Sequence

from caffetools._formats.boxes.box_table import BoxTable
from caffetools._formats.boxes.coco import CocoFile, is_whole_coco
from caffetools._formats.boxes.files import WholeFile
from caffetools._formats.folder_layouts.folder_dataset import FolderDataset
from caffetools._formats.lists.box_columns import is_box_table
from caffetools._formats.lists.file_tree import FileTree, folder_of
from caffetools._formats.lists.layout import ListLayout
from caffetools._formats.splits import split_in
from caffetools.errors import FormatError
from caffetools.io._records.serializing import NO_LABEL

_USUAL_NAME = re.compile(rb"(?:^|/)(?:instances|_?annotations)[^/]*$")
_MOST_FILES = 20  # more are one for each image


def find_whole_files(tree: FileTree, layout: ListLayout) -> dict[bytes, WholeFile]:
    """COCO's own download has captions and keypoints too, so the usual names come first."""
    paths = sorted(tree.ending_in(b".json", b".csv"))
    usual = list(filter(_USUAL_NAME.search, paths))
    for group in (usual, paths if len(paths) <= _MOST_FILES else []):
        if files := {path: file for path in group if (file := _read(tree, path, layout))}:
            return files
    return {}


def _read(tree: FileTree, path: bytes, layout: ListLayout) -> WholeFile | None:
    place = tree.place(path)
    if path.lower().endswith(b".csv"):
        return (
            BoxTable(place, layout, tree.encoding) if is_box_table(place, tree.encoding) else None
        )
    content = tree.root.read(path)
    has_boxes = b'"categories"' in content.replace(b"\0", b"")
    return CocoFile(place, content) if has_boxes and is_whole_coco(content) else None


def add_images(tree: FileTree, files: dict[bytes, WholeFile], dataset: FolderDataset) -> None:
    """Each file's images become entries. Its name or its folder's may say their split."""
    entries, splits = dataset.entries, dict[str, "array[int]"]()
    owners: dict[tuple[str | None, bytes], bytes] = {}
    used = bytearray(len(tree.images))
    for path, file in files.items():
        split = _split_of(path)
        earlier = owners.setdefault((split, folder_of(path)), path)
        if earlier != path:
            raise FormatError(
                f"{tree.name} has both {os.fsdecode(earlier)} and {os.fsdecode(path)}. "
                "Give one of them to convert_annoset as its LIST."
            )
        rows, start = _image_rows(tree, path, file), len(entries)
        own_splits = [split or ""] * len(rows) if file.splits else []
        for name, places in file.splits.items():
            for place in places:
                own_splits[place] = name
        for place, row in enumerate(rows):
            if row >= 0:
                name = own_splits[place] if own_splits else split or ""
                splits.setdefault(name, array("I")).append(len(entries))
                entries.add(tree.images[row], NO_LABEL)
                entries.annotations.append(path)
                used[row] = True
        if len(entries) - start < len(rows):
            missing = [file.paths[place] for place, row in enumerate(rows) if row < 0]
            dataset.leave_out(f"as {os.fsdecode(path)} names them, but they are missing", missing)
    if splits.keys() != {""}:
        dataset.splits = {name or "other": rows for name, rows in splits.items()}
    unused = [image for image, is_used in zip(tree.images, used, strict=True) if not is_used]
    dataset.leave_out("as no annotation file names them", unused)


def _split_of(path: bytes) -> str | None:
    parts = reversed(os.fsdecode(path).split("/"))
    return next(filter(None, map(split_in, parts)), None)


def _image_rows(tree: FileTree, path: bytes, file: WholeFile) -> Sequence[int]:
    """For each image that a file names, its row in the tree, or -1."""
    rows = array("i", [-1]) * len(file.paths)
    for row, image in _candidates(tree, path):
        found = file.find(image)
        if len(found) != 1:
            continue
        if rows[found[0]] >= 0:
            raise FormatError(
                f"{tree.place(path)}: '{os.fsdecode(file.paths[found[0]])}' may be "
                f"{os.fsdecode(tree.images[rows[found[0]]])} or {os.fsdecode(image)}. "
                "Give the file to convert_annoset as its LIST, with its images' folder as ROOT."
            )
        rows[found[0]] = row
    return rows


def _candidates(tree: FileTree, path: bytes) -> Iterator[tuple[int, bytes]]:
    """The images under a file's own folder if it has any, and of its split if that has a folder."""
    folders = tree.image_folders
    folders = {folder for folder in folders if folder.startswith(folder_of(path))} or folders
    if split := _split_of(path):
        own = {folder for folder in folders if _split_of(folder) == split}
        folders = own or {folder for folder in folders if not _split_of(folder)}
    return ((row, image) for row, image in enumerate(tree.images) if folder_of(image) in folders)
