"""Numbered keys, which keep records in the order in which they come: Caffe reads in key order."""

import re
from collections.abc import Sequence

from caffetools._types import Buffer
from caffetools.db._store import MAX_KEY_BYTES
from caffetools.errors import DatabaseError

DIGITS = 8  # as Caffe writes. A shorter number would soon run out.
_NUMBER = re.compile(rb"(?<![^_])[0-9]{%d,}(?![^_])" % DIGITS)


def numbered_key(number: int, name: bytes, digits: int = DIGITS) -> bytes:
    return (b"%0*d_%b" % (digits, number, name))[:MAX_KEY_BYTES]


def without_number(key: bytes) -> bytes:
    is_numbered = key[:DIGITS].isdigit() and key[DIGITS : DIGITS + 1] == b"_"
    return key[DIGITS + 1 :] if is_numbered else key


class Renumbering:
    """Gives each key the next number in place of its own, so that all sort behind `after`."""

    def __init__(self, after: bytes = b"") -> None:
        if number := _NUMBER.search(after):
            self._prefix, self._width = after[: number.start()], len(number[0])
            self._next = int(number[0]) + 1
        else:
            self._prefix, self._width, self._next = after and after + b"_", DIGITS, 0

    def __call__(self, keys: Sequence[Buffer]) -> list[bytes]:
        prefix, width, start, renumbered = self._prefix, self._width, self._next, []
        self._next += len(keys)
        if self._next > 10**width:  # another digit would sort out of order
            raise DatabaseError(f"The new keys would need more than {width} digits.")
        for index, key in enumerate(map(bytes, keys), start):
            own = key.partition(b"_")[0]
            name = key[len(own) :] if own.isdigit() and len(own) in (DIGITS, width) else b"_" + key
            renumbered.append((b"%b%0*d%b" % (prefix, width, index, name))[:MAX_KEY_BYTES])
        return renumbered
