"""A database, an image list, a folder or one image, as numbered samples."""

import copy
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from caffetools._loader.numbering import Keys, Scan
from caffetools._staging import StrPath
from caffetools._transforms.arrays import decoded_view, planes_view
from caffetools.db._detect import is_database
from caffetools.db._reader import Reader, ReaderViews
from caffetools.db._store import Value
from caffetools.errors import CaffeToolsError, DatabaseError, FormatError, OptionError
from caffetools.io._class_names import read_class_names
from caffetools.io._folders import read_folder
from caffetools.io._image_files import Root
from caffetools.io._images import Colour, decode, extension_of
from caffetools.io._list_lines import IMAGE_EXTENSIONS
from caffetools.io._lists import ImageList, read_list
from caffetools.io._resize import Resize
from caffetools.io._wire import Array, parse_record, stack_raw


class Sample(NamedTuple):
    planes: Array  # C×H×W. It may be a view of a database's pages, so users get only copies.
    label: int
    damage: str | None
    decoded: bool


class Source(ABC):
    """Threads may share it, and it may be forked or pickled."""

    name: str

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def title(self, index: int) -> bytes:
        """The record's key, or the image's path as listed."""

    @abstractmethod
    def key(self, index: int) -> bytes:
        """The key that it has in a database."""

    @abstractmethod
    def where(self, index: int) -> str:
        """Its place, to begin a message with."""

    @abstractmethod
    def samples(self, indices: Sequence[int], colour: Colour) -> Iterator[Sample]:
        """Decode one at a time. A FormatError holds the cause alone: see `located`."""

    def stack(self, indices: Sequence[int]) -> tuple[Array, list[int]] | None:
        """N×C×H×W bytes and their labels, if these are raw records of one shape."""
        return None

    def in_order(self, start: int) -> "Source":
        """The same source, for one pass in runs of neighbouring records from `start` on."""
        return self

    def prepare_random_access(self) -> None:  # noqa: B027
        """Do once what each thread or worker process would otherwise do for itself."""

    def files_like(self, path: str) -> Iterator[str]:
        """The image files that it reads and that may be `path`."""
        return iter(())

    def located(self, error: FormatError, index: int) -> FormatError:
        return type(error)(f"{self.where(index)}: {str(error).rstrip('.')}.")

    def close(self) -> None:  # noqa: B027
        """Only for a job, once no sample is in use. Otherwise the last reference closes it."""


class DatabaseSource(Source):
    def __init__(self, path: StrPath, limit: int | None) -> None:
        self.name = os.fspath(path)
        self._reader = Reader(path)
        self._keys = Keys(self._reader, limit)
        self._scan: Scan | None = None

    def __len__(self) -> int:
        return self._keys.count

    def key(self, index: int) -> bytes:
        return self._keys.take([index])[0]

    title = key

    def where(self, index: int) -> str:
        return f"{self.name}: record '{os.fsdecode(self.key(index))}'"

    def samples(self, indices: Sequence[int], colour: Colour) -> Iterator[Sample]:
        for record in map(parse_record, self._values(indices)):
            planes, damage = decoded_view(record, colour)
            yield Sample(planes, record.label, damage, record.pixels is None)

    def stack(self, indices: Sequence[int]) -> tuple[Array, list[int]] | None:
        return stack_raw(self._values(indices))

    def in_order(self, start: int) -> Source:
        source = copy.copy(self)
        source._scan = Scan(self._reader, start, self.key(start) if start else b"")
        return source

    def prepare_random_access(self) -> None:
        if len(self):
            self.key(len(self) - 1)

    def _values(self, indices: Sequence[int]) -> list[Value]:
        if self._scan and (scanned := self._scan.take(indices)):
            return scanned
        found = ReaderViews(self._reader).get_many(self._keys.take(indices))
        values = [value for value in found if value is not None]
        if len(values) < len(found):
            raise DatabaseError(
                f"{self.where(indices[found.index(None)])} is gone: "
                "the database is damaged, or has changed since it was opened."
            )
        return values

    def close(self) -> None:
        self._reader.close()


class FileSource(Source):
    """Image files, read as convert_imageset reads them."""

    def __init__(self, entries: ImageList, resize: Resize, limit: int | None) -> None:
        self.name = entries.name
        self._entries = entries
        self._resize = resize
        self._count = min(len(entries), limit or len(entries))

    def __len__(self) -> int:
        return self._count

    def title(self, index: int) -> bytes:
        return self._entries.paths[index]

    def key(self, index: int) -> bytes:
        return b"%08d_%b" % (self._entries.positions[index], self.title(index))

    def where(self, index: int) -> str:
        if self._entries.lines:
            return self._entries.where(index)
        return os.fsdecode(self._entries.root.joined(self.title(index)))

    def samples(self, indices: Sequence[int], colour: Colour) -> Iterator[Sample]:
        for index in indices:
            file = self._entries.root.read(self.title(index))
            image, _, damage = decode(file, "gray" if colour == "gray" else "color")
            planes = planes_view(self._resize.apply(image))
            yield Sample(planes, self._entries.labels[index], damage, True)

    def files_like(self, path: str) -> Iterator[str]:
        return self._entries.files_like(path)


def open_source(
    path: StrPath,
    *,
    root: StrPath | None = None,
    labels_file: StrPath | None = None,
    list_encoding: str | None = None,
    resize: Resize | None = None,
    limit: int | None = None,
) -> Source:
    name = os.fspath(path)
    if name != "-" and not os.path.exists(name):
        raise CaffeToolsError(f"{name} does not exist.")
    if is_database(name):
        _refuse_unused(f"the database {name}", root=root, labels_file=labels_file)
        if resize:
            raise OptionError(
                f"Only image files are resized, and {name} is a database. Convert its images "
                "at that size, or use the augmenter's own resize."
            )
        return DatabaseSource(name, limit)
    names = read_class_names(labels_file, list_encoding) if labels_file else None
    if os.path.isdir(name):
        _refuse_unused(f"the folder {name}", root=root)
        classes = read_folder(name, class_names=names, allow_flat=True).classes
        images = ((image, folder.label) for folder in classes for image in folder.paths)
        entries = _unlisted(name, os.path.join(name, ""), images)
    elif extension_of(name) in ("npy", "npz"):
        raise FormatError(
            f"{name} is a NumPy file, but a source is a database, an image list, a folder or one "
            "image. In Python, the transforms take arrays."
        )
    elif not is_list(name):
        _refuse_unused(f"the image {name}", root=root, labels_file=labels_file)
        entries = _unlisted(name, "", [(os.fsencode(name), 0)])
    else:
        entries = read_list(name, root=root or "", encoding=list_encoding, class_names=names)
    entries.root = entries.root.pinned()  # training frameworks change the working folder
    return FileSource(entries, resize or Resize(), limit)


def is_list(source: str) -> bool:
    is_image = extension_of(source) in IMAGE_EXTENSIONS
    return not (is_image or os.path.isdir(source) or is_database(source))


def _unlisted(name: str, root: str, images: Iterable[tuple[bytes, int]]) -> ImageList:
    """Labelled paths as a list that has no line numbers."""
    entries = ImageList(name, Root(root))
    for path, label in images:
        entries.paths.append(path)
        entries.labels.append(label)
    entries.positions.extend(range(len(entries)))
    return entries


def _refuse_unused(subject: str, **options: object) -> None:
    for name, value in options.items():
        if value:
            raise OptionError(f"{name} does not apply to {subject}. Leave it out.")
