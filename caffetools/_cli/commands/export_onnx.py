from typing import Any

from caffetools._cli.console import Console
from caffetools._cli.flags import command_of
from caffetools._jobs.export_onnx import OnnxOptions, export_onnx


@command_of(
    OnnxOptions,
    "MODEL_DEF WEIGHTS OUT",
    "caffetools export_onnx deploy.prototxt net.caffemodel net.onnx",
)
def command(console: Console, flags: dict[str, Any]) -> None:
    """Save a trained net as ONNX, with a free batch size.

    MODEL_DEF is a deploy or training prototxt, and WEIGHTS its caffemodel. The graph takes what
    the net's first layer takes: no mean or scale is built in. A detector comes whole, with its
    suppression of overlapping boxes.
    """
    report = export_onnx(**flags)
    inputs, outputs = (
        ", ".join(f"{name} {_shape_text(shape)}" for name, shape in side.items())
        for side in (report.inputs, report.outputs)
    )
    console.summary(report, [f"Wrote {report.output}: from {inputs} to {outputs}."])


def _shape_text(shape: list[int | None]) -> str:
    return "×".join(str(size or ("?" if axis else "N")) for axis, size in enumerate(shape)) or "1"
