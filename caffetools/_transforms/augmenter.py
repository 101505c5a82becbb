"""MXNet's CreateAugmenter as one callable."""

import copy
import dataclasses
import math
import os
from collections.abc import Sequence
from numbers import Real
from statistics import NormalDist
from typing import Any, Self

import cv2
import numpy as np

from caffetools._base.options import check_whole
from caffetools._base.types import Array, Shape, StrPath
from caffetools._base.wording import log, shape_text
from caffetools._transforms import arrays, colour, geometry
from caffetools._transforms.recipe import Recipe, check_switches, finite_numbers
from caffetools._transforms.stats import read_stats
from caffetools.errors import FormatError, OptionError
from caffetools.io._images.codecs import MAX_PIXELS

Values = bool | float | Sequence[float] | Array | None

# Every choice has its own words, so switching one step on leaves the others' choices alone.
_RESIZE_METHOD, _CROP_METHOD, _TOP, _LEFT, _MIRROR, _HUE, _GRAY = range(7)
_JITTER_ORDER, _JITTER, _LIGHTING = slice(7, 10), slice(10, 13), slice(13, 16)
_CROP_SIZES = slice(16, 16 + 2 * geometry.CROP_ATTEMPTS)
_METHODS = (*range(5), geometry.BY_DIRECTION, geometry.AT_RANDOM)
_PLANES_TO_RGB = (
    "It must also be RGB, so for the BGR planes of a Dataset or a Loader, "
    "pass array[::-1].transpose(1, 2, 0)"
)
_CONVERSIONS = {
    (1, 3): cv2.COLOR_GRAY2BGR,
    (4, 3): cv2.COLOR_BGRA2BGR,
    (3, 1): cv2.COLOR_BGR2GRAY,
    (4, 1): cv2.COLOR_BGRA2GRAY,
}


def create_augmenter(
    data_shape: Sequence[int],
    *,
    resize: int = 0,
    inter_method: int = 2,
    rand_crop: bool = False,
    rand_resize: bool = False,
    min_area: float = 0.3,
    rand_mirror: bool = False,
    brightness: float = 0,
    contrast: float = 0,
    saturation: float = 0,
    hue: float = 0,
    pca_noise: float = 0,
    rand_gray: float = 0,
    mean: Values = None,
    std: Values = None,
    stats: StrPath | None = None,
    seed: int | None = None,
) -> "Augmenter":
    """A callable that turns an H×W×C RGB image, or a Datum, into float32 RGB of `data_shape`.

    The steps run in the order of the arguments. `mean` and `std` are RGB values, or True for
    ImageNet's. `stats` is the JSON of compute_image_mean, for the dataset's own values.
    """
    shape = _checked_shape(data_shape)
    check_whole("resize", resize, 0, math.isqrt(MAX_PIXELS))
    check_switches(rand_crop=rand_crop, rand_resize=rand_resize, rand_mirror=rand_mirror)
    if np.ndim(inter_method) or inter_method not in _METHODS:
        raise OptionError(f"inter_method is 0 to 4, 9 or 10, not {inter_method!r}.")
    _check_range(1, min_area=min_area, rand_gray=rand_gray)
    _check_range(math.inf, brightness=brightness, contrast=contrast, saturation=saturation)
    _check_range(math.inf, hue=hue, pca_noise=pca_noise)
    if shape[0] == 1 and (saturation or hue or pca_noise or rand_gray):
        raise OptionError("saturation, hue, pca_noise and rand_gray need three channels.")

    components = np.array(colour.IMAGENET_EIGENVECTORS) * np.c_[list(colour.IMAGENET_EIGENVALUES)]
    if not isinstance(stats, str | os.PathLike | None):
        raise OptionError(
            f"stats is the path of compute_image_mean's JSON, not a {type(stats).__name__}."
        )
    if stats is not None:
        own = read_stats(stats)
        mean, std = own.mean if mean is None else mean, own.std if std is None else std
        if own.components is not None:
            components = own.components
        elif pca_noise:
            raise FormatError(
                f"{stats} has no colour eigenvalues. Make it with compute_image_mean --pca --json."
            )
    means = _channel_values("mean", mean, shape[0], colour.IMAGENET_MEAN, 0)
    stds = _channel_values("std", std, shape[0], colour.IMAGENET_STD, 1)
    if stds.min() <= 0:
        raise OptionError(f"std must be above 0, not {stds.tolist()}.")
    if 0 < means.min() <= means.max() < 1 and stds.max() < 1:
        log.warning(
            "mean and std look like torchvision's, for pixels in 0..1, but pixels are in 0..255 "
            "here. Multiply both by 255, unless your images are floats in 0..1."
        )
    framing = _Framing(
        shape[1:], int(resize), int(inter_method), rand_crop, rand_resize, min_area, rand_mirror
    )
    jitter = _Jitter((brightness, contrast, saturation), hue, pca_noise, components, rand_gray)
    return Augmenter(shape, framing, jitter, colour.normalise(means, stds), seed)


def _checked_shape(data_shape: Sequence[int]) -> Shape:
    if np.shape(data_shape) != (3,) or data_shape[0] not in (1, 3):
        raise OptionError(f"data_shape is C,H,W with 1 or 3 channels, not {data_shape!r}.")
    for side in data_shape[1:]:
        check_whole("Each side in data_shape", side, 1, math.isqrt(MAX_PIXELS))
    return int(data_shape[0]), int(data_shape[1]), int(data_shape[2])


def _check_range(most: float, **amounts: float) -> None:
    for name, amount in amounts.items():
        if not isinstance(amount, Real) or not (0 <= amount <= most and math.isfinite(amount)):
            bounds = f"from 0 to {most}" if math.isfinite(most) else "of 0 or more"
            raise OptionError(f"{name} must be a number {bounds}, not {amount!r}.")


def _channel_values(
    name: str, given: Values, channels: int, imagenet: Sequence[float], neutral: float
) -> Array:
    if given is None or isinstance(given, bool | np.bool_):
        given = imagenet if given else neutral
    values = finite_numbers(name, given)
    if len(values) not in (1, channels):
        raise OptionError(
            f"{name} has {len(values)} values. "
            f"Give one, or one for each channel of data_shape ({channels})."
        )
    return np.broadcast_to(values.astype(np.float64), 3)


@dataclasses.dataclass(frozen=True)
class _Framing:
    """The steps that move pixels: resize, crop and mirror."""

    size: geometry.Size
    short_side: int
    method: int
    random_place: bool
    random_size: bool
    min_area: float
    mirror: bool

    def view(self, size: geometry.Size, fractions: Sequence[float]) -> geometry.View:
        frame = geometry.with_short_side(size, self.short_side) if self.short_side else size
        return geometry.View(
            frame,
            self.window(frame, fractions),
            self.size,
            bool(self.mirror) and fractions[_MIRROR] < 0.5,
            self.method,
            (fractions[_RESIZE_METHOD], fractions[_CROP_METHOD]),
        )

    def window(self, size: geometry.Size, fractions: Sequence[float]) -> geometry.Window:
        crop, place = geometry.shrunk_to_fit(self.size, size), (fractions[_TOP], fractions[_LEFT])
        if self.random_size:
            if drawn := geometry.random_size(size, self.min_area, fractions[_CROP_SIZES]):
                return geometry.random_window(drawn, size, *place)
        elif self.random_place:
            return geometry.random_window(crop, size, *place)
        return geometry.centre_window(crop, size)


@dataclasses.dataclass(frozen=True)
class _Jitter:
    """The steps that change colours."""

    amounts: tuple[float, float, float]  # brightness, contrast, saturation
    hue: float
    pca_noise: float
    components: Array
    gray_chance: float

    def matrix(self, image: Array, fractions: Sequence[float]) -> Array:
        """The map from this BGR or gray image's pixels to jittered RGB."""
        matrix = colour.SWAP_RED_AND_BLUE
        steps = zip(
            fractions[_JITTER_ORDER], range(3), self.amounts, fractions[_JITTER], strict=True
        )
        for _, step, amount, fraction in sorted(steps):
            if not amount:
                continue
            factor = 1 + amount * (2 * fraction - 1)
            if step == 1:
                means = cv2.mean(image)
                average = [*(means[:3] if image.ndim == 3 else means[:1] * 3), 1]
                matrix = colour.contrast(factor, matrix @ average) @ matrix
            else:
                matrix = (colour.saturation if step else colour.brightness)(factor) @ matrix
        if self.hue:
            matrix = colour.hue(self.hue * (2 * fractions[_HUE] - 1)) @ matrix
        if self.pca_noise:
            weights = list(map(NormalDist(0, self.pca_noise).inv_cdf, fractions[_LIGHTING]))
            matrix = colour.lighting(weights, self.components) @ matrix
        return colour.GRAY @ matrix if fractions[_GRAY] < self.gray_chance else matrix


def _fractions(words: Sequence[int]) -> list[float]:
    return [(word + 0.5) / 2**32 for word in words]


class Augmenter(Recipe):
    """What `create_augmenter` returns."""

    _words_per_record = _CROP_SIZES.stop

    def __init__(
        self, shape: Shape, framing: _Framing, jitter: _Jitter, last_step: Array, seed: int | None
    ) -> None:
        super().__init__(seed)
        self._colour = "color" if shape[0] == 3 else "gray"
        self._shape = shape
        self._framing = framing
        self._jitter = jitter
        self._last_step = last_step

    def __call__(self, image: Any) -> Array:
        """Augment an H×W×C RGB image, an H×W gray one, or a Datum (which holds BGR)."""
        with arrays.as_sentence():
            if arrays.is_datum(image):
                return self._run(arrays.datum_planes(image, self._colour))
            planes = arrays.image_planes(image, _PLANES_TO_RGB)
            return self._run(planes[2::-1] if len(planes) in (3, 4) else planes)

    def _result_shape(self, shape: Shape) -> Shape:
        if shape[0] not in (1, 3, 4):
            raise FormatError(f"it is {shape_text(shape)}, but an image has 1, 3 or 4 channels")
        return self._shape

    def _apply(self, planes: Array, words: Sequence[int], out: Array) -> None:
        fractions = _fractions(words)
        image = arrays.dense_image(planes)
        if len(planes) != len(out):
            image = cv2.cvtColor(image, _CONVERSIONS[len(planes), len(out)])
        image = self._framing.view(image.shape[:2], fractions).of(image)
        matrix = self._last_step @ self._jitter.matrix(image, fractions)
        if len(out) == 1:
            values = image * matrix[0, :3].sum() + matrix[0, 3]
            out[0] = arrays.rounded(values.astype(np.float32)) if out.dtype == np.uint8 else values
        else:
            values = cv2.transform(image.astype(np.float32), matrix[:3])
            cv2.split(arrays.rounded(values) if out.dtype == np.uint8 else values, list(out))

    def _view(self, size: geometry.Size, words: Sequence[int]) -> geometry.View:
        return self._framing.view(size, _fractions(words))

    @property
    def _normalises(self) -> bool:
        return not np.array_equal(self._last_step, colour.affine())

    def _in_stored_order(self) -> Self:
        swapped = copy.copy(self)
        swapped._last_step = colour.SWAP_RED_AND_BLUE @ self._last_step
        return swapped

    def _for_display(self) -> Self:
        plain = copy.copy(self)
        plain._last_step = colour.SWAP_RED_AND_BLUE
        return plain
