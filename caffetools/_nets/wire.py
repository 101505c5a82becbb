"""Protobuf's wire format, for the two files that are mostly floats: caffemodels and ONNX models.

By hand, arrays are never taken apart, fields that forks number differently are never parsed, and
the `onnx` package, which takes longer to import than most nets take to load, is not needed.
"""

import functools
from collections.abc import Iterator

from caffetools.io._records import wire_fields

_FIXED_SIZES = {1: 8, 5: 4}


varint = functools.lru_cache(4096)(wire_fields.varint)


def field(number: int, value: int | str | bytes) -> bytes:
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    content = value.encode() if isinstance(value, str) else value
    return b"".join((varint(number << 3 | 2), varint(len(content)), content))


def read_varint(data: memoryview, place: int) -> tuple[int, int]:
    """The number and the place after it."""
    if place < len(data) and (number := data[place]) < 128:
        return number, place + 1
    number = 0
    for index, byte in enumerate(data[place : place + 10]):
        number |= (byte & 127) << 7 * index
        if byte < 128:
            return number, place + index + 1
    raise ValueError("a number is cut off")


def read_fields(data: memoryview) -> Iterator[tuple[int, memoryview]]:
    """Each field's number and its bytes. Damage raises a ValueError."""
    place = 0
    while place < len(data):
        tag, start = read_varint(data, place)
        if (kind := tag & 7) == 0:
            place = read_varint(data, start)[1]
        elif kind == 2:
            size, start = read_varint(data, start)
            place = start + size
        else:
            place = start + _FIXED_SIZES.get(kind, len(data))
        if place > len(data) or tag < 8:
            raise ValueError("a field is cut off")
        yield tag >> 3, data[start:place]


def read_varints(data: memoryview) -> Iterator[int]:
    place = 0
    while place < len(data):
        number, place = read_varint(data, place)
        yield number
