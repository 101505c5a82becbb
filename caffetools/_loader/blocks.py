"""A block: the results of a whole number of batches, in one array."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from caffetools._base.types import Array
from caffetools._base.wording import two_shapes
from caffetools._formats.source import Source
from caffetools.errors import FormatError


class Misfit(NamedTuple):
    """A result that has no place in its block's array."""

    shape: tuple[int, ...]
    get: Callable[[], Array]


@dataclasses.dataclass
class Block:
    source: Source
    indices: Array
    labels: Array
    data: Array | None  # shaped after the first record's result; None for a user's function
    misfits: dict[int, Misfit] = dataclasses.field(default_factory=dict)
    targets: dict[int, Array] = dataclasses.field(default_factory=dict)  # from a label_db, by row

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, row: int) -> Array:
        if self.data is None or row in self.misfits:
            return self.misfits[row].get()
        result: Array = self.data[row]
        return result

    def shape(self, row: int) -> tuple[int, ...]:
        return (self.misfits.get(row) or self[row]).shape

    def batch(self, start: int, stop: int) -> Array:
        if self.data is not None and not self.misfits:
            return self.data[start:stop]
        rows = range(start, min(stop, len(self)))
        self._check_shapes(rows, self.shape)
        return np.stack([self[row] for row in rows])

    def batch_targets(self, start: int, stop: int) -> Array:
        if not self.targets:
            return self.labels[start:stop]
        rows = range(start, min(stop, len(self)))
        self._check_shapes(rows, lambda row: self.targets[row].shape, ": its target")
        return np.stack([self.targets[row] for row in rows])

    def _check_shapes(
        self, rows: range, shape: Callable[[int], tuple[int, ...]], what: str = ""
    ) -> None:
        for row in rows:
            if shape(row) != shape(rows[0]):
                this, first = (self.source.where(self.indices[r]) + what for r in (row, rows[0]))
                raise FormatError(two_shapes(this, shape(row), first, shape(rows[0])))
