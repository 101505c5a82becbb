"""The masks or the numbers in a list, as its label database would hold them."""

from collections.abc import Sequence

import numpy as np

from caffetools._formats.lists.image_list import ImageList
from caffetools._formats.source import FormatSource, Source
from caffetools.errors import ImageError
from caffetools.io._images.codecs import decode, turn
from caffetools.io._images.headers import exif_orientation
from caffetools.io._images.masks import class_numbers
from caffetools.io._images.tiff import is_tiff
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
        entries, index = self._entries, item
        if size := entries.vector_size:
            numbers = np.array(entries.vectors[index * size : (index + 1) * size], np.float32)
            return Record(0, numbers.reshape(size, 1, 1), None)
        file = entries.root.read(entries.masks[index])
        try:
            mask = class_numbers(file, [])
        except ImageError:
            if damage := decode(file, "native").damage:
                raise ImageError(damage) from None
            return Record(0, None, file)  # a target in colour
        return Record(0, turn(mask, 0 if is_tiff(file) else exif_orientation(file))[None], None)


def listed_targets(source: Source) -> Source | None:
    entries = source.image_files
    if entries is not None and (entries.masks or entries.has_numbers):
        return _ListedTargets(source, entries)
    return None
