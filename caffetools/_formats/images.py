"""Image files: a list, a folder or an archive of classes, or one image."""

import dataclasses
import os
from collections.abc import Iterable, Sequence
from typing import Any, Self

from caffetools._base.wording import log
from caffetools._formats.chunks import Chunk, Codec, Sample
from caffetools._formats.keys import numbered_key
from caffetools._formats.lists.image_list import ImageList
from caffetools._formats.lists.list_reader import read_list
from caffetools._formats.reading import Reading
from caffetools._formats.source import FormatSource, Names, Source
from caffetools._formats.splits import split_name
from caffetools._formats.wrappers import Wrapper
from caffetools.errors import ImageError, OptionError
from caffetools.io._image_files import Root
from caffetools.io._images.codecs import (
    Colour,
    decode,
    planes_view,
    stack_planes,
)
from caffetools.io._images.npy import NPY_MAGIC, npy_planes
from caffetools.io._images.recode import NOTICES, lost_parts
from caffetools.io._images.resize import Resize
from caffetools.io._numbers import has_channels_last
from caffetools.io._records.record import Record

_NO_RESIZE = Resize()


@dataclasses.dataclass
class FileSource(FormatSource):
    """Record i is the entry `order[i]`, under the key that convert_imageset gives `numbers[i]`.

    As a record, a file is its own bytes, unchecked: the pipeline makes the record to store. As a
    sample, it is what convert_imageset stores raw.
    """

    entries: ImageList
    order: Sequence[int]
    numbers: Sequence[int]
    format: str = "list"
    offset: int = 0  # where a part starts in the whole
    class_names: Names | None = None

    @classmethod
    def in_list_order(cls, entries: ImageList, **fields: Any) -> Self:
        return cls(entries, range(len(entries)), entries.positions, **fields)

    def __post_init__(self) -> None:
        self.name, self.image_files = self.entries.name, self.entries
        self.has_labels = self.format != "image"
        self.numbers_its_classes = self.format == "folder"
        self.lists_target_files = self.format == "list" and bool(self.entries.masks)
        self._noticed: set[str] = set()

    def __len__(self) -> int:
        return len(self.order)

    @property
    def size_on_disk(self) -> int:
        return self.entries.size_on_disk(self.order)

    def title(self, index: int) -> bytes:
        return self.entries.paths[self.order[index]]

    def keys(self, indices: Sequence[int]) -> list[bytes]:
        return [numbered_key(self.numbers[index], self.title(index)) for index in indices]

    def place(self, key: bytes, item: int) -> str:
        if self.entries.lines:
            return self.entries.where(self.order[item])
        return os.fsdecode(self.entries.root.joined(self.title(item)))

    def listed(self, item: int) -> tuple[ImageList, int]:
        return self.entries, self.order[item]

    def label(self, item: int) -> int:
        return self.entries.labels[self.order[item]]

    def parse(self, item: int) -> Record:
        if self.entries.stack_size:
            planes, label, damage, _ = self.sample(item, "color")
            if damage:
                raise ImageError(damage)
            return Record(label, planes, None)
        return _record(self.entries.read([self.title(item)])[0], self.label(item))

    def _warn_once(self, item: int, notices: list[str]) -> None:
        """Warn of each notice for the first file with it that this process meets."""
        for name in notices:
            if name not in self._noticed:
                self._noticed.add(name)
                log.warning("%s: %s", self.place(b"", item), NOTICES[name].format("a file"))

    def sample(self, item: int, colour: Colour, resize: Resize = _NO_RESIZE) -> Sample:
        paths, label = self.entries.images(self.order[item]), self.label(item)
        samples = [
            self._sample(item, _record(file, label), colour, resize)
            for file in self.entries.read(paths)
        ]
        if len(samples) == 1:
            return samples[0]
        damage = next((sample.damage for sample in samples if sample.damage), None)
        return Sample(stack_planes([s.planes for s in samples], paths), label, damage, True)

    def _sample(self, item: int, record: Record, colour: Colour, resize: Resize) -> Sample:
        if record.pixels is not None:
            if resize:
                raise ImageError("an .npy array, which is not resized")
            if has_channels_last(record.pixels.shape):
                self._warn_once(item, ["height_first"])
            return Sample(record.pixels, record.label, None, True)
        file = record.encoded or b""
        image, header, damage = decode(file, "gray" if colour == "gray" else "color")
        self._warn_once(item, lost_parts(file, header))
        return Sample(planes_view(resize.apply(image)), record.label, damage, True)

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


class Resized(Wrapper):
    """Image files whose samples are resized, each before a line's several are stacked."""

    def __init__(self, files: FileSource, resize: Resize) -> None:
        super().__init__(files)
        self._resize, self._codec = resize, _ResizedFiles(files, resize)

    @property
    def codec(self) -> Codec:
        return self._codec

    def _own(self, chunk: Chunk) -> Chunk:
        return Chunk(self._codec, chunk.keys, chunk.items)

    def _around(self, inner: Source) -> Source:
        return resized_files(inner, self._resize)


class _ResizedFiles(Codec):
    def __init__(self, files: FileSource, resize: Resize) -> None:
        self._files, self._resize = files, resize

    def sample(self, item: int, colour: Colour) -> Sample:
        return self._files.sample(item, colour, self._resize)

    def parse(self, item: int) -> Record:
        return self._files.parse(item)

    def label(self, item: int) -> int:
        return self._files.label(item)

    def place(self, key: bytes, item: int) -> str:
        return self._files.place(key, item)

    def listed(self, item: int) -> tuple[ImageList, int] | None:
        return self._files.listed(item)

    def extras(self, items: Sequence[int]) -> set[str]:
        return self._files.extras(items)


def resized_files(source: Source, resize: Resize) -> Resized:
    if not isinstance(source, FileSource):
        raise OptionError(
            f"Only image files are resized, and {source.name} is a database or another set of "
            "records. `caffetools copy` takes the same flags, and writes resized records."
        )
    return Resized(source, resize)


def _record(file: bytes, label: int) -> Record:
    if file.startswith(NPY_MAGIC):
        return Record(label, npy_planes(file), None)
    if not file:
        raise ImageError("empty file")
    return Record(label, None, file)


def open_list(path: str, reading: Reading) -> FileSource:
    entries = read_list(
        path,
        root=reading.root or "",
        encoding=reading.list_encoding,
        class_names=reading.class_names,
        wide_labels=reading.takes_targets,
        layout=reading,
        partner=reading.partner,
    )
    entries.may_need_root = reading.root is None
    source = file_source(entries, "list", reading.names_by_label)
    source.split = reading.split and split_name(reading.split)
    return source


def open_image(path: str, reading: Reading) -> FileSource:
    entries = ImageList(path, Root())
    entries.add(os.fsencode(path), 0)
    return file_source(entries, "image")


def file_source(entries: ImageList, kind: str, names: Names | None = None) -> FileSource:
    entries.root = entries.root.pinned()  # training frameworks change the working folder
    return FileSource.in_list_order(entries, format=kind, class_names=names)
