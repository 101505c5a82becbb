"""Random access to a dataset, in the form that PyTorch's DataLoader takes."""

import logging
import operator
from collections.abc import Callable, Sequence
from typing import Any

from caffetools._loader.sources import Source, open_source
from caffetools._staging import StrPath
from caffetools._transforms.arrays import dense_planes
from caffetools._transforms.recipe import Recipe, check_whole
from caffetools.errors import FormatError, OptionError
from caffetools.io._images import Colour
from caffetools.io._resize import Resize
from caffetools.io._wire import Array

Transform = Callable[[Array], Any] | Recipe

_log = logging.getLogger(__name__)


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
        self._source = open_source(
            source,
            root=root,
            labels_file=labels_file,
            list_encoding=list_encoding,
            resize=checked_resize(resize_height, resize_width),
        )
        self._source.prepare_random_access()

    def __len__(self) -> int:
        return len(self._source)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"{self._source.name} has {len(self):,} records, so none at {index}.")
        index = operator.index(index) % len(self)
        try:
            sample = next(self._source.samples([index], colour_for(self._transform)))
            result = apply_transform(self._transform, sample.planes)
        except FormatError as error:
            raise self._source.located(error, index) from None
        warn_of_damage(self._source, index, sample.damage)
        return result, sample.label


def check_transform(transform: object) -> None:
    if transform is not None and not callable(transform):
        raise OptionError(f"transform must be callable, not a {type(transform).__name__}.")


def checked_resize(height: int, width: int) -> Resize:
    """Resize's own errors name the command line's flags."""
    check_whole("resize_height", height, 0)
    check_whole("resize_width", width, 0)
    if bool(height) != bool(width):
        raise OptionError("resize_height and resize_width go together.")
    return Resize(height=int(height), width=int(width))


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
        _log.warning("%s: %s.", source.where(index), damage)
