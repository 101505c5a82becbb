"""Judging the records, and writing those that stay."""

import contextlib
import dataclasses
import functools
import sys
from collections.abc import Sequence
from typing import BinaryIO

from caffetools._analysis.copies import Group, images_of, incomparable
from caffetools._analysis.survey import Survey
from caffetools._analysis.surveying import Depth, survey_of
from caffetools._analysis.targets import check_pairing
from caffetools._base.options import flag
from caffetools._base.outputs import Outputs
from caffetools._base.reports import Report
from caffetools._base.types import StrPath
from caffetools._base.wording import log
from caffetools._formats.database import refuse_crnn
from caffetools._formats.files import DATASET_FILE
from caffetools._formats.listed_targets import listed_targets
from caffetools._formats.lists.entry_lines import lines_of
from caffetools._formats.pairs import Paired
from caffetools._formats.reading import Reading
from caffetools._formats.recognise import (
    open_compared,
    open_dataset_sink,
    open_source,
    open_targets,
    refuse_unused,
)
from caffetools._formats.sink import Sink, Writing
from caffetools._formats.source import Source
from caffetools._formats.wrappers import Selected
from caffetools._jobs.clean.verdicts import Verdicts
from caffetools._jobs.job import job
from caffetools._pipeline import key_files
from caffetools._pipeline.transfer import write_unchanged
from caffetools.db._detect import is_database
from caffetools.errors import FormatError, OptionError
from caffetools.io._image_files import extension_of


@dataclasses.dataclass
class CleanOptions(Reading):
    source: StrPath
    destination: StrPath | None = None  # a dry run needs none
    _: dataclasses.KW_ONLY
    similar: bool = flag(False, "Take resized, recompressed and brightened copies for copies too.")
    disjoint_from: Sequence[StrPath] = flag(
        (), "Remove the images that are in this dataset too. May be repeated.", "OTHER"
    )
    exclude: StrPath | None = flag(None, "Remove the records with these keys, one a line.")
    dry_run: bool = flag(False, "Write nothing but --rejects.")
    rejects: StrPath | None = flag(None, "Write a CSV of the records that go, and why.")
    label_db: StrPath | None = flag(None, "The database of SOURCE's masks or labels.", "PATH")
    label_dest: StrPath | None = flag(None, "Where what stays of --label_db goes.", "PATH")
    backend: str | None = flag(None, "The database to write.  [default: that of SOURCE]")
    overwrite: bool = False
    jobs: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.destination or self.dry_run):
            raise OptionError("clean never changes SOURCE. Name a DEST, or pass --dry_run.")
        if self.label_dest and not self.label_db:
            raise OptionError("--label_dest needs --label_db.")
        if self.label_db and not (self.label_dest or self.dry_run):
            raise OptionError("--label_db needs --label_dest, for the labels that stay.")
        refuse_unused(self, [self.source, *self.disjoint_from])

    @functools.cached_property
    def writes_list(self) -> bool:
        path = self.destination or ""
        return extension_of(path) == "txt" and not (
            self.backend or self.label_db or is_database(path)
        )

    @property
    def takes_targets(self) -> bool:
        return self.writes_list or not self.destination


@dataclasses.dataclass
class CleanReport(Report):
    count: int  # in the source
    kept: int
    removed: dict[str, int]  # for each reason
    conflicts: list[Group]
    backend: str | None  # None after a dry run


@job(CleanOptions)
def clean(options: CleanOptions) -> CleanReport:
    """Write a dataset without its bad and duplicate records, and if asked its leaks."""
    inputs = [options.source, *options.disjoint_from, *filter(None, [options.label_db])]
    with contextlib.ExitStack() as cleanup:
        source = cleanup.enter_context(open_source(options.source, options))
        others = [open_compared(path, options, source) for path in options.disjoint_from]
        sources = [source, *map(cleanup.enter_context, others)]
        labels = None
        if options.label_db:
            labels = cleanup.enter_context(open_targets(options.label_db, options))
        listed = [each.storage.files_like for each in sources]
        outputs = cleanup.enter_context(
            Outputs(*options.inputs, *listed, overwrite=options.overwrite)
        )
        writes = not options.dry_run
        sinks = _open_sinks(outputs, source, labels, inputs, options) if writes else []
        listing = _open_list(outputs, source, options) if writes and options.writes_list else None
        table = options.rejects and outputs.open(options.rejects, key_files.TABLE, outside=inputs)
        verdicts = _judge(sources, listed_targets(source) if labels is None else labels, options)
        kept, removed = verdicts.kept(), verdicts.counts()
        if writes and not len(kept):
            why = ", ".join(f"{reason} {count:,}" for reason, count in removed.items() if count)
            raise FormatError(
                f"No record of {options.source} would be left ({why or 'it is empty'}), "
                "so nothing was written. --dry_run with --rejects lists them."
            )
        if sinks:
            staying = Selected(source if labels is None else Paired(source, labels), kept)
            write_unchanged(staying, sinks, jobs=options.jobs, progress=options.progress)
        if listing:
            assert source.image_files is not None
            listing.writelines(lines_of(source.image_files, kept.data, source.where))
        if table:
            key_files.write_rows(table, [key_files.COLUMNS])
            for rows in verdicts.rows():
                key_files.write_rows(table, rows)
        outputs.publish()
    backend = None
    if sinks:
        backend = sinks[0].format
    elif listing:
        backend = "list"
    count = len(kept) + sum(removed.values())
    return CleanReport(count, len(kept), removed, verdicts.conflicts, backend)


def _open_sinks(
    outputs: Outputs,
    source: Source,
    labels: Source | None,
    inputs: list[StrPath],
    options: CleanOptions,
) -> list[Sink]:
    if options.writes_list and source.image_files is not None:
        return []
    sinks = []
    for own, path in ((source, options.destination), (labels, options.label_dest)):
        if own is not None and path:
            writing = Writing(outside=inputs, class_names=own.class_names)
            backend = options.backend
            sinks.append(
                open_dataset_sink(outputs, path, writing, backend=backend, like=own.storage.format)
            )
    return sinks


def _open_list(outputs: Outputs, source: Source, options: CleanOptions) -> BinaryIO | None:
    if source.image_files is None or not options.destination:
        return None
    if source.class_names and not options.labels_file:
        log.warning(
            "%s gets the classes as numbers. make_list writes their names.", options.destination
        )
    return outputs.open(options.destination, DATASET_FILE)


def _judge(sources: list[Source], labels: Source | None, options: CleanOptions) -> Verdicts:
    source, progress, jobs = sources[0], options.progress, options.jobs
    excluded = None
    if options.exclude:
        entries = key_files.read_keys(options.exclude, options.list_encoding)
        excluded = key_files.indices_of(source, entries, options.exclude)
    for database in (source, labels):
        if database is not None and database.codec.holds_values:
            database.storage.verify()
            refuse_crnn(database, "cleaned")
    if labels is not None:
        check_pairing(source, labels)
    depth = Depth(decode=True, most_bad=sys.maxsize)
    compared = depth._replace(likenesses=bytearray() if options.similar else None)
    surveys = [survey_of(each, compared, progress, jobs) for each in sources]
    for other, survey in zip(sources[1:], surveys[1:], strict=True):
        if obstacle := incomparable([source, other], [surveys[0], survey], options.similar):
            raise FormatError(obstacle)
    _warn_of_what_stays(source, surveys[0], options.similar)
    verdicts = Verdicts(sources, surveys)
    if excluded is not None:
        verdicts.reject(excluded, "excluded")
    verdicts.reject_bad(surveys[0])
    if labels is not None:
        verdicts.reject_bad(survey_of(labels, depth, progress, jobs), f"in {labels.name}: ")
    verdicts.reject_copies(labels, options.similar)
    may_be_paired = source.codec.holds_values and labels is None and not any(surveys[0].labels)
    if may_be_paired and any(verdicts.counts().values()):
        log.warning(
            "Every label of %s is 0. If a second database goes with it, clean the images with "
            "--label_db and --label_dest, or the two no longer pair up.",
            source.name,
        )
    return verdicts


def _warn_of_what_stays(source: Source, survey: Survey, similar: bool) -> None:
    if similar and (plain := survey.too_plain(images_of(survey))):
        log.warning(
            "%s: images that are too flat or too small for --similar, and go only as exact "
            "copies: %d.",
            source.name,
            plain,
        )
    for dialect, count in survey.contents.dialects.items():
        log.warning("%s: records that Caffe cannot read: %d, each %s.", source.name, count, dialect)
