"""What a net is to give for an image, if not a class: a mask, an image or numbers."""

import dataclasses
import functools
from typing import TYPE_CHECKING

import numpy as np

from caffetools._base.options import flag
from caffetools._base.types import Array, StrPath
from caffetools._formats.reading import Reading
from caffetools._formats.source import Names
from caffetools.errors import ImageError, OptionError
from caffetools.io._images import codecs, masks
from caffetools.io._images.recode import Recoded
from caffetools.io._images.record_facts import form_of
from caffetools.io._images.resize import Resize, Size
from caffetools.io._records.record import Record
from caffetools.io._records.serializing import serialize_array

if TYPE_CHECKING:
    from caffetools._pipeline.mask_maps import MaskMap


@dataclasses.dataclass(kw_only=True)
class TargetOptions(Reading):
    label_images: bool = flag(
        False, "A line's second image is a target, such as depth or colour, and not a mask."
    )
    mask_map: StrPath | None = flag(
        None, "Turn masks' colours (a class a row) or ids (`old new`) into classes."
    )
    ignore_label: int | None = flag(
        None,
        "The class of what --mask_map lacks, and of the borders of --resize_mode pad.",
        within=(-(2**24), 2**24),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.label_images and (self.mask_map or self.ignore_label is not None):
            raise OptionError("--mask_map and --ignore_label are for masks, not --label_images.")

    @functools.cached_property
    def mask_table(self) -> "MaskMap | None":
        if not self.mask_map:
            return None
        from caffetools._pipeline.mask_maps import read_mask_map  # slow to load, and rarely used

        table = read_mask_map(self.mask_map, self.list_encoding)
        return table.numbered_by(self.class_names) if self.class_names else table

    def target_recipe(self, resize: Resize) -> "TargetRecipe":
        return TargetRecipe(resize, self.label_images, self.mask_table, self.ignore_label)

    @property
    def mask_names(self) -> Names | None:
        """The names of the classes in the masks that are made."""
        return self.names_by_label or (self.mask_table.names if self.mask_table else None)


@dataclasses.dataclass(frozen=True)
class TargetRecipe:
    """A target is turned, cut and resized as its image is."""

    resize: Resize = dataclasses.field(default_factory=Resize)
    are_images: bool = False
    mask_map: "MaskMap | None" = None
    ignore_label: int | None = None

    def of_file(self, file: bytes, image: Recoded, notices: list[str]) -> Array:
        if self.are_images:
            return self._resized(masks.target_values(file, image, notices), image.source_size)
        by_colour = bool(self.mask_map and self.mask_map.is_by_colour)
        mask = masks.mask_values(file, image, notices, as_colours=by_colour)
        return self._resized(self._classes(mask), image.source_size)

    def of_record(self, target: Record, size: Size) -> Record:
        """`size` is that of the target's image, before it is resized."""
        values = codecs.to_image(target_planes_of(target))
        masks.require_multiple(values, size)
        planes = self._resized(self._stored_classes(values) if self.mask_map else values, size)
        if target.pixels is None and planes.dtype == np.uint8:
            return target._replace(encoded=codecs.encode(codecs.to_image(planes), "png"))
        return target._replace(pixels=planes, encoded=None)

    def of_lone_mask(self, mask: Record) -> Record:
        """Map and resize a mask that comes without its image."""
        return self.of_record(mask, form_of(mask).shape[1:])

    def _stored_classes(self, values: Array) -> Array:
        assert self.mask_map is not None
        if self.mask_map.is_by_colour:
            return self._classes(masks.as_colours(values))
        return self._classes(masks.as_ids(values))

    def _classes(self, mask: Array) -> Array:
        return self.mask_map.apply(mask, self.ignore_label) if self.mask_map else mask

    def _resized(self, values: Array, size: Size) -> Array:
        """As C×H×W. Only pictures are blended: that would make up classes, or depths."""
        is_picture = values.dtype == np.uint8 and (self.are_images or values.ndim == 3)
        fill = 0 if is_picture else self.ignore_label or 0
        if self.resize.mode == "pad" and not np.can_cast(np.min_scalar_type(fill), values.dtype):
            values = values.astype(np.float32)
        zoom = len(values) // size[0]
        resized = self.resize.apply(values, is_mask=not is_picture, size=size, zoom=zoom, fill=fill)
        return codecs.to_planes(resized)


def target_planes_of(target: Record) -> Array:
    planes, damage = codecs.record_planes(target)
    if damage:
        raise ImageError(damage)
    return planes


def numbers_record(numbers: Array, label: int) -> bytes:
    return serialize_array(numbers.reshape(-1, 1, 1), label)
