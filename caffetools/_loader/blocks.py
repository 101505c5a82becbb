"""Transforming records on threads, straight into the arrays that the consumer gets.

A block is a whole number of batches in one array. Small records share one task for several
batches, and large ones split a batch among several, so the work ahead is bounded in bytes.
"""

import dataclasses
import itertools
import math
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from caffetools._base.parallel import CHUNK_BYTES, map_ordered
from caffetools._base.types import Array, Batch
from caffetools._base.wording import two_shapes
from caffetools._formats.source import Source
from caffetools._loader.array_pool import ArrayPool
from caffetools._loader.preparation import Preparation
from caffetools._transforms.arrays import gather
from caffetools._transforms.recipe import Filler, Stream, draw_words
from caffetools.errors import FormatError
from caffetools.io._images.codecs import dense_planes

_STACKED_VALUES = 20_000  # up to this size, Python's cost for each record outweighs a copy
_TINY_RECORD_BYTES = 16 << 10  # up to this size, results are made as they are asked for
_TINY_JOBS = 2  # more would only wait for the consumer
_CACHED_BYTES = 1 << 20
_TINY_SPANS = 8  # in a task: each time that a thread takes the GIL back, the others may wait
_DECODES_A_TASK = 64  # the first image's size says little about the others'
_MOST_TASK_BYTES = 8 * CHUNK_BYTES


class _Misfit(NamedTuple):
    """A result that has no place in its block's array."""

    shape: tuple[int, ...]
    get: Callable[[], Array]


@dataclasses.dataclass
class Block:
    source: Source
    indices: Array
    labels: Array
    data: Array | None  # shaped after the first record's result; None for a user's function
    misfits: dict[int, _Misfit] = dataclasses.field(default_factory=dict)
    targets: dict[int, Array] = dataclasses.field(default_factory=dict)  # from a label_db, by row

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, row: int) -> Array:
        is_misfit = row in self.misfits
        return self.misfits[row].get() if self.data is None or is_misfit else self.data[row]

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


class _Task(NamedTuple):
    block: Block
    rows: slice
    words: Array


class _Stacked(NamedTuple):
    fill: Filler
    labels: Array
    extras: set[str]


class _Done(NamedTuple):
    task: _Task
    damages: dict[int, str]  # by index
    extras: set[str]  # what the records held besides


def transformed_blocks(
    preparation: Preparation,
    indices: Array,
    stream: Stream,
    pool: ArrayPool,
    *,
    batch_size: int,
    jobs: int,
    in_order: bool,
) -> Generator[Block]:
    if not len(indices):
        return
    work = _Work(preparation, int(indices[0]), in_order)
    if work.is_tiny:
        yield from work.tiny_blocks(indices, stream, pool, batch_size, jobs)
    else:
        jobs = work.useful_jobs(jobs)
        yield from work.blocks(work.tasks(indices, stream, pool, batch_size, jobs), jobs)


class _Work:
    def __init__(self, preparation: Preparation, first: int, in_order: bool) -> None:
        self._preparation, self._recipe = preparation, preparation.recipe
        self._source = source = preparation.source
        self._words_each = self._recipe._words_per_record if self._recipe else 0
        self._reading = source.in_order(first) if in_order else source
        try:
            planes, _, _, decoded, _, target = preparation.read(first, source.items([first])[0])
            self._shape, self._dtype = self._result_form(planes)
        except FormatError as error:
            raise source.located(error, first) from None
        self._input_shape = planes.shape
        self._has_data = preparation.function is None
        self._is_small = planes.size <= _STACKED_VALUES
        is_raw = planes.dtype == np.uint8 and not decoded
        self._stacks = is_raw and self._has_data and target is None
        self._record_bytes = 4 * math.prod(self._shape) + (0 if decoded else planes.nbytes) + 512
        if target is not None:
            self._record_bytes += target.nbytes
        self._span = max(1, CHUNK_BYTES // self._record_bytes)
        if self._stacks and not self._is_small and self._dtype == np.uint8:
            self._span *= 4  # plain copies, which are over before a task has paid for itself
        if decoded or not self._has_data:
            self._span = min(self._span, _DECODES_A_TASK)

        self.is_tiny = self._stacks and self._record_bytes <= _TINY_RECORD_BYTES

    def useful_jobs(self, jobs: int) -> int:
        return max(1, min(jobs, jobs * _MOST_TASK_BYTES // self._record_bytes))

    def _result_form(self, planes: Array) -> tuple[tuple[int, ...], np.dtype]:
        if self._recipe:
            return self._recipe._result_shape(planes.shape), self._recipe._dtype
        return planes.shape, planes.dtype

    def tasks(
        self, indices: Array, stream: Stream, pool: ArrayPool, batch_size: int, jobs: int
    ) -> Iterator[_Task]:
        block_size = batch_size * max(1, self._span // batch_size)
        for start in range(0, len(indices), block_size):
            part = indices[start : start + block_size]
            # Three tasks a job run ahead, so with no more pieces the next batch is always ready.
            span = math.ceil(len(part) / min(math.ceil(len(part) / self._span), 2 * jobs))
            block = self._new_block(part, pool)
            words = draw_words(stream, len(part), self._words_each)
            for row in range(0, len(part), span):
                yield _Task(block, slice(row, row + span), words[row : row + span])

    def _new_block(self, indices: Array, pool: ArrayPool) -> Block:
        data = pool.take((len(indices), *self._shape), self._dtype) if self._has_data else None
        return Block(self._source, indices, np.empty(len(indices), np.int64), data)

    def blocks(self, tasks: Iterable[_Task], jobs: int) -> Iterator[Block]:
        last_damaged = None
        with map_ordered(self._run, tasks, jobs=jobs) as results:
            for task, damages, extras in results:
                self._preparation.say_dropped(extras)
                for index, damage in damages.items():
                    if index != last_damaged:  # copies of a record may span tasks
                        self._preparation.say_damaged(index, damage)
                    last_damaged = index
                if task.rows.stop >= len(task.block):
                    yield task.block
                del task  # or a huge block would stay while the next is made

    def tiny_blocks(
        self, indices: Array, stream: Stream, pool: ArrayPool, batch_size: int, jobs: int
    ) -> Iterator[Block]:
        """Threads crop many records at once. The consumer makes floats of a cacheful at a time."""
        result_bytes = math.prod(self._shape) * self._dtype.itemsize
        block_size = batch_size * max(1, _CACHED_BYTES // result_bytes // batch_size)
        span = block_size * max(1, _TINY_SPANS * self._span // block_size)
        parts = (indices[start : start + span] for start in range(0, len(indices), span))
        tasks = ((part, draw_words(stream, len(part), self._words_each)) for part in parts)

        def crop(task: tuple[Array, Array]) -> tuple[Array, Array, _Stacked | None]:
            return *task, self._stacked(task[0].tolist(), task[1])

        with map_ordered(crop, tasks, jobs=min(jobs, _TINY_JOBS)) as results:
            for part, words, stacked in results:
                if not stacked:
                    block = self._new_block(part, pool)
                    yield from self.blocks([_Task(block, slice(0, len(part)), words)], 1)
                    continue
                self._preparation.say_dropped(stacked.extras)
                for row in range(0, len(part), block_size):
                    rows = slice(row, row + block_size)
                    data = np.empty((min(block_size, len(part) - row), *self._shape), self._dtype)
                    stacked.fill(rows, data)
                    yield Block(self._source, part[rows], stacked.labels[rows], data)

    def _run(self, task: _Task) -> _Done:
        block, rows, words = task
        indices = block.indices[rows].tolist()
        stacked = self._stacked(indices, words) if self._stacks else None
        if block.data is None or not stacked:
            return self._run_each(task, indices)
        block.labels[rows] = stacked.labels
        stacked.fill(slice(None), block.data[rows])
        return _Done(task, {}, stacked.extras)

    def _run_each(self, task: _Task, indices: list[int]) -> _Done:
        block, rows, words = task
        done, room, previous = _Done(task, {}, set()), _MOST_TASK_BYTES, None
        # Copies of a record are neighbours, and share a decode.
        items = iter(self._reading.items([index for index, _ in itertools.groupby(indices)]))
        for row, (index, drawn) in enumerate(zip(indices, words.tolist(), strict=True), rows.start):
            try:
                if index != previous:
                    read, previous = self._preparation.read(index, next(items)), index
                block.labels[row] = read.label
                room -= self._place(block, row, read.planes, drawn, room)
                if read.target is not None:
                    block.targets[row] = self._preparation.target(index, read, drawn)
            except FormatError as error:
                raise self._source.located(error, index) from None
            done.extras.update(read.extras)
            if read.damage:
                done.damages[index] = read.damage
        return done

    def _stacked(self, indices: list[int], words: Array) -> _Stacked | None:
        """These records at once, if they are raw bytes of the first record's shape."""
        items = self._reading.items(indices)
        if not (found := self._source.stack(items)):
            return None
        values = np.asarray(found[0]) if self._is_small else list(found[0])
        if (values[0].shape, values[0].dtype) != (self._input_shape, np.uint8):
            return None
        # In a database only plain Datums stack, so there is no need to look at each.
        extras = set() if self._source.holds_values else self._source.extras(items)
        return _Stacked(self._filler(values, words), np.array(found[1], np.int64), extras)

    def _filler(self, values: Batch, words: Array) -> Filler:
        if self._recipe:
            return self._recipe._for_stack(values, words)

        def fill(rows: slice, out: Array) -> None:
            if isinstance(values, list):
                gather(values[rows], out)
            else:
                out[...] = values[rows]

        return fill

    def _place(self, block: Block, row: int, planes: Array, words: list[int], room: int) -> int:
        """Put a result in the block, and return the bytes that it takes outside its array."""
        shape, dtype = self._result_form(planes)
        if block.data is not None and (shape, dtype) == (self._shape, self._dtype):
            if self._recipe:
                self._recipe._apply(planes, words, block.data[row])
            else:
                block.data[row] = dense_planes(planes)
            return 0
        if block.data is not None and math.prod(shape) * dtype.itemsize > room:
            # Far larger than the first record foretold, so the consumer makes it when it is due.
            index = int(block.indices[row])
            block.misfits[row] = _Misfit(shape, lambda: self._make_alone(index, words))
            return 0
        result = np.asarray(self._preparation.image(planes, words))
        block.misfits[row] = _Misfit(result.shape, lambda: result)
        return result.nbytes

    def _make_alone(self, index: int, words: list[int]) -> Array:
        read = self._preparation.read(index, self._source.items([index])[0])
        return np.asarray(self._preparation.image(read.planes, words))
