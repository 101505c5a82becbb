"""The lines of the lists: which entry goes where, and in what order."""

import hashlib
import os
from array import array
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from caffetools._base.packed import PackedBytes
from caffetools._base.wording import log
from caffetools._formats.lists.image_list import ImageList
from caffetools._formats.lists.writing import list_line


class Lines:
    """A line for each entry. Their order is the same everywhere, and new photos do not stir it."""

    def __init__(self, entries: ImageList, seed: int) -> None:
        self._entries, self._seed = entries, seed
        self._lines = PackedBytes()
        self.unlisted: set[int] = set()
        for row, path in enumerate(entries.paths):
            label = os.fsdecode(entries.annotations[row]) if entries.annotations else None
            line = list_line(path, label or entries.labels[row], entries.root)
            self._lines.append(line or b"")
            if not line:
                log.warning("Left out %s: a list cannot hold this name.", os.fsdecode(path))
                self.unlisted.add(row)

    def listed(self, rows: Iterable[int]) -> "array[int]":
        return array("I", (row for row in rows if row not in self.unlisted))

    def divide(self, rows: Sequence[int], val_fraction: float) -> dict[str, Sequence[int]]:
        """Each class gives its share to `val`."""
        classes: dict[int, array[int]] = {}
        for row in self._ranked(b"split", rows, self._entries.paths):
            classes.setdefault(self._entries.labels[row], array("I")).append(row)
        train, val = array("I"), array("I")
        for own in classes.values():
            held_out = _val_count(len(own), val_fraction)
            val += own[:held_out]
            train += own[held_out:]
        return {"train": train, "val": val}

    def mixed(self, rows: Sequence[int]) -> Sequence[int]:
        """Caffe trains in the order of the list, so the classes are mixed here."""
        return self._ranked(b"order", rows, self._lines)

    def by_path(self, rows: Sequence[int]) -> Sequence[int]:
        return sorted(rows, key=self._entries.paths.__getitem__)

    def text(self, rows: Iterable[int]) -> Iterator[bytes]:
        return map(self._lines.__getitem__, rows)

    def _ranked(self, purpose: bytes, rows: Sequence[int], texts: PackedBytes) -> Sequence[int]:
        start, ranks = b"%b %d " % (purpose, self._seed), bytearray()
        for row in rows:
            ranks += hashlib.blake2b(start + texts[row], digest_size=8).digest()
        order = np.argsort(np.frombuffer(ranks, ">u8"), kind="stable")
        return array("I", np.asarray(rows, np.uint32)[order].tobytes())


def _val_count(size: int, fraction: float) -> int:
    """The nearest whole number that leaves neither list without the class."""
    if fraction in (0, 1):
        return int(size * fraction)
    return max(0, min(max(1, int(size * fraction + 0.5)), size - 1))
