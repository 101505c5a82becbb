"""caffetools classify"""

import functools
from typing import Any

import click

from caffetools._cli import options
from caffetools._cli.console import Console, counted


def _order(context: click.Context, parameter: click.Parameter, text: str | None) -> Any:
    """As in classify.py, an empty value turns the swap off."""
    return text and options.Numbers(int, "2,1,0", any_count=True).convert(text, parameter, context)


_FILE: dict[str, Any] = {"type": options.PATH, "metavar": "FILE"}


@click.command(
    "classify",
    epilog="""\b
Example:
  caffetools classify --model_def deploy.prototxt --pretrained_model net.caffemodel \\
      --mean_file mean.binaryproto --print_results photos/circle scores.npy""",
)
@click.argument("source", metavar="INPUT", type=options.PATH)
@click.argument("output", type=options.PATH)
@click.option("--model_def", **_FILE, required=True, help="A deploy or training prototxt.")
@click.option("--pretrained_model", **_FILE, required=True, help="Its caffemodel.")
@click.option("--center_only", is_flag=True, help="Use the centre, not the average of ten crops.")
@click.option(
    "--images_dim",
    type=options.Numbers(int, "H,W"),
    help="Resize images to this before they are cropped.  [default: 256,256]",
)
@click.option(
    "--mean_file",
    type=options.PATH_OR_EMPTY,
    metavar="FILE",
    help="Subtract this .npy or binaryproto.  [default: none]",
)
@options.mean_value
@click.option(
    "--mean_fit",
    type=click.Choice(["crop", "resize"]),
    help="For a mean of another size than the net's input.  "
    "[default: crop if it has the images' size, else resize]",
)
@click.option(
    "--raw_scale", type=float, metavar="F", help="The value of a white pixel.  [default: 255]"
)
@click.option("--input_scale", type=float, metavar="F", help="Multiply by this, after the mean.")
@click.option(
    "--channel_swap",
    callback=_order,
    metavar="ORDER",
    help="Reorder an image's RGB; '' keeps it.  [default: 2,1,0 for a three-channel net]",
)
@click.option("--force_grayscale", is_flag=True, help="Make images gray, for a colour net too.")
@click.option(
    "--ext", metavar="EXT", help="The files to take from a folder, as in jpg,png.  [default: jpg]"
)
@click.option("--print_results", is_flag=True, help="Print each input's five best classes.")
@options.labels_file
@options.list_encoding
@options.limit
@click.option("--gpu", is_flag=True, help="Run on a GPU. Without one, this is an error.")
@options.jobs
@options.reporting
def command(console: Console, print_results: bool, **flags: Any) -> None:
    """Run a trained net, as Caffe's classify.py does.

    INPUT is an image, a folder, an .npy of N×H×W×C images from 0 to 1, or a database. OUTPUT is
    an N×classes .npy, in sorted file order. A database is preprocessed as in training, and its
    top-1 and top-5 accuracy are reported. Needs the extra `classify`.
    """
    from caffetools._jobs.classify.options import ClassifyOptions
    from caffetools._jobs.classify.run import classify

    console.expect_output(flags["output"])
    if console.stdout_has_data and print_results:
        raise click.UsageError("OUTPUT and --print_results cannot both go to stdout.")
    results: list[dict[str, Any]] = []
    show = results.append if console.as_json else functools.partial(_print_result, console)
    report = classify(
        ClassifyOptions(**flags),
        on_result=show if print_results else None,
        progress=console.progress,
    )
    shape = f"{counted(report['count'], 'row')} of {counted(report['classes'], 'class', 'classes')}"
    lines = [] if console.quiet else [f"Wrote {report['output']}: {shape}."]
    if report["top1_accuracy"] is not None:
        lines += [f"Top-{rank} accuracy: {report[f'top{rank}_accuracy']:.2%}" for rank in (1, 5)]
    console.result({**report, "results": results} if print_results else report, lines)


def _print_result(console: Console, result: dict[str, Any]) -> None:
    for entry in result["top"]:
        name = [] if entry["name"] is None else [entry["name"]]
        console.row(entry, [result["input"], f"{entry['score']:.4f}", entry["class"], *name])
