from typing import Any

from caffetools._base.wording import counted
from caffetools._cli.console import Console
from caffetools._cli.flags import command_of
from caffetools._jobs.create_label_map import LabelMapOptions, create_label_map


@command_of(
    LabelMapOptions,
    "MAP OUT",
    "caffetools create_label_map --include_background lists/labels.txt labelmap.prototxt",
)
def command(console: Console, flags: dict[str, Any]) -> None:
    """Write SSD's label map from a file of names.

    MAP has a line `name`, `name label` or `name label display_name` for each class. Or it is a
    COCO .json, which gives the map that convert_annoset uses for it, with the background.
    """
    report = create_label_map(**flags)
    console.summary(
        report, [f"Wrote {flags['output']}: {counted(report.count, 'class', 'classes')}."]
    )
