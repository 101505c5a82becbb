from typing import Any

from caffetools._cli.console import Console
from caffetools._cli.flags import command_of
from caffetools._cli.inspect_text import report_lines, row_columns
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
    if flags["html"] and not console.stdout_has_data:
        console.expect_output(flags["html"], binary=False)
    report = inspect(
        **flags,
        fingerprint=console.as_json or bool(flags["html"]),
        on_row=lambda row: console.row(row, row_columns(row)),
    )
    if not flags["list"]:
        console.result(report, report_lines(flags["path"], report))
    failures = getattr(report, "failures", [])
    for failure in failures:
        console.error(failure)
    return 1 if failures else 0
