"""A trained net: a prototxt and its weights, ready to be translated for some input shape."""

import copy
import math
import os
from collections.abc import Callable, Mapping
from typing import Self

from caffetools import proto
from caffetools._base.types import Array, StrPath
from caffetools._base.wording import shape_text
from caffetools._nets.caffemodel import read_caffemodel
from caffetools._nets.deploy import read_deploy_net
from caffetools._nets.graph import Dims, Graph
from caffetools._nets.layers.windows import is_darknets_pooling, pooling_as_in_darknet
from caffetools._nets.transform_param import layer_resize
from caffetools._nets.translate import Translation, translate
from caffetools._nets.weights import Weights
from caffetools.errors import FormatError, OptionError

MAX_INPUT_VALUES = 1 << 30  # the largest image that we read, in four channels


def check_input_size(subject: str, shape: Dims) -> None:
    image = shape[1:] if len(shape) > 3 else shape
    if math.prod(image) > MAX_INPUT_VALUES:
        raise FormatError(
            f"{subject} cannot have the shape {shape_text(shape[:33])}, which passes the limit of "
            "2^30 values in one image. Use a smaller size."
        )


class Model:
    """`state` and `can_feed` are those of `read_deploy_net`."""

    def __init__(
        self,
        definition: StrPath,
        weights: StrPath | None,
        *,
        state: proto.NetState | None = None,
        can_feed: Callable[[proto.LayerParameter], bool] | None = None,
    ) -> None:
        self.path = os.fspath(definition)
        self.net = read_deploy_net(definition, state, can_feed)
        self.input = next(iter(self.net.inputs))
        self.weights = Weights({}, "a net without a caffemodel")
        if weights is not None:
            self.weights = Weights(read_caffemodel(weights), str(weights))
        self.weights.unknown_options = self.net.filler_options
        self.plain = False  # see Graph
        self.replaced: dict[str, Translation] = {}  # by the type of layer
        if any(map(is_darknets_pooling, self.net.layers)) and not self._fits({}):
            darknet: dict[str, Translation] = {"Pooling": pooling_as_in_darknet}
            self.replaced = darknet if self._fits(darknet) else {}

    def with_weights(self, changed: Mapping[str, list[Array]]) -> Self:
        """A copy in which some layers have other blobs."""
        model = copy.copy(self)
        model.weights = self.weights.updated(changed)
        return model

    def input_shapes(self, image_size: Dims | None = None) -> dict[str, Dims]:
        """The declared shapes. A data layer that states no size takes `image_size`, or that of
        the first record in its `source`."""
        shapes = {}
        for blob, shape in self.net.inputs.items():
            if shape is None:
                size = self._stated_size() or image_size or self._source_shape()[1:]
                if not size:
                    raise FormatError(
                        f"{self.path} does not state the size of its input, and its data layer's "
                        "source is not here. Use a deploy prototxt, or pass --images_dim H,W."
                    )
                shape = (1, self._channels(blob, size), *size)
            shapes[blob] = shape
        return shapes

    def shapes_for(self, images_dim: Dims | None) -> dict[str, Dims]:
        """`input_shapes` for a size that the user gave, which the prototxt may not contradict."""
        shapes = self.input_shapes(images_dim)
        if images_dim and shapes[self.input][2:] != images_dim:
            raise OptionError(
                f"{self.path} states its input: {shape_text(shapes[self.input])}. "
                "Leave out --images_dim, or change the prototxt."
            )
        return shapes

    def graph(
        self,
        shapes: Mapping[str, Dims],
        span: range | None = None,
        *,
        free_size: bool = False,
        allow_unset: bool = False,
    ) -> Graph:
        """The whole net, or a span of its layers, whose inputs may then be any blobs.

        With `allow_unset`, a layer that has no weights gets those of its fillers.
        """
        layers = self.net.layers
        span = range(len(layers)) if span is None else span
        for blob, shape in shapes.items():
            least = min(shape, default=1 if span.start else 0)  # a hidden blob can be one number
            if len(shape) > 32 or least < 1 or math.prod(shape) >= 2**31:
                raise FormatError(
                    f"{self.path}: the input '{blob}' cannot have the shape "
                    f"{shape_text(shape[:33]) or '()'}. It holds from 1 to 2^31 - 1 values."
                )
            if not span.start:
                check_input_size(f"{self.path}: the input '{blob}'", shape)
        batches = [shape[0] if shape else 1 for shape in shapes.values()] or [1]
        graph = Graph(self.net.name, batches[0], free_size, self.plain)
        graph.fixed_by = "input" if len(set(batches)) > 1 else None
        try:
            translate(graph, shapes, layers, span, self.weights, self.replaced)
            if not allow_unset:
                self.weights.check_set(list(graph.parameters))
        except FormatError as error:
            raise FormatError(f"{self.path}: {error}.") from None
        graph.outputs = [blob for blob in self.net.outputs if blob in graph.blobs]
        return graph

    def _fits(self, replaced: Mapping[str, Translation]) -> bool:
        """Whether the blobs' shapes agree, with other translations for some types of layer."""
        trial = self.with_weights({})
        trial.replaced = dict(replaced)
        try:
            trial.graph(self.input_shapes(), allow_unset=True)
        except FormatError:
            return False
        return True

    def _stated_size(self) -> Dims | None:
        if not (layer := self.net.data_layer):
            return None
        crop, memory = layer.transform_param.crop_size, layer.memory_data_param
        resize = layer_resize(layer, self.path).size or (0, 0)
        sizes = (crop, crop), resize, (memory.height, memory.width)
        return next(filter(all, sizes), None)

    def _source_shape(self) -> Dims:
        """The shape of the data layer's first record, or () if its source is not here."""
        source = self.net.data_layer.data_param.source if self.net.data_layer else ""
        if not source:
            return ()
        # Loaded late: a deploy net, which most scripts run, needs no reader of datasets.
        from caffetools._formats.access import first_shape
        from caffetools._formats.database import DatabaseSource
        from caffetools.db._detect import is_database

        if not is_database(source):
            return ()
        with DatabaseSource(source) as records:
            return first_shape(records) if next(records.chunks(), None) else ()

    def _channels(self, blob: str, size: Dims) -> int:
        """A data layer never states its channels, but the first weights that meet them do."""
        if self.net.data_layer and (stated := self.net.data_layer.memory_data_param.channels):
            return int(stated)
        carriers = {blob}
        pooled: Dims | None = size  # what reaches the weights, if that is known
        for layer in self.net.layers:
            if not carriers.intersection(layer.bottom):
                continue
            carriers.update(layer.top)
            if layer.type == "Pooling":
                pooled = (1, 1) if layer.pooling_param.global_pooling else None
            if not (blobs := self.weights.stored.get(layer.name)):
                continue
            if layer.type == "Convolution" and blobs[0].ndim == 4:
                return int(blobs[0].shape[1] * layer.convolution_param.group)
            if layer.type == "InnerProduct":
                if pooled is None:
                    break
                per_channel = layer.inner_product_param.num_output * pooled[0] * pooled[1]
                return max(1, int(blobs[0].size // max(1, per_channel)))
            if layer.type == "BatchNorm":
                return int(blobs[0].size)
        return self._channels_of_records()

    def _channels_of_records(self) -> int:
        settings = (self.net.data_layer or proto.LayerParameter()).transform_param
        if settings.force_color or settings.force_gray:
            return 3 if settings.force_color else 1
        shape = self._source_shape()
        return shape[0] if shape else 3
