"""Which records are copied, in which order: by label, then shuffled, then by index."""

import dataclasses
import itertools
import logging
import os
import sys
from array import array
from collections.abc import Iterator, Set
from fractions import Fraction

from caffetools._jobs.copy.sources import Entry, Sources
from caffetools._parallel import Progress
from caffetools._wording import first_few
from caffetools.errors import FormatError

Bound = int | Fraction
"""An index, or a share of the count."""

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Selection:
    labels: Set[int] | None = None
    seed: int | None = None  # of the shuffle; None keeps the order
    start: Bound = 0
    stop: Bound | None = None
    limit: int | None = None

    def span(self, count: int) -> range:
        start, stop = (
            bound if isinstance(bound, int) else int(bound * count)
            for bound in (self.start, count if self.stop is None else self.stop)
        )
        if stop > count:
            _log.warning("--range ends at %d, but there are only %d records.", stop, count)
        return range(count)[start:stop][: self.limit]


def select(
    sources: Sources, selection: Selection, progress: Progress
) -> tuple[Iterator[Entry], int | None]:
    """The entries, and their number if that is known before they are read."""
    if selection.labels:
        _require_labels(sources, selection.labels)
    if selection.seed is not None:
        return _shuffled(sources, selection, progress)
    count = None if selection.labels else sources.known_count
    if count is None and (selection.start or selection.stop is not None):
        count = sum(1 for _ in _candidates(sources, selection, progress))
    entries = _with_labels(sources, selection.labels) if selection.labels else sources.entries()
    if count is None:
        return itertools.islice(entries, selection.span(sys.maxsize).stop), None
    span = selection.span(count)
    # Reading to the very end lets a reader find that it is damaged.
    stop = span.stop if span.stop < count else None
    return itertools.islice(entries, span.start, stop), len(span)


def _shuffled(
    sources: Sources, selection: Selection, progress: Progress
) -> tuple[Iterator[Entry], int]:
    import numpy as np

    from caffetools.io._lists import PackedBytes

    keys, places = PackedBytes(), array("I")
    for key, _, place in _candidates(sources, selection, progress):
        keys.append(key)
        places.append(place)
    span = selection.span(len(keys))
    # RandomState's stream is frozen, so a seed means the same split in every version of NumPy.
    order = np.random.RandomState(selection.seed).permutation(len(keys))[span.start : span.stop]
    return sources.fetch((keys[index], places[index]) for index in order.data), len(span)


def _candidates(sources: Sources, selection: Selection, progress: Progress) -> Iterator[Entry]:
    """A first pass, which reads values only if labels are asked for."""
    labels = selection.labels
    entries = _with_labels(sources, labels) if labels else sources.entries(values=False)
    total = None if labels else sources.known_count
    for index, entry in enumerate(entries):
        if not index % 1000:
            progress(index, total)
        yield entry


def _require_labels(sources: Sources, labels: Set[int]) -> None:
    """A pass of its own, since --limit ends the others early. It stops once it has seen all."""
    unseen = set(labels)
    for label, _ in _labelled(sources):
        unseen.discard(label)
        if not unseen:
            return
    raise FormatError(f"No record has the label {first_few(sorted(unseen))} of --labels.")


def _with_labels(sources: Sources, labels: Set[int]) -> Iterator[Entry]:
    return (entry for label, entry in _labelled(sources) if label in labels)


def _labelled(sources: Sources) -> Iterator[tuple[int, Entry]]:
    from caffetools.io._wire import parse_record

    for entry in sources.entries():
        key, value, place = entry
        try:
            label = parse_record(value).label
        except FormatError as error:
            where = f"{sources.readers[place].path}: {os.fsdecode(key)}"
            raise FormatError(f"{where}: {error}, so --labels cannot select it.") from None
        yield label, entry
