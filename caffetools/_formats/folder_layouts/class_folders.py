"""Images whose folders are their classes, perhaps under a folder for each split."""

import os
from collections.abc import Collection, Iterable

from caffetools._base.wording import first_few, log
from caffetools._formats.folder_layouts.folder_dataset import (
    UNLABELLED,
    FolderDataset,
    number_classes,
)
from caffetools._formats.lists.class_names import ClassNames
from caffetools._formats.lists.file_tree import FileTree
from caffetools._formats.lists.image_list import ImageList
from caffetools._formats.splits import split_folders, training_first, usual_split
from caffetools.errors import FormatError

# The lone folder of a split that has no labels, as in Tiny ImageNet's `test/images`.
_NO_CLASSES = {"images", "imgs", "data", "unknown", "unlabeled", "unlabelled"}


class ClassFolders:
    """Which folders of a tree are splits, and which are classes."""

    def __init__(self, tree: FileTree, given: ClassNames | None = None) -> None:
        self._tree, self._given = tree, given
        self.splits = split_folders(tree.image_folders)
        if self._are_classes():
            self.splits = {}
        tops = {self._class_parent(top): name for top, name in self.splits.items()}
        self._tops = tops or {self._wrapper(): ""}
        self.names = {name for top in self._tops for name in self._folders_in(top)}

    def _folders_in(self, top: bytes) -> set[str]:
        inside = (f[len(top) :] for f in self._tree.image_folders if f.startswith(top))
        return {os.fsdecode(folder.partition(b"/")[0]) for folder in inside if folder}

    def _are_classes(self) -> bool:
        """Whether folders with the names of splits are classes all the same."""
        inner = {name for top in self.splits for name in self._folders_in(top)}
        if len(self.splits) == 1 and not inner:
            return True
        outer = [os.fsdecode(top.split(b"/")[-2]) for top in self.splits]
        return self._are_given(outer) and not self._are_given(inner)

    def _are_given(self, names: Collection[str]) -> bool:
        given = self._given
        return bool(given and names and all(given.number(n.strip()) is not None for n in names))

    def _class_parent(self, top: bytes) -> bytes:
        """The folder that holds a split's classes, or else its unlabelled images."""
        names = self._folders_in(top)
        if len(names) != 1 or top in self._tree.image_folders or self._are_given(names):
            return top
        (name,) = names
        is_doubled = usual_split(name) == self.splits[top]  # as in Kaggle's `train/train/cat`
        return top + os.fsencode(name) + b"/" if is_doubled or name.lower() in _NO_CLASSES else top

    def _wrapper(self) -> bytes:
        """In an archive, a single folder around the classes is no class itself."""
        top, with_images = b"", self._tree.image_folders
        while self._tree.is_archive and top not in with_images:
            names = self._folders_in(top)
            if len(names) != 1 or (inner := top + os.fsencode(*names) + b"/") in with_images:
                break
            top = inner
        return top

    def read(self, given: ClassNames | None = None) -> FolderDataset:
        """By split, then by label. Without any class folder, every image has label 0."""
        if not self._tree.images:
            raise FormatError(
                f"{self._tree.name} has no folder with images. "
                "Give each class a folder in it, as in cat/1.jpg and dog/1.jpg."
            )
        labels = self._labels(given)
        dataset = FolderDataset(ImageList(self._tree.name, self._tree.root), given=given)
        dataset.names = {label: name for name, label in labels.items()}
        dataset.entries.has_labels = bool(labels)
        groups, outside = self._group_images()
        splits = {}
        for split, classes in training_first(groups).items():
            start = len(dataset.entries)
            if classes.keys() == {""}:
                own = {"": UNLABELLED if labels else 0}
            else:
                own = labels
                outside += classes.pop("", [])
            for name in sorted(classes, key=lambda name: own[name]):
                for rows in classes[name]:
                    dataset.entries.add_run(self._tree.images, rows, own[name])
            splits[split] = range(start, len(dataset.entries))
        dataset.splits = dict(splits) if self.splits else {}
        self._warn_of_doubtful_classes()
        loose = [self._tree.images[row] for rows in outside for row in rows]
        dataset.leave_out("outside any class folder", loose)
        return dataset

    def _group_images(self) -> tuple[dict[str, dict[str, list[range]]], list[range]]:
        """The runs of the tree's images by split and class, and those that are in no split."""
        groups: dict[str, dict[str, list[range]]] = {}
        outside: list[range] = []
        for folder, rows in self._tree.runs:
            runs = outside
            for top, split in self._tops.items():
                if folder.startswith(top):
                    name = os.fsdecode(folder[len(top) :].partition(b"/")[0])
                    runs = groups.setdefault(split, {}).setdefault(name, [])
            runs.append(rows)
        return groups, outside

    def _labels(self, given: ClassNames | None) -> dict[str, int]:
        if given is None:
            return number_classes(self.names)
        numbers = {name: given.number(name.strip()) for name in sorted(self.names)}
        if unknown := [name for name, label in numbers.items() if label is None]:
            raise FormatError(f"{given.file_name} lacks the classes {first_few(unknown)}.")
        return {name: label for name, label in numbers.items() if label is not None}

    def _warn_of_doubtful_classes(self) -> None:
        names = sorted(self.names)
        if "JPEGImages" in names:
            log.warning(
                "The classes are %s. This is Pascal VOC's layout, but no image has an XML file.",
                first_few(names),
            )
        if not self._given and sum(bool(usual_split(name)) for name in names) > 1:
            log.warning(
                "The classes are %s. Folders are splits only if all have a split's name. "
                "If these are splits, give just one of them.",
                first_few(names),
            )
        elif not self.splits and (shared := self._splits_inside_classes()):
            log.warning("The folders %s inside the classes are read as one set.", first_few(shared))
        in_use = {folder.partition(b"/")[0] for folder in self._tree.image_folders}
        if empty := [os.fsdecode(name) for name in self._tree.top_folders if name not in in_use]:
            log.warning("Folders without images are no classes: %s.", first_few(empty))

    def _splits_inside_classes(self) -> list[str]:
        """As in `cat/train` and `cat/test`."""
        (top,) = self._tops
        paths: Iterable[list[bytes]] = (f[len(top) :].split(b"/") for f in self._tree.image_folders)
        inner = {os.fsdecode(parts[1]) if len(parts) > 1 else "" for parts in paths}
        return sorted(inner) if len(inner) > 1 and all(map(usual_split, inner)) else []
