from collections.abc import Callable, Iterator
from typing import Any

from caffetools._analysis.summary import DatasetReport
from caffetools._cli.console import Console
from caffetools._cli.flags import command_of
from caffetools._cli.inspect_text import dataset_lines
from caffetools._jobs.inspect.options import InspectOptions
from caffetools._jobs.inspect.run import inspect


@command_of(
    InspectOptions,
    "PATH",
    "caffetools inspect train_lmdb --verify --expect_shape 3,256,256 --disjoint_from val_lmdb",
)
def command(console: Console, flags: dict[str, Any]) -> int:
    """Describe and check a dataset, a list, a mean, or a solver, a net or a caffemodel.

    It points out what will hurt training. The exit status is 1 only if a check fails: --strict,
    --verify, --expect_... or --disjoint_from. With --root, it finds a list's missing files.

    A solver or a net is followed to its data, and fails where Caffe would abort. Run it in the
    folder in which you run Caffe.
    """
    report = inspect(
        **flags,
        fingerprint=console.as_json or bool(flags["html"]),
        on_row=_row_printer(console) if flags["list"] else None,
    )
    if not flags["list"]:
        console.result(report, _lines(flags["path"], report))
    failures = getattr(report, "failures", [])
    for failure in failures:
        console.error(failure)
    return 1 if failures else 0


def _lines(path: str, report: object) -> Iterator[str]:
    """The other reports load the readers of lists and projects, which a dataset's does without."""
    if isinstance(report, DatasetReport):
        return dataset_lines(path, report)
    from caffetools._cli.inspect_parts_text import report_lines

    return report_lines(path, report)


def _row_printer(console: Console) -> Callable[[Any], None]:
    from caffetools._cli.inspect_parts_text import row_columns

    return lambda row: console.row(row, row_columns(row))
