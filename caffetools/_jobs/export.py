"""export: a dataset as image files and a list, from which convert_imageset rebuilds its values."""

import dataclasses
import os
import shlex

from caffetools._formats.export import LIST, FolderSink
from caffetools._formats.keys import noting_key_order
from caffetools._formats.recognise import open_source, refuse_unused
from caffetools._formats.sink import ErrorLimit, drain
from caffetools._formats.source import Reading
from caffetools._jobs.job import Report, job
from caffetools._options import flag
from caffetools._outputs import Outputs
from caffetools._types import StrPath
from caffetools._wording import log
from caffetools.errors import FormatError


@dataclasses.dataclass
class ExportOptions(Reading):
    source: StrPath
    folder: StrPath
    _: dataclasses.KW_ONLY
    max_errors: int = flag(0, "Leave out up to N records that are no Datum.")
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


@job(ExportOptions)
def export(options: ExportOptions) -> ExportReport:
    """Write a dataset's images and a list.txt into a new folder."""
    refuse_unused(options, [options.source])
    errors = ErrorLimit(options.max_errors)
    with (
        open_source(
            options.source, options, limit=options.limit, backend=options.backend
        ) as source,
        Outputs(options.root, options.labels_file, overwrite=options.overwrite) as outputs,
    ):
        sink = FolderSink(outputs, options.folder, outside=[options.source])
        drain(
            noting_key_order(source.scan(options.progress)), sink, errors=errors, jobs=options.jobs
        )
        if not sink.kinds:
            raise FormatError(f"{source.name} holds no Datum, so there is nothing to export.")
        sink.finish()
        outputs.publish()
    rebuild, caveats = _how_to_rebuild(os.fspath(options.folder), sink, source.format)
    for caveat in caveats:
        log.warning("%s", caveat)
    caveats += sink.losses.warnings.values()
    files = sink.extensions
    return ExportReport(files.total(), errors.count, dict(files), rebuild, caveats)


def _how_to_rebuild(folder: str, output: FolderSink, backend: str) -> tuple[str | None, list[str]]:
    kinds, caveats = output.kinds, []
    if output.annotated:
        caveats.append("The boxes of SSD's AnnotatedDatum are not exported, only the images.")
    if unknown := output.extensions["bin"]:
        caveats.append(f"Encoded records of no known format, written as .bin: {unknown:,}.")
    if "encoded" in kinds and len(kinds) > 1:
        return None, [
            *caveats,
            "No single command rebuilds it, since it mixes encoded and raw records, and "
            "convert_imageset --encoded applies to a whole list.",
        ]
    if kinds <= {"colour", "npy"}:
        flags = []
    else:
        flags = [{"encoded": "--encoded", "gray": "--gray"}.get(" ".join(kinds), "--unchanged")]
    if backend == "leveldb":
        flags += ["--backend", backend]
    folder = os.path.normpath(folder)
    folder = f"./{folder}" if folder.startswith("-") else folder
    paths = [f"{folder}/", f"{folder}/{LIST}", f"{folder}_rebuilt"]
    return shlex.join(["caffetools", "convert_imageset", *flags, *paths]), caveats
