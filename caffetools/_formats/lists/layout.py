"""The options that say where a dataset keeps its paths and labels, and which split to read."""

import dataclasses

from caffetools._base.options import Options, flag


@dataclasses.dataclass(kw_only=True)
class ListLayout(Options):
    image_column: str | None = flag(
        None, "The column, array or field with the images, or a table's paths.", "NAME"
    )
    label_column: str | None = flag(
        None, "The column, array or field with the labels. Commas join several.", "NAME"
    )
    path_suffix: str | None = flag(None, "Add this, such as .jpg, to each listed path.", "TEXT")
    split: str | None = flag(None, "Read only this split, such as train, val or test.", "NAME")
    stack: bool = flag(False, "Join the channels of a line's several images in one record.")
