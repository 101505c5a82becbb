"""Protobuf's fields one by one, for what a schema would drop: repeats, other types, unknowns."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from caffetools._base.types import Buffer
from caffetools.errors import FormatError

VARINT, FIXED64, BYTES, FIXED32 = 0, 1, 2, 5
_VARINT = re.compile(rb"[\x80-\xff]{0,9}[\x00-\x7f]")
_FLOAT_DATA_TAG = 0x35
_FLOAT_DATA = re.compile(rb"(?:\x35.{4})++", re.DOTALL)
_UNPARSED = "not a Datum: it does not parse"


class Field(NamedTuple):
    number: int
    type: int
    content: memoryview
    whole: memoryview  # with its tag and length


def fields_of(message: Buffer) -> Iterator[Field]:
    """Views, in stored order. A Datum's run of float_data counts as one field."""
    view, start = memoryview(message), 0
    while start < len(view):
        tag, begin = _varint_at(view, start)
        kind = tag & 7
        floats = _FLOAT_DATA.match(view, start) if tag == _FLOAT_DATA_TAG else None
        if floats:
            end = floats.end()
        elif kind == VARINT:
            end = _varint_at(view, begin)[1]
        elif kind == BYTES:
            size, begin = _varint_at(view, begin)
            end = begin + size
        elif kind in (FIXED32, FIXED64):
            end = begin + (4 if kind == FIXED32 else 8)
        else:
            raise FormatError(_UNPARSED)
        if end > len(view):
            raise FormatError(_UNPARSED)
        yield Field(tag >> 3, kind, view[begin:end], view[start:end])
        start = end


def _varint_at(view: memoryview, start: int) -> tuple[int, int]:
    if start < len(view) and view[start] < 0x80:
        return view[start], start + 1
    if not (match := _VARINT.match(view, start)):
        raise FormatError(_UNPARSED)
    return read_varint(match[0]), match.end()


def read_varint(field: Buffer) -> int:
    number = 0
    for byte in reversed(field):
        number = number << 7 | byte & 0x7F
    return number


def read_int32(field: Buffer) -> int:
    return (read_varint(field) + 2**31) % 2**32 - 2**31


def packed_int32s(content: Buffer) -> list[int] | None:
    """None unless the content is a run of varints, each as short as protobuf writes it."""
    parts = _VARINT.findall(content)
    numbers = list(map(read_int32, parts))
    return numbers if b"".join(map(varint, numbers)) == content else None


def varint(number: int) -> bytes:
    number &= 2**64 - 1
    field = bytearray()
    while number > 0x7F:
        field.append(number & 0x7F | 0x80)
        number >>= 7
    field.append(number)
    return bytes(field)


def bytes_field(number: int, content: Buffer) -> bytes:
    return b"".join((varint(number << 3 | BYTES), varint(len(content)), content))
