"""make_list, from its options to the files that it writes."""

import dataclasses
import filecmp
import os

from caffetools._base.outputs import Kind, Outputs, check_place, naming_write_errors
from caffetools._base.staging import Stage
from caffetools._base.types import StrPath
from caffetools._base.wording import first_few, log
from caffetools._formats.boxes.box_folder import BoxFolder, find_boxes
from caffetools._formats.folder_layouts.folder_dataset import FolderDataset
from caffetools._formats.folders import boxes_in, read_classes
from caffetools._formats.label_maps import LabelMap, serialize_label_map
from caffetools._formats.lists.file_tree import FileTree
from caffetools._formats.lists.labels_file import given_label_map
from caffetools._formats.lists.writing import LABEL_MAP_NAME, LABELS_NAME, write_class_names
from caffetools._formats.source import Splits
from caffetools._formats.splits import choose_split
from caffetools._jobs.job import job
from caffetools._jobs.make_list.label_map import own_label_map, require_classes
from caffetools._jobs.make_list.lines import Lines
from caffetools._jobs.make_list.options import VAL_FRACTION, MakeListOptions
from caffetools._jobs.make_list.report import Lists, classes_of_boxes, classes_of_images, training
from caffetools.db._detect import is_database
from caffetools.errors import CaffeToolsError, FormatError


def _is_unchanged(stage: Stage) -> bool:
    """Another split would let a trained net be tested on its own training images."""
    return not stage.output.exists() or filecmp.cmp(stage.target, stage.output, shallow=False)


_SAME_LIST = Kind("a file with other content", _is_unchanged)


@job(MakeListOptions)
def make_list(options: MakeListOptions) -> Lists:
    """Turn a folder of labelled images into a list for each split, and its classes' names."""
    _check_places(options)
    dataset, boxes = _read_root(options)
    label_map = _label_map(boxes, options) if boxes else None
    lines = Lines(dataset.entries, options.seed or 0)
    lists = _choose_lists(dataset, boxes, lines, options)
    with (
        Outputs(*options.inputs, overwrite=options.overwrite) as outputs,
        naming_write_errors(options.out_dir),
    ):
        for name, rows in lists.items():
            # Detection's other lists keep their order, which SSD's evaluation relies on.
            is_mixed = not boxes or name in ("train", "trainval")
            file = outputs.open(os.path.join(options.out_dir, f"{name}.txt"), _SAME_LIST)
            file.writelines(lines.text(lines.mixed(rows) if is_mixed else rows))
        _write_classes(outputs, dataset, label_map, options)
        outputs.publish()
    _warn_of_stale_lists(lists, options)

    if boxes and label_map:
        classes = classes_of_boxes(boxes, label_map, lists)
    else:
        classes = classes_of_images(dataset, lists)
    files_an_entry = 2 if boxes and not boxes.files.whole_files else 1
    sizes = {f"{name}.txt": len(rows) for name, rows in lists.items()}
    return Lists(
        train=len(training(lists)),
        val=len(lists.get("val", ())),
        classes=classes,
        skipped=dataset.skipped + files_an_entry * (len(lines.unlisted) + len(dataset.unsplit)),
        lists=sizes if boxes or dataset.splits else None,
        label_type=boxes.files.label_type if boxes else None,
    )


def _check_places(options: MakeListOptions) -> None:
    root, out_dir = options.root, options.out_dir
    check_place(out_dir, dataclasses.replace(_SAME_LIST, is_folder=True))
    if os.path.isfile(out_dir):
        raise CaffeToolsError(f"{out_dir} is a file. Name a folder for the lists.")
    if is_database(root):
        raise FormatError(
            f"{root} is a database, which has no files to list. `export` writes them."
        )
    if os.path.isfile(root) and os.fspath(root).lower().endswith((".yaml", ".yml", ".data")):
        raise FormatError(f"{root} is a file. Give its folder, {os.path.dirname(root) or '.'}.")


def _read_root(options: MakeListOptions) -> tuple[FolderDataset, BoxFolder | None]:
    reading = options.reading
    tree = FileTree(options.root, options.list_encoding, options.progress)
    find = find_boxes if options.anno_type == "detection" else boxes_in
    if boxes := find(tree, reading, options.progress):
        return boxes.dataset, boxes
    if options.anno_type == "detection":
        raise FormatError(
            f"{options.root} has no image with a Pascal VOC file or a YOLO file of the same name, "
            "no COCO file and no table of boxes. Convert other annotations to one of those."
        )
    dataset = read_classes(tree, reading)
    if not dataset.entries.has_labels:
        remedy = "Give each class a folder in it, as in cat/1.jpg and dog/1.jpg."
        if dataset.splits:
            remedy = "Give each class a folder in its splits. If those are classes, name them in "
            remedy += "--labels_file."
        elif any(tree.ending_in(b".xml", b".txt", b".json", b".csv")):
            remedy += " For images with boxes, pass --anno_type detection."
        raise FormatError(f"{options.root} has no folder with images of a class. {remedy}")
    return dataset, None


def _label_map(boxes: BoxFolder, options: MakeListOptions) -> LabelMap:
    if options.labels_file:
        label_map = given_label_map(options.labels_file, options.list_encoding)
        boxes.files.use(label_map)
    else:
        label_map = own_label_map(boxes, boxes.survey(options.progress).found)
    require_classes(label_map, boxes.survey(options.progress).found)
    return label_map


def _choose_lists(
    dataset: FolderDataset, boxes: BoxFolder | None, lines: Lines, options: MakeListOptions
) -> Splits:
    """The dataset's own splits. Without any, or with only a folder `train`, we divide it."""
    chosen = choose_split(os.fspath(options.root), dataset.splits, options.split, uses_labels=False)
    dataset.warn_of_unsplit()
    is_one_set = dataset.splits.keys() <= {"train"} and not (boxes and boxes.has_sets)
    if is_one_set and not chosen:
        rows = lines.listed(dataset.splits.get("train", range(len(dataset.entries))))
        lists = lines.divide(rows, options.val_fraction)
        if boxes:
            return lists | {"val": lines.by_path(lists["val"])}
        in_train, in_val = ({dataset.entries.labels[r] for r in lists[n]} for n in ("train", "val"))
        lone = [dataset.names.get(label, label) for label in sorted(in_train - in_val)]
        if options.val_fraction and lone:
            log.warning("val.txt lacks the classes that have one image only: %s.", first_few(lone))
        return lists
    if options.val_fraction != VAL_FRACTION:
        log.warning(
            "%s has splits of its own, so --val_fraction is not used. "
            "`caffetools split` divides a list.",
            options.root,
        )
    names = [chosen] if chosen else list(dataset.splits)
    for name in names:
        dataset.warn_if_unlabelled(name)
    return {name: lines.listed(dataset.splits[name]) for name in names}


def _write_classes(
    outputs: Outputs, dataset: FolderDataset, label_map: LabelMap | None, options: MakeListOptions
) -> None:
    path = os.path.join(options.out_dir, LABEL_MAP_NAME if label_map else LABELS_NAME)
    if is_given(options.labels_file, path):
        return
    if label_map:
        outputs.open(path, _SAME_LIST).write(serialize_label_map(label_map.items))
    elif names := options.reading.names_by_label or dataset.names:
        write_class_names(outputs.claim(path, _SAME_LIST).output, names)


def is_given(labels_file: StrPath | None, path: str) -> bool:
    """A rerun may take its classes from the file that is there, which then stays as it is."""
    return bool(labels_file and os.path.realpath(labels_file) == os.path.realpath(path))


def _warn_of_stale_lists(lists: Splits, options: MakeListOptions) -> None:
    for name in sorted({"train", "val", "trainval", "test"} - lists.keys()):
        path = os.path.join(options.out_dir, f"{name}.txt")
        if os.path.exists(path) and not options.split:
            log.warning("%s is not from this run, and may share images with the new lists.", path)
