"""The report on a whole database."""

import contextlib
import dataclasses
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from caffetools._jobs.inspect import findings
from caffetools._jobs.inspect.findings import Expectations, Gaps
from caffetools._jobs.inspect.fingerprint import fingerprint_of
from caffetools._jobs.inspect.identical import Identical, Repeats, identical_images, shared_images
from caffetools._jobs.inspect.records import keys_at
from caffetools._jobs.inspect.survey import NO_LABEL, BadRecord, Survey, survey_database
from caffetools._jobs.output_folder import check_outside
from caffetools._parallel import Progress, no_progress
from caffetools._staging import StrPath
from caffetools._wording import first_few
from caffetools.db._reader import Reader, ReaderViews
from caffetools.db._shards import read_note
from caffetools.io._class_names import ClassNames
from caffetools.io._wire import Shape

_log = logging.getLogger(__name__)


@dataclasses.dataclass
class DatabaseReport:
    backend: str
    count: int
    bytes: int  # of its files
    shards: int  # that were read as one; 0 for a single database
    shapes: Counter[Shape]
    formats: Counter[str]
    labels: dict[int, int]
    annotated: int
    key_gaps: Gaps | None  # None where the keys are not numbered
    not_datums: int
    bad_images: int
    bad: list[BadRecord]  # the first few, or many more if the images were decoded
    fingerprint: str | None
    limit: int | None = None
    identical: list[Identical] | None = None
    shared: dict[str, list[tuple[str, str]]] = dataclasses.field(default_factory=dict)
    problems: list[str] = dataclasses.field(default_factory=list)
    failures: list[str] = dataclasses.field(default_factory=list)  # of the checks asked for


def inspect_database(
    path: StrPath,
    *,
    backend: str | None = None,
    limit: int | None = None,
    fingerprint: bool = False,
    verify: bool = False,
    expect: Expectations,
    disjoint_from: Sequence[StrPath] = (),
    sheet: StrPath | None = None,
    sheet_count: int = 24,
    class_names: ClassNames | None = None,
    jobs: int | None = None,
    progress: Progress = no_progress,
) -> DatabaseReport:
    if sheet:
        from caffetools.io._sheet import check_picture_name

        check_outside(sheet, [path, *disjoint_from])
        check_picture_name(sheet)
    with contextlib.ExitStack() as cleanup:
        reader = cleanup.enter_context(Reader(path, backend=backend))
        others = [cleanup.enter_context(Reader(other)) for other in disjoint_from]
        survey = survey_database(
            reader,
            decode=verify or bool(others),
            fingerprint=fingerprint,
            limit=limit,
            jobs=jobs,
            progress=progress,
        )
        report = _summarise(reader, survey, fingerprint)
        report.limit = limit
        report.failures += expect.unmet_count(report.count)
        report.failures += expect.unmet_shape(report.shapes, report.count)
        report.failures += expect.unmet_classes(report.labels)
        if verify:
            _verify(report, identical_images(reader, survey))
        for other in others:
            theirs = survey_database(other, decode=True, jobs=jobs, progress=progress)
            _check_disjoint(report, reader, survey, other, theirs)
        if sheet and not report.labels:
            report.failures.append(f"{path} holds no Datum, so there is nothing to draw.")
        elif sheet:
            _write_sheet(sheet, reader, survey, sheet_count, class_names)
    report.problems += findings.nameless_labels(report.labels, class_names)
    return report


def _summarise(reader: Reader, survey: Survey, fingerprint: bool) -> DatabaseReport:
    shapes: Counter[Shape] = Counter()
    formats: Counter[str] = Counter()
    for form, count in survey.forms.items():
        shapes[form.shape] += count
        formats[form.format] += count
    labels = np.frombuffer(survey.labels, np.int64)
    labels = labels[labels != NO_LABEL]
    parts = ReaderViews(reader).parts
    is_single = parts == [Path(reader.path).absolute()]
    report = DatabaseReport(
        backend=reader.backend,
        count=len(survey),
        bytes=ReaderViews(reader).size_on_disk,
        shards=0 if is_single else len(parts),
        shapes=shapes,
        formats=formats,
        labels=findings.histogram(labels),
        annotated=survey.annotated,
        key_gaps=_key_gaps(survey, is_shard=is_single and read_note(parts[0]) is not None),
        not_datums=survey.not_datums,
        bad_images=survey.bad_images,
        bad=survey.bad,
        fingerprint=fingerprint_of(bytes(survey.block_digests)) if fingerprint else None,
    )
    report.problems += _record_problems(report)
    report.problems += findings.shape_problems(shapes)
    if not survey.annotated:  # whose classes are in the annotations
        report.problems += findings.label_problems(labels, report.labels, "copy --shuffle")
    return report


def _key_gaps(survey: Survey, is_shard: bool) -> Gaps | None:
    numbers = np.sort(np.frombuffer(survey.key_numbers, np.int64))
    # Numbers that repeat, as in 2007_000027, are no positions.
    if not 0 < len(numbers) == len(survey) or not np.diff(numbers).all():
        return None
    return findings.gaps_in(numbers, int(numbers[0]) if is_shard else 0)


def _record_problems(report: DatabaseReport) -> Iterator[str]:
    if not report.count:
        yield "The database is empty."
    for title, count, is_datum in (
        ("Records that are no Datum", report.not_datums, False),
        ("Bad images", report.bad_images, True),
    ):
        if count:
            keys = [record.key for record in report.bad if record.is_datum == is_datum]
            yield f"{title}: {count:,} ({first_few(keys, count)})."


def _verify(report: DatabaseReport, repeats: Repeats) -> None:
    report.identical = repeats.groups
    if repeats.conflicts:
        report.problems.append(f"Images that appear under different labels: {repeats.conflicts:,}.")
    if repeats.copies:
        report.problems.append(f"Records that repeat an earlier image: {repeats.copies:,}.")
    if bad := report.not_datums + report.bad_images:
        report.failures.append(f"Bad records: {bad:,} of {report.count:,}.")
    elif not report.count:
        report.failures.append("There are no records to verify.")


def _check_disjoint(
    report: DatabaseReport, reader: Reader, survey: Survey, other: Reader, theirs: Survey
) -> None:
    for path, side in ((reader.path, survey), (other.path, theirs)):
        if not side.forms:
            report.failures.append(f"{path} holds no image to compare.")
            return
        if unread := len(side) - side.forms.total():
            _log.warning("%s: records without an image to compare: %d.", path, unread)
    if not _sizes(survey) & _sizes(theirs):
        _log.warning(
            "%s and %s share no height×width, so --disjoint_from cannot fail: "
            "a resized copy is another image.",
            reader.path,
            other.path,
        )
    count, pairs = shared_images(reader, survey, other, theirs)
    report.shared[other.path] = pairs
    if count:
        examples = first_few([f"{here} = {there}" for here, there in pairs[:3]], count)
        both = f"{reader.path} and {other.path}"
        report.failures.append(f"Images in both {both}: {count:,} ({examples}).")


def _sizes(survey: Survey) -> set[tuple[int, int]]:
    return {form.shape[1:] for form in survey.forms}


def _write_sheet(
    path: StrPath, reader: Reader, survey: Survey, count: int, names: ClassNames | None
) -> None:
    from caffetools._jobs.inspect.sheet import draw_records, sample_across_classes
    from caffetools.io._sheet import write_picture

    indices = sample_across_classes(survey, count)
    records = ((key, reader.get(key) or b"") for key in keys_at(reader, indices))
    write_picture(path, draw_records(records, names))
