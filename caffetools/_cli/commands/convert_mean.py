from typing import Any

from caffetools._base.wording import shape_text
from caffetools._cli.console import Console
from caffetools._cli.flags import command_of
from caffetools._jobs.convert_mean import ConvertMeanOptions, convert_mean


@command_of(
    ConvertMeanOptions,
    "IN [OUT]",
    "caffetools convert_mean --crop 227 mean.binaryproto mean_227.npy",
)
def command(console: Console, flags: dict[str, Any]) -> None:
    """Convert a mean between binaryproto, .npy and a picture.

    The extension of OUT chooses the format; any other than .npy or a picture's gives a
    binaryproto. Without OUT, this prints mean_value lines for a prototxt.
    """
    report = convert_mean(**flags)
    if flags["output"]:
        console.summary(report, [f"Wrote {flags['output']}: {shape_text(report.shape)}."])
    else:
        console.result(report, (f"mean_value: {value:.6g}" for value in report.mean))
