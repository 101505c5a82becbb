"""A tar or a zip as a ROOT. Its members are read where they lie, by any thread or fork."""

import bz2
import contextlib
import gzip
import lzma
import os
import posixpath
import tempfile
import weakref
import zlib
from array import array
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from caffetools._base.arguments import refuse_url
from caffetools._base.outputs import naming_write_errors
from caffetools._base.packed import HashIndex, PackedBytes
from caffetools._base.types import StrPath
from caffetools.errors import FormatError, ImageError, OptionError
from caffetools.io._archives.tar import BLOCK, Read, is_tar_header, tar_members
from caffetools.io._archives.zip import ZipMember, is_zip, read_member, zip_members
from caffetools.io._image_files import (
    MAX_FILE_BYTES,
    MISSING,
    NO_STAMP,
    TOO_LARGE,
    Root,
    Stamp,
    nearest_on_disk,
    spellings,
)

_COMPRESSIONS: dict[bytes, Any] = {b"\x1f\x8b": gzip, b"BZh": bz2, b"\xfd7zXZ\0": lzma}
STREAM_ERRORS = (EOFError, OSError, zlib.error, lzma.LZMAError)
_STEP_BYTES = 1 << 20
_MOST_PADDING_BYTES = 64 << 20


def open_root(path: StrPath = "", encoding: str | None = None) -> Root:
    """A folder, an archive, or a folder inside an archive, as in `data.zip/train`.

    `encoding` is that of a zip's names, if they are not UTF-8.
    """
    refuse_url(path)
    found = _split(path)
    return ArchiveRoot(path, *found, encoding) if found else Root(path)


def is_archive(path: StrPath) -> bool:
    """Whether `path` is a tar, a compressed tar or a zip, or leads into one."""
    return _split(path) is not None


def read_inside(path: StrPath, encoding: str | None = None) -> bytes | None:
    """The member that `path` leads to, as in `data.zip/train.csv`, if it leads into an archive."""
    if os.path.exists(path) or not (found := _split(path)):
        return None
    try:
        return ArchiveRoot(path, found[0], b"", encoding).read(found[1].removesuffix(b"/"))
    except ImageError as error:
        raise FormatError(f"{path}: {error}.") from None


def _split(path: StrPath) -> tuple[Path, bytes] | None:
    if not (file := nearest_on_disk(path)).is_file():
        return None
    with file.open("rb") as opened:
        start = opened.read(BLOCK)
        if compression := compression_of(start):
            opened.seek(0)
            with contextlib.suppress(*STREAM_ERRORS):
                start = compression.open(opened).read(BLOCK)
        if not is_tar_header(start) and (compression or not is_zip(opened, start, file.name)):
            return None
    return file, b"".join(os.fsencode(part) + b"/" for part in Path(path).relative_to(file).parts)


def compression_of(start: bytes) -> Any:
    """The module that opens a file with these first bytes, or None."""
    found = (module for magic, module in _COMPRESSIONS.items() if start.startswith(magic))
    return None if is_tar_header(start) else next(found, None)


class ArchiveRoot(Root):
    def __init__(self, path: StrPath, file: Path, folder: bytes, encoding: str | None) -> None:
        super().__init__(path)
        self._archive = _open_archive(file, _code_page(encoding))
        self._folder = folder

    def members(self) -> Iterator[tuple[bytes, bool]]:
        """The path of each member under this root, and whether it is a regular file."""
        archive = self._archive
        for row, name in enumerate(archive.names):
            if name.startswith(self._folder) and archive.row(name) == row:
                yield name[len(self._folder) :], bool(archive.is_regular[row])

    def _row(self, listed: bytes) -> int | None:
        if (row := self._archive.row(self._folder + listed)) is not None:
            return row
        for name in spellings(self._folder + listed.lstrip(b"/\\")):
            if (row := self._archive.row(posixpath.normpath(name))) is not None:
                return row
        return None

    def find(self, listed: bytes) -> bytes | None:
        """A name for messages: no such file is on disk."""
        row = self._row(listed)
        return self.joined(listed) if row is not None and self._archive.is_regular[row] else None

    def stamp(self, listed: bytes) -> Stamp:
        row = self._row(listed)
        return NO_STAMP if row is None else self._archive.stamp(row)

    def read(self, listed: bytes, stamps: list[Stamp] | None = None) -> bytes:
        if (row := self._row(listed)) is None:
            raise ImageError(MISSING)
        if stamps is not None:
            stamps.append(self._archive.stamp(row))
        return self._archive.read(row)


_open: "weakref.WeakValueDictionary[object, _Archive]" = weakref.WeakValueDictionary()


def _code_page(encoding: str | None) -> str | None:
    """None for an encoding, such as UTF-16, that can only be meant for the list."""
    try:
        return encoding if encoding and b"a/1".decode(encoding, "replace") == "a/1" else None
    except (LookupError, UnicodeError):
        raise OptionError(f"--list_encoding: '{encoding}' is no known text encoding.") from None


def _open_archive(path: Path, encoding: str | None) -> "_Archive":
    status = path.stat()
    key = (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    archive = _open[key, encoding] = _open.get((key, encoding)) or _Archive(path, encoding)
    return archive


class _Archive:
    def __init__(self, path: Path, encoding: str | None) -> None:
        self._path, self._name, self._encoding = path.absolute(), os.fspath(path), encoding
        self.names = PackedBytes()
        self.is_regular = bytearray()
        self._hashes, self._offsets, self._sizes = array("I"), array("Q"), array("Q")
        # Only a zip has these.
        self._packed_sizes, self._methods, self._crcs = array("Q"), array("H"), array("I")
        with path.open("rb") as file:
            status, start = os.fstat(file.fileno()), file.read(BLOCK)
            self._times = status.st_mtime_ns, status.st_ctime_ns
            file.seek(0)
            if compression := compression_of(start):
                self._index_compressed(compression.open(file))
            else:
                self._keep(file)
                if is_tar_header(start):
                    self._index_tar(self._read_at)
                else:
                    self._index_zip(file)
        self._index = HashIndex(self._hashes)

    def __reduce__(self) -> tuple[Any, ...]:
        return _open_archive, (self._path, self._encoding)

    def _keep(self, file: BinaryIO) -> None:
        self._descriptor = os.dup(file.fileno())
        weakref.finalize(self, os.close, self._descriptor)

    def _read_at(self, offset: int, count: int) -> bytes:
        return os.pread(self._descriptor, count, offset)

    def _add(self, name: bytes, offset: int, size: int, is_regular: bool) -> bool:
        """False for a member that unpacking would put outside the folder."""
        if _leads_outside(name := posixpath.normpath(name)):
            return False
        self.names.append(name)
        self._hashes.append(zlib.crc32(name))
        self._offsets.append(offset)
        self._sizes.append(size)
        self.is_regular.append(is_regular)
        return True

    def _index_zip(self, file: BinaryIO) -> None:
        for name, member, is_regular in zip_members(file, self._name, self._encoding):
            if self._add(name, member.offset, member.size, is_regular):
                self._packed_sizes.append(member.packed_size)
                self._methods.append(member.method)
                self._crcs.append(member.crc)

    def _index_tar(self, read: Read, is_compressed: bool = False) -> None:
        for name, offset, size, is_regular in self._tar_members(read):
            if is_compressed and size > MAX_FILE_BYTES:  # the next member lies behind all of it
                raise FormatError(
                    f"{self._name}: its member {os.fsdecode(name)} is {TOO_LARGE}. "
                    "If the archive is sound, decompress it to a plain tar."
                )
            self._add(name, offset, size, is_regular)

    def _tar_members(self, read: Read) -> Iterator[tuple[bytes, int, int, bool]]:
        """A tar in the tar stands for a folder of its name, as in ImageNet's."""
        for member in tar_members(read, self._name):
            name, offset, size, is_regular = member
            may_be_tar = name.endswith(b".tar") and is_regular and size
            if not (may_be_tar and is_tar_header(read(offset, BLOCK))):
                yield member
                continue
            folder, place = name.removesuffix(b".tar") + b"/", f"{self._name}: {os.fsdecode(name)}"
            for inner in tar_members(_up_to(read, offset + size), place, offset):
                if not _leads_outside(posixpath.normpath(inner[0])):
                    yield folder + inner[0], *inner[1:]

    def _index_compressed(self, stream: BinaryIO) -> None:
        """It cannot seek, so it is decompressed once, into a temporary file that has no name."""
        place = f"the plain copy of {self._name} in {tempfile.gettempdir()} (TMPDIR moves it)"
        with naming_write_errors(place), tempfile.TemporaryFile() as copy:
            self._keep(copy)

            def read(offset: int, count: int) -> bytes:
                while copy.tell() < offset + count and (more := self._decompress(stream)):
                    copy.write(more)
                copy.flush()
                return self._read_at(offset, count)

            self._index_tar(read, is_compressed=True)
        for _ in range(_MOST_PADDING_BYTES // _STEP_BYTES):  # its checksum comes at the very end
            if not self._decompress(stream):
                break

    def _decompress(self, stream: BinaryIO) -> bytes:
        try:
            return stream.read(_STEP_BYTES)
        except STREAM_ERRORS as error:
            state = "truncated" if isinstance(error, EOFError) else f"damaged ({error})"
            if self.names:
                state += f" after its member {os.fsdecode(self.names[len(self.names) - 1])}"
            raise FormatError(f"{self._name} is {state}. Copy or download it again.") from None

    def row(self, name: bytes) -> int | None:
        """Of two members of one name the last counts, as when unpacking."""
        for row in self._index.rows(zlib.crc32(name)):
            if self.names[row] == name:
                return row
        return None

    def stamp(self, row: int) -> Stamp:
        """Members' own dates are coarse or zero, so a zip's CRC or the tar's date stands in."""
        modified, changed = self._times
        version = self._crcs[row] if self._crcs else modified
        return self._sizes[row], version, changed, self._offsets[row]

    def read(self, row: int) -> bytes:
        offset, size = self._offsets[row], self._sizes[row]
        if not self.is_regular[row]:
            raise ImageError("a link or a special file in the archive, which is never followed")
        if size > MAX_FILE_BYTES or (self._crcs and self._packed_sizes[row] > MAX_FILE_BYTES):
            raise ImageError(TOO_LARGE)
        if self._crcs:
            packing = self._packed_sizes[row], self._methods[row], self._crcs[row]
            return read_member(self._read_at, ZipMember(offset, size, *packing))
        try:
            content = self._read_at(offset, size)
        except OSError as error:
            raise ImageError(f"unreadable ({error.strerror})") from None
        if len(content) < size:
            raise ImageError("cut off: the archive has shrunk since it was opened")
        return content


def _leads_outside(name: bytes) -> bool:
    return name.startswith((b"/", b"../"))


def _up_to(read: Read, end: int) -> Read:
    return lambda offset, count: read(offset, max(0, min(count, end - offset)))
