"""The label map that goes with lists for detection."""

from collections.abc import Collection

from caffetools._base.wording import first_few, log
from caffetools._formats.boxes.annotations import Thing, label_of
from caffetools._formats.boxes.box_folder import BoxFolder
from caffetools._formats.label_maps import (
    LabelMap,
    with_background,
)
from caffetools.errors import FormatError

_MOST_UNNAMED_CLASSES = 100_000


def own_label_map(boxes: BoxFolder, found: Collection[Thing]) -> LabelMap:
    """Where YOLO's numbers have no names, they are the names."""
    name = boxes.dataset.entries.name
    if boxes.items:
        return LabelMap(boxes.items, name)
    count = max((int(kind.name) for kind in found), default=0)
    if count > _MOST_UNNAMED_CLASSES:
        raise FormatError(
            f"{name} has the class {count - 1:,}, and no file that names its classes."
        )
    log.warning(
        "%s has no data.yaml or names file, so its classes are named by their numbers. "
        "--labels_file names them.",
        name,
    )
    return LabelMap(with_background(map(str, range(count))), name)


def require_classes(label_map: LabelMap, found: Collection[Thing]) -> None:
    if unknown := sorted(str(kind.name) for kind in found if label_of(kind, label_map) is None):
        raise FormatError(f"{label_map.file_name} lacks the classes {first_few(unknown)}.")
