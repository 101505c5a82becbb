"""From the path to the report that fits it.

Starting up is most of the time that a database takes, so all else loads when it is asked for.
"""

import contextlib
import os
from collections.abc import Callable
from typing import TYPE_CHECKING

from caffetools._analysis.problems import Problem
from caffetools._analysis.project.file_kinds import ProjectFile
from caffetools._analysis.summary import DatasetReport
from caffetools._base.outputs import Outputs, file_kind
from caffetools._base.types import Array, StrPath
from caffetools._formats.recognise import open_source
from caffetools._formats.source import Source
from caffetools._jobs.inspect.dataset import inspect_dataset
from caffetools._jobs.inspect.options import InspectOptions
from caffetools._jobs.job import job

if TYPE_CHECKING:
    from caffetools._analysis.project.report import ProjectReport
    from caffetools._jobs.inspect.files import ListReport, MeanFileReport
    from caffetools._jobs.inspect.records import Detail, Rows

_PAGE = file_kind("no report of inspect", rb'<!DOCTYPE html>.{,200}"generator" content="caffetools')


@job(InspectOptions)
def inspect(
    options: InspectOptions,
) -> "DatasetReport | ListReport | MeanFileReport | ProjectReport | Detail | Rows":
    """Describe and check a dataset, a mean, a list or a Caffe project. See `failures`."""
    mode = options.mode()
    if options.project_file:
        return _report_on_project(options.project_file, options)
    if mode in ("a mean", "a list"):
        from caffetools._jobs.inspect.files import inspect_list, inspect_mean

        report = inspect_mean(options) if mode == "a mean" else inspect_list(options)
        report.judge(options.strict, options.allow)
        return report
    with (
        open_source(options.path, options, limit=options.limit, backend=options.backend) as source,
        Outputs(*options.inputs, source.storage.files_like, overwrite=options.overwrite) as outputs,
    ):
        if mode == "a dataset":
            return _report_on_dataset(source, options, outputs)
        from caffetools._jobs.inspect.records import list_records, show_record

        if mode == "--list":
            return list_records(source, options)
        detail = show_record(source, options, _open_sheet(options, outputs))
        outputs.publish()
        return detail


def _report_on_project(kind: ProjectFile, options: InspectOptions) -> "ProjectReport":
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
            from caffetools._jobs.inspect.page import page_file

            page.write(page_file(found, options))
    outputs.publish()
    return report


def _open_sheet(options: InspectOptions, outputs: Outputs) -> Callable[[Array], object] | None:
    if not options.sheet:
        return None
    from caffetools._report.drawing import open_picture

    return open_picture(outputs, options.sheet, _datasets(options))


def _datasets(options: InspectOptions) -> list[StrPath]:
    return [options.path, *options.disjoint_from, *filter(None, [options.label_db])]
