"""A conversion from its options to its report."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator

import numpy as np

from caffetools._base.outputs import Outputs, refuse_overlap
from caffetools._base.reports import Report, ShapeCount, shape_counts
from caffetools._base.types import StrPath
from caffetools._base.wording import log
from caffetools._formats.images import FileSource
from caffetools._formats.lists.reading import ImageList
from caffetools._formats.recognise import FORMATS, format_named
from caffetools._jobs.convert_imageset.database import Conversion, finished_tally
from caffetools._jobs.convert_imageset.options import ConvertOptions
from caffetools._jobs.convert_imageset.plan import find_any_image, make_plan, read_entries, shard_of
from caffetools._jobs.convert_imageset.records import Annotator, Converter
from caffetools._jobs.job import job
from caffetools._pipeline.checkpoint import identity
from caffetools._pipeline.mean import log_processed
from caffetools._pipeline.tally import REJECTS, Tally, Watch, require_records
from caffetools.errors import CaffeToolsError
from caffetools.io._mean import mean_format, serialize_mean


@dataclasses.dataclass
class ConvertReport(Report):
    backend: str
    count: int
    skipped: int
    damaged: int
    shapes: list[ShapeCount]
    seed: int | None
    # How many files each of the tally's notices befell.
    lost_depth: int = 0
    lost_alpha: int = 0
    stored_gray: int = 0
    stored_unrotated: int = 0
    stored_deep: int = 0
    turned_without_mask: int = 0
    lost_pages: int = 0
    lost_bands: int = 0
    recoded_for_caffe: int = 0
    unreadable_by_caffe: int = 0
    height_first: int = 0
    palette_as_gray: int = 0
    lossy_masks: int = 0
    # Under --update: the records that were taken over, and those that took decoding.
    reused: int | None = None
    converted: int | None = None
    doubtful: int | None = None  # convert_annoset's records whose annotations got a warning

    _only_if_set = ("reused", "converted", "doubtful")


@job(ConvertOptions)
def convert_imageset(options: ConvertOptions) -> ConvertReport:
    """Convert a list of images to a database of Datums."""
    protect_inputs(options)
    return convert_entries(options, read_entries(options))


def protect_inputs(options: ConvertOptions, *others: StrPath | None) -> None:
    refuse_overlap(
        [options.database, options.label_db, options.mean_file, options.rejects],
        [options.root, options.image_list, options.labels_file, *others],
    )


def convert_entries(
    options: ConvertOptions, entries: ImageList, annotator: Annotator | None = None
) -> ConvertReport:
    refuse_overlap([options.mean_file, options.rejects], [entries.files_like])
    for path in options.databases:
        if (named := format_named(path)) and FORMATS[named].sink:
            log.warning(
                "%s will be a database, despite its extension. `caffetools copy` writes %s files.",
                path,
                named,
            )
    seed = options.seed if options.shuffle else None
    if tally := _already_finished(options, entries, seed, annotator):
        log.warning("%s is finished already.", options.database)
        return _report(options, tally, seed, annotator)
    with contextlib.ExitStack() as cleanup:
        conversion = None if options.shards else cleanup.enter_context(Conversion(options))
        earlier = conversion.earlier if conversion else None
        if options.shuffle and seed is None:
            seed = _earlier_or_new_seed(conversion)
        whole = make_plan(entries, seed)
        log.info("A total of %d images.", len(whole))
        plan = shard_of(whole, *options.part) if options.part else whole
        an_image = find_any_image(plan)
        settings = identity(options, entries, seed, annotator)
        watch = Watch(whole, options.max_errors)
        if earlier and (tally := earlier.tally_if_current(settings, plan)):
            with _writing_rejects(options, watch):
                watch.observe(tally)
            return _report(options, tally, seed, annotator)
        memory = earlier.memory(settings) if earlier else None
        converter = _converter(Converter(whole, options, annotator, memory), plan)

        def observe(step: Tally) -> None:
            watch.observe(step)
            options.progress(watch.tally.done, len(plan))

        with _writing_rejects(options, watch):
            if conversion:
                state = conversion.write(converter, settings, observe)
                require_records(state.tally, options.database)
            else:
                from caffetools._pipeline.shards import convert_to_shards

                convert_to_shards(options, converter, settings, an_image=an_image, watch=watch)
        log_processed(0, watch.tally.written, 1000, final=True)
        if conversion:
            conversion.publish(state)
    return _report(options, watch.tally, seed, annotator)


def _earlier_or_new_seed(conversion: Conversion | None) -> int:
    saved, earlier = (conversion.saved, conversion.earlier) if conversion else (None, None)
    seed = saved.settings["--seed"] if saved else earlier.seed if earlier else None
    return int.from_bytes(os.urandom(4)) if seed is None else seed


def _already_finished(
    options: ConvertOptions, entries: ImageList, seed: int | None, annotator: Annotator | None
) -> Tally | None:
    """So that a whole job array can be submitted again, with --resume."""
    if not options.part or not options.resume or options.overwrite:
        return None
    if not all(map(os.path.exists, filter(None, (options.mean_file, options.rejects)))):
        return None
    tally = finished_tally(options, identity(options, entries, seed, annotator))
    if tally and (
        changes := tally.changed_files(shard_of(make_plan(entries, seed), *options.part))
    ):
        raise CaffeToolsError(
            f"{options.database} is finished, but {changes}. Pass --overwrite to convert it again."
        )
    return tally


def _converter(whole: Converter, plan: FileSource) -> Converter:
    options, required = whole.options, None
    if options.check_size or options.mean_file:
        # From the whole list, so that all shards agree.
        flag = "--check_size" if options.check_size else "--mean_file"
        required = whole.first_shape(flag)
    if options.mean_file and required:  # refuse early what no picture can hold
        serialize_mean(np.zeros(required.shape, np.uint8), mean_format(options.mean_file))
    return dataclasses.replace(
        whole, plan=plan, required=required, with_mean=bool(options.mean_file)
    )


@contextlib.contextmanager
def _writing_rejects(options: ConvertOptions, watch: Watch) -> Iterator[None]:
    """The rejects are written even when the run fails, since they may be the reason."""
    failure = None
    with Outputs(overwrite=options.overwrite) as outputs:
        file = outputs.open(options.rejects, REJECTS) if options.rejects else None
        try:
            yield
        except CaffeToolsError as error:
            if not watch.tally.skipped and not watch.tally.damaged:
                raise
            failure = error
        if file:
            file.write(watch.rejects())
        outputs.publish()
    if failure:
        raise failure


def _report(
    options: ConvertOptions, tally: Tally, seed: int | None, annotator: Annotator | None
) -> ConvertReport:
    counts = tally.written, tally.skipped_count, tally.damaged_count
    report = ConvertReport(
        options.backend, *counts, shape_counts(tally.shapes), seed, **tally.notices
    )
    if options.update:
        report.reused, report.converted = tally.reused, tally.written - tally.reused
    if annotator:
        report.doubtful = len(set().union(*tally.doubtful.values()))
    return report
