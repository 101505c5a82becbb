"""compute_image_mean: a dataset's mean image and channel statistics."""

import dataclasses
import math
from typing import Any

from caffetools._base.options import flag
from caffetools._base.outputs import Outputs
from caffetools._base.reports import Report
from caffetools._base.types import Array, StrPath
from caffetools._base.wording import log
from caffetools._formats.reading import Reading
from caffetools._formats.recognise import open_source, refuse_unused
from caffetools._formats.sink import ErrorLimit
from caffetools._formats.source import Source
from caffetools._jobs.job import job
from caffetools._pipeline.mean import Summing, Sums, log_processed, sum_records
from caffetools.errors import DatabaseError, FormatError, OptionError
from caffetools.io._images.codecs import Colour, forced_colour
from caffetools.io._images.resize import Resizing
from caffetools.io._mean import MEAN, mean_format, serialize_mean

_MAX_PCA_CHANNELS = 16
_CHANNEL_ORDERS = {1: "gray", 3: "BGR", 4: "BGRA"}


@dataclasses.dataclass
class MeanOptions(Resizing, Reading):
    source: StrPath
    output: StrPath | None = None
    _: dataclasses.KW_ONLY
    backend: str | None = None
    force_color: bool = False
    force_gray: bool = False
    per_channel: bool = flag(False, "Only the channel figures, for images of mixed sizes.")
    pca: bool = flag(False, "Also the colour eigenvalues and eigenvectors.")
    max_errors: int | None = flag(
        None,
        "Fail past N unreadable or damaged images.  "
        "[default: no limit, but no stored record may be unreadable]",
    )
    overwrite: bool = False
    scheduler: str | None = None
    jobs: int | None = None

    keeps_labels = False


@dataclasses.dataclass
class MeanReport(Report):
    count: int
    skipped: int
    shape: list[int] | None  # None if the sizes are mixed
    channel_order: str | None
    mean: list[float]
    std: list[float]
    pca: dict[str, Any] | None = None

    _only_if_set = ("pca",)


@job(MeanOptions)
def compute_image_mean(options: MeanOptions) -> MeanReport:
    """Compute a dataset's mean image and channel statistics."""
    output, colour = options.output, forced_colour(options.force_color, options.force_gray)
    refuse_unused(options, [options.source])
    with (
        Outputs(*options.inputs, overwrite=options.overwrite) as outputs,
        open_source(
            options.source, options, resize=options.resize, backend=options.backend
        ) as source,
    ):
        log.info("Opened %s %s", source.storage.format, source.name)
        # Bad files are skipped as convert_imageset skips them. A bad record is a wrong dataset.
        most = options.max_errors if source.image_files is not None else options.max_errors or 0
        first, planes = _first_image(source, colour, most)
        if options.pca and len(planes) > _MAX_PCA_CHANNELS:
            raise OptionError(f"--pca takes up to {_MAX_PCA_CHANNELS} channels, not {len(planes)}.")
        if output:
            outputs.protect(source.storage.files_like)
            file = outputs.open(output, MEAN)
            serialize_mean(planes, mean_format(output))  # refuses early what no picture can hold
        per_pixel = bool(output) or not options.per_channel
        summing = Summing(
            first,
            planes.shape,
            colour,
            per_pixel,
            options.pca,
            most,
            counts_damage=options.max_errors is not None,
        )
        log.info("Starting iteration")
        sums = sum_records(
            source,
            summing,
            jobs=options.jobs,
            scheduler=options.scheduler,
            progress=options.progress,
        )
        log_processed(0, sums.channels.count, 10_000, final=True)
        report = _report(source.name, sums, summing)
        if output:
            log.info("Write to %s", output)
            file.write(serialize_mean(sums.pixels.mean(), mean_format(output)))
        outputs.publish()
    log.info("Number of channels: %d", summing.shape[0])
    for index, value in enumerate(report.mean):
        log.info("mean_value channel [%d]: %g", index, value)
    return report


def _first_image(source: Source, colour: Colour, max_errors: int | None) -> tuple[str, Array]:
    failures: list[str] = []
    for chunk in source.chunks():
        for row, item in enumerate(chunk.items):
            try:
                return chunk.where(row), chunk.codec.sample(item, colour).planes.copy()
            except FormatError as error:
                failures.append(f"{chunk.where(row)}: {error}.")
                if ErrorLimit(max_errors).is_passed_by(len(failures)):
                    raise type(error)(failures[-1]) from None
    if failures:
        raise FormatError(f"No image could be read. The first: {failures[0]}")
    raise DatabaseError(f"{source.name} is empty: it has no records to average.")


def _report(name: str, sums: Sums, summing: Summing) -> MeanReport:
    channels = sums.channels
    if summing.per_pixel:
        channels.take_sums(sums.pixels)
    shape = list(summing.shape) if len(channels.shapes) == 1 else None
    order = _CHANNEL_ORDERS.get(summing.shape[0])
    report = MeanReport(
        channels.count, len(sums.skipped), shape, order, channels.mean(), channels.std()
    )
    if summing.covariance:
        if not all(map(math.isfinite, report.mean + report.std)):
            raise FormatError(f"{name} holds NaN or infinity, so --pca has no result.")
        values, vectors = channels.principal_components()
        report.pca = {"eigenvalues": values, "eigenvectors": vectors}
    return report
