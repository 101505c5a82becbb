"""Dealing groups of records out to parts, so that each class gets its share of each.

Groups go first, each to the part that needs it most. Single records then fill every class up
exactly. Where a class is still off, parts trade groups for as long as that helps.
"""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from caffetools._base.shuffling import shuffled_indices
from caffetools._base.types import Array
from caffetools._jobs.split.ledger import Holding, Ledger
from caffetools._jobs.split.strata import Strata

UNPLACED, LEFT_OUT = -1, -2  # in place of a part's number

_MOST_WEIGHINGS = 1_000_000  # of a class in a trade; a count, since a time would not repeat
_MOST_LOOKED_AT = 300  # groups of a part, for one trade
_MOST_OFFERS = 60
_AT_ONCE = 50_000


def deal(strata: Strata, groups: Array, placed: Array, shares: Sequence[float], seed: int) -> Array:
    """The part of each record. Those that are `placed` keep theirs, and count towards it.

    Unplaced records with the same number in `groups` stay together.
    """
    is_free = placed == UNPLACED
    if not is_free.any():
        return placed
    numbers, group_of_free = np.unique(groups[is_free], return_inverse=True)
    shuffled = shuffled_indices(len(numbers), seed).astype(np.int32)
    group_of = np.full(len(placed), UNPLACED, np.int32)
    group_of[is_free] = shuffled[group_of_free]
    del numbers, group_of_free, shuffled

    counts = placed[strata.records] != LEFT_OUT
    totals = np.bincount(strata.classes[counts], minlength=len(strata.labels))
    ledger = Ledger(strata.table(placed, len(shares)), totals, shares, reach_all=strata.overlap)
    holdings = _Holdings(strata, group_of)
    parts = np.full(len(holdings), UNPLACED, np.int16)
    _deal_groups(holdings, totals, ledger, parts, rarest_first=strata.overlap)
    _deal_single_records(holdings, ledger, parts)
    _Trading(holdings, ledger, parts).run(np.argsort(totals, kind="stable").tolist())
    return np.where(is_free, parts[group_of], placed)


class _Holdings:
    """What each group holds, packed: group i has the entries from `starts[i]` to the next."""

    def __init__(self, strata: Strata, group_of: Array) -> None:
        owners, width = group_of[strata.records], len(strata.labels)
        is_free = owners != UNPLACED
        codes = owners[is_free].astype(np.int64) * width + strata.classes[is_free]
        codes, counts = np.unique(codes, return_counts=True)
        self.counts = counts.astype(np.int32)
        self.groups = (codes // width).astype(np.int32)
        self.classes = (codes % width).astype(np.int32)
        self.starts = np.searchsorted(self.groups, np.arange(self.groups[-1] + 2, dtype=np.int32))

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, group: int) -> Holding:
        entries = slice(self.starts[group], self.starts[group + 1])
        classes, counts = self.classes[entries].tolist(), self.counts[entries].tolist()
        return tuple(zip(classes, counts, strict=True))

    def sizes(self) -> Array:
        sizes: Array = np.add.reduceat(self.counts, self.starts[:-1])
        return sizes


def _deal_groups(
    holdings: _Holdings, totals: Array, ledger: Ledger, parts: Array, *, rarest_first: bool
) -> None:
    """Deal the hardest groups first. Sizes count roughly, to leave room for chance."""
    sizes = holdings.sizes()
    keys = [-np.frexp(sizes)[1]]
    if rarest_first:
        keys.append(np.minimum.reduceat(totals[holdings.classes], holdings.starts[:-1]))
    order = np.lexsort(keys)
    order = order[sizes[order] > 1]
    for start in range(0, len(order), _AT_ONCE):
        for group in order[start : start + _AT_ONCE].tolist():
            holding = holdings[group]
            parts[group] = part = ledger.best_part(holding)
            ledger.add(part, holding)


def _deal_single_records(holdings: _Holdings, ledger: Ledger, parts: Array) -> None:
    singles = np.flatnonzero(parts == UNPLACED)
    classes = holdings.classes[holdings.starts[singles]]
    singles = singles[np.argsort(classes, kind="stable")]
    start = 0
    for label, count in enumerate(np.bincount(classes).tolist()):
        if count:
            shares = ledger.share_out(label, count)
            parts[singles[start : start + count]] = np.repeat(ledger.parts, shares)
            start += count


class _Offer(NamedTuple):
    groups: tuple[int, ...]
    holding: Counter[int]


class _Trading:
    def __init__(self, holdings: _Holdings, ledger: Ledger, parts: Array) -> None:
        self._holdings, self._ledger, self._parts = holdings, ledger, parts
        by_class = np.argsort(holdings.classes, kind="stable")
        ends = np.cumsum(np.bincount(holdings.classes, minlength=len(ledger.counts[0])))
        self._groups_with = np.split(holdings.groups[by_class], ends[:-1])
        self._weighings = 0

    def run(self, labels: Sequence[int]) -> None:
        has_traded = True
        while has_traded:
            has_traded = False
            for label in labels:
                if self._weighings > _MOST_WEIGHINGS:
                    return
                if not self._ledger.is_fair(label):
                    has_traded |= self._improve(label)

    def _improve(self, label: int) -> bool:
        """Make one trade from a part with more than its share to one with less, if any helps."""
        ledger = self._ledger
        ranked = sorted(ledger.parts, key=lambda part: -ledger.deviation(part, label))
        offers = {part: list(self._offers(label, part)) for part in ranked}
        pairs = sorted(
            itertools.combinations(ranked, 2),
            key=lambda pair: ledger.deviation(pair[1], label) - ledger.deviation(pair[0], label),
        )
        for giver, taker in pairs:
            if self._weighings > _MOST_WEIGHINGS:
                break
            if trade := self._best_trade(giver, offers[giver], taker, offers[taker]):
                self._move(trade[0], giver, taker)
                self._move(trade[1], taker, giver)
                return True
        return False

    def _best_trade(
        self, giver: int, given: list[_Offer], taker: int, returned: list[_Offer]
    ) -> tuple[_Offer, _Offer] | None:
        best, best_gain = None, 1e-7  # above rounding errors, or trades could go in a circle
        for out, back in itertools.product(given, returned):
            moved = out.holding.copy()
            moved.subtract(back.holding)
            self._weighings += len(moved)
            gain = self._ledger.gain(giver, taker, moved.items())
            if gain > best_gain:
                best, best_gain = (out, back), gain
        return best

    def _offers(self, label: int, part: int) -> Iterator[_Offer]:
        """Nothing, or one, two or three groups with the class. No two offers hold the same."""
        groups = self._groups_with[label]
        here = groups[self._parts[groups] == part][:_MOST_LOOKED_AT].tolist()
        alike: dict[Holding, list[int]] = {}
        for group in here:
            alike.setdefault(self._holdings[group], []).append(group)
        self._weighings += len(here)
        bundles = itertools.chain.from_iterable(
            itertools.combinations_with_replacement(alike, size) for size in range(4)
        )
        for bundle in itertools.islice(bundles, _MOST_OFFERS):
            wanted = Counter(bundle)
            chosen = [group for kind, count in wanted.items() for group in alike[kind][:count]]
            if len(chosen) == len(bundle):
                holding = sum((Counter(dict(kind)) for kind in bundle), Counter[int]())
                yield _Offer(tuple(chosen), holding)

    def _move(self, offer: _Offer, giver: int, taker: int) -> None:
        self._parts[list(offer.groups)] = taker
        self._ledger.add(giver, list(offer.holding.items()), times=-1)
        self._ledger.add(taker, list(offer.holding.items()))
