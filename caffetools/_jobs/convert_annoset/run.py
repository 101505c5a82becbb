"""convert_annoset, from its list and label map to convert_imageset's pipeline."""

import contextlib
import os
from collections import Counter

from caffetools._base.wording import first_few, log
from caffetools._formats.boxes.coco import CocoFile, is_whole_coco
from caffetools._formats.label_maps import BACKGROUND, LabelMap, read_label_map
from caffetools._formats.lists.image_list import ImageList
from caffetools._jobs.convert_annoset.annotator import BoxAnnotator
from caffetools._jobs.convert_annoset.options import AnnosetOptions
from caffetools._jobs.job import job
from caffetools._pipeline.conversion.plan import check_key_lengths, read_entries
from caffetools._pipeline.conversion.run import ConvertReport, convert
from caffetools.errors import FormatError, ImageError, OptionError
from caffetools.io._archives.roots import open_root
from caffetools.io._image_files import Root, extension_of


@job(AnnosetOptions)
def convert_annoset(options: AnnosetOptions) -> ConvertReport:
    """Convert images with their boxes to a database of SSD's AnnotatedDatums."""
    is_coco = extension_of(options.image_list) == "json"
    if not options.is_detection:
        if is_coco:
            raise OptionError(f"The COCO file {options.image_list} needs --anno_type detection.")
        return convert(options, read_entries(options), BoxAnnotator(options, None, {}))
    label_map = read_label_map(options.label_map_file) if options.label_map_file else None
    if label_map and options.check_label:
        label_map.require_distinct_names()
    if is_coco:
        root = open_root(options.root)  # first, so that an archive that holds both is indexed once
        coco = CocoFile(options.image_list)
        entries, coco_files = _images_of(coco, root), {b"": coco}
    else:
        entries = read_entries(options, "annotation")
        coco_files = _whole_coco_files(entries)
    label_map = label_map or _own_label_map(list(coco_files.values()), options)
    if label_map:
        for coco in coco_files.values():
            coco.use(label_map)
    names = (
        {item.label: item.display_name or item.name for item in label_map.items}
        if label_map
        else None
    )
    return convert(options, entries, BoxAnnotator(options, label_map, coco_files), names)


def _images_of(coco: CocoFile, root: Root) -> ImageList:
    """Messages give an image's place in the file, from 1, as its line."""
    entries = ImageList(coco.name, root)
    for position, name in enumerate(coco.file_names):
        entries.paths.append(name.encode())
        entries.labels.append(0)
        entries.lines.append(position + 1)
        entries.positions.append(position)
    if not entries:
        raise FormatError(f"{coco.name} lists no images.")
    check_key_lengths(entries)
    return entries


def _whole_coco_files(entries: ImageList) -> dict[bytes, CocoFile]:
    """Those that lines name in place of a file of their own. Only likely ones are looked at."""
    uses = Counter(path for path in entries.annotations if path.lower().endswith(b".json"))
    likely = [path for path, count in uses.items() if count > 1 or len(uses) <= 100]
    files = {}
    for path in likely:
        with contextlib.suppress(ImageError):  # its lines will name the cause
            if is_whole_coco(content := entries.root.read(path)):
                files[path] = CocoFile(os.fsdecode(entries.root.joined(path)), content)
    return files


def _own_label_map(coco_files: list[CocoFile], options: AnnosetOptions) -> LabelMap | None:
    """Without --label_map_file: COCO's categories, or none for text files, which hold labels."""
    if coco_files and all(c.label_items() == coco_files[0].label_items() for c in coco_files):
        label_map = LabelMap(coco_files[0].label_items(), coco_files[0].name)
        _warn_of_renumbering(label_map)
        return label_map
    if options.label_type != "txt" or coco_files:
        raise OptionError(
            "--anno_type detection needs --label_map_file. "
            "`caffetools make_list --anno_type detection` and create_label_map write one."
        )
    return None


def _warn_of_renumbering(label_map: LabelMap) -> None:
    classes = (item for item in label_map.items if item != BACKGROUND)
    if moved := [item for item in classes if item.name != str(item.label)]:
        log.warning(
            "%s: labels count from 1 without gaps, so category ids are renumbered: %s. "
            "`caffetools create_label_map` writes this map from that file, and --label_map_file "
            "sets another.",
            label_map.file_name,
            first_few([f"{item.name} to {item.label}" for item in moved]),
        )
