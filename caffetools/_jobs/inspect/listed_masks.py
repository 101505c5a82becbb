"""The second column of a list of `image mask` lines, as its label database would hold it."""

from collections.abc import Sequence

from caffetools._formats.images import FileSource
from caffetools._formats.source import Source
from caffetools.errors import ImageError
from caffetools.io._headers import exif_orientation
from caffetools.io._images import turn
from caffetools.io._masks import class_numbers
from caffetools.io._tiff import is_tiff
from caffetools.io._wire import Record


class ListedMasks(Source):
    format = "list"

    def __init__(self, images: FileSource) -> None:
        self.name, self.limit, self._images = images.name, images.limit, images

    def size(self) -> int:
        return self._images.size()

    def keys(self, indices: Sequence[int]) -> list[bytes]:
        return self._images.keys(indices)

    def label(self, item: int) -> int:
        return 0

    def parse(self, item: int) -> Record:
        entries = self._images.entries
        file = entries.root.read(entries.masks[self._images.order[item]])
        try:
            mask = class_numbers(file, [])
        except ImageError:  # a target in colour, or damage, which decoding it will name
            return Record(0, None, file)
        return Record(0, turn(mask, 0 if is_tiff(file) else exif_orientation(file))[None], None)


def listed_masks(source: Source) -> Source | None:
    return ListedMasks(source) if isinstance(source, FileSource) and source.entries.masks else None
