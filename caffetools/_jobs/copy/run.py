"""Opening a copy's sources and outputs, and copying them whole or record by record."""

import contextlib

from caffetools._formats.recognise import open_dataset_sink
from caffetools._formats.sink import Sink, Writing
from caffetools._jobs.copy.options import CopyOptions
from caffetools._jobs.copy.report import CopyReport
from caffetools._jobs.copy.sources import (
    Sources,
    class_names,
    open_sources,
    warn_of_other_shapes,
)
from caffetools._jobs.job import job
from caffetools._pipeline.inputs import warn_of_caveats
from caffetools._pipeline.relabelling import read_relabelling
from caffetools._pipeline.resumable import ResumableOutputs


@job(CopyOptions)
def copy(options: CopyOptions) -> CopyReport:
    """Copy, convert, recode, relabel, merge, append, shuffle or split datasets."""
    relabelling = None
    if options.relabel:
        relabelling = read_relabelling(options.relabel, options.list_encoding)
    with contextlib.ExitStack() as cleanup:
        sources = open_sources(options, cleanup)
        outputs = cleanup.enter_context(
            ResumableOutputs(
                *options.inputs,
                sources.whole.storage.files_like,
                overwrite=options.overwrite or bool(sources.earlier),
                resume=options.resume,
            )
        )
        sinks = _open_sinks(outputs, sources, options)
        _warn_of_sources(sources, options)
        if _is_plain(sources, options) and sinks[0].copy_whole(sources.whole, options.progress):
            count, reused = len(sources.whole), 0 if options.resume else None
            outputs.publish()
            return CopyReport(sinks[0].format, count, count, False, None, reused=reused)
        # The loop takes long to load, and a copy of the whole does without it.
        from caffetools._jobs.copy.records import copy_records

        return copy_records(sources, outputs, sinks, relabelling, options)


def _open_sinks(outputs: ResumableOutputs, sources: Sources, options: CopyOptions) -> list[Sink]:
    """A database is of the same kind as the one that it grows from, or else as its source."""
    sinks = []
    models = sources.whole, sources.whole if sources.label_db is None else sources.label_db
    for number, names in enumerate(class_names(sources, options)[: len(options.destinations)]):
        earlier = sources.earlier[number] if sources.earlier else None
        writing = Writing(
            outside=[*options.sources, *filter(None, [options.label_db])],
            class_names=names,
            shard_size=options.shard_size,
            earlier=earlier,
            resumes=options.is_resumable,
        )
        like = (models[number] if earlier is None else earlier).storage.format
        path = options.destinations[number]
        sinks.append(open_dataset_sink(outputs, path, writing, backend=options.backend, like=like))
    return sinks


def _is_plain(sources: Sources, options: CopyOptions) -> bool:
    """Whether DEST is to hold just what SOURCE holds."""
    changes = options.renumber or options.recodes or options.relabel or options.mask_map
    has_more_outputs = options.label_dest or options.mean_file or options.rejects
    return options.takes_all and not (sources.earlier or changes or has_more_outputs)


def _warn_of_sources(sources: Sources, options: CopyOptions) -> None:
    if options.output.stores == "values" and not (options.recodes or options.mask_map):
        warn_of_other_shapes([*sources.earlier[:1], *sources.parts])
    if not options.swap_channels:
        warn_of_caveats(sources.whole, options.output.stores)
