"""A folder of images with boxes: Pascal VOC, YOLO, or images with COCO files or box tables."""

import dataclasses
import os
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from caffetools._base.types import Progress, no_progress
from caffetools._base.wording import log
from caffetools._formats.boxes.annotations import Annotation, Thing
from caffetools._formats.boxes.files import AnnotationFiles
from caffetools._formats.boxes.voc import XmlPairs, voc_sets
from caffetools._formats.boxes.whole_files import add_images, find_whole_files
from caffetools._formats.boxes.yolo import (
    YoloNames,
    YoloSplits,
    first_found,
    has_yolo_labels,
    label_places,
    orphans,
)
from caffetools._formats.folder_layouts.folder_dataset import FolderDataset, warn_of_twins
from caffetools._formats.label_maps import LabelItem
from caffetools._formats.lists.file_tree import FileTree, folder_of, rows_by_split
from caffetools._formats.lists.image_list import ImageList
from caffetools._formats.lists.layout import ListLayout
from caffetools._formats.splits import split_folders, training_first
from caffetools.errors import FormatError
from caffetools.io._records.serializing import NO_LABEL


class BoxClasses:
    """The classes of the boxes in each of a million entries."""

    def __init__(self) -> None:
        self.found: dict[Thing, int] = {}  # each class, as a Thing without corners, and its place
        self._places, self._ends = array("I"), array("Q", [0])

    def add(self, annotation: Annotation) -> None:
        for thing in annotation.things:
            kind = Thing(thing.name, (), category_id=thing.category_id)
            self._places.append(self.found.setdefault(kind, len(self.found)))
        self._ends.append(len(self._places))

    def count(self, rows: Iterable[int]) -> dict[Thing, int]:
        ends = self._ends
        counts = Counter(place for row in rows for place in self._places[ends[row] : ends[row + 1]])
        return {kind: counts[place] for kind, place in self.found.items()}


@dataclasses.dataclass
class BoxFolder:
    dataset: FolderDataset
    files: AnnotationFiles
    has_sets: bool = False  # files declare the splits, and not just the names of folders
    classes: BoxClasses | None = None  # if every annotation has been read

    @property
    def items(self) -> list[LabelItem] | None:
        """Its own label map, if it names its classes."""
        return self.files.own_items()

    def survey(self, progress: Progress = no_progress) -> BoxClasses:
        """Read every annotation. One that is not sound is an error."""
        if self.classes is None:
            self.classes, entries = BoxClasses(), self.dataset.entries
            for index in range(len(entries)):
                progress(index, len(entries))
                try:
                    self.classes.add(self.files.of_entry(entries, index))
                except FormatError as error:
                    file = os.fsdecode(entries.root.joined(entries.annotations[index]))
                    is_whole = entries.annotations[index] in self.files.whole_files
                    image = f"{os.fsdecode(entries.paths[index])}: " if is_whole else ""
                    raise FormatError(f"{file}: {image}{error}.") from None
        return self.classes


def find_boxes(
    tree: FileTree, layout: ListLayout, progress: Progress = no_progress
) -> BoxFolder | None:
    """The folder's images with their annotations, or None if they have none.

    Pascal VOC's files win over YOLO's, and those over COCO files and tables.
    """
    dataset = FolderDataset(ImageList(tree.name, tree.root))
    if pairs := XmlPairs(tree):
        found = _read_voc(tree, pairs, dataset, progress)
    elif has_yolo_labels(tree):
        found = _read_yolo(tree, dataset)
    elif whole_files := find_whole_files(tree, layout):
        add_images(tree, whole_files, dataset)
        found = BoxFolder(dataset, AnnotationFiles("json", whole_files))
    else:
        return None
    if not dataset.entries:
        raise FormatError(f"{tree.name} has annotations, but none of the images that they name.")
    dataset.splits = training_first(_undeclared_splits(dataset) | dataset.splits)
    for cause, paths_left_out in tree.left_out.items():
        dataset.leave_out(cause, paths_left_out)
    return found


def _undeclared_splits(dataset: FolderDataset) -> dict[str, Sequence[int]]:
    """Folders with the names of splits, of whose images no file says otherwise."""
    paths, is_declared = dataset.entries.paths, np.zeros(len(dataset.entries), bool)
    for rows in dataset.splits.values():
        is_declared[np.asarray(rows, np.intp)] = True
    if is_declared.all():
        return {}
    splits = rows_by_split(paths, split_folders(set(map(folder_of, paths))))
    return {name: rows for name, rows in splits.items() if not is_declared[np.asarray(rows)].any()}


def _read_voc(
    tree: FileTree, pairs: XmlPairs, dataset: FolderDataset, progress: Progress
) -> BoxFolder:
    """Only the XML files say what the classes are, so all are read."""
    entries, files, classes = dataset.entries, AnnotationFiles("xml"), BoxClasses()
    unsound, alone = defaultdict(list), []
    for done, (image, path) in enumerate(pairs):
        progress(done, len(tree.images))
        if path is None:
            alone.append(image)
            continue
        try:
            classes.add(files.read(tree.root, image, path))
        except FormatError as error:
            unsound[str(error)].append(path)
            alone.append(image)
            continue
        entries.add(image, NO_LABEL)
        entries.annotations.append(path)
    if not entries:
        cause, paths = next(iter(unsound.items()))
        raise FormatError(
            f"{tree.name} has no image with a Pascal VOC file of the same name. "
            f"{os.fsdecode(paths[0])}: {cause}."
        )
    for cause, paths in (pairs.left_out | unsound | {"it has no sound XML file": alone}).items():
        dataset.leave_out(f"since {cause}", paths)
    tree.forget_all_but(b".txt")
    dataset.splits = voc_sets(tree, entries)
    # This order gives Pascal VOC's usual labels.
    files.found_names = sorted(str(kind.name) for kind in classes.found)
    warn_of_twins(files.found_names, tree.name)
    return BoxFolder(dataset, files, bool(dataset.splits), classes)


def _read_yolo(tree: FileTree, dataset: FolderDataset) -> BoxFolder:
    entries, revisited = dataset.entries, tuple(tree.revisited)
    labelled_folders = set(map(folder_of, tree.ending_in(b".txt")))
    split_tops = tuple(split_folders(tree.image_folders))
    strays = []
    for image in tree.images:
        places = label_places(image)
        likely = [path for path in places if folder_of(path) in labelled_folders]
        if likely or (image.startswith(split_tops) and not image.startswith(revisited)):
            entries.add(image, NO_LABEL)
            entries.annotations.append(first_found(likely or places[:1], tree.root))
        elif not image.startswith(revisited):
            strays.append(image)
    dataset.leave_out("as their folders have no label files", strays)
    dataset.leave_out("as label files without an image", orphans(tree, entries))
    for folder in sorted(set(map(folder_of, entries.annotations)) - labelled_folders):
        log.warning("%s has no label files, so its images have no boxes.", tree.place(folder))
    names = YoloNames(tree.root, entries.annotations, tree.encoding)
    dataset.splits = YoloSplits(tree, entries).read(names.configs)
    files = AnnotationFiles("yolo", yolo_names=names)
    return BoxFolder(dataset, files, bool(dataset.splits))
