"""A YOLO dataset: where an image's label file is, what its numbers mean, and the splits."""

import itertools
import os
import re
from array import array
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from caffetools._base.wording import first_few, log
from caffetools._formats.boxes.annotations import Annotation, is_lines_of_numbers
from caffetools._formats.boxes.path_index import PathIndex, endings, spelling
from caffetools._formats.boxes.yolo_config import YoloConfig, may_be_config, read_config
from caffetools._formats.lists.file_tree import (
    FileTree,
    absent_from,
    folder_of,
    folders_above,
    read_text,
)
from caffetools._formats.lists.image_list import ImageList
from caffetools._formats.splits import split_in, usual_split
from caffetools.errors import FormatError
from caffetools.io._archives.roots import ArchiveRoot
from caffetools.io._image_files import Root

_IMAGES_FOLDER = re.compile(rb"(.*/|)(?:images|Images|JPEGImages)/(.*)", re.DOTALL)
_FILES_TO_TRY = 1000


def label_places(image: bytes) -> list[bytes]:
    """Its label file is in `labels` where the image is in `images`, or else beside it."""
    beside = os.path.splitext(image.replace(b"\\", b"/"))[0] + b".txt"
    if not (match := _IMAGES_FOLDER.fullmatch(beside)):
        return [beside]
    return [b"%blabels/%b" % match.groups(), beside, b"%bLabels/%b" % match.groups()]


def first_found(places: list[bytes], root: Root) -> bytes:
    """The first of the paths that exists, or else the very first: a label file may be absent."""
    return places[0] if len(places) == 1 else next(filter(root.find, places), places[0])


def label_path(image: bytes, root: Root) -> bytes:
    return first_found(label_places(image), root)


class YoloNames:
    """Each label file's classes are named by the nearest config in a folder above it."""

    def __init__(self, root: Root, label_files: Iterable[bytes], encoding: str | None) -> None:
        folders = dict.fromkeys(map(folder_of, label_files))
        above = {parent for folder in folders for parent in folders_above(folder)}
        configs = {
            folder: read_config(root, paths, encoding)
            for folder, paths in _config_files(root, above).items()
        }
        self._configs: dict[bytes, YoloConfig] = {}
        for folder in folders:
            found = [config for parent in folders_above(folder) if (config := configs.get(parent))]
            # A data.yaml beats the classes.txt that a labelling tool left among the labels.
            found.sort(key=lambda config: (not config.names, config.is_names_file))
            if found:
                self._configs[folder] = found[0]
        self.configs = list({config.path: config for config in self._configs.values()}.values())

    @property
    def names(self) -> list[str]:
        """Every class. Those of the first config keep their order, so that k becomes k + 1."""
        names: dict[str, None] = {}
        for config in self.configs:
            if len(config.names) <= max(config.names, default=-1):
                raise FormatError(f"{os.fsdecode(config.path)}: the numbers of `names` have gaps.")
            names |= dict.fromkeys(config.names.values())
        return list(names)

    def named(self, annotation: Annotation, label_file: bytes) -> Annotation:
        config = self._configs.get(folder_of(label_file))
        if not config or not config.names:
            return annotation
        things = []
        for thing in annotation.things:
            if (number := int(thing.name) - 1) not in config.names:
                raise FormatError(f"its class {number} has no name in {os.fsdecode(config.path)}")
            things.append(thing._replace(name=config.names[number]))
        return annotation._replace(things=things)


def _config_files(root: Root, folders: Collection[bytes]) -> dict[bytes, list[bytes]]:
    if isinstance(root, ArchiveRoot):
        paths: Iterable[bytes] = (path for path, is_file in root.members() if is_file)
    else:
        paths = (folder + name for folder in folders for name in _names_in(root, folder))
    # A list may spell a folder as `./labels/`.
    spelled = defaultdict(list)
    for folder in folders:
        spelled[spelling(folder)].append(folder)
    files = defaultdict(list)
    for path in filter(may_be_config, paths):
        if not os.path.basename(path).startswith(b"."):
            for folder in spelled.get(spelling(folder_of(path)), ()):
                files[folder].append(path)
    return files


def _names_in(root: Root, folder: bytes) -> Iterator[bytes]:
    place = next(filter(os.path.isdir, root.candidates(folder or b".")), None)
    if place and os.access(place, os.R_OK):
        yield from (entry.name for entry in os.scandir(place) if entry.is_file())


def has_yolo_labels(tree: FileTree) -> bool:
    """Whether text files of the images' names hold numbers, and not captions."""
    if not any(tree.ending_in(b".txt")):
        return False
    count = len(tree.images)
    sample = range(0, count, max(1, count // _FILES_TO_TRY))
    for row in sample:
        path = label_path(tree.images[row], tree.root)
        if tree.root.find(path) and (text := read_text(tree.root, path, None).strip()):
            return is_lines_of_numbers(text) or text.startswith("#")
    return False


def orphans(tree: FileTree, entries: ImageList) -> list[bytes]:
    """The label files that have no image."""
    folders = set(map(folder_of, entries.annotations))
    paths = absent_from(entries.annotations, tree.others)
    texts = (path for path in paths if path.endswith(b".txt") and folder_of(path) in folders)
    return [path for path in texts if is_lines_of_numbers(read_text(tree.root, path, None))]


class YoloSplits:
    """The splits that configs name, each by folders of images or by lists of them."""

    def __init__(self, tree: FileTree, entries: ImageList) -> None:
        self._tree, self._entries = tree, entries
        self._folders = {parent for f in tree.image_folders for parent in folders_above(f)}
        self._index: PathIndex | None = None

    def read(self, configs: Sequence[YoloConfig]) -> dict[str, Sequence[int]]:
        splits: dict[str, array[int]] = {}
        for config in configs:
            for name, places in config.splits.items():
                for place in places:
                    if rows := self._rows(place, config.path):
                        splits.setdefault(name, array("I")).extend(rows)
                    else:
                        file, where = self._tree.place(config.path), os.fsdecode(place)
                        log.warning("%s: its %s has no images at %s.", file, name, where)
        return dict(splits) or self._bare_lists()

    def _bare_lists(self) -> dict[str, Sequence[int]]:
        """Darknet's train.txt and valid.txt, where no config names them."""
        splits: dict[str, array[int]] = {}
        for path in sorted(path for path in self._tree.ending_in(b".txt") if b"/" not in path):
            name = usual_split(os.fsdecode(path[: -len(".txt")]))
            if name and (rows := self._listed_rows(path)):
                splits.setdefault(name, array("I")).extend(rows)
        return dict(splits)

    def _rows(self, place: bytes, config: bytes) -> Sequence[int]:
        for ending in _local_paths(place):
            for folder in folders_above(config):
                path = folder + ending
                if (inside := os.path.join(path, b"")) in self._folders:
                    paths = enumerate(self._entries.paths)
                    return array("I", (row for row, image in paths if image.startswith(inside)))
                if self._tree.root.find(path):
                    return self._listed_rows(path)
        return ()

    def _listed_rows(self, path: bytes) -> Sequence[int]:
        self._index = self._index or PathIndex(self._entries.paths)
        rows, unmatched = array("I"), []
        for line in self._tree.read_names(path):
            listed = spelling(line)
            beside = (folder_of(path) + end for end in itertools.chain([listed], endings(listed)))
            found = next(filter(None, map(self._index.equal_to, beside)), None)
            found = found or self._index.find(line)
            if len(found) == 1:
                rows.append(found[0])
            elif not line.startswith(b"# "):
                unmatched.append(os.fsdecode(line))
        if unmatched:
            where = self._tree.place(path)
            log.warning("%s: left out, as no one image matches: %s.", where, first_few(unmatched))
        return rows


def _local_paths(place: bytes) -> Iterator[bytes]:
    """A path with ever fewer of its first folders, which were those of another machine.

    The folder that names the split stays: without it, `test/images` could be all the images.
    """
    parts = [part for part in place.split(b"/") if part not in (b"", b".", b"..")]
    named = [at for at, part in enumerate(parts) if split_in(os.fsdecode(part))]
    for start in range(named[-1] + 1 if named else max(1, len(parts))):
        yield b"/".join(parts[start:])
