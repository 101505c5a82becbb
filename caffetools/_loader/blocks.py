"""Transforming records on threads, straight into the arrays that the consumer gets.

A block is a whole number of batches in one array. Small records share one task for several
batches, and large ones split a batch among several, so the work ahead is bounded in bytes.
"""

import dataclasses
import math
from collections.abc import Generator, Iterator
from typing import NamedTuple

import numpy as np

from caffetools._loader.dataset import Transform, apply_callable, colour_for, warn_of_damage
from caffetools._loader.sources import Source
from caffetools._parallel import CHUNK_BYTES, map_ordered
from caffetools._transforms.arrays import dense_planes
from caffetools._transforms.data_transformer import shape_remedy
from caffetools._transforms.recipe import Recipe, Stream, draw_words
from caffetools.errors import FormatError
from caffetools.io._wire import Array, shape_text

_STACKED_VALUES = 20_000  # up to this size, Python's cost for each record outweighs a copy
_DECODES_A_TASK = 64  # the first image's size says little about the others'


@dataclasses.dataclass
class Block:
    source: Source
    indices: Array
    labels: Array
    data: Array | None  # shaped after the first record's result; None for a user's function
    apart: dict[int, Array] = dataclasses.field(default_factory=dict)  # results not in `data`

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, row: int) -> Array:
        return self.apart[row] if self.data is None or row in self.apart else self.data[row]

    def batch(self, start: int, stop: int) -> Array:
        if self.data is not None and not self.apart:
            return self.data[start:stop]
        rows = range(start, min(stop, len(self)))
        for row in rows:
            self.require_shape(row, self[start].shape, self.indices[start])
        return np.stack([self[row] for row in rows])

    def require_shape(self, row: int, expected: tuple[int, ...], like: int) -> None:
        if (shape := self[row].shape) != expected:
            raise FormatError(
                f"{self.source.where(self.indices[row])} gives {shape_text(shape)}, but "
                f"{self.source.where(like)} gives {shape_text(expected)}, and one array holds "
                f"one shape. {shape_remedy(shape, expected)}."
            )


class _Task(NamedTuple):
    block: Block
    rows: slice
    words: Array


def transformed_blocks(
    source: Source,
    indices: Array,
    transform: Transform | None,
    stream: Stream,
    *,
    batch_size: int,
    jobs: int | None,
) -> Generator[Block]:
    if not len(indices):
        return
    work = _Work(source, transform, int(indices[0]))
    with map_ordered(work.run, work.tasks(indices, stream, batch_size), jobs=jobs) as results:
        for task, damages in results:
            for index, damage in damages:
                warn_of_damage(source, index, damage)
            if task.rows.stop >= len(task.block):
                yield task.block


class _Work:
    def __init__(self, source: Source, transform: Transform | None, first: int) -> None:
        self._source = source
        self._transform = transform
        self._recipe = transform if isinstance(transform, Recipe) else None
        try:
            planes, _, _, decoded = next(source.samples([first], colour_for(transform)))
            self._shape = self._recipe._result_shape(planes.shape) if self._recipe else planes.shape
        except FormatError as error:
            raise source.located(error, first) from None
        self._input_shape = planes.shape
        self._dtype = np.dtype(np.float32) if self._recipe else planes.dtype
        self._has_data = transform is None or self._recipe is not None
        is_small = planes.size <= _STACKED_VALUES and planes.dtype == np.uint8
        self._stacks = is_small and self._has_data and not decoded
        record_bytes = 4 * math.prod(self._shape) + (0 if decoded else planes.nbytes) + 512
        self._span = max(1, CHUNK_BYTES // record_bytes)
        if decoded or not self._has_data:
            self._span = min(self._span, _DECODES_A_TASK)

    def tasks(self, indices: Array, stream: Stream, batch_size: int) -> Iterator[_Task]:
        block_size = batch_size * max(1, self._span // batch_size)
        words_each = self._recipe._words_per_record if self._recipe else 0
        for start in range(0, len(indices), block_size):
            part = indices[start : start + block_size]
            data = np.empty((len(part), *self._shape), self._dtype) if self._has_data else None
            block = Block(self._source, part, np.empty(len(part), np.int64), data)
            words = draw_words(stream, len(part), words_each)
            span = math.ceil(len(part) / math.ceil(len(part) / self._span))
            for row in range(0, len(part), span):
                yield _Task(block, slice(row, row + span), words[row : row + span])

    def run(self, task: _Task) -> tuple[_Task, list[tuple[int, str]]]:
        block, rows, words = task
        indices = block.indices[rows].tolist()
        if self._stacks and self._run_stacked(task, indices):
            return task, []
        damages = []
        samples = self._source.samples(indices, colour_for(self._transform))
        for row, (index, drawn) in enumerate(zip(indices, words.tolist(), strict=True), rows.start):
            try:
                planes, block.labels[row], damage, _ = next(samples)
                self._place(block, row, planes, drawn)
            except FormatError as error:
                raise self._source.located(error, index) from None
            if damage:
                damages.append((index, damage))
        return task, damages

    def _run_stacked(self, task: _Task, indices: list[int]) -> bool:
        block, rows, words = task
        stacked = self._source.stack(indices)
        if block.data is None or not stacked or stacked[0].shape[1:] != self._input_shape:
            return False
        stack, block.labels[rows] = stacked
        if self._recipe:
            self._recipe._apply_stack(stack, words, block.data[rows])
        else:
            block.data[rows] = stack
        return True

    def _place(self, block: Block, row: int, planes: Array, words: list[int]) -> None:
        if isinstance(self._transform, Recipe):
            if (
                block.data is not None
                and self._transform._result_shape(planes.shape) == self._shape
            ):
                self._transform._apply(planes, words, block.data[row])
            else:
                block.apart[row] = self._transform._run(planes, words)
        elif block.data is not None and (planes.shape, planes.dtype) == (self._shape, self._dtype):
            block.data[row] = dense_planes(planes)
        else:
            block.apart[row] = np.asarray(apply_callable(self._transform, planes))
