"""Which arrays of a file are its images and its labels, and in which splits."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

from caffetools._base.wording import first_few, shape_text
from caffetools._formats.files import InputFile
from caffetools._formats.label_fields import choose_labels
from caffetools._formats.reading import Reading
from caffetools._formats.source import Names
from caffetools._formats.splits import training_first, usual_split
from caffetools.errors import FormatError

MOST_LABELS = 4096  # more for one record are a mask or another target
NAME_ARRAYS = ("classes", "class_names", "label_names", "list_classes")  # as others call them
_MOST_DESCRIBED = 200  # some files have an array for each image
_KERAS_OR_MEDMNIST = re.compile(r"(?i)x_(?P<keras>[a-z]+)|(?P<medmnist>[a-z]+)_images")


class ArrayForm(NamedTuple):
    shape: tuple[int, ...]
    dtype: Any


class ArrayFile(ABC):
    """An open file of named arrays."""

    noun: str
    file: InputFile
    names: Sequence[str]

    @abstractmethod
    def form(self, name: str) -> ArrayForm | None:
        """An array's shape and type, without reading its values. None if it is no sound array."""

    @abstractmethod
    def array(self, name: str) -> Any:
        """Something with a `shape` and a `dtype`, whose rows can be sliced."""

    @abstractmethod
    def own_class_names(self) -> Names | None:
        """The class names that caffetools has stored in the file."""

    def has(self, name: str) -> bool:
        return name in self.names

    def forms(self) -> dict[str, ArrayForm]:
        found = ((name, self.form(name)) for name in self.names[:_MOST_DESCRIBED])
        return {name: form for name, form in found if form and form.shape}


class Layout(NamedTuple):
    """The arrays of one split, or of a file that has none."""

    image: str
    labels: Sequence[str]
    others: Sequence[str]  # that an output would leave out
    is_rgb: bool = False  # with its channels last, if they fit there


def split_images(arrays: ArrayFile, reading: Reading) -> dict[str, str]:
    """The image array of each split, under Keras's or MedMNIST's names."""
    if reading.image_column or arrays.has("data"):
        return {}
    splits = {_split_of(name): name for name in arrays.names}
    return training_first({split: name for split, name in splits.items() if split})


def _split_of(image: str) -> str | None:
    match = _KERAS_OR_MEDMNIST.fullmatch(image)
    return usual_split(match["keras"] or match["medmnist"]) if match else None


def _label_beside(image: str) -> str:
    """In lower case. Keras's scripts often have `X_train` beside `y_train`."""
    name = image.lower()
    return f"y{name[1:]}" if name.startswith("x_") else f"{name.removesuffix('images')}labels"


def layout_of(arrays: ArrayFile, image: str, reading: Reading) -> Layout:
    if not arrays.has(image):
        raise _no_images(arrays, image)
    is_split = bool(_split_of(image))
    of_splits = {name.lower() for name in arrays.names if is_split and _split_of(name)}
    of_splits |= set(map(_label_beside, of_splits))
    own_label = [name for name in arrays.names if is_split and name.lower() == _label_beside(image)]
    rest = [name for name in arrays.names if name != image and name.lower() not in of_splits]
    rest = [name for name in rest if name not in NAME_ARRAYS or not _is_text(arrays.form(name))]
    if not reading.label_column and (own_label or arrays.has("label")):
        labels = own_label[:1] or ["label"]
    else:
        candidates = _label_candidates(arrays, image, [*own_label, *rest], reading)
        labels = choose_labels(arrays.file.name, "array", candidates, reading)
    shapes = {name: arrays.array(name).shape or () for name in labels}
    labels = [name for name in labels if math.prod(shapes[name][1:]) <= MOST_LABELS]
    others = [name for name in (*own_label, *rest) if name not in labels]
    return Layout(image, labels, others, is_split and not reading.channels_last)


def _label_candidates(
    arrays: ArrayFile, image: str, names: Sequence[str], reading: Reading
) -> list[str]:
    """The arrays that have a number, a vector or a text for each image."""
    forms, rows = arrays.forms(), (arrays.array(image).shape or ())[:1]
    asked = [name.strip() for name in (reading.label_column or "").split(",")]
    fitting = [
        name
        for name in names
        if name in forms and forms[name].shape[:1] == rows and math.prod(forms[name].shape[2:]) == 1
    ]
    return fitting + [name for name in asked if name and name not in fitting and arrays.has(name)]


def _is_text(form: ArrayForm | None) -> bool:
    return bool(form and len(form.shape) == 1 and form.dtype.kind in "SUO")


def _no_images(arrays: ArrayFile, image: str) -> FormatError:
    forms = arrays.forms()
    shown = [
        f"{name} ({shape_text(forms[name].shape)})" if name in forms else name
        for name in arrays.names[:5]
    ]
    remedy = " Name the images with --image_column, and the labels with --label_column."
    return FormatError(
        f"{arrays.file.name} is {arrays.noun} with no array named `{image}`. "
        f"It holds: {first_few(shown, len(arrays.names)) or 'nothing'}.{remedy if forms else ''}"
    )


def class_names_in(arrays: ArrayFile, layout: Layout, highest_class: int) -> Names | None:
    """Ours, which are of `label`, or else a list of texts under a usual name."""
    if layout.labels == ["label"] and (own := arrays.own_class_names()):
        return own
    if len(layout.labels) != 1 or any("label" in name for name in layout.others):
        return None
    for name in filter(arrays.has, NAME_ARRAYS):
        form = arrays.form(name)
        # A list that is too short may be for classes that count from 1.
        if form and _is_text(form) and name not in layout.labels and form.shape[0] > highest_class:
            return dict(enumerate(map(as_text, arrays.array(name)[0 : form.shape[0]])))
    return None


def as_text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
