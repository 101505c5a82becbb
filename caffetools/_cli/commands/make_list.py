import os
from typing import Any

from caffetools._cli.console import Console, counted
from caffetools._cli.flags import command_of
from caffetools._jobs.make_list import LABEL_MAP_NAME, MakeListOptions, files_to_write, make_list


@command_of(
    MakeListOptions,
    "ROOT OUT_DIR",
    "caffetools make_list --val_fraction 0.25 --seed 1 photos my_lists",
)
def command(console: Console, flags: dict[str, Any]) -> None:
    """Turn class folders into train.txt, val.txt and labels.txt.

    Each folder in ROOT is a class, numbered in the order of the names or as --labels_file says.
    The lists come shuffled, with paths that start from ROOT. The seed is 0 unless given.
    ROOT may be a tar or a zip. With --anno_type detection, it is a Pascal VOC folder or has XML
    files beside its images, and the classes go to labelmap.prototxt.
    """
    lists, out_dir = make_list(**flags), flags["out_dir"]
    counts = {
        "train.txt": counted(lists.train, "image"),
        "val.txt": counted(lists.val, "image"),
        "labels.txt": counted(len(lists.classes), "class", "classes"),
    }
    written = files_to_write(out_dir, flags["labels_file"])
    if lists.lists:
        counts = {name: counted(size, "image") for name, size in lists.lists.items()}
        counts[LABEL_MAP_NAME] = counted(len(lists.classes), "class", "classes")
        written = list(counts)
    console.summary(
        lists, (f"Wrote {os.path.join(out_dir, name)}: {counts[name]}." for name in written)
    )
