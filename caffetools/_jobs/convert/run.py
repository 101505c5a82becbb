"""A conversion from its options to its report."""

import contextlib
import logging
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from caffetools._jobs.convert.database import Conversion, finished_tally
from caffetools._jobs.convert.options import ConvertOptions
from caffetools._jobs.convert.plan import Plan, find_any_image, identity, make_plan, read_entries
from caffetools._jobs.convert.records import Converter
from caffetools._jobs.convert.tally import NOTICES, Tally
from caffetools._jobs.convert.watch import Watch, require_records
from caffetools._jobs.mean import log_processed
from caffetools._parallel import Progress, no_progress
from caffetools._staging import refuse_overlap, staged_file
from caffetools.errors import CaffeToolsError
from caffetools.io._codec_log import capturing_codec_messages
from caffetools.io._lists import ImageList
from caffetools.io._mean import mean_format, serialize_mean

_log = logging.getLogger(__name__)


def convert(options: ConvertOptions, progress: Progress = no_progress) -> dict[str, Any]:
    refuse_overlap(
        [options.database, options.label_db, options.mean_file, options.rejects],
        [options.root, options.image_list, options.labels_file],
    )
    entries = read_entries(options)
    for path in (options.mean_file, options.rejects):
        refuse_overlap([path], entries.files_like(path))
    seed = options.seed if options.shuffle else None
    if tally := _already_finished(options, entries, seed):
        _log.warning("%s is finished already.", options.database)
        return _report(options, tally, seed)
    with contextlib.ExitStack() as cleanup:
        conversion = None if options.shards else cleanup.enter_context(Conversion(options))
        if options.shuffle and seed is None:
            saved = conversion.saved.settings["--seed"] if conversion and conversion.saved else None
            seed = int.from_bytes(os.urandom(4)) if saved is None else saved
        whole = make_plan(entries, seed)
        _log.info("A total of %d images.", len(whole))
        plan = whole.shard(*options.shard) if options.shard else whole
        an_image = find_any_image(plan)
        converter = _converter(options, whole, plan)
        settings = identity(options, entries, seed)
        watch = Watch(whole, options.max_errors)

        def observe(step: Tally) -> None:
            watch.observe(step)
            progress(watch.tally.done, len(plan))

        with _writing_rejects(options.rejects, watch):
            if conversion:
                state = conversion.write(converter, settings, observe)
                require_records(state.tally, options.database)
            else:
                from caffetools._jobs.convert.shards import convert_to_shards

                convert_to_shards(
                    options, converter, settings, an_image=an_image, watch=watch, progress=progress
                )
        log_processed(0, watch.tally.written, 1000, final=True)
        if conversion:
            conversion.publish(state)
    return _report(options, watch.tally, seed)


def _already_finished(
    options: ConvertOptions, entries: ImageList, seed: int | None
) -> Tally | None:
    """So that a whole job array can be submitted again, with --resume."""
    if not options.shard or not options.resume or options.overwrite:
        return None
    if not all(map(os.path.exists, filter(None, (options.mean_file, options.rejects)))):
        return None
    return finished_tally(options, identity(options, entries, seed))


def _converter(options: ConvertOptions, whole: Plan, plan: Plan) -> Converter:
    required = None
    if options.check_size or options.mean_file:
        # From the whole list, so that all shards agree.
        with capturing_codec_messages():
            flag = "--check_size" if options.check_size else "--mean_file"
            required = Converter(whole, options.images).first_shape(flag)
    if options.mean_file and required:  # refuse early what no picture can hold
        serialize_mean(np.zeros(required.shape, np.uint8), mean_format(options.mean_file))
    return Converter(plan, options.images, required, with_mean=bool(options.mean_file))


@contextlib.contextmanager
def _writing_rejects(path: str | None, watch: Watch) -> Iterator[None]:
    """The rejects are written even when the run fails, since they may be the reason."""
    failure = None
    with staged_file(path) if path else contextlib.nullcontext() as file:
        try:
            yield
        except CaffeToolsError as error:
            if not watch.tally.skipped and not watch.tally.damaged:
                raise
            failure = error
        if file:
            file.write(watch.rejects())
    if failure:
        raise failure


def _report(options: ConvertOptions, tally: Tally, seed: int | None) -> dict[str, Any]:
    return {
        "backend": options.backend,
        "count": tally.written,
        "skipped": tally.skipped_count,
        "damaged": tally.damaged_count,
        "shapes": [
            {"shape": list(shape), "count": count} for shape, count in tally.shapes.most_common()
        ],
        "seed": seed,
        **{name: tally.notices[name] for name in NOTICES},
    }
