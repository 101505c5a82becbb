"""Checking an LMDB's pages before LMDB follows them: it has no checksums, and crashes on damage.

The unit is a twig: a lowest branch page with its leaves. Each is checked when it is first needed.
The check also tells where its records lie.
"""

import bisect
import mmap
import os
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from caffetools._base.spans import windows
from caffetools._base.types import Array
from caffetools.db._store import LMDB_MAGIC, Damage, Descriptor, KeyRange, Miscount

_BRANCH, _LEAF, _OVERFLOW = 1, 2, 4
_PAGE_KIND = 0x6F  # the other flags mean something only in a writer's memory
_ON_OVERFLOW, _SUB_DATABASE = 1, 2  # a leaf node's flags
_NODE_HEADER = 8
_DEEPEST = 32
_CLOSE = 4  # pages are mapped together if one in so many is wanted
_RECORDS_AT_ONCE, _MOST_AHEAD = 8192, 32
_MAP_FLAGS = mmap.MAP_SHARED | getattr(mmap, "MAP_POPULATE", 0)  # one call, not many faults
_ROOT = struct.Struct("=IHH24xQQ")
_COMMIT = struct.Struct("=QQ")


class SubDatabases(Exception):
    """Where records should be, the tree has the names of other trees."""


class Root(NamedTuple):
    page_size: int  # in the root of the free pages' tree alone
    flags: int
    depth: int
    entries: int
    page: int


class Meta(NamedTuple):
    header: int  # the length of a page's header: 16 in the 0.9 format, 24 in 1.0
    free: Root
    main: Root
    last_page: int
    transaction: int


def read_meta(file: Descriptor) -> Meta | None:
    """The newer of the two meta pages, or None if the file does not start as an LMDB does."""
    metas: list[Meta] = []
    for _ in range(2):
        page = os.pread(file.number, 160, metas[0].free.page_size if metas else 0)
        if len(page) < 160 or (header := page.find(LMDB_MAGIC)) not in (16, 24):
            return None
        free, main = (Root(*_ROOT.unpack_from(page, header + at)) for at in (24, 72))
        if free.page_size.bit_count() != 1 or not 512 <= free.page_size <= 1 << 16:
            return None
        metas.append(Meta(header, free, main, *_COMMIT.unpack_from(page, header + 120)))
    if metas[0].free.page_size != metas[1].free.page_size:
        return None
    return max(metas, key=lambda meta: meta.transaction)


class Twig(NamedTuple):
    low: bytes  # its keys are from this one
    high: bytes | None  # up to this
    records: int
    largest: int  # the length of its longest value


class _Nodes(NamedTuple):
    """The nodes of some pages, in order."""

    kind: int
    content: Array  # the pages' bytes
    page: Array  # each node's page number
    first: Array  # each page's first node
    key_at: Array
    key_size: Array
    size: Array  # a leaf's length of value, or the low part of a branch's child
    flags: Array  # or the high part of that child


class Tree:
    """`thorough` adds the first page of each large value, which costs a read for each."""

    def __init__(self, file: Descriptor, meta: Meta, root: Root, *, thorough: bool = False) -> None:
        self._file, self._header, self._root = file, meta.header, root
        self._thorough = thorough
        self._integer_keys = root is meta.free
        self._page_size = meta.free.page_size
        self._page_count = min(meta.last_page + 1, os.fstat(file.number).st_size // self._page_size)
        self._branches: dict[tuple[int, Any, Any], tuple[list[int], list[Any]]] = {}
        self._twigs: dict[bytes | None, Twig] = {}
        self.is_checked = False

    def twigs(self, start: bytes = b"") -> Iterator[Twig]:
        """Each from the one that `start` lies in, once it is checked."""
        key: bytes | None = start
        records, ahead = 0, 1
        while key is not None:
            yield (twig := self.twig(key, ahead=ahead))
            key, records = twig.high, records + twig.records
            ahead = _further(ahead, twig)
        if not start:
            self._check_count(records)

    def places(self, keys: KeyRange) -> Iterator[Array]:
        """Where each key and value starts and ends in the file, as 4×N, for a range's twigs."""
        key: bytes | None = keys[0]
        records, ahead = 0, 1
        while key is not None and (keys[1] is None or key < keys[1]):
            pages, bounds = self._descend(key, False, ahead)
            yield (found := self._check_twigs(pages, bounds))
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
        if not 0 < self._root.depth <= _DEEPEST or self._root.page >= self._page_count:
            return None
        places: list[tuple[int, Any, Any]] = [(self._root.page, b"", None)]
        for height in reversed(range(self._root.depth - 1)):
            branches = (self._branches.get(place) or self._branch(*place) for place in places)
            places = [p for pages, ends in branches for p in zip(pages, ends, ends[1:])]  # noqa: B905
            if len(places) >= (count if height else 4 * count):  # a few leaves part unevenly
                return [places[len(places) * run // count][1] for run in range(1, count)]
        return None

    def twig(self, key: bytes | None, *, before: bool = False, ahead: int = 1) -> Twig:
        """If it is still to be checked, so many are checked together, which costs less."""
        if not self._root.entries and self._root.page == 2**64 - 1:
            return Twig(b"", None, 0, 0)
        pages, bounds = self._descend(key, before, ahead)
        if bounds[0] not in self._twigs:
            self._check_twigs(pages, bounds)
        return self._twigs[bounds[0]]

    def _descend(self, key: bytes | None, before: bool, count: int) -> tuple[list[int], list[Any]]:
        """Up to so many twigs' pages from the one of `key` on, and the bounds around them."""
        if not 0 < self._root.depth <= _DEEPEST or self._root.page >= self._page_count:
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
        """Its children, and the bounds around them."""
        nodes = self._nodes(np.array([page]), _BRANCH)
        keys = zip(self._sorted_keys(nodes).tolist(), nodes.key_size[1:].tolist(), strict=True)
        inner = [key.ljust(size, b"\0") for key, size in keys]
        if inner[0] <= low or (high is not None and inner[-1] >= high):
            raise Damage(f"page {page:,} has keys out of order")
        self._branches[page, low, high] = self._children(nodes).tolist(), [low, *inner, high]
        return self._branches[page, low, high]

    def _check_twigs(self, pages: list[int], bounds: list[Any]) -> Array:
        """It returns their records' places."""
        leaves, lows, first_leaves = np.array(pages), np.array(bounds[:-1]), np.arange(len(pages))
        if self._root.depth > 1:
            branches = self._nodes(leaves, _BRANCH)
            leaves, inner = self._children(branches), self._sorted_keys(branches)
            inner = inner.astype(np.result_type(inner, lows))
            lows, first_leaves = (
                np.insert(inner, branches.first - first_leaves, lows),
                branches.first,
            )
        nodes = self._nodes(leaves, _LEAF)
        keys = self._sorted_keys(nodes)
        in_place = lows <= keys[nodes.first]
        in_place[:-1] &= keys[nodes.first[1:] - 1] <= lows[1:]
        in_place[-1] &= bounds[-1] is None or keys[-1] <= bounds[-1]
        _require(in_place, leaves, "has keys out of order")
        key_at = nodes.page * self._page_size + nodes.key_at % self._page_size
        value_at = key_at + self._padded(nodes.key_size)
        if len(large := np.flatnonzero(nodes.flags == _ON_OVERFLOW)):
            value_at[large] = self._overflow_pages(nodes, large) * self._page_size + self._header
        starts = nodes.first[first_leaves]
        counts, largest = np.diff(starts, append=len(keys)), np.maximum.reduceat(nodes.size, starts)
        for twig in map(Twig, bounds, bounds[1:], counts.tolist(), largest.tolist()):
            self._twigs[twig.low] = twig
        return np.array([key_at, key_at + nodes.key_size, value_at, value_at + nodes.size])

    def _children(self, branch: _Nodes) -> Array:
        children: Array = branch.size | branch.flags << 32
        _require(children < self._page_count, branch.page, "points past the end of the file")
        return children

    def _nodes(self, pages: Array, kind: int) -> _Nodes:
        header, page_size = self._header, self._page_size
        content, starts = self._read(pages, page_size)
        headers = windows(content, starts, header)
        fields = headers[:, -6:].view(np.uint16).astype(np.int64)
        base = 0 if header == 16 else header  # where offsets count from
        lower, upper = fields[:, 1] + base, fields[:, 2] + base
        counts = (lower - header) // 2
        fewest = 2 if kind == _BRANCH else 1
        sound = (counts >= fewest) & (lower <= upper) & (upper < page_size)
        _require(
            sound & self._are(headers, pages, kind), pages, "is not the page that it should be"
        )

        first = counts.cumsum() - counts
        words = content.view(np.uint16)
        row = np.repeat(np.arange(len(pages)), counts)
        start, page = starts[row], pages[row]
        at = words[(start + header) // 2 + np.arange(len(row)) - first[row]].astype(np.int64) + base
        sound = (at >= upper[row]) & (at <= page_size - _NODE_HEADER) & (at & 1 == 0)
        _require(sound, page, "points outside itself")

        word = (start + at) >> 1
        low, high, flags, key_size = (words[word + field].astype(np.int64) for field in range(4))
        size, length = low | high << 16, _NODE_HEADER + self._padded(key_size)
        if kind == _LEAF:
            _require((flags <= _SUB_DATABASE) & (key_size > 0), page, "has a broken record")
            length += np.where(flags == _ON_OVERFLOW, 8 if header == 16 else 24, size)
        length += length & 1
        _require(at + length <= page_size, page, "has a record that runs past its end")
        # LMDB leaves no gaps, so a wrong length shows in the sum.
        _require(np.add.reduceat(length, first) == page_size - upper, pages, "has a broken record")
        if kind == _LEAF and (flags == _SUB_DATABASE).any():
            raise SubDatabases
        return _Nodes(kind, content, page, first, start + at + _NODE_HEADER, key_size, size, flags)

    def _padded(self, key_size: Array) -> Array:
        return key_size if self._header == 16 else key_size + (key_size & 1)

    def _sorted_keys(self, nodes: _Nodes) -> Array:
        """As NumPy's strings, which lose their closing zeros. A branch's first key is unused."""
        used = np.ones(len(nodes.page), bool)
        used[nodes.first] = nodes.kind == _LEAF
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
            _require(ascending, nodes.page[used], "has keys out of order")
        return keys

    def _overflow_pages(self, nodes: _Nodes, large: Array) -> Array:
        pointers = nodes.key_at[large] + self._padded(nodes.key_size[large])
        pages = windows(nodes.content, pointers, 8).view(np.int64).ravel()
        counts = self._pages_for(nodes.size[large])
        inside = (pages >= 2) & (pages <= self._page_count - counts)
        _require(inside, nodes.page[large], "points past the end of the file")
        if self._thorough:
            self._check_headers(*self._read(pages, self._header), pages, counts)
            order = pages.argsort()
            apart = (pages + counts)[order][:-1] <= pages[order][1:]
            _require(apart, pages[order], "belongs to two records")
        return pages

    def check_values(self, file: memoryview, starts: Array, ends: Array) -> None:
        """The first page of each large one of these values, which are about to be read anyway."""
        large = starts % self._page_size == self._header
        if not self._thorough and large.any():
            at, counts = starts[large] - self._header, self._pages_for((ends - starts)[large])
            self._check_headers(np.frombuffer(file, np.uint8), at, at // self._page_size, counts)

    def _pages_for(self, sizes: Array) -> Array:
        return np.asarray((sizes + self._header - 1) // self._page_size + 1)

    def _check_headers(self, content: Array, starts: Array, pages: Array, counts: Array) -> None:
        rows = windows(content, starts, self._header)
        stored = rows[:, -4:].view(np.uint32).ravel()
        fits = (counts <= stored) & (stored <= self._page_count - pages)
        sound = fits & self._are(rows, pages, _OVERFLOW)
        _require(sound, pages, "is not the page that it should be")

    def _are(self, rows: Array, pages: Array, kind: int) -> Array:
        numbers = rows[:, :8].view(np.int64).ravel()
        flags = rows[:, self._header - 6 : self._header - 4].view(np.uint16).ravel()
        return np.asarray((numbers == pages) & (flags & _PAGE_KIND == kind))

    def _read(self, pages: Array, width: int) -> tuple[Array, Array]:
        """Bytes, and where in them each page starts, of which `width` bytes are there."""
        size, first, descriptor = self._page_size, int(pages.min()), self._file.number
        span = int(pages.max()) + 1 - first
        if os.fstat(descriptor).st_size < (first + span) * size:
            raise Damage("it has shrunk since it was opened")
        if len(pages) > 1 and span <= _CLOSE * len(pages):
            skipped = first * size % mmap.ALLOCATIONGRANULARITY
            place = {"offset": first * size - skipped, "flags": _MAP_FLAGS, "prot": mmap.PROT_READ}
            mapped = mmap.mmap(descriptor, skipped + span * size, **place)
            return np.frombuffer(mapped, np.uint8, offset=skipped), (pages - first) * size
        content = b"".join([os.pread(descriptor, width, at) for at in (pages * size).tolist()])
        return np.frombuffer(content, np.uint8), np.arange(len(pages)) * width


def _further(ahead: int, twig: Twig) -> int:
    """How many twigs to check together next. A short read should not pay for many."""
    return min(ahead + 1, _RECORDS_AT_ONCE // (twig.records + 1) + 1, _MOST_AHEAD)


def _require(sound: Array, pages: Array, otherwise: str) -> None:
    if not sound.all():
        raise Damage(f"page {int(pages[sound.argmin()]):,} {otherwise}")
