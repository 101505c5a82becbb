"""An LMDB's records in order, as places in its mapped file, with no Python for each record."""

import bisect
import functools
import mmap
from collections.abc import Iterator
from typing import cast

import numpy as np

from caffetools._base.spans import Spans
from caffetools._base.types import Array
from caffetools.db._lmdb_tree import Tree
from caffetools.db._store import RECORD_OVERHEAD, KeyRange, Records

_MOST_MAPPED_BYTES = 8 << 20
_CHECKED_AHEAD = 8  # chunks, since a check costs as much for a few values as for a hundred


def chunks_in_pages(
    tree: Tree, file: memoryview, max_bytes: int, keys: KeyRange
) -> Iterator[Records]:
    """The chunks that a cursor would give."""

    def records(places: Array) -> Records:
        return Records(Spans(file, places[0], places[1]), Spans(file, places[2], places[3]))

    def chunks(places: Array, ends: list[int]) -> Iterator[Records]:
        for index in range(len(ends) - 1):
            if not index % _CHECKED_AHEAD:
                stop = ends[min(index + _CHECKED_AHEAD, len(ends) - 1)]
                tree.check_values(file, *places[2:, ends[index] : stop])
            yield records(places[:, ends[index] : ends[index + 1]])

    waiting = np.empty((4, 0), np.int64)
    for places in tree.places(keys):
        row_of = functools.partial(bisect.bisect_left, records(places).keys, key=bytes)
        wanted = slice(row_of(keys[0]), None if keys[1] is None else row_of(keys[1]))
        waiting = np.hstack([waiting, places[:, wanted]])
        ends = _full_chunks(waiting[3] - waiting[2], max_bytes)
        yield from chunks(waiting, ends)
        waiting = waiting[:, ends[-1] :]
    if waiting.size:
        yield from chunks(waiting, [0, waiting.shape[1]])


def releasing_pages(
    chunks: Iterator[Records], file: memoryview, max_bytes: int
) -> Iterator[Records]:
    """The same chunks, with few of the file's pages mapped at a time.

    Views of earlier chunks stay valid: touching one maps its pages again.
    """
    mapping = cast("mmap.mmap", file.obj)
    interval = max(1, _MOST_MAPPED_BYTES // max_bytes)
    for number, chunk in enumerate(chunks, 1):
        yield chunk
        if not number % interval:
            mapping.madvise(mmap.MADV_DONTNEED)


def _full_chunks(sizes: Array, max_bytes: int) -> list[int]:
    """The row at which each full chunk starts, and then the one at which the rest starts."""
    totals = (sizes + RECORD_OVERHEAD).cumsum()
    starts, bytes_before = [0], 0
    while (last := int(totals.searchsorted(bytes_before + max_bytes))) < len(totals):
        starts.append(last + 1)
        bytes_before = totals.item(last)
    return starts
