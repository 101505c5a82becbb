"""Batches in order, prefetched on all cores."""

import contextlib
import math
from collections.abc import Generator

from caffetools._base.options import check_whole
from caffetools._base.parallel import resolve_jobs
from caffetools._base.types import Array, StrPath
from caffetools._base.wording import log
from caffetools._formats.reading import Reading
from caffetools._formats.source import Source
from caffetools._loader.array_pool import ArrayPool
from caffetools._loader.blocks import Block
from caffetools._loader.filling import transformed_blocks
from caffetools._loader.opening import open_resized
from caffetools._loader.order import Order
from caffetools._loader.preparation import Preparation, Transform
from caffetools._loader.randomness import EpochStreams
from caffetools._loader.targets import read_labels
from caffetools._transforms.recipe import check_seed, check_switches
from caffetools.errors import OptionError


class Loader:
    """Yields `(data, labels)` for one epoch each time that it is iterated.

    `source`, `transform` and the arguments from `label_db` on are as in Dataset. The last batch may
    be short, unless `drop_last`. `seed` fixes the order, and the randomness of a transform that has
    no seed itself. Part `part_index` of `num_parts` is a contiguous run of records, shuffled within
    itself; with `even_parts` it is an equal share of the whole epoch. `balanced` draws each class
    equally often.
    """

    def __init__(
        self,
        source: StrPath | Source,
        *,
        batch_size: int = 1,
        transform: Transform | None = None,
        shuffle: bool = False,
        balanced: bool = False,
        drop_last: bool = False,
        seed: int | None = None,
        part_index: int = 0,
        num_parts: int = 1,
        even_parts: bool = False,
        jobs: int | None = None,
        label_db: StrPath | None = None,
        as_uint8: bool = False,
        force_color: bool = False,
        force_gray: bool = False,
        split: str | None = None,
        root: StrPath | None = None,
        labels_file: StrPath | None = None,
        list_encoding: str | None = None,
        image_column: str | None = None,
        label_column: str | None = None,
        channels_last: bool = False,
        path_suffix: str | None = None,
        stack: bool = False,
        resize_height: int = 0,
        resize_width: int = 0,
    ) -> None:
        check_whole("batch_size", batch_size, 1)
        check_whole("num_parts", num_parts, 1)
        check_whole("part_index", part_index, 0, num_parts - 1)
        check_seed(seed)
        check_switches(
            shuffle=shuffle, balanced=balanced, drop_last=drop_last, even_parts=even_parts
        )
        if seed is None and num_parts > 1 and (balanced or (even_parts and shuffle)):
            raise OptionError(
                "Shuffling several parts needs a seed, the same for each, or they would overlap."
            )
        if jobs is not None:
            check_whole("jobs", jobs, 1)
        self._jobs = resolve_jobs(jobs)
        self._preparation = Preparation(
            transform, force_color=force_color, force_gray=force_gray, as_uint8=as_uint8
        )
        if not isinstance(source, Source):
            reading = Reading(
                split=split,
                root=root,
                labels_file=labels_file,
                list_encoding=list_encoding,
                image_column=image_column,
                label_column=label_column,
                channels_last=channels_last,
                path_suffix=path_suffix,
                stack=stack,
            )
            source = open_resized(source, reading, resize_height, resize_width)
        self._preparation.open(source, label_db)
        self._source = source
        self._batch_size = int(batch_size)
        self._order = Order(
            total=len(source),
            batch_size=self._batch_size,
            drop_last=drop_last,
            shuffle=shuffle,
            seed=seed,
            part_index=int(part_index),
            num_parts=int(num_parts),
            even_parts=even_parts,
            labels=_labels_to_balance(source) if balanced else None,
        )
        if drop_last and len(source) and not len(self):
            log.warning("%s: drop_last leaves no batch of %d records.", source.name, batch_size)
        self._streams = EpochStreams(self._preparation.recipe, seed, part_index, len(self._order))
        self._pool = ArrayPool()
        self._epoch = 0

    def __len__(self) -> int:
        """The number of batches in an epoch."""
        return math.ceil(len(self._order) / self._batch_size)

    def set_epoch(self, epoch: int) -> None:
        """Make the next epoch the one that follows `epoch` whole ones, as in an unbroken run."""
        check_whole("epoch", epoch, 0, 2**32 - 1)
        self._epoch = int(epoch)
        self._streams.seek(self._epoch)

    def __iter__(self) -> Generator[tuple[Array, Array]]:
        with contextlib.closing(self._blocks()) as blocks:
            for block in blocks:
                for start in range(0, len(block), self._batch_size):
                    stop = start + self._batch_size
                    yield block.batch(start, stop), block.batch_targets(start, stop)

    def _blocks(self, copies: int = 1) -> Generator[Block]:
        """One epoch, with each record `copies` times in a row."""
        epoch, self._epoch = self._epoch, self._epoch + 1
        indices = self._order.indices(epoch)
        if not self._order.is_one_run:
            self._source.prepare_random_access()
        stream = self._streams.begin(epoch)
        yield from transformed_blocks(
            self._preparation,
            indices.repeat(copies) if copies > 1 else indices,
            stream,
            self._pool,
            batch_size=self._batch_size,
            jobs=self._jobs,
            in_order=self._order.is_one_run and copies == 1,
        )
        self._streams.finish(epoch, stream)


def _labels_to_balance(source: Source) -> Array:
    labels = read_labels(source)
    if len(labels) and labels.min() == labels.max():
        log.warning("%s has only the label %d, so balanced just shuffles.", source.name, labels[0])
    return labels
