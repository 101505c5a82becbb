import functools
from typing import Any

import click

from caffetools._base.reports import Report
from caffetools._base.wording import counted
from caffetools._cli.console import Console
from caffetools._cli.flags import command_of
from caffetools._jobs.classify.options import ClassifyOptions
from caffetools._jobs.classify.run import ClassifyReport, classify


@command_of(
    ClassifyOptions,
    "INPUT OUTPUT",
    """
    caffetools classify --model_def deploy.prototxt --pretrained_model net.caffemodel \\
        --mean_file mean.binaryproto --print_results photos/circle scores.npy""",
)
def command(console: Console, flags: dict[str, Any]) -> None:
    """Run a trained net, as Caffe's classify.py does.

    INPUT is an image, a folder, a list, an .npy of N×H×W×C images from 0 to 1, or a database.
    OUTPUT is an N×classes .npy, for a folder in sorted file order. A database is preprocessed as
    in training. It and a list get their top-1 and top-5 accuracy. Needs the extra `classify`.
    """
    if console.stdout_has_data and flags["print_results"]:
        raise click.UsageError("OUTPUT and --print_results cannot both go to stdout.")
    show = None if console.as_json else functools.partial(_print_result, console)
    report = classify(**flags, on_row=show)
    lines = [] if console.quiet else _summary(report, is_blob=bool(flags["blob"]))
    if report.top1_accuracy is not None:
        lines.append(f"Top-1 accuracy: {report.top1_accuracy:.2%}")
        lines.append(f"Top-5 accuracy: {report.top5_accuracy:.2%}")
    console.result(report, lines)


def _summary(report: ClassifyReport, *, is_blob: bool) -> list[str]:
    nouns = ("value", "values") if is_blob else ("class", "classes")
    shape = f"{counted(report.count, 'row')} of {counted(report.classes, *nouns)}"
    lines = [f"Wrote {report.output}: {shape}."]
    if report._crops > 1:
        lines.append(
            "Each row is the mean over ten crops, five of them mirrored. Where a mirror changes "
            "the class, as with digits or text, pass --center_only."
        )
    return lines


def _print_result(console: Console, result: dict[str, Any]) -> None:
    for entry in result["top"]:
        name = [] if entry["name"] is None else [entry["name"]]
        console.row(Report(), [result["input"], f"{entry['score']:.4f}", entry["class"], *name])
