from typing import Any

from caffetools._base.wording import counted, shape_text
from caffetools._cli.console import Console
from caffetools._cli.flags import command_of
from caffetools._jobs.transform import TransformOptions, transform
from caffetools._pipeline.tensors import TensorReport


@command_of(
    TransformOptions,
    "SOURCE OUT",
    """
    caffetools transform --phase train --crop_size 227 --mirror --seed 1 \\
        --mean_file mean.binaryproto train_lmdb batch.npz""",
)
def command(console: Console, flags: dict[str, Any]) -> None:
    """Crop, mirror, centre and scale images exactly as Caffe's data layers do.

    SOURCE is any dataset, such as a database, an image list, a folder or one image. OUT goes by its
    name: .npy (N×C×H×W float32; - is stdout), .npz or .h5 (data and label), .tar, .png (a preview
    of 12 images, or of --limit), or else a database of float_data records. Channels stay in BGR
    order. --seed N gives the random crops and mirrors of Caffe under set_random_seed(N).
    """
    summarise(console, transform(**flags))


def summarise(console: Console, report: TensorReport) -> None:
    shape = shape_text(report.shape) if report.shape else "mixed shapes"
    what = f"{counted(report.count, 'result')} of {shape}"
    if report.format == "png":
        what = f"a preview of {what}"
    console.summary(
        report, [f"Wrote {'stdout' if report.output == '-' else report.output}: {what}."]
    )
