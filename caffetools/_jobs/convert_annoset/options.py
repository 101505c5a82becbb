"""The fork's flags, beside convert_imageset's."""

import dataclasses

from caffetools._base.options import flag
from caffetools._base.types import StrPath
from caffetools._formats.boxes.annotations import LABEL_TYPES
from caffetools._pipeline.conversion.options import ConvertOptions
from caffetools.errors import OptionError
from caffetools.io._images.resize import Resize


@dataclasses.dataclass(kw_only=True)
class AnnosetOptions(ConvertOptions):
    anno_type: str = flag(
        "classification",
        "Whether a line ends in a label or in an annotation file.",
        within=("classification", "detection"),
    )
    label_type: str = flag("xml", "The format of the annotation files.", within=LABEL_TYPES)
    label_map_file: StrPath | None = flag(None, "The label map, from class names to labels.")
    check_label: bool = flag(False, "Fail if the label map has a name twice.")
    min_dim: int = flag(0, "Enlarge images whose shorter side is below N.")
    max_dim: int = flag(0, "Shrink images whose longer side would be above N.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.is_detection:
            return
        for name in ("label_db", "labels_file", "stack"):
            if getattr(self, name):
                raise OptionError(f"--{name} does not apply to --anno_type detection.")
        if self.resize.mode != "squash":
            raise OptionError(
                f"--resize_mode {self.resize_mode} would leave the boxes misplaced. "
                "--resize_short, --min_dim and --max_dim keep the aspect ratio."
            )

    @property
    def is_detection(self) -> bool:
        return self.anno_type == "detection"

    def _make_resize(self) -> Resize:
        if self.min_dim <= 0 and self.max_dim <= 0:
            return super()._make_resize()
        # As in the fork, these win over the other resize flags.
        return Resize(min_dim=self.min_dim, max_dim=self.max_dim, interpolation=self.interpolation)
