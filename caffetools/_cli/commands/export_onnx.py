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
    the net's first layer takes: no mean or scale is built in. Needs the extra `classify`.
    """
    report = export_onnx(**flags)
    inputs, outputs = (
        ", ".join(
            f"{name} {'×'.join(str(n or 'N') for n in shape)}" for name, shape in side.items()
        )
        for side in (report.inputs, report.outputs)
    )
    console.summary(report, [f"Wrote {report.output}: from {inputs} to {outputs}."])
