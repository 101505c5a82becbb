from collections.abc import Iterator
from typing import Any

import click

from caffetools._cli import options
from caffetools._cli.console import Console, counted


@click.command(
    "compute_image_mean",
    epilog="""\b
Example:
  caffetools compute_image_mean train_lmdb mean.binaryproto""",
)
@click.argument("database", metavar="DB", type=options.PATH)
@click.argument("output", metavar="[OUT]", type=options.PATH, required=False)
@options.backend_to_read
@options.force_colour
@click.option(
    "--per_channel", is_flag=True, help="Only the channel figures, for images of mixed sizes."
)
@click.option("--pca", is_flag=True, help="Also the colour eigenvalues and eigenvectors.")
@options.scheduler
@options.jobs
@options.reporting
def command(console: Console, force_color: bool, force_gray: bool, **flags: Any) -> None:
    """Compute a database's mean image and channel statistics.

    OUT is .npy (C×H×W) or a picture by its extension, and otherwise a binaryproto.
    """
    from caffetools._jobs.mean import compute_mean
    from caffetools.io._images import forced_colour

    console.expect_output(flags["output"])
    colour = forced_colour(force_color, force_gray)
    report = compute_mean(**flags, colour=colour, progress=console.progress)
    console.result(report, _lines(report))


def _lines(report: dict[str, Any]) -> Iterator[str]:
    shape = "×".join(map(str, report["shape"])) if report["shape"] else "mixed sizes"
    order = report["channel_order"]
    order_note = (
        f", in stored order ({order} when made from image files)" if order != "gray" else ""
    )
    yield f"{counted(report['count'], 'record')} of {shape}{order_note if order else ''}"
    for index, (mean, std) in enumerate(zip(report["mean"], report["std"], strict=True)):
        name = f" ({order if order == 'gray' else order[index]})" if order else ""
        yield f"channel {index}{name}: mean {mean:g}, std {std:g}"
    if pca := report.get("pca"):
        for value, vector in zip(pca["eigenvalues"], pca["eigenvectors"], strict=True):
            yield f"eigenvalue {value:g}: eigenvector {', '.join(f'{v:.4f}' for v in vector)}"
