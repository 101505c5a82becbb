"""From the path to the report that fits it."""

import contextlib

from caffetools._analysis.summary import DatasetReport
from caffetools._base.outputs import Outputs, file_kind
from caffetools._formats.recognise import open_source
from caffetools._jobs.inspect.dataset import inspect_dataset
from caffetools._jobs.inspect.files import ListReport, MeanFileReport, inspect_list, inspect_mean
from caffetools._jobs.inspect.options import InspectOptions
from caffetools._jobs.inspect.records import Detail, Rows, list_records, show_record
from caffetools._jobs.job import job

Inspection = DatasetReport | ListReport | MeanFileReport | Detail | Rows
_PAGE = file_kind("no report of inspect", rb'<!DOCTYPE html>.{,200}"generator" content="caffetools')


@job(InspectOptions)
def inspect(options: InspectOptions) -> Inspection:
    """Describe and check a dataset, a mean file or an image list. See the report's `failures`."""
    mode = options.mode()
    if mode == "a mean":
        return inspect_mean(options)
    if mode == "a list":
        return inspect_list(options)
    with (
        open_source(options.path, options, limit=options.limit, backend=options.backend) as source,
        contextlib.ExitStack() as others,
        Outputs(options.labels_file, source.files_like, overwrite=options.overwrite) as outputs,
    ):
        if mode == "--list":
            return list_records(source, options)
        inputs = [options.path, *options.disjoint_from, *filter(None, [options.label_db])]
        draw = None
        if options.sheet:
            from caffetools._report.drawing import open_picture

            draw = open_picture(outputs, options.sheet, inputs)
        if mode == "one record":
            detail = show_record(source, options, draw)
            outputs.publish()
            return detail
        page = options.html and outputs.open(options.html, _PAGE, outside=inputs)
        found = inspect_dataset(source, options, others)
        if draw and not found.report.labels:
            found.report.failures.append(
                f"{source.name} holds no Datum, so there is nothing to draw."
            )
            return found.report
        if draw:
            from caffetools._report.contact_sheet import draw_dataset

            draw(draw_dataset(found, options.sheet_count or 24))
        if page:
            from caffetools._report.page import page_of

            page.write(page_of(found).encode())
        outputs.publish()
    return found.report
