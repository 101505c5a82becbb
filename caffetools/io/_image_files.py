"""Finding and reading image files. Errors give the cause alone: the caller knows the line."""

import copy
import os
import stat
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from caffetools._base.types import StrPath
from caffetools.errors import ImageError

MAX_FILE_BYTES = 1 << 30
MISSING = "no such file"
TOO_LARGE = f"larger than the limit of {MAX_FILE_BYTES:,} bytes"

Stamp = tuple[int, int, int, int]
"""A file's size; in nanoseconds, when it was modified and when it or its metadata changed; and
its inode or its place in an archive, since files that were written together share the rest.
"""

NO_STAMP = (-1, 0, 0, 0)


class Root:
    """Caffe glues ROOT and the path together. That comes first, so what it finds, we find."""

    def __init__(self, root: StrPath = "") -> None:
        self.path = os.fsencode(root)
        self._working_folder = b""
        self._absolute = tuple(
            os.path.join(spelling, b"")
            for spelling in (os.path.abspath(self.path), os.path.realpath(self.path))
        )

    def pinned(self) -> Self:
        """A copy that finds the same files from any working folder."""
        pinned = copy.copy(self)
        pinned._working_folder = os.getcwdb()
        return pinned

    def candidates(self, listed: bytes) -> Iterator[bytes]:
        places, folder = self._places(listed), self._working_folder
        return (os.path.join(folder, place) for place in places) if folder else places

    def _places(self, listed: bytes) -> Iterator[bytes]:
        yield self.path + listed
        for name in spellings(listed):
            yield self.joined(name)
            if os.path.isabs(name) and os.path.normpath(name).startswith(self._absolute):
                yield name

    def joined(self, listed: bytes) -> bytes:
        """The place that the user most likely meant."""
        return os.path.join(self.path, listed.lstrip(b"/")) if self.path else listed

    def find(self, listed: bytes) -> bytes | None:
        return next(filter(os.path.isfile, self.candidates(listed)), None)

    def stamp(self, listed: bytes) -> Stamp:
        for path in self.candidates(listed):
            try:
                return _stamp(os.stat(path))
            except OSError:
                continue
        return NO_STAMP

    def read(self, listed: bytes, stamps: list[Stamp] | None = None) -> bytes:
        """A listed file's content, or an ImageError with the cause. `stamps` gains its stamp."""
        for path in self.candidates(listed):
            try:
                return read_file(path, stamps)
            except ImageError as error:
                if error.args != (MISSING,):
                    raise
        raise ImageError(MISSING)


def _stamp(status: os.stat_result) -> Stamp:
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def nearest_on_disk(path: StrPath) -> Path:
    """`path` if it exists, or else what it leads into: a folder, or the archive of a member."""
    place = Path(path)
    return next(filter(os.path.exists, (place, *place.parents)), place)


def spellings(listed: bytes) -> list[bytes]:
    """A path as listed; with its backslashes turned; with accents as macOS or others store them."""
    names = [listed, listed.replace(b"\\", b"/")]
    if not listed.isascii():
        text = names[1].decode("utf-8", "surrogateescape")
        forms = unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text)
        names += [form.encode("utf-8", "surrogateescape") for form in forms]
    return list(dict.fromkeys(names))


def read_file(path: str | bytes | os.PathLike[str], stamps: list[Stamp] | None = None) -> bytes:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # a pipe must not hang us
    except (FileNotFoundError, NotADirectoryError):
        raise ImageError(MISSING) from None
    except OSError as error:
        raise ImageError(f"unreadable ({error.strerror})") from None
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise ImageError("a folder" if stat.S_ISDIR(status.st_mode) else "not a regular file")
        if status.st_size > MAX_FILE_BYTES:
            raise ImageError(TOO_LARGE)
        if stamps is not None:
            stamps.append(_stamp(status))
        content = os.read(descriptor, status.st_size)
        while len(content) < status.st_size and (more := os.read(descriptor, status.st_size)):
            content += more
        return content
    except OSError as error:
        raise ImageError(f"unreadable ({error.strerror})") from None
    finally:
        os.close(descriptor)


def extension_of(path: StrPath) -> str:
    return os.path.splitext(path)[1][1:].lower()
