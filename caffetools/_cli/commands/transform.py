"""caffetools transform"""

from typing import Any

import click

from caffetools._cli import options, tensors
from caffetools._cli.console import Console


@click.command(
    "transform",
    help=f"""Crop, mirror, centre and scale images exactly as Caffe's data layers do.

    {tensors.SOURCE_AND_OUT} Channels stay in BGR order. --seed N gives the random crops and
    mirrors of Caffe under set_random_seed(N).""",
    epilog="""\b
Example:
  caffetools transform --phase train --crop_size 227 --mirror --seed 1 \\
      --mean_file mean.binaryproto train_lmdb batch.npz""",
)
@click.option(
    "--prototxt",
    type=options.PATH,
    metavar="FILE",
    help="Take the parameters from a transform_param or a net's data layer. Flags override them.",
)
@click.option(
    "--phase",
    type=click.Choice(["train", "test"], case_sensitive=False),
    default="test",
    show_default=True,
    help="Random crops, or the centre. Also chooses the layer in a net.",
)
@click.option("--crop_size", type=click.IntRange(min=0), metavar="N", help="Crop to N×N.")
@click.option(
    "--mirror/--no_mirror", default=None, help="Mirror half of the images, in either phase."
)
@click.option("--mean_file", type=options.PATH, metavar="FILE", help="Subtract this mean image.")
@options.mean_value
@click.option("--per_image_mean", is_flag=True, help="Subtract each image's own channel means.")
@click.option("--scale", type=float, metavar="F", help="Multiply by this, after the mean.")
@options.force_colour
@tensors.source_and_output
@options.resize
@options.reporting
def command(
    console: Console, prototxt: str | None, phase: str, seed: int | None, **flags: Any
) -> None:
    from caffetools._jobs.transform import transform

    job = tensors.take_job(console, flags, resize=flags.pop("resize"))
    for switch in ("per_image_mean", "force_color", "force_gray"):
        flags[switch] = flags[switch] or None
    given = {name: value for name, value in flags.items() if value is not None}
    report = transform(
        job, given, prototxt=prototxt, phase=phase, seed=seed, progress=console.progress
    )
    tensors.summarise(console, report)
