"""convert_imageset: a list of images as a database. The steps are in `_pipeline/conversion`."""

from caffetools._jobs.job import job
from caffetools._pipeline.conversion.options import ConvertOptions
from caffetools._pipeline.conversion.plan import read_entries
from caffetools._pipeline.conversion.run import ConvertReport, convert


@job(ConvertOptions)
def convert_imageset(options: ConvertOptions) -> ConvertReport:
    """Convert a list of images to a database of Datums."""
    return convert(options, read_entries(options))
