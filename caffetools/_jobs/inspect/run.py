"""From the path to the report that fits it."""

from caffetools._formats.recognise import open_source
from caffetools._jobs.inspect.dataset import DatasetReport, inspect_dataset
from caffetools._jobs.inspect.files import ListReport, MeanFileReport, inspect_list, inspect_mean
from caffetools._jobs.inspect.options import InspectOptions
from caffetools._jobs.inspect.records import Detail, Rows, list_records, show_record
from caffetools._jobs.job import job
from caffetools._outputs import Outputs

Inspection = DatasetReport | ListReport | MeanFileReport | Detail | Rows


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
        Outputs(options.labels_file, source.files_like, overwrite=options.overwrite) as outputs,
    ):
        if mode == "--list":
            return list_records(source, options)
        draw = None
        if options.sheet:
            from caffetools.io._sheet import open_picture

            draw = open_picture(outputs, options.sheet, [options.path, *options.disjoint_from])
        report = (show_record if mode == "one record" else inspect_dataset)(source, options, draw)
        if not isinstance(report, DatasetReport) or report.labels:  # else nothing was drawn
            outputs.publish()
    return report
