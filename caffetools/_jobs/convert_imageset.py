"""convert_imageset: a list of images as a database. The steps are in `_pipeline/conversion`."""

from caffetools._jobs.job import job
from caffetools._pipeline.conversion.options import ConvertOptions
from caffetools._pipeline.conversion.plan import read_entries, read_root
from caffetools._pipeline.conversion.run import ConvertReport, convert
from caffetools.errors import OptionError


@job(ConvertOptions)
def convert_imageset(options: ConvertOptions) -> ConvertReport:
    """Convert a list of images to a database of Datums."""
    if not options.reads_root:
        return convert(options, read_entries(options))
    folder = read_root(options)
    if folder.boxes:
        raise OptionError(f"{options.root} has boxes. `caffetools convert_annoset` stores those.")
    return convert(options, folder.dataset.entries, class_names=folder.class_names)
