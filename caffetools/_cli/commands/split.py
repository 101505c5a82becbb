from typing import Any

from caffetools._base.wording import counted
from caffetools._cli.console import Console
from caffetools._cli.flags import command_of
from caffetools._cli.tables import table
from caffetools._jobs.split.options import SplitOptions
from caffetools._jobs.split.report import SplitReport
from caffetools._jobs.split.run import split

_MOST_CLASSES = 100


@command_of(SplitOptions, "SOURCE OUT_DIR", "caffetools split --fractions 0.6,0.2,0.2 photos parts")
def command(console: Console, flags: dict[str, Any]) -> None:
    """Split a dataset into train, val and perhaps test, or into folds.

    Each class gets its share of each part, and identical images stay together. A list or a folder
    gives lists, such as OUT_DIR/train.txt. Any other SOURCE gives datasets in its own format.
    """
    report = split(**flags)
    placed = counted(report.count - len(report.left_out), "record")
    lines = [f"Split {placed} into {flags['out_dir']}"]
    lines[0] += f", {report.new:,} of them new." if flags["update"] else "."
    if report.left_out:
        lines.append(f"Left out: {len(report.left_out):,}.")
    console.summary(report, [*lines, *_classes(report)])


def _classes(report: SplitReport) -> list[str]:
    labels, names = list(report.parts[0].labels), report.class_names or {}
    rows = [["class", *(part.name for part in report.parts)]]
    for label in labels[:_MOST_CLASSES]:
        counts = (f"{part.labels[label]:,}" for part in report.parts)
        rows.append([names.get(label) or str(label), *counts])
    rows.append(["records", *(f"{part.count:,}" for part in report.parts)])
    lines = table(rows)
    if len(labels) > _MOST_CLASSES:
        lines.append(f"--json has all {len(labels):,} classes.")
    return lines
