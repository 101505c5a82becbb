"""The flags that name a trained net, and say how pixels become its input."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from caffetools._base.options import flag, whole_numbers
from caffetools._base.types import StrPath
from caffetools._formats.reading import Reading
from caffetools.errors import OptionError
from caffetools.io._images.codecs import MAX_PIXELS


@dataclasses.dataclass(kw_only=True)
class Feeding(Reading):
    """None stands for a flag that was not given: its default depends on the net and the input."""

    model_def: StrPath = flag(dataclasses.MISSING, "A deploy or training prototxt.")
    pretrained_model: StrPath = flag(dataclasses.MISSING, "Its caffemodel.")
    images_dim: Sequence[int] | None = flag(
        None, "Resize images to this before they are cropped.", "H,W"
    )
    mean_file: StrPath | None = flag(None, "Subtract this .npy or binaryproto; '' for no mean.")
    mean_value: Sequence[float] | None = None
    mean_fit: str | None = flag(
        None,
        "For a mean of another size than the net's input.  "
        "[default: crop if it has the images' size, else resize]",
    )
    input_scale: float | None = flag(None, "Multiply by this, after the mean.")
    raw_scale: float | None = flag(None, "The value of a white pixel.  [default: 255]")
    channel_swap: Sequence[int] | None = flag(
        None,
        "Reorder an image's RGB; '' keeps it.  [default: 2,1,0 for a three-channel net]",
        "ORDER",
    )
    force_grayscale: bool = flag(False, "Make images gray, for a colour net too.")
    gpu: bool = flag(False, "Run on a GPU. Without one, this is an error.")
    limit: int | None = None
    jobs: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.images_dim is not None:
            self.images_dim = whole_numbers("images_dim", self.images_dim, 2)
            if min(self.images_dim) < 1 or math.prod(self.images_dim) > MAX_PIXELS:
                raise OptionError(f"--images_dim must give from 1 to {MAX_PIXELS:,} pixels.")
        if self.mean_value is not None:
            self.mean_value = np.ravel(self.mean_value).tolist()
        if self.mean_file and self.mean_value:
            raise OptionError("--mean_file and --mean_value exclude each other.")
        if not all(map(math.isfinite, self.mean_value or ())):
            raise OptionError("--mean_value must be finite numbers.")
        for name, scale in (("input_scale", self.input_scale), ("raw_scale", self.raw_scale)):
            if scale is not None and (scale == 0 or not math.isfinite(scale)):
                raise OptionError(f"--{name} must be a finite number other than 0, not {scale}.")

    @property
    def gives_mean(self) -> bool:
        """Whether a flag settles the mean, as `--mean_file ''` does too."""
        return self.mean_file is not None or bool(self.mean_value)

    @property
    def device(self) -> int | None:
        """The number of the GPU to run on."""
        return 0 if self.gpu else None
