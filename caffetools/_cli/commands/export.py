import os
from typing import Any

from caffetools._base.wording import counted
from caffetools._cli.console import Console
from caffetools._cli.flags import command_of
from caffetools._jobs.export import ExportOptions, export


@command_of(ExportOptions, "SOURCE DIR", "caffetools export val_lmdb val_images")
def command(console: Console, flags: dict[str, Any]) -> None:
    """Write a dataset's images and a list.txt into a new folder.

    Encoded records come out untouched, raw ones as PNG, and floats as .npy. Boxes go to a COCO
    annotations.json, class names to labels.txt, and masks to targets/. It prints the command
    that rebuilds the same values.
    """
    report = export(**flags)
    kinds = ", ".join(f"{count:,} {extension}" for extension, count in report.files.items())
    listing = os.path.join(flags["folder"], "list.txt")
    lines = [f"Wrote {counted(report.count, 'file')} ({kinds}) and {listing}."]
    if report.boxes is not None:
        annotations = os.path.join(flags["folder"], "annotations.json")
        lines.append(f"Wrote {counted(report.boxes, 'box', 'boxes')} to {annotations}.")
    if report.skipped:
        lines.append(f"Left out {counted(report.skipped, 'record')}.")
    if report.rebuild:
        lines += ["To rebuild the same values:", f"  {report.rebuild}"]
    console.summary(report, lines)
