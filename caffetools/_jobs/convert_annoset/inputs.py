"""What convert_annoset reads before any image: its LIST, its annotation files and its label map."""

import os

from caffetools._base.packed import PackedBytes
from caffetools._base.wording import first_few, log
from caffetools._formats.boxes.annotated_list import named_whole_files
from caffetools._formats.boxes.annotations import OtherTypeError
from caffetools._formats.boxes.box_table import BoxTable
from caffetools._formats.boxes.coco import CocoFile
from caffetools._formats.boxes.files import AnnotationFiles, WholeFile, annotation_place
from caffetools._formats.boxes.yolo import YoloNames, label_path
from caffetools._formats.label_maps import BACKGROUND, LabelMap, read_label_map
from caffetools._formats.lists.image_list import ImageList
from caffetools._jobs.convert_annoset.options import AnnosetOptions
from caffetools._pipeline.conversion.plan import check_key_lengths, read_entries, read_root
from caffetools.errors import FormatError, OptionError
from caffetools.io._archives.roots import open_root, read_inside

_MOST_FILES_TO_TRY = 100


def read_annotated(options: AnnosetOptions) -> tuple[ImageList, AnnotationFiles]:
    if options.list_kind == "folder":
        folder = read_root(options)
        if not folder.boxes:
            raise OptionError(f"{options.root} has no boxes. convert_imageset stores its classes.")
        return folder.dataset.entries, folder.boxes.files
    if options.list_kind != "list":
        return _read_whole_file(options)
    if options.label_type == "yolo":
        return _read_yolo_list(options)
    entries = read_entries(options, "annotation")
    files = AnnotationFiles(options.label_type, named_whole_files(entries, options.list_encoding))
    _check_label_type(entries, files)
    return entries, files


def _check_label_type(entries: ImageList, files: AnnotationFiles) -> None:
    """A wrong --label_type ends here, not in a warning for every image."""
    mismatch = None
    for index in range(min(len(entries), _MOST_FILES_TO_TRY)):
        try:
            files.of_entry(entries, index)
        except OtherTypeError as error:
            place = f"{entries.where(index)}: {annotation_place(entries, index)}"
            mismatch = mismatch or f"{place}: {error}."
        except FormatError:  # its line will name the cause
            continue
        else:
            return
    if mismatch:
        raise FormatError(mismatch)


def _read_whole_file(options: AnnosetOptions) -> tuple[ImageList, AnnotationFiles]:
    path, encoding = options.image_list, options.list_encoding
    root = open_root(options.root, encoding)  # first, so that one archive is indexed once
    file: WholeFile
    if options.list_kind == "coco":
        file = CocoFile(path, read_inside(path, encoding))
    else:
        file = BoxTable(path, options, encoding)
    split = options.choose_split(file.name, file.splits)
    entries = ImageList(file.name, root)
    for row in file.splits[split] if split else range(len(file.paths)):
        entries.add(file.paths[row], 0)
        entries.lines.append(file.lines[row])
    if not entries:
        raise FormatError(f"{file.name} lists no images.")
    check_key_lengths(entries)
    return entries, AnnotationFiles(options.label_type, {b"": file})


def _read_yolo_list(options: AnnosetOptions) -> tuple[ImageList, AnnotationFiles]:
    """Darknet's own lists name only the images."""
    entries, label_files = read_entries(options, "optional annotation"), PackedBytes()
    for image, listed in zip(entries.paths, entries.annotations, strict=True):
        label_files.append(listed or label_path(image, entries.root))
    entries.annotations = label_files
    if any(map(entries.root.find, entries.paths)) and not any(map(entries.root.find, label_files)):
        log.warning(
            "None of the label files exists, so no image has boxes. The first would be %s.",
            os.fsdecode(entries.root.joined(label_files[0])),
        )
    names = YoloNames(entries.root, label_files, options.list_encoding)
    return entries, AnnotationFiles("yolo", yolo_names=names)


def choose_label_map(files: AnnotationFiles, options: AnnosetOptions) -> LabelMap | None:
    """The map of --label_map_file, or the files' own. Text files that hold labels need none."""
    if options.label_map_file:
        label_map = read_label_map(options.label_map_file)
        if options.check_label:
            label_map.require_distinct_names()
        files.use(label_map)
        return label_map
    if items := files.own_items():
        label_map = LabelMap(items, next((f.name for f in files.whole_files.values()), "its names"))
        if files.whole_files and options.list_kind != "folder":  # which numbers all its files
            _warn_of_own_numbers(label_map, next(iter(files.whole_files.values())))
        return label_map
    if options.label_type not in ("txt", "yolo"):
        raise OptionError(
            "--anno_type detection needs --label_map_file. "
            "`caffetools make_list --anno_type detection` and create_label_map write one."
        )
    return None


def _warn_of_own_numbers(label_map: LabelMap, file: WholeFile) -> None:
    classes = (item for item in label_map.items if item != BACKGROUND)
    if not (moved := [f"{i.name} to {i.label}" for i in classes if i.name != str(i.label)]):
        return
    if isinstance(file, CocoFile):
        how = "labels count from 1 without gaps, so category ids are renumbered"
    else:
        how = "its classes are numbered by themselves, and another table's may differ"
    log.warning(
        "%s: %s: %s. `caffetools create_label_map` writes this map from that file, and "
        "--label_map_file sets another.",
        label_map.file_name,
        how,
        first_few(moved),
    )
