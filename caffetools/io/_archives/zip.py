"""A zip's directory and its members. `zipfile` would hold 700 MB for ImageNet's names alone."""

import bz2
import os
import stat
import struct
import zlib
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from caffetools.errors import FormatError, ImageError
from caffetools.io._archives.tar import Read

ZIP_MAGIC = b"PK\x03\x04"

_END = struct.Struct("<4sH4xHII")  # magic, disk, members, and the directory's size and start
_LONG_END = struct.Struct("<4s12xI12xQQQ")
_LOCATOR = struct.Struct("<4s4xQ4x")
_ENTRY = struct.Struct("<4s4xHH4xIIIHHH4xII")
_LOCAL = struct.Struct("<4s22xHH")
_LONG_SIZES, _UNICODE_NAME = 0x0001, 0x7075
_TOO_LONG = 0xFFFFFFFF
_STORED, _DEFLATED, _BZIP2, _ENCRYPTED = 0, 8, 12, 99


class ZipMember(NamedTuple):
    offset: int  # of its own header
    size: int
    packed_size: int
    method: int
    crc: int


def zip_members(file: BinaryIO, name: str) -> Iterator[tuple[bytes, ZipMember, bool]]:
    """Each member but the folders, and whether it is a regular file."""
    try:
        start, end = _find_directory(file, name)
        file.seek(start)
        while start < end:
            magic, flags, method, crc, packed, size, *lengths, mode, offset = _ENTRY.unpack(
                file.read(_ENTRY.size)
            )
            if magic != b"PK\x01\x02":
                raise ValueError
            rest = file.read(sum(lengths))
            start += _ENTRY.size + len(rest)
            path, extra = rest[: lengths[0]], rest[lengths[0] : lengths[0] + lengths[1]]
            if extra and not path.isascii():
                path = _extra_field(extra, _UNICODE_NAME)[5:] or path
            if _TOO_LONG in (size, packed, offset):
                size, packed, offset = _long_values(extra, size, packed, offset)
            if not (path := path.replace(b"\\", b"/")).endswith(b"/"):
                member = ZipMember(offset, size, packed, _ENCRYPTED if flags & 1 else method, crc)
                yield path, member, stat.S_IFMT(mode >> 16) in (0, stat.S_IFREG)
    except (ValueError, struct.error):
        raise FormatError(
            f"{name} is truncated or damaged: the directory at a zip's end cannot be read. "
            "Copy or download it again."
        ) from None


def _find_directory(file: BinaryIO, name: str) -> tuple[int, int]:
    length = file.seek(0, os.SEEK_END)
    file.seek(max(0, length - (1 << 17)))  # a comment of 64 kB may follow
    tail = file.read()
    at = tail.rindex(b"PK\x05\x06")
    _, disk, _, size, start = _END.unpack_from(tail, at)
    magic, long_end = _LOCATOR.unpack_from(tail, at - _LOCATOR.size)
    if magic == b"PK\x06\x07" and not disk:
        file.seek(min(long_end, length))
        _, disk, _, size, start = _LONG_END.unpack(file.read(_LONG_END.size))
    if disk:
        raise FormatError(f"{name} is one part of a split zip. `zip -s 0` joins the parts.")
    if start + size > length:
        raise ValueError
    return start, start + size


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
