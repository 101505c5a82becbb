"""A copy record by record: choose them, decide what changes, and run the shared loop."""

from collections.abc import Sequence

from caffetools._base.wording import first_few, log
from caffetools._formats.access import last_key
from caffetools._formats.keys import NotingKeyOrder, Renumbering
from caffetools._formats.relabelled import Relabelling
from caffetools._formats.sink import ErrorLimit, Sink
from caffetools._formats.source import Source
from caffetools._jobs.copy.identity import identity_of
from caffetools._jobs.copy.options import CopyOptions
from caffetools._jobs.copy.report import CopyReport
from caffetools._jobs.copy.sources import (
    Sources,
    keys_ascend,
)
from caffetools._pipeline.loop import Changes, Workers, write_records
from caffetools._pipeline.making import Maker
from caffetools._pipeline.mean_file import check_mean_format, write_mean
from caffetools._pipeline.recoding import RecordRecipe
from caffetools._pipeline.resumable import ResumableOutputs
from caffetools._pipeline.transfer import maker_for
from caffetools._pipeline.watch import Watch, writing_rejects
from caffetools.errors import DatabaseError, FormatError
from caffetools.io._images.recode import NOTICES
from caffetools.io._mean import MEAN


def copy_records(
    sources: Sources,
    outputs: ResumableOutputs,
    sinks: Sequence[Sink],
    relabelling: Relabelling | None,
    options: CopyOptions,
) -> CopyReport:
    mean = outputs.claim(options.mean_file, MEAN) if options.mean_file else None
    seed = options.shuffle_seed(outputs.saved.settings.get("--seed") if outputs.saved else None)
    chosen = options.choose(sources.whole, sources.parts, seed, relabelling)
    rekeys = _renumberings(sources, chosen, sinks, options)
    if (rekeys or sinks[0].stores != "values") and not options.reorders:
        chosen = NotingKeyOrder(chosen)
    recipe = RecordRecipe(
        options, sources.parts, options.output.stores, of_masks=options.copies_lone_masks
    )
    maker = _maker(sources, chosen, recipe, options)
    changes = Changes(maker=maker, relabelling=relabelling, rekeys=rekeys, with_mean=bool(mean))

    outputs.start(identity_of(options, sources, relabelling, seed), chosen)
    reused = outputs.state.tally.written
    watch = Watch(chosen.where, ErrorLimit(options.max_errors))
    with writing_rejects(options.rejects, chosen, watch, overwrite=options.overwrite):
        workers = _workers(sources, maker, options)
        state = write_records(
            chosen,
            sinks,
            changes,
            workers,
            watch=watch,
            progress=options.progress,
            resumable=outputs,
        )
        if not state.tally.written:
            raise FormatError("No image could be read, so there are no records to copy.")
        for sink in sinks:
            sink.finish()
        if mean:
            write_mean(mean, state.sums)
        for earlier in sources.earlier:  # on NFS, an open file cannot be removed
            earlier.storage.close()
        outputs.publish()

    tally = state.tally
    recipe.warn(tally.notices)
    if relabelling:
        _warn_of_relabelling(relabelling, options, has_seen_all=not reused)
    return CopyReport(
        sinks[0].format,
        copied=tally.written,
        count=tally.written + sinks[0].kept,
        renumbered=bool(rekeys),
        seed=seed,
        skipped=tally.skipped_count if options.max_errors else None,
        files=list(sinks[0].files) or None,
        reused=reused if options.resume else None,
        **{name: tally.notices[name] for name in NOTICES},
    )


def _renumberings(
    sources: Sources, chosen: Source, sinks: Sequence[Sink], options: CopyOptions
) -> list[Renumbering]:
    """One for each output, or none if the keys as they are keep the records in their order."""
    if (first := next(chosen.chunks(), None)) is None:
        raise DatabaseError("There are no records to copy: the source or range is empty.")
    if not any(sink.needs_keys for sink in sinks):
        return []
    are_databases = [sink.stores == "values" for sink in sinks]
    last_keys = [last_key(earlier) for earlier in sources.earlier] or [b"", b""]
    pairs = zip(first.with_targets(), last_keys, strict=False)
    are_in_order = not options.reorders and all(bytes(part.keys[0]) > last for part, last in pairs)
    if are_in_order and any(are_databases) and not sources.are_one_dataset:
        are_in_order = keys_ascend(sources.whole)
    # A file's records are numbered by position, and so must those of its partner be.
    is_half_database = any(are_databases) and not all(are_databases)
    if are_in_order and not (options.renumber or is_half_database):
        return []
    return list(map(Renumbering, last_keys))


def _maker(
    sources: Sources, chosen: Source, recipe: RecordRecipe, options: CopyOptions
) -> Maker | None:
    """None if stored records, and their targets, can go to the outputs as they are."""
    moves_numbers = bool(options.label_db) != bool(options.label_dest)
    changes_records = recipe.recodes or options.mask_map or moves_numbers
    if not (sources.has_files or changes_records or options.mean_file):
        return None
    targets = options.target_recipe(options.resize)
    maker = maker_for(
        recipe,
        options.output.stores,
        targets=targets if options.label_dest else None,
        masks=targets if options.copies_lone_masks else None,
    )
    if options.mean_file:
        maker = maker.requiring_first_shape(chosen, "--mean_file")
        check_mean_format(options.mean_file, maker)
    return maker


def _workers(sources: Sources, maker: Maker | None, options: CopyOptions) -> Workers:
    if not maker and options.output.stores == "values":
        return Workers(jobs=1)  # threads only slow what has nothing to encode
    only_files = sources.are_files and sources.label_db is None
    return Workers(jobs=options.jobs, only_files=only_files, scheduler=options.scheduler)


def _warn_of_relabelling(
    relabelling: Relabelling, options: CopyOptions, *, has_seen_all: bool
) -> None:
    if relabelling.makes_background:
        log.warning("%s gives boxes the class 0, which is SSD's background.", options.relabel)
    unseen = relabelling.new.keys() - relabelling.seen
    if unseen and has_seen_all and options.keeps_every_record:
        log.warning("%s: no record has the class %s.", options.relabel, first_few(sorted(unseen)))
        if relabelling.seen == {0}:
            log.warning(
                "Every label is 0. --relabel leaves masks alone, and --mask_map changes them."
            )
