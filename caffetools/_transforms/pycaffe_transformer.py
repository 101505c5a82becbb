"""pycaffe's Transformer, and the crops that its Classifier feeds a net."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from caffetools._base.types import Array
from caffetools._base.wording import log, shape_text
from caffetools._transforms.pycaffe_images import centre_crop, ten_crops
from caffetools._transforms.pycaffe_resize import resize_image
from caffetools.errors import FormatError, OptionError


class Transformer:
    """Turns H×W×C images into a net's input. `inputs` maps each input's name to its shape.

    The steps that are set run in the order: resize, transpose, channel swap, raw scale, mean,
    input scale. No method changes an array that it is given.
    """

    def __init__(self, inputs: Mapping[str, Sequence[int]]) -> None:
        self.inputs = inputs
        self.transpose: dict[str, Sequence[int]] = {}
        self.channel_swap: dict[str, Sequence[int]] = {}
        self.raw_scale: dict[str, float] = {}
        self.mean: dict[str, Array] = {}
        self.input_scale: dict[str, float] = {}

    def preprocess(self, in_: str, data: ArrayLike) -> Array:
        """An image as a new float32 array for the input `in_`."""
        size = self._shape(in_)[2:]
        values = np.asarray(data)
        if values.shape[:2] != size:
            values = resize_image(values, size)
        if in_ in self.transpose:
            values = np.atleast_3d(values).transpose(self.transpose[in_])
        values = values.astype(np.float32, order="C")
        if in_ in self.channel_swap:
            if len(values) <= max(self.channel_swap[in_]):
                raise FormatError(f"The image has too few channels, {len(values)}, for the swap.")
            values = values[list(self.channel_swap[in_])]
        if in_ in self.raw_scale:
            values *= self.raw_scale[in_]
        if in_ in self.mean:
            values -= self.mean[in_]
        if in_ in self.input_scale:
            values *= self.input_scale[in_]
        return values

    def deprocess(self, in_: str, data: ArrayLike) -> Array:
        """Undo `preprocess`, but for its resizing. A batch of one image is that image."""
        self._shape(in_)
        values = np.array(data, np.result_type(np.asarray(data), np.float32))
        if values.ndim == 4 and len(values) == 1:
            values = values[0]
        if in_ in self.input_scale:
            values /= self.input_scale[in_]
        if in_ in self.mean:
            values += self.mean[in_]
        if in_ in self.raw_scale:
            values /= self.raw_scale[in_]
        if in_ in self.channel_swap:
            values = values[np.argsort(self.channel_swap[in_])]
        if in_ in self.transpose:
            return values.transpose(np.argsort(self.transpose[in_]))
        return values.squeeze()

    def set_transpose(self, in_: str, order: Sequence[int]) -> None:
        """The order of the axes: (2, 0, 1) takes H×W×C to C×H×W."""
        if len(order) != len(self._shape(in_)) - 1:
            raise OptionError(f"The transpose order needs {len(self._shape(in_)) - 1} axes.")
        self.transpose[in_] = order

    def set_channel_swap(self, in_: str, order: Sequence[int]) -> None:
        """The order of the channels: (2, 1, 0) takes RGB to BGR."""
        channels = self._shape(in_)[1]
        if len(order) != channels or not all(-channels <= index < channels for index in order):
            raise OptionError(
                f"The channel swap {','.join(map(str, order))} does not fit the input '{in_}', "
                f"whose channels are 0 to {channels - 1}."
            )
        self.channel_swap[in_] = order

    def set_raw_scale(self, in_: str, scale: float) -> None:
        """A factor that comes before the mean, such as 255."""
        self._shape(in_)
        self.raw_scale[in_] = scale

    def set_mean(self, in_: str, mean: ArrayLike) -> None:
        """One value a channel, or an image (H×W, C×H×W or 1×C×H×W), which is resized to fit."""
        shape, values = self._shape(in_)[1:], np.asarray(mean)
        if values.ndim == 4 and len(values) == 1:
            values = values[0]
        if values.ndim == 1:
            values = values[:, None, None]
        found = (1,) * (3 - values.ndim) + values.shape
        if found not in (shape, (shape[0], 1, 1)):
            mismatch = (
                f"The mean is {shape_text(np.shape(mean))}, but the input '{in_}' is "
                f"{shape_text(shape)}"
            )
            if not (len(found) == len(shape) == 3 and found[0] == shape[0] and values.size):
                raise FormatError(
                    f"{mismatch}. Pass an image with the input's channels first, or one value a "
                    "channel."
                )
            log.warning("%s, so the mean is resized.", mismatch)
            values = _resized_mean(values.reshape(found), shape[1:])
        self.mean[in_] = values

    def set_input_scale(self, in_: str, scale: float) -> None:
        """A factor that comes after the mean."""
        self._shape(in_)
        self.input_scale[in_] = scale

    def _shape(self, in_: str) -> tuple[int, ...]:
        if in_ not in self.inputs:
            raise OptionError(f"'{in_}' is not among the inputs: {', '.join(self.inputs)}.")
        return tuple(self.inputs[in_])


def _resized_mean(mean: Array, size: Sequence[int]) -> Array:
    """Only what exceeds each channel's least value is resized, so a constant stays exact."""
    least = mean.min(axis=(1, 2), keepdims=True)
    excess = resize_image((mean - least).transpose(1, 2, 0), size).transpose(2, 0, 1)
    resized: Array = least + excess
    return resized


def preprocess_crops(
    transformer: Transformer,
    in_: str,
    images: Iterable[Array],
    image_dims: Sequence[int],
    crop_dims: Sequence[int],
    oversample: bool,
) -> Array:
    """The batch for some images: each is resized, and gives its centre or its ten crops."""
    batch = []
    for image in images:
        resized = np.atleast_3d(resize_image(image, image_dims))
        crops = ten_crops(resized, crop_dims) if oversample else [centre_crop(resized, crop_dims)]
        batch += [transformer.preprocess(in_, crop) for crop in crops]
    return np.stack(batch)
