"""export: a dataset as image files and a list, from which convert_imageset rebuilds its values."""

import contextlib
import dataclasses
import os
import shlex

from caffetools._base.options import flag
from caffetools._base.outputs import Outputs
from caffetools._base.reports import Report
from caffetools._base.types import StrPath
from caffetools._base.wording import log
from caffetools._formats.export import ANNOTATIONS, BOX_LIST, LIST, FolderSink
from caffetools._formats.keys import NotingKeyOrder
from caffetools._formats.lists.writing import LABEL_MAP_NAME, LABELS_NAME
from caffetools._formats.meaning import check_names_of_masks
from caffetools._formats.recognise import FORMATS, open_source, open_targets, refuse_unused
from caffetools._formats.sink import ErrorLimit, Writing
from caffetools._formats.source import Names, Source
from caffetools._formats.wrappers import Limited, Selected
from caffetools._jobs.job import job
from caffetools._pipeline.inputs import paired, warn_of_caveats
from caffetools._pipeline.loop import Changes, Workers, write_records
from caffetools._pipeline.making import Maker
from caffetools._pipeline.recoding import RecodeOptions, RecordRecipe
from caffetools._pipeline.selection import KeySelection
from caffetools._pipeline.targets import TargetOptions
from caffetools._pipeline.transfer import maker_for
from caffetools._pipeline.watch import Watch
from caffetools.errors import FormatError, OptionError
from caffetools.io._images.resize import Resize
from caffetools.io._records.record import SEVERAL_LABELS


@dataclasses.dataclass
class ExportOptions(KeySelection, TargetOptions):
    source: StrPath
    folder: StrPath
    _: dataclasses.KW_ONLY
    label_db: StrPath | None = flag(None, "The database of SOURCE's masks or labels.", "PATH")
    max_errors: int = flag(0, "Leave out up to N records that are no Datum.  [default: 0]")
    limit: int | None = None
    backend: str | None = None
    overwrite: bool = False
    jobs: int | None = None

    @property
    def takes_targets(self) -> bool:
        return not self.label_db


@dataclasses.dataclass
class ExportReport(Report):
    count: int
    skipped: int
    files: dict[str, int]  # by extension
    rebuild: str | None  # a shell command
    caveats: list[str]  # what that cannot restore, or why there is none
    boxes: int | None = None  # in annotations.json, for detection records

    _only_if_set = ("boxes",)


@job(ExportOptions)
def export(options: ExportOptions) -> ExportReport:
    """Write a dataset's images and a list.txt into a new folder."""
    refuse_unused(options, [options.source])
    with contextlib.ExitStack() as cleanup:
        source, names = _open(options, cleanup)
        outputs = cleanup.enter_context(Outputs(*options.inputs, overwrite=options.overwrite))
        writing = Writing([options.source, *filter(None, [options.label_db])], class_names=names)
        maker = _maker(source, options)
        with_targets = bool(options.label_db or maker)
        sink = FolderSink(outputs, options.folder, writing, with_targets=with_targets)
        warn_of_caveats(source, sink.stores)
        watch = Watch(source.where, ErrorLimit(options.max_errors))
        write_records(
            NotingKeyOrder(source),
            [sink],
            Changes(maker=maker),
            Workers(jobs=options.jobs),
            watch=watch,
            progress=options.progress,
        )
        if not sink.kinds:
            raise FormatError(f"{source.name} holds no Datum, so there is nothing to export.")
        sink.finish()
        outputs.publish()
    rebuild, caveats = _how_to_rebuild(
        os.fspath(options.folder), sink, source.storage.format, names
    )
    for caveat in caveats:
        log.warning("%s", caveat)
    caveats += watch.losses.values()
    files = sink.extensions
    boxes = sink.boxes if sink.with_boxes else None
    return ExportReport(
        files.total(), watch.tally.skipped_count, dict(files), rebuild, caveats, boxes
    )


def _open(options: ExportOptions, cleanup: contextlib.ExitStack) -> tuple[Source, Names | None]:
    """The records to export, and the names of their classes or of those in their masks."""
    source = cleanup.enter_context(open_source(options.source, options, backend=options.backend))
    names = source.class_names
    if options.label_db:
        targets = cleanup.enter_context(open_targets(options.label_db, options))
        if options.class_names and not options.mask_map:
            check_names_of_masks(targets, options.class_names)
        source, names = paired(source, targets), names or targets.class_names
    if options.mask_map:
        names = options.mask_names
    if options.select or options.exclude:
        source = Selected(source, options.indices_by_key(source))
    return Limited(source, options.limit) if options.limit else source, names


def _maker(source: Source, options: ExportOptions) -> Maker | None:
    """For targets that have to be made. Without those, image files are copied unread."""
    entries = source.image_files
    if options.mask_map and not (options.label_db or (entries and entries.masks)):
        raise OptionError("--mask_map needs lines of `image mask`, or --label_db.")
    if not options.mask_map and (options.label_db or not _has_own_targets(source)):
        return None
    recipe = RecordRecipe(RecodeOptions(), [source], "files")
    return maker_for(recipe, "files", options.target_recipe(Resize()))


def _has_own_targets(source: Source) -> bool:
    """Masks or numbers in a list, or numbers as the labels in a file."""
    if (entries := source.image_files) is not None:
        return bool(entries.masks or entries.has_numbers)
    known = FORMATS.get(source.storage.format)
    if not (known and known.holds_numbers):
        return False
    return any(SEVERAL_LABELS in chunk.codec.extras(chunk.items) for chunk in source.chunks())


def _how_to_rebuild(
    folder: str, output: FolderSink, backend: str, names: Names | None
) -> tuple[str | None, list[str]]:
    kinds, caveats = output.kinds, []
    if unknown := output.extensions["bin"]:
        caveats.append(f"Encoded records of no known format, written as .bin: {unknown:,}.")
    if "encoded" in kinds and len(kinds) > 1:
        return None, [
            *caveats,
            "No single command rebuilds it, since it mixes encoded and raw records, and "
            "convert_imageset --encoded applies to a whole list.",
        ]
    if 0 < output.with_boxes < output.extensions.total():
        return None, [
            *caveats,
            f"No single command rebuilds it, since only some records have boxes. {ANNOTATIONS} "
            "lists those.",
        ]
    if len(output.target_kinds) > 1 or "npy" in output.target_kinds:
        return None, [*caveats, "No single command rebuilds its kinds of targets."]
    if kinds <= {"colour", "npy"}:
        flags = []
    else:
        flags = [{"encoded": "--encoded", "gray": "--gray"}.get(" ".join(kinds), "--unchanged")]
    if backend == "leveldb":
        flags += ["--backend", backend]
    folder = os.path.normpath(folder)
    folder = f"./{folder}" if folder.startswith("-") else folder
    command, listing = "convert_imageset", LIST
    if output.with_boxes:
        command, listing = "convert_annoset", BOX_LIST
        flags += ["--anno_type", "detection", "--label_type", "json"]
        flags += ["--label_map_file", f"{folder}/{LABEL_MAP_NAME}"]
    elif names and any(name.isdigit() and name != str(label) for label, name in names.items()):
        caveats.append(
            f"The rebuild leaves out {LABELS_NAME}, whose names it would take for labels."
        )
    elif names:
        flags += ["--labels_file", f"{folder}/{LABELS_NAME}"]
    if output.target_kinds:
        flags += ["--label_db", f"{folder}_rebuilt_labels"]
        flags += [] if output.target_kinds <= {"gray", "numbers", "encoded"} else ["--label_images"]
    paths = [f"{folder}/", f"{folder}/{listing}", f"{folder}_rebuilt"]
    return shlex.join(["caffetools", command, *flags, *paths]), caveats
