"""What a net learns of each image: a label, several, boxes, or a record of a label database."""

import itertools
import os
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from caffetools._base.types import Array
from caffetools._base.wording import log
from caffetools._formats.access import scan
from caffetools._formats.source import Source
from caffetools.errors import FormatError
from caffetools.io._records.record import Box, Record

_BOX_SLACK = 0.02  # of the image's side
_PIXEL_SLACK = 0.1  # of the pixels that are not background
_VALUE_SLACK = 0.05  # of the largest value in a target that is no mask


def first_other_key(source: Source, labels: Source) -> str | None:
    """A sentence on the first place where images and labels have different keys."""
    ours, theirs = ((key for chunk in scan(s) for key in chunk.keys) for s in (source, labels))
    for index, (key, other) in enumerate(zip(ours, theirs, strict=False)):
        if key != other:
            return (
                f"Record {index:,} is '{os.fsdecode(bytes(key))}' in {source.name}, but "
                f"'{os.fsdecode(bytes(other))}' in {labels.name}. Caffe pairs them by their order."
            )
    return None


def other_count(source: Source, count: int, labels: Source) -> str | None:
    if count == len(labels):
        return None
    return (
        f"{source.name} has {count:,} records and {labels.name} has {len(labels):,}, "
        "so images and labels do not pair up."
    )


def check_pairing(images: Source, labels: Source) -> None:
    """Refuse two datasets of different counts, and warn if their keys differ."""
    if mismatch := other_count(images, len(images), labels):
        raise FormatError(mismatch)
    if mismatch := first_other_key(images, labels):
        log.warning("%s", mismatch)


def disagreeing(source: Source, firsts: Array, others: Array) -> Array:
    """For each pair of indices, whether the records have other labels, boxes or targets."""
    return _compare(source, firsts, others, _same_labels)


def disagreeing_targets(labels: Source, firsts: Array, others: Array) -> Array:
    """For each pair of indices, whether the records of a label database hold other values."""
    return _compare(labels, firsts, others, _same_values)


def _compare(
    source: Source, firsts: Array, others: Array, same: Callable[[Record, Record], bool]
) -> Array:
    pairs = zip(_records(source, firsts), _records(source, others), strict=True)
    return np.fromiter((not (a and b and same(a, b)) for a, b in pairs), bool, len(firsts))


def _records(source: Source, indices: Array) -> Iterator[Record | None]:
    parsed = (chunk.each(chunk.codec.parse) for chunk in source.gather(indices.data))
    for record in itertools.chain.from_iterable(parsed):
        yield None if isinstance(record, FormatError) else record


def _same_labels(a: Record, b: Record) -> bool:
    return a.labels == b.labels and _same_boxes(a.boxes or (), b.boxes or ())


def _same_boxes(ours: Sequence[Box], theirs: Sequence[Box]) -> bool:
    """In any order. A resized copy's corners were rounded to other pixels."""
    if len(ours) != len(theirs):
        return False
    return ours == theirs or (_all_have_twins(ours, theirs) and _all_have_twins(theirs, ours))


def _all_have_twins(boxes: Sequence[Box], others: Sequence[Box]) -> bool:
    """A box is compared only with those whose left edge is near its own, as there may be many."""
    table = np.array([box[:5] for box in others])  # label, xmin, ymin, xmax, ymax
    table = table[np.argsort(table[:, 1])]
    lefts = table[:, 1].copy()
    for box in boxes:
        start, end = lefts.searchsorted([box.xmin - 2 * _BOX_SLACK, box.xmin + 2 * _BOX_SLACK])
        with np.errstate(invalid="ignore"):  # a bad box may be infinite
            distances = abs(table[start:end] - box[:5]).max(1)
        if not (distances <= _BOX_SLACK).any():  # other labels are at least 1 apart
            return False
    return True


def _same_values(a: Record, b: Record) -> bool:
    """Numbers have to be equal. Masks and target images may differ along their edges."""
    from caffetools.io._images.codecs import record_planes

    try:
        ours, theirs = record_planes(a)[0], record_planes(b)[0]
    except FormatError:
        return False
    if a.label != b.label or len(ours) != len(theirs):
        return False
    if np.array_equal(ours, theirs):
        return True
    if min(*ours.shape[1:], *theirs.shape[1:]) == 1:
        return False
    rows, columns = (
        ((np.arange(size) + 0.5) * other / size).astype(int)
        for size, other in zip(ours.shape[1:], theirs.shape[1:], strict=True)
    )
    theirs = theirs[:, rows[:, None], columns]
    is_mask = len(ours) == 1 and ours.dtype == np.uint8
    slack = 0 if is_mask else _VALUE_SLACK * abs(ours).max()
    differing = np.count_nonzero(abs(ours.astype(np.float32) - theirs) > slack)
    return bool(differing <= _PIXEL_SLACK * np.count_nonzero((ours != 0) | (theirs != 0)))
