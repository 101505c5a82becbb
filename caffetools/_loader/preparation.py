"""What a Dataset and a Loader do with one record: decode it, transform it and find its target."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from caffetools._base.types import Array, StrPath
from caffetools._base.wording import log
from caffetools._formats.source import Source
from caffetools._loader import pytorch
from caffetools._loader.targets import LabelDatabase, moved_boxes, moved_target
from caffetools._transforms.augmenter import create_augmenter
from caffetools._transforms.geometry import Size
from caffetools._transforms.recipe import Recipe, check_switches
from caffetools.errors import FormatError, OptionError
from caffetools.io._images.codecs import (
    Colour,
    decoded_view,
    dense_planes,
    forced_colour,
    turn_back,
)
from caffetools.io._images.headers import exif_orientation
from caffetools.io._images.record_facts import is_numbers
from caffetools.io._records.record import Record

Transform = Callable[[Any], Any] | Recipe

_CARRIERS = "a DataTransformer, an augmenter or, with as_pil, a torchvision v2 transform"


class Read(NamedTuple):
    planes: Array  # C×H×W. It may be a view of a database's pages, as may `target`.
    label: int
    damage: str | None
    decoded: bool
    extras: list[str]  # what else the record holds
    target: Any  # a label_db's array, or boxes, or None


class Preparation:
    """Its arguments are checked at once. `open` then ties it to a source."""

    def __init__(
        self,
        transform: Transform | None,
        *,
        force_color: bool,
        force_gray: bool,
        as_uint8: bool,
        as_pil: bool = False,
        boxes: bool = False,
    ) -> None:
        check_switches(force_color=force_color, force_gray=force_gray, as_uint8=as_uint8)
        check_switches(as_pil=as_pil, boxes=boxes)
        transform = _checked(transform, as_pil)
        self.recipe = transform if isinstance(transform, Recipe) else None
        self.function = None if isinstance(transform, Recipe) else transform
        if as_pil and self.recipe:
            raise OptionError("as_pil is for torchvision's transforms. Ours need no PIL images.")
        if as_uint8 and (as_pil or self.function is not None):
            raise OptionError("as_uint8 does not apply to PIL images, or to your own function.")
        if as_uint8 and self.recipe:
            self.recipe = self.recipe._in_bytes()
        self.colour = self._colour(forced_colour(force_color, force_gray), as_pil)
        self._as_uint8, self._as_pil, self.boxes = as_uint8, as_pil, boxes
        self._moves_targets = as_pil and pytorch.moves_targets(self.function)
        self._may_misplace = self.function is not None and not (
            self._moves_targets or pytorch.leaves_pixels_in_place(self.function)
        )
        if boxes and self._may_misplace:
            raise OptionError(f"This transform cannot carry boxes along. Use {_CARRIERS}.")
        self._said = {"boxes"} if boxes else set[str]()

    def _colour(self, forced: Colour, as_pil: bool) -> Colour:
        own = self.recipe._colour if self.recipe else "native"
        if {forced, own} == {"color", "gray"}:
            raise OptionError(f"force_{forced} contradicts the transform, which decodes as {own}.")
        chosen = own if forced == "native" else forced
        return "color" if as_pil and chosen == "native" else chosen

    def open(self, source: Source, label_db: StrPath | None) -> None:
        if self.boxes and label_db is not None:
            raise OptionError("boxes and label_db cannot both be set: an item has one target.")
        self.source = source
        self.label_db = None if label_db is None else LabelDatabase(label_db, source)

    @property
    def has_targets(self) -> bool:
        """Whether an image comes with something other than its label."""
        return self.boxes or self.label_db is not None

    def read(self, index: int, item: Any) -> Read:
        source, record = self.source, None
        if source.codec.holds_values:  # one parse then serves for all
            record = source.codec.parse(item)
            planes, damage = decoded_view(record, self.colour)
            label, decoded, extras = record.label, record.pixels is None, record.extras()
        else:
            planes, label, damage, decoded = source.codec.sample(item, self.colour)
            extras = list(source.codec.extras([item]))
        if self._as_uint8 and planes.dtype != np.uint8:
            raise FormatError(f"it holds {planes.dtype} values, which as_uint8 would lose")
        if not self.has_targets:
            return Read(planes, label, damage, decoded, extras, None)
        if source.image_files is None:  # files are turned, as their masks were
            record = record or source.codec.parse(item)
        target = self.label_db.read(index) if self.label_db else self._boxes(index, record)
        if record and record.encoded and (self.boxes or not is_numbers(target, _size(planes))):
            planes = self._as_stored(index, planes, exif_orientation(record.encoded))
        return Read(planes, label, damage, decoded, extras, target)

    def _boxes(self, index: int, record: Record | None) -> Any:
        if not record or record.boxes is None:
            raise FormatError("no detection record, so boxes=True does not apply")
        if not all(box.xmin < box.xmax and box.ymin < box.ymax for box in record.boxes):
            self._say_once("empty", index, "an empty or inverted box. Such boxes are left out")
        return record.boxes

    def _as_stored(self, index: int, planes: Array, orientation: int) -> Array:
        """A forced colour turns an image by its EXIF, but a target belongs to the stored pixels."""
        if orientation and self.boxes:
            remark = "its EXIF asks for a turn, but boxes are taken to be on the pixels as stored"
            self._say_once("turned", index, remark)
        if not orientation or self.colour == "native":
            return planes
        return np.stack([turn_back(plane, orientation) for plane in planes])

    def image(self, planes: Array, words: Sequence[int]) -> Any:
        if self.recipe:
            return self.recipe._run(planes, words)
        if self.function is None:
            return self._given(planes)
        result = self.function(self._given(planes))
        if result is None and "none" not in self._said:
            self._said.add("none")
            log.warning("The transform returned None. It must return the image that it makes.")
        return result

    def _given(self, planes: Array) -> Any:
        if self._as_pil:
            return pytorch.pil_image(planes, self.colour == "gray")
        # Users get an array of their own, never a view of a database's pages.
        return dense_planes(planes) if planes.flags.writeable else planes.copy()

    def target(self, index: int, read: Read, words: Sequence[int]) -> Any:
        """The target as it is after the recipe."""
        target, size = read.target, _size(read.planes)
        view = self.recipe._view(size, words) if self.recipe else None
        if self.boxes:
            return moved_boxes(target, size, view)
        if self._may_misplace and not is_numbers(target, size):
            remark = "its mask follows no crop, resize or mirror in this transform. If there is one"
            self._say_once("mask", index, f"{remark}, use {_CARRIERS}")
        return moved_target(target, size, view)

    def pair(self, index: int, read: Read) -> tuple[Any, Any]:
        """A Dataset's item."""
        words = self.recipe._draw(1)[0].tolist() if self.recipe else []
        if not self.has_targets:
            return self.image(read.planes, words), read.label
        target, size = self.target(index, read, words), _size(read.planes)
        if not self._moves_targets or (not self.boxes and is_numbers(target, size)):
            return self.image(read.planes, words), target
        if not self.boxes and _size(target) != size:
            raise FormatError("its target has another size, so torchvision would misalign them")
        return pytorch.transform_pair(self.function, self._given(read.planes), target)

    def say_dropped(self, extras: Iterable[str]) -> None:
        for name in sorted(set(extras) - self._said):
            self._said.add(name)
            remedy = " In Python, Dataset(boxes=True) gives them." if name == "boxes" else ""
            log.warning(
                "%s holds %s, which are dropped: only each image and one whole label are kept.%s",
                *(self.source.name, name, remedy),
            )

    def _say_once(self, topic: str, index: int, remark: str) -> None:
        if topic not in self._said:
            self._said.add(topic)
            log.warning("%s: %s.", self.source.where(index), remark)

    def say_damaged(self, index: int, damage: str) -> None:
        log.warning("%s: %s.", self.source.where(index), damage)


def _size(planes: Array) -> Size:
    return planes.shape[1], planes.shape[2]


def _checked(transform: Any, as_pil: bool) -> Any:
    if transform is not None and not callable(transform):
        raise OptionError(f"transform must be callable, not a {type(transform).__name__}.")
    if transform is create_augmenter or (
        isinstance(transform, type) and issubclass(transform, Recipe)
    ):
        name = transform.__name__
        raise OptionError(f"transform must be what {name}(...) returns, not {name} itself.")
    if isinstance(owner := getattr(transform, "__self__", None), Recipe):
        return owner  # its methods take H×W×C images, where a function gets C×H×W
    if not as_pil and pytorch.misreads_planes(transform):
        log.warning(
            "torchvision takes this C×H×W array in BGR for H×W×C in RGB. Use Dataset(as_pil=True)."
        )
    return transform
