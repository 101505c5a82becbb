"""convert_annoset, from its list and label map to convert_imageset's pipeline."""

from caffetools._formats.label_maps import display_names
from caffetools._jobs.convert_annoset.annotator import BoxAnnotator
from caffetools._jobs.convert_annoset.inputs import choose_label_map, read_annotated
from caffetools._jobs.convert_annoset.options import AnnosetOptions
from caffetools._jobs.job import job
from caffetools._pipeline.conversion.plan import read_entries
from caffetools._pipeline.conversion.run import ConvertReport, convert


@job(AnnosetOptions)
def convert_annoset(options: AnnosetOptions) -> ConvertReport:
    """Convert images with their boxes to a database of SSD's AnnotatedDatums."""
    if not options.is_detection:
        return convert(options, read_entries(options), BoxAnnotator(options, None, None))
    entries, files = read_annotated(options)
    label_map = choose_label_map(files, options)
    names = display_names(label_map.items) if label_map else None
    return convert(options, entries, BoxAnnotator(options, label_map, files), names)
