"""A zip's directory and its members. `zipfile` would hold 700 MB for ImageNet's names alone."""

import bz2
import os
import re
import shlex
import stat
import struct
import zlib
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from caffetools._base.wording import log
from caffetools.errors import FormatError, ImageError
from caffetools.io._archives.tar import Read

ZIP_MAGIC = b"PK\x03\x04"
_END_MAGIC = b"PK\x05\x06"

_END = struct.Struct("<4sH4xHII")  # magic, disk, members, and the directory's size and start
_LONG_END = struct.Struct("<4s12xI12xQQQ")
_LOCATOR = struct.Struct("<4s4xQ4x")
_ENTRY = struct.Struct("<4s4xHH4xIIIHHH4xII")
_LOCAL = struct.Struct("<4s22xHH")  # magic, and the lengths of the name and the extra fields
_LONG_SIZES, _UNICODE_NAME = 0x0001, 0x7075
_UTF8 = 1 << 11
_CODE_PAGE_WARNING = (
    "%s has names that are not UTF-8, such as %s, so its classes may be named and numbered unlike "
    "those of the unpacked folder. Name their code page with --list_encoding, such as cp932 "
    "(Japanese), gbk (Chinese), cp866 (Russian) or cp850 (Western)."
)
_TOO_LONG = 0xFFFFFFFF
_STORED, _DEFLATED, _BZIP2, _ENCRYPTED = 0, 8, 12, 99


class ZipMember(NamedTuple):
    offset: int  # of its own header
    size: int
    packed_size: int
    method: int
    crc: int


class _Directory(NamedTuple):
    start: int
    end: int
    members: int


class _Entry(NamedTuple):
    name: bytes  # as stored
    unicode_name: bytes  # from an extra field, or empty
    member: ZipMember
    mode: int
    is_utf8: bool  # as its flags say

    @property
    def may_be_in_code_page(self) -> bool:
        return not (self.is_utf8 or self.unicode_name or self.name.isascii())


def is_zip(file: BinaryIO, start: bytes, name: str) -> bool:
    """The last part of a split zip starts in the middle of a member, so only its end tells."""
    if start.startswith(ZIP_MAGIC):
        return True
    return name.lower().endswith(".zip") and _END_MAGIC in _tail(file)


def zip_members(
    file: BinaryIO, name: str, encoding: str | None = None
) -> Iterator[tuple[bytes, ZipMember, bool]]:
    """Each member but the folders, and whether it is a regular file.

    The directory has no checksum, and a name decides an image's class. So each name is compared
    with the copy in the member's own header, and the count with the one that the zip states.
    `encoding` is the code page of the names, if they turn out not to be UTF-8.
    """

    def damaged(cause: str) -> FormatError:
        return FormatError(f"{name} is truncated or damaged: {cause}. Copy or download it again.")

    try:
        directory, count = _find_directory(file, name), 0
        # All or none: by itself, a name in GBK may well pass for UTF-8.
        if encoding and not any(map(_is_in_code_page, _entries(file, directory))):
            encoding = None
        has_warned = False
        for entry in _entries(file, directory):
            count += 1
            path = _path(entry, encoding, name)
            if not encoding and not has_warned and _is_in_code_page(entry):
                log.warning(_CODE_PAGE_WARNING, name, os.fsdecode(path))
                has_warned = True
            if (other := _other_name(file.fileno(), entry)) is not None:
                listed, own = os.fsdecode(path), os.fsdecode(other)
                raise damaged(f"its directory lists {listed!r}, but that member is named {own!r}")
            if not path.endswith(b"/"):
                yield path, entry.member, stat.S_IFMT(entry.mode) in (0, stat.S_IFREG)
    except FormatError:
        raise
    except (ValueError, struct.error):
        raise damaged("the directory at a zip's end cannot be read") from None
    # Writers that predate Zip64 let a count of 16 bits wrap around, or stop at its greatest value.
    if directory.members not in (count, count & 0xFFFF, min(count, 0xFFFF)):
        raise damaged(f"its directory lists {count:,} of its {directory.members:,} members")


def _entries(file: BinaryIO, directory: _Directory) -> Iterator[_Entry]:
    position = file.seek(directory.start)
    while position < directory.end:
        magic, flags, method, crc, packed, size, *lengths, attributes, offset = _ENTRY.unpack(
            file.read(_ENTRY.size)
        )
        if magic != b"PK\x01\x02":
            raise ValueError
        name_length, extra_length, _ = lengths
        rest = file.read(sum(lengths))
        position += _ENTRY.size + len(rest)
        name, extra = rest[:name_length], rest[name_length : name_length + extra_length]
        if _TOO_LONG in (size, packed, offset):
            size, packed, offset = _long_values(extra, size, packed, offset)
        member = ZipMember(offset, size, packed, _ENCRYPTED if flags & 1 else method, crc)
        is_utf8 = bool(flags & _UTF8)
        yield _Entry(name, _unicode_name(name, extra), member, attributes >> 16, is_utf8)


def _other_name(descriptor: int, entry: _Entry) -> bytes | None:
    """The name in the member's own header, if that is not the directory's."""
    offset = entry.member.offset
    header = os.pread(descriptor, _LOCAL.size + len(entry.name), offset)
    if len(header) < _LOCAL.size or not header.startswith(ZIP_MAGIC):
        return None  # only this member is lost, and reading it says so
    _, name_length, extra_length = _LOCAL.unpack_from(header)
    if name_length == len(entry.name) and header.endswith(entry.name) and entry.name.isascii():
        return None
    rest = os.pread(descriptor, name_length + extra_length, offset + _LOCAL.size)
    name, extra = rest[:name_length], rest[name_length:]
    if _with_slashes(name) != _with_slashes(entry.name):
        return name
    unicode_name = _unicode_name(name, extra)
    return unicode_name if unicode_name not in (b"", entry.unicode_name) else None


def _unicode_name(name: bytes, extra: bytes) -> bytes:
    """Info-ZIP's field: a version byte, the stored name's CRC, and the name in UTF-8."""
    return b"" if name.isascii() else _extra_field(extra, _UNICODE_NAME)[5:]


def _is_in_code_page(entry: _Entry) -> bool:
    return entry.may_be_in_code_page and entry.name != entry.name.decode(errors="ignore").encode()


def _path(entry: _Entry, encoding: str | None, zip_name: str) -> bytes:
    """In Shift-JIS and GBK, a character's second byte can be that of a backslash."""
    if encoding and entry.may_be_in_code_page:
        try:
            return _with_slashes(entry.name.decode(encoding).encode())
        except UnicodeError:
            raise FormatError(
                f"{zip_name}: the name {os.fsdecode(entry.name)} is not {encoding} text. "
                "Pass another --list_encoding."
            ) from None
    if _is_in_code_page(entry):
        return re.sub(rb"(?<![\x81-\xfe])\\", b"/", entry.name)
    return _with_slashes(entry.unicode_name or entry.name)


def _with_slashes(name: bytes) -> bytes:
    return name.replace(b"\\", b"/")


def _tail(file: BinaryIO) -> bytes:
    """The bytes that hold the end record, which a comment of 64 kB may follow."""
    file.seek(max(0, file.seek(0, os.SEEK_END) - (1 << 17)))
    return file.read()


def _find_directory(file: BinaryIO, name: str) -> _Directory:
    tail = _tail(file)
    length, at = file.tell(), tail.rindex(_END_MAGIC)
    _, disk, count, size, start = _END.unpack_from(tail, at)
    magic, long_end = _LOCATOR.unpack_from(tail, at - _LOCATOR.size)
    if magic == b"PK\x06\x07" and not disk:
        file.seek(min(long_end, length))
        _, disk, count, size, start = _LONG_END.unpack(file.read(_LONG_END.size))
    if disk:
        command = shlex.join(["zip", "-s", "0", name, "--out", "whole.zip"])
        raise FormatError(f"{name} is one part of a split zip. `{command}` joins the parts.")
    if start + size > length:
        raise ValueError
    return _Directory(start, start + size, count)


def _extra_field(extra: bytes, wanted: int) -> bytes:
    while len(extra) >= 4:
        kind, length = struct.unpack_from("<HH", extra)
        if kind == wanted:
            return extra[4 : 4 + length]
        extra = extra[4 + length :]
    return b""


def _long_values(extra: bytes, *values: int) -> list[int]:
    """Zip64 keeps in an extra field just those values that pass 32 bits."""
    count = values.count(_TOO_LONG)
    longer = list(struct.unpack_from(f"<{count}Q", _extra_field(extra, _LONG_SIZES)))
    if max(longer) >= 1 << 60:
        raise ValueError
    return [longer.pop(0) if value == _TOO_LONG else value for value in values]


def read_member(read: Read, member: ZipMember) -> bytes:
    """Never more than its stated size is unpacked."""
    if member.method == _ENCRYPTED:
        raise ImageError("encrypted in the zip; unpack that first")
    if member.method not in (_STORED, _DEFLATED, _BZIP2):
        raise ImageError(f"packed by the zip method {member.method}; unpack the zip first")
    try:
        magic, *lengths = _LOCAL.unpack(read(member.offset, _LOCAL.size))
        content = read(member.offset + _LOCAL.size + sum(lengths), member.packed_size)
        if member.method == _DEFLATED:
            content = zlib.decompressobj(-zlib.MAX_WBITS).decompress(content, member.size + 1)
        elif member.method == _BZIP2:
            content = bz2.BZ2Decompressor().decompress(content, member.size + 1)
        if (magic, len(content), zlib.crc32(content)) == (ZIP_MAGIC, member.size, member.crc):
            return content
    except (struct.error, zlib.error, OSError):
        pass
    raise ImageError("damaged in the zip: its checksum differs")
