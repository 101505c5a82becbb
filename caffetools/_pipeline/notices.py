"""The report fields that count what is worth telling about the files of a run."""

import dataclasses
from typing import Any

from caffetools._base.reports import Report
from caffetools.io._images.recode import NOTICES


@dataclasses.dataclass(kw_only=True)
class Noticed(Report):
    """How many files each of `NOTICES` befell."""

    lost_depth: int = 0
    lost_alpha: int = 0
    stored_gray: int = 0
    stored_unrotated: int = 0
    stored_deep: int = 0
    turned_without_mask: int = 0
    lost_pages: int = 0
    lost_bands: int = 0
    recoded_for_caffe: int = 0
    unreadable_by_caffe: int = 0
    height_first: int = 0
    palette_as_gray: int = 0
    lossy_masks: int = 0

    def to_json(self) -> dict[str, Any]:
        """These come last, behind what a run is about."""
        return dict(sorted(super().to_json().items(), key=lambda field: field[0] in NOTICES))
