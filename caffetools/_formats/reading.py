"""The options that say how to take a path as a dataset."""

import copy
import dataclasses
import functools
from collections.abc import Collection
from typing import ClassVar, Literal, Self

from caffetools._base.options import flag
from caffetools._base.types import StrPath
from caffetools._formats.lists.class_names import ClassNames
from caffetools._formats.lists.layout import ListLayout
from caffetools._formats.source import Names
from caffetools._formats.splits import choose_split


@dataclasses.dataclass(kw_only=True)
class Reading(ListLayout):
    """How to take a path as a dataset."""

    root: StrPath | None = flag(
        None, "The folder or archive that the paths in a list start from.", "DIR"
    )
    labels_file: StrPath | None = None
    list_encoding: str | None = None
    channels_last: bool = flag(False, "An HDF5 or .npz file's images are N×H×W×C.")

    keeps_labels: ClassVar[bool] = True  # whether the job stores or uses the labels
    passes_values_on = False  # unparsed, so their pages need a closer check
    _reads_all_splits = False

    @property
    def takes_targets(self) -> bool:
        """Whether a list may have masks or floats as its labels."""
        return not self.keeps_labels

    @property
    def partner(self) -> Literal["mask"] | None:
        """What a file at the end of a line is, where it could be an image of a stack."""
        return None

    @property
    def meets_by_name(self) -> bool:
        """Whether --labels_file renames or renumbers the classes of a source that has its own."""
        return self.keeps_labels

    @functools.cached_property
    def class_names(self) -> ClassNames | None:
        if not self.labels_file:
            return None
        from caffetools._formats.lists.labels_file import read_class_names

        return read_class_names(self.labels_file, self.list_encoding)

    @property
    def names_by_label(self) -> Names | None:
        return self.class_names.names if self.class_names else None

    def choose_split(self, dataset: str, splits: Collection[str]) -> str | None:
        """Which of a dataset's splits to read, or None for all of it."""
        must_choose = self.keeps_labels and not self._reads_all_splits
        return choose_split(dataset, splits, self.split, uses_labels=must_choose)

    def of_all_splits(self) -> Self:
        """These options without a split, for a dataset that is compared with or read in parts."""
        whole = copy.copy(self)
        whole.split, whole._reads_all_splits = None, True
        return whole
