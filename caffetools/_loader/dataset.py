"""Random access to a dataset, in the form that PyTorch's DataLoader takes."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from caffetools._formats.recognise import open_source, refuse_unused
from caffetools._formats.source import Reading, Source
from caffetools._options import check_whole
from caffetools._transforms.recipe import Recipe
from caffetools._types import Array, StrPath
from caffetools._wording import log
from caffetools.errors import FormatError, OptionError
from caffetools.io._images import Colour, dense_planes
from caffetools.io._resize import Resize

Transform = Callable[[Array], Any] | Recipe


class Dataset:
    """`(array, label)` by index, from a database, an image list, a folder or one image.

    The array is C×H×W as stored (BGR), or what `transform` makes of that: a DataTransformer,
    an augmenter or any callable. The other arguments are for image files, as in convert_imageset.
    """

    def __init__(
        self,
        source: StrPath,
        transform: Transform | None = None,
        *,
        root: StrPath | None = None,
        labels_file: StrPath | None = None,
        list_encoding: str | None = None,
        resize_height: int = 0,
        resize_width: int = 0,
    ) -> None:
        check_transform(transform)
        self._transform = transform
        reading = Reading(root=root, labels_file=labels_file, list_encoding=list_encoding)
        self._source = open_resized(source, reading, resize_height, resize_width)
        self._source.prepare_random_access()

    def __len__(self) -> int:
        return len(self._source)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"{self._source.name} has {len(self):,} records, so none at {index}.")
        index = operator.index(index) % len(self)
        try:
            sample = self._source.sample_at(index, colour_for(self._transform))
            result = apply_transform(self._transform, sample.planes)
        except FormatError as error:
            raise self._source.located(error, index) from None
        warn_of_damage(self._source, index, sample.damage)
        return result, sample.label


def check_transform(transform: object) -> None:
    if transform is not None and not callable(transform):
        raise OptionError(f"transform must be callable, not a {type(transform).__name__}.")


def open_resized(path: StrPath, reading: Reading, height: int, width: int) -> Source:
    """Resize's own errors name the command line's flags."""
    check_whole("resize_height", height, 0)
    check_whole("resize_width", width, 0)
    if bool(height) != bool(width):
        raise OptionError("resize_height and resize_width go together.")
    refuse_unused(reading, [path])
    return open_source(path, reading, resize=Resize(height=int(height), width=int(width)))


def colour_for(transform: Transform | None) -> Colour:
    return transform._colour if isinstance(transform, Recipe) else "native"


def apply_transform(
    transform: Transform | None, planes: Array, words: Sequence[int] | None = None
) -> Any:
    if isinstance(transform, Recipe):
        return transform._run(planes, words)
    # Users get an array of their own, never a view of a database's pages.
    own = dense_planes(planes) if planes.flags.writeable else planes.copy()
    return own if transform is None else transform(own)


def warn_of_damage(source: Source, index: int, damage: str | None) -> None:
    if damage:
        log.warning("%s: %s.", source.where(index), damage)
