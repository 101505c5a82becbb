"""Where the members of a tar lie. `tarfile` takes longer over a header than we do over an image."""

import os
import zlib
from collections.abc import Callable, Iterator

from caffetools._base.wording import log
from caffetools.errors import FormatError

Read = Callable[[int, int], bytes]
"""Takes an offset and a count, and gives fewer bytes only at the end."""

BLOCK = 512
_END = bytes(BLOCK)
_REGULAR = (b"0", b"\0", b"7")
_ABOUT_THE_NEXT = (b"x", b"X", b"L")  # pax's fields, and GNU's long name
_WITHOUT_CONTENT = (b"1", b"2", b"3", b"4", b"5", b"6")  # links, devices, folders and pipes
_NO_FILES = (b"5", b"D", b"g", b"K", b"V")  # folders, and remarks on the archive
_MAX_FIELD_BYTES = 1 << 20
_BYTES_PAST_THE_END = (1 << 20) + 2 * BLOCK  # more than a tape's padding
_USUAL_PADDING = 21 * BLOCK  # the end mark, filled up to a record of 20 blocks
_ADLER_MODULUS = 65521


def is_tar_header(block: bytes) -> bool:
    """By its checksum: the sum of its bytes, with spaces in that field. Adler-32 adds fastest."""
    field = block[148:156]
    try:
        stated = _number(field) + sum(field) - 8 * ord(" ")
    except ValueError:
        return False
    return len(block) == BLOCK and zlib.adler32(block, 0) & 0xFFFF == stated % _ADLER_MODULUS


def tar_members(
    read: Read, name: str, start: int = 0, *, checks_end: bool = True
) -> Iterator[tuple[bytes, int, int, bool]]:
    """Each member but the folders: its name, offset and size, and whether it is a regular file."""
    offset, path = start, b""
    fields: dict[bytes, bytes] = {}
    while (block := read(offset, BLOCK)) != _END:
        try:
            if not is_tar_header(block):
                raise ValueError
            kind, size, offset = block[156:157], _number(block[124:136]), offset + BLOCK
            if kind in _ABOUT_THE_NEXT:
                if size > _MAX_FIELD_BYTES and kind == b"L":
                    raise ValueError
                fields |= _fields(kind, read(offset, min(size, _MAX_FIELD_BYTES)))
                offset += size + -size % BLOCK
                continue
            size = 0 if kind in _WITHOUT_CONTENT else int(fields.get(b"size", size))
            if not 0 <= size < 1 << 60:
                raise ValueError
        except ValueError:
            state = "damaged" if len(read(offset, BLOCK)) == BLOCK else "truncated"
            place = f"in or after its member {os.fsdecode(path)}" if path else "at its start"
            raise FormatError(f"{name} is {state} {place}. Copy or download it again.") from None
        path = fields.get(b"path") or _path(block)
        if kind not in _NO_FILES and not path.endswith(b"/"):
            is_sparse = bool(fields) and any(key.startswith(b"GNU.sparse") for key in fields)
            yield path, offset, size, kind in _REGULAR and not is_sparse
        if kind != b"K":  # a link's long target may come between its long name and itself
            fields = {}
        offset += size + -size % BLOCK
    if checks_end:
        _check_end(read, start, offset, name, path)


def _check_end(read: Read, first: int, end: int, name: str, last_member: bytes) -> None:
    """Zeros end a tar, so a hole in one would drop all the members behind it."""
    rest = read(end, _BYTES_PAST_THE_END)
    place = f"after its member {os.fsdecode(last_member)}" if last_member else "at its start"
    starts = range(0, len(rest.rstrip(b"\0")), BLOCK)
    if any(is_tar_header(rest[start : start + BLOCK]) for start in starts):
        raise FormatError(
            f"{name} has an end mark {place}, but more members follow: it is damaged, or several "
            "tars joined by cat. Copy it again, or join them with `tar --concatenate`."
        )
    # `tar --concatenate` pads twice, but only a hole is likely to zero the last member's end too.
    usual = _USUAL_PADDING * (1 if read(max(first, end - BLOCK), BLOCK) == _END else 2)
    length = end + len(rest) - first
    record = length & -length  # the largest power of two that `tar -b` may have filled it up to
    if starts or len(rest) > min(max(usual, record + BLOCK), _BYTES_PAST_THE_END - 1):
        log.warning(
            "%s has an end mark %s, with more behind it than a tar's padding, so members may be "
            "missing. An unfinished download has such holes.",
            *(name, place),
        )


def _number(field: bytes) -> int:
    if field[:1] == b"\x80":  # GNU's form for 8 GB and more
        return int.from_bytes(field[1:])
    if (number := int(field.partition(b"\0")[0].strip() or b"0", 8)) < 0:
        raise ValueError
    return number


def _path(block: bytes) -> bytes:
    path = block[:100].partition(b"\0")[0]
    if block[345] and block[257:263] == b"ustar\0":
        return block[345:500].partition(b"\0")[0] + b"/" + path
    return path


def _fields(kind: bytes, content: bytes) -> dict[bytes, bytes]:
    """Pax writes each as `LENGTH key=value` and a newline."""
    if kind == b"L":
        return {b"path": content.partition(b"\0")[0]}
    fields, start = {}, 0
    while content[start : start + 1].strip(b"\0"):
        space = content.index(b" ", start)
        if (end := start + int(content[start:space])) <= space:
            raise ValueError
        key, _, value = content[space + 1 : end - 1].partition(b"=")
        fields[key], start = value, end
    return fields
