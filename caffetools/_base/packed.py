"""Collections of millions of items that are small, and not copied by a fork's reads."""

import bisect
from array import array
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike


class PackedBytes:
    """A list of short byte strings in two buffers."""

    def __init__(self) -> None:
        self.content = bytearray()
        self.offsets = array("Q", [0])

    def append(self, item: bytes) -> None:
        self.content += item
        self.offsets.append(len(self.content))

    def extend_from(self, other: "PackedBytes", rows: range) -> None:
        """Append a run of another's items, at once."""
        start, end = other.offsets[rows.start], other.offsets[rows.stop]
        shift = len(self.content) - start
        self.content += memoryview(other.content)[start:end]
        self.offsets.extend(map(shift.__add__, other.offsets[rows.start + 1 : rows.stop + 1]))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> bytes:
        return bytes(self.content[self.offsets[index] : self.offsets[index + 1]])

    def __iter__(self) -> Iterator[bytes]:
        return map(self.__getitem__, range(len(self)))


class HashIndex:
    """Finds rows by a hash that each has."""

    def __init__(self, hashes: ArrayLike) -> None:
        values = np.asarray(hashes)
        order = np.argsort(values, kind="stable")
        self._hashes, self._rows = values[order].data, order.astype(np.uint32).data

    def rows(self, wanted: int) -> Iterator[int]:
        """The rows with this hash, the last first."""
        place = bisect.bisect_right(self._hashes, wanted)
        while (place := place - 1) >= 0 and self._hashes[place] == wanted:
            yield self._rows[place]
