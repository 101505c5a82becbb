"""make_list's arguments."""

import dataclasses
import functools

from caffetools._base.options import Options, flag
from caffetools._base.types import StrPath
from caffetools._formats.reading import Reading
from caffetools.errors import OptionError

VAL_FRACTION = 0.2


@dataclasses.dataclass
class MakeListOptions(Options):
    root: StrPath
    out_dir: StrPath
    _: dataclasses.KW_ONLY
    val_fraction: float = flag(
        VAL_FRACTION, "The share of each class that goes to val.txt, if ROOT has no splits."
    )
    anno_type: str = flag(
        "classification",
        "Take class folders, or images with boxes.  [default: boxes where the layout shows them]",
        within=("classification", "detection"),
    )
    split: str | None = flag(None, "Write only the list of this split.", "NAME")
    image_column: str | None = flag(None, "The column of the images in ROOT's table.", "NAME")
    label_column: str | None = flag(None, "The column of the classes in ROOT's table.", "NAME")
    seed: int | None = None
    labels_file: StrPath | None = None
    list_encoding: str | None = None
    overwrite: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.val_fraction <= 1:
            raise OptionError(f"--val_fraction lies between 0 and 1, not at {self.val_fraction}.")

    @functools.cached_property
    def reading(self) -> Reading:
        return Reading(
            image_column=self.image_column,
            label_column=self.label_column,
            labels_file=self.labels_file,
            list_encoding=self.list_encoding,
        )
