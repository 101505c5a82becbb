"""Which records are copied, in which order: by label, then shuffled, then by index."""

import dataclasses
import os
import re
from array import array
from collections.abc import Iterator, Sequence
from fractions import Fraction

import numpy as np

from caffetools._base.options import Options, flag, whole_numbers
from caffetools._base.types import Array
from caffetools._base.wording import first_few, log
from caffetools._formats.joined import Joined
from caffetools._formats.keys import numeric_order
from caffetools._formats.source import Chunk, Source
from caffetools._formats.wrappers import Limited
from caffetools._pipeline.relabelling import Relabelling
from caffetools.errors import FormatError, OptionError

_BOUND = r"([0-9]{1,18}|[0-9]{1,3}(?:\.[0-9]{1,9})?%)?"


@dataclasses.dataclass(kw_only=True)
class Selection(Options):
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
        if not (
            match := re.fullmatch(f"{_BOUND}:{_BOUND}", ":" if self.range is None else self.range)
        ):
            raise OptionError("--range: Give START:STOP, as in 0:1000, 1000:, :80% or 80%:.")
        self.bounds = match.groups()
        if self.seed is not None and not self.shuffle:
            log.warning("--seed does nothing without --shuffle.")
            self.seed = None
        elif self.shuffle and self.seed is None:
            self.seed = int.from_bytes(os.urandom(4))
            if any(self.bounds):
                log.warning("To copy the other part of this split, pass --seed %d.", self.seed)

    @property
    def takes_all(self) -> bool:
        return not (self.wanted or self.reorders or any(self.bounds) or self.limit)

    @property
    def reorders(self) -> bool:
        return self.shuffle or self.numeric_order

    def select(
        self, source: Source, relabelling: Relabelling | None = None
    ) -> tuple[Iterator[Chunk], int | None]:
        """The chunks, and the number of their records if that is known before they are read."""
        by_label = self.wanted or (relabelling and relabelling.dropped)
        if not (by_label or self.reorders or any(self.bounds)):
            source = Limited(source, self.limit) if self.limit else source
            return source.scan(), source.free_size
        indices = self._with_labels(source, relabelling) if by_label else np.arange(len(source))
        if self.numeric_order:
            order = _by_key_numbers(source)
            indices = order[np.isin(order, indices)]
        if self.shuffle:
            # RandomState's stream is frozen, so a seed means the same split in every NumPy.
            indices = indices[np.random.RandomState(self.seed).permutation(len(indices))]
        indices = indices[self._span(len(indices))][: self.limit]
        chunks = source.gather(indices.data) if self.reorders else in_one_pass(source, indices)
        return chunks, len(indices)

    def _span(self, count: int) -> slice:
        start, stop = (
            bound and (int(Fraction(bound[:-1]) * count / 100) if "%" in bound else int(bound))
            for bound in self.bounds
        )
        if stop and stop > count:
            log.warning("--range ends at %d, but there are only %d records.", stop, count)
        return slice(start, stop)

    def _with_labels(self, source: Source, relabelling: Relabelling | None) -> Array:
        labels, name = array("i"), "--labels" if self.wanted else "--relabel"
        for chunk in source.scan(self.progress):
            for row, label in enumerate(chunk.each(chunk.codec.label)):
                if isinstance(label, FormatError):
                    raise FormatError(f"{chunk.where(row)}: {label}, so {name} cannot select it.")
                labels.append(label)
        if unseen := self.wanted.difference(labels):
            hint = (
                " It does not look at boxes: --relabel drops those." if set(labels) == {-1} else ""
            )
            raise FormatError(
                f"No record has the label {first_few(sorted(unseen))} of --labels.{hint}"
            )
        kept = self.wanted or set(labels)
        if relabelling:
            relabelling.seen.update(labels)
            kept = kept - relabelling.dropped
        return np.flatnonzero(np.isin(labels, list(kept)))


def _by_key_numbers(source: Source) -> Array:
    order = array("q")
    for part in source.parts if isinstance(source, Joined) else [source]:
        keys = [numeric_order(bytes(key)) for chunk in part.chunks() for key in chunk.keys]
        start = len(order)
        order.extend(start + index for index in sorted(range(len(keys)), key=keys.__getitem__))
    return np.array(order)


def in_one_pass(source: Source, ascending: Array) -> Iterator[Chunk]:
    start = 0
    for chunk in source.chunks():
        first, last = ascending.searchsorted([start, start + len(chunk)])
        if first == len(ascending):
            return
        if first < last:
            yield chunk.select((ascending[first:last] - start).tolist())
        start += len(chunk)
