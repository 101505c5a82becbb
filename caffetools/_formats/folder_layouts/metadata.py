"""Images whose labels are in a metadata.csv or metadata.jsonl, as on Hugging Face."""

import itertools
import posixpath
from array import array

from caffetools._base.packed import PackedBytes
from caffetools._formats.folder_layouts.folder_dataset import (
    UNLABELLED,
    FolderDataset,
    number_classes,
    numbering_file,
    warn_of_twins,
)
from caffetools._formats.folder_layouts.metadata_rows import MetadataFile
from caffetools._formats.lists.class_names import ClassNames
from caffetools._formats.lists.file_tree import FileTree, absent_from, folder_of, rows_by_split
from caffetools._formats.lists.image_list import ImageList
from caffetools._formats.lists.labeller import Labeller
from caffetools._formats.lists.lines import IMAGE_NAME_END, Line, label_numbers, path_bytes
from caffetools._formats.reading import Reading
from caffetools._formats.splits import is_usual, split_folders, split_name, training_first
from caffetools.errors import FormatError
from caffetools.io._image_files import spellings


def metadata_files(tree: FileTree) -> list[bytes]:
    names = (b"metadata.csv", b"metadata.jsonl")
    paths = sorted(p for p in tree.ending_in(*names) if posixpath.basename(p).lower() in names)
    for first, second in itertools.pairwise(paths):
        if folder_of(first) == folder_of(second):
            raise FormatError(
                f"{tree.place(first)} and {tree.place(second)} may both hold the labels. "
                "Move one of them away."
            )
    return paths


class Metadata:
    """The rows of all of a tree's metadata files, so that words get one numbering."""

    def __init__(self, tree: FileTree, paths: list[bytes], reading: Reading) -> None:
        self._tree, self._reading = tree, reading
        self._paths, self._labels = PackedBytes(), PackedBytes()
        self._lines = array("I")
        self._files: list[tuple[str, range]] = []  # each with its rows
        self._splits: dict[str, array[int]] = {}
        self._has_words = False
        for path in paths:
            self._read(path)

    def __bool__(self) -> bool:
        """Whether there are any labels."""
        return bool(self._labels.content)

    def _read(self, path: bytes) -> None:
        file, folder = MetadataFile(self._tree.place(path), self._reading), folder_of(path)
        suffix, start = self._reading.path_suffix or "", len(self._paths)
        for number, image, label, split in file.rows():
            if split:
                self._splits.setdefault(split_name(split), array("I")).append(len(self._paths))
            completed = image.removesuffix(suffix) + suffix
            self._paths.append(self._inside(folder, completed, file, number))
            self._lines.append(number)
            if IMAGE_NAME_END.search(label):  # a mask
                self._labels.append(self._inside(folder, label, file, number))
                continue
            self._labels.append(path_bytes(label))
            if label and not self._has_words:
                self._has_words = label_numbers(Line("", label)) is None
        self._files.append((file.name, range(start, len(self._paths))))

    def _inside(self, folder: bytes, listed: str, file: MetadataFile, number: int) -> bytes:
        path = posixpath.normpath(folder + path_bytes(listed).replace(b"\\", b"/").lstrip(b"/"))
        if path.startswith(b"../"):
            raise FormatError(
                f"{file.name}:{number}: '{listed:.200}' is outside {self._tree.name}."
            )
        return path

    def read(self) -> FolderDataset:
        """Images without a label are left out, unless their whole split has none."""
        dataset = FolderDataset(ImageList(self._tree.name, self._tree.root))
        own = self._own_names()
        dataset.given = numbering_file(self._reading, own.names.values() if own else ())
        names = dataset.given or own
        dataset.names = dict(names.names) if names else {}
        labeller = Labeller(dataset.entries, names, self._reading.takes_targets, None)
        for image in self._unnamed_images():
            self._paths.append(image)
            self._labels.append(b"")
        places = array("i", [-1]) * len(self._paths)  # of each row among the entries
        for file, rows in self._files:
            for row in filter(self._labels.__getitem__, rows):
                places[row], number = len(dataset.entries), self._lines[row]
                text = self._labels[row].decode("utf-8", "surrogateescape")
                try:
                    dataset.entries.add(self._paths[row], labeller.label(Line("", text), number))
                except FormatError as error:
                    raise FormatError(f"{file}:{number}: {error}.") from None
        for name, split in training_first(self._rows_by_split()).items():
            if labeller.form == "number" and all(places[row] < 0 for row in split):
                for row in split:
                    places[row] = len(dataset.entries)
                    dataset.entries.add(self._paths[row], labeller.unlabelled(UNLABELLED))
            if kept := array("I", (places[row] for row in split if places[row] >= 0)):
                dataset.splits[name] = kept
        unlabelled = [self._paths[row] for row, place in enumerate(places) if place < 0]
        dataset.leave_out("as the metadata gives them no label", unlabelled)
        return dataset

    def _own_names(self) -> ClassNames | None:
        if not self._has_words:
            return None
        words = {label.decode("utf-8", "surrogateescape") for label in set(self._labels)} - {""}
        warn_of_twins(words, self._files[0][0])
        numbered = [(label, name) for name, label in number_classes(words).items()]
        return ClassNames(numbered, [], self._files[0][0])

    def _unnamed_images(self) -> list[bytes]:
        """The tree's images that are neither a row's image nor its mask."""
        named = (spelled for path in self._paths for spelled in spellings(path))
        return list(absent_from(itertools.chain(named, self._labels), self._tree.images))

    def _rows_by_split(self) -> dict[str, "array[int]"]:
        if any(map(is_usual, self._splits)):
            return self._splits
        return rows_by_split(self._paths, split_folders(set(map(folder_of, self._paths))))
