"""Which records are copied, in which order: by key and label, then shuffled, then by index."""

import dataclasses
import functools
import re
from array import array
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from caffetools._base.options import flag, whole_numbers
from caffetools._base.shuffling import new_seed, shuffled_indices
from caffetools._base.types import Array, StrPath
from caffetools._base.wording import first_few, log
from caffetools._formats.access import scan
from caffetools._formats.chunks import Chunk
from caffetools._formats.keys import numeric_order
from caffetools._formats.reading import Reading
from caffetools._formats.relabelled import Relabelling
from caffetools._formats.source import Source
from caffetools._formats.wrappers import Limited, Selected
from caffetools._pipeline.key_files import indices_of, read_keys
from caffetools.errors import FormatError, OptionError
from caffetools.io._text_files import display_name

_BOUND = r"([0-9]{1,18}|[0-9]{1,3}(?:\.[0-9]{1,9})?%)?"


@dataclasses.dataclass(kw_only=True)
class KeySelection(Reading):
    select: StrPath | None = flag(None, "Keep only the records with these keys, one a line.")
    exclude: StrPath | None = flag(None, "Leave out the records with these keys, one a line.")

    @functools.cached_property
    def selected_keys(self) -> list[list[str]] | None:
        return read_keys(self.select, self.list_encoding) if self.select else None

    @functools.cached_property
    def excluded_keys(self) -> list[list[str]] | None:
        return read_keys(self.exclude, self.list_encoding) if self.exclude else None

    def indices_by_key(self, source: Source) -> Array:
        indices = np.arange(len(source))
        if self.select and self.selected_keys is not None:
            if not self.selected_keys:
                raise FormatError(
                    f"{display_name(self.select)} names no keys, so it selects nothing."
                )
            indices = indices_of(source, self.selected_keys, self.select)
        if self.exclude and self.excluded_keys is not None:
            indices = np.setdiff1d(indices, indices_of(source, self.excluded_keys, self.exclude))
        return indices


@dataclasses.dataclass(kw_only=True)
class Selection(KeySelection):
    labels: Sequence[int] | int | None = flag(None, "Keep only these labels.", "N,...")
    numeric_order: bool = flag(False, "Order each SOURCE by the numbers in its keys: 2 before 10.")
    shuffle: bool = flag(False, "Put the records in a random order.")
    seed: int | None = None
    range: str | None = flag(
        None,
        "Keep these indices, from 0 and without STOP, after --labels and --shuffle. "
        "Either may be left out, or be a percentage.",
        "START:STOP",
    )
    limit: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.wanted = set(() if self.labels is None else whole_numbers("labels", self.labels))
        match = re.fullmatch(f"{_BOUND}:{_BOUND}", ":" if self.range is None else self.range)
        if not match:
            raise OptionError("--range: Give START:STOP, as in 0:1000, 1000:, :80% or 80%:.")
        self.bounds = match.groups()
        if self.seed is not None and not self.shuffle:
            log.warning("--seed does nothing without --shuffle.")
            self.seed = None

    @property
    def keeps_every_record(self) -> bool:
        return not (self.wanted or self.select or self.exclude or any(self.bounds) or self.limit)

    @property
    def takes_all(self) -> bool:
        """Every record, in its own order."""
        return self.keeps_every_record and not self.reorders

    @property
    def reorders(self) -> bool:
        return self.shuffle or self.numeric_order

    def shuffle_seed(self, earlier: int | None) -> int | None:
        """The one given, that of the run which this one resumes, or a new one."""
        if not self.shuffle or self.seed is not None:
            return self.seed
        seed = new_seed() if earlier is None else earlier
        if any(self.bounds):
            log.warning("To copy the other part of this split, pass --seed %d.", seed)
        return seed

    def choose(
        self,
        source: Source,
        parts: Sequence[Source],
        seed: int | None,
        relabelling: Relabelling | None,
    ) -> Source:
        """The selected records in their order. `source` joins the `parts`."""
        by_label = self.wanted or (relabelling and relabelling.dropped)
        if not (by_label or self.select or self.exclude or self.reorders or any(self.bounds)):
            return Limited(source, self.limit) if self.limit else source
        indices = self.indices_by_key(source)
        if by_label:
            indices = indices[self._have_wanted_labels(source, relabelling)[indices]]
        if self.numeric_order:
            order = _by_key_numbers(parts)
            indices = order[np.isin(order, indices)]
        if self.shuffle:
            indices = indices[shuffled_indices(len(indices), seed)]
        return Selected(source, indices[self._span(len(indices))][: self.limit])

    def _span(self, count: int) -> slice:
        start, stop = (_index_at(bound, count) for bound in self.bounds)
        if stop and stop > count:
            log.warning("--range ends at %d, but there are only %d records.", stop, count)
        return slice(start, stop)

    def _have_wanted_labels(self, source: Source, relabelling: Relabelling | None) -> Array:
        """Whether each record stays. --relabel drops boxes, but never their image."""
        labels, stays, name = array("i"), bytearray(), "--labels" if self.wanted else "--relabel"
        dropped = relabelling.dropped if relabelling else set()
        for chunk in scan(source, self.progress):
            for row, label in enumerate(chunk.each(chunk.codec.label)):
                if isinstance(label, FormatError):
                    raise FormatError(f"{chunk.where(row)}: {label}, so {name} cannot select it.")
                labels.append(label)
                stays.append(label not in dropped or _is_detection(chunk, row))
        if unseen := self.wanted.difference(labels):
            hint = (
                " It does not look at boxes: --relabel drops those." if set(labels) == {-1} else ""
            )
            raise FormatError(
                f"No record has the label {first_few(sorted(unseen))} of --labels.{hint}"
            )
        kept = np.array(stays, bool)
        if relabelling:
            relabelling.seen.update(np.unique(np.array(labels)[~kept]).tolist())
        return kept & np.isin(labels, list(self.wanted)) if self.wanted else kept


def _index_at(bound: str | None, count: int) -> int | None:
    """One end of --range: left out, an index, or a percentage of `count`."""
    if bound is None:
        return None
    if bound.endswith("%"):
        return int(Fraction(bound[:-1]) * count / 100)
    return int(bound)


def _is_detection(chunk: Chunk, row: int) -> bool:
    if chunk.codec.listed(chunk.items[row]):
        return False
    [record] = chunk.select([row]).each(chunk.codec.parse)
    return not isinstance(record, FormatError) and record.boxes is not None


def _by_key_numbers(parts: Sequence[Source]) -> Array:
    order = array("q")
    for part in parts:
        keys = [numeric_order(bytes(key)) for chunk in part.chunks() for key in chunk.keys]
        start = len(order)
        order.extend(start + index for index in sorted(range(len(keys)), key=keys.__getitem__))
    return np.array(order)
