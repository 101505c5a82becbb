"""Class folders to train.txt, val.txt and labels.txt."""

import contextlib
import dataclasses
import filecmp
import hashlib
import logging
import os
from collections.abc import Iterator
from pathlib import Path

from caffetools._parallel import Progress, no_progress
from caffetools._staging import (
    Stage,
    StrPath,
    claim_file,
    naming_write_errors,
    publish,
    refuse_overlap,
)
from caffetools.errors import CaffeToolsError, FormatError, OptionError
from caffetools.io._class_names import ClassNames, read_class_names
from caffetools.io._image_files import Root
from caffetools.io._list_lines import IMAGE_EXTENSIONS
from caffetools.io._list_writing import list_line, write_class_names

_EXTENSIONS = tuple(f".{extension}".encode() for extension in IMAGE_EXTENSIONS)
_SYSTEM_FOLDERS = (b"__MACOSX", b"@eaDir")  # hidden by the systems that make them
_SPLIT_NAMES = {"train", "training", "val", "valid", "validation", "test", "testing"}

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class ClassSplit:
    label: int
    name: str
    train: int
    val: int


@dataclasses.dataclass(frozen=True)
class Lists:
    train: int
    val: int
    classes: list[ClassSplit]
    skipped: int  # files that are neither listed nor hidden


def make_list(
    root: StrPath,
    out_dir: StrPath,
    *,
    val_fraction: float = 0.2,
    seed: int = 0,
    labels_file: StrPath | None = None,
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> Lists:
    if not 0 <= val_fraction <= 1:
        raise OptionError(f"--val_fraction lies between 0 and 1, not at {val_fraction}.")
    if os.path.isfile(out_dir):
        raise CaffeToolsError(f"{out_dir} is a file. Name a folder for the three lists.")
    outputs = [os.path.join(out_dir, f"{name}.txt") for name in ("train", "val", "labels")]
    refuse_overlap(outputs, [root, labels_file])
    given_names = read_class_names(labels_file) if labels_file else None
    walker = _Walker(root, progress)
    images = walker.images_by_class()
    labels = _number_classes(list(images), given_names)

    train: list[bytes] = []
    val: list[bytes] = []
    classes = []
    for name, label in labels.items():
        paths = sorted(images.pop(name), key=lambda path: _rank(b"split", seed, path))
        lines = walker.lines(paths, label)
        held_out = _val_count(len(lines), val_fraction)
        val += lines[:held_out]
        train += lines[held_out:]
        classes.append(ClassSplit(label, name, len(lines) - held_out, held_out))
    if val_fraction and (lone := [split.name for split in classes if not split.val]):
        _log.warning("val.txt lacks the classes that have one image only: %s.", _some(lone))

    with contextlib.ExitStack() as cleanup, naming_write_errors(out_dir):
        stages = [cleanup.enter_context(contextlib.closing(claim_file(path))) for path in outputs]
        for stage, lines in zip(stages, (train, val), strict=False):
            # Caffe trains in the order of the list, so the classes are mixed here.
            lines.sort(key=lambda line: _rank(b"order", seed, line))
            with stage.output.open("wb") as file:
                file.writelines(lines)
        names = given_names.names if given_names else {c.label: c.name for c in classes}
        write_class_names(stages[2].output, names)
        if not overwrite:
            _refuse_changes(stages)
        publish(stages[0], stages[1:])
    return Lists(len(train), len(val), classes, walker.skipped)


def _rank(purpose: bytes, seed: int, item: bytes) -> bytes:
    """A random order that is the same everywhere, and that new photos do not stir up."""
    return hashlib.blake2b(b"%b %d %b" % (purpose, seed, item), digest_size=8).digest()


def _val_count(size: int, fraction: float) -> int:
    """The nearest whole number that leaves neither list without the class."""
    if fraction in (0, 1):
        return int(size * fraction)
    return max(0, min(max(1, int(size * fraction + 0.5)), size - 1))


def _number_classes(names: list[str], given: ClassNames | None) -> dict[str, int]:
    if len(names) > 1 and {name.lower() for name in names} <= _SPLIT_NAMES:
        _log.warning("The classes are %s. If those are splits, name one as ROOT.", _some(names))
    if given is None:
        # Sorted as text, folder 10 would become class 2.
        numeric = all(name.isascii() and name.isdigit() for name in names)
        ordered = sorted(names, key=lambda name: (int(name) if numeric else 0, name))
        return {name: label for label, name in enumerate(ordered)}
    labels = {name: label for name in names if (label := given.number(name)) is not None}
    if unknown := [name for name in names if name not in labels]:
        raise FormatError(f"{given.file_name} lacks the class of these folders: {_some(unknown)}.")
    return dict(sorted(labels.items(), key=lambda item: item[1]))


def _refuse_changes(stages: list[Stage]) -> None:
    """Another split would let a trained net be tested on its own training images."""
    for stage in stages:
        if stage.target.exists() and not filecmp.cmp(stage.target, stage.output, shallow=False):
            raise CaffeToolsError(
                f"{stage.name} exists with other content. Pass --overwrite to replace it."
            )


def _some(names: list[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5:,} more" if len(names) > 5 else "")


class _Walker:
    """Finds the images under a root, and accounts for every file that it leaves out."""

    def __init__(self, root: StrPath, progress: Progress) -> None:
        self._name = os.fspath(root)
        self._root = Root(os.path.join(root, ""))
        self._progress = progress
        self._found = 0
        self._left_out: dict[str, list[str]] = {}
        self.skipped = 0

    def images_by_class(self) -> dict[str, list[bytes]]:
        if not os.path.isdir(self._name):
            raise CaffeToolsError(f"{self._name} is not a folder.")
        images: dict[str, list[bytes]] = {}
        for entry in self._visible(b""):
            if not entry.is_dir():
                self._leave_out(entry.name, "outside any class folder")
            elif paths := list(self._walk(entry.name, {Path(self._name).resolve()})):
                images[os.fsdecode(entry.name)] = paths
            else:
                _log.warning(
                    "The folder %s holds no images, so it is no class.", os.fsdecode(entry.path)
                )
        if not images:
            raise CaffeToolsError(
                f"{self._name} has no folder with images. "
                "Give each class a folder in it, as in cat/1.jpg and dog/1.jpg."
            )
        for cause, names in self._left_out.items():
            _log.warning("Left out, %s: %s.", cause, _some(names))
        return images

    def lines(self, paths: list[bytes], label: int) -> list[bytes]:
        lines = []
        for path in paths:
            if line := list_line(path, label, self._root):
                lines.append(line)
            else:
                self.skipped += 1
                _log.warning("Left out %s: a list cannot hold this name.", os.fsdecode(path))
        return lines

    def _walk(self, folder: bytes, above: set[Path]) -> Iterator[bytes]:
        place = Path(os.fsdecode(self._root.path + folder)).resolve()
        if any(ancestor.is_relative_to(place) for ancestor in above):
            _log.warning("Left out %s: the link leads in a circle.", os.fsdecode(folder))
            return
        for entry in self._visible(folder):
            path = folder + b"/" + entry.name
            if entry.is_dir():
                yield from self._walk(path, above | {place})
            elif not entry.name.lower().endswith(_EXTENSIONS):
                self._leave_out(path, "without an image's extension")
            elif not entry.is_file():
                self._leave_out(path, "as broken links or special files")
            else:
                self._found += 1
                yield path
        self._progress(self._found, None)

    def _visible(self, folder: bytes) -> list[os.DirEntry[bytes]]:
        entries = sorted(os.scandir(self._root.path + folder), key=lambda entry: entry.name)
        return [e for e in entries if not e.name.startswith(b".") and e.name not in _SYSTEM_FOLDERS]

    def _leave_out(self, path: bytes, cause: str) -> None:
        self.skipped += 1
        self._left_out.setdefault(cause, []).append(os.fsdecode(path))
