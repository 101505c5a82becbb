import os
from typing import Any

from caffetools._base.wording import counted
from caffetools._cli.console import Console
from caffetools._cli.flags import command_of
from caffetools._formats.lists.writing import LABEL_MAP_NAME, LABELS_NAME
from caffetools._jobs.make_list.options import MakeListOptions
from caffetools._jobs.make_list.run import is_given, make_list


@command_of(
    MakeListOptions,
    "ROOT OUT_DIR",
    "caffetools make_list --val_fraction 0.25 --seed 1 photos my_lists",
)
def command(console: Console, flags: dict[str, Any]) -> None:
    """Turn class folders into train.txt, val.txt and labels.txt.

    Each folder in ROOT is a class, numbered in the order of the names or as --labels_file says.
    If ROOT has splits, such as the folders train and test, each gets its own list. The lists come
    shuffled, with paths that start from ROOT. The seed is 0 unless given. ROOT may be a tar or a
    zip. For detection it holds images with Pascal VOC, YOLO, COCO or CSV annotations, and the
    classes go to labelmap.prototxt.
    """
    lists, out_dir = make_list(**flags), flags["out_dir"]
    sizes = lists.lists or {"train.txt": lists.train, "val.txt": lists.val}
    counts = {name: counted(size, "image") for name, size in sizes.items()}
    names_file = LABEL_MAP_NAME if lists.label_type else LABELS_NAME
    path = os.path.join(out_dir, names_file)
    if os.path.exists(path) and not is_given(flags["labels_file"], path):
        counts[names_file] = counted(len(lists.classes), "class", "classes")
        if lists.label_type:
            counts[names_file] += " and the background"
    lines = [f"Wrote {os.path.join(out_dir, name)}: {count}." for name, count in counts.items()]
    if lists.label_type == "yolo":
        lines.append("Convert them with `convert_annoset --label_type yolo`.")
    console.summary(lists, lines)
