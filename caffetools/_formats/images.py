"""Image files: a list, a folder of classes, or one image."""

import dataclasses
import os
from collections.abc import Iterable, Sequence
from typing import Self

from caffetools._formats.keys import numbered_key
from caffetools._formats.source import Reading, Sample, Source
from caffetools._types import Buffer
from caffetools.errors import ImageError
from caffetools.io._folders import read_folder
from caffetools.io._image_files import Root
from caffetools.io._images import Colour, decode, planes_view
from caffetools.io._lists import ImageList, read_list
from caffetools.io._npy import NPY_MAGIC, npy_planes
from caffetools.io._resize import Resize
from caffetools.io._wire import Record, serialize_record


@dataclasses.dataclass
class FileSource(Source):
    """Record i is the entry `order[i]`, under the key that convert_imageset gives `numbers[i]`.

    As a record, a file is its own bytes. As a sample, it is what convert_imageset stores raw.
    """

    entries: ImageList
    order: Sequence[int]
    numbers: Sequence[int]
    format: str = "list"
    offset: int = 0  # where a part starts in the whole
    resize: Resize = dataclasses.field(default_factory=Resize)

    def __post_init__(self) -> None:
        self.name = self.entries.name

    def size(self) -> int:
        return len(self.order)

    @property
    def size_on_disk(self) -> int:
        found = (self.entries.root.find(self.title(index)) for index in range(len(self)))
        return sum(map(os.path.getsize, filter(None, found)))

    def title(self, index: int) -> bytes:
        return self.entries.paths[self.order[index]]

    def keys(self, indices: Sequence[int]) -> list[bytes]:
        return [numbered_key(self.numbers[index], self.title(index)) for index in indices]

    def place(self, key: bytes, item: int) -> str:
        if self.entries.lines:
            return self.entries.where(self.order[item])
        return os.fsdecode(self.entries.root.joined(self.title(item)))

    def label(self, item: int) -> int:
        return self.entries.labels[self.order[item]]

    def parse(self, item: int) -> Record:
        file = self.entries.root.read(self.title(item))
        if file.startswith(NPY_MAGIC):
            return Record(self.label(item), npy_planes(file), None)
        if not file:
            raise ImageError("empty file")
        return Record(self.label(item), None, file)

    def value(self, item: int) -> Buffer:
        record = self.parse(item)
        if record.encoded and (damage := decode(record.encoded, "check").damage):
            raise ImageError(damage)
        return serialize_record(record)

    def sample(self, item: int, colour: Colour) -> Sample:
        record = self.parse(item)
        if record.pixels is not None:
            if self.resize:
                raise ImageError("an .npy array, which is not resized")
            return Sample(record.pixels, record.label, None, True)
        image, _, damage = decode(record.encoded or b"", "gray" if colour == "gray" else "color")
        return Sample(planes_view(self.resize.apply(image)), record.label, damage, True)

    def files_like(self, path: str) -> Iterable[str]:
        return self.entries.files_like(path)

    def part(self, rows: range) -> Self:
        cut = slice(rows.start, rows.stop)
        return dataclasses.replace(
            self, order=self.order[cut], numbers=self.numbers[cut], offset=self.offset + rows.start
        )

    def portable(self, piece: range | None) -> tuple[Self, None]:
        part = self if piece is None else self.part(piece)
        entries, numbers = part.entries.select(part.order), list(part.numbers)
        own = dataclasses.replace(part, entries=entries, order=range(len(entries)), numbers=numbers)
        return own, None


def open_list(path: str, reading: Reading) -> FileSource:
    entries = read_list(
        path,
        root=reading.root or "",
        encoding=reading.list_encoding,
        class_names=reading.class_names,
        wide_labels=not reading.keeps_labels,
    )
    return _source(entries, "list")


def open_folder(path: str, reading: Reading) -> FileSource:
    classes = read_folder(path, class_names=reading.class_names, allow_flat=True).classes
    images = ((image, folder.label) for folder in classes for image in folder.paths)
    return _source(_unlisted(path, os.path.join(path, ""), images), "folder")


def open_image(path: str, reading: Reading) -> FileSource:
    return _source(_unlisted(path, "", [(os.fsencode(path), 0)]), "image")


def _source(entries: ImageList, kind: str) -> FileSource:
    entries.root = entries.root.pinned()  # training frameworks change the working folder
    return FileSource(entries, range(len(entries)), entries.positions, kind)


def _unlisted(name: str, root: str, images: Iterable[tuple[bytes, int]]) -> ImageList:
    """Labelled paths as a list that has no line numbers."""
    entries = ImageList(name, Root(root))
    for path, label in images:
        entries.paths.append(path)
        entries.labels.append(label)
    entries.positions.extend(range(len(entries)))
    return entries
