"""What the formats that keep a dataset in plain files share."""

import dataclasses
import hashlib
import io
import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from caffetools._base.outputs import ANY_FILE
from caffetools._base.types import Array, Buffer
from caffetools._base.wording import LFS_POINTER, is_lfs_pointer
from caffetools._formats.chunks import Chunk, parsed_extras
from caffetools._formats.keys import DIGITS
from caffetools._formats.source import FormatSource
from caffetools.errors import DatabaseError, FormatError
from caffetools.io._file_kinds import kind_of_file
from caffetools.io._images.codecs import MAX_PIXELS, encode, to_image
from caffetools.io._images.record_facts import OTHER_FORMAT, format_of
from caffetools.io._records.record import Record

DATASET_FILE = dataclasses.replace(ANY_FILE, is_dataset=True)  # it may be somebody's download
MAX_RECORD_BYTES = 2**31 - 1
_WRITE_BEHIND_BYTES = 16 << 20
_MAX_PNG_SIDE = 65535  # libpng and OpenCV refuse sides not far beyond


class InputFile:
    """A file that is opened on use, in any process, and must stay the one that was first seen."""

    def __init__(self, name: str) -> None:
        self.name, self._path = name, os.path.abspath(name)
        status = os.stat(name)
        self.size, self._changed = status.st_size, status.st_mtime_ns

    def path(self) -> str:
        status = os.stat(self._path)
        if (status.st_size, status.st_mtime_ns) != (self.size, self._changed):
            raise DatabaseError(f"{self.name} has changed since it was opened.")
        return self._path

    def open(self) -> "SharedFile":
        return SharedFile(os.open(self.path(), os.O_RDONLY))

    def is_not(self, noun: str, cause: object, own: str | None = None) -> FormatError:
        """The error for a file that its reader refuses. A sound one looks like `own`."""
        with open(self._path, "rb") as file:
            start = file.read(4096)
        found = LFS_POINTER if is_lfs_pointer(start) else kind_of_file(start)
        if found not in (None, noun, own):
            cause = f"it is {found}"
        cause = str(cause).partition("\n")[0].rstrip(". ") if start else "it is empty"
        return FormatError(f"{self.name} cannot be read as {noun}: {cause}.")


class SharedFile:
    """Reads at an offset, so threads and forks may share it. Its last user closes it."""

    _descriptor = -1  # for `__del__`, should a subclass fail to open its file

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def read(self, offset: int, count: int) -> bytes:
        return os.pread(self._descriptor, count, offset)

    def fileno(self) -> int:
        return self._descriptor

    def __del__(self, close: Any = os.close) -> None:
        if self._descriptor >= 0:
            close(self._descriptor)


class OutputFile(io.FileIO):
    """Sends its data to the disk as it comes, so that the final sync has little to wait for."""

    _sent = 0

    def write(self, content: Any) -> int:
        count = super().write(content)
        if sys.platform == "linux" and (waiting := self.tell() - self._sent) > _WRITE_BEHIND_BYTES:
            os.posix_fadvise(self.fileno(), self._sent, waiting, os.POSIX_FADV_DONTNEED)
            self._sent += waiting
        return count


class FileDataset(FormatSource):
    """Records by position in one or more files. It keeps a few of them open."""

    _MOST_OPEN = 64

    def __init__(self, name: str, paths: Iterable[str]) -> None:
        self.name = name
        self.files = list(map(InputFile, paths))
        self.file_names = [file.name for file in self.files]
        self._open: dict[tuple[int, int], Any] = {}

    def open_file(self, file: InputFile) -> Any:
        return file.open()

    def opened(self, number: int) -> Any:
        """What `open_file` gave in this process."""
        place = os.getpid(), number
        if (found := self._open.get(place)) is None:
            if len(self._open) >= self._MOST_OPEN:
                self._open = {}
            found = self._open[place] = self.open_file(self.files[number])
        return found

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_open": {}}

    def close(self) -> None:
        self._open = {}

    @property
    def size_on_disk(self) -> int:
        return sum(file.size for file in self.files)

    def keys(self, indices: Sequence[int]) -> list[bytes]:
        return [b"%0*d" % (DIGITS, index) for index in indices]

    def extras(self, items: Sequence[Any]) -> set[str]:
        return parsed_extras(self.parse, items)


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class RecordFile(NamedTuple):
    content: Buffer
    extension: str
    kind: str  # encoded, npy, or a PNG's gray, colour or alpha
    label: int
    labels: tuple[float, ...] | None = None  # as a Record's


def as_file(record: Record) -> RecordFile:
    """Its own bytes, or else its values with no loss: a PNG where that holds them, or an .npy."""
    if (planes := record.pixels) is None:
        extension = name if (name := format_of(record)) != OTHER_FORMAT else "bin"
        return RecordFile(record.encoded or b"", extension, "encoded", record.label, record.labels)
    if kind := _png_kind(planes):
        return RecordFile(encode(to_image(planes), "png"), "png", kind, record.label, record.labels)
    buffer = io.BytesIO()
    np.save(buffer, planes)
    return RecordFile(buffer.getvalue(), "npy", "npy", record.label, record.labels)


def _png_kind(planes: Array) -> str | None:
    fits = max(planes.shape) <= _MAX_PNG_SIDE and planes[0].size <= MAX_PIXELS
    kinds = {1: "gray", 3: "colour", 4: "alpha"}
    return kinds.get(len(planes)) if fits and planes.dtype == np.uint8 else None


def known_files(chunk: Chunk) -> list[RecordFile | FormatError]:
    """For readers that would fail on anything but an image, in the middle of a training run."""
    return chunk.each(lambda item: _known(as_file(chunk.codec.parse(item))))


def _known(file: RecordFile) -> RecordFile:
    if file.extension == "bin":
        raise FormatError("not an image")
    return file
