"""The masks or the numbers in a list, as its label database would hold them."""

from collections.abc import Sequence

import numpy as np

from caffetools._formats.lists.image_list import ImageList
from caffetools._formats.source import FormatSource, Source
from caffetools.errors import ImageError
from caffetools.io._images.codecs import decode
from caffetools.io._images.masks import upright_class_numbers
from caffetools.io._records.record import Record


class _ListedTargets(FormatSource):
    format = "list"

    def __init__(self, images: Source, entries: ImageList) -> None:
        self._entries = entries
        self.name, self._images = images.name, images

    def __len__(self) -> int:
        return len(self._images)

    def keys(self, indices: Sequence[int]) -> list[bytes]:
        return self._images.keys(indices)

    def label(self, item: int) -> int:
        return 0

    def parse(self, item: int) -> Record:
        entries = self._entries
        if entries.vector_size:
            return Record(0, np.array(entries.numbers(item), np.float32).reshape(-1, 1, 1), None)
        file = entries.root.read(entries.masks[item])
        try:
            return Record(0, upright_class_numbers(file), None)
        except ImageError:
            if damage := decode(file, "native").damage:
                raise ImageError(damage) from None
            return Record(0, None, file)  # a target in colour


def listed_targets(source: Source) -> Source | None:
    entries = source.image_files
    if entries is not None and (entries.masks or entries.has_numbers):
        return _ListedTargets(source, entries)
    return None
