"""--mean_file: the mean of the records that a run writes, published together with them."""

import numpy as np

from caffetools._analysis.pixel_sums import PixelSums
from caffetools._base.outputs import naming_write_errors
from caffetools._base.staging import Stage
from caffetools._base.types import StrPath
from caffetools._base.wording import log
from caffetools._pipeline.making import Maker
from caffetools.io._mean import mean_format, serialize_mean


def check_mean_format(path: StrPath, maker: Maker) -> None:
    """Refuse early a shape that no picture can hold."""
    if maker.required:
        serialize_mean(np.zeros(maker.required.shape, np.uint8), mean_format(path))


def write_mean(stage: Stage, sums: PixelSums) -> None:
    log.info("Write to %s", stage.name)
    content = serialize_mean(sums.mean(), mean_format(stage.name))
    with naming_write_errors(stage.name):
        stage.output.write_bytes(content)
