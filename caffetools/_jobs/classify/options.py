"""What classify is asked to do."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Literal

from caffetools.errors import OptionError
from caffetools.io._images import MAX_PIXELS


@dataclasses.dataclass(frozen=True, kw_only=True)
class ClassifyOptions:
    """None stands for a flag that was not given: its default depends on the net and the input."""

    source: str
    output: str
    model_def: str
    pretrained_model: str
    center_only: bool = False
    images_dim: tuple[int, int] | None = None
    mean_file: str | None = None  # empty for no mean
    mean_value: Sequence[float] | None = None
    mean_fit: Literal["crop", "resize"] | None = None
    input_scale: float | None = None
    raw_scale: float | None = None
    channel_swap: Sequence[int] | None = None  # empty for no swap
    force_grayscale: bool = False
    ext: str | None = None
    labels_file: str | None = None
    list_encoding: str | None = None
    limit: int | None = None
    gpu: bool = False
    jobs: int | None = None

    def __post_init__(self) -> None:
        if self.mean_file and self.mean_value:
            raise OptionError("--mean_file and --mean_value exclude each other.")
        if (size := self.images_dim) and (min(size) < 1 or math.prod(size) > MAX_PIXELS):
            raise OptionError(f"--images_dim must give from 1 to {MAX_PIXELS:,} pixels.")
        for name in ("input_scale", "raw_scale"):
            if (scale := getattr(self, name)) is not None and not (scale and math.isfinite(scale)):
                raise OptionError(f"--{name} must be a finite number other than 0, not {scale}.")
        if not all(map(math.isfinite, self.mean_value or ())):
            raise OptionError("--mean_value must be finite numbers.")
