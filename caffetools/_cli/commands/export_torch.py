from collections.abc import Mapping, Sequence
from typing import Any

from caffetools._cli.console import Console
from caffetools._cli.flags import command_of
from caffetools._jobs.export_torch import TorchOptions, export_torch


@command_of(
    TorchOptions,
    "MODEL_DEF WEIGHTS DIR",
    "caffetools export_torch deploy.prototxt net.caffemodel torch_net",
)
def command(console: Console, flags: dict[str, Any]) -> None:
    """Save a trained net as PyTorch source and weights.

    MODEL_DEF is a deploy or training prototxt, and WEIGHTS its caffemodel. DIR gets model.py,
    whose load() gives the net, and weights.pt. They need only PyTorch. No mean or scale is built
    in, and a detector stops before its last step, which has no gradient.
    """
    report = export_torch(**flags)
    files = f"{report.model_file} and {report.weights_file}"
    ends = f"from {_listed(report.inputs)} to {_listed(report.outputs)}"
    console.summary(report, [f"Wrote {files}: {ends}."])


def _listed(blobs: Mapping[str, Sequence[int | None]]) -> str:
    return ", ".join(
        f"{name} {'×'.join(str(size or '?') for size in shape) or '1'}"
        for name, shape in blobs.items()
    )
