"""The entries of an image list, packed in memory."""

import functools
import hashlib
import itertools
import os
import re
from array import array
from collections.abc import Iterable, Iterator, Sequence

from caffetools._base.packed import PackedBytes
from caffetools._formats.lists.lines import split_stack
from caffetools.errors import ImageError
from caffetools.io._archives.roots import ArchiveRoot
from caffetools.io._file_kinds import IMAGE_EXTENSIONS
from caffetools.io._image_files import MISSING, Root, Stamp

_SUFFIXES = tuple(
    f".{spelled}".encode() for own in (*IMAGE_EXTENSIONS, "npy") for spelled in (own, own.upper())
)


class ImageList:
    """The entries of a list, as parallel arrays."""

    def __init__(self, name: str, root: Root) -> None:
        self.name = name
        self.root = root
        self.may_need_root = False  # its command takes --root, and got none
        self.paths = PackedBytes()  # as the list spells them
        self.labels = array("i")  # 0 where the line has a mask, a float or several numbers
        self.lines = array("I")  # from 1
        self.positions = array("I")  # the number in the key, which blank lines advance too
        self.masks = PackedBytes()  # with `wide_labels`: one for each entry, or none
        self.vectors = array("f")  # with `wide_labels`: `vector_size` for each entry
        self.vector_size = 0
        self.has_labels = True
        self.stacked = PackedBytes()  # the `stack_size` images that follow each entry's first
        self.stack_size = 0
        self.annotations = PackedBytes()  # one for each entry, or none

    def __len__(self) -> int:
        return len(self.labels)

    def add(self, path: bytes, label: int) -> None:
        """An entry that comes from no line."""
        self.positions.append(len(self))
        self.paths.append(path)
        self.labels.append(label)

    def add_run(self, paths: PackedBytes, rows: range, label: int) -> None:
        """Add neighbouring paths of one label at once."""
        self.positions.extend(range(len(self), len(self) + len(rows)))
        self.paths.extend_from(paths, rows)
        self.labels.extend(array("i", [label]) * len(rows))

    @property
    def has_numbers(self) -> bool:
        """Whether some label is a fraction or several numbers, which `labels` cannot hold."""
        return self.vector_size > 1 or not all(map(float.is_integer, self.vectors))

    def numbers(self, index: int) -> "array[float]":
        """An entry's part of `vectors`."""
        return self.vectors[index * self.vector_size : (index + 1) * self.vector_size]

    def where(self, index: int) -> str:
        """LIST:LINE and the path, to begin a message with."""
        return f"{self.name}:{self.lines[index]}: {os.fsdecode(self.paths[index])}"

    def images(self, index: int) -> list[bytes]:
        places = range(index * self.stack_size, (index + 1) * self.stack_size)
        return [self.paths[index], *map(self.stacked.__getitem__, places)]

    def pictures(self, index: int) -> list[bytes]:
        """The files of an entry that are decoded: its images, and then its mask."""
        return [*self.images(index), self.masks[index]] if self.masks else self.images(index)

    def files(self, index: int) -> list[bytes]:
        """Every path on an entry's line."""
        pictures = self.pictures(index)
        return [*pictures, self.annotations[index]] if self.annotations else pictures

    def size_on_disk(self, indices: Iterable[int]) -> int:
        """The bytes of these entries' images. A missing one counts as empty."""
        paths = (path for index in indices for path in self.images(index))
        return sum(max(0, self.root.stamp(path)[0]) for path in paths)

    def stamps(self, index: int) -> list[Stamp]:
        return list(map(self.root.stamp, self.files(index)))

    def read(self, paths: list[bytes], stamps: list[Stamp] | None = None) -> list[bytes]:
        """The content of an entry's `images` or `pictures`."""
        files: list[bytes] = []
        for path in paths:
            try:
                files.append(self.root.read(path, stamps))
            except ImageError as error:
                if len(files) > self.stack_size:
                    raise ImageError(f"its mask: {error}") from None
                if files:
                    raise ImageError(f"{os.fsdecode(path)}: {error}") from None
                if error.args != (MISSING,):
                    raise
                if count := self._count_files(path):
                    raise ImageError(several_files(count)) from None
                if suffix := self._missing_suffix(path):
                    raise ImageError(f"{MISSING}, but --path_suffix {suffix} finds one") from None
                if self.may_need_root and self._lacks_root:
                    raise ImageError(f"{MISSING}; --root names the folder of the images") from None
                raise
        return files

    @functools.cached_property
    def _lacks_root(self) -> bool:
        """Whether the paths are relative, and none of the first few leads to a file."""
        paths = itertools.islice(self.paths, 8)
        return not any(os.path.isabs(path) or self.root.find(path) for path in paths)

    def _count_files(self, path: bytes) -> int:
        """How many files a path that is missing names, if it is several that exist."""
        names, _ = split_stack(os.fsdecode(path), has_extensions=True)
        are_files = len(names) > 1 and all(self.root.find(os.fsencode(name)) for name in names)
        return len(names) if are_files else 0

    def _missing_suffix(self, path: bytes) -> str | None:
        suffixes = () if path.endswith(_SUFFIXES) else _SUFFIXES
        return next((end.decode() for end in suffixes if self.root.find(path + end)), None)

    def missing_hint(self, index: int) -> str:
        """A sentence on what to do about an entry whose image is missing."""
        path = self.paths[index]
        if count := self._count_files(path):
            return f"It seems that {several_files(count)}."
        for end in _SUFFIXES:
            suffix = end.decode()
            if found := self.root.find(path + end):
                return f"But {os.fsdecode(found)} exists: pass --path_suffix {suffix}"
            if found := self.root.find(path.removesuffix(end[1:]) + end):
                return f"But {os.fsdecode(found)} exists: the suffix is {suffix}, with the dot."
        if re.search(rb"[,;\t]", path):
            return "Check ROOT, or name a table's columns with --image_column and --label_column."
        if isinstance(self.root, ArchiveRoot):
            ending = b"/" + path.replace(b"\\", b"/").removeprefix(b"./")
            for member, _ in self.root.members():
                if member.endswith(ending):
                    folder = self.root.joined(member.removesuffix(ending))
                    return f"Check ROOT: that file is under {os.fsdecode(folder)}"
        elif os.path.isfile(self.root.path.rstrip(b"/")):
            return "Check ROOT: it is a file, but no tar or zip."
        return "Check ROOT."

    def files_like(self, path: str | None) -> Iterator[str]:
        """The listed files that may be `path`, going by its name, if that exists."""
        name = os.fsencode(os.path.basename(path or ""))
        for listed in (self.paths, self.masks, self.stacked, self.annotations):
            if path and os.path.isfile(path) and name in listed.content:
                for entry in listed:
                    if entry.endswith(name) and (found := self.root.find(entry)):
                        yield os.fsdecode(found)

    def select(self, indices: Iterable[int]) -> "ImageList":
        """Some of the entries, in a list that a process in another folder can use."""
        part = ImageList(self.name, self.root.pinned())
        part.vector_size = self.vector_size
        part.stack_size, part.has_labels = self.stack_size, self.has_labels
        for index in indices:
            part.paths.append(self.paths[index])
            for path in self.images(index)[1:]:
                part.stacked.append(path)
            if self.annotations:
                part.annotations.append(self.annotations[index])
            part.labels.append(self.labels[index])
            part.lines += self.lines[index : index + 1]  # a folder's entries have none
            part.positions.append(self.positions[index])
            part.vectors += self.numbers(index)
            if self.masks:
                part.masks.append(self.masks[index])
        return part

    def keep(self, rows: Sequence[int]) -> None:
        """Become a list of just these entries. Going by columns, it never holds two lists."""
        self.paths = _picked(self.paths, rows)
        self.masks = _picked(self.masks, rows)
        self.annotations = _picked(self.annotations, rows)
        self.stacked = _picked(self.stacked, _runs(rows, self.stack_size))
        self.vectors = array("f", map(self.vectors.__getitem__, _runs(rows, self.vector_size)))
        self.labels = array("i", map(self.labels.__getitem__, rows))
        self.lines = array("I", map(self.lines.__getitem__, rows if self.lines else ()))
        self.positions = array("I", range(len(rows)))

    def digest(self) -> str:
        """A hash of all that reaches a database or a list of rejects."""
        digest = hashlib.sha256()
        # Columns that release 0.1.0 lacked count only when they are used.
        newer = [column for column in (self.stacked, self.annotations) if column]
        for part in (
            *(self.paths.content, self.paths.offsets, self.masks.content, self.masks.offsets),
            *(self.labels, self.lines, self.positions, self.vectors),
            *(part for column in newer for part in (column.content, column.offsets)),
        ):
            digest.update(b"%d:" % len(part))
            digest.update(part)
        return digest.hexdigest()


def _picked(column: PackedBytes, rows: Iterable[int]) -> PackedBytes:
    """A column that is not in use stays empty."""
    picked = PackedBytes()
    if column:
        for row in rows:
            picked.append(column[row])
    return picked


def _runs(rows: Iterable[int], size: int) -> Iterator[int]:
    """The places of these rows in a column that has `size` items for each."""
    return (row * size + item for row in (rows if size else ()) for item in range(size))


def several_files(count: int) -> str:
    return f"the line names {'two' if count == 2 else count} files; --stack joins their channels"
