from typing import Any

from caffetools._base.wording import counted, shape_text
from caffetools._cli.console import Console
from caffetools._cli.flags import command_of
from caffetools._jobs.convert_mnist_data import convert_mnist_data
from caffetools._pipeline.mnist import MnistOptions


@command_of(
    MnistOptions,
    "IMAGES LABELS DEST",
    "caffetools convert_mnist_data t10k-images-idx3-ubyte.gz t10k-labels-idx1-ubyte.gz mnist_lmdb",
)
def command(console: Console, flags: dict[str, Any]) -> None:
    """Convert MNIST's files of images and labels, gzipped or not.

    The keys and records are those of Caffe's tool. DEST may be any format that copy writes.
    """
    report = convert_mnist_data(**flags)
    records = f"{counted(report.count, 'record')} of {shape_text(report.shape)}"
    console.summary(report, [f"Wrote {records} to {flags['destination']} ({report.backend})."])
