"""The layers that slide a window: convolutions and pooling."""

from typing import Any, NamedTuple

import numpy as np

from caffetools import proto
from caffetools._nets.graph import Dims, LayerView, OnnxStep, Tensor, Unsupported, image_shape
from caffetools._nets.tensor_math import FLOAT, LOWEST
from caffetools.errors import FormatError


class Convolution(NamedTuple):
    """Convolution, Deconvolution or one of the depthwise ones."""

    is_transposed: bool
    inputs: int  # channels
    outputs: int
    groups: int
    kernel: Dims
    strides: Dims
    pads: Dims
    dilations: Dims
    has_bias: bool

    @property
    def weight_shapes(self) -> list[Dims]:
        if self.is_transposed:
            filters = (self.inputs, self.outputs // self.groups, *self.kernel)
        else:
            filters = (self.outputs, self.inputs // self.groups, *self.kernel)
        return [filters, (self.outputs,)] if self.has_bias else [filters]

    def output_size(self, axis: int, size: int) -> int:
        span = self.dilations[axis] * (self.kernel[axis] - 1) + 1
        if self.is_transposed:
            return self.strides[axis] * (size - 1) + span - 2 * self.pads[axis]
        return (size + 2 * self.pads[axis] - span) // self.strides[axis] + 1


def describe_convolution(view: LayerView) -> Convolution:
    settings, shape = view.layer.convolution_param, view.common_shape()
    if view.axis(settings.axis) != 1 or not 3 <= len(shape) <= 5:
        raise Unsupported("only channels on axis 1, followed by one to three axes, are supported")
    channels, axes = shape[1], len(shape) - 2
    kernel, strides, pads = _window(settings, axes)
    dilations = _per_axis(settings, "dilation", axes, 1)
    outputs, groups = settings.num_output, settings.group
    if view.layer.type not in ("Convolution", "Deconvolution"):  # depthwise, so both may be implied
        outputs = outputs or channels
        groups = groups if settings.HasField("group") else channels
    if min(outputs, groups, *dilations) < 1 or channels % groups or outputs % groups:
        raise FormatError(
            f"its {channels} input channels and num_output {outputs} must be multiples of its "
            f"{groups} groups, and neither these nor the dilation may be 0"
        )
    is_transposed, has_bias = view.layer.type == "Deconvolution", settings.bias_term
    return Convolution(
        is_transposed, channels, outputs, groups, kernel, strides, pads, dilations, has_bias
    )


def convolution(step: OnnxStep) -> list[Tensor]:
    """One set of weights serves every bottom."""
    conv = describe_convolution(step)
    batch, _, *sizes = step.bottoms[0].shape
    for axis, size in enumerate(sizes):
        # Caffe rounds toward zero, which keeps a window that overhangs by less than the stride.
        fits_nearly = conv.output_size(axis, size + conv.strides[axis] - 1) == 1
        if not conv.is_transposed and conv.output_size(axis, size) == 0 and fits_nearly:
            raise Unsupported("a kernel that is larger than its padded input is not supported")
    shape = (batch, conv.outputs, *(conv.output_size(*pair) for pair in enumerate(sizes)))
    weights, groups = step.weights(*conv.weight_shapes), conv.groups
    if conv.is_transposed and 1 < groups == conv.outputs < conv.inputs:
        # The WebGPU plugin 0.4 miscomputes groups that merge into one output, so spell them out.
        in_group = np.eye(groups, dtype=np.float32).repeat(conv.inputs // groups, axis=0)
        spread = weights[0] * in_group.reshape(conv.inputs, groups, *[1] * len(sizes))
        weights, groups = [spread, *weights[1:]], 1
    return [
        step.add(
            "ConvTranspose" if conv.is_transposed else "Conv",
            bottom,
            *weights,
            shape=shape,
            kernel_shape=conv.kernel,
            strides=conv.strides,
            pads=conv.pads * 2,
            dilations=conv.dilations,
            group=groups,
        )
        for bottom in step.bottoms
    ]


class Pooling(NamedTuple):
    is_max: bool
    is_global: bool
    has_mask: bool  # a second top, with the place of each maximum in its plane
    rounds_up: bool
    kernel: Dims
    strides: Dims
    pads: Dims

    @property
    def reaches(self) -> Dims:
        """How far past the image a window may end. To round up is to pad the end further."""
        if not self.rounds_up:
            return self.pads
        return tuple(pad + stride - 1 for pad, stride in zip(self.pads, self.strides, strict=True))

    @property
    def end_pads(self) -> Dims:
        """The padding at the end that leaves a pixel in every window, at any size of input."""
        pairs = zip(self.reaches, self.kernel, strict=True)
        return tuple(min(reach, span - 1) for reach, span in pairs)

    @property
    def overhangs(self) -> Dims:
        """The padding at the end that gives Caffe's number of windows.

        With no pad and a stride above the kernel, Caffe keeps a window wholly outside the image.
        """
        return self.end_pads if any(self.pads) else self.reaches

    def count_windows(self, sizes: Dims, end_pads: Dims) -> Dims:
        axes = zip(sizes, self.pads, end_pads, self.kernel, self.strides, strict=True)
        return tuple((size + pad + end - span) // step + 1 for size, pad, end, span, step in axes)


def describe_pooling(view: LayerView) -> Pooling:
    settings, sizes = view.layer.pooling_param, image_shape(view.bottom)[2:]
    if settings.pool == proto.PoolingParameter.STOCHASTIC:
        raise Unsupported("stochastic pooling is not supported")
    whole_image = sizes, (1, 1), (0, 0)
    kernel, strides, pads = whole_image if settings.global_pooling else _window(settings, 2)
    for pad, span in zip(pads, kernel, strict=True):
        if pad >= span:
            raise FormatError(f"its pad of {pad} must be smaller than its kernel of {span}")
    is_max = settings.pool == proto.PoolingParameter.MAX
    has_mask = is_max and len(view.layer.top) == 2
    rounds_up = settings.round_mode == proto.PoolingParameter.CEIL and settings.ceil_mode
    return Pooling(is_max, settings.global_pooling, has_mask, rounds_up, kernel, strides, pads)


def pooling(step: OnnxStep) -> list[Tensor]:
    pool, shape = describe_pooling(step), step.bottom.shape
    if pool.is_global and not pool.has_mask:
        operator = "GlobalMaxPool" if pool.is_max else "GlobalAveragePool"
        return [step.add(operator, step.bottom, shape=(*shape[:2], 1, 1))]
    filled = pool.count_windows(shape[2:], pool.end_pads)
    tops = _pool_filled_windows(step, pool, (*shape[:2], *filled))
    counts = pool.count_windows(shape[2:], pool.overhangs)
    if filled == counts:
        return tops
    empty = [0, 0, 0, 0, 0, 0, counts[0] - filled[0], counts[1] - filled[1]]
    fillers = (LOWEST, -1.0) if pool.is_max else (0.0,)
    return [
        step.add("Pad", top, empty, filler, shape=(*shape[:2], *counts))
        for top, filler in zip(tops, fillers, strict=False)
    ]


def _pool_filled_windows(step: OnnxStep, pool: Pooling, shape: Dims) -> list[Tensor]:
    bottom, pads, end_pads = step.bottom, pool.pads, pool.end_pads
    window = {"kernel_shape": pool.kernel, "strides": pool.strides, "pads": [*pads, *end_pads]}
    if pool.has_mask:
        top, places = step.add_many("MaxPool", [bottom], [shape, shape], window)
        area = step.add("ReduceProd", step.sizes(bottom, 2), shape=(1,))
        return [top, step.add("Cast", step.add("Mod", places, area), to=FLOAT)]
    if pool.is_max:
        return [step.add("MaxPool", bottom, shape=shape, **window)]
    if end_pads == pads:
        return [step.add("AveragePool", bottom, shape=shape, count_include_pad=1, **window)]
    # An average counts the declared padding, but not what the rounding adds beyond it.
    if any(pads):
        bottom = step.add("Pad", bottom, [0, 0, *pads] * 2)
    window["pads"] = [0, 0, end_pads[0] - pads[0], end_pads[1] - pads[1]]
    return [step.add("AveragePool", bottom, shape=shape, **window)]


def is_darknets_pooling(layer: proto.LayerParameter) -> bool:
    """The tiny YOLO nets have a pooling that keeps the size in Darknet, but not in Caffe."""
    settings = layer.pooling_param
    window = settings.pool, settings.kernel_size, settings.stride, settings.pad
    return bool(layer.type == "Pooling" and window == (proto.PoolingParameter.MAX, 2, 1, 0))


def pooling_as_in_darknet(step: OnnxStep) -> list[Tensor]:
    if not is_darknets_pooling(step.layer):
        return pooling(step)
    image_shape(step.bottom)
    return [step.add("MaxPool", step.bottom, kernel_shape=[2, 2], pads=[0, 0, 1, 1])]


def _window(settings: Any, axes: int) -> tuple[Dims, Dims, Dims]:
    kernel = _per_axis(settings, "kernel_size", axes, 0)
    strides = _per_axis(settings, "stride", axes, 1)
    if min(*kernel, *strides) < 1:
        raise FormatError("it needs a kernel size and a stride of at least 1 on each axis")
    return kernel, strides, _per_axis(settings, "pad", axes, 0)


def _per_axis(settings: Any, name: str, axes: int, default: int) -> Dims:
    """A size that is given once, for each axis, or as an _h and _w pair."""
    given = {field.name: value for field, value in settings.ListFields()}
    pair = [f"{name.removesuffix('_size')}_{side}" for side in "hw"]
    if any(side in given for side in pair):
        if name in given or axes != 2:
            raise FormatError(f"{' and '.join(pair)} exclude {name}, and need N×C×H×W input")
        return tuple(given.get(side, 0) for side in pair)
    value = given.get(name, default)
    values = (value,) if isinstance(value, int) else tuple(value)
    if len(values) not in (1, axes):
        raise FormatError(f"it has {len(values)} values of {name} for {axes} axes")
    return values * (axes // len(values))
