"""export: a dataset as image files and a list, from which convert_imageset rebuilds its values."""

import dataclasses
import os
import shlex

from caffetools._base.options import flag
from caffetools._base.outputs import Outputs
from caffetools._base.reports import Report
from caffetools._base.types import StrPath
from caffetools._base.wording import log
from caffetools._formats.export import ANNOTATIONS, BOX_LIST, LABEL_MAP, LIST, FolderSink
from caffetools._formats.files import warn_of_rgb
from caffetools._formats.keys import noting_key_order
from caffetools._formats.recognise import open_source, refuse_unused
from caffetools._formats.sink import ErrorLimit, Writing, drain
from caffetools._formats.source import Reading
from caffetools._jobs.job import job
from caffetools.errors import FormatError


@dataclasses.dataclass
class ExportOptions(Reading):
    source: StrPath
    folder: StrPath
    _: dataclasses.KW_ONLY
    max_errors: int = flag(0, "Leave out up to N records that are no Datum.  [default: 0]")
    limit: int | None = None
    backend: str | None = None
    overwrite: bool = False
    jobs: int | None = None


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
    refuse_unused(options, [options.source], but=["labels_file"])
    errors = ErrorLimit(options.max_errors)
    with (
        open_source(
            options.source, options, limit=options.limit, backend=options.backend
        ) as source,
        Outputs(options.root, options.labels_file, overwrite=options.overwrite) as outputs,
    ):
        writing = Writing([options.source], class_names=options.names_by_label)
        sink = FolderSink(outputs, options.folder, writing)
        warn_of_rgb(source)
        drain(
            noting_key_order(source.scan(options.progress)), sink, errors=errors, jobs=options.jobs
        )
        if not sink.kinds:
            raise FormatError(f"{source.name} holds no Datum, so there is nothing to export.")
        if not sink.with_boxes:  # whose classes it would have named
            refuse_unused(options, [options.source])
        sink.finish()
        outputs.publish()
    rebuild, caveats = _how_to_rebuild(os.fspath(options.folder), sink, source.format)
    for caveat in caveats:
        log.warning("%s", caveat)
    caveats += sink.losses.warnings.values()
    files = sink.extensions
    boxes = sink.boxes if sink.with_boxes else None
    return ExportReport(files.total(), errors.count, dict(files), rebuild, caveats, boxes)


def _how_to_rebuild(folder: str, output: FolderSink, backend: str) -> tuple[str | None, list[str]]:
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
        flags += ["--label_map_file", f"{folder}/{LABEL_MAP}"]
    paths = [f"{folder}/", f"{folder}/{listing}", f"{folder}_rebuilt"]
    return shlex.join(["caffetools", command, *flags, *paths]), caveats
