from collections.abc import Iterator
from typing import Any

from caffetools._base.wording import counted, shape_text
from caffetools._cli.console import Console
from caffetools._cli.flags import command_of
from caffetools._cli.notes import note_lines
from caffetools._jobs.convert_imageset import convert_imageset
from caffetools._pipeline.conversion.options import ConvertOptions
from caffetools._pipeline.conversion.run import ConvertReport


@command_of(
    ConvertOptions,
    "ROOT LIST DB",
    """
    caffetools convert_imageset --resize_height 256 --resize_width 256 --shuffle \\
        --mean_file train_mean.binaryproto photos lists/train.txt shuffled_lmdb""",
)
def command(console: Console, flags: dict[str, Any]) -> None:
    """Convert a list of images to a database of Datums.

    LIST has a `path label` line for each image, with paths under ROOT; `-` is stdin.
    ROOT is a folder, a tar or a zip.
    DB appears only when it is complete.
    """
    report = convert_imageset(**flags)
    console.summary(report, summary_lines(report, flags))


def summary_lines(report: ConvertReport, flags: dict[str, Any]) -> Iterator[str]:
    shapes = [(shape_text(row.shape), row.count) for row in report.shapes]
    of_shape = f" of {shapes[0][0]}" if len(shapes) == 1 else ""
    records = counted(report.count, "record")
    yield f"Wrote {records}{of_shape} to {flags['database']} ({report.backend})."
    if report.reused is not None:
        yield f"Reused {report.reused:,} and converted {report.converted:,}."
    for name, what in (("label_db", "their labels"), ("mean_file", "their mean")):
        if flags[name]:
            yield f"Wrote {what} to {flags[name]}."
    if report.skipped:
        what = "unreadable image" if report.doubtful is None else "line"  # or its annotation is bad
        yield f"Skipped {counted(report.skipped, what)}."
    if report.doubtful:
        yield f"Stored {counted(report.doubtful, 'doubtful annotation')}."
    if report.damaged:
        yield f"Stored {counted(report.damaged, 'damaged image')}."
    if len(shapes) > 1:
        commonest = ", ".join(f"{shape} ({count:,})" for shape, count in shapes[:3])
        yield f"The shapes are mixed: {len(shapes):,} kinds, most often {commonest}."
    yield from note_lines(report)
