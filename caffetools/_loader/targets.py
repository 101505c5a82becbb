"""What goes with an image: its label, a second database's record, or boxes, moved as it is."""

import os
import re
from collections.abc import Sequence

import cv2
import numpy as np

from caffetools._base.types import Array, StrPath
from caffetools._base.wording import log, shape_text
from caffetools._formats.access import located, sample_at, scan
from caffetools._formats.reading import Reading
from caffetools._formats.recognise import open_source
from caffetools._formats.source import Source
from caffetools._loader.opening import check_path
from caffetools._transforms import arrays
from caffetools._transforms.geometry import Size, View, Window
from caffetools.errors import FormatError, OptionError
from caffetools.io._images.codecs import planes_view
from caffetools.io._images.record_facts import is_numbers
from caffetools.io._records.record import Box

_KEPT_IN_TAR = 81  # bytes of a name
_KEYS_AT_ONCE = 50_000
_MAKE_BOTH = "Make both in one run of convert_imageset --label_db."


def read_labels(source: Source) -> Array:
    """Each record's label, with nothing decoded."""
    labels, done = np.empty(len(source), np.int64), 0
    for chunk in scan(source):
        if stacked := chunk.codec.holds_values and chunk.codec.stack(chunk.items):
            labels[done : done + len(chunk)] = stacked[1]
        else:
            for index, label in enumerate(chunk.each(chunk.codec.label), done):
                if isinstance(label, FormatError):
                    raise located(source, label, index)
                labels[index] = label
        done += len(chunk)
    return labels


class LabelDatabase:
    """A second database, whose record i is the target of image i."""

    def __init__(self, path: StrPath, images: Source) -> None:
        check_path("label_db", path)
        self.source = open_source(path, Reading())
        if self.source.image_files is not None:
            raise OptionError(f"label_db is a database, but {path} gives image files. {_MAKE_BOTH}")
        if len(self.source) != len(images):
            raise FormatError(
                f"{images.name} has {len(images):,} records, but {path} has "
                f"{len(self.source):,}, so they are not aligned. {_MAKE_BOTH}"
            )
        self._check_keys(images)

    def _check_keys(self, images: Source) -> None:
        by_number = False
        for start in range(0, len(images), _KEYS_AT_ONCE):
            span = range(start, min(start + _KEYS_AT_ONCE, len(images)))
            for index, *keys in zip(span, images.keys(span), self.source.keys(span), strict=True):
                if keys[0] == keys[1]:
                    continue
                if not _same_number(*keys):
                    raise FormatError(
                        f"{images.name} and {self.source.name} are not aligned: record {index:,} "
                        f"is '{os.fsdecode(keys[0])}' in one and '{os.fsdecode(keys[1])}' in the "
                        f"other. {_MAKE_BOTH}"
                    )
                by_number = True
        if by_number:
            log.warning(
                "The keys of %s and %s agree only in their numbers, so they are paired in order, "
                "as in Caffe. That is wrong if either was shuffled alone.",
                *(images.name, self.source.name),
            )

    def read(self, index: int) -> Array:
        """C×H×W values, which may be a view of the database's pages."""
        try:
            sample = sample_at(self.source, index, "native")
        except FormatError as error:
            raise FormatError(f"its record in {self.source.name}: {error}") from None
        if sample.damage:
            log.warning("%s: %s.", self.source.where(index), sample.damage)
        return sample.planes


def _same_number(first: bytes, second: bytes) -> bool:
    """As `00000007_cat.jpg` and `0000000007`, which a script of one's own often writes."""
    (number, _, name), (other, _, other_name) = first.partition(b"_"), second.partition(b"_")
    shorter, longer = sorted(map(_plain_stem, (name, other_name)), key=len)
    names_agree = shorter in (longer, longer[:_KEPT_IN_TAR], b"")
    return names_agree and number.isdigit() and number.lstrip(b"0") == other.lstrip(b"0")


def _plain_stem(name: bytes) -> bytes:
    """What remains of a path in a WebDataset, which allows no dot or folder in a sample's name."""
    return re.sub(rb"[^\w+=@-]", b"_", name.rpartition(b".")[0] or name)


def moved_target(target: Array, image_size: Size, view: View | None) -> Array:
    """A copy of C×H×W values that shows what `view` shows of their image."""
    whole = Window(0, 0, *image_size)
    is_still = not view or view[:4] == (image_size, whole, image_size, False)
    if not view or is_still or is_numbers(target, image_size):
        return target.copy()
    factor = target.shape[1] // image_size[0]  # above 1 for super-resolution
    if target.shape[1:] != _times(factor, image_size):
        raise FormatError(
            f"its target is {shape_text(target.shape)}, and so cannot follow a crop or a mirror "
            f"of the {shape_text(image_size)} image. It takes that size, or a whole multiple"
        )
    window = Window(*(factor * number for number in view.window))
    view = view._replace(
        frame=_times(factor, view.frame), window=window, size=_times(factor, view.size)
    )
    if len(target) == 3:
        return planes_view(view.of(arrays.dense_image(target))).copy()
    if view.method != cv2.INTER_NEAREST:  # blending would invent classes and depths
        view = view._replace(method=cv2.INTER_NEAREST_EXACT)
    return np.stack([view.of(plane) for plane in target])


def _times(factor: int, size: Size) -> Size:
    return factor * size[0], factor * size[1]


def moved_boxes(boxes: Sequence[Box], image_size: Size, view: View | None) -> dict[str, Array]:
    """torchvision's form, in the pixels of what `view` shows. A box with no area there is gone."""
    view = view or View(image_size, Window(0, 0, *image_size), image_size, False)
    top, left, height, width = view.window
    size = np.array(view.size[::-1])
    corners = np.array([box[1:5] for box in boxes], np.float64).reshape(-1, 2, 2)
    corners = (corners * view.frame[::-1] - (left, top)) * (size / (width, height))
    if view.mirrored:
        corners[..., 0] = size[0] - corners[:, ::-1, 0]
    corners = corners.clip(0, size).astype(np.float32)
    kept = (corners[:, 0] < corners[:, 1]).all(axis=1)
    return {
        "boxes": corners[kept].reshape(-1, 4),
        "labels": np.array([box.label for box in boxes], np.int64)[kept],
        "difficult": np.array([box.difficult for box in boxes], bool)[kept],
    }
