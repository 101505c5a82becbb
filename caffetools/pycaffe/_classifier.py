"""`caffe.Classifier`."""

from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np
from numpy.typing import ArrayLike

from caffetools._base.types import Array, StrPath
from caffetools._transforms.pycaffe_transformer import Transformer, preprocess_crops
from caffetools.errors import FormatError
from caffetools.pycaffe._net import Net

_CROP_VALUES = 1 << 24  # held at one time


class Classifier(Net):
    """A net that resizes images to `image_dims` (by default its input's size) and crops them."""

    def __init__(
        self,
        model_file: StrPath,
        pretrained_file: StrPath,
        image_dims: Sequence[int] | None = None,
        mean: ArrayLike | None = None,
        input_scale: float | None = None,
        raw_scale: float | None = None,
        channel_swap: Sequence[int] | None = None,
    ) -> None:
        super().__init__(model_file, weights=pretrained_file)
        name = self.inputs[0]
        self.transformer = Transformer({name: self.blobs[name].shape})
        self.transformer.set_transpose(name, (2, 0, 1))
        if channel_swap is not None:
            self.transformer.set_channel_swap(name, channel_swap)
        if raw_scale is not None:
            self.transformer.set_raw_scale(name, raw_scale)
        if mean is not None:
            self.transformer.set_mean(name, mean)
        if input_scale is not None:
            self.transformer.set_input_scale(name, input_scale)
        self.crop_dims = np.array(self.blobs[name].shape[2:])
        self.image_dims = (
            self.crop_dims if image_dims is None or not len(image_dims) else image_dims
        )

    def predict(self, inputs: Iterable[Array], oversample: bool = True) -> Array:
        """The first output for each H×W×C image: of its centre, or averaged over ten crops."""
        name = self.inputs[0]
        blob = self.blobs[name]
        images = iter(inputs)
        predictions = []
        # A whole number of the net's batches, so that the last one is the same as in pycaffe.
        at_once = blob.num * max(1, _CROP_VALUES // (10 * blob.count))
        while group := list(islice(images, at_once)):
            batch = preprocess_crops(
                self.transformer,
                name,
                group,
                list(self.image_dims),
                list(self.crop_dims),
                oversample,
            )
            scores = self.forward_all(None, **{name: batch})[self.outputs[0]]
            predictions.append(scores.reshape(len(group), 10, -1).mean(1) if oversample else scores)
        if not predictions:
            raise FormatError("predict needs at least one image.")
        return np.concatenate(predictions)
