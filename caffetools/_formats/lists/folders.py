"""A folder or an archive of images as a dataset: each folder in it is a class."""

import dataclasses
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from caffetools._base.types import Progress, StrPath, no_progress
from caffetools._base.wording import first_few, log
from caffetools._formats.lists.class_names import ClassNames
from caffetools._formats.lists.lines import IMAGE_EXTENSIONS
from caffetools.errors import FormatError
from caffetools.io._archives.roots import ArchiveRoot, open_root

_EXTENSIONS = tuple(f".{extension}".encode() for extension in IMAGE_EXTENSIONS)
_SYSTEM_FOLDERS = (b"__MACOSX", b"@eaDir")  # hidden by the systems that make them
_HIDDEN = re.compile(rb"(?:^|/)(?:\.|(?:%b)/)" % b"|".join(_SYSTEM_FOLDERS))
_SPLIT_NAMES = {"train", "training", "val", "valid", "validation", "test", "testing"}


@dataclasses.dataclass(frozen=True)
class ClassFolder:
    label: int
    name: str
    paths: list[bytes]  # from the root, sorted


@dataclasses.dataclass(frozen=True)
class ImageFolder:
    classes: list[ClassFolder]  # by label
    skipped: int  # files that are neither in a class nor hidden


def read_folder(
    root: StrPath,
    *,
    class_names: ClassNames | None = None,
    allow_flat: bool = False,
    progress: Progress = no_progress,
) -> ImageFolder:
    """Find the images under `root`, and warn of every visible file that is left out.

    With `allow_flat`, a folder of images without class folders is one class: label 0, no name.
    """
    walker = _Walker(os.path.join(os.fsencode(root), b""), progress)
    if isinstance(place := open_root(root), ArchiveRoot):
        if place.find(b"."):
            raise FormatError(f"{root} is a file inside an archive. Unpack it for this command.")
        images = _archived_classes(list(walker.sift(place)))
    elif os.path.isdir(root):
        images = _by_folder(walker.walk(b"", frozenset()))
    else:
        what = "is no folder, tar or zip" if os.path.exists(root) else "does not exist"
        raise FormatError(f"{root} {what}.")
    loose = images.pop("", [])
    if images:
        labels = _number_classes(list(images), class_names)
        classes = [ClassFolder(label, name, images[name]) for name, label in labels.items()]
        walker.left_out["outside any class folder"] = loose
    elif loose and allow_flat:
        classes = [ClassFolder(0, "", loose)]
    else:
        raise FormatError(
            f"{root} has no folder with images. "
            "Give each class a folder in it, as in cat/1.jpg and dog/1.jpg."
        )
    if empty := [name for name in map(os.fsdecode, walker.top_folders) if name not in images]:
        log.warning("Folders without images are no classes: %s.", first_few(empty))
    for cause, paths in walker.left_out.items():
        if paths:
            log.warning("Left out, %s: %s.", cause, first_few(list(map(os.fsdecode, paths))))
    return ImageFolder(classes, sum(map(len, walker.left_out.values())))


def _by_folder(paths: Iterable[bytes], start: int = 0) -> dict[str, list[bytes]]:
    images: dict[str, list[bytes]] = {}
    for path in paths:
        folder, slash, _ = path[start:].partition(b"/")
        images.setdefault(os.fsdecode(folder) if slash else "", []).append(path)
    return images


def _archived_classes(paths: list[bytes]) -> dict[str, list[bytes]]:
    """In the order of a walk. A single folder around the classes is no class itself."""
    images, start = _by_folder(paths), 0
    while len(images) == 1 and "" not in images:
        start += len(os.fsencode(next(iter(images)))) + 1
        if "" in (inner := _by_folder(paths, start)):
            break
        images = inner
    for found in images.values():
        found.sort(key=lambda path: path.split(b"/"))
    return dict(sorted(images.items()))


def _number_classes(names: list[str], given: ClassNames | None) -> dict[str, int]:
    if len(names) > 1 and {name.lower() for name in names} <= _SPLIT_NAMES:
        log.warning("The classes are %s. If those are splits, name just one.", first_few(names))
    if "JPEGImages" in names:
        log.warning(
            "The classes are %s, but this is Pascal VOC's layout. "
            "For its boxes, use `make_list --anno_type detection`.",
            first_few(names),
        )
    if given is None:
        # Sorted as text, folder 10 would become class 2.
        numeric = all(name.isascii() and name.isdigit() for name in names)
        ordered = sorted(names, key=lambda name: (int(name) if numeric else 0, name))
        return {name: label for label, name in enumerate(ordered)}
    labels = {name: label for name in names if (label := given.number(name.strip())) is not None}
    if unknown := [name for name in names if name not in labels]:
        raise FormatError(f"{given.file_name} lacks the classes {first_few(unknown)}.")
    return dict(sorted(labels.items(), key=lambda item: item[1]))


class _Walker:
    def __init__(self, root: bytes, progress: Progress) -> None:
        self._progress = progress
        self._root = root
        self._found = 0
        self.top_folders: list[bytes] = []
        self.left_out: dict[str, list[bytes]] = {}

    def walk(self, folder: bytes, above: frozenset[Path]) -> Iterator[bytes]:
        """The images at any depth, following links. `folder` is empty or ends in a slash."""
        place = Path(os.fsdecode(self._root + folder)).resolve()
        if any(ancestor.is_relative_to(place) for ancestor in above):
            self._leave_out(folder, "as links that lead in a circle")
            return
        for entry in sorted(os.scandir(self._root + folder), key=lambda entry: entry.name):
            path = folder + entry.name
            if entry.name.startswith(b".") or entry.name in _SYSTEM_FOLDERS:
                continue
            if entry.is_dir():
                if not folder:
                    self.top_folders.append(entry.name)
                yield from self.walk(path + b"/", above | {place})
            elif not entry.name.lower().endswith(_EXTENSIONS):
                self._leave_out(path, "without an image's extension")
            elif not entry.is_file():
                self._leave_out(path, "as broken links or special files")
            else:
                self._found += 1
                yield path
        self._progress(self._found, None)

    def sift(self, archive: ArchiveRoot) -> Iterator[bytes]:
        """The images among an archive's members."""
        for path, is_regular in archive.members():
            if _HIDDEN.search(path):
                continue
            if not is_regular:
                self._leave_out(path, "as links or special files")
            elif not path.lower().endswith(_EXTENSIONS):
                self._leave_out(path, "without an image's extension")
            else:
                yield path

    def _leave_out(self, path: bytes, cause: str) -> None:
        self.left_out.setdefault(cause, []).append(path)
