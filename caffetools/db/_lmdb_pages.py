"""An LMDB's pages, one kind at a time: reading them, and checking what each says about itself."""

import mmap
import os
import struct
from typing import NamedTuple

import numpy as np

from caffetools._base.spans import windows
from caffetools._base.types import Array
from caffetools.db._store import LMDB_MAGIC, Damage, Descriptor

BRANCH, LEAF, _OVERFLOW = 1, 2, 4
_PAGE_KIND = 0x6F  # the other flags mean something only in a writer's memory
ON_OVERFLOW, _SUB_DATABASE = 1, 2  # a leaf node's flags
_NODE_HEADER = 8
_META_BYTES = 160
_CLOSE = 4  # pages are mapped together if one in so many is wanted
_MAP_FLAGS = mmap.MAP_SHARED | getattr(mmap, "MAP_POPULATE", 0)  # one call, not many faults
_ROOT = struct.Struct("=IHH24xQQ")
_COMMIT = struct.Struct("=QQ")


class SubDatabases(Exception):
    """Where records should be, the tree has the names of other trees."""


class TreeRoot(NamedTuple):
    page_size: int  # in the root of the free pages' tree alone
    flags: int
    depth: int
    entries: int
    page: int


class Meta(NamedTuple):
    header: int  # the length of a page's header: 16 in the 0.9 format, 24 in 1.0
    free: TreeRoot
    main: TreeRoot
    last_page: int
    transaction: int


def read_meta(file: Descriptor) -> Meta | None:
    """The newer of the two meta pages, or None if the file does not start as an LMDB does."""
    first = _meta_at(file, 0)
    second = first and _meta_at(file, first.free.page_size)
    if not first or not second or first.free.page_size != second.free.page_size:
        return None
    return second if second.transaction > first.transaction else first


def _meta_at(file: Descriptor, offset: int) -> Meta | None:
    page = os.pread(file.number, _META_BYTES, offset)
    header = page.find(LMDB_MAGIC)
    if len(page) < _META_BYTES or header not in (16, 24):
        return None
    free, main = (TreeRoot(*_ROOT.unpack_from(page, header + at)) for at in (24, 72))
    if free.page_size.bit_count() != 1 or not 512 <= free.page_size <= 1 << 16:
        return None
    return Meta(header, free, main, *_COMMIT.unpack_from(page, header + 120))


class Nodes(NamedTuple):
    """The nodes of some pages, in order."""

    kind: int
    content: Array  # the pages' bytes
    page: Array  # each node's page number
    first: Array  # each page's first node
    key_at: Array
    key_size: Array
    size: Array  # a leaf's length of value, or the low part of a branch's child
    flags: Array  # or the high part of that child


class Pages:
    """Many pages are checked at once, with NumPy. Each method raises Damage for a bad one."""

    def __init__(self, file: Descriptor, meta: Meta) -> None:
        self._file, self.header, self.size = file, meta.header, meta.free.page_size
        self.count = min(meta.last_page + 1, os.fstat(file.number).st_size // self.size)

    def children(self, branch: Nodes) -> Array:
        children: Array = branch.size | branch.flags << 32
        require(children < self.count, branch.page, "points past the end of the file")
        return children

    def nodes(self, pages: Array, kind: int) -> Nodes:
        """A page has a header, the nodes' offsets up to `lower`, and the nodes from `upper` on."""
        header, page_size = self.header, self.size
        content, starts = self._read(pages, page_size)
        headers = windows(content, starts, header)
        fields = headers[:, -6:].view(np.uint16).astype(np.int64)
        base = 0 if header == 16 else header  # where offsets count from
        lower, upper = fields[:, 1] + base, fields[:, 2] + base
        counts = (lower - header) // 2
        fewest = 2 if kind == BRANCH else 1
        sound = (counts >= fewest) & (lower <= upper) & (upper < page_size)
        require(sound & self._are(headers, pages, kind), pages, "is not the page that it should be")

        first = counts.cumsum() - counts
        words = content.view(np.uint16)
        row = np.repeat(np.arange(len(pages)), counts)
        start, page = starts[row], pages[row]
        at = words[(start + header) // 2 + np.arange(len(row)) - first[row]].astype(np.int64) + base
        sound = (at >= upper[row]) & (at <= page_size - _NODE_HEADER) & (at & 1 == 0)
        require(sound, page, "points outside itself")

        word = (start + at) >> 1
        low, high, flags, key_size = (words[word + field].astype(np.int64) for field in range(4))
        size, length = low | high << 16, _NODE_HEADER + self.padded(key_size)
        if kind == LEAF:
            require((flags <= _SUB_DATABASE) & (key_size > 0), page, "has a broken record")
            length += np.where(flags == ON_OVERFLOW, 8 if header == 16 else 24, size)
        length += length & 1
        require(at + length <= page_size, page, "has a record that runs past its end")
        # LMDB leaves no gaps, so a wrong length shows in the sum.
        require(np.add.reduceat(length, first) == page_size - upper, pages, "has a broken record")
        if kind == LEAF and (flags == _SUB_DATABASE).any():
            raise SubDatabases
        return Nodes(kind, content, page, first, start + at + _NODE_HEADER, key_size, size, flags)

    def padded(self, key_size: Array) -> Array:
        return key_size if self.header == 16 else key_size + (key_size & 1)

    def overflow_pages(self, nodes: Nodes, large: Array, thorough: bool) -> Array:
        """The first page of each of these nodes' values. `thorough` reads and checks it too."""
        pointers = nodes.key_at[large] + self.padded(nodes.key_size[large])
        pages = windows(nodes.content, pointers, 8).view(np.int64).ravel()
        counts = self._pages_for(nodes.size[large])
        inside = (pages >= 2) & (pages <= self.count - counts)
        require(inside, nodes.page[large], "points past the end of the file")
        if thorough:
            self._check_headers(*self._read(pages, self.header), pages, counts)
            order = pages.argsort()
            apart = (pages + counts)[order][:-1] <= pages[order][1:]
            require(apart, pages[order], "belongs to two records")
        return pages

    def check_values(self, file: memoryview, starts: Array, ends: Array) -> None:
        """The first page of each large one of these values, which are about to be read anyway."""
        large = starts % self.size == self.header
        if large.any():
            at, counts = starts[large] - self.header, self._pages_for((ends - starts)[large])
            self._check_headers(np.frombuffer(file, np.uint8), at, at // self.size, counts)

    def _pages_for(self, sizes: Array) -> Array:
        return np.asarray((sizes + self.header - 1) // self.size + 1)

    def _check_headers(self, content: Array, starts: Array, pages: Array, counts: Array) -> None:
        rows = windows(content, starts, self.header)
        stored = rows[:, -4:].view(np.uint32).ravel()
        fits = (counts <= stored) & (stored <= self.count - pages)
        sound = fits & self._are(rows, pages, _OVERFLOW)
        require(sound, pages, "is not the page that it should be")

    def _are(self, rows: Array, pages: Array, kind: int) -> Array:
        """Whether each of these headers states its own page's number, and that kind."""
        numbers = rows[:, :8].view(np.int64).ravel()
        flags = rows[:, self.header - 6 : self.header - 4].view(np.uint16).ravel()
        return np.asarray((numbers == pages) & (flags & _PAGE_KIND == kind))

    def _read(self, pages: Array, width: int) -> tuple[Array, Array]:
        """Bytes, and where in them each page starts, of which `width` bytes are there."""
        size, first, descriptor = self.size, int(pages.min()), self._file.number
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


def require(sound: Array, pages: Array, otherwise: str) -> None:
    """Name the page of the first row that is not `sound`."""
    if not sound.all():
        raise Damage(f"page {int(pages[sound.argmin()]):,} {otherwise}")
