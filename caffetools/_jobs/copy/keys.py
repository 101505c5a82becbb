"""New keys, which keep records in the order in which they come: Caffe reads in key order."""

import re
from collections.abc import Iterable, Iterator

from caffetools._jobs.copy.sources import Entry
from caffetools.db._store import MAX_KEY_BYTES, Value
from caffetools.errors import DatabaseError

_DIGITS = 8  # as Caffe writes. A shorter number would soon run out.
_NUMBER = re.compile(rb"(?<![^_])[0-9]{%d,}(?![^_])" % _DIGITS)


def renumbered(entries: Iterable[Entry], after: bytes = b"") -> Iterator[tuple[bytes, Value]]:
    """Give each key the next number in place of its own, so that all sort behind `after`."""
    if number := _NUMBER.search(after):
        prefix, start, width = after[: number.start()], int(number[0]) + 1, len(number[0])
    else:
        prefix, start, width = after and after + b"_", 0, _DIGITS
    end = 10**width  # another digit would sort out of order
    for index, (key, value, _) in enumerate(entries, start):
        if index >= end:
            raise DatabaseError(f"The new keys would need more than {width} digits.")
        own = key.partition(b"_")[0]
        name = key[len(own) :] if own.isdigit() and len(own) in (_DIGITS, width) else b"_" + key
        yield (b"%b%0*d%b" % (prefix, width, index, name))[:MAX_KEY_BYTES], value
