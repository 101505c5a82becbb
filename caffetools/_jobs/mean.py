"""compute_image_mean: a database's mean image and channel statistics."""

import contextlib
import dataclasses
import functools
import logging
import math
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Self

from caffetools._jobs.sums import Batch, ChannelSums, PixelSums
from caffetools._parallel import Progress, map_ordered, no_progress
from caffetools._staging import refuse_overlap, staged_file
from caffetools.db import Reader
from caffetools.db._reader import ReaderViews
from caffetools.db._store import KeyRange
from caffetools.errors import DatabaseError, FormatError, OptionError
from caffetools.io._codec_log import capturing_codec_messages
from caffetools.io._images import Colour, record_planes
from caffetools.io._mean import mean_format, serialize_mean
from caffetools.io._wire import Array, Buffer, Shape, parse_record, shape_text, stack_raw, view_raw

_STACK_BELOW_BYTES = 32 << 10  # above this, copying records together costs more than it saves
_CHUNK_BYTES = 1 << 20  # it is read several times, so it should stay in the cache
_PIECE_BYTES = 64 << 20
_MOST_PIECES = 1024
_MAX_PCA_CHANNELS = 16
_CHANNEL_ORDERS = {1: "gray", 3: "BGR", 4: "BGRA"}

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Summing:
    """How to sum a database, and the first record, which all others have to match."""

    name: str
    first_key: bytes
    shape: Shape
    colour: Colour = "native"
    per_pixel: bool = True
    covariance: bool = False


class Sums:
    def __init__(self, summing: Summing) -> None:
        self.pixels = PixelSums()
        self.channels = ChannelSums(summing.shape[0], covariance=summing.covariance)
        self.warnings: list[str] = []

    def merge(self, other: Self) -> None:
        self.pixels.merge(other.pixels)
        self.channels.merge(other.channels)
        self.warnings += other.warnings


def compute_mean(
    database: str,
    output: str | None,
    *,
    backend: str | None = None,
    colour: Colour = "native",
    per_channel: bool = False,
    pca: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress = no_progress,
) -> dict[str, Any]:
    refuse_overlap([output], [database])
    with Reader(database, backend=backend) as reader, contextlib.ExitStack() as outputs:
        _log.info("Opened %s %s", reader.backend, database)
        key, planes = first_record(reader, colour)
        if pca and len(planes) > _MAX_PCA_CHANNELS:
            raise OptionError(f"--pca takes up to {_MAX_PCA_CHANNELS} channels, not {len(planes)}.")
        if output:
            file = outputs.enter_context(staged_file(output))
            serialize_mean(planes, mean_format(output))  # refuses early what no picture can hold
        per_pixel = bool(output) or not per_channel
        summing = Summing(database, key, planes.shape, colour, per_pixel, pca)
        _log.info("Starting iteration")
        sums = sum_records(reader, summing, jobs=jobs, scheduler=scheduler, progress=progress)
        for warning in sums.warnings:
            _log.warning("%s", warning)
        log_processed(0, sums.channels.count, 10_000, final=True)
        report = _report(sums, summing)
        if output:
            _log.info("Write to %s", output)
            file.write(serialize_mean(sums.pixels.mean(), mean_format(output)))
    _log.info("Number of channels: %d", summing.shape[0])
    for index, value in enumerate(report["mean"]):
        _log.info("mean_value channel [%d]: %g", index, value)
    return report


def _report(sums: Sums, summing: Summing) -> dict[str, Any]:
    channels = sums.channels
    if summing.per_pixel:
        channels.take_sums(sums.pixels)
    report: dict[str, Any] = {
        "count": channels.count,
        "shape": list(summing.shape) if len(channels.shapes) == 1 else None,
        "channel_order": _CHANNEL_ORDERS.get(summing.shape[0]),
        "mean": channels.mean(),
        "std": channels.std(),
    }
    if summing.covariance:
        if not all(map(math.isfinite, report["mean"] + report["std"])):
            raise FormatError(f"{summing.name} holds NaN or infinity, so --pca has no result.")
        values, vectors = channels.principal_components()
        report["pca"] = {"eigenvalues": values, "eigenvectors": vectors}
    return report


def log_processed(before: int, now: int, step: int, *, final: bool = False) -> None:
    """Caffe's progress lines: one for each `step` records, and one for the rest at the end."""
    milestones = range(before // step * step + step, now + 1, step)
    for count in milestones if not final else [now] * bool(now % step):
        _log.info("Processed %d files.", count)


def first_record(reader: Reader, colour: Colour) -> tuple[bytes, Array]:
    for key, value in reader:
        with capturing_codec_messages():
            return key, _planes(reader.path, key, value, colour)[0]
    raise DatabaseError(f"{reader.path} is empty: it has no records to average.")


def sum_records(
    reader: Reader,
    summing: Summing,
    *,
    jobs: int | None,
    scheduler: str | None = None,
    progress: Progress = no_progress,
) -> Sums:
    views, total = ReaderViews(reader), Sums(summing)
    with contextlib.ExitStack() as cleanup:
        if scheduler:
            from caffetools._jobs.cluster import Cluster

            cluster = cleanup.enter_context(contextlib.closing(Cluster(scheduler)))
            runs = [(views.parts[part], keys) for part, keys in views.split(4 * cluster.threads())]
            task = functools.partial(_sum_on_worker, summing)
            parts: Iterable[Sums] = (
                s for _, s in cluster.map(task, runs, must_see=views.parts[:1])
            )
        else:
            pieces = views.split(_piece_count(reader, summing))
            work = functools.partial(_sum_piece, views, summing)
            cleanup.enter_context(capturing_codec_messages())
            parts = cleanup.enter_context(
                map_ordered(work, pieces, jobs=jobs, fork=len(pieces) > 1)
            )
        for part in parts:
            before = total.channels.count
            total.merge(part)
            log_processed(before, total.channels.count, 10_000)
            progress(total.channels.count, views.known_count)
    if views.known_count not in (None, total.channels.count):
        raise DatabaseError(
            f"{reader.path} is damaged: {total.channels.count:,} of its "
            f"{views.known_count:,} records read."
        )
    return total


def _piece_count(reader: Reader, summing: Summing) -> int:
    """It follows from the data and not from --jobs, so float sums always round alike."""
    views = ReaderViews(reader)
    count = views.known_count or views.size_on_disk // len(next(iter(reader))[1])
    return min(count * (math.prod(summing.shape) + 512) // _PIECE_BYTES, _MOST_PIECES)


def _sum_on_worker(summing: Summing, run: tuple[Path, KeyRange], progress: Progress) -> Sums:
    with Reader(run[0]) as reader, capturing_codec_messages():
        return _sum_piece(ReaderViews(reader), summing, (0, run[1]), progress)


def _sum_piece(
    views: ReaderViews,
    summing: Summing,
    piece: tuple[int, KeyRange],
    progress: Progress = no_progress,
) -> Sums:
    sums = Sums(summing)
    for chunk in views.chunks(_CHUNK_BYTES, part=piece[0], keys=piece[1]):
        for batch in _batches(summing, chunk, sums.warnings):
            sums.channels.add(batch, with_sums=not summing.per_pixel)
            if summing.per_pixel:
                sums.pixels.add(batch)
        progress(sums.channels.count, None)
    return sums


def _batches(
    summing: Summing, chunk: list[tuple[Buffer, Buffer]], warnings: list[str]
) -> Iterator[Batch]:
    values = [value for _, value in chunk]
    together = stack_raw(values) if len(values[0]) < _STACK_BELOW_BYTES else view_raw(values)
    if together and together[0][0].shape == summing.shape:
        yield together[0]
        return
    for key, value in chunk:
        planes, warning = _planes(summing.name, key, value, summing.colour)
        if warning:
            warnings.append(warning)
        if planes.shape != summing.shape and (summing.per_pixel or len(planes) != summing.shape[0]):
            raise FormatError(_mixed_shapes(summing, bytes(key), planes.shape))
        yield [planes]


def _planes(name: str, key: Buffer, value: Buffer, colour: Colour) -> tuple[Array, str | None]:
    try:
        planes, damage = record_planes(parse_record(value), colour)
    except FormatError as error:
        raise FormatError(f"{name}: record '{os.fsdecode(bytes(key))}': {error}.") from None
    return planes, damage and f"{name}: record '{os.fsdecode(bytes(key))}': {damage}."


def _mixed_shapes(summing: Summing, key: bytes, shape: Shape) -> str:
    remedy = (
        "Encoded records can be decoded alike with --force_color or --force_gray."
        if shape[0] != summing.shape[0]
        else "Resize when converting, or get the channel figures with --per_channel and no OUT."
    )
    return (
        f"{summing.name} has mixed shapes: '{os.fsdecode(key)}' is {shape_text(shape)}, but "
        f"'{os.fsdecode(summing.first_key)}' is {shape_text(summing.shape)}. {remedy}"
    )
