"""caffetools convert_mean"""

from typing import Any

import click

from caffetools._cli import options
from caffetools._cli.console import Console


def _size(context: object, parameter: object, sides: tuple[int, ...] | None) -> Any:
    if sides and (len(sides) > 2 or min(sides) < 1):
        raise click.BadParameter("Give a side or a height and a width, as in 227 or 224,320.")
    return sides and (sides[0], sides[-1])


_SIZE: dict[str, Any] = {"type": options.Numbers(int, "N|H,W", any_count=True), "callback": _size}


@click.command(
    "convert_mean",
    epilog="""\b
Example:
  caffetools convert_mean --crop 227 mean.binaryproto mean_227.npy""",
)
@click.argument("source", metavar="IN", type=options.PATH)
@click.argument("output", metavar="[OUT]", type=options.PATH, required=False)
@click.option("--crop", **_SIZE, help="Keep the centre, as Caffe's TEST phase does.")
@click.option("--resize", **_SIZE, help="Resize bilinearly, as convert_imageset does.")
@click.option("--swap_channels", is_flag=True, help="Turn BGR into RGB, or RGB into BGR.")
@click.option("--channels_last", is_flag=True, help="IN is an H×W×C array, not C×H×W.")
@options.reporting
def command(console: Console, source: str, output: str | None, **flags: Any) -> None:
    """Convert a mean between binaryproto, .npy and a picture.

    The extension of OUT chooses the format; any other than .npy or a picture's gives a
    binaryproto. Without OUT, this prints mean_value lines for a prototxt.
    """
    from caffetools._jobs.convert_mean import channel_means, convert_mean
    from caffetools.io._wire import shape_text

    console.expect_output(output)
    mean = convert_mean(source, output, **flags)
    fields: dict[str, Any] = {"shape": mean.shape, "mean": channel_means(mean)}
    if output:
        console.summary(fields, [f"Wrote {output}: {shape_text(mean.shape)}."])
    else:
        console.result(fields, (f"mean_value: {value:.6g}" for value in fields["mean"]))
