"""caffetools export_onnx"""

import click

from caffetools._cli import options
from caffetools._cli.console import Console


@click.command(
    "export_onnx",
    epilog="""\b
Example:
  caffetools export_onnx deploy.prototxt net.caffemodel net.onnx""",
)
@click.argument("model_def", type=options.PATH)
@click.argument("weights", type=options.PATH)
@click.argument("output", metavar="OUT", type=options.PATH)
@click.option(
    "--images_dim",
    type=options.Numbers(int, "H,W"),
    help="The input's size, for a training prototxt that does not state it.",
)
@options.reporting
def command(
    console: Console, model_def: str, weights: str, output: str, images_dim: tuple[int, int] | None
) -> None:
    """Save a trained net as ONNX, with a free batch size.

    MODEL_DEF is a deploy or training prototxt, and WEIGHTS its caffemodel. The graph takes what
    the net's first layer takes: no mean or scale is built in. Needs the extra `classify`.
    """
    from caffetools._jobs.export_onnx import export_onnx

    console.expect_output(output)
    report = export_onnx(model_def, weights, output, images_dim=images_dim)
    inputs, outputs = (
        ", ".join(
            f"{name} {'×'.join(str(size or 'N') for size in shape)}"
            for name, shape in report[side].items()
        )
        for side in ("inputs", "outputs")
    )
    console.summary(report, [f"Wrote {output}: from {inputs} to {outputs}."])
