"""caffetools augment"""

from collections.abc import Callable
from typing import Any

import click

from caffetools._cli import options, tensors
from caffetools._cli.console import Console


class _ChannelValues(options.Numbers):
    def __init__(self) -> None:
        super().__init__(float, "R,G,B|imagenet", any_count=True)

    def get_metavar(self, param: click.Parameter, ctx: click.Context) -> str:
        return self.name

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return str(value).lower() == "imagenet" or super().convert(value, param, ctx)


def _amount(name: str, text: str) -> Callable[[options.Command], options.Command]:
    return click.option(f"--{name}", default=0.0, metavar="F", help=text)


@click.command(
    "augment",
    help=f"""Resize, crop, jitter and normalise images as MXNet's CreateAugmenter does.

    {tensors.SOURCE_AND_OUT} Channels come out in RGB order, except in a database, which is
    always BGR. The steps run in the order of the flags below.""",
    epilog="""\b
Example:
  caffetools augment --resize 256 --rand_resize --rand_mirror --brightness 0.4 \\
      --hue 0.1 --copies 5 --limit 4 photos preview.png""",
)
@click.option(
    "--data_shape",
    type=options.Numbers(int, "C,H,W"),
    default="3,224,224",
    show_default=True,
    help="The shape of each result.",
)
@click.option("--resize", default=0, metavar="N", help="First resize the shorter side to N.")
@click.option(
    "--inter_method",
    default=2,
    show_default=True,
    metavar="N",
    help="0 nearest, 1 linear, 2 cubic, 3 area, 4 Lanczos, 9 by direction, 10 at random.",
)
@click.option("--rand_crop", is_flag=True, help="Crop at a random place, not the centre.")
@click.option("--rand_resize", is_flag=True, help="Crop a random area and aspect, and resize it.")
@click.option(
    "--min_area",
    default=0.3,
    show_default=True,
    metavar="F",
    help="The least share of the image that --rand_resize keeps.",
)
@click.option("--rand_mirror", is_flag=True, help="Mirror half of the images.")
@_amount("brightness", "Scale the brightness by 1-F to 1+F.")
@_amount("contrast", "Scale the contrast by 1-F to 1+F.")
@_amount("saturation", "Scale the saturation by 1-F to 1+F.")
@_amount("hue", "Turn the hue by up to F×180 degrees.")
@_amount("pca_noise", "Add lighting noise of this deviation.")
@_amount("rand_gray", "Turn this share of the images gray.")
@click.option("--mean", type=_ChannelValues(), help="Subtract one value, or one for each channel.")
@click.option("--std", type=_ChannelValues(), help="Then divide by these.")
@click.option(
    "--stats",
    type=options.PATH,
    metavar="FILE",
    help="Take mean, std and colour eigenvalues from compute_image_mean's JSON.",
)
@click.option(
    "--copies",
    type=click.IntRange(1, 10_000),
    default=1,
    show_default=True,
    metavar="N",
    help="Results for each image.",
)
@tensors.source_and_output
@options.reporting
def command(console: Console, copies: int, **flags: Any) -> None:
    from caffetools._transforms.augmenter import create_augmenter

    job = tensors.take_job(console, flags, copies=copies)
    augmenter = create_augmenter(flags.pop("data_shape"), **flags)
    tensors.summarise(console, job.run(augmenter, [flags["stats"]], console.progress))
