"""What make_list reports: the size of each list, and of each class in it."""

import dataclasses
from collections import Counter
from collections.abc import Mapping, Sequence

from caffetools._base.reports import Report
from caffetools._formats.boxes.annotations import label_of
from caffetools._formats.boxes.box_folder import BoxFolder
from caffetools._formats.folder_layouts.folder_dataset import UNLABELLED, FolderDataset
from caffetools._formats.label_maps import LabelMap
from caffetools._formats.source import Splits


@dataclasses.dataclass
class ClassSplit(Report):
    """How many images a class has in each list, or for detection how many boxes."""

    label: int
    name: str
    train: int
    val: int
    test: int | None = None

    _only_if_set = ("test",)


@dataclasses.dataclass
class Lists(Report):
    train: int
    val: int
    classes: list[ClassSplit]
    skipped: int  # files that are neither listed nor hidden
    lists: dict[str, int] | None = None  # with splits or boxes: each list's name, and its lines
    label_type: str | None = None  # for detection: what convert_annoset must be told

    _only_if_set = ("lists", "label_type")


def training(lists: Splits) -> Sequence[int]:
    return lists.get("train", lists.get("trainval", ()))


def classes_of_images(dataset: FolderDataset, lists: Splits) -> list[ClassSplit]:
    labels = dataset.entries.labels
    names = {n: dataset.names.get(n, str(n)) for n in sorted(set(labels) - {UNLABELLED})}
    return _classes(names, {name: Counter(labels[r] for r in rows) for name, rows in lists.items()})


def classes_of_boxes(boxes: BoxFolder, label_map: LabelMap, lists: Splits) -> list[ClassSplit]:
    counts = {name: Counter[int]() for name in lists}
    for name, rows in lists.items():
        for kind, count in boxes.survey().count(rows).items():
            counts[name][label_of(kind, label_map) or 0] += count
    has_background = any(found[0] for found in counts.values())
    items = (item for item in label_map.items if item.label or has_background)
    return _classes(
        {i.label: i.display_name if i.is_named_by_id else i.name for i in items}, counts
    )


def _classes(names: Mapping[int, str], counts: Mapping[str, Counter[int]]) -> list[ClassSplit]:
    train = counts.get("train", counts.get("trainval", Counter()))
    val, test = counts.get("val", Counter()), counts.get("test")
    return [
        ClassSplit(label, name, train[label], val[label], None if test is None else test[label])
        for label, name in names.items()
    ]
