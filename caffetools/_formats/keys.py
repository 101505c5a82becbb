"""Numbered keys, which keep records in the order in which they come: Caffe reads in key order."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from caffetools._base.types import Buffer
from caffetools._base.wording import log
from caffetools._formats.chunks import Chunk
from caffetools._formats.wrappers import Wrapper
from caffetools.db._store import MAX_KEY_BYTES
from caffetools.errors import DatabaseError

DIGITS = 8  # as Caffe writes. A shorter number would soon run out.
_NUMBER = re.compile(rb"(?<![^_])[0-9]{%d,}(?![^_])" % DIGITS)
_DIGIT_RUN = re.compile(rb"[0-9]+")
_FIRST_NUMBER = re.compile(rb"([^0-9]*)([0-9]+)(?:_|[^0-9]*$)")


def numbered_key(number: int, name: bytes, digits: int = DIGITS) -> bytes:
    return (b"%0*d_%b" % (digits, number, name))[:MAX_KEY_BYTES]


def key_at(index: int, name: bytes) -> bytes:
    """For a format that is ordered by position. A name that was such a key comes back."""
    if not name or (name.isdigit() and len(name) == DIGITS):
        return b"%0*d" % (DIGITS, index)
    return numbered_key(index, without_number(name))


def without_number(key: bytes) -> bytes:
    is_numbered = key[:DIGITS].isdigit() and key[DIGITS : DIGITS + 1] == b"_"
    return key[DIGITS + 1 :] if is_numbered else key


def numeric_order(key: bytes) -> bytes:
    """What to sort by, so that 2 comes before 10."""
    return _DIGIT_RUN.sub(lambda digits: digits[0].zfill(20), key)


class NotingKeyOrder(Wrapper):
    """For an output that fixes the records' order: a scan warns if that is 1, 10, 11, 2."""

    def chunks(self, piece: Any = None) -> Iterator[Chunk]:
        return _noting_key_order(self.inner.chunks(piece))


def _noting_key_order(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    remaining, previous = iter(chunks), b""
    for chunk in remaining:
        yield chunk
        if not chunk.codec.holds_values or _NUMBER.match(chunk.keys[-1]):
            continue
        for row, key in enumerate(map(bytes, chunk.keys)):
            if lacks_zeros(previous, key):
                log.warning(
                    "%s comes after '%s', since the keys' numbers lack leading zeros, and the "
                    "output keeps that order. `copy --numeric_order` sorts them by value.",
                    chunk.where(row),
                    os.fsdecode(previous),
                )
                yield from remaining
                return
            previous = key


def lacks_zeros(first: bytes, second: bytes) -> bool:
    a, b = _FIRST_NUMBER.match(first), _FIRST_NUMBER.match(second)
    return bool(a and b and first < second and a[1] == b[1] and int(a[2]) > int(b[2]))


class Renumbering:
    """Gives each key the next number in place of its own, so that all sort behind `after`."""

    def __init__(self, after: bytes = b"") -> None:
        if number := _NUMBER.search(after):
            self._prefix, self._width = after[: number.start()], len(number[0])
            self._first = int(number[0]) + 1
        else:
            self._prefix, self._width, self._first = after and after + b"_", DIGITS, 0

    def __call__(self, keys: Sequence[Buffer], written: int) -> list[bytes]:
        prefix, width, start, renumbered = self._prefix, self._width, self._first + written, []
        if start + len(keys) > 10**width:  # another digit would sort out of order
            raise DatabaseError(f"The new keys would need more than {width} digits.")
        for index, key in enumerate(map(bytes, keys), start):
            own = key.partition(b"_")[0]
            name = key[len(own) :] if own.isdigit() and len(own) in (DIGITS, width) else b"_" + key
            renumbered.append((b"%b%0*d%b" % (prefix, width, index, name))[:MAX_KEY_BYTES])
        return renumbered
