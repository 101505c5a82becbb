"""Caffe's DataTransformer: a crop, a mirror and `(pixel - mean) * scale`, bit for bit."""

import copy
import itertools
import math
import os
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from caffetools._base.options import check_whole
from caffetools._base.types import Array, Batch, Shape, StrPath
from caffetools._base.wording import log, shape_remedy, shape_text
from caffetools._transforms import arrays
from caffetools._transforms.geometry import Size, View, Window
from caffetools._transforms.recipe import (
    Filler,
    Recipe,
    Stream,
    check_switches,
    draw_words,
    finite_numbers,
)
from caffetools.errors import FormatError, OptionError
from caffetools.io._images.codecs import dense_planes, forced_colour
from caffetools.io._mean import read_mean

_PHASES = {"train": "train", "test": "test", "0": "train", "1": "test"}  # Caffe's enum too
_MOST_SCALE = 1e36  # a pixel times this still fits in float32
_MOST_TABLE_BYTES = 16 << 20


class DataTransformer(Recipe):
    """What Caffe's data layers do to each image, with the fields of `transform_param`.

    `phase` is "train" (random crops) or "test" (the centre). `seed=N` gives the crops and mirrors
    of Caffe after `caffe.set_random_seed(N)`. `per_image_mean` subtracts each image's own
    channel means. `crop_size` is a square's side, or a height and a width.
    """

    def __init__(
        self,
        *,
        scale: float = 1.0,
        mirror: bool = False,
        crop_size: int | Sequence[int] = 0,
        mean_file: StrPath | None = None,
        mean_value: float | Sequence[float] | Array | None = None,
        per_image_mean: bool = False,
        force_color: bool = False,
        force_gray: bool = False,
        phase: str | int = "test",
        seed: int | None = None,
    ) -> None:
        super().__init__(seed)
        self._crop = _checked_crop(crop_size)
        check_switches(mirror=mirror, per_image_mean=per_image_mean)
        check_switches(force_color=force_color, force_gray=force_gray)
        if str(phase).lower() not in _PHASES:
            raise OptionError(f"phase is 'train' or 'test', not {phase!r}.")
        self._colour = forced_colour(force_color, force_gray)
        self._scale = finite_numbers("scale", scale)
        if len(self._scale) != 1:
            raise OptionError(f"scale is one number, not {scale!r}.")
        if abs(self._scale[0]) > np.float32(_MOST_SCALE):
            raise OptionError(f"scale {scale} overflows float32. The limit is {_MOST_SCALE:g}.")
        if not isinstance(mean_file, str | os.PathLike | None):
            raise OptionError(
                f"mean_file is a path, not a {type(mean_file).__name__}. Save a mean image with "
                "caffetools.io.write_mean, or pass channel means as mean_value."
            )
        self._mirror = bool(mirror)
        self._random_crop = any(self._crop) and _PHASES[str(phase).lower()] == "train"
        self._words_per_record = self._mirror + 2 * self._random_crop

        values = finite_numbers("mean_value", () if mean_value is None else mean_value)
        if mean_value is True:
            log.warning("mean_value=True subtracts 1. Give the channels' means, in BGR order.")
        if not self._scale[0]:
            log.warning("scale is 0, so every result is 0.")
        means = {
            f"mean_file ({mean_file})": mean_file,
            f"mean_value ({', '.join(f'{value:g}' for value in values)})": len(values),
            "per_image_mean": per_image_mean,
        }
        if len(given := [name for name, is_set in means.items() if is_set]) > 1:
            raise OptionError(f"{given[0]} and {given[1]} cannot both be set.")
        self._mean_name = given[0] if given else ""
        self._per_image_mean = per_image_mean
        self._has_looked = False
        self._channel_means: Array | None = values.reshape(-1, 1, 1) if len(values) else None
        self._mean_images: Array | None = None  # as it is, and mirrored
        self._mean_table: Array | None = None  # for small records: its crops, negated
        if mean_file:
            mean = read_mean(mean_file)
            if mean.shape[1:] == (1, 1):
                self._channel_means = mean
            else:
                self._mean_images = np.stack([mean, arrays.flip_rows(mean)])

    def transform(self, data: Any) -> Array:
        """A new float32 array: C×H×W for a Datum or an OpenCV image, N×C×H×W for a list of them.

        An N×C×H×W array is a blob, which gets one crop and one mirror as a whole.
        """
        with arrays.as_sentence():
            items, shape = self._inputs(data)
            self._warn_once_of_slips(items)
            out = np.empty(shape, np.float32)
            if isinstance(items, np.ndarray):
                words = self._draw(1).repeat(len(items), axis=0)
            else:
                words = self._draw(len(items))
            results = out.reshape(-1, *shape[-3:])
            for planes, row, result in zip(items, words.tolist(), results, strict=True):
                self._apply(planes, row, result)
            return out

    __call__ = transform

    def infer_shape(self, data: Any) -> tuple[int, ...]:
        """The shape of `transform(data)`. It makes the same checks, and draws nothing."""
        with arrays.as_sentence():
            return self._inputs(data)[1]

    def _warn_once_of_slips(self, items: list[Array] | Array) -> None:
        """Each of these may be meant, so only the first input is looked at."""
        if self._has_looked:
            return
        self._has_looked, first = True, items[0]
        if isinstance(items, np.ndarray) and first.shape[2] in (1, 3, 4) and len(first) > 4:
            log.warning(
                "A blob is N×C×H×W, but %s looks like N×H×W×C. For images, pass list(array).",
                shape_text(items.shape),
            )
        means = self._channel_means if self._mean_images is None else self._mean_images
        is_unit = first.dtype != np.uint8 and 0 <= first.min() < first.max() <= 1
        if is_unit and means is not None and means.max() > 10:
            log.warning("The image is in 0..1, but %s is for pixels in 0..255.", self._mean_name)

    def _inputs(self, data: Any) -> tuple[list[Array] | Array, tuple[int, ...]]:
        if isinstance(data, np.ndarray) and data.ndim == 4:
            return arrays.checked_array(data), (len(data), *self._result_shape(data.shape[1:]))
        is_list = isinstance(data, list | tuple)
        items = [
            arrays.datum_planes(item, self._colour)
            if arrays.is_datum(item)
            else arrays.image_planes(item)
            for item in (data if is_list else [data])
        ]
        if not items:
            raise FormatError("the list is empty")
        first, *others = (self._result_shape(planes.shape) for planes in items)
        for index, shape in enumerate(others, 1):
            if shape != first:
                raise FormatError(
                    f"item {index} gives {shape_text(shape)}, but item 0 gives {shape_text(first)}"
                )
        return items, (len(items), *first) if is_list else first

    def _new_stream(self, seed: int | None) -> Stream:
        # Caffe's Data layer seeds its transformer twice from the global generator.
        return Stream(None if seed is None else draw_words(Stream(seed), 2)[1])

    def _result_shape(self, shape: Shape) -> Shape:
        channels, height, width = shape
        if self._crop[0] > height or self._crop[1] > width:
            crop = self._crop[0] if self._crop[0] == self._crop[1] else shape_text(self._crop)
            raise FormatError(f"crop_size {crop} is larger than the {height}×{width} image")
        if self._mean_images is not None and self._mean_images.shape[1:] != shape:
            mean_shape = self._mean_images.shape[1:]
            raise FormatError(
                f"{self._mean_name} is {shape_text(mean_shape)}, but the image is "
                f"{shape_text(shape)}. {shape_remedy(shape, mean_shape)}"
            )
        if self._channel_means is not None and len(self._channel_means) not in (1, channels):
            raise FormatError(
                f"{self._mean_name} has {len(self._channel_means)} values, but the image is "
                f"{shape_text(shape)}. Give one value, or one for each channel"
            )
        return channels, self._crop[0] or height, self._crop[1] or width

    def _choose(self, words: Any, height: int, width: int) -> tuple[Any, Any, Any, Any]:
        """Whether to mirror, the crop's top and left, and its left in the image so mirrored.

        Each word is a number, or an array with one for every record.
        """
        spare_rows, spare_columns = self._spare(height, width)
        mirrored = words[0] % 2 if self._mirror else 0
        if self._random_crop:
            top, left = words[-2] % (spare_rows + 1), words[-1] % (spare_columns + 1)
        else:
            top, left = spare_rows // 2, spare_columns // 2
        return mirrored, top, left, left + mirrored * (spare_columns - 2 * left)

    def _spare(self, height: int, width: int) -> Size:
        return height - (self._crop[0] or height), width - (self._crop[1] or width)

    def _view(self, size: Size, words: Sequence[int]) -> View:
        mirrored, top, left, _ = self._choose(words, *size)
        crop = self._crop[0] or size[0], self._crop[1] or size[1]
        return View(size, Window(top, left, *crop), crop, bool(mirrored))

    @property
    def _normalises(self) -> bool:
        means = (self._mean_images, self._channel_means)
        has_mean = self._per_image_mean or any(m is not None and m.any() for m in means)
        return bool(has_mean or self._scale[0] != 1)

    def _apply(self, planes: Array, words: Sequence[int], out: Array) -> None:
        planes = dense_planes(planes)
        if planes.dtype != np.uint8:
            planes = planes.astype(np.float32, copy=False)
        mirrored, top, _, left = self._choose(words, *planes.shape[1:])
        window = np.s_[:, top : top + out.shape[1], left : left + out.shape[2]]
        # A plain copy fills memory that is not cached much faster than a subtraction into it.
        out[...] = (arrays.flip_rows(planes) if mirrored else planes)[window]
        if self._mean_images is not None:
            arrays.subtract_in_place(out, self._mean_images[mirrored][window])
        self._finish(out, planes)

    def _for_stack(self, stack: Batch, words: Array) -> Filler:
        if isinstance(stack, list):
            if self._dtype == np.uint8:
                return lambda rows, out: self._copy_crops(stack[rows], words[rows], out)
            return super()._for_stack(stack, words)
        size = self._result_shape(stack.shape[1:])[1:]
        sides = (spare + 1 if self._random_crop else 1 for spare in self._spare(*stack.shape[2:]))
        odds = (1 + self._mirror, *sides)
        if self._mean_images is not None and self._mean_table is None:
            if 4 * math.prod((*odds, stack.shape[1], *size)) > _MOST_TABLE_BYTES:
                return super()._for_stack(stack, words)
            self._mean_table = -self._every_crop(self._mean_images, odds, size)
        table = None if self._mean_images is None else self._mean_table
        mirrored, top, left, _ = self._choose(words.T.astype(np.intp), *stack.shape[2:])
        crops = arrays.crops(stack, np.arange(len(stack)), top, left, size)
        if (flipped := np.flatnonzero(mirrored)).size:
            crops[flipped] = arrays.flip_rows(crops[flipped])
        outcomes = np.empty(len(stack), np.intp)
        outcomes[:] = (mirrored * odds[1] + top % odds[1]) * odds[2] + left % odds[2]

        def fill(rows: slice, out: Array) -> None:
            if table is None:
                out[...] = crops[rows]
            else:
                table.take(outcomes[rows], 0, out, "clip")
                arrays.add_bytes(out, crops[rows])
            self._finish(out, stack[rows])

        return fill

    def _copy_crops(self, records: list[Array], words: Array, out: Array) -> None:
        size, (height, width) = records[0].shape[1:], out.shape[2:]
        choices = [self._choose(row, *size) for row in words.tolist()]
        windows = [
            planes[:, top : top + height, left : left + width]
            for planes, (_, top, left, _) in zip(records, choices, strict=True)
        ]
        arrays.gather(windows, out)
        start = 0
        for mirrored, run in itertools.groupby(choice[0] for choice in choices):
            stop = start + len(list(run))
            if mirrored:
                arrays.flip_in_place(out[start:stop])
            start = stop

    def _every_crop(self, means: Array, odds: tuple[int, ...], size: tuple[int, ...]) -> Array:
        """The part of the mean for each mirroring, top and left that can come up."""
        words = np.indices(odds).reshape(3, -1)
        _, top, _, left = self._choose(words, *means.shape[2:])
        return arrays.crops(means, words[0], top, left, size)

    def _finish(self, out: Array, whole: Array) -> None:
        """Subtract any channel means, and scale. `whole` is what `out` was cropped from."""
        if self._per_image_mean:
            out -= whole.mean(axis=(-2, -1), dtype=np.float64, keepdims=True).astype(np.float32)
        elif self._channel_means is not None:
            out -= self._channel_means
        if self._scale[0] != 1:
            out *= self._scale

    def _in_bytes(self) -> Self:
        narrow = super()._in_bytes()
        narrow._mean_images = narrow._channel_means = None  # they may be given, as zeros
        return narrow

    def _for_display(self) -> Self:
        plain = copy.copy(self)
        plain._mean_images = plain._channel_means = None
        plain._per_image_mean, plain._scale = False, np.ones(1, np.float32)
        return plain


def _checked_crop(crop_size: Any) -> Size:
    """The height and the width, which are 0 for no crop."""
    if not isinstance(crop_size, tuple | list) and np.ndim(crop_size) == 0:
        check_whole("crop_size", crop_size, 0)
        return int(crop_size), int(crop_size)
    if len(crop_size) == 1:
        return _checked_crop(crop_size[0])
    if len(crop_size) != 2:
        raise OptionError(f"crop_size is one number, or a height and a width, not {crop_size!r}.")
    for side in crop_size:
        check_whole("Each side in crop_size", side, 1)
    return int(crop_size[0]), int(crop_size[1])
