"""The records that two datasets do not have in common."""

import dataclasses
import functools
import itertools
import os
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from caffetools import proto
from caffetools._analysis.path_pairs import NO_PARTNER, partners_by_path
from caffetools._base.options import flag
from caffetools._base.parallel import CHUNK_BYTES, map_ordered
from caffetools._base.reports import Report
from caffetools._base.spans import are_equal, copies
from caffetools._base.types import Array, Progress, Shape, StrPath
from caffetools._formats.access import scan
from caffetools._formats.chunks import Chunk
from caffetools._formats.reading import Reading
from caffetools._formats.recognise import open_source, refuse_unused
from caffetools._formats.source import Source
from caffetools._jobs.job import job
from caffetools.errors import FormatError, OptionError
from caffetools.io._images.record_facts import format_of
from caffetools.io._records.record import Box, Record

_BATCH_RECORDS = 1000
_FILE_BYTES = 64 << 10  # a guess, for a record that is not read yet
_SLICE_VALUES = 1 << 20
_STATUSES = ("missing", "added", "changed")
_FIRST = 10  # of each status

Side = tuple[bytes, Any] | None  # a key and an item
Pair = tuple[Side, Side]


@dataclasses.dataclass
class Difference(Report):
    """Each pair is the value in A and in B, or None where they agree."""

    key: str
    status: str  # missing (from B), added (in B) or changed
    label: tuple[int, int] | None = None
    shape: tuple[Shape, Shape] | None = None
    format: tuple[str, str] | None = None
    max_pixel_difference: float | None = None  # None if the pixels cannot be compared
    note: str | None = None
    labels: tuple[list[float], list[float]] | None = None  # where there are several, or fractions
    boxes: tuple[list[Box], list[Box]] | None = None  # those that the other side lacks

    _only_if_set = ("labels", "boxes")


@dataclasses.dataclass
class DiffOptions(Reading):
    first: StrPath
    second: StrPath
    _: dataclasses.KW_ONLY
    by_index: bool = flag(False, "Pair the records by position, whatever their keys.")
    by_path: bool = flag(
        False, "Pair the records by the paths in their keys, whatever their numbers."
    )
    list: bool = flag(False, "Print a line for every difference.")
    on_row: Callable[[Difference], object] | None = None  # gets those instead of the report
    jobs: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.by_index and self.by_path:
            raise OptionError("--by_index and --by_path are two ways to pair records. Give one.")


@dataclasses.dataclass
class DiffReport(Report):
    equal: bool = True
    same: int = 0
    missing: int = 0
    added: int = 0
    changed: int = 0
    max_pixel_difference: float | None = None
    differences: list[Difference] = dataclasses.field(default_factory=list)


@job(DiffOptions)
def diff(options: DiffOptions) -> DiffReport:
    """Find the records that are missing from the second dataset, added in it or changed."""
    refuse_unused(options, [options.first, options.second])
    report, counts = DiffReport(), Counter[str]()
    with open_source(options.first, options) as a, open_source(options.second, options) as b:
        if options.by_path:
            pairs = _pairs_by_path(a, b, options.progress)
        else:
            pairs = _pairs(a, b, options, report)
        batches = _unequal_batches(pairs, report)
        with map_ordered(
            functools.partial(_compare_all, a, b), batches, jobs=options.jobs
        ) as results:
            for difference in itertools.chain.from_iterable(results):
                if difference is None:
                    report.same += 1
                    continue
                counts[difference.status] += 1
                if (gap := difference.max_pixel_difference) is not None:
                    report.max_pixel_difference = max(gap, report.max_pixel_difference or 0)
                if options.list:
                    (options.on_row or report.differences.append)(difference)
                elif counts[difference.status] <= _FIRST:
                    report.differences.append(difference)
    if not options.list:
        report.differences.sort(key=lambda difference: _STATUSES.index(difference.status))
    report.equal = not counts
    report.missing, report.added, report.changed = (counts[status] for status in _STATUSES)
    return report


def _pairs(a: Source, b: Source, options: DiffOptions, report: DiffReport) -> Iterator[Pair]:
    """While both datasets go in step, a chunk of equal bytes is counted whole, and gives none."""
    first, second = scan(a, options.progress), b.chunks()
    for ours, theirs in itertools.zip_longest(first, second):
        if not (ours and theirs and are_equal(ours.keys, theirs.keys)):
            break
        if a.codec.holds_values and b.codec.holds_values and are_equal(ours.items, theirs.items):
            report.same += len(ours)
        else:
            yield from zip(_rows(ours), _rows(theirs), strict=True)
    else:
        return
    rest = _rows_from(ours, first), _rows_from(theirs, second)
    yield from itertools.zip_longest(*rest) if options.by_index else _pair_by_key(*rest)


def _pairs_by_path(a: Source, b: Source, progress: Progress) -> Iterator[Pair]:
    """In the order of `a`, and then the records that only `b` has."""
    partners = partners_by_path(a, b)
    b.prepare_random_access()
    paired = _rows_from(None, b.gather(partners[partners != NO_PARTNER].data))
    for ours, partner in zip(_rows_from(None, scan(a, progress)), partners.data, strict=True):
        yield ours, None if partner == NO_PARTNER else next(paired)
    for theirs in _rows_from(None, b.gather(np.setdiff1d(np.arange(len(b)), partners).data)):
        yield None, theirs


def _rows(chunk: Chunk) -> Iterator[tuple[bytes, Any]]:
    """Stored values become bytes, which compare faster than views."""
    items = copies(chunk.items) if chunk.codec.holds_values else chunk.items
    return zip(copies(chunk.keys), items, strict=True)


def _rows_from(chunk: Chunk | None, later: Iterator[Chunk]) -> Iterator[tuple[bytes, Any]]:
    chunks = itertools.chain([chunk] if chunk else [], later)
    return itertools.chain.from_iterable(map(_rows, chunks))


def _pair_by_key(
    first: Iterator[tuple[bytes, Any]], second: Iterator[tuple[bytes, Any]]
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


def _unequal_batches(pairs: Iterator[Pair], report: DiffReport) -> Iterator[list[Pair]]:
    """Equal bytes are counted here, and never parsed."""
    batch: list[Pair] = []
    size = 0
    for a, b in pairs:
        if a and b and isinstance(a[1], bytes) and a[1] == b[1]:
            report.same += 1
            continue
        batch.append((a, b))
        size += sum(len(s[1]) if isinstance(s[1], bytes) else _FILE_BYTES for s in (a, b) if s)
        if size >= CHUNK_BYTES or len(batch) == _BATCH_RECORDS:
            yield batch
            batch, size = [], 0
    yield batch


def _compare_all(first: Source, second: Source, pairs: list[Pair]) -> list[Difference | None]:
    differences: list[Difference | None] = []
    for a, b in pairs:
        if a and b:
            differences.append(_compare(os.fsdecode(a[0]), (first, a[1]), (second, b[1])))
        elif lone := a or b:
            differences.append(Difference(os.fsdecode(lone[0]), "missing" if a else "added"))
    return differences


def _compare(key: str, *sides: tuple[Source, Any]) -> Difference | None:
    """None for two spellings of one Datum. Outside a database, the encoding does not count."""
    change, are_stored = (
        Difference(key, "changed"),
        all(source.codec.holds_values for source, _ in sides),
    )
    try:
        a, b = (source.codec.parse(item) for source, item in sides)
        if a.label != b.label:
            change.label = (a.label, b.label)
        ours, theirs = (list(record.labels or [record.label]) for record in (a, b))
        if (a.labels or b.labels) and not np.array_equal(ours, theirs, equal_nan=True):
            change.labels = ours, theirs
        if (lone := (_lone_boxes(a, b), _lone_boxes(b, a))) != ([], []):
            change.boxes = lone
        is_annotated_alike = not (change.label or change.labels or change.boxes)
        are_datums = are_stored and not (a.dialect or b.dialect or a.annotated or b.annotated)
        if is_annotated_alike and are_datums and _respelled(sides[0][1]) == _respelled(sides[1][1]):
            return None
        if are_stored and (formats := (format_of(a), format_of(b)))[0] != formats[1]:
            change.format = formats
        if a.encoded is not None and bytes(a.encoded) == bytes(b.encoded or b""):
            change.max_pixel_difference = 0
        else:
            is_gray = any(r.pixels is not None and len(r.pixels) == 1 for r in (a, b))
            old, new = (
                source.codec.sample(
                    item, "gray" if is_gray and not source.codec.holds_values else "native"
                ).planes
                for source, item in sides
            )
            if old.shape == new.shape:
                change.max_pixel_difference = _largest_difference(old, new)
            else:
                change.shape = (old.shape, new.shape)
    except FormatError as error:
        change.note = f"other bytes, which cannot be compared as images ({error})"
        return change
    if is_annotated_alike and not (change.shape or change.format or change.max_pixel_difference):
        if not are_stored:
            return None
        change.note = f"the same pixels, but {_other_part(a, b)}"
    return change


def _lone_boxes(record: Record, other: Record) -> list[Box]:
    return list((Counter(record.boxes or ()) - Counter(other.boxes or ())).elements())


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
