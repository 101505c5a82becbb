"""Opening what is split, and finding the lines that can stand for its records."""

import os
from typing import NamedTuple

from caffetools._formats.boxes.annotated_list import ends_in_annotations, read_annotated_list
from caffetools._formats.boxes.files import AnnotationFiles
from caffetools._formats.boxes.source import BoxSource
from caffetools._formats.database import refuse_crnn
from caffetools._formats.folders import open_folder
from caffetools._formats.images import file_source
from caffetools._formats.label_maps import LabelMap
from caffetools._formats.lists.image_list import ImageList
from caffetools._formats.meaning import named_by
from caffetools._formats.recognise import open_source, recognise, refuse_unused
from caffetools._formats.source import Source
from caffetools._jobs.split.options import SplitOptions


class Whole(NamedTuple):
    source: Source
    entries: ImageList | None  # if the parts are to be lists
    label_map: LabelMap | None = None  # that goes with lists for detection
    annotations: AnnotationFiles | None = None  # of a list, which has no label map


def open_whole(options: SplitOptions) -> Whole:
    refuse_unused(options, [options.source])
    kind = recognise(options.source, options.list_encoding)
    if kind == "folder":
        return _open_folder(options)
    if kind == "list" and ends_in_annotations(options.source, options):
        entries, files = read_annotated_list(options.source, options)
        return Whole(file_source(entries, "list"), entries, annotations=files)
    source = open_source(options.source, options)
    refuse_crnn(source, "split")
    return Whole(source, source.image_files)


def _open_folder(options: SplitOptions) -> Whole:
    folder = open_folder(os.fspath(options.source), options)
    if not isinstance(folder, BoxSource):  # class folders have been numbered by --labels_file
        return Whole(folder, folder.entries)
    if options.class_names:  # which is then the label map to convert the lists with
        return Whole(named_by(folder, options.class_names), folder.entries)
    return Whole(folder, folder.entries, folder.label_map)
