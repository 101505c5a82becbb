"""Random access to a dataset, in the form that PyTorch's DataLoader takes."""

import functools
import operator
from typing import Any

import numpy as np

from caffetools._base.types import Array, StrPath
from caffetools._formats.access import located
from caffetools._formats.reading import Reading
from caffetools._loader import pytorch
from caffetools._loader.opening import open_resized
from caffetools._loader.preparation import Preparation, Transform
from caffetools._loader.targets import read_labels
from caffetools.errors import FormatError, OptionError
from caffetools.io._images.record_facts import is_flat

_MOST_CLASSES = 10**7


class Dataset:
    """`(array, label)` by index, from a database, an image list, a folder or any other source.

    The array is C×H×W as stored (BGR), or what `transform` makes of that: a DataTransformer,
    an augmenter or any callable. `as_pil` gives an RGB PIL image instead. In place of the label,
    `label_db` gives that database's array, and `boxes` a dict of boxes, labels and difficult.
    `split` chooses one of a dataset's splits. The arguments from `root` on are for image files,
    as in convert_imageset.
    """

    def __init__(
        self,
        source: StrPath,
        transform: Transform | None = None,
        *,
        label_db: StrPath | None = None,
        boxes: bool = False,
        as_pil: bool = False,
        as_uint8: bool = False,
        force_color: bool = False,
        force_gray: bool = False,
        split: str | None = None,
        root: StrPath | None = None,
        labels_file: StrPath | None = None,
        list_encoding: str | None = None,
        image_column: str | None = None,
        label_column: str | None = None,
        channels_last: bool = False,
        path_suffix: str | None = None,
        stack: bool = False,
        resize_height: int = 0,
        resize_width: int = 0,
    ) -> None:
        self._preparation = Preparation(
            transform,
            force_color=force_color,
            force_gray=force_gray,
            as_uint8=as_uint8,
            as_pil=as_pil,
            boxes=boxes,
        )
        reading = Reading(
            split=split,
            root=root,
            labels_file=labels_file,
            list_encoding=list_encoding,
            image_column=image_column,
            label_column=label_column,
            channels_last=channels_last,
            path_suffix=path_suffix,
            stack=stack,
        )
        self._source = open_resized(source, reading, resize_height, resize_width)
        self._source.prepare_random_access()
        self._count = len(self._source)
        self._preparation.open(self._source, label_db)
        if first := range(min(len(self), 8)):  # so that each worker need not say it again
            self._preparation.say_dropped(self._source.codec.extras(self._source.items(first)))

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        if not hasattr(index, "__index__"):
            raise TypeError(
                f"A Dataset's index is a whole number, not a {type(index).__name__}. "
                "For batches, use a Loader."
            )
        index, count, preparation = operator.index(index), self._count, self._preparation
        if not -count <= index < count:
            raise IndexError(f"{self._source.name} has {count:,} records, so none at {index}.")
        index %= count
        try:
            read = preparation.read(index, self._source.items([index])[0])
            pair = preparation.pair(index, read)
        except FormatError as error:
            raise located(self._source, error, index) from None
        if read.damage:
            preparation.say_damaged(index, read.damage)
        if read.extras:
            preparation.say_dropped(read.extras)
        return pair

    @functools.cached_property
    def classes(self) -> list[str] | None:
        """The class names by label, if the source has any. A number with no name gives itself."""
        label_db = self._preparation.label_db
        names = self._source.class_names or (label_db and label_db.source.class_names)
        if not names:
            return None
        if max(names) >= _MOST_CLASSES:
            raise FormatError(
                f"{self._source.name} has the class {max(names):,}, too high for a list."
            )
        return [names.get(label, str(label)) for label in range(max(names) + 1)]

    @functools.cached_property
    def keys(self) -> list[bytes]:
        """Each record's key, as a database made from the source has it."""
        return [bytes(key) for chunk in self._source.chunks() for key in chunk.keys]

    @functools.cached_property
    def targets(self) -> Array:
        """Every label as int64, or every vector of a `label_db`. No image is decoded."""
        if not self._preparation.has_targets:
            return read_labels(self._source)
        label_db, vectors = self._preparation.label_db, []
        for index in range(len(self)):
            vector = label_db.read(index) if label_db else None
            if vector is None or not is_flat(vector.shape):
                raise OptionError("targets holds labels or vectors. Read masks and boxes by index.")
            vectors.append(vector.copy())
        return np.array(vectors)

    @staticmethod
    def collate(items: list[tuple[Any, Any]]) -> tuple[list[Any], list[Any]]:
        """A DataLoader's `collate_fn` for detection: a list of images and a list of targets."""
        return pytorch.collate(items)
