"""Which records a Loader's part reads in an epoch, and in what order."""

import dataclasses
import math

import numpy as np

from caffetools._base.types import Array
from caffetools._transforms.recipe import Stream

_FOR_ORDER = 0


@dataclasses.dataclass(frozen=True, kw_only=True)
class Order:
    total: int
    batch_size: int
    drop_last: bool
    shuffle: bool
    seed: int | None
    part_index: int
    num_parts: int
    even_parts: bool
    labels: Array | None  # each record's, if the classes are to be balanced

    def __len__(self) -> int:
        """The number of records that this part reads in an epoch."""
        if not self._is_dealt:
            count = len(self._run)
        elif self.drop_last:
            count = self.total // self.num_parts
        else:
            count = math.ceil(self.total / self.num_parts)
        return count - count % self.batch_size if self.drop_last else count

    @property
    def is_one_run(self) -> bool:
        """Whether it reads neighbours, in their stored order."""
        is_strided = self.even_parts and self.num_parts > 1
        return not self.shuffle and self.labels is None and not is_strided

    @property
    def _is_dealt(self) -> bool:
        return self.even_parts or self.labels is not None

    @property
    def _run(self) -> range:
        return range(*(self.total * (self.part_index + end) // self.num_parts for end in (0, 1)))

    def indices(self, epoch: int) -> Array:
        count = len(self)
        # Parts that are dealt from one order must all draw the same one.
        key = [_FOR_ORDER, epoch, 0 if self._is_dealt else self.part_index]
        stream = Stream(None if self.seed is None else [self.seed, *key])
        if self.labels is not None and count:
            drawn = _balanced(self.labels, count * self.num_parts, stream)
            return drawn[self.part_index * count :][:count]
        run = range(self.total) if self.even_parts else self._run
        indices = np.arange(run.start, run.stop)
        if self.shuffle:
            stream.shuffle(indices)
        if self.even_parts:  # the first few come again, if that evens out the parts
            return np.resize(indices, count * self.num_parts)[self.part_index :: self.num_parts]
        return indices[:count]


def _balanced(labels: Array, count: int, stream: Stream) -> Array:
    """Rounds of one record from each class. None repeats before its class is used up."""
    shuffled = stream.permutation(len(labels))
    by_class = shuffled[labels[shuffled].argsort(kind="stable")]
    _, starts, sizes = np.unique(labels[by_class], return_index=True, return_counts=True)
    rounds = np.arange(math.ceil(count / len(sizes)))[:, None]
    classes = stream.random_sample((len(rounds), len(sizes))).argsort(axis=1, kind="stable")
    drawn: Array = by_class[starts[classes] + rounds % sizes[classes]]
    return drawn.ravel()[:count]
