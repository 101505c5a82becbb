"""Inspecting a whole dataset: the passes and checks that the options ask for."""

import contextlib
from collections.abc import Iterator

from caffetools._analysis import findings
from caffetools._analysis.copies import (
    Grouping,
    Repeats,
    conflicts_in,
    group_images,
    incomparable,
    keys_of,
    repeats_in,
    shared_images,
)
from caffetools._analysis.examined import Examined, Leak
from caffetools._analysis.findings import MOST_NAMED
from caffetools._analysis.summary import DatasetReport, summarise
from caffetools._analysis.survey import Depth, Survey, survey_of
from caffetools._analysis.targets import first_other_key, other_count
from caffetools._base.wording import first_few
from caffetools._formats.database import DatabaseSource
from caffetools._formats.lists.class_names import ClassNames
from caffetools._formats.recognise import open_source
from caffetools._formats.source import Source
from caffetools._jobs.inspect.options import InspectOptions
from caffetools.errors import OptionError


def inspect_dataset(
    source: Source, options: InspectOptions, cleanup: contextlib.ExitStack
) -> Examined:
    """The other sources that it opens close with `cleanup`."""
    expect, names = options.expect, options.class_names
    if expect.fingerprint and not source.holds_values:
        raise OptionError(f"Only a database has a fingerprint, and {source.name} is none.")
    others = [cleanup.enter_context(open_source(path, options)) for path in options.disjoint_from]
    labels = _open_labels(source, options, cleanup)
    for database in (source, labels):
        if options.verify and not source.limit and isinstance(database, DatabaseSource):
            database.views.verify()
    depth = Depth(
        decode=options.verify or options.similar or bool(others or options.html),
        fingerprint=bool(options.fingerprint or expect.fingerprint) and source.holds_values,
        likenesses=bytearray() if options.similar else None,
    )
    survey = survey_of(source, depth, options.progress, options.jobs)
    report = summarise(source, survey, depth.fingerprint, has_own_labels=labels is None)
    report.limit, report._names = options.limit, names or _folder_names(source)
    found = Examined(report, source, survey, labels, survey.contents.examples)
    if labels is not None:
        _check_labels(found, labels, depth, options)
    classes = report._classes()
    if report.mask_classes:
        report.problems += findings.mask_problems(classes)
    report.failures += expect.unmet_count(report.count)
    report.failures += expect.unmet_shape(survey.shapes(), report.count)
    if expect.classes != 1 or not report.mask_classes:  # each mask's own label is 0
        report.failures += expect.unmet_classes({0, *classes} if report.boxes else classes)
    report.failures += expect.unmet_fingerprint(report.fingerprint)
    if options.verify or options.html:
        _find_identical(found)
    if options.verify:
        report.failures += _verification_failures(report)
    depth = depth._replace(fingerprint=False)
    surveys = [survey_of(other, depth, options.progress, options.jobs) for other in others]
    if options.similar or others:
        _compare(found, others, surveys, options.similar)
    report.problems += findings.nameless_labels(classes, names)
    return found


def _open_labels(
    source: Source, options: InspectOptions, cleanup: contextlib.ExitStack
) -> Source | None:
    if options.label_db:
        return cleanup.enter_context(open_source(options.label_db, options, limit=source.limit))
    if source.format != "list":
        return None
    from caffetools._jobs.inspect.listed_labels import listed_labels

    return listed_labels(source)


def _folder_names(source: Source) -> ClassNames | None:
    folders = source.class_folders
    return ClassNames(list(folders.items()), [], source.name) if folders else None


def _check_labels(found: Examined, labels: Source, depth: Depth, options: InspectOptions) -> None:
    report = found.report
    survey = survey_of(labels, Depth(depth.decode), options.progress, options.jobs)
    bad = survey.not_datums + survey.bad_images
    report.mask_classes = survey.contents.mask_classes(len(survey))
    if report.mask_classes:
        found.examples = survey.contents.examples
    if bad:
        causes = first_few([f"{record.key}: {record.cause}" for record in survey.bad], bad)
        sentence = f"Bad labels in {labels.name}: {bad:,} ({causes})."
        (report.failures if options.verify else report.problems).append(sentence)
    if mismatch := other_count(found.source, report.count, labels):
        report.failures.append(mismatch)
        found.labels = None
        found.examples = {}
    elif options.label_db and (mismatch := first_other_key(found.source, labels)):
        report.problems.append(mismatch)


def _repeats(found: Examined, ours: Grouping) -> Repeats:
    conflicts = conflicts_in(found.source, found.survey, ours, found.labels)
    found.repeats = repeats_in(found.source, found.survey, ours, conflicts)
    return found.repeats


def _find_identical(found: Examined) -> None:
    report, repeats = found.report, _repeats(found, group_images([found.survey], similar=False)[0])
    report.identical = repeats.groups
    if repeats.conflicts:
        report.problems.append(f"Images that appear under different labels: {repeats.conflicts:,}.")
    if repeats.copies:
        report.problems.append(f"Records that repeat an earlier image: {repeats.copies:,}.")


def _verification_failures(report: DatasetReport) -> Iterator[str]:
    if bad := report.not_datums + report.bad_images:
        yield f"Bad records: {bad:,} of {report.count:,}."
    elif not report.count:
        yield "There are no records to verify."
    if foreign := sum(report.dialects.values()):
        yield f"Records that Caffe cannot read: {foreign:,} of {report.count:,}."


def _compare(found: Examined, others: list[Source], surveys: list[Survey], similar: bool) -> None:
    report, source = found.report, found.source
    ours, *rest = group_images([found.survey, *surveys], similar=similar)
    if similar:
        _report_similar(found, ours)
    for other, survey, theirs in zip(others, surveys, rest, strict=True):
        if obstacle := incomparable([source, other], [found.survey, survey], similar):
            report.failures.append(obstacle)
            continue
        here, there = shared_images(ours, theirs)
        count, here, there = len(here), here[:MOST_NAMED], there[:MOST_NAMED]
        pairs = list(zip(keys_of(source, here), keys_of(other, there), strict=True))
        report.shared[other.name] = pairs
        if count:
            found.leaks.append(Leak(other, count, here.tolist(), there.tolist()))
            examples = first_few([f"{a} = {b}" for a, b in pairs[:3]], count)
            both = f"{'Look-alike images' if similar else 'Images'} in both {source.name}"
            report.failures.append(f"{both} and {other.name}: {count:,} ({examples}).")


def _report_similar(found: Examined, ours: Grouping) -> None:
    exact = found.repeats or Repeats([], 0, 0, 0)  # which need no second mention
    report, repeats = found.report, _repeats(found, ours)
    report.similar = repeats.groups
    report.too_plain = found.survey.too_plain(ours.indices)
    if repeats.conflicts != exact.conflicts:
        report.problems.append(f"Groups of look-alikes whose labels differ: {repeats.conflicts:,}.")
    if repeats.copies != exact.copies:
        report.problems.append(f"Records that look like an earlier image: {repeats.copies:,}.")
