"""The arguments, flags and summary that transform and augment share."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import click

from caffetools._cli import options
from caffetools._cli.console import Console, counted

if TYPE_CHECKING:
    from caffetools._jobs.tensors import TensorJob

SOURCE_AND_OUT = """SOURCE is a database, an image list, a folder or one image. OUT goes by its
    name: .npy (N×C×H×W float32; - is stdout), .npz (data and label), .png (a preview of 12
    images, or of --limit), or else a database of float_data records."""


def source_and_output(command: options.Command) -> options.Command:
    for decorator in (
        options.jobs,
        options.overwrite,
        options.backend_to_write,
        options.list_encoding,
        options.labels_file,
        options.root,
        options.limit,
        options.seed,
        click.argument("output", metavar="OUT", type=options.PATH),
        click.argument("source", type=options.PATH),
    ):
        command = decorator(command)
    return command


def take_job(console: Console, flags: dict[str, Any], **more: Any) -> "TensorJob":
    """Remove the shared flags from `flags`, and make a job of them."""
    from caffetools._jobs.tensors import TensorJob

    console.expect_output(flags["output"])
    names = ("source", "output", "root", "labels_file", "list_encoding", "limit", "backend")
    return TensorJob(**{name: flags.pop(name) for name in (*names, "overwrite", "jobs")}, **more)


def summarise(console: Console, report: Mapping[str, Any]) -> None:
    shape = "×".join(map(str, report["shape"])) if report["shape"] else "mixed shapes"
    what = f"{counted(report['count'], 'result')} of {shape}"
    place = "stdout" if report["output"] == "-" else report["output"]
    console.summary(
        report, [f"Wrote {place}: {'a preview of ' * (report['format'] == 'png')}{what}."]
    )
