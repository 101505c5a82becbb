from collections.abc import Iterator
from typing import Any

from caffetools._base.wording import counted, shape_text
from caffetools._cli.console import Console
from caffetools._cli.flags import command_of
from caffetools._jobs.compute_image_mean import MeanOptions, MeanReport, compute_image_mean


@command_of(
    MeanOptions, "SOURCE [OUT]", "caffetools compute_image_mean train_lmdb mean.binaryproto"
)
def command(console: Console, flags: dict[str, Any]) -> None:
    """Compute a dataset's mean image and channel statistics.

    SOURCE is a database, a folder of images or a list. OUT is .npy (C×H×W) or a picture by its
    extension, and otherwise a binaryproto.
    """
    report = compute_image_mean(**flags)
    console.result(report, _lines(report))


def _lines(report: MeanReport) -> Iterator[str]:
    shape = shape_text(report.shape) if report.shape else "mixed sizes"
    order = report.channel_order
    order_note = (
        f", in stored order ({order} when made from image files)" if order != "gray" else ""
    )
    yield f"{counted(report.count, 'record')} of {shape}{order_note if order else ''}"
    for index, (mean, std) in enumerate(zip(report.mean, report.std, strict=True)):
        name = f" ({order if order == 'gray' else order[index]})" if order else ""
        yield f"channel {index}{name}: mean {mean:g}, std {std:g}"
    if pca := report.pca:
        for value, vector in zip(pca["eigenvalues"], pca["eigenvectors"], strict=True):
            yield f"eigenvalue {value:g}: eigenvector {', '.join(f'{v:.4f}' for v in vector)}"
