"""The records that two databases do not have in common."""

import dataclasses
import itertools
import os
from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np

from caffetools import proto
from caffetools._jobs.record_facts import format_of
from caffetools._parallel import CHUNK_BYTES, Progress, map_ordered, no_progress
from caffetools._staging import StrPath
from caffetools.db._reader import Reader, ReaderViews
from caffetools.errors import FormatError
from caffetools.io._codec_log import capturing_codec_messages
from caffetools.io._wire import Array, Record, Shape, parse_record

_BATCH_RECORDS = 1000
_SLICE_VALUES = 1 << 20

Side = tuple[bytes, bytes] | None
Pair = tuple[Side, Side]


@dataclasses.dataclass
class Difference:
    """Each pair is the value in A and in B, or None where they agree."""

    key: str
    status: str  # missing (from B), added (in B) or changed
    label: tuple[int, int] | None = None
    shape: tuple[Shape, Shape] | None = None
    format: tuple[str, str] | None = None
    max_pixel_difference: float | None = None  # None if the pixels cannot be compared
    note: str | None = None


@dataclasses.dataclass
class Totals:
    same: int = 0
    statuses: Counter[str] = dataclasses.field(default_factory=Counter)
    max_pixel_difference: float | None = None


def diff(
    first: StrPath,
    second: StrPath,
    found: Callable[[Difference], None],
    *,
    by_index: bool = False,
    jobs: int | None = None,
    progress: Progress = no_progress,
) -> Totals:
    """Pair the records by key, or by position, and hand each difference to `found` in order."""
    totals = Totals()
    with Reader(first) as a, Reader(second) as b:
        pairs = itertools.zip_longest(a, b) if by_index else _pair_by_key(iter(a), iter(b))
        batches = _unequal_batches(pairs, totals, ReaderViews(a).known_count, progress)
        with capturing_codec_messages(), map_ordered(_compare_all, batches, jobs=jobs) as results:
            for difference in itertools.chain.from_iterable(results):
                if difference is None:
                    totals.same += 1
                    continue
                totals.statuses[difference.status] += 1
                if (gap := difference.max_pixel_difference) is not None:
                    totals.max_pixel_difference = max(gap, totals.max_pixel_difference or 0)
                found(difference)
    return totals


def _pair_by_key(
    first: Iterator[tuple[bytes, bytes]], second: Iterator[tuple[bytes, bytes]]
) -> Iterator[Pair]:
    a, b = next(first, None), next(second, None)
    while a or b:
        if a and b and a[0] == b[0]:
            yield a, b
            a, b = next(first, None), next(second, None)
        elif a and (not b or a[0] < b[0]):
            yield a, None
            a = next(first, None)
        else:
            yield None, b
            b = next(second, None)


def _unequal_batches(
    pairs: Iterator[Pair], totals: Totals, count: int | None, progress: Progress
) -> Iterator[list[Pair]]:
    """Equal bytes are counted here, and never parsed."""
    batch: list[Pair] = []
    size = done = 0
    for index, (a, b) in enumerate(pairs):
        done += a is not None
        if not index % 64:
            progress(done, count)
        if a and b and a[1] == b[1]:
            totals.same += 1
            continue
        batch.append((a, b))
        size += sum(len(side[1]) for side in (a, b) if side)
        if size >= CHUNK_BYTES or len(batch) == _BATCH_RECORDS:
            yield batch
            batch, size = [], 0
    yield batch


def _compare_all(pairs: list[Pair]) -> list[Difference | None]:
    differences: list[Difference | None] = []
    for a, b in pairs:
        if a and b:
            differences.append(_compare(os.fsdecode(a[0]), a[1], b[1]))
        elif lone := a or b:
            differences.append(Difference(os.fsdecode(lone[0]), "missing" if a else "added"))
    return differences


def _compare(key: str, first: bytes, second: bytes) -> Difference | None:
    """Two values whose bytes differ. None if they are two spellings of one Datum."""
    from caffetools.io._images import record_planes

    change = Difference(key, "changed")
    try:
        a, b = parse_record(first), parse_record(second)
        if a.label != b.label:
            change.label = (a.label, b.label)
        elif _respelled(first) == _respelled(second):
            return None
        if (formats := (format_of(a), format_of(b)))[0] != formats[1]:
            change.format = formats
        if a.encoded is not None and bytes(a.encoded) == bytes(b.encoded or b""):
            change.max_pixel_difference = 0
        elif (old := record_planes(a)[0]).shape == (new := record_planes(b)[0]).shape:
            change.max_pixel_difference = _largest_difference(old, new)
        else:
            change.shape = (old.shape, new.shape)
    except FormatError as error:
        change.note = f"other bytes, which cannot be compared as images ({error})"
        return change
    if not (change.label or change.shape or change.format or change.max_pixel_difference):
        change.note = f"the same pixels, but {_other_part(a, b)}"
    return change


def _respelled(value: bytes) -> bytes:
    """Writers differ in whether they store a label of 0 and `encoded: false`."""
    datum = proto.Datum.FromString(value)
    datum.label, datum.encoded = datum.label, datum.encoded
    return bytes(datum.SerializeToString())


def _other_part(a: Record, b: Record) -> str:
    if a.annotated or b.annotated:
        return "other annotations"
    return "other fields" if a.encoded == b.encoded else "another encoded file"


def _largest_difference(first: Array, second: Array) -> float:
    """NaN equals NaN here, and is infinitely far from any number."""
    largest, first, second = 0.0, first.ravel(), second.ravel()
    for start in range(0, first.size, _SLICE_VALUES):
        a, b = (values[start : start + _SLICE_VALUES] for values in (first, second))
        if a.dtype == b.dtype == np.uint8:
            gaps = np.maximum(a, b) - np.minimum(a, b)
        else:
            differ = (a != b) & ~(np.isnan(a) & np.isnan(b))
            gaps = np.abs(a[differ].astype(float) - b[differ])
            gaps[np.isnan(gaps)] = np.inf
        largest = max(gaps.max(initial=0).item(), largest)
    return largest
