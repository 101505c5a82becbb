"""Summing a source's images, on this machine or on a cluster."""

import contextlib
import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any, Self

from caffetools._analysis.pixel_sums import ChannelSums, PixelSums, add_to_both
from caffetools._base.parallel import map_ordered
from caffetools._base.types import Batch, Progress, Shape, no_progress
from caffetools._base.wording import log, shape_text
from caffetools._formats.access import require_all_read
from caffetools._formats.chunks import Chunk
from caffetools._formats.sink import ErrorLimit
from caffetools._formats.source import Source
from caffetools.errors import FormatError
from caffetools.io._image_files import nearest_on_disk
from caffetools.io._images.codecs import Colour, dense_planes

_PIECE_BYTES = 64 << 20
_MOST_PIECES = 1024
_FEWEST_ROWS = 32
_JOINED_SIZES = range(64 << 10, 1 << 20)


@dataclasses.dataclass(frozen=True)
class Summing:
    """How to sum a dataset, and its first record, which all others have to match."""

    first: str
    shape: Shape
    colour: Colour = "native"
    per_pixel: bool = True
    covariance: bool = False
    max_errors: int | None = 0
    counts_damage: bool = False  # towards max_errors, though a damaged image is summed as in Caffe


class Sums:
    def __init__(self, summing: Summing) -> None:
        self.pixels = PixelSums()
        self.channels = ChannelSums(summing.shape[0], covariance=summing.covariance)
        self.damaged: list[tuple[str, str]] = []  # a record's place, and the cause
        self.skipped: list[tuple[str, str]] = []

    def merge(self, other: Self) -> None:
        self.pixels.merge(other.pixels)
        self.channels.merge(other.channels)
        self.skipped += other.skipped


def sum_records(
    source: Source,
    summing: Summing,
    *,
    jobs: int | None,
    scheduler: str | None = None,
    progress: Progress = no_progress,
) -> Sums:
    total, errors = Sums(summing), ErrorLimit(summing.max_errors)
    work = functools.partial(_sum_piece, summing)
    with contextlib.ExitStack() as cleanup:
        if scheduler:
            from caffetools._pipeline.cluster import Cluster

            cluster = cleanup.enter_context(contextlib.closing(Cluster(scheduler)))
            tasks = list(map(source.portable, source.pieces(4 * cluster.threads())))
            names = source.storage.file_names or [source.name]  # a pattern of shards is no file
            an_input = nearest_on_disk(names[0]).absolute()
            parts = cluster.map(work, tasks, must_see=[an_input])
        else:
            pieces = source.pieces(_piece_count(source, summing))
            parts = cleanup.enter_context(
                map_ordered(lambda p: work((source, p)), pieces, jobs=jobs, fork=len(pieces) > 1)
            )
        for part in parts:
            for where, cause in part.damaged:
                if summing.counts_damage:
                    errors.add(where, cause, "Summed as Caffe would")
                else:
                    log.warning("%s: %s.", where, cause)
            for where, cause in part.skipped:
                errors.add(where, cause)
            before = total.channels.count
            total.merge(part)
            log_processed(before, total.channels.count, 10_000)
            progress(total.channels.count + len(total.skipped), source.free_size)
    require_all_read(source.name, source.free_size, total.channels.count + len(total.skipped))
    return total


def _piece_count(source: Source, summing: Summing) -> int:
    """The number of pieces to sum. --jobs has no say, so float sums always round alike."""
    count = source.free_size
    if not count:  # estimated, since counting would take a pass
        first_bytes = len(next(source.chunks()).items[0])
        count = source.storage.size_on_disk // max(first_bytes, 1)
    return min(count * (math.prod(summing.shape) + 512) // _PIECE_BYTES, _MOST_PIECES)


def _sum_piece(
    summing: Summing, task: tuple[Source, Any], progress: Progress = no_progress
) -> Sums:
    (source, piece), sums = task, Sums(summing)
    chunks = source.chunks(piece)
    is_large = source.storage.gives_views and math.prod(summing.shape) in _JOINED_SIZES
    for chunk in _joined(chunks) if is_large else chunks:
        for batch in _batches(summing, chunk, sums):
            if summing.per_pixel:
                add_to_both(batch, sums.pixels, sums.channels)
            else:
                sums.channels.add(batch, with_sums=True)
        if ErrorLimit(summing.max_errors).is_passed_by(len(sums.skipped)):
            break
        progress(sums.channels.count, None)
    return sums


def _joined(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """Large records in longer runs, over which the sums stay in the cache. They are only views."""
    for chunk in chunks:
        run = [chunk, *itertools.islice(chunks, _FEWEST_ROWS // len(chunk))]
        keys = [key for part in run for key in part.keys]
        yield Chunk(chunk.codec, keys, [item for part in run for item in part.items])


def _batches(summing: Summing, chunk: Chunk, sums: Sums) -> Iterator[Batch]:
    together = chunk.codec.stack(chunk.items)
    if together and together[0][0].shape == summing.shape:
        yield together[0]
        return
    for row, item in enumerate(chunk.items):
        try:
            planes, _, damage, _ = chunk.codec.sample(item, summing.colour)
        except FormatError as error:
            sums.skipped.append((chunk.where(row), str(error)))
            continue
        if damage:
            sums.damaged.append((chunk.where(row), damage))
        if planes.shape != summing.shape and (summing.per_pixel or len(planes) != summing.shape[0]):
            raise FormatError(_mixed_shapes(summing, chunk.where(row), planes.shape))
        yield [dense_planes(planes)]


def _mixed_shapes(summing: Summing, where: str, shape: Shape) -> str:
    remedy = (
        "Encoded records can be decoded alike with --force_color or --force_gray."
        if shape[0] != summing.shape[0]
        else "`copy --resize_height N --resize_width N` makes a dataset of one size, and "
        "--per_channel with no OUT gives the channel figures of this one."
    )
    return (
        f"There are mixed shapes: {where} is {shape_text(shape)}, but {summing.first} is "
        f"{shape_text(summing.shape)}. {remedy}"
    )


def log_processed(before: int, now: int, step: int, *, final: bool = False) -> None:
    """Caffe's progress lines: one for each `step` records, and one for the rest at the end."""
    if not final:
        for count in range(before // step * step + step, now + 1, step):
            log.info("Processed %d files.", count)
    elif now % step:
        log.info("Processed %d files.", now)
