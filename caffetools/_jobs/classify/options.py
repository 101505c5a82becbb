"""What classify is asked to do."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from caffetools._base.options import flag, whole_numbers
from caffetools._base.types import StrPath
from caffetools._formats.source import Reading
from caffetools._jobs.classify.tally import OnResult
from caffetools.errors import OptionError
from caffetools.io._images.codecs import MAX_PIXELS


@dataclasses.dataclass
class ClassifyOptions(Reading):
    """None stands for a flag that was not given: its default depends on the net and the input."""

    source: StrPath
    output: StrPath
    _: dataclasses.KW_ONLY
    model_def: StrPath = flag(dataclasses.MISSING, "A deploy or training prototxt.")
    pretrained_model: StrPath = flag(dataclasses.MISSING, "Its caffemodel.")
    blob: str | None = flag(
        None, "Write this blob or layer, in its own shape.  [default: the output]", "NAME"
    )
    center_only: bool = flag(False, "Use the centre, not the average of ten crops.")
    images_dim: Sequence[int] | None = flag(
        None, "Resize images to this before they are cropped.  [default: 256,256]", "H,W"
    )
    mean_file: StrPath | None = flag(None, "Subtract this .npy or binaryproto.  [default: none]")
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
    ext: str | None = flag(
        None, "The files to take from a folder, as in jpg,png.  [default: jpg]", "EXT"
    )
    print_results: bool = flag(False, "Print each input's five best classes.")
    on_row: OnResult | None = None  # gets those instead of the report
    limit: int | None = None
    gpu: bool = flag(False, "Run on a GPU. Without one, this is an error.")
    jobs: int | None = None
    overwrite: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.images_dim is not None:
            self.images_dim = whole_numbers("images_dim", self.images_dim, 2)
        if self.mean_value is not None:
            self.mean_value = np.ravel(self.mean_value).tolist()
        if self.mean_file and self.mean_value:
            raise OptionError("--mean_file and --mean_value exclude each other.")
        if (size := self.images_dim) and (min(size) < 1 or math.prod(size) > MAX_PIXELS):
            raise OptionError(f"--images_dim must give from 1 to {MAX_PIXELS:,} pixels.")
        for name in ("input_scale", "raw_scale"):
            if (scale := getattr(self, name)) is not None and not (scale and math.isfinite(scale)):
                raise OptionError(f"--{name} must be a finite number other than 0, not {scale}.")
        if not all(map(math.isfinite, self.mean_value or ())):
            raise OptionError("--mean_value must be finite numbers.")
