"""From the path to the report that fits it."""

import contextlib
import dataclasses
import os

from caffetools._analysis.problems import Problem
from caffetools._analysis.project.recognise import ProjectFile
from caffetools._analysis.project.report import ProjectReport
from caffetools._analysis.summary import DatasetReport
from caffetools._base.outputs import Outputs, file_kind
from caffetools._base.types import StrPath
from caffetools._formats.recognise import FORMATS, open_source, recognise
from caffetools._formats.source import Reading, Source
from caffetools._jobs.inspect.dataset import inspect_dataset
from caffetools._jobs.inspect.files import ListReport, MeanFileReport, inspect_list, inspect_mean
from caffetools._jobs.inspect.options import InspectOptions
from caffetools._jobs.inspect.records import Detail, Draw, Rows, list_records, show_record
from caffetools._jobs.job import job
from caffetools._report.commands import Invocation

Inspection = DatasetReport | ListReport | MeanFileReport | ProjectReport | Detail | Rows
_PAGE = file_kind("no report of inspect", rb'<!DOCTYPE html>.{,200}"generator" content="caffetools')


@job(InspectOptions)
def inspect(options: InspectOptions) -> Inspection:
    """Describe and check a dataset, a mean, a list or a Caffe project. See `failures`."""
    mode = options.mode()
    if options.project_file:
        return _report_on_project(options.project_file, options)
    if mode in ("a mean", "a list"):
        report = inspect_mean(options) if mode == "a mean" else inspect_list(options)
        report.judge(options.strict, options.allow)
        return report
    with (
        open_source(options.path, options, limit=options.limit, backend=options.backend) as source,
        Outputs(*options.inputs, source.files_like, overwrite=options.overwrite) as outputs,
    ):
        if mode == "--list":
            return list_records(source, options)
        if mode == "a dataset":
            return _report_on_dataset(source, options, outputs)
        detail = show_record(source, options, _open_sheet(options, outputs))
        outputs.publish()
        return detail


def _report_on_project(kind: ProjectFile, options: InspectOptions) -> ProjectReport:
    """The check loads Caffe's schema and every layer, which a dataset's report does without."""
    from caffetools._analysis.project.check import check_project

    report = check_project(
        os.fspath(options.path),
        kind,
        weights=os.fspath(options.weights) if options.weights else None,
        verify=options.verify,
        progress=options.progress,
        jobs=options.jobs,
    )
    report.judge(options.strict, options.allow)
    return report


def _report_on_dataset(source: Source, options: InspectOptions, outputs: Outputs) -> DatasetReport:
    """The drawing code loads OpenCV and Pillow, which a plain report does without."""
    draw = _open_sheet(options, outputs)
    page = options.html and outputs.open(options.html, _PAGE, outside=_datasets(options))
    with contextlib.ExitStack() as others:
        found = inspect_dataset(source, options, others)
        report = found.report
        report.judge(options.strict, options.allow)
        if draw and not report.labels:
            sentence = f"{source.name} holds no Datum, so there is nothing to draw."
            report.fail([Problem("nothing_to_draw", sentence)])
            return report
        if draw:
            from caffetools._report.contact_sheet import draw_dataset

            draw(draw_dataset(found, options.sheet_count or 24))
        if page:
            from caffetools._report.page import page_of

            page.write(page_of(found, _invocation(options)).encode())
    outputs.publish()
    return report


def _open_sheet(options: InspectOptions, outputs: Outputs) -> Draw | None:
    if not options.sheet:
        return None
    from caffetools._report.drawing import open_picture

    return open_picture(outputs, options.sheet, _datasets(options))


def _datasets(options: InspectOptions) -> list[StrPath]:
    return [options.path, *options.disjoint_from, *filter(None, [options.label_db])]


def _invocation(options: InspectOptions) -> Invocation:
    """The flags that were given for reading, so that the page's commands read the same records."""
    needed = FORMATS[recognise(options.path, options.list_encoding)].uses
    reading: list[str] = []
    naming: list[str] = []
    for field in dataclasses.fields(Reading):
        value = getattr(options, field.name)
        if field.name == "progress" or value == field.default:
            continue
        only_names = field.name == "labels_file" and field.name not in needed
        words = [f"--{field.name}"] if value is True else [f"--{field.name}", str(value)]
        (naming if only_names else reading).extend(words)
    label_db = os.fspath(options.label_db) if options.label_db else None
    others = [os.fspath(path) for path in options.disjoint_from]
    return Invocation(os.fspath(options.path), reading, naming, label_db, others, options.similar)
