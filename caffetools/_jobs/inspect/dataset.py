"""The report on a whole dataset."""

import contextlib
import dataclasses
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from caffetools._formats.database import DatabaseSource
from caffetools._formats.recognise import open_source
from caffetools._formats.source import Source
from caffetools._jobs.inspect import findings
from caffetools._jobs.inspect.findings import Gaps
from caffetools._jobs.inspect.fingerprint import fingerprint_of
from caffetools._jobs.inspect.identical import Identical, Repeats, identical_images, shared_images
from caffetools._jobs.inspect.options import InspectOptions
from caffetools._jobs.inspect.records import Draw
from caffetools._jobs.inspect.survey import NO_LABEL, BadRecord, Survey, survey_of
from caffetools._jobs.job import Report, ShapeCount, shape_counts
from caffetools._wording import first_few, log
from caffetools.db._shards import read_note
from caffetools.io._class_names import ClassNames


@dataclasses.dataclass
class DatasetReport(Report):
    kind: str  # database, or else as `backend`
    backend: str  # lmdb, leveldb, folder, list, ...
    count: int
    bytes: int  # of its files
    shards: int  # that were read as one; 0 for a single database
    shapes: list[ShapeCount]
    formats: dict[str, int]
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
    _names: ClassNames | None = None


def inspect_dataset(source: Source, options: InspectOptions, draw: Draw | None) -> DatasetReport:
    expect, names = options.expect, options.class_names
    with contextlib.ExitStack() as cleanup:
        others = [
            cleanup.enter_context(open_source(path, options)) for path in options.disjoint_from
        ]
        fingerprint = options.fingerprint and source.holds_values
        decode = options.verify or bool(others)
        survey = survey_of(source, options, decode=decode, fingerprint=fingerprint)
        report = _summarise(source, survey, fingerprint)
        report.limit, report._names = options.limit, names
        report.failures += expect.unmet_count(report.count)
        report.failures += expect.unmet_shape(survey.shapes(), report.count)
        report.failures += expect.unmet_classes(report.labels)
        if options.verify:
            _verify(report, identical_images(source, survey))
        for other in others:
            _check_disjoint(report, source, survey, other, survey_of(other, options, decode=True))
    if draw and not report.labels:
        report.failures.append(f"{source.name} holds no Datum, so there is nothing to draw.")
    elif draw:
        from caffetools._jobs.inspect.sheet import draw_records, sample_across_classes

        indices = sample_across_classes(survey, options.sheet_count or 24)
        draw(draw_records(source.gather(indices), names))
    report.problems += findings.nameless_labels(report.labels, names)
    return report


def _summarise(source: Source, survey: Survey, fingerprint: bool) -> DatasetReport:
    formats: Counter[str] = Counter()
    for form, count in survey.forms.items():
        formats[form.format] += count
    labels = np.frombuffer(survey.labels, np.int64)
    labels = labels[labels != NO_LABEL]
    parts = source.views.parts if isinstance(source, DatabaseSource) else []
    is_single = parts == [Path(source.name).absolute()]
    report = DatasetReport(
        kind="database" if parts else source.format,
        backend=source.format,
        count=len(survey),
        bytes=source.size_on_disk,
        shards=0 if is_single else len(parts),
        shapes=shape_counts(survey.shapes()),
        formats=dict(formats.most_common()),
        labels=findings.histogram(labels),
        annotated=survey.annotated,
        key_gaps=_key_gaps(survey, is_shard=is_single and read_note(parts[0]) is not None),
        not_datums=survey.not_datums,
        bad_images=survey.bad_images,
        bad=survey.bad,
        fingerprint=fingerprint_of(bytes(survey.block_digests)) if fingerprint else None,
    )
    report.problems += _record_problems(report)
    report.problems += findings.shape_problems(survey.shapes())
    if not survey.annotated:  # whose classes are in the annotations
        reorder = None if source.format == "folder" else "copy --shuffle"  # a folder has no order
        report.problems += findings.label_problems(labels, report.labels, reorder)
    return report


def _key_gaps(survey: Survey, is_shard: bool) -> Gaps | None:
    numbers = np.sort(np.frombuffer(survey.key_numbers, np.int64))
    # Numbers that repeat, as in 2007_000027, are no positions.
    if not 0 < len(numbers) == len(survey) or not np.diff(numbers).all():
        return None
    return findings.gaps_in(numbers, int(numbers[0]) if is_shard else 0)


def _record_problems(report: DatasetReport) -> Iterator[str]:
    if not report.count:
        yield "The database is empty."
    for title, count, is_datum in (
        ("Records that are no Datum", report.not_datums, False),
        ("Bad images", report.bad_images, True),
    ):
        if count:
            keys = [record.key for record in report.bad if record._is_datum == is_datum]
            yield f"{title}: {count:,} ({first_few(keys, count)})."


def _verify(report: DatasetReport, repeats: Repeats) -> None:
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
    report: DatasetReport, source: Source, survey: Survey, other: Source, theirs: Survey
) -> None:
    for path, side in ((source.name, survey), (other.name, theirs)):
        if not side.forms:
            report.failures.append(f"{path} holds no image to compare.")
            return
        if unread := len(side) - side.forms.total():
            log.warning("%s: records without an image to compare: %d.", path, unread)
    if not _sizes(survey) & _sizes(theirs):
        log.warning(
            "%s and %s share no height×width, so --disjoint_from cannot fail: "
            "a resized copy is another image.",
            source.name,
            other.name,
        )
    count, pairs = shared_images(source, survey, other, theirs)
    report.shared[other.name] = pairs
    if count:
        examples = first_few([f"{here} = {there}" for here, there in pairs[:3]], count)
        both = f"{source.name} and {other.name}"
        report.failures.append(f"Images in both {both}: {count:,} ({examples}).")


def _sizes(survey: Survey) -> set[tuple[int, int]]:
    return {form.shape[1:] for form in survey.forms}
