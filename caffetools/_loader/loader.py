"""Batches in order, prefetched on all cores."""

import contextlib
import math
from collections.abc import Generator

import numpy as np

from caffetools._formats.source import Reading, Source
from caffetools._loader.blocks import Block, transformed_blocks
from caffetools._loader.dataset import Transform, check_transform, open_resized
from caffetools._loader.memory import ArrayPool
from caffetools._options import check_whole
from caffetools._parallel import resolve_jobs
from caffetools._transforms.recipe import Recipe, Stream, check_seed
from caffetools._types import Array, StrPath

_FOR_ORDER, _FOR_TRANSFORM = range(2)


class Loader:
    """Yields `(data, labels)` for one epoch each time that it is iterated.

    `source`, `transform` and the arguments for image files are as in Dataset. The last batch may
    be short. `seed` fixes the order, and the randomness of a transform that has no seed itself.
    Part `part_index` of `num_parts` is a contiguous run of records, shuffled within itself.
    """

    def __init__(
        self,
        source: StrPath | Source,
        *,
        batch_size: int = 1,
        transform: Transform | None = None,
        shuffle: bool = False,
        seed: int | None = None,
        part_index: int = 0,
        num_parts: int = 1,
        jobs: int | None = None,
        root: StrPath | None = None,
        labels_file: StrPath | None = None,
        list_encoding: str | None = None,
        resize_height: int = 0,
        resize_width: int = 0,
    ) -> None:
        check_whole("batch_size", batch_size, 1)
        check_whole("num_parts", num_parts, 1)
        check_whole("part_index", part_index, 0, num_parts - 1)
        check_seed(seed)
        check_transform(transform)
        self._jobs = resolve_jobs(jobs)
        if not isinstance(source, Source):
            reading = Reading(root=root, labels_file=labels_file, list_encoding=list_encoding)
            source = open_resized(source, reading, resize_height, resize_width)
        self._source = source
        self._batch_size = int(batch_size)
        self._transform = transform
        self._shuffle = shuffle
        self._seed = seed
        self._part_index = part_index
        self._part = range(*(len(source) * (part_index + end) // num_parts for end in (0, 1)))
        self._pool = ArrayPool()
        self._epoch = 0
        self._unbroken_stream: Stream | None = None

    def __len__(self) -> int:
        """The number of batches in an epoch."""
        return math.ceil(len(self._part) / self._batch_size)

    def __iter__(self) -> Generator[tuple[Array, Array]]:
        with contextlib.closing(self._blocks()) as blocks:
            for block in blocks:
                for start in range(0, len(block), self._batch_size):
                    stop = start + self._batch_size
                    yield block.batch(start, stop), block.labels[start:stop]

    def _blocks(self, copies: int = 1) -> Generator[Block]:
        """One epoch, with each record `copies` times in a row."""
        epoch, self._epoch = self._epoch, self._epoch + 1
        indices = np.arange(self._part.start, self._part.stop)
        if self._shuffle:
            self._derived_stream(self._seed, _FOR_ORDER, epoch).shuffle(indices)
            self._source.prepare_random_access()
        # One sequence runs through all epochs, as in Caffe. An abandoned epoch has drawn ahead by
        # an amount that depends on `jobs`, so the next one starts a new sequence.
        stream, self._unbroken_stream = self._unbroken_stream or self._new_stream(epoch), None
        yield from transformed_blocks(
            self._source,
            indices.repeat(copies) if copies > 1 else indices,
            self._transform,
            stream,
            self._pool,
            batch_size=self._batch_size,
            jobs=self._jobs,
            in_order=not self._shuffle and copies == 1,
        )
        self._unbroken_stream = stream

    def _new_stream(self, epoch: int) -> Stream:
        if not isinstance(self._transform, Recipe):
            return Stream(0)  # nothing draws from it
        seed = self._seed if self._transform._seed is None else self._transform._seed
        if epoch == self._part_index == 0:
            return self._transform._new_stream(seed)
        return self._derived_stream(seed, _FOR_TRANSFORM, epoch)

    def _derived_stream(self, seed: int | None, purpose: int, epoch: int) -> Stream:
        return Stream(None if seed is None else [seed, purpose, epoch, self._part_index])
