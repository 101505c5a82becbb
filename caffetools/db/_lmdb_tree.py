"""Checking an LMDB's pages before LMDB follows them: it has no checksums, and crashes on damage.

The unit is a twig: a lowest branch page with its leaves. Each is checked when it is first needed.
The check also tells where its records lie.
"""

import bisect
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from caffetools._base.spans import windows
from caffetools._base.types import Array
from caffetools.db._lmdb_pages import (
    BRANCH,
    LEAF,
    ON_OVERFLOW,
    Meta,
    Nodes,
    Pages,
    TreeRoot,
    require,
)
from caffetools.db._store import Damage, Descriptor, KeyRange, Miscount

_DEEPEST = 32
_RECORDS_AT_ONCE, _MOST_AHEAD = 8192, 32


class Twig(NamedTuple):
    low: bytes  # its keys are from this one
    high: bytes | None  # up to this
    records: int
    largest: int  # the length of its longest value


class Tree:
    """`thorough` adds the first page of each large value, which costs a read for each."""

    def __init__(
        self, file: Descriptor, meta: Meta, root: TreeRoot, *, thorough: bool = False
    ) -> None:
        self._pages, self._root, self._thorough = Pages(file, meta), root, thorough
        self._integer_keys = root is meta.free
        self._branches: dict[tuple[int, Any, Any], tuple[list[int], list[Any]]] = {}
        self._twigs: dict[bytes | None, Twig] = {}
        self.is_checked = False

    @property
    def _has_root(self) -> bool:
        return 0 < self._root.depth <= _DEEPEST and self._root.page < self._pages.count

    @property
    def _is_empty(self) -> bool:
        return not self._root.entries and self._root.page == 2**64 - 1

    def twigs(self, start: bytes = b"") -> Iterator[Twig]:
        """Each from the one that `start` lies in, once it is checked."""
        key: bytes | None = start
        records, ahead = 0, 1
        while key is not None:
            twig = self.twig(key, ahead=ahead)
            yield twig
            key, records = twig.high, records + twig.records
            ahead = _further(ahead, twig)
        if not start:
            self._check_count(records)

    def places(self, keys: KeyRange) -> Iterator[Array]:
        """Where each key and value starts and ends in the file, as 4×N, for a range's twigs."""
        key = None if self._is_empty else keys[0]
        records, ahead = 0, 1
        while key is not None and (keys[1] is None or key < keys[1]):
            pages, bounds = self._descend(key, False, ahead)
            found = self._check_twigs(pages, bounds)
            yield found
            key, records = bounds[-1], records + found.shape[1]
            ahead = _further(ahead, self._twigs[bounds[0]])
        if keys == (b"", None):
            self._check_count(records)

    def _check_count(self, records: int) -> None:
        if records != self._root.entries:
            raise Miscount(records, self._root.entries)
        self.is_checked = True

    def check(self) -> None:
        for _ in self.twigs():
            pass

    def check_around(self, key: bytes | None) -> None:
        """All that a cursor reaches within a step of `key`, or of the end."""
        twig = self.twig(key)
        if key is not None:
            self.twig(twig.low, before=True)
            self.twig(twig.high)

    def cuts(self, count: int) -> list[bytes] | None:
        """Keys that part it into so many like runs, from the branches alone. None if too few."""
        if not self._has_root:
            return None
        places: list[tuple[int, Any, Any]] = [(self._root.page, b"", None)]
        for height in reversed(range(self._root.depth - 1)):
            branches = (self._branches.get(place) or self._branch(*place) for place in places)
            places = [p for pages, ends in branches for p in zip(pages, ends, ends[1:])]  # noqa: B905
            if len(places) >= (count if height else 4 * count):  # a few leaves part unevenly
                return [places[len(places) * run // count][1] for run in range(1, count)]
        return None

    def twig(self, key: bytes | None, *, before: bool = False, ahead: int = 1) -> Twig:
        """The checked twig that holds `key`, the one that ends at it if `before`, or the last.

        If it is still to be checked, `ahead` twigs are checked together, which costs less.
        """
        if self._is_empty:
            return Twig(b"", None, 0, 0)
        pages, bounds = self._descend(key, before, ahead)
        if bounds[0] not in self._twigs:
            self._check_twigs(pages, bounds)
        return self._twigs[bounds[0]]

    def _descend(self, key: bytes | None, before: bool, count: int) -> tuple[list[int], list[Any]]:
        """Up to so many twigs' pages from the one of `key` on, and the bounds around them."""
        if not self._has_root:
            raise Damage("the root of its tree is lost")
        bounds: list[Any] = [b"", None]
        pages, index = [self._root.page], 0
        search = bisect.bisect_left if before else bisect.bisect_right
        for _ in range(self._root.depth - 2):
            place = pages[index], bounds[index], bounds[index + 1]
            pages, bounds = self._branches.get(place) or self._branch(*place)
            index = len(pages) - 1 if key is None else search(bounds, key, 1, len(pages)) - 1
        return pages[index : index + count], bounds[index : index + count + 1]

    def _branch(self, page: int, low: Any, high: Any) -> tuple[list[int], list[Any]]:
        """A branch page's children, and the keys that bound them."""
        nodes = self._pages.nodes(np.array([page]), BRANCH)
        keys = zip(self._sorted_keys(nodes).tolist(), nodes.key_size[1:].tolist(), strict=True)
        inner = [key.ljust(size, b"\0") for key, size in keys]
        if inner[0] <= low or (high is not None and inner[-1] >= high):
            raise Damage(f"page {page:,} has keys out of order")
        self._branches[page, low, high] = self._pages.children(nodes).tolist(), [low, *inner, high]
        return self._branches[page, low, high]

    def _check_twigs(self, pages: list[int], bounds: list[Any]) -> Array:
        """Check these twigs and note each as a Twig. The result is as for `places`."""
        leaves, lows, first_leaves = np.array(pages), np.array(bounds[:-1]), np.arange(len(pages))
        if self._root.depth > 1:
            branches = self._pages.nodes(leaves, BRANCH)
            leaves, inner = self._pages.children(branches), self._sorted_keys(branches)
            inner = inner.astype(np.result_type(inner, lows))
            lows, first_leaves = (
                np.insert(inner, branches.first - first_leaves, lows),
                branches.first,
            )
        nodes = self._pages.nodes(leaves, LEAF)
        keys = self._sorted_keys(nodes)
        in_place = lows <= keys[nodes.first]
        in_place[:-1] &= keys[nodes.first[1:] - 1] <= lows[1:]
        in_place[-1] &= bounds[-1] is None or keys[-1] <= bounds[-1]
        require(in_place, leaves, "has keys out of order")
        key_at = nodes.page * self._pages.size + nodes.key_at % self._pages.size
        value_at = key_at + self._pages.padded(nodes.key_size)
        large = np.flatnonzero(nodes.flags == ON_OVERFLOW)
        if len(large):
            first_pages = self._pages.overflow_pages(nodes, large, self._thorough)
            value_at[large] = first_pages * self._pages.size + self._pages.header
        starts = nodes.first[first_leaves]
        counts, largest = np.diff(starts, append=len(keys)), np.maximum.reduceat(nodes.size, starts)
        for twig in map(Twig, bounds, bounds[1:], counts.tolist(), largest.tolist()):
            self._twigs[twig.low] = twig
        return np.array([key_at, key_at + nodes.key_size, value_at, value_at + nodes.size])

    def _sorted_keys(self, nodes: Nodes) -> Array:
        """As NumPy's strings, which lose their closing zeros. A branch's first key is unused."""
        used = np.ones(len(nodes.page), bool)
        used[nodes.first] = nodes.kind == LEAF
        sizes = nodes.key_size[used]
        width = max(1, int(sizes.max()))
        characters = windows(nodes.content, nodes.key_at[used], width)
        if sizes.min() < width:
            characters *= np.tri(width + 1, width, -1, np.uint8)[sizes]
        if self._integer_keys:
            characters = characters[:, ::-1].copy()
        keys = characters.view(f"S{width}").ravel()
        ascending = keys[:-1] < keys[1:]
        if not ascending.all():
            ascending |= (keys[:-1] == keys[1:]) & (sizes[:-1] < sizes[1:])
            require(ascending, nodes.page[used], "has keys out of order")
        return keys

    def check_values(self, file: memoryview, starts: Array, ends: Array) -> None:
        """The first page of each large one of these values, unless that is checked already."""
        if not self._thorough:
            self._pages.check_values(file, starts, ends)


def _further(ahead: int, twig: Twig) -> int:
    """How many twigs to check together next. A short read should not pay for many."""
    return min(ahead + 1, _RECORDS_AT_ONCE // (twig.records + 1) + 1, _MOST_AHEAD)
