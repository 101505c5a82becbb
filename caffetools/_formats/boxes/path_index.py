"""Finding a path among others that may be spelled with more or fewer leading folders."""

import functools
import itertools
import posixpath
import zlib
from array import array
from collections.abc import Iterable, Iterator, Sequence

from caffetools._base.packed import HashIndex, PackedBytes


def spelling(path: bytes) -> bytes:
    """A path with forward slashes, and without `./`."""
    return posixpath.normpath(path.replace(b"\\", b"/"))


class PathIndex:
    """A look-up takes the same time however many paths share a file name."""

    def __init__(self, paths: Iterable[bytes]) -> None:
        self.paths = PackedBytes()
        for path in paths:
            self.paths.append(spelling(path))
        self._whole = HashIndex(array("I", map(zlib.crc32, self.paths)))

    def find(self, listed: bytes) -> list[int]:
        """The rows that `listed` may mean: none, the one, or two of several.

        The path itself wins, then the paths that end in it, then the longest that it ends in.
        """
        path = spelling(listed)
        return self.equal_to(path) or self._ending_in(path) or self._ended_by(path)

    def equal_to(self, path: bytes) -> list[int]:
        rows = self._whole.rows(zlib.crc32(path))
        return list(itertools.islice((row for row in rows if self.paths[row] == path), 2))

    def _ended_by(self, path: bytes) -> list[int]:
        return next(filter(None, map(self.equal_to, endings(path))), [])

    def _ending_in(self, path: bytes) -> list[int]:
        index, owners = self._by_ending
        rows = (owners[place] for place in index.rows(zlib.crc32(path)))
        matches = (row for row in rows if self.paths[row].endswith(b"/" + path))
        return list(itertools.islice(matches, 2))

    @functools.cached_property
    def _by_ending(self) -> tuple[HashIndex, Sequence[int]]:
        hashes, owners = array("I"), array("I")
        for row, path in enumerate(self.paths):
            for ending in endings(path):
                hashes.append(zlib.crc32(ending))
                owners.append(row)
        return HashIndex(hashes), owners

    def __reduce__(self) -> tuple[object, ...]:
        return PathIndex, (self.paths,)


def endings(path: bytes) -> Iterator[bytes]:
    """`b/c.jpg` and `c.jpg`, for `a/b/c.jpg`."""
    while b"/" in path:
        path = path.partition(b"/")[2]
        yield path
