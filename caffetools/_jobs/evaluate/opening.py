"""Opening the dataset, with its classes numbered as the net's are."""

import os

from caffetools._formats.boxes.annotated_list import ends_in_annotations, read_annotated_list
from caffetools._formats.boxes.source import BoxSource
from caffetools._formats.label_maps import display_names
from caffetools._formats.lists.labels_file import given_label_map, read_class_names
from caffetools._formats.meaning import named_by
from caffetools._formats.recognise import open_source, recognise
from caffetools._formats.source import Source
from caffetools._jobs.evaluate.options import EvaluateOptions
from caffetools._nets.model import Model
from caffetools.errors import OptionError


def open_dataset(model: Model, options: EvaluateOptions) -> Source:
    """A source's own classes meet the net's label map by name, as they would a --labels_file."""
    is_list = recognise(options.source, options.list_encoding) == "list"
    if is_list and ends_in_annotations(options.source, options):
        return _open_detection_list(model, options)
    source, label_map = open_source(options.source, options), stated_label_map(model)
    if label_map and source.class_names and not options.labels_file:
        return named_by(source, read_class_names(label_map))
    return source


def stated_label_map(model: Model) -> str | None:
    """The one that SSD's data layer names, if it is here."""
    layer = model.net.data_layer
    path = layer.annotated_data_param.label_map_file if layer else ""
    return path if os.path.isfile(path) else None


def _open_detection_list(model: Model, options: EvaluateOptions) -> Source:
    entries, files = read_annotated_list(options.source, options)
    path, label_map, names = options.labels_file or stated_label_map(model), None, None
    if path:
        label_map = given_label_map(path, options.list_encoding)
        files.use(label_map)
        names = display_names(label_map.items)
    elif files.label_type != "txt":  # whose files hold the labels themselves
        raise OptionError(
            f"The boxes of {entries.name} need the net's label map. Pass it as --labels_file."
        )
    return BoxSource.in_list_order(entries, class_names=names, files=files, label_map=label_map)
