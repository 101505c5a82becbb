from typing import Any

from caffetools._cli.commands.convert_imageset import summary_lines
from caffetools._cli.console import Console
from caffetools._cli.flags import command_of
from caffetools._jobs.convert_annoset.options import AnnosetOptions
from caffetools._jobs.convert_annoset.run import convert_annoset


@command_of(
    AnnosetOptions,
    "ROOT LIST DB",
    """
    caffetools make_list --anno_type detection voc voc_lists
    caffetools convert_annoset --anno_type detection --encoded \\
        --label_map_file voc_lists/labelmap.prototxt voc voc_lists/train.txt voc_lmdb""",
)
def command(console: Console, flags: dict[str, Any]) -> None:
    """Convert images with their boxes to a database for SSD.

    For detection, LIST has an `image annotation` line for each image, with both paths under ROOT.
    It may also be a COCO instances file, a CSV with a box a row, or YOLO's list of images.
    For classification, the command takes all of convert_imageset's flags.
    """
    report = convert_annoset(**flags)
    console.summary(report, summary_lines(report, flags))
