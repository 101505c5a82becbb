from typing import Any

from caffetools._analysis.metrics.figures import Evaluation, percent
from caffetools._base.wording import counted
from caffetools._cli.console import Console
from caffetools._cli.flags import command_of
from caffetools._cli.tables import table
from caffetools._jobs.evaluate.options import EvaluateOptions
from caffetools._jobs.evaluate.run import evaluate

_MOST_CLASSES, _WEAKEST_CLASSES = 40, 15
_MOST_CONFUSIONS = 3


@command_of(
    EvaluateOptions,
    "SOURCE",
    """
    caffetools evaluate --model_def train_val.prototxt --pretrained_model net.caffemodel \\
        --mistakes mistakes.csv --html evaluation.html val_lmdb""",
)
def command(console: Console, flags: dict[str, Any]) -> int:
    """Measure a trained net on a labelled dataset, and show its mistakes.

    The net may give classes, detections or a mask. Images are prepared as in the TEST phase of a
    training prototxt, or else as the flags say, with one centre crop. Needs the extra `classify`.
    """
    report = evaluate(**flags)
    lines = [f"{title}: {percent(figure)}" for title, figure in report._headlines()]
    if not console.quiet:
        start = f"Evaluated {counted(report.count, 'record')}: {report.preprocessing}."
        lines = [start, *_classes(report), *_errors(report), *lines]
    console.result(report, lines)
    for failure in report.failures:
        console.error(failure)
    return 1 if report.failures else 0


def _classes(report: Evaluation) -> list[str]:
    occurring, columns = report._occurring_classes(), report.per_class[0].columns
    is_long = len(occurring) > _MOST_CLASSES
    shown = report._weakest_first()[:_WEAKEST_CLASSES] if is_long else occurring
    rows = [["Class", report._unit, *columns.values()]]
    for row in shown:
        rows.append([row.title, f"{row.count:,}", *(percent(getattr(row, c)) for c in columns)])
    lines = table(rows)
    if is_long:
        lines.append(
            f"These are the {len(shown)} weakest of {len(occurring):,} classes. --json has all."
        )
    return lines


def _errors(report: Evaluation) -> list[str]:
    lines = [f"Records with a mistake: {report.mistakes:,}"]
    if report.ignored:
        lines.append(f"{report._ignored_title}: {report.ignored:,}")
    titles = report._titles()
    confusions = [
        f"{titles[label]} as {titles[predicted]} ({count:,})"
        for label, predicted, count in report._confusions[:_MOST_CONFUSIONS]
    ]
    if confusions:
        lines.append(f"Most often confused: {', '.join(confusions)}")
    return lines
