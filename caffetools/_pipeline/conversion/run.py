"""A conversion, from the entries of its list to its report."""

import dataclasses
import os
from pathlib import Path
from typing import Any, NamedTuple

from caffetools._base.outputs import refuse_overlap
from caffetools._base.reports import ShapeCount, shape_counts
from caffetools._base.shuffling import new_seed
from caffetools._base.wording import log
from caffetools._formats.images import FileSource
from caffetools._formats.lists.image_list import ImageList
from caffetools._formats.recognise import FORMATS, format_named
from caffetools._formats.source import Names
from caffetools._pipeline.conversion.caffe_watch import CaffeWatch
from caffetools._pipeline.conversion.database import (
    Conversion,
    Databases,
    NamesOfDatabases,
    finished_tally,
    rename_classes,
)
from caffetools._pipeline.conversion.options import ConvertOptions
from caffetools._pipeline.conversion.plan import find_any_image, identity_of, make_plan, shard_of
from caffetools._pipeline.conversion.shards import convert_to_shards
from caffetools._pipeline.from_files import Annotator, FileMaker
from caffetools._pipeline.making import Maker
from caffetools._pipeline.mean_file import check_mean_format
from caffetools._pipeline.notices import Noticed
from caffetools._pipeline.tally import Tally
from caffetools._pipeline.update_index import Memory
from caffetools._pipeline.watch import writing_rejects
from caffetools.errors import CaffeToolsError


@dataclasses.dataclass
class ConvertReport(Noticed):
    backend: str
    count: int
    skipped: int
    damaged: int
    shapes: list[ShapeCount]
    seed: int | None
    # Under --update: the records that were taken over, and those that took decoding.
    reused: int | None = None
    converted: int | None = None
    doubtful: int | None = None  # convert_annoset's records whose annotations got a warning
    unknown_classes: dict[str, int] | None = None  # that its label map lacks: the images of each

    _only_if_set = ("reused", "converted", "doubtful", "unknown_classes")


class _Request(NamedTuple):
    options: ConvertOptions
    entries: ImageList
    annotator: Annotator | None
    names: NamesOfDatabases


class _Order(NamedTuple):
    """The entries in the order in which they are written."""

    seed: int | None
    whole: FileSource
    own: FileSource  # under --shard, this run's part
    an_image: Path
    identity: dict[str, Any]


def convert(
    options: ConvertOptions,
    entries: ImageList,
    annotator: Annotator | None = None,
    class_names: Names | None = None,
) -> ConvertReport:
    """`class_names` are those of an annotator's classes."""
    refuse_overlap([options.mean_file, options.rejects], [entries.files_like])
    _warn_of_file_names(options)
    names = [class_names or options.names_by_label, None]
    if entries.masks:  # the classes are then those of pixels, and every label is 0
        names = [None, options.mask_names]
    request = _Request(options, entries, annotator, names)
    if options.shards:
        return _convert_to_shards(request)
    return _finished_shard(request) or _convert_to_database(request)


def _convert_to_database(request: _Request) -> ConvertReport:
    options = request.options
    with Databases(options, request.names) as databases:
        order = _put_in_order(request, databases.earlier_seed)
        watch = CaffeWatch(order.whole, options.max_errors)
        rejects = writing_rejects(options.rejects, order.whole, watch, overwrite=options.overwrite)
        earlier = databases.earlier
        if earlier and (tally := earlier.tally_if_current(order.identity, order.own)):
            with rejects:
                watch.observe(tally)
            rename_classes(options, request.names, tally)
            return _report(request, tally, order.seed)
        conversion = _prepare(request, order, earlier.memory(order.identity) if earlier else None)
        with rejects:
            databases.fill(conversion, watch, options.progress)
            watch.require_records(options.database)
            watch.log_total()
            databases.publish()
    return _report(request, watch.tally, order.seed)


def _convert_to_shards(request: _Request) -> ConvertReport:
    options = request.options
    order = _put_in_order(request, None)
    watch = CaffeWatch(order.whole, options.max_errors)
    conversion = _prepare(request, order, None)
    with writing_rejects(options.rejects, order.whole, watch, overwrite=options.overwrite):
        convert_to_shards(options, conversion, request.names, an_image=order.an_image, watch=watch)
        watch.log_total()
    return _report(request, watch.tally, order.seed)


def _finished_shard(request: _Request) -> ConvertReport | None:
    """Under --resume, the report on a shard that is done, so a job array can be submitted again."""
    options, entries, annotator, names = request
    if not options.part or not options.resume or options.overwrite:
        return None
    if not all(map(os.path.exists, filter(None, (options.mean_file, options.rejects)))):
        return None
    seed = options.seed if options.shuffle else None
    tally = finished_tally(options, identity_of(options, entries, seed, annotator))
    if not tally:
        return None
    if changes := tally.changed_files(shard_of(make_plan(entries, seed), *options.part)):
        raise CaffeToolsError(
            f"{options.database} is finished, but {changes}. Pass --overwrite to convert it again."
        )
    log.warning("%s is finished already.", options.database)
    rename_classes(options, names, tally)
    return _report(request, tally, seed)


def _put_in_order(request: _Request, earlier_seed: int | None) -> _Order:
    options, entries, annotator, _ = request
    seed = None
    if options.shuffle:
        seed = earlier_seed if options.seed is None else options.seed
        if seed is None:
            seed = new_seed()
    whole = make_plan(entries, seed)
    log.info("A total of %d images.", len(whole))
    own = shard_of(whole, *options.part) if options.part else whole
    identity = identity_of(options, entries, seed, annotator)
    return _Order(seed, whole, own, find_any_image(own), identity)


def _prepare(request: _Request, order: _Order, memory: Memory | None) -> Conversion:
    options = request.options
    targets = options.target_recipe(options.resize) if options.label_db else None
    maker = Maker(
        FileMaker(
            options.recode, targets, keeps_damaged=True, annotator=request.annotator, memory=memory
        )
    )
    if options.check_size or options.mean_file:
        flag = "--check_size" if options.check_size else "--mean_file"
        maker = maker.requiring_first_shape(order.whole, flag)  # so that all shards agree
    if options.mean_file:
        check_mean_format(options.mean_file, maker)
    return Conversion(order.own, maker, order.identity, with_mean=bool(options.mean_file))


def _warn_of_file_names(options: ConvertOptions) -> None:
    for path in options.databases:
        if (named := format_named(path)) and FORMATS[named].sink:
            log.warning(
                "%s will be a database, despite its extension. `caffetools copy` writes %s files.",
                path,
                named,
            )


def _report(request: _Request, tally: Tally, seed: int | None) -> ConvertReport:
    counts = tally.written, tally.skipped_count, tally.damaged_count
    backend, shapes = request.options.backend, shape_counts(tally.shapes)
    notices: dict[str, Any] = tally.notices
    report = ConvertReport(backend, *counts, shapes, seed, **notices)
    if request.options.update:
        report.reused, report.converted = tally.reused, tally.written - tally.reused
    if request.annotator:
        report.doubtful = len(set().union(*tally.doubtful.values()))
        report.unknown_classes = {name: len(at) for name, at in tally.unknown.items()} or None
    return report
