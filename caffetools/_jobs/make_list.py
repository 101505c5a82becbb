"""Class folders, or images with XML files, to train.txt, val.txt and the classes' names."""

import dataclasses
import filecmp
import hashlib
import os
from collections import Counter
from collections.abc import Iterator

from caffetools._base.options import Options, flag
from caffetools._base.outputs import Kind, Outputs, check_place, naming_write_errors, refuse_overlap
from caffetools._base.reports import Report
from caffetools._base.staging import Stage
from caffetools._base.types import StrPath
from caffetools._base.wording import first_few, log
from caffetools._formats.boxes.voc import pair_annotations
from caffetools._formats.label_maps import (
    BACKGROUND,
    LabelItem,
    is_label_map,
    parse_label_map,
    serialize_label_map,
    with_background,
)
from caffetools._formats.lists.class_names import read_class_names
from caffetools._formats.lists.folders import ClassFolder, read_folder
from caffetools._formats.lists.writing import list_line, write_class_names
from caffetools._jobs.job import job
from caffetools.db._detect import is_database
from caffetools.errors import CaffeToolsError, FormatError, OptionError
from caffetools.io._archives.roots import open_root
from caffetools.io._image_files import Root
from caffetools.io._text_files import read_lines

LABEL_MAP_NAME = "labelmap.prototxt"


@dataclasses.dataclass
class ClassSplit(Report):
    label: int
    name: str
    train: int
    val: int


@dataclasses.dataclass
class Lists(Report):
    train: int
    val: int
    classes: list[ClassSplit]
    skipped: int  # files that are neither listed nor hidden
    lists: dict[str, int] | None = None  # for detection: each list's name, and its lines

    _only_if_set = ("lists",)


@dataclasses.dataclass
class MakeListOptions(Options):
    root: StrPath
    out_dir: StrPath
    _: dataclasses.KW_ONLY
    val_fraction: float = flag(0.2, "The share of each class that goes to val.txt.")
    anno_type: str = flag(
        "classification",
        "Take class folders, or pair images with Pascal VOC's XML files.",
        within=("classification", "detection"),
    )
    seed: int | None = None
    labels_file: StrPath | None = None
    list_encoding: str | None = None
    overwrite: bool = False


def _is_unchanged(stage: Stage) -> bool:
    """Another split would let a trained net be tested on its own training images."""
    return not stage.output.exists() or filecmp.cmp(stage.target, stage.output, shallow=False)


_SAME_LIST = Kind("a file with other content", _is_unchanged)


@job(MakeListOptions)
def make_list(options: MakeListOptions) -> Lists:
    """Turn class folders, or images with XML files, into lists and their classes' names."""
    root, out_dir, labels_file = options.root, options.out_dir, options.labels_file
    val_fraction, seed = options.val_fraction, options.seed or 0
    if not 0 <= val_fraction <= 1:
        raise OptionError(f"--val_fraction lies between 0 and 1, not at {val_fraction}.")
    check_place(out_dir, dataclasses.replace(_SAME_LIST, is_folder=True))
    if os.path.isfile(out_dir):
        raise CaffeToolsError(f"{out_dir} is a file. Name a folder for the three lists.")
    if is_database(root):
        raise FormatError(
            f"{root} is a database, which has no files to list. `export` writes them."
        )
    place = open_root(os.path.join(root, ""))
    if options.anno_type == "detection":
        return _make_detection_lists(options, place)
    paths = [os.path.join(out_dir, name) for name in files_to_write(out_dir, labels_file)]
    refuse_overlap(paths, [root, labels_file])
    given_names = read_class_names(labels_file, options.list_encoding) if labels_file else None
    folder = read_folder(root, class_names=given_names, progress=options.progress)

    train: list[bytes] = []
    val: list[bytes] = []
    classes = []
    for found in folder.classes:
        lines = list(_lines(found, place, seed))
        held_out = _val_count(len(lines), val_fraction)
        val += lines[:held_out]
        train += lines[held_out:]
        classes.append(ClassSplit(found.label, found.name, len(lines) - held_out, held_out))
    unlisted = sum(len(found.paths) for found in folder.classes) - len(train) - len(val)
    if val_fraction and (lone := [split.name for split in classes if not split.val]):
        log.warning("val.txt lacks the classes that have one image only: %s.", first_few(lone))

    with Outputs(overwrite=options.overwrite) as outputs, naming_write_errors(out_dir):
        stages = [outputs.claim(path, _SAME_LIST) for path in paths]
        for stage, lines in zip(stages, (train, val), strict=False):
            # Caffe trains in the order of the list, so the classes are mixed here.
            lines.sort(key=lambda line: _rank(b"order", seed, line))
            with stage.output.open("wb") as file:
                file.writelines(lines)
        names = given_names.names if given_names else {c.label: c.name for c in classes}
        for stage in stages[2:]:
            write_class_names(stage.output, names)
        outputs.publish()
    return Lists(len(train), len(val), classes, folder.skipped + unlisted)


def _make_detection_lists(options: MakeListOptions, root: Root) -> Lists:
    paired, seed = pair_annotations(options.root, options.progress), options.seed or 0
    items = _label_items(paired.names, options)
    lines = {}
    for pair in paired.pairs:
        if line := list_line(os.fsencode(pair[0]), pair[1], root):
            lines[pair] = line
        else:
            log.warning("Left out %s: a list cannot hold this name.", pair[0])
    splits = {name: [p for p in pairs if p in lines] for name, pairs in paired.splits.items()}
    if not splits:
        pairs = sorted(lines, key=lambda pair: _rank(b"split", seed, os.fsencode(pair[0])))
        held_out = _val_count(len(pairs), options.val_fraction)
        splits = {"train": pairs[held_out:], "val": sorted(pairs[:held_out])}
    if unused := sorted(lines.keys() - set().union(*splits.values())):
        log.warning("Left out, as in none of VOC's splits: %s.", first_few([p[0] for p in unused]))
    for name in splits.keys() & {"train", "trainval"}:
        splits[name].sort(key=lambda pair: _rank(b"order", seed, lines[pair]))

    contents = {f"{name}.txt": b"".join(map(lines.__getitem__, splits[name])) for name in splits}
    label_map = os.path.join(options.out_dir, LABEL_MAP_NAME)
    if not _is_same_file(options.labels_file, label_map):
        contents[LABEL_MAP_NAME] = serialize_label_map(items)
    with Outputs(options.root, options.labels_file, overwrite=options.overwrite) as outputs:
        for name, content in contents.items():
            outputs.open(os.path.join(options.out_dir, name), _SAME_LIST).write(content)
        outputs.publish()

    train, val = splits.get("train", splits.get("trainval", [])), splits.get("val", [])
    in_train, in_val = (
        Counter(n for p in part for n in paired.classes[p]) for part in (train, val)
    )
    classes = [
        ClassSplit(item.label, item.name, in_train[item.name], in_val[item.name])
        for item in items
        if item.name in in_train or item.name in in_val or item.label
    ]
    skipped = paired.skipped + 2 * (len(paired.pairs) - len(lines) + len(unused))
    sizes = {f"{name}.txt": len(pairs) for name, pairs in splits.items()}
    return Lists(len(train), len(val), classes, skipped, sizes)


def _label_items(found: list[str], options: MakeListOptions) -> list[LabelItem]:
    """The classes that were found, or those of --labels_file: a label map, or names in order."""
    if not (path := options.labels_file):
        return with_background(found)
    if is_label_map(text := "".join(read_lines(path, options.list_encoding))):
        items = parse_label_map(text, str(path)).items
    else:
        names = [
            name for _, name in sorted(read_class_names(path, options.list_encoding).names.items())
        ]
        has_background = names[0].strip("_").lower() in (BACKGROUND.name, BACKGROUND.display_name)
        items = with_background(names[1:] if has_background else names)
    if unknown := sorted(set(found) - {item.name for item in items}):
        raise FormatError(f"{path} lacks the classes {first_few(unknown)}.")
    return items


def _is_same_file(given: StrPath | None, path: str) -> bool:
    return bool(given and os.path.realpath(given) == os.path.realpath(path))


def files_to_write(out_dir: StrPath, labels_file: StrPath | None) -> list[str]:
    """A rerun may take its classes from the labels.txt that is there, which then stays as it is."""
    is_input = _is_same_file(labels_file, os.path.join(out_dir, "labels.txt"))
    return ["train.txt", "val.txt"] if is_input else ["train.txt", "val.txt", "labels.txt"]


def _lines(folder: ClassFolder, root: Root, seed: int) -> Iterator[bytes]:
    for path in sorted(folder.paths, key=lambda path: _rank(b"split", seed, path)):
        if line := list_line(path, folder.label, root):
            yield line
        else:
            log.warning("Left out %s: a list cannot hold this name.", os.fsdecode(path))


def _rank(purpose: bytes, seed: int, item: bytes) -> bytes:
    """A random order that is the same everywhere, and that new photos do not stir up."""
    return hashlib.blake2b(b"%b %d %b" % (purpose, seed, item), digest_size=8).digest()


def _val_count(size: int, fraction: float) -> int:
    """The nearest whole number that leaves neither list without the class."""
    if fraction in (0, 1):
        return int(size * fraction)
    return max(0, min(max(1, int(size * fraction + 0.5)), size - 1))
