"""The fork's flags, beside convert_imageset's."""

import dataclasses
import os
from typing import Literal

from caffetools._base.options import flag
from caffetools._base.outputs import is_stream
from caffetools._base.types import StrPath
from caffetools._formats.boxes.annotations import LABEL_TYPES
from caffetools._formats.lists.box_columns import is_box_table
from caffetools._pipeline.conversion.options import ConvertOptions
from caffetools.errors import OptionError
from caffetools.io._image_files import extension_of
from caffetools.io._images.resize import Resize


@dataclasses.dataclass(kw_only=True)
class AnnosetOptions(ConvertOptions):
    anno_type: str = flag(
        "classification",
        "Whether a line ends in a label or in an annotation file. A COCO file, a table of boxes "
        "and --label_type yolo need no such flag.",
        within=("classification", "detection"),
    )
    label_type: str = flag("xml", "The format of the annotation files.", within=LABEL_TYPES)
    label_map_file: StrPath | None = flag(None, "The label map, from class names to labels.")
    check_label: bool = flag(False, "Fail if the label map has a name twice.")
    drop_unknown: bool = flag(
        False, "Keep an image without the boxes of classes that the label map lacks."
    )
    min_dim: int = flag(0, "Enlarge images whose shorter side is below N.")
    max_dim: int = flag(0, "Shrink images whose longer side would be above N.")

    unlisted = (
        *("label_db", "label_images", "mask_map", "ignore_label"),
        *("labels_file", "stack", "resize_mode", "channels_last"),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.list_kind = self._kind_of_list()
        if self.list_kind != "list" or self.label_type == "yolo":
            self.anno_type = "detection"
        if not self.is_detection:
            if self.drop_unknown:
                raise OptionError("--drop_unknown needs --anno_type detection.")
            return
        for name in ("label_db", "labels_file", "stack"):
            if getattr(self, name):
                remedy = " --label_map_file numbers the classes." if name == "labels_file" else ""
                raise OptionError(f"--{name} does not apply to --anno_type detection.{remedy}")
        if self.resize.mode != "squash":
            raise OptionError(
                f"--resize_mode {self.resize_mode} would leave the boxes misplaced. "
                "--resize_short, --min_dim and --max_dim keep the aspect ratio."
            )

    @property
    def is_detection(self) -> bool:
        return self.anno_type == "detection"

    def _kind_of_list(self) -> Literal["list", "coco", "table", "folder"]:
        """For classification, a table with boxes can still give a class or numbers a row."""
        path = self.image_list
        if self.reads_root:
            return "folder"
        if extension_of(path) == "json":
            return "coco"
        wants_rows = not self.is_detection and (self.label_column or self.label_db)
        if wants_rows or is_stream(path) or os.path.isdir(path):
            return "list"
        return "table" if is_box_table(path, self.list_encoding) else "list"

    def _make_resize(self) -> Resize:
        if self.min_dim <= 0 and self.max_dim <= 0:
            return super()._make_resize()
        # As in the fork, these win over the other resize flags.
        return Resize(min_dim=self.min_dim, max_dim=self.max_dim, interpolation=self.interpolation)
