"""Transforming records on threads, straight into the blocks that the consumer gets.

Small records share one task for several batches, and large ones split a batch among several
tasks, so the work ahead is bounded in bytes. A record's `words` are the random numbers that its
transform uses. They are drawn here, in order, so that results do not depend on the threads.
"""

import contextlib
import itertools
import math
import threading
from collections.abc import Generator, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from caffetools._base.parallel import map_ordered
from caffetools._base.types import Array, Batch
from caffetools._formats.access import located
from caffetools._loader import planning
from caffetools._loader.array_pool import ArrayPool
from caffetools._loader.blocks import Block, Misfit
from caffetools._loader.preparation import Preparation
from caffetools._transforms.arrays import gather
from caffetools._transforms.recipe import Filler, Stream, draw_words
from caffetools.errors import FormatError
from caffetools.io._images.codecs import dense_planes

_TINY_JOBS = 2  # more would only wait for the consumer
_CACHED_BYTES = 1 << 20
_TINY_TASK_FACTOR = 8  # longer tasks, since the others may wait whenever a thread takes the GIL


class _Task(NamedTuple):
    """Some rows of a block, for one thread to fill."""

    block: Block
    rows: slice
    words: Array


class _Stacked(NamedTuple):
    """Raw records of one shape, and the function that writes their results into an array."""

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
    first = int(indices[0])
    plan = planning.plan_work(preparation, first)
    work = _Work(preparation, plan, first, in_order)
    if plan.is_tiny:
        yield from work.tiny_blocks(indices, stream, pool, batch_size, jobs)
    else:
        jobs = plan.useful_jobs(jobs)
        yield from work.blocks(work.tasks(indices, stream, pool, batch_size, jobs), jobs)


class _Work:
    def __init__(
        self, preparation: Preparation, plan: planning.Plan, first: int, in_order: bool
    ) -> None:
        self._preparation, self._recipe = preparation, preparation.recipe
        self._source = source = preparation.source
        self._words_each = self._recipe._words_per_record if self._recipe else 0
        self._reading = source.in_order(first) if in_order else source
        self._plan = plan
        # Threads that look up tiny stored values at once would pass the GIL on at each read.
        takes_turns = plan.is_tiny and source.codec.holds_values
        self._reading_turn = threading.Lock() if takes_turns else contextlib.nullcontext()

    def tasks(
        self, indices: Array, stream: Stream, pool: ArrayPool, batch_size: int, jobs: int
    ) -> Iterator[_Task]:
        block_size = batch_size * max(1, self._plan.task_records // batch_size)
        for start in range(0, len(indices), block_size):
            part = indices[start : start + block_size]
            # Three tasks a job run ahead, so with no more pieces the next batch is always ready.
            span = math.ceil(
                len(part) / min(math.ceil(len(part) / self._plan.task_records), 2 * jobs)
            )
            block = self._new_block(part, pool)
            words = draw_words(stream, len(part), self._words_each)
            for row in range(0, len(part), span):
                yield _Task(block, slice(row, row + span), words[row : row + span])

    def _new_block(self, indices: Array, pool: ArrayPool) -> Block:
        data = (
            pool.take((len(indices), *self._plan.result_shape), self._plan.result_type)
            if self._plan.has_array
            else None
        )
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
        result_bytes = math.prod(self._plan.result_shape) * self._plan.result_type.itemsize
        block_size = batch_size * max(1, _CACHED_BYTES // result_bytes // batch_size)
        span = block_size * max(1, _TINY_TASK_FACTOR * self._plan.task_records // block_size)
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
                    data = np.empty(
                        (min(block_size, len(part) - row), *self._plan.result_shape),
                        self._plan.result_type,
                    )
                    stacked.fill(rows, data)
                    yield Block(self._source, part[rows], stacked.labels[rows], data)

    def _run(self, task: _Task) -> _Done:
        block, rows, words = task
        indices = block.indices[rows].tolist()
        stacked = self._stacked(indices, words) if self._plan.can_stack else None
        if block.data is None or not stacked:
            return self._run_each(task, indices)
        block.labels[rows] = stacked.labels
        stacked.fill(slice(None), block.data[rows])
        return _Done(task, {}, stacked.extras)

    def _run_each(self, task: _Task, indices: list[int]) -> _Done:
        block, rows, words = task
        done, previous = _Done(task, {}, set()), None
        room = planning.MOST_TASK_BYTES  # for results that do not fit the block's array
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
                raise located(self._source, error, index) from None
            done.extras.update(read.extras)
            if read.damage:
                done.damages[index] = read.damage
        return done

    def _stacked(self, indices: list[int], words: Array) -> _Stacked | None:
        """These records at once, if they are raw bytes of the first record's shape."""
        with self._reading_turn:
            items = self._reading.items(indices)
        found = self._source.codec.stack(items)
        if not found:
            return None
        pixels, labels = found
        values = np.asarray(pixels) if self._plan.is_small else list(pixels)
        if (values[0].shape, values[0].dtype) != (self._plan.input_shape, np.uint8):
            return None
        # In a database only plain Datums stack, so there is no need to look at each.
        extras = set() if self._source.codec.holds_values else self._source.codec.extras(items)
        return _Stacked(self._filler(values, words), np.array(labels, np.int64), extras)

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
        shape, dtype = planning.result_form(self._preparation, planes)
        if block.data is not None and (shape, dtype) == (
            self._plan.result_shape,
            self._plan.result_type,
        ):
            if self._recipe:
                self._recipe._apply(planes, words, block.data[row])
            else:
                block.data[row] = dense_planes(planes)
            return 0
        if block.data is not None and math.prod(shape) * dtype.itemsize > room:
            # Far larger than the first record foretold, so the consumer makes it when it is due.
            index = int(block.indices[row])
            block.misfits[row] = Misfit(shape, lambda: self._make_alone(index, words))
            return 0
        result = np.asarray(self._preparation.image(planes, words))
        block.misfits[row] = Misfit(result.shape, lambda: result)
        return result.nbytes

    def _make_alone(self, index: int, words: list[int]) -> Array:
        read = self._preparation.read(index, self._source.items([index])[0])
        return np.asarray(self._preparation.image(read.planes, words))
