from typing import Any

from caffetools._base.wording import counted
from caffetools._cli.console import Console
from caffetools._cli.flags import command_of
from caffetools._jobs.convert_mnist_siamese_data import SiameseOptions, convert_mnist_siamese_data


@command_of(
    SiameseOptions,
    "IMAGES LABELS DEST",
    """
    caffetools convert_mnist_siamese_data --seed 1 \\
        t10k-images-idx3-ubyte.gz t10k-labels-idx1-ubyte.gz pairs_leveldb""",
)
def command(console: Console, flags: dict[str, Any]) -> None:
    """Make random pairs of MNIST's images, for a siamese net.

    Each record has two channels, and the label 1 if both images are of one class, or else 0.
    """
    report = convert_mnist_siamese_data(**flags)
    notes = f"{report.backend}, {report.same:,} of one class, --seed {report.seed}"
    pairs = counted(report.count, "pair")
    console.summary(report, [f"Wrote {pairs} to {flags['destination']} ({notes})."])
