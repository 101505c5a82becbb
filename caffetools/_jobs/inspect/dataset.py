"""Inspecting a whole dataset: the passes and checks that the options ask for."""

import contextlib
from collections.abc import Iterator

from caffetools._analysis import findings
from caffetools._analysis.examined import Examined
from caffetools._analysis.expectations import Expectations
from caffetools._analysis.problems import Problem
from caffetools._analysis.summary import DatasetReport, summarise
from caffetools._analysis.survey import Survey
from caffetools._analysis.surveying import Depth, survey_of
from caffetools._formats.recognise import open_compared, open_targets
from caffetools._formats.source import Source
from caffetools._jobs.inspect.copies import Other, compare, find_identical
from caffetools._jobs.inspect.names import numbering_problems, shown_names
from caffetools._jobs.inspect.options import InspectOptions
from caffetools._jobs.inspect.targets import check_targets
from caffetools.errors import OptionError


def inspect_dataset(
    source: Source, options: InspectOptions, cleanup: contextlib.ExitStack
) -> Examined:
    """The other sources that it opens close with `cleanup`."""
    if options.expect.fingerprint and not source.codec.holds_values:
        raise OptionError(f"Only a database has a fingerprint, and {source.name} is none.")
    others = [
        cleanup.enter_context(open_compared(path, options, source))
        for path in options.disjoint_from
    ]
    targets = _open_targets(source, options, cleanup)
    for database in (source, targets):
        if options.verify and not options.limit and database is not None:
            database.storage.verify()

    wants_fingerprint = bool(options.fingerprint or options.expect.fingerprint)
    depth = Depth(
        decode=options.verify or options.similar or bool(others or options.html),
        fingerprint=wants_fingerprint and source.codec.holds_values,
        likenesses=bytearray() if options.similar else None,
        shapes=bool(options.html) or targets is not None,
    )
    survey = survey_of(source, depth, options.progress, options.jobs)
    report = summarise(source, survey, depth.fingerprint, has_own_labels=targets is None)
    report.limit, report._names = options.limit, shown_names(source, options.class_names)
    found = Examined(report, source, survey)

    if targets is not None:
        check_targets(found, targets, depth.decode, options)
    if report.mask_classes:
        report.note(findings.mask_problems(report._classes()))
    report.fail(_unmet_expectations(report, survey, options.expect))
    if options.verify or options.html:
        find_identical(found, options.similar)
    if options.verify:
        report.fail(_verification_failures(report))
    if options.similar or others:
        compared = depth._replace(fingerprint=False, shapes=False)
        surveys = [survey_of(other, compared, options.progress, options.jobs) for other in others]
        names = [shown_names(other, options.class_names) for other in others]
        compare(found, list(map(Other, others, surveys, names)), options.similar)
    report.note(findings.name_problems(report._classes(), report._empty_classes(), report._names))
    report.note(numbering_problems(source, options.class_names))
    return found


def _open_targets(
    source: Source, options: InspectOptions, cleanup: contextlib.ExitStack
) -> Source | None:
    if options.label_db:
        return cleanup.enter_context(open_targets(options.label_db, options, options.limit))
    if source.image_files is None:
        return None
    from caffetools._formats.listed_targets import listed_targets

    return listed_targets(source)


def _unmet_expectations(
    report: DatasetReport, survey: Survey, expect: Expectations
) -> Iterator[Problem]:
    yield from expect.unmet_count(report.count)
    yield from expect.unmet_shape(survey.shapes(), report.count)
    if report.boxes:
        yield from expect.unmet_box_classes(report._classes())
    elif expect.classes != 1 or not report.mask_classes:  # each mask's own label is 0
        yield from expect.unmet_classes(report._classes())
    yield from expect.unmet_fingerprint(report.fingerprint)


def _verification_failures(report: DatasetReport) -> Iterator[Problem]:
    if bad := report.not_datums + report.bad_images:
        yield Problem("bad_images", f"Bad records: {bad:,} of {report.count:,}.")
    elif not report.count:
        yield Problem("empty", "There are no records to verify.")
    if foreign := sum(report.dialects.values()):
        sentence = f"Records that Caffe cannot read: {foreign:,} of {report.count:,}."
        yield Problem("foreign_records", sentence)
