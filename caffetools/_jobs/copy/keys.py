"""New keys, which keep records in the order in which they come: Caffe reads in key order."""

import re
from collections.abc import Iterable, Iterator

from caffetools._jobs.copy.sources import Entry
from caffetools.db._store import MAX_KEY_BYTES, Value
from caffetools.errors import DatabaseError

_NUMBERS = 10**8  # a ninth digit would sort out of order
_CAFFE_NUMBER = re.compile(rb"[0-9]{8}(?=_|\Z)")


def renumbered(entries: Iterable[Entry], after: bytes = b"") -> Iterator[tuple[bytes, Value]]:
    """Give each key the next number in place of its own, so that all sort behind `after`."""
    if number := _CAFFE_NUMBER.match(after):
        prefix, start = b"", int(number[0]) + 1
    else:
        prefix, start = after and after + b"_", 0
    for index, (key, value, _) in enumerate(entries, start):
        if index >= _NUMBERS:
            raise DatabaseError("The new keys would need more than eight digits.")
        name = key[8:] if _CAFFE_NUMBER.match(key) else b"_" + key
        yield (b"%b%08d%b" % (prefix, index, name))[:MAX_KEY_BYTES], value
