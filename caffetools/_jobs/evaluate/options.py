"""What evaluate is asked to do."""

import dataclasses
from collections.abc import Sequence

from caffetools._base.options import flag, whole_numbers
from caffetools._base.types import StrPath
from caffetools._loader.feeding.options import Feeding
from caffetools.errors import OptionError


@dataclasses.dataclass
class EvaluateOptions(Feeding):
    source: StrPath
    _: dataclasses.KW_ONLY
    mistakes: StrPath | None = flag(
        None, "Write a CSV of the records that the net gets wrong, the most confident first."
    )
    html: StrPath | None = flag(
        None, "Write a page with the figures, the confusions and pictures of the mistakes."
    )
    results: StrPath | None = flag(None, "Write a detector's boxes as COCO's JSON of results.")
    expect_accuracy: float | None = flag(
        None, "Exit 1 if the top-1 accuracy, the mAP or the pixel accuracy is below this share."
    )
    label_db: StrPath | None = flag(None, "The database of SOURCE's masks or labels.", "PATH")
    ignore_label: int | None = flag(
        None,
        "Leave out the records or pixels with this label.  "
        "[default: the prototxt's, or 255 in masks]",
    )
    overlap: float | None = flag(
        None, "The least IoU at which a detection finds a box.  [default: the prototxt's, or 0.5]"
    )
    blob: str | None = flag(None, "The blob or layer to judge.  [default: the output]", "NAME")
    images_dim: Sequence[int] | None = flag(
        None,
        "Resize images and records to this before the centre is cropped.  "
        "[default: as for the prototxt's own data]",
        "H,W",
    )
    overwrite: bool = False

    @property
    def takes_targets(self) -> bool:
        return True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.channel_swap is not None:
            self.channel_swap = whole_numbers("channel_swap", self.channel_swap)
        if self.expect_accuracy is not None and not 0 <= self.expect_accuracy <= 1:
            raise OptionError(
                f"--expect_accuracy is a share from 0 to 1, such as 0.95, "
                f"not {self.expect_accuracy:g}."
            )
        if self.overlap is not None and not 0 < self.overlap <= 1:
            raise OptionError(f"--overlap lies above 0 and up to 1, not at {self.overlap:g}.")
